import json
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.agent.gateway.model_name import find_in_body, find_in_query
from hostctl.agent.gateway.refusals import HttpRefusal

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = 'multipart/form-data; boundary="b"'
TEXT = st.text('"\\{}[]:,&=+% é\n\U0001f600m', max_size=6) | st.just("model")
VALUES = st.recursive(
    st.none() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=5
)
OTHER_KEYS = st.dictionaries(TEXT.filter(lambda key: key != "model"), VALUES, max_size=2)
PIECES = [
    *(b"{", b"}", b"[", b"]", b'"', b"\\", b":", b",", b" ", b"null", b'"model"', b'"model":"a"', b"\\u00", b"\xff"),
    *(b"model=", b"&", b"%", b"--b", b"--", b"\r\n", b"Content-Disposition: form-data; name=model", b"; name*=x'"),
]
SOUP = st.tuples(st.sampled_from([b"{", b"--b\r\n", b""]), st.lists(st.sampled_from(PIECES)).map(b"".join)).map(
    b"".join
)


def multipart(*parts):
    headed = [b'--b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n' % part for part in parts]
    return b"".join(headed) + b"--b--\r\n"


@given(OTHER_KEYS, OTHER_KEYS, TEXT, TEXT, st.sampled_from([None, 1]), st.booleans())
def test_in_json_only_the_top_level_name_changes(before, after, old, new, indent, ascii_only):
    document = {**before, "model": old, **after}
    body = json.dumps(document, indent=indent, ensure_ascii=ascii_only).encode()

    mention = find_in_body(body, JSON)
    renamed = mention.replace(body, new)

    assert mention.name == old
    assert json.loads(renamed) == document | {"model": new}
    assert renamed.startswith(body[: mention.start])
    assert renamed.endswith(body[mention.end :])


@given(TEXT, TEXT, TEXT)
def test_in_a_form_only_the_name_changes(other, old, new):
    form = urlencode({"a_model": other, "model": old, "z": other}).encode()

    mention = find_in_query(form)

    assert mention.name == old
    assert parse_qsl(mention.replace(form, new).decode(), True) == [("a_model", other), ("model", new), ("z", other)]


@given(st.binary(), TEXT, TEXT)
def test_in_an_upload_only_the_name_changes(noise, old, new):
    file = (b'file"; filename="model', b'name="model"\r\n\r\n' + noise.replace(b"--b", b""))
    body = multipart(file, (b"model", old.encode()))

    mention = find_in_body(body, MULTIPART)

    assert (mention.name, mention.replace(body, new)) == (old, multipart(file, (b"model", new.encode())))


def check_against_python(body, content_type):
    """Anything may be refused, but nothing may crash, and valid JSON is read as Python reads it."""
    with suppress(HttpRefusal):
        mention = find_in_body(body, content_type)
        try:
            document = json.loads(body.decode())
        except ValueError:
            return
        if content_type == JSON and isinstance(document, dict) and document.get("model") is not None:
            assert mention.name == document["model"]


ANY_TYPE = st.sampled_from([JSON, FORM, MULTIPART, "multipart/form-data; boundary*=\udcff'", ""])


@given(SOUP, ANY_TYPE)
def test_fuzz(body, content_type):
    check_against_python(body, content_type)


@pytest.mark.exhaustive
@settings(max_examples=10_000)
@given(SOUP | st.binary(), ANY_TYPE)
def test_fuzz_at_length(body, content_type):
    check_against_python(body, content_type)


@pytest.mark.parametrize(
    ("body", "content_type", "name"),
    [
        (b'\xef\xbb\xbf\r\n{"model":"a"}', JSON, "a"),
        (b'{"model":"a"}', FORM, "a"),
        (b'{"mod\\u0065l":"\\u0061"}', "", "a"),
        (b'{"a":"model","b":{"model":"x"}}', JSON, None),
        (b'{"model":null}', JSON, None),
        (b"model=a", "text/plain", None),
    ],
)
def test_bodies_as_clients_send_them(body, content_type, name):
    assert getattr(find_in_body(body, content_type), "name", None) == name


@pytest.mark.parametrize(
    ("body", "content_type", "cause"),
    [
        (b'{"model":"a","model":"b"}', JSON, "twice"),
        (b'{"model":1}', JSON, "must be a string"),
        (b'{"model":"%b"}' % (b"x" * 3000), JSON, "longer than"),
        (b'{"a":' + b"[" * 200, JSON, "strings and brackets"),
        (multipart((b"model", b"a"))[:-7], MULTIPART, "last boundary"),
        (multipart(*[(b"a", b"")] * 4), MULTIPART, "parts"),
        (b"", "multipart/form-data", "no boundary"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused(body, content_type, cause, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.model_name.MOST_JSON_TOKENS", 100)
    monkeypatch.setattr("hostctl.agent.gateway.model_name.MOST_FORM_PARTS", 3)

    with pytest.raises(HttpRefusal, match=cause):
        find_in_body(body, content_type)
