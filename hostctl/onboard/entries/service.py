"""Drafts the entry for a service: what hostctl writes itself becomes keys, and the rest passes through."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hostctl.agent.redact import is_secret_name, is_switch
from hostctl.engines import engine_named
from hostctl.inventory.model.rules import UNIT_NAME
from hostctl.onboard.entries import containers, devices, directives, paths
from hostctl.onboard.entries.arguments import as_args, flag_and_values, grouped, take_written, typed
from hostctl.onboard.entries.devices import Cards
from hostctl.onboard.entries.draft import Draft, slug
from hostctl.onboard.parsers import secrets as secrecy
from hostctl.onboard.parsers.argv import flag_value, model_of, own_port, positional_model
from hostctl.onboard.parsers.container import DEFAULT_PORTS, port_of, published
from hostctl.onboard.parsers.found import Found, Surroundings
from hostctl.onboard.parsers.unknown import unknown

_FILE_NAME = re.compile(r"[^/\s{]\S*\.(gguf|jinja2?|json|ya?ml|ini|txt|pem)")
_LLAMA_VARIABLES = {f"LLAMA_ARG_{flag.upper()}".replace("-", "_"): flag for flag in ("host", "port", "alias", "model")}
_DEFAULT_ADDRESS = {"vllm": "0.0.0.0"}


def name_for(found: Found) -> str:
    if found.name and UNIT_NAME.fullmatch(found.name):
        return found.name
    model = model_of(found) or ""
    model = (found.container and containers.host_path(model, found.container)) or model
    return slug(found.name or "") or model_name(model) or slug(_what_runs(found)) or found.engine


def model_name(model: str) -> str:
    parts = model.partition(":")[0].partition("/snapshots/")[0].rstrip("/")
    return slug(re.sub(r"(-0+1-of-\d+)?\.gguf$", "", posixpath.basename(parts)))


def _what_runs(found: Found) -> str:
    return posixpath.basename(found.container.image if found.container else found.program[0]).partition(":")[0]


def draft_of(source: Found, name: str, around: Surroundings, cards: Cards | None) -> Draft:
    found, draft = source.meant, Draft(name, warnings=list(source.warnings))
    engine = engine_named(found.engine)
    words = list(found.args or ())
    if (at := positional_model(found)) is not None:
        del words[at]
    taken, rest = take_written(words, engine.flags, engine.written_flags)
    if found.engine == "command":
        return _as_command(source, draft, around, cards)
    reason = _why_a_command(found)
    revision, without_revision = take_written(rest, engine.flags, {"revision": ""})
    draft.model = {} if reason else paths.model_for(found, taken | revision, around, draft)
    rest = without_revision if "revision" in draft.model else rest
    if not draft.model:
        reason = reason or "hostctl cannot name its model"
        draft.warnings.append(f"{reason}, so it is a `command`, with its arguments as they are")
        return _as_command(source, draft, around, cards)
    draft.runtime = paths.runtime_for(found, around, draft)
    env = dict(found.env)
    if found.engine == "llamacpp":
        taken = {flag: [env.pop(key)] for key, flag in _LLAMA_VARIABLES.items() if key in env} | taken
    if "api-key-file" in taken:
        taken["api-key"] = _keys_in("".join(taken.pop("api-key-file")[:1]), found, around)
    keys = _written_keys(taken, engine.written_flags, draft)
    if key := env.pop(engine.key_variable or "", None):
        keys.setdefault("api_key", key)
    _place(found, keys, cards, draft)
    if keys.get("api_key"):
        draft.service["api_key"] = draft.secret("api_key", keys["api_key"])
    # Clients of vLLM must ask for the model by the name that it has now.
    by_path = model_of(found) if found.engine != "llamacpp" and "path" in draft.model else None
    if served := keys.get("served_name", by_path):
        draft.service["served_name"] = served
    env |= {"HF_TOKEN": keys["secret_env"]} if "secret_env" in keys else {}
    _finish(found, rest, env, secrecy.secrets_in(source), draft)
    return draft


def _why_a_command(found: Found) -> str | None:
    """Why the flags that hostctl writes for this engine would not work here."""
    where = found.container.image if found.container else found.program[0]
    if found.engine == "llamacpp" and "vulkan" in " ".join([where, *devices.selections(found)]).lower():
        return "hostctl names no Vulkan devices"
    if found.engine == "llamacpp" and flag_value(found.args or (), "--rpc"):
        return "hostctl names remote devices only for a `pipeline`"
    # llama.cpp's `full` images take the name of a program first.
    has_subcommand = found.engine == "llamacpp" and (found.program[1:] or "--server" in (found.args or ())[:1])
    if has_subcommand or (found.engine == "sglang" and not found.program and found.args is not None):
        return "hostctl starts this engine in another way"
    mapping = published(found)
    if found.args is None and mapping and mapping.outer != mapping.inner:
        return "hostctl cannot tell it its port"
    return None


def _keys_in(file: str, found: Found, around: Surroundings) -> list[str]:
    """Unknown where the file cannot be read, since without any key the service would be open."""
    path = containers.host_path(file, found.container) if found.container else posixpath.join(found.cwd or "", file)
    lines = map(str.strip, (around.read(path or "") or "").splitlines())
    return [line for line in lines if line and not line.startswith("#")] or [unknown(file)]


def _as_command(source: Found, draft: Draft, around: Surroundings, cards: Cards | None) -> Draft:
    """With the engine `command`, whose arguments all pass through as they are."""
    found, engine = source.meant, engine_named(source.engine)
    draft.runtime = paths.runtime_for(replace(found, engine="command"), around, draft)
    ollama = re.match(r"(?:\w+://)?([\d.]+|\[.*\])", found.env.get("OLLAMA_HOST", ""))
    address = flag_value(found.args or (), "--host") or (ollama[1] if ollama else found.env.get("LLAMA_ARG_HOST"))
    _place(found, {"listen": address} if address else {}, cards, draft)
    words, env = [*found.program[containers.words_of_entrypoint(found) :], *(found.args or ())], dict(found.env)
    if engine.serves_a_model and "port" in draft.service:
        draft.service["health"] = "/health"
    if engine.serves_a_model and engine.key_variable and not engine.key_file:
        taken, words = take_written(words, engine.flags, {"api-key": ""})
        if key := _written_keys(taken, {"api-key": "api_key"}, draft).get("api_key"):
            env[engine.key_variable] = key
    if found.engine == "llamacpp":
        words = devices.renumbered(words)
    # hostctl publishes a port under its own number, so the program has to listen on the outer one.
    if (mapping := published(found)) and mapping.outer not in (None, mapping.inner):
        if "ollama" in _what_runs(found):
            env["OLLAMA_HOST"] = f"0.0.0.0:{mapping.outer}"
        elif found.args is not None and (engine.serves_a_model or flag_value(words, "--port")):
            words = [*take_written(words, engine.flags, {"port": ""})[1], "--port", str(mapping.outer)]
        else:
            draft.guesses.append(f"make it listen on port {mapping.outer}, or set port to {mapping.inner}")
    _finish(found, words, env, secrecy.secrets_in(source), draft)
    return draft


def _written_keys(taken: Mapping[str, list[str]], written: Mapping[str, str], draft: Draft) -> dict[str, str]:
    keys = {}
    for flag, values in taken.items():
        key = written[flag]
        if values:
            keys[key] = values[0]
        if values[1:]:
            extra = f"{len(values) - 1} more" if key == "api_key" else " ".join(values[1:])
            draft.guesses.append(f"not carried over: {extra} after the first value of --{flag}")
    return keys


def _place(found: Found, keys: Mapping[str, str], cards: Cards | None, draft: Draft) -> None:
    """Its cards, port and address."""
    draft.service["gpus"] = devices.cards_for(found, cards, draft)
    if flag_value(found.args or (), "--nnodes") not in (None, "1"):
        draft.guesses.append("it is one rank of a model on several hosts: `pipeline` starts and proves them together")
    if "--headless" in (found.args or ()):
        return
    port: int | str | None = port_of(found) or own_port(found) or keys.get("port")
    if port is None and (found.engine != "command" or "ollama" in _what_runs(found)):
        port = DEFAULT_PORTS[found.engine][0]
        draft.warnings.append(f"the source states no port, so it gets the engine's usual {port}")
    mapping = published(found)
    address = (mapping.address or "0.0.0.0") if mapping else keys.get("listen") or _DEFAULT_ADDRESS.get(found.engine)
    if found.container and not mapping and "host" not in found.container.values("network"):
        address = None
    draft.service |= {"port": port} if port else {}
    draft.service |= {"listen": address.strip("[]")} if address and address not in ("127.0.0.1", "localhost") else {}


def _finish(found: Found, words: list[str], env: dict[str, str], secrets: set[str], draft: Draft) -> None:
    kept = []
    for group in grouped(words):
        if secrecy.masked_words(group, secrets) == secrecy.masked_words(group, set()):
            kept += group
        else:
            flag = secrecy.masked_words([flag_and_values(group)[0]], secrets)[0]
            draft.guesses.append(f"not carried over: {flag}, whose secret would show in ps; use secret_env")
    args = as_args(kept, engine_named(found.engine).flags) if draft.model else kept
    keys: dict[str, Any] = {"args": args, **_variables(env, secrets, draft)}
    if found.container:
        keys["container"] = containers.settings(found, found.container, draft)
        _leave_out_secret_options(keys["container"], secrets, draft)
    draft.service |= {key: value for key, value in keys.items() if value}
    directives.carry_over(found, secrets, draft)
    if not found.container and not (found.cwd or "").startswith("/"):
        draft.guesses += [f"{word} needs a full path" for word in kept if _FILE_NAME.fullmatch(word)]
    homes = [re.match(r"/home/([\w.-]+)/", entry.get("path", "")) for entry in (draft.runtime, draft.model)]
    if (home := next(filter(None, homes), None)) and not found.container and "user" not in draft.service:
        draft.service["user"] = home[1]
        draft.warnings.append(f"its files are in the home of {home[1]}, so it runs as that user")
    if found.wrapper:
        draft.guesses.append(f"not carried over: the wrapper `{' '.join(found.wrapper)}`")
    if found.alongside:
        draft.guesses.append(f"not carried over: the script also runs {', '.join(found.alongside)}")


def _variables(env: Mapping[str, str], secrets: set[str], draft: Draft) -> dict[str, dict[str, Any]]:
    keys: dict[str, dict[str, Any]] = {"env": {}, "secret_env": {}}
    for name, value in env.items():
        if is_secret_name(name) and not value.strip():
            draft.warnings.append(f"{name} is empty, and was left out")
        elif is_secret_name(name) and is_switch(value):
            keys["secret_env"][name] = value
        elif is_secret_name(name) or secrecy.holds_secret(value, secrets):
            keys["secret_env"][name] = draft.secret(name, value)
        elif name not in devices.SELECTING_VARIABLES:
            keys["env"][name] = typed(_search_path(value) if name.endswith("PATH") else value)
    return keys


def _search_path(value: str) -> str:
    """Without the empty part that `dir:$UNSET` leaves, which would mean the working folder."""
    return ":".join(dict.fromkeys(filter(None, value.split(":")))) if value.startswith("/") else value


def _leave_out_secret_options(container: dict[str, Any], secrets: set[str], draft: Draft) -> None:
    for option in [option for option in container.get("run_args", ()) if secrecy.holds_secret(option, secrets)]:
        container["run_args"].remove(option)
        draft.guesses.append(f"not carried over: {option}, whose secret would show in ps")
