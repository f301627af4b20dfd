import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.bench.prompt_file import parse_prompts, read_prompts
from hostctl.errors import InvalidInput

LINES = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"), max_size=8).map(lambda s: f"a{s}z")


@settings(max_examples=30)
@given(
    st.lists(LINES, min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\r", "\n \n", "\r\n--- \r\n\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_it_does_not_matter_how_the_file_was_saved(prompts, between, encoding):
    assert parse_prompts((between.join(prompts) + between).encode(encoding)) == prompts


def test_dashes_separate_prompts_that_have_several_lines():
    assert parse_prompts(b"---\n\n  if x:\r\n\r\n    y\n----\n# Why --- not?") == ["  if x:\n\n    y", "# Why --- not?"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("p.txt", b" \n---\n", "no prompt"),
        ("p.txt", "caf\u00e9?".encode("cp1252"), "not UTF-8"),
        ("p.txt", "Why?".encode("utf-16-le"), "not plain text"),
        ("p.txt", b"{\\rtf1 Why?}", "not plain text"),
        ("p.JSONL", b'{"prompt": "Why?"}', "is not read"),
        ("p.txt", b"a\n" * 101, "101 prompts"),
        ("p.txt", b"a" * 1_000_001, "1 MB"),
        ("p.txt", None, "No such file"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_rightly_is_refused(tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=f"{name}.*{cause}"):
        read_prompts(tmp_path / name)
