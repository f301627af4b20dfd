"""Finding the model's name in a request, and replacing it so that every other byte stays as it was.

A body is never parsed whole, since 100 MiB of JSON can make gigabytes of objects.
"""

import json
import re
from collections.abc import Callable, Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from urllib.parse import quote_plus, unquote_plus

from hostctl.agent.frozen import frozen
from hostctl.agent.gateway.refusals import bad_request, too_large

MOST_JSON_TOKENS = 2_000_000
MOST_FORM_PARTS = 1000
LONGEST_NAME = 2048
_LONGEST_PART_HEADER = 8192
# It is "model" with every letter escaped.
_LONGEST_KEY = 32

_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*\{")
_JSON_TOKEN = re.compile(rb'"[^"]*"|[{}\[\]]')
_COLON = re.compile(rb"[ \t\r\n]*:[ \t\r\n]*")
_FORM_FIELD = re.compile(rb"(?:^|&)model=([^&]*)")
_QUOTE = ord('"')


@frozen
class Mention:
    """A model's name, and the bytes that spell it."""

    name: str
    start: int
    end: int
    spell: Callable[[str], bytes]

    def replace(self, text: bytes, name: str) -> bytes:
        if name == self.name:
            return text
        view = memoryview(text)
        return b"".join([view[: self.start], self.spell(name), view[self.end :]])


def find_in_body(body: bytes, content_type: str) -> Mention | None:
    """Return where a body names its model, or None if it does not. Raises HttpRefusal if that cannot be told."""
    if content_type.lower().startswith("multipart/form-data"):
        return _only(_in_multipart(body, content_type))
    # `curl -d` sends JSON as a form, so the body decides and not its type.
    if _JSON_OBJECT.match(body):
        return _only(_in_json(body))
    if content_type.lower().startswith("application/x-www-form-urlencoded"):
        return find_in_query(body)
    return None


def find_in_query(query: bytes) -> Mention | None:
    return _only(_in_form(query))


def _only(mentions: Iterator[Mention]) -> Mention | None:
    first = next(mentions, None)
    if next(mentions, None):
        raise bad_request("The request gives `model` twice. Give it once.")
    return first


def _in_json(body: bytes) -> Iterator[Mention]:
    # With its escapes blanked out, a string simply runs from one quote to the next.
    plain = body.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    depth = 0
    for count, token in enumerate(_JSON_TOKEN.finditer(plain)):
        if count > MOST_JSON_TOKENS:
            raise too_large(f"The body has more than {MOST_JSON_TOKENS} strings and brackets. Send less at once.")
        start, end = token.span()
        if plain[start] == _QUOTE:
            if depth == 1 and end - start <= _LONGEST_KEY and _is_model_key(body[start:end]):
                colon = _COLON.match(plain, end)
                if colon and not plain.startswith(b"null", colon.end()):
                    yield _json_value(body, plain, colon.end())
        elif plain[start] in b"{[":
            depth += 1
        else:
            depth -= 1
            if depth == 0:
                return
    raise bad_request("The body is not valid JSON: it ends before its last bracket.")


def _is_model_key(string: bytes) -> bool:
    if b"\\" not in string:
        return string == b'"model"'
    return _json_string(string) == "model"


def _json_value(body: bytes, plain: bytes, start: int) -> Mention:
    end = plain.find(b'"', start + 1) + 1
    if not plain.startswith(b'"', start) or end == 0:
        raise bad_request("`model` must be a string.")
    return Mention(_json_string(_name_bytes(body, start, end)), start, end, _spell_in_json)


def _json_string(string: bytes) -> str:
    try:
        return str(json.loads(string.decode()))
    except ValueError:
        raise bad_request("The body is not valid JSON: a string has a bad escape, or is not UTF-8.") from None


def _spell_in_json(name: str) -> bytes:
    return json.dumps(name).encode()


def _in_form(form: bytes) -> Iterator[Mention]:
    for match in _FORM_FIELD.finditer(form):
        start, end = match.span(1)
        name = unquote_plus(_name_bytes(form, start, end).decode(errors="replace"))
        yield Mention(name, start, end, _spell_in_form)


def _spell_in_form(name: str) -> bytes:
    return quote_plus(name).encode()


def _in_multipart(body: bytes, content_type: str) -> Iterator[Mention]:
    for start, end in _parts(body, _boundary(content_type)):
        header_end = body.find(b"\r\n\r\n", start, min(end + 2, start + _LONGEST_PART_HEADER))
        if header_end < 0:
            raise bad_request("The form is malformed: the headers of a part do not end.")
        headers = BytesHeaderParser().parsebytes(body[start:header_end].lstrip())
        if headers.get_param("name", header="Content-Disposition") == "model":
            value_start = min(header_end + 4, end)
            yield Mention(_name_bytes(body, value_start, end).decode(errors="replace"), value_start, end, str.encode)


def _boundary(content_type: str) -> bytes:
    header = Message()
    header["Content-Type"] = content_type.encode("ascii", errors="replace").decode()
    boundary = header.get_param("boundary")
    if not boundary or not isinstance(boundary, str):
        raise bad_request("The form's Content-Type has no boundary.")
    return boundary.encode()


def _parts(body: bytes, boundary: bytes) -> Iterator[tuple[int, int]]:
    """Yield each part's span, from the end of one boundary to the line break before the next."""
    delimiter = b"--" + boundary
    position = body.find(delimiter)
    for _ in range(MOST_FORM_PARTS + 1):
        start = position + len(delimiter)
        if position >= 0 and body.startswith(b"--", start):
            return
        end = body.find(b"\r\n" + delimiter, start)
        if position < 0 or end < 0:
            raise bad_request("The form is malformed: it ends before its last boundary.")
        yield start, end
        position = end + 2
    raise too_large(f"The form has more than {MOST_FORM_PARTS} parts. Send less at once.")


def _name_bytes(text: bytes, start: int, end: int) -> bytes:
    if end - start > LONGEST_NAME:
        raise bad_request(f"`model` is longer than {LONGEST_NAME} bytes, so it is no model's name.")
    return text[start:end]
