"""Follows a command through wrappers, scripts and containers to the engine that it starts."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from hostctl.engines.flags import flag_value, is_flag
from hostctl.engines.recognition import engine_for_arguments, engine_for_image, recogniser_named
from hostctl.errors import InvalidInput
from hostctl.onboard.parsers import container as containers
from hostctl.onboard.parsers.argv import only_asks, recognise
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.repairs import with_repairs
from hostctl.onboard.parsers.shell.script import list_commands
from hostctl.onboard.parsers.unknown import is_spare_slot, plain

_MAX_DEPTH = 8
MAX_SERVICES = 200
_MAX_WRAPPER_WORDS = 64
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
_ONLY_MENTION = {
    "[", "apt", "apt-get", "brew", "cat", "chgrp", "chmod", "chown", "cmake", "cp", "curl", "dnf", "echo", "file",
    "find", "git", "grep", "install", "journalctl", "kill", "killall", "ldd", "ln", "logger", "ls", "make", "man",
    "mkdir", "mv", "nano", "pacman", "patchelf", "pgrep", "pidof", "pip", "pip3", "pkill", "printf", "ps", "rm",
    "rsync", "scp", "sed", "service", "setcap", "stat", "strip", "supervisorctl", "systemctl", "tail", "tar", "tee",
    "test", "touch", "type", "useradd", "usermod", "vi", "vim", "wget", "whereis", "which",
}  # fmt: skip
# The word after one of these is the name of a session, a user or an environment, which is often an engine's.
_NAMING_OPTIONS = {
    "screen": ("-S", "-dmS", "-r", "-x"),
    "tmux": ("-s", "-t", "-n"),
    "sudo": ("-u", "-g"),
    "runuser": ("-u", "-g"),
    "systemd-run": ("-u", "--unit"),
    "command": ("-v", "-V"),
    "conda": ("-n", "--name"),
}
_WITHOUT_EFFECT = {
    "basename", "command", "date", "dirname", "echo", "exit", "printf", "pwd", "tee", "trap", "wait", "which",
}  # fmt: skip


def follow(command: SourceCommand, context: ImportContext) -> ImportResult:
    """Return the engines that a command starts, each with the repair of any evident mistake."""
    result = _follow(command, context, depth=0)
    return result.map_services(lambda service: with_repairs(replace(service, outer=command)))


def combine_steps(steps: Sequence[tuple[SourceCommand, ImportResult]]) -> ImportResult:
    """Return what a script's commands start. Each service remembers the other programs, which hostctl would not run."""
    if sum(len(result.services) for _, result in steps) > MAX_SERVICES:
        raise InvalidInput(f"it starts more than {MAX_SERVICES} engines; paste just the commands that you want")
    programs = dict.fromkeys(posixpath.basename(command.argv[0]) for command, result in steps if not result.services)
    others = tuple(plain(name) for name in programs if name not in _WITHOUT_EFFECT and not is_flag(name))
    whole = sum((result for _, result in steps), ImportResult())
    return whole.map_services(lambda service: service.with_changes(other_programs=service.other_programs + others))


def with_expanded(result: ImportResult, text: str) -> ImportResult:
    """Return the result with a record, in each service, of the variables that this text fills in."""
    names = frozenset(re.findall(r"\$\{?(\w+)", text))
    return result.map_services(lambda service: service.with_changes(expanded=service.expanded | names))


def _follow(command: SourceCommand, context: ImportContext, depth: int) -> ImportResult:
    if depth > _MAX_DEPTH:
        raise InvalidInput(f"scripts and wrappers are nested more than {_MAX_DEPTH} deep; import the innermost one")
    slots = [word for word in command.argv if is_spare_slot(word)]
    command = replace(command, argv=tuple(word for word in command.argv if word not in slots))
    if not command.argv:
        return ImportResult()
    warnings = (*command.warnings, *(f"{plain(slot)} is not set, so it adds no arguments" for slot in slots))
    if engine := recognise(command.argv):
        result = ImportResult((replace(engine, env=command.env, cwd=command.cwd),))
    elif run := containers.parse_run(command, context):
        result = _follow_container(run, depth)
    else:
        result = (
            _point_to_compose_file(command)
            or _follow_script(command, context, depth)
            or _follow_wrapper(command, context, depth)
        )
    return result.map_services(lambda service: service.with_warnings(*warnings))


def _follow_container(run: containers.ContainerRun, depth: int) -> ImportResult:
    argv = containers.started_by(run.container)
    # The image's files cannot be read from here, and the caller's variables do not reach it.
    result = _follow(SourceCommand(argv, run.env), ImportContext(), depth + 1)
    if not result.services:
        result = _guess_from_image(run, result, is_command_known=bool(argv))
    names = run.container.values("name")
    name = names[0] if names else None
    result = result.map_services(lambda service: replace(service, container=run.container, name=name))
    return result.map_services(lambda service: service.with_warnings(*run.warnings).with_obstacles(*run.obstacles))


def _guess_from_image(run: containers.ContainerRun, followed: ImportResult, *, is_command_known: bool) -> ImportResult:
    """Return the engine that an image's own entrypoint seems to start, or else `followed`, which has found none."""
    container = run.container
    engine = engine_for_image(container.image)
    takes_flags = bool(container.command) and _is_flag_or_blank(container.command[0])
    starts_with_model = not container.entrypoint and _MODEL_THEN_FLAG.match(" ".join(container.command[:2]))
    if engine and starts_with_model and recogniser_named(engine).image_takes_model_first:
        takes_flags = True
    if engine is None and takes_flags:
        engine = engine_for_arguments(container.command)
    runs_another_program = is_command_known and not takes_flags and not followed.warnings
    if engine is None or runs_another_program or only_asks(container.command):
        return followed
    args = container.command if takes_flags else None
    doubt = "is taken to pass these arguments on" if takes_flags else "decides the arguments, so they are unknown"
    service = ImportedService(engine, (), args, run.env, warnings=followed.warnings)
    return ImportResult((service.with_warnings(f"the entrypoint of {container.image} {doubt}"),))


def _is_flag_or_blank(word: str) -> bool:
    """A blank word is what a backslash before a flag leaves, once the lines have been joined into one."""
    return not word.strip() or is_flag(word.strip())


def _point_to_compose_file(command: SourceCommand) -> ImportResult | None:
    """Return None unless the command is `docker compose up` or one of its like."""
    words = [posixpath.basename(command.argv[0]), *command.argv[1:]]
    if not re.match(r"(docker|podman)[ -]compose ", " ".join(words)) or not {"up", "start"} & set(words):
        return None
    file = flag_value(words, "-f", "--file")
    candidates = tuple(posixpath.join(command.cwd or "", name) for name in ([file] if file else _COMPOSE_FILES))
    where = candidates[0] if file else f"the Compose file in {command.cwd or 'its folder'}"
    return ImportResult(
        warnings=(f"it runs Compose: import {plain(where)} instead",),
        compose_files=candidates,
        compose_project=flag_value(words, "-p", "--project-name") or command.env.get("COMPOSE_PROJECT_NAME"),
    )


def _follow_script(command: SourceCommand, context: ImportContext, depth: int) -> ImportResult | None:
    """Return None unless the command is `bash -c TEXT`, `bash FILE`, or a file that starts with a shell's #! line."""
    program = command.argv[0]
    if posixpath.basename(program) not in _SHELLS:
        if "/" not in program and not program.endswith(".sh"):
            return None
        return _follow_script_file(command, context, depth, through_shell=False)
    is_inline, operands = _parse_shell_arguments(command.argv[1:])
    if not operands:
        return None
    if is_inline:
        text, *arguments = operands
        return _follow_commands(text, replace(command, argv=tuple(arguments or ["sh"])), context, depth)
    return _follow_script_file(replace(command, argv=tuple(operands)), context, depth, through_shell=True)


def _parse_shell_arguments(arguments: Sequence[str]) -> tuple[bool, list[str]]:
    """Return whether a shell is given -c, and the words after its options."""
    words = list(arguments)
    is_inline = False
    while words and words[0].startswith(("-", "+")):
        option = words.pop(0)
        if re.fullmatch(r"-[a-z]*c[a-z]*", option):
            is_inline = True
        # -o takes a value, as in `-euo pipefail`.
        if re.fullmatch(r"[-+][a-z]*o", option) and words:
            words.pop(0)
    return is_inline, words


def _follow_script_file(
    command: SourceCommand, context: ImportContext, depth: int, *, through_shell: bool
) -> ImportResult | None:
    name, *arguments = command.argv
    path = command.locate(name, context)
    text = context.read(path) or ""
    if not text and (through_shell or name.endswith(".sh")):
        return ImportResult(warnings=(f"it runs {plain(name)}, which could not be read: import that script",))
    if not through_shell and not re.match(r"#!.*\b(ba|da|z|a)?sh\b", text):
        return None
    result = _follow_commands(text, replace(command, argv=(path, *arguments)), context, depth)
    warning = f"the command comes from {plain(name)}, which will not be run"
    return result.map_services(lambda service: service.with_warnings(warning))


def _follow_commands(script: str, start: SourceCommand, context: ImportContext, depth: int) -> ImportResult:
    commands = list_commands(script, context, start)
    result = combine_steps([(command, _follow(command, context, depth + 1)) for command in commands])
    return with_expanded(result, script)


def _follow_wrapper(command: SourceCommand, context: ImportContext, depth: int) -> ImportResult:
    """A wrapper's own options are not known, so each of its words is tried as the start of the command."""
    name = posixpath.basename(command.argv[0])
    if name in _ONLY_MENTION:
        return ImportResult()
    for start in range(1, min(len(command.argv), _MAX_WRAPPER_WORDS)):
        before = command.argv[:start]
        if before[-1] in _NAMING_OPTIONS.get(name, ()):
            continue
        if _is_the_program(command.argv, start) and posixpath.basename(command.argv[start]) in _ONLY_MENTION:
            break
        inner = _inner_command(name, command.argv[start:], is_next=_is_the_program(command.argv, start))
        if not inner:
            continue
        assigned = dict(word.split("=", 1) for word in before if _ASSIGNMENT.match(word))
        result = _follow(replace(command, argv=inner, env={**command.env, **assigned}), context, depth + 1)
        if result.services or result.warnings:
            wrapper = tuple(word for word in before if not _ASSIGNMENT.match(word))
            if all(posixpath.basename(word) in _NEEDLESS or is_flag(word) or word == "--" for word in wrapper):
                return result
            return result.map_services(partial(_with_wrapper, wrapper))
    return ImportResult()


def _is_the_program(argv: Sequence[str], position: int) -> bool:
    """Whether only wrappers, their options and their values stand before this word."""
    for previous, word in pairwise(argv[:position]):
        is_setting = is_flag(word) or is_flag(previous) or _ASSIGNMENT.match(word) or word[:1].isdigit()
        if not is_setting and word not in ("--", "run", "enter") and posixpath.basename(word) not in _WRAPPERS:
            return False
    return True


def _inner_command(wrapper: str, argv: tuple[str, ...], *, is_next: bool) -> tuple[str, ...] | None:
    """Return the command that these words are, if the wrapper could be running them.

    `is_next` is false if another program may stand between the two.
    """
    engine = recognise(argv)
    if wrapper not in _WRAPPERS:
        # A program that is not known as a wrapper may only be naming an engine, as `pip install` does.
        return argv if engine and _evidently_serves(engine) else None
    name = posixpath.basename(argv[0])
    if wrapper in _TAKE_A_COMMAND_LINE and " " in argv[0].strip():
        return ("sh", "-c", argv[0])
    if name in _ONLY_MENTION or _ASSIGNMENT.match(argv[0]):
        return None
    if engine:
        return argv if is_next or _evidently_serves(engine) else None
    if name in _SHELLS or name in ("docker", "podman") or name.endswith(".sh"):
        return argv
    return None


def _evidently_serves(service: ImportedService) -> bool:
    if service.program[-1] == "serve":
        return True
    words = [*service.program, *(service.args or ())]
    recogniser = recogniser_named(service.engine)
    if service.args and not is_flag(service.args[0]) and recogniser.model_position(service.args) is None:
        return False
    return bool(flag_value(words, "--port", *recogniser.model_flags, *recogniser.proxy_flags))


def _with_wrapper(wrapper: tuple[str, ...], service: ImportedService) -> ImportedService:
    # hostctl starts containers as root anyway.
    if service.container and wrapper == ("sudo",):
        return service
    return replace(service, wrapper=wrapper + service.wrapper)
