"""Drafts the entry for a service: what hostctl writes itself becomes keys, and the rest passes through."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from hostctl.engines import FALLBACK_ENGINE, engine_named
from hostctl.engines.flags import flag_value, is_flag
from hostctl.engines.recognition import recogniser_named
from hostctl.onboard.entries import containers, directives, downloads, paths
from hostctl.onboard.entries.arguments import as_args, flag_and_values, group_by_flag, take_written
from hostctl.onboard.entries.devices import HostCards, choose_gpus
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.endpoint import add_endpoint, stated_address
from hostctl.onboard.entries.names import program_name, program_or_image, unused_name
from hostctl.onboard.entries.on_demand import put_behind_gateway
from hostctl.onboard.entries.variables import add_variables, without_spent
from hostctl.onboard.parsers.argv import named_model, positional_model
from hostctl.onboard.parsers.container import engine_mapping
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.secrets import holds_secret, masked_words, secrets_in
from hostctl.onboard.parsers.unknown import unknown

_RELATIVE_FILE = re.compile(r"[^/\s{]\S*\.(gguf|jinja2?|json|ya?ml|ini|txt|pem)")
# A unit does the work of these wrappers. Any other changes how or where the engine runs.
_SUPERVISORS = {"doas", "flock", "runuser", "screen", "su", "sudo", "systemd-inhibit", "systemd-run", "tmux"}


def draft_entry(source: ImportedService, name: str, context: ImportContext, cards: HostCards | None) -> Draft:
    """Return the entry that runs what the source does. `cards` is None if the host is not known.

    If hostctl cannot write the engine's flags for it, the entry is a `command`, with its arguments as they are.
    """
    service = source.intended
    draft = Draft(name, warnings=list(source.warnings), obstacles=list(source.obstacles))
    if engine_named(service.engine).serves_a_model:
        reason = _why_only_a_command(service)
        if reason is None:
            draft.model = paths.model_entry(service, context, draft)
        if "hf" in draft.model and (reason := downloads.why_left_to_the_engine(service)):
            draft.model = {}
        if not draft.model:
            reason = reason or "hostctl cannot name its model"
            draft.warnings.append(f"{reason}, so it is a `command`, with its arguments as they are")
    draft.inner_port = _inner_port_to_keep(service)
    if draft.model:
        words, env = _draft_with_engine(service, context, cards, draft)
    else:
        words, env = _draft_as_command(service, context, cards, draft)
    _carry_the_rest(service, words, env, secrets_in(source), draft)
    if service.proxied:
        put_behind_gateway(service, service.proxied, draft)
    return draft


def _why_only_a_command(service: ImportedService) -> str | None:
    return recogniser_named(service.engine).why_only_a_command(service, program_or_image(service))


def _inner_port_to_keep(service: ImportedService) -> int | None:
    """hostctl moves an engine to the host's port, unless neighbours use the inner one or it cannot be told another."""
    mapping = engine_mapping(service)
    if mapping is None or mapping.outer in (None, mapping.inner):
        return None
    if containers.has_neighbours(service):
        return mapping.inner
    if recogniser_named(service.engine).variables_for_port(program_name(service), mapping.inner):
        return None
    takes_flag = engine_named(service.engine).serves_a_model or flag_value(service.args or (), "--port")
    return None if service.args is not None and takes_flag else mapping.inner


def _draft_with_engine(
    service: ImportedService, context: ImportContext, cards: HostCards | None, draft: Draft
) -> tuple[list[str], dict[str, str]]:
    """Turn the flags that hostctl writes into keys of the draft, and return the words and variables that remain."""
    engine = engine_named(service.engine)
    recogniser = recogniser_named(service.engine)
    words, env = recogniser.renumber_devices(service)
    position = positional_model(replace(service, args=tuple(words)))
    if position is not None:
        del words[position]
    from_flags, words = take_written(words, engine.flags, engine.written_flags)
    if "hf" in draft.model and recogniser.takes_repository:
        words = _take_revision(service, words, draft)
    draft.runtime = paths.runtime_entry(service, context, draft)

    env = without_spent(env, service)
    if "hf" in draft.model:
        downloads.keep_context(service, draft)
        env = {name: value for name, value in env.items() if name not in recogniser.download_variables}
    from_variables = {flag: [env.pop(name)] for name, flag in recogniser.flag_variables.items() if name in env}
    taken = from_variables | from_flags
    api_keys = _take_api_keys(taken, env, service, context)
    keys = _first_values(taken, engine.written_flags, draft)

    draft.service["gpus"] = choose_gpus(service, cards, draft)
    add_endpoint(service, draft, address=keys.get("listen"), port_text=keys.get("port"))
    _add_api_keys(api_keys, service, draft)
    if served_name := keys.get("served_name") or _name_in_use(service, draft):
        draft.service["served_name"] = served_name
    if "secret_env" in keys:
        env["HF_TOKEN"] = keys["secret_env"]
    return words, env


def _name_in_use(service: ImportedService, draft: Draft) -> str | None:
    """Return the name that the engine gives the model unasked, which its clients go on asking for."""
    recogniser = recogniser_named(service.engine)
    if recogniser.names_model_by_path and "path" in draft.model:
        return named_model(service)
    choice = recogniser.hub_choice(service)
    return choice.named if choice else None


def _take_revision(service: ImportedService, words: list[str], draft: Draft) -> list[str]:
    """Move --revision into the draft's model, and return the other words."""
    taken, rest = take_written(words, engine_named(service.engine).flags, ["revision"])
    if not taken.get("revision"):
        return words
    draft.model["revision"] = taken["revision"][0]
    return rest


def _take_api_keys(
    taken: dict[str, list[str]], env: dict[str, str], service: ImportedService, context: ImportContext
) -> list[str]:
    """Remove the flags and the variable that give API keys, and return each key once."""
    engine = engine_named(service.engine)
    from_variable = env.pop(engine.key_variable or "", "")
    keys = taken.pop("api-key", [])
    if not keys and "api-key-file" not in taken:
        keys = [from_variable]
    if engine.key_list and engine.key_list.separator:
        keys = [key for value in keys for key in value.split(engine.key_list.separator)]
    if "api-key-file" in taken:
        files = taken.pop("api-key-file")
        keys += _read_keys(files[0] if files else "", service, context)
    return [key for key in dict.fromkeys(keys) if key]


def _add_api_keys(keys: list[str], service: ImportedService, draft: Draft) -> None:
    if len(keys) > 1 and engine_named(service.engine).key_list:
        draft.service["api_key"] = [draft.secret(f"api_key{number}", key) for number, key in enumerate(keys, start=1)]
    elif keys:
        first = _first_values({"api-key": keys}, {"api-key": "api_key"}, draft)["api_key"]
        draft.service["api_key"] = draft.secret("api_key", first)


def _read_keys(file: str, service: ImportedService, context: ImportContext) -> list[str]:
    """Return the API keys in a file. An unread file gives an unknown, since with no key the service is open."""
    if service.container:
        path = containers.host_path(file, service.container) or ""
    else:
        path = posixpath.join(service.cwd or "", file)
    lines = [line.strip() for line in (context.read(path) or "").splitlines()]
    return [line for line in lines if line and not line.startswith("#")] or [unknown(file)]


def _first_values(taken: Mapping[str, list[str]], key_by_flag: Mapping[str, str], draft: Draft) -> dict[str, str]:
    """Return the first value of each flag by its inventory key, and note any further values, which are lost."""
    keys = {}
    for flag, values in taken.items():
        key = key_by_flag[flag]
        if values:
            keys[key] = values[0]
        if len(values) > 1:
            extra = f"{len(values) - 1} more" if key == "api_key" else " ".join(values[1:])
            draft.guesses.append(f"not carried over: {extra} after the first value of --{flag}")
    return keys


def _draft_as_command(
    service: ImportedService, context: ImportContext, cards: HostCards | None, draft: Draft
) -> tuple[list[str], dict[str, str]]:
    """Give the draft the fallback engine, and return the words and variables to pass through."""
    engine = engine_named(service.engine)
    draft.runtime = paths.runtime_entry(replace(service, engine=FALLBACK_ENGINE), context, draft)
    draft.service["gpus"] = choose_gpus(service, cards, draft)
    add_endpoint(service, draft, address=stated_address(service))
    if engine.serves_a_model and "port" in draft.service:
        draft.service["health"] = "/health"

    args, env = recogniser_named(service.engine).renumber_devices(service)
    words = [*containers.words_after_entrypoint(service), *args]
    if engine.serves_a_model and engine.key_variable and not engine.key_file:
        taken, words = take_written(words, engine.flags, ["api-key"])
        if key := _first_values(taken, {"api-key": "api_key"}, draft).get("api_key"):
            env[engine.key_variable] = key

    mapping = engine_mapping(service)
    if mapping is None or mapping.outer is None or mapping.outer == mapping.inner or draft.inner_port:
        return words, env
    if variables := recogniser_named(service.engine).variables_for_port(program_name(service), mapping.outer):
        env |= variables
    else:
        _, words = take_written(words, engine.flags, ["port"])
        words += ["--port", str(mapping.outer)]
    return words, env


def _carry_the_rest(
    service: ImportedService, words: list[str], env: dict[str, str], secrets: set[str], draft: Draft
) -> None:
    """Add the arguments, variables, container settings and directives, and note what cannot be carried over."""
    in_args = _secrets_in_arguments(words, secrets)
    if in_args or (words and not draft.model):
        draft.service["args"] = _with_secret_words(words, in_args)
    elif words:
        draft.service["args"] = as_args(words, engine_named(service.engine).flags)
    add_variables(env, secrets, draft)
    for value, variable in in_args.items():
        draft.service.setdefault("secret_env", {})[variable] = draft.secret(variable, value)
    _add_container(service, secrets, draft)
    directives.carry_over(service, secrets, draft)
    if not service.container:
        if not (service.cwd or "").startswith("/"):
            for word in filter(_RELATIVE_FILE.fullmatch, words):
                draft.refuse(f"{word} needs a full path")
        _run_as_owner_of_home(draft)
    if service.wrapper:
        loss = f"not carried over: the wrapper `{' '.join(service.wrapper)}`"
        if posixpath.basename(service.wrapper[0]) in _SUPERVISORS:
            draft.guesses.append(loss)
        else:
            draft.refuse(f"{loss}; remove it, or write the service by hand as a `command`")
    if service.other_programs:
        draft.guesses.append(f"not carried over: the script also runs {', '.join(service.other_programs)}")


def _secrets_in_arguments(words: list[str], secrets: set[str]) -> dict[str, str]:
    """Return each value that holds a secret, and a name for the variable that is to carry it."""
    variables: dict[str, str] = {}
    for group in group_by_flag(words):
        flag, values = flag_and_values(group)
        if not is_flag(flag):
            flag, values = "", group
        for value in values:
            if masked_words([flag, value], secrets) != masked_words([flag, value], set()):
                name = re.sub(r"\W", "_", f"ARG_{flag.lstrip('-')}".upper(), flags=re.ASCII)
                variables.setdefault(value, unused_name(name, variables.values(), "_"))
    return variables


def _with_secret_words(words: list[str], variables: Mapping[str, str]) -> list[str | dict[str, str]]:
    """Put `{secret: NAME}` in the place of each of these values. It has to be a word of its own."""
    result: list[str | dict[str, str]] = []
    for word in words:
        flag, _, attached = word.partition("=")
        if word in variables:
            result.append({"secret": variables[word]})
        elif is_flag(flag) and attached in variables:
            result += [flag, {"secret": variables[attached]}]
        else:
            result.append(word)
    return result


def _add_container(service: ImportedService, secrets: set[str], draft: Draft) -> None:
    if service.container is None:
        return
    entry = containers.container_entry(service, service.container, draft)
    for option in list(entry.get("run_args", ())):
        if holds_secret(option, secrets):
            entry["run_args"].remove(option)
            draft.refuse(f"not carried over: {option}, whose secret would show in ps")
    if entry:
        draft.service["container"] = entry


def _run_as_owner_of_home(draft: Draft) -> None:
    """Name a user if the program or the model is in a home folder, which hostctl's own user could not read."""
    if "user" in draft.service:
        return
    for path in (draft.runtime.get("path", ""), draft.model.get("path", ""), draft.model.get("hf_home", "")):
        if home := re.match(r"/home/([\w.-]+)/", path):
            draft.service["user"] = home[1]
            draft.warnings.append(f"its files are in the home of {home[1]}, so it runs as that user")
            return
