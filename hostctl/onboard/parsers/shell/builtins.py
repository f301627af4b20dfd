"""Commands that change the shell's own state, or whose output follows from their arguments alone."""

import posixpath
import re
from collections.abc import Sequence

from hostctl.onboard.parsers.shell.scope import Scope
from hostctl.onboard.parsers.unknown import is_known, plain, unknown

_ACTIVATES_AN_ENVIRONMENT = re.compile(r"(conda|mamba|micromamba|pyenv) (activate|shell) |module load |workon ")


def change_scope(argv: Sequence[str], scope: Scope) -> bool:
    """Apply what a command does to the shell itself, and return whether that is all that it does."""
    match argv:
        case ["cd" | "pushd" | "popd", *_]:
            _change_folder(argv, scope)
        case ["set", "--", *arguments]:
            scope.arguments[1:] = arguments
        case ["set", *options]:
            _set_options(options, scope)
        case ["shift", *words]:
            count = int(words[0]) if words and words[0].isdecimal() else 1
            del scope.arguments[1 : 1 + count]
        case ["unset", *names]:
            scope.unset(*names)
        case ["read" | "mapfile" | "readarray" | "getopts", *names] | ["printf", "-v", *names]:
            for name in filter(str.isidentifier, names):
                scope.set(name, unknown(f"${{{name}}} (set by {argv[0]})"))
            return False
        case ["source" | ".", path, *_] if path.endswith("bin/activate") and "conda" not in path:
            environment = posixpath.normpath(posixpath.join(scope.cwd or "", path, "../.."))
            scope.set("PATH", f"{environment}/bin:{scope.get_text('PATH')}")
            scope.warnings.append(f"`source {plain(path)}` was followed by putting {plain(environment)}/bin on PATH")
        case _ if _ACTIVATES_AN_ENVIRONMENT.match(" ".join(argv)):
            scope.warnings.append(f"skipped `{plain(' '.join(argv))}`: give the runtime the program's full path")
        case _:
            return False
    return True


def _set_options(options: Sequence[str], scope: Scope) -> None:
    """Only `set -a` and `set +a` bear on what a command is given."""
    if signs := re.findall(r"([-+])(?:[a-zA-Z]*a|o allexport)", " ".join(options)):
        scope.export_all = signs[-1] == "-"


def _change_folder(argv: Sequence[str], scope: Scope) -> None:
    match argv:
        case ["cd"] | ["cd", "-"] | ["pushd"]:
            scope.cwd = unknown(f"$PWD (set by `{' '.join(argv)}`)")
        case ["popd"] if scope.pushed:
            scope.cwd = scope.pushed[-1]
            scope.pushed = scope.pushed[:-1]
        case ["cd" | "pushd" as command, *_, folder]:
            if command == "pushd":
                scope.pushed += (scope.cwd,)
            scope.cwd = posixpath.normpath(posixpath.join(scope.cwd or "", folder))


def predict_output(argv: Sequence[str], scope: Scope) -> str | None:
    """Return what a command prints, or None if only running it would tell."""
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
