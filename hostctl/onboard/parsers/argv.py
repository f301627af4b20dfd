"""Which engine an argument list starts, and the model and port that it names."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from hostctl.onboard.parsers.found import Found
from hostctl.onboard.parsers.unknown import is_known

_PYTHON = re.compile(r"python[\d.]*|torchrun")
_MODULES = {
    "vllm.entrypoints.openai.api_server": "vllm",
    "vllm.entrypoints.api_server": "vllm",
    "sglang.launch_server": "sglang",
    "llama_cpp.server": "command",
    "mlx_lm.server": "command",
}
_SERVE = {"vllm": "vllm", "sglang": "sglang", "llama": "llamacpp"} | dict.fromkeys(
    ("ollama", "lmdeploy", "ramalama"), "command"
)
_LLAMA_SERVER = re.compile(r"(\w+[-_])?llama[-_.]?(cpp[-_.])?server([-_.](?!sh$|service$|log$|py$)[\w.-]+)?")
_OTHER_SERVERS = re.compile(
    r"(ggml-)?rpc-server|llama-swap|koboldcpp[\w.-]*|.*llamafile|local-ai|text-generation-(launcher|router)"
    r"|text-embeddings-router|trtllm-serve|tritonserver|whisper-server|sd-server|mistralrs-server|aphrodite"
)
_LLAMA_ONLY_FLAGS = {"-ngl", "--n-gpu-layers", "--gpu-layers", "--ctx-size", "--cache-type-k", "-ctk", "--jinja"}
_NOT_SERVING = {"--help", "-h", "--help=all", "--version", "--list-devices"}

# What a host looks for before any text is parsed. It may match too much.
ENGINE_HINT = r"llama|vllm|sglang|\.gguf|lmdeploy|ramalama|mlx_lm|comfyui|" + _OTHER_SERVERS.pattern.replace("|.*", "|")
# A repository on Hugging Face.
HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
MODEL_FLAGS = {
    "llamacpp": ("-m", "--model", "-hf", "-hfr", "--hf-repo", "-mu", "--model-url"),
    "vllm": ("--model",),
    "sglang": ("--model-path", "--model"),
    "command": ("--model", "--model-id"),
}
_MODEL_VARIABLES = {"llamacpp": ("LLAMA_ARG_MODEL", "LLAMA_ARG_HF_REPO")}
_IMAGE_MODEL_VARIABLES = ("MODEL_ID", "MODEL_PATH", "MODEL", "MODEL_NAME")


def engine_of(argv: Sequence[str]) -> Found | None:
    """The engine that `argv` starts directly, with no wrapper or container before it."""
    if not argv or _NOT_SERVING.intersection(argv):
        return None
    if not (start := _program(argv)):
        return None
    engine, length = start
    return Found(engine, tuple(argv[:length]), tuple(argv[length:]))


def _program(argv: Sequence[str]) -> tuple[str, int] | None:
    """The engine, and how many words name its program."""
    name = posixpath.basename(argv[0])
    if _PYTHON.fullmatch(name):
        return _python_program(argv)
    if name in _SERVE and list(argv[1:2]) in (["serve"], ["start"]):
        return _SERVE[name], 2
    if _LLAMA_SERVER.fullmatch(name):
        return "llamacpp", 1
    if _OTHER_SERVERS.fullmatch(name):
        return "command", 1
    nameless = name == "server" or not is_known(name)
    if nameless and any(word in _LLAMA_ONLY_FLAGS or word.endswith(".gguf") for word in argv[1:]):
        return "llamacpp", 1
    if not is_known(name) and "-m" in argv[1:3]:
        return _python_program(argv)
    return None


def _python_program(argv: Sequence[str]) -> tuple[str, int] | None:
    at = next((at for at, word in enumerate(argv) if at and not word.startswith("-")), None)
    if at is None:
        return None
    if argv[at - 1] != "-m":
        script = _program(argv[at:])
        return (script[0], at + script[1]) if script else None
    if argv[at] == "vllm.entrypoints.cli.main" and "serve" in argv[at + 1 : at + 2]:
        return "vllm", at + 2
    return (_MODULES[argv[at]], at + 1) if argv[at] in _MODULES else None


def is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]|--\d", word)) and not re.search(r"\s", word.partition("=")[0])


def flag_value(args: Sequence[str], *flags: str) -> str | None:
    """The value of the last of these flags, as `--flag value` or `--flag=value`."""
    value = None
    for word, following in zip(args, [*args[1:], None], strict=False):
        name, equals, attached = word.partition("=")
        if name.replace("_", "-") in flags:
            if equals:
                value = attached
            elif following is not None and not is_flag(following):
                value = following
    return value


def positional_model(found: Found) -> int | None:
    """Where the model stands in `vllm serve MODEL`. vLLM also takes it after flags."""
    args = found.args or ()
    if found.engine not in ("vllm", "sglang") or not args:
        return None
    if not is_flag(args[0]):
        return 0
    if flag_value(args, *MODEL_FLAGS[found.engine]):
        return None
    for at, word in enumerate(args):
        before = args[at - 1]
        is_value = (
            is_flag(before) and "=" not in before and not re.match(r"--(enable|disable|no|trust|enforce)-", before)
        )
        if at and "/" in word and not is_flag(word) and not is_value:
            return at
    return None


def model_of(found: Found) -> str | None:
    """The model as the engine sees it: a path or a hub id."""
    found = found.meant
    if found.args is None:
        return _first(found.env, _IMAGE_MODEL_VARIABLES)
    if (at := positional_model(found)) is not None:
        return found.args[at]
    named = flag_value(found.args, *MODEL_FLAGS[found.engine])
    return named or _first(found.env, _MODEL_VARIABLES.get(found.engine, ()))


def own_port(found: Found) -> int | None:
    """The port that the engine is told to listen on. Defaults are not filled in."""
    port = flag_value(found.args or (), "--port")
    if port is None and found.engine == "llamacpp":
        port = found.env.get("LLAMA_ARG_PORT")
    if port is None and (address := re.search(r":(\d+)/?$", found.env.get("OLLAMA_HOST", ""))):
        port = address[1]
    return int(port) if port and port.isdecimal() else None


def _first(env: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)
