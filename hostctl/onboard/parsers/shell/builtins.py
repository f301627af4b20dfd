"""Commands that change the shell's own state, or whose output follows from their arguments alone."""

import posixpath
import re
from collections.abc import Sequence

from hostctl.onboard.parsers.shell.scope import Scope
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

_ACTIVATES = re.compile(r"(conda|mamba|micromamba|pyenv) (activate|shell) |module load |workon ")


def change_scope(argv: Sequence[str], scope: Scope) -> bool:
    """Applies `argv` to the scope. False if it is no such command."""
    match argv:
        case ["cd" | "pushd" | "popd", *_]:
            _change_folder(argv, scope)
        case ["set", "--", *arguments]:
            scope.arguments[1:] = arguments
        case ["set", *options]:
            signs = re.findall(r"([-+])(?:[a-zA-Z]*a|o allexport)", " ".join(options))
            scope.export_all = signs[-1] == "-" if signs else scope.export_all
        case ["shift", *count]:
            del scope.arguments[1 : 1 + int(count[0] if count and count[0].isdecimal() else 1)]
        case ["unset", *names]:
            scope.values |= dict.fromkeys(names, ())
        case ["read" | "mapfile" | "readarray" | "getopts", *names] | ["printf", "-v", *names]:
            for name in filter(str.isidentifier, names):
                scope.set(name, unknown(f"${{{name}}} (set by {argv[0]})"))
            return False
        case ["source" | ".", path, *_] if path.endswith("bin/activate") and "conda" not in path:
            environment = posixpath.normpath(posixpath.join(scope.cwd or "", path, "../.."))
            scope.set("PATH", f"{environment}/bin:{(scope.get('PATH') or ('',))[0]}")
            scope.warnings.append(f"`source {plain(path)}` was followed by putting {plain(environment)}/bin on PATH")
        case _ if _ACTIVATES.match(" ".join(argv)):
            scope.warnings.append(f"skipped `{plain(' '.join(argv))}`: give the runtime the program's full path")
        case _:
            return False
    return True


def _change_folder(argv: Sequence[str], scope: Scope) -> None:
    match argv:
        case ["cd"] | ["cd", "-"] | ["pushd"]:
            scope.cwd = unknown(f"$PWD (set by `{' '.join(argv)}`)")
        case ["popd"] if scope.pushed:
            scope.cwd, scope.pushed = scope.pushed[-1], scope.pushed[:-1]
        case ["cd" | "pushd" as command, *_, folder]:
            scope.pushed += (scope.cwd,) * (command == "pushd")
            scope.cwd = posixpath.normpath(posixpath.join(scope.cwd or "", folder))


def output_of(argv: Sequence[str], scope: Scope) -> str | None:
    if not is_known(*argv):
        return None
    match argv:
        case ["echo", *words] if not words or words[0] not in ("-e", "-n"):
            return " ".join(words) + "\n"
        case ["dirname", path] | ["dirname", "--", path]:
            return posixpath.dirname(path.rstrip("/")) or "."
        case ["basename", path]:
            return posixpath.basename(path.rstrip("/"))
        case ["basename", path, suffix]:
            return posixpath.basename(path).removesuffix(suffix)
        case ["pwd", *_] if scope.cwd and scope.cwd.startswith("/"):
            return scope.cwd
    return None
