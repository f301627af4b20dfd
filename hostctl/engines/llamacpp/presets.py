"""The models of llama-server's router: its preset file and its folder of models, as one command line each."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from hostctl.engines.flags import flag_value
from hostctl.engines.llamacpp.engine import ENGINE, FLAG_BY_VARIABLE, SHORT, VARIABLE_PREFIX
from hostctl.engines.recognition import RoutedModel, Router
from hostctl.errors import InvalidInput

_Options = dict[str, list[str]]
"""The words of each flag, by its usual name without any `no-`. A switch that is off has none."""

_SHARED = "*"
_UNNAMED = "default"
_USUAL_MOST_LOADED = 4
_HEADER = re.compile(r"\[[ \t]*([^\]]+?)[ \t]*\][ \t]*(?:[;#].*)?")
# A value has no quoting, and ends at the first ; or #.
_SETTING = re.compile(r"([A-Za-z_][\w.-]*)[ \t]*=([^;#]*)(?:[;#].*)?")
_NAMES_A_MODEL = re.compile(r"(?i)^[ \t]*(m|model|hf|hf-repo|LLAMA_ARG_MODEL|LLAMA_ARG_HF_REPO)[ \t]*=", re.MULTILINE)
_OFF = ("off", "disabled", "false", "0")
_SWITCHES_WITH_OPPOSITE = {
    "cache-idle-slots", "cache-prompt", "cont-batching", "context-shift", "direct-io", "escape", "jinja", "kv-offload",
    "kv-unified", "log-prefix", "log-timestamps", "mmap", "mmproj-auto", "mmproj-offload", "op-offload", "perf",
    "prefill-assistant", "repack", "skip-chat-parsing", "slots", "ui", "warmup", "webui",
}  # fmt: skip
_SWITCHES = {
    "backend-sampling", "check-tensors", "cpu-moe", "cpu-moe-draft", "embeddings", "ignore-eos", "log-disable",
    "metrics", "mlock", "no-host", "offline", "props", "rerank", "reranking", "special", "swa-full", "verbose",
}  # fmt: skip
_MORE_SHORT = {"bs", "cmoed", "cpent", "hfd", "hfrd", "jf", "mmdev", "mmu", "ncmoed", "otd", "sp", "tbd", "td"}
_OTHER_NAMES = {
    **FLAG_BY_VARIABLE,
    "endpoint-metrics": "metrics",
    "endpoint-props": "props",
    "endpoint-slots": "slots",
    "no-mmproj": "no-mmproj-auto",
    "think": "reasoning-format",
    "think-budget": "reasoning-budget",
}
# The router keeps these for itself, whatever a preset says.
_ROUTERS_OWN = re.compile(r"host|port|api-key(-file)?|ssl-.*|(no-)?models-.*|version")
_MODEL_FLAGS = {"model", "hf-repo", "model-url", "docker-repo"}
_COMPANIONS = ("mtp-", "dspark-", "dflash-")


def is_preset(text: str) -> bool:
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith((";", "#"))]
    if not lines or not (_HEADER.fullmatch(lines[0]) or re.match(r"(?i)version\s*=", lines[0])):
        return False
    return "[*]" in lines or bool(_NAMES_A_MODEL.search(text))


def read_router(text: str, args: Sequence[str], folder: str | None, list_folder: Callable[[str], list[str]]) -> Router:
    """Return the router's models. Its own arguments beat a model's section, which beats the section [*]."""
    sections = _parse(text)
    shared = sections.pop(_SHARED, {})
    found = dict(_folder_models(folder, list_folder)) if folder else {}
    given = _given_options(args)
    warnings = []
    models = []
    for name in dict.fromkeys([*sections, *found]):
        options = shared | found.get(name, {}) | sections.get(name, {}) | given
        if not _MODEL_FLAGS & options.keys() and re.fullmatch(r"[\w.-]+/[\w.:-]+", name):
            options["hf-repo"] = ["--hf-repo", name]
        if not _MODEL_FLAGS & options.keys():
            warnings.append(f"not carried over: [{name}], which names no model; give that section its `model`")
            continue
        if options.pop("stop-timeout", None):
            warnings.append("not carried over: stop-timeout; hostctl lets requests finish, and then stops a model")
        models.append(_routed_model(name, options))
    most_loaded = flag_value(args, "--models-max") or ""
    return Router(tuple(models), int(most_loaded) if most_loaded.isdecimal() else _USUAL_MOST_LOADED, tuple(warnings))


def _routed_model(name: str, options: _Options) -> RoutedModel:
    idle = options.pop("sleep-idle-seconds", [""])[-1]
    aliases = options.pop("alias", [""])[-1].split(",")
    is_preloaded = bool(options.pop("load-on-startup", None))
    return RoutedModel(
        name=name,
        args=tuple(word for words in options.values() for word in words),
        aliases=tuple(alias.strip() for alias in aliases if alias.strip()),
        idle_s=int(idle) if re.fullmatch("[0-9]{1,9}", idle) else 0,
        is_preloaded=is_preloaded,
    )


def _parse(text: str) -> dict[str, _Options]:
    sections: dict[str, _Options] = {}
    name = _UNNAMED
    for number, padded in enumerate(text.splitlines(), start=1):
        line = padded.strip()
        if header := _HEADER.fullmatch(line):
            name = header[1]
            sections[name] = {}
        elif setting := _SETTING.fullmatch(line):
            key, value = setting[1], setting[2].strip()
            if fault := _find_fault(key, value):
                raise InvalidInput(f"line {number} of the router's preset: {fault}")
            flag, words = _option(key, value)
            if not _ROUTERS_OWN.fullmatch(flag):
                sections.setdefault(name, {})[flag] = words
        elif line and not line.startswith((";", "#")):
            raise InvalidInput(f"line {number} of the router's preset is neither `[name]` nor `key = value`")
    return sections


def _find_fault(key: str, value: str) -> str | None:
    """Say what llama.cpp would refuse, or would read otherwise than it looks."""
    if len(key) > 3 and not key.islower() and not key.startswith("LLAMA_"):
        return f"llama.cpp knows no key {key}; write it in lower case"
    if value.lower() in ("true", "false") and not value.islower():
        return f"llama.cpp does not know the word {value}; write it in lower case"
    if re.fullmatch(r"""["'](/.*|[\w.-]+)["']""", value):
        return f"llama.cpp takes the quotes as a part of the value of {key}; remove them"
    return None


def _option(key: str, value: str) -> tuple[str, list[str]]:
    """A key is a flag without its dashes, or the variable of one."""
    if key.startswith(VARIABLE_PREFIX):
        key = key.removeprefix(VARIABLE_PREFIX).lower().replace("_", "-")
        key = _OTHER_NAMES.get(key, key)
    name = _OTHER_NAMES.get(key) or ENGINE.flags.usual_name(key)
    flag = f"-{key}" if key in SHORT or key in _MORE_SHORT or len(key) == 1 else f"--{key}"
    plain_name = name.removeprefix("no-")
    is_on = value not in _OFF
    if plain_name in _SWITCHES_WITH_OPPOSITE:
        opposite = f"--no-{name}" if name == plain_name else f"--{plain_name}"
        return plain_name, [flag if is_on else opposite]
    looks_like_switch = value in ("true", "false") and name not in ENGINE.flags.on_off
    if name in _SWITCHES or name == "load-on-startup" or looks_like_switch:
        return name, [flag] if is_on else []
    return name, [flag, value]


def _given_options(args: Sequence[str]) -> _Options:
    options = {}
    for flag in ENGINE.flags.parse(args):
        name = _OTHER_NAMES.get(flag.name, flag.name)
        if name.removeprefix("no-") in _SWITCHES_WITH_OPPOSITE:
            name = name.removeprefix("no-")
        if not _ROUTERS_OWN.fullmatch(name) and name != "alias":
            options[name] = [flag.spelling, *flag.values]
    return options


def _folder_models(folder: str, list_folder: Callable[[str], list[str]]) -> Iterator[tuple[str, _Options]]:
    """A model is a GGUF in the folder, or a folder in it that has a model's parts and perhaps a projector."""
    for entry in list_folder(folder):
        path = posixpath.join(folder, entry)
        if _is_model_file(entry):
            yield entry.removesuffix(".gguf"), {"model": ["--model", path]}
            continue
        files = list_folder(path)
        if model := next((file for file in files if _is_model_file(file)), None):
            options = {"model": ["--model", f"{path}/{model}"]}
            if projector := next((file for file in files if "mmproj" in file and file.endswith(".gguf")), None):
                options["mmproj"] = ["--mmproj", f"{path}/{projector}"]
            yield entry, options


def _is_model_file(name: str) -> bool:
    return name.endswith(".gguf") and "mmproj" not in name and not name.startswith(_COMPANIONS)
