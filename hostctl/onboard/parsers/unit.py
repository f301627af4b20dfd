"""A systemd unit or a Quadlet, with its drop-ins, becomes services."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hostctl.onboard.parsers import unit_syntax as syntax
from hostctl.onboard.parsers.imported import Directive, ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import follow
from hostctl.onboard.parsers.quadlet import podman_run
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

_NOT_BOILERPLATE = re.compile(r"\[|ExecStart=|User=(?!hostctl$)|Environment(File)?=(?!-|HOME=/var/lib/hostctl/)")
# These become the command, so they are not among the directives that a service keeps.
_CONSUMED = {"ExecStart", "Environment", "EnvironmentFile", "UnsetEnvironment", "WorkingDirectory"}


@dataclass(frozen=True)
class UnitFile:
    name: str | None  # without its suffix; None for pasted text
    texts: tuple[str, ...]  # the unit, then its drop-ins in order
    system: bool = False  # known to belong to the system's manager, and not to a user's
    home: str | None = None  # of its User=
    verbatim: bool = False  # whether ExecStart= is taken as any program, and not followed to an engine


def is_hostctls(text: str) -> bool:
    return text.startswith("# Managed by hostctl")


def _as_given(text: str) -> str:
    """One of hostctl's own units, without what it writes into each."""
    kept, from_inventory = [], False
    for line in text.split("\n"):
        from_inventory = line == "# From the inventory:" or (from_inventory and not line.startswith("["))
        kept += [line] * bool(from_inventory or _NOT_BOILERPLATE.match(line))
    return re.sub(r"(?m) --config /run/hostctl-keys/\S+$", "", "\n".join(kept))


def import_unit(unit: UnitFile, around: ImportContext) -> ImportResult:
    directives: list[Directive] = []
    warnings: list[str] = []
    for text in unit.texts:
        more, ignored = syntax.directives_of(_as_given(text) if is_hostctls(text) else text)
        directives += more
        warnings += ignored
    name = _instance_name(unit.name, directives)
    specifiers = _specifiers(name, unit.system, around.environ)
    if not unit.system and any("%h" in value.replace("%%", "") for _, _, value in directives):
        warnings.append(f"%h was taken as {plain(specifiers['h'])}, as in a user's unit; in a system unit it is /root")
    env, unread = _environment(directives, specifiers, around)
    folder = syntax.with_specifiers(_last(directives, "WorkingDirectory").removeprefix("-"), specifiers)
    if any(section == "Container" for section, _, _ in directives):
        argv, left_out = podman_run(directives)
        lines, warnings = [argv], warnings + left_out
    else:
        lines = _command_lines(syntax.values_of(directives, "Service", "ExecStart"))
    user = _last(directives, "User")
    # A service sees none of the caller's variables.
    given = _login_variables(user, specifiers) | ({"HOME": unit.home} if unit.home else {})
    result = ImportResult()
    for line in lines:
        argv = _expanded(line, specifiers, given | env)
        command = SourceCommand(tuple(argv), env, given["HOME"] if folder == "~" else folder or None)
        as_it_is = ImportResult((ImportedService("command", command.argv[:1], command.argv[1:], env, command.cwd),))
        result += as_it_is if unit.verbatim else follow(command, replace(around, environ=given))
    kept = tuple(_kept(directives, specifiers))
    if unit.system and not user and not _last(directives, "DynamicUser") and not is_hostctls(unit.texts[0]):
        kept += (("Service", "User", "root"),)

    def with_unit(found: ImportedService) -> ImportedService:
        return found.with_changes(name=name or found.name, directives=kept).with_warnings(*warnings, *unread)

    return result.map_services(with_unit) if result.services else result + ImportResult(warnings=(*warnings, *unread))


def _last(directives: Sequence[Directive], key: str, section: str = "Service") -> str:
    return "".join(syntax.values_of(directives, section, key)[-1:])


def _instance_name(name: str | None, directives: Sequence[Directive]) -> str | None:
    return name + _last(directives, "DefaultInstance", "Install") if name and name.endswith("@") else name


def _specifiers(name: str | None, system: bool, environ: Mapping[str, str]) -> dict[str, str]:
    """Those of systemd.unit that follow from the name and the manager. Any other stays unknown."""
    specifiers = {"%": "%", "T": "/tmp", "V": "/var/tmp"}
    if system:
        specifiers |= {"h": "/root", "u": "root", "U": "0", "g": "root", "G": "0", "t": "/run", "S": "/var/lib"}
        specifiers |= {"C": "/var/cache", "L": "/var/log", "E": "/etc"}
    else:
        home = environ.get("HOME", unknown("%h"))
        specifiers |= {"h": home, "u": environ.get("USER", unknown("%u")), "E": f"{home}/.config"}
        specifiers |= {"C": f"{home}/.cache", "S": f"{home}/.local/state"}
    if name:
        prefix, at, instance = name.partition("@")
        specifiers |= {"n": f"{name}.service", "N": name, "p": prefix, "j": prefix.rpartition("-")[2]}
        if instance or not at:
            specifiers |= {"i": instance, "I": syntax.unquote(instance.replace("-", "/"))}
    return specifiers


def _login_variables(user: str, specifiers: Mapping[str, str]) -> dict[str, str]:
    if not user or user == specifiers["u"]:
        return {"HOME": specifiers["h"], "USER": specifiers["u"]}
    return {"HOME": unknown(f"~{user}"), "USER": user}


def _environment(
    directives: Sequence[Directive], specifiers: Mapping[str, str], around: ImportContext
) -> tuple[dict[str, str], list[str]]:
    """A file beats Environment=, in whichever order they stand."""
    env, warnings = {}, []
    for value in syntax.values_of(directives, "Service", "Environment"):
        for word in syntax.words_of(value):
            name, equals, text = syntax.with_specifiers(word, specifiers).partition("=")
            if equals and re.fullmatch(r"[A-Za-z_]\w*", name):
                env[name] = text
            else:
                warnings.append("systemd ignores part of an Environment= line: quote a value that has spaces")
    for value in syntax.values_of(directives, "Service", "EnvironmentFile"):
        path = syntax.with_specifiers(value.removeprefix("-"), specifiers)
        content = around.read(posixpath.join(around.folder, path))
        if content is None:
            optional = "the optional " * value.startswith("-")
            warnings.append(f"{optional}EnvironmentFile={plain(path)} could not be read, so its variables are missing")
        env |= syntax.environment_file(content or "")
    for value in syntax.values_of(directives, "Service", "UnsetEnvironment"):
        env = {name: text for name, text in env.items() if not {name, f"{name}={text}"} & set(syntax.words_of(value))}
    return env, warnings


def _command_lines(values: Sequence[str]) -> list[list[str]]:
    lines: list[list[str]] = []
    for value in values:
        lines.append([])
        for word in syntax.raw_words(value):
            if word == ";":
                lines.append([])
            else:
                lines[-1].append(syntax.unquote(word))
    return [line for line in lines if line]


def _expanded(line: Sequence[str], specifiers: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    program = line[0].lstrip("-@:+!")
    prefixes = line[0].removesuffix(program)
    words = [syntax.with_specifiers(word, specifiers) for word in (program, *line[2 if "@" in prefixes else 1 :])]
    return words if ":" in prefixes else syntax.with_variables(words, env)


def _kept(directives: Sequence[Directive], specifiers: Mapping[str, str]) -> list[Directive]:
    """The other directives, still in systemd's syntax. %h and the like are filled in, as the manager may change."""
    known = {letter: value.replace("%", "%%") for letter, value in specifiers.items() if is_known(value)}
    return [
        (section, key, re.sub(r"%(.)", lambda match: known.get(match[1], match[0]), value))
        for section, key in dict.fromkeys(directive[:2] for directive in directives)
        if section not in ("Container", "X-Container") and not (section == "Service" and key in _CONSUMED)
        for value in syntax.values_of(directives, section, key)
    ]
