"""Reading the owner's file of prompts: one on each line, or longer ones with a line of dashes between them."""

import codecs
import re
from pathlib import Path

from hostctl.errors import InvalidInput

MOST_BYTES = 1_000_000
MOST_PROMPTS = 100
_SEPARATOR = re.compile(r"^---+[ \t]*$", re.MULTILINE)
# Their lines are not prompts, and would be sent with their syntax.
_OTHER_FORMATS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".yml", ".yaml", ".toml", ".rtf")
_FORMAT = "plain text with one prompt on each line, or with a line of --- between longer ones"


def read_prompts(path: Path) -> list[str]:
    """Return at least one prompt, or raise InvalidInput."""
    try:
        if path.suffix.lower() in _OTHER_FORMATS:
            raise InvalidInput(f"a {path.suffix} file is not read; write {_FORMAT}")
        with path.open("rb") as stream:
            return parse_prompts(stream.read(MOST_BYTES + 1))
    except OSError as error:
        raise InvalidInput(f"{path} could not be read: {error.strerror}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def parse_prompts(data: bytes) -> list[str]:
    if len(data) > MOST_BYTES:
        raise InvalidInput("it is larger than 1 MB; split it")
    text = _decode(data).replace("\r\n", "\n").replace("\r", "\n")
    parts = _SEPARATOR.split(text) if _SEPARATOR.search(text) else text.split("\n")
    # The indentation of a first line is kept, since it may be code.
    prompts = [re.sub(r"\A\s*\n", "", part).rstrip() for part in parts if part.strip()]
    if not prompts:
        raise InvalidInput(f"it has no prompt; write {_FORMAT}")
    if len(prompts) > MOST_PROMPTS:
        advice = "Split it, or put a line of --- between prompts that have several lines"
        raise InvalidInput(f"it has {len(prompts):,} prompts, and the most is {MOST_PROMPTS}. {advice}.")
    return prompts


def _decode(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise InvalidInput("it is not UTF-8; save it as plain text in UTF-8") from None
    if "\0" in text or text.startswith("{\\rtf"):
        raise InvalidInput("it is not plain text; save it as plain text in UTF-8")
    return text
