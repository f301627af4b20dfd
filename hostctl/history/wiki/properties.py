"""The front-matter keys that start with hostctl_. The owner's keys keep their bytes."""

import json
import re
from collections.abc import Mapping
from datetime import date

from hostctl.history.problems import EditConflict
from hostctl.history.wiki.markdown import one_line, printable

Value = str | int | date | list[str]
Properties = Mapping[str, Value]

PREFIX = "hostctl_"

_FRONT_MATTER = re.compile(r"\ufeff?---[ \t]*\r?\n(?P<yaml>(?:[^\n]*\n)*?)---[ \t]*(?:\r?\n|\Z)")
# A key of ours, with the lines that continue it: an editor may have turned a list into one item a line.
_OURS = re.compile(rf"^[\"']?{PREFIX}\w+[\"']?[ \t]*:.*\n(?:(?:[ \t]+[^\s#]|- ).*\n)*", re.MULTILINE)
_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)\Z)[a-z][a-z0-9_.-]*", re.IGNORECASE | re.ASCII)


def body_start(note: str) -> int:
    """Return where the text begins, after any byte-order mark and front matter."""
    found = _FRONT_MATTER.match(note)
    if found:
        return found.end()
    return 1 if note.startswith("\ufeff") else 0


def spans(note: str) -> list[tuple[int, int]]:
    """Return where hostctl's own keys are."""
    found = _FRONT_MATTER.match(note)
    return [key.span() for key in _OURS.finditer(note, *found.span("yaml"))] if found else []


def update(note: str, wanted: Properties, newline: str) -> str:
    """Return the note with these as hostctl's keys, or raise EditConflict if that would change the owner's."""
    lines = "".join(f"{key}: {_yaml(value)}{newline}" for key, value in wanted.items())
    found = _FRONT_MATTER.match(note)
    if not found:
        start = body_start(note)
        return f"{note[:start]}---{newline}{lines}---{newline}{note[start:]}" if wanted else note
    old = found["yaml"]
    if "".join(_OURS.findall(old)) == lines:
        return note
    first = _OURS.search(old)
    place = first.start() if first else len(old)
    theirs = _OURS.sub("", old)
    new = theirs[:place] + lines + theirs[place:]
    before = _load(old)
    after = _load(new)
    if theirs.strip() and (before is None or after is None or _theirs(before) != _theirs(after)):
        message = "the front matter is not a plain set of YAML keys, so hostctl cannot add its own. Mend it."
        raise EditConflict(1, "bad-front-matter", message)
    # Editors restyle front matter, so it is compared by value.
    return note if before == after else note[: found.start("yaml")] + new + note[found.end("yaml") :]


def _theirs(keys: dict[object, object]) -> dict[object, object]:
    return {key: value for key, value in keys.items() if not str(key).startswith(PREFIX)}


def _load(text: str) -> dict[object, object] | None:
    import yaml

    # Every scalar stays a string: a date is the same date with or without quotes. The loader in C is the quicker,
    # but a text that is long enough to nest very deeply would crash it.
    loader = yaml.CBaseLoader if yaml.__with_libyaml__ and len(text) < 4096 else yaml.BaseLoader
    try:
        keys = yaml.load(printable(text.replace("\r", "")), loader) or {}
    except (yaml.YAMLError, RecursionError):
        return None
    return keys if isinstance(keys, dict) else None


def _yaml(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and not _PLAIN.fullmatch(value):
        return json.dumps(one_line(value), ensure_ascii=False)
    return str(value)
