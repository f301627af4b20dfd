"""`docker run` and `podman run`: their options, and what well-known images start."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hostctl.onboard.parsers.argv import own_port
from hostctl.onboard.parsers.found import Command, Container, Found, Surroundings
from hostctl.onboard.parsers.unknown import plain, unset

_SHORT = {
    "a": "attach", "c": "cpu-shares", "d": "detach", "e": "env", "h": "hostname", "i": "interactive", "l": "label",
    "m": "memory", "P": "publish-all", "p": "publish", "q": "quiet", "t": "tty", "u": "user", "v": "volume",
    "w": "workdir",
}  # fmt: skip
_SWITCHES = {
    "detach", "disable-content-trust", "env-host", "help", "http-proxy", "init", "interactive", "no-healthcheck",
    "no-hostname", "no-hosts", "oom-kill-disable", "passwd", "privileged", "publish-all", "quiet", "read-only",
    "read-only-tmpfs", "replace", "rm", "rmi", "rootfs", "sig-proxy", "tls-verify", "tty", "unsetenv-all",
    "use-api-socket",
}  # fmt: skip
_ENTRYPOINTS = (
    (r"(^|/)vllm/vllm-openai[\w-]*([:@]|$)", ("vllm", "serve")),
    (r"/llama\.cpp:server", ("llama-server",)),
    (r"(^|/)ollama/ollama([:@]|$)", ("ollama",)),
    (r"/text-generation-inference([:@]|$)", ("text-generation-launcher",)),
    (r"/text-embeddings-inference([:@]|$)", ("text-embeddings-router",)),
)
_NAMED_AFTER = (
    (r"proxy|webui|exporter|router|gateway|[-_]ui\b", None),
    (r"sglang", "sglang"),
    (r"vllm", "vllm"),
    (r"llama[-_.]?(cpp|server)", "llamacpp"),
    (r"ollama|llama-swap|localai|koboldcpp|comfyui|tabbyapi|nvcr\.io/nim/", "command"),
)
DEFAULT_PORTS = {"llamacpp": (8080, 9931), "vllm": (8000,), "sglang": (30000,), "command": (11434,)}


@dataclass(frozen=True)
class Run:
    container: Container
    env: Mapping[str, str]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Published:
    spec: str
    address: str | None
    outer: int | None
    inner: int


def parse_run(command: Command, around: Surroundings) -> Run | None:
    """The container that `command` would run, if it is a `docker run` or `podman run`."""
    engine = posixpath.basename(command.argv[0])
    verb = next((at for at, word in enumerate(command.argv) if word in ("run", "create")), None)
    if engine not in ("docker", "podman") or verb is None or {"compose", "exec"} & set(command.argv[:verb]):
        return None
    # A flattened continuation leaves one-space words; before the image they can be nothing else.
    words = iter(command.argv[verb + 1 :])
    options: list[tuple[str, str | None]] = []
    for word in words:
        if word.strip() and not word.lstrip().startswith("-"):
            break
        options += _options(word.strip(), words)
    else:
        return None
    env, warnings = _environment(options, command, around)
    if before := [word for word in command.argv[1:verb] if word != "container"]:
        warnings.append(f"not carried over: {engine}'s own options `{' '.join(before)}`")
    entrypoint = dict(options).get("entrypoint")
    container = Container(
        engine,
        image=word.strip(),
        entrypoint=None if entrypoint is None else _entrypoint(entrypoint),
        command=tuple(words),
        options=tuple(option for option in options if option[0] not in ("env", "env-file", "entrypoint")),
    )
    return Run(container, env, tuple(warnings))


def _options(word: str, rest: Iterator[str]) -> Iterator[tuple[str, str | None]]:
    if word.startswith("--") and word != "--":
        name, equals, value = word[2:].partition("=")
        name = "network" if name == "net" else name
        yield name, value if equals else None if name in _SWITCHES else next(rest, "")
        return
    for at, letter in enumerate(word.lstrip("-"), start=2):
        name = _SHORT.get(letter, letter)
        if name not in _SWITCHES:
            yield name, word[at:].removeprefix("=") or next(rest, "")
            return
        yield name, None


def _entrypoint(value: str) -> tuple[str, ...]:
    try:
        words = json.loads(value) if value.startswith("[") else [value]
    except ValueError:
        words = [value]
    return tuple(str(word) for word in words if word != "")


def _environment(
    options: Sequence[tuple[str, str | None]], command: Command, around: Surroundings
) -> tuple[dict[str, str], list[str]]:
    """Files come first, whatever the order. They have no quoting, and a bare name is taken from the caller."""
    assignments, warnings = [], []
    for path in [value for name, value in options if name == "env-file" and value]:
        text = around.read(command.locate(path, around))
        if text is None:
            warnings.append(f"{plain(path)} could not be read, so its variables are missing")
        assignments += [line.lstrip() for line in (text or "").splitlines() if line.strip()[:1] not in ("", "#")]
    assignments += [value for name, value in options if name == "env" and value]
    caller = {**around.environ, **command.env}
    env = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        env[name] = value if equals else caller.get(name, unset(name))
    return env, warnings


def image_entrypoint(image: str) -> tuple[str, ...] | None:
    return next((words for pattern, words in _ENTRYPOINTS if re.search(pattern, image)), None)


def started_by(container: Container) -> tuple[str, ...]:
    """The container's first process, taking an image that is not well known to run the command given."""
    if container.entrypoint is not None:
        return container.entrypoint + container.command
    entrypoint = image_entrypoint(container.image) or ()
    return entrypoint + (container.command or (("serve",) if entrypoint == ("ollama",) else ()))


def engine_named_by(image: str) -> str | None:
    return next((engine for pattern, engine in _NAMED_AFTER if re.search(pattern, image.lower())), None)


def published(found: Found) -> Published | None:
    """The port mapping that leads to the engine."""
    mappings = []
    for spec in found.container.values("publish") if found.container else ():
        if match := re.fullmatch(r"(?:(?:\[?(.*?)\]?:)?(\d{0,5})(?:-\d+)?:)?(\d{1,5})(?:-(\d{1,5}))?(?:/tcp)?", spec):
            address, outer, first, last = match.groups()
            for step in range(int(last or first) - int(first) + 1):
                mappings.append(
                    Published(spec, address or None, int(outer) + step if outer else None, int(first) + step)
                )
    stated = own_port(found)
    inner = (stated,) if stated else DEFAULT_PORTS[found.engine]
    fallback = mappings[0] if mappings and not stated else None
    return next((mapping for mapping in mappings if mapping.inner in inner), fallback)


def port_of(found: Found) -> int | None:
    """The port on the host, if the source states one."""
    if found.container and "host" not in found.container.values("network"):
        mapping = published(found)
        return mapping.outer if mapping else None
    return own_port(found)
