"""Follows a command through wrappers, scripts and containers to the engine that it starts."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers import container as containers
from hostctl.onboard.parsers.argv import MODEL_FLAGS, engine_of, flag_value, is_flag
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.repairs import with_repairs
from hostctl.onboard.parsers.shell.script import list_commands
from hostctl.onboard.parsers.unknown import is_spare_slot, plain

_MAX_DEPTH = 8
_MAX_SERVICES = 200
_SHELLS = {"sh", "bash", "dash", "ash", "zsh"}
_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_MODEL_THEN_FLAG = re.compile(r"(?!.*/s?bin/)\S*/\S*(?<!\.sh)(?<!\.py) --")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# systemd does the work of these, so nothing is lost with them.
_NEEDLESS = {"env", "exec", "nohup", "setsid", "stdbuf", "time", "command", "tini", "dumb-init"}
_WRAPPERS = _NEEDLESS | {
    "apptainer", "chrt", "conda", "distrobox", "distrobox-enter", "doas", "firejail", "flock", "gosu", "ionice",
    "mamba", "micromamba", "nice", "nix", "numactl", "pipenv", "pipx", "pixi", "poetry", "prime-run", "runuser",
    "screen", "setpriv", "sg", "singularity", "srun", "su", "sudo", "systemd-inhibit", "systemd-run", "taskset",
    "timeout", "tmux", "toolbox", "uv", "uvx",
}  # fmt: skip
_TAKE_A_COMMAND_LINE = {"flock", "runuser", "screen", "sg", "su", "tmux"}
_ONLY_MENTION = {"echo", "printf", "logger", "pkill", "pgrep", "grep", "killall", "man", "which"}
_WITHOUT_EFFECT = {
    "exit",
    "echo",
    "printf",
    "wait",
    "trap",
    "tee",
    "date",
    "command",
    "which",
    "pwd",
    "dirname",
    "basename",
}


def follow(command: SourceCommand, context: ImportContext) -> ImportResult:
    return _follow(command, context, 0).map_services(lambda found: with_repairs(replace(found, outer=command)))


def together(steps: Sequence[tuple[SourceCommand, ImportResult]]) -> ImportResult:
    """What a script's commands start. Each service remembers the other programs, which hostctl would not run."""
    idle = [posixpath.basename(command.argv[0]) for command, result in steps if not result.services]
    others = tuple(plain(name) for name in dict.fromkeys(idle) if name not in _WITHOUT_EFFECT and not is_flag(name))
    if sum(len(result.services) for _, result in steps) > _MAX_SERVICES:
        raise InvalidInput(f"it starts more than {_MAX_SERVICES} engines; paste just the commands that you want")
    whole = sum((result for _, result in steps), ImportResult())
    return whole.map_services(lambda found: found.with_changes(other_programs=found.other_programs + others))


def _follow(command: SourceCommand, context: ImportContext, depth: int) -> ImportResult:
    if depth > _MAX_DEPTH:
        raise InvalidInput(f"scripts and wrappers are nested more than {_MAX_DEPTH} deep; import the innermost one")
    slots = [word for word in command.argv if is_spare_slot(word)]
    command = replace(command, argv=tuple(word for word in command.argv if word not in slots))
    if not command.argv:
        return ImportResult()
    warnings = (*command.warnings, *(f"{plain(slot)} is not set, so it adds no arguments" for slot in slots))
    if found := engine_of(command.argv):
        result = ImportResult((replace(found, env=command.env, cwd=command.cwd),))
    elif run := containers.parse_run(command, context):
        result = _in_container(run, depth)
    else:
        result = _compose_pointer(command) or _script(command, context, depth) or _wrapped(command, context, depth)
    return result.map_services(lambda found: found.with_warnings(*warnings))


def _in_container(run: containers.Run, depth: int) -> ImportResult:
    container = run.container
    argv = containers.started_by(container)
    # The image's files cannot be read from here, and the caller's variables do not reach it.
    result = _follow(SourceCommand(argv, run.env), ImportContext(), depth + 1)
    if not result.services:
        engine = containers.engine_named_by(container.image)
        takes_flags = bool(container.command) and is_flag(container.command[0].strip() or "--flattened")
        if engine == "vllm" and _MODEL_THEN_FLAG.match(" ".join(container.command[:2])) and not container.entrypoint:
            takes_flags = True
        if engine is None and takes_flags and any(word.endswith(".gguf") for word in container.command):
            engine = "llamacpp"
        if engine is None or (argv and not takes_flags and not result.warnings):
            return result
        found = ImportedService(
            engine, (), container.command if takes_flags else None, run.env, warnings=result.warnings
        )
        doubt = "is taken to pass these arguments on" if takes_flags else "decides the arguments, so they are unknown"
        result = ImportResult((found.with_warnings(f"the entrypoint of {container.image} {doubt}"),))
    name = next(iter(container.values("name")), None)
    return result.map_services(
        lambda found: replace(found, container=container, name=name).with_warnings(*run.warnings)
    )


def _compose_pointer(command: SourceCommand) -> ImportResult | None:
    words = [posixpath.basename(command.argv[0]), *command.argv[1:]]
    if not re.match(r"(docker|podman)[ -]compose ", " ".join(words)) or not {"up", "start"} & set(words):
        return None
    file = flag_value(words, "-f", "--file")
    where = posixpath.join(command.cwd or "", file) if file else f"the Compose file in {command.cwd or 'its folder'}"
    files = tuple(posixpath.join(command.cwd or "", name) for name in ([file] if file else _COMPOSE_FILES))
    return ImportResult(warnings=(f"it runs Compose: import {plain(where)} instead",), compose_files=files)


def _script(command: SourceCommand, context: ImportContext, depth: int) -> ImportResult | None:
    """`bash -c TEXT`, `bash FILE`, or a file that starts with a shell's #! line."""
    words = list(command.argv)
    through_shell = posixpath.basename(words[0]) in _SHELLS
    inline = False
    if through_shell:
        words.pop(0)
        while words and words[0].startswith(("-", "+")):
            option = words.pop(0)
            inline |= bool(re.fullmatch(r"-[a-z]*c[a-z]*", option))
            if re.fullmatch(r"[-+][a-z]*o", option):
                del words[:1]
    if not words or not (through_shell or "/" in words[0] or words[0].endswith(".sh")):
        return None
    if inline:
        text, arguments = words[0], words[1:] or ["sh"]
    else:
        path = command.locate(words[0], context)
        text, arguments = context.read(path) or "", [path, *words[1:]]
        if not text and (through_shell or words[0].endswith(".sh")):
            return ImportResult(warnings=(f"it runs {plain(words[0])}, which could not be read: import that script",))
        if not through_shell and not re.match(r"#!.*\b(ba|da|z|a)?sh\b", text):
            return None
    started = list_commands(text, context, replace(command, argv=tuple(arguments)))
    result = together([(each, _follow(each, context, depth + 1)) for each in started])
    if inline:
        return result
    return result.map_services(
        lambda found: found.with_warnings(f"the command comes from {plain(words[0])}, which will not be run")
    )


def _wrapped(command: SourceCommand, context: ImportContext, depth: int) -> ImportResult:
    name = posixpath.basename(command.argv[0])
    if name in _ONLY_MENTION:
        return ImportResult()
    for at in range(1, min(len(command.argv), 64)):
        inner = _inner_command(name, command.argv[at:])
        if not inner:
            continue
        before = command.argv[:at]
        assigned = dict(word.split("=", 1) for word in before if _ASSIGNMENT.match(word))
        result = _follow(replace(command, argv=inner, env={**command.env, **assigned}), context, depth + 1)
        if result.services or result.warnings:
            wrapper = tuple(word for word in before if not _ASSIGNMENT.match(word))
            if all(posixpath.basename(word) in _NEEDLESS or is_flag(word) or word == "--" for word in wrapper):
                return result
            return result.map_services(partial(_behind, wrapper))
    return ImportResult()


def _inner_command(wrapper: str, argv: tuple[str, ...]) -> tuple[str, ...] | None:
    """The command that `argv` is, if the wrapper could be running it."""
    found = engine_of(argv)
    if wrapper not in _WRAPPERS:
        serves = found and (found.program[-1] == "serve" or flag_value(argv, "--port", *MODEL_FLAGS[found.engine]))
        return argv if serves else None
    name = posixpath.basename(argv[0])
    if wrapper in _TAKE_A_COMMAND_LINE and " " in argv[0].strip():
        return ("sh", "-c", argv[0])
    if name in _ONLY_MENTION or _ASSIGNMENT.match(argv[0]):
        return None
    return argv if found or name in _SHELLS or name in ("docker", "podman") or name.endswith(".sh") else None


def _behind(wrapper: tuple[str, ...], found: ImportedService) -> ImportedService:
    if found.container and wrapper == ("sudo",):
        return found
    return replace(found, wrapper=wrapper + found.wrapper)
