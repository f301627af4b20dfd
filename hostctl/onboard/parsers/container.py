"""`docker run` and `podman run`: their options, what they start, and the port that leads to it."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from hostctl.agent.frozen import frozen
from hostctl.engines.recognition import known_image, recogniser_named
from hostctl.onboard.parsers.argv import stated_port
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, SourceCommand, SourceContainer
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
# This matches [[ADDRESS:]OUTER[-LAST]:]INNER[-LAST][/tcp].
_PUBLISH = re.compile(r"(?:(?:\[?(.*?)\]?:)?(\d{0,5})(?:-\d+)?:)?(\d{1,5})(?:-(\d{1,5}))?(?:/tcp)?")

_Option = tuple[str, str | None]
"""An option's long name, and its value unless it is a switch."""


@frozen
class ContainerRun:
    container: SourceContainer
    env: Mapping[str, str]
    warnings: tuple[str, ...]
    obstacles: tuple[str, ...]


@frozen
class PortMapping:
    spec: str
    """The value of --publish that it comes from."""
    address: str | None
    outer: int | None
    inner: int


def parse_run(command: SourceCommand, context: ImportContext) -> ContainerRun | None:
    """Return the container that `command` would run, if it is a `docker run` or `podman run`."""
    client = posixpath.basename(command.argv[0])
    verb = next((index for index, word in enumerate(command.argv) if word in ("run", "create")), None)
    if client not in ("docker", "podman") or verb is None or {"compose", "exec"} & set(command.argv[:verb]):
        return None
    words = iter(command.argv[verb + 1 :])
    options, image = _read_up_to_image(words)
    if image is None:
        return None
    options = [(name, _with_full_path(name, value, command.cwd)) for name, value in options]
    env, obstacles = _environment(options, command, context)
    warnings = []
    if client_options := [word for word in command.argv[1:verb] if word != "container"]:
        warnings.append(f"not carried over: {client}'s own options `{' '.join(client_options)}`")
    entrypoint = dict(options).get("entrypoint")
    container = SourceContainer(
        client,
        image=image,
        entrypoint=None if entrypoint is None else _parse_entrypoint(entrypoint),
        command=tuple(words),
        options=tuple((name, value) for name, value in options if name not in ("env", "env-file", "entrypoint")),
    )
    return ContainerRun(container, env, tuple(warnings), tuple(obstacles))


def started_by(container: SourceContainer) -> tuple[str, ...]:
    """Return the container's first process. An image that is not well known is taken to run the command given."""
    if container.entrypoint is not None:
        return container.entrypoint + container.command
    if known := known_image(container.image):
        return known.entrypoint + (container.command or known.default_command)
    return container.command


def engine_mapping(service: ImportedService) -> PortMapping | None:
    """Return the port mapping that leads to the engine."""
    if service.container is None:
        return None
    mappings = [mapping for spec in service.container.values("publish") for mapping in _parse_publish(spec)]
    if port := stated_port(service):
        return next((mapping for mapping in mappings if mapping.inner == port), None)
    for mapping in mappings:
        if mapping.inner in recogniser_named(service.engine).default_ports:
            return mapping
    return mappings[0] if mappings else None


def has_own_network(service: ImportedService) -> bool:
    return service.container is not None and "host" not in service.container.values("network")


def host_port(service: ImportedService) -> int | None:
    """Return the port on the host, if the source states one."""
    if not has_own_network(service):
        return stated_port(service)
    mapping = engine_mapping(service)
    return mapping.outer if mapping else None


def _read_up_to_image(words: Iterator[str]) -> tuple[list[_Option], str | None]:
    """Take the options and the image from `words`, and leave the container's command."""
    options: list[_Option] = []
    for padded_word in words:
        # A line continuation that lost its line break leaves spaces, which before the image can mean nothing else.
        word = padded_word.strip()
        if word.startswith("--") and word != "--":
            options.append(_read_long_option(word, words))
        elif word.startswith("-"):
            options += _read_short_options(word, words)
        elif word:
            return options, word
    return options, None


def _read_long_option(word: str, rest: Iterator[str]) -> _Option:
    name, equals, value = word.removeprefix("--").partition("=")
    if name == "net":
        name = "network"
    if equals:
        return name, value
    if name in _SWITCHES:
        return name, None
    return name, next(rest, "")


def _read_short_options(word: str, rest: Iterator[str]) -> list[_Option]:
    """Read a word like -itd or -p8080:80."""
    options: list[_Option] = []
    letters = word.lstrip("-")
    for index, letter in enumerate(letters):
        name = _SHORT.get(letter, letter)
        if name not in _SWITCHES:
            attached = letters[index + 1 :].removeprefix("=")
            return [*options, (name, attached or next(rest, ""))]
        options.append((name, None))
    return options


def _with_full_path(option: str, value: str | None, folder: str | None) -> str | None:
    """Return an option's value. A mount that starts with a dot is relative to the folder that the client runs in."""
    if option not in ("volume", "mount") or not value or not folder or not folder.startswith("/"):
        return value
    source = r"^\.[^:]*" if option == "volume" else r"(?:(?<=source=)|(?<=src=))\.[^,]*"
    return re.sub(source, lambda match: posixpath.normpath(posixpath.join(folder, match[0])), value)


def _parse_entrypoint(value: str) -> tuple[str, ...]:
    try:
        words = json.loads(value) if value.startswith("[") else [value]
    except ValueError:
        words = [value]
    return tuple(str(word) for word in words if word != "")


def _parse_publish(spec: str) -> Iterator[PortMapping]:
    match = _PUBLISH.fullmatch(spec)
    if match is None:
        return
    address, outer, first, last = match.groups()
    for step in range(int(last or first) - int(first) + 1):
        yield PortMapping(spec, address or None, int(outer) + step if outer else None, int(first) + step)


def _environment(
    options: Sequence[_Option], command: SourceCommand, context: ImportContext
) -> tuple[dict[str, str], list[str]]:
    """Return the container's variables, and a remark on each file that could not be read.

    Files come first, whatever the order of the options. They have no quoting. A bare name is taken from the caller.
    """
    assignments = []
    warnings = []
    for path in [value for name, value in options if name == "env-file" and value]:
        text = context.read(command.locate(path, context))
        if text is None:
            warnings.append(f"{plain(path)} could not be read, so its variables are missing")
            continue
        lines = [line.lstrip() for line in text.splitlines()]
        assignments += [line for line in lines if line and not line.startswith("#")]
    assignments += [value for name, value in options if name == "env" and value]
    caller = {**context.environ, **command.env}
    env = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        env[name] = value if equals else caller.get(name, unset(name))
    return env, warnings
