import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hostctl.inventory.editing.yaml_edit import find_keys, parse_root, with_key, without_key
from hostctl.inventory.editing.yaml_text import block


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!unsafe", Loader.construct_scalar)
TEXTS = st.text(st.sampled_from([*"an1. -:,#'\"\\{}[]%&*!|>@\n\té\x85"])) | st.sampled_from(["on", "1:2", "null", "~"])
VALUES = st.recursive(
    TEXTS | st.integers() | st.booleans() | st.lists(TEXTS), lambda inner: st.dictionaries(TEXTS, inner, max_size=3)
)
FILES = [
    "",
    "---\n# only a remark",
    "services:  # mine\n",
    "services: {}  # mine\nother: 1\n",
    "services: {old: {a: 1}}  # mine\n",
    "services:\n    old:\n        a: |\n            text\n\n# mine\nother: [1,\n  2]",
    "other:\n- 1  # mine",
]


@given(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3))
def test_any_value_is_read_back_as_it_was_written(mapping):
    assert yaml.load(block(mapping), Loader) == mapping


@pytest.mark.parametrize("text", FILES)
def test_a_new_entry_changes_no_other_value_and_loses_no_comment(text):
    before, entry = yaml.safe_load(text) or {}, {"state": "disabled", "args": ["a, b"]}

    edited = with_key(text, ["services", "new"], entry)

    assert yaml.safe_load(edited) == before | {"services": (before.get("services") or {}) | {"new": entry}}
    assert edited.count("#") == text.count("#")


@pytest.mark.parametrize("entry", ["{a: 1, b: 2}  # mine", "{b: 2, a: 1}  # mine", "\n    a: 1  # mine\n    b: 2"])
def test_a_key_is_removed_and_its_comment_stays(entry):
    text = f"services:\n  old: {entry}\n"
    (old,) = find_keys(parse_root(text), "old", 2)
    edited = without_key(text, [*old.path, "a"])
    assert (yaml.safe_load(edited), "# mine" in edited) == ({"services": {"old": {"b": 2}}}, True)


@pytest.mark.parametrize(
    "entry",
    ["{a: 1, gpus: *cards}", "\n  a: 1\n  gpus:\n    *cards", "\n  a: 1\n  gpus:\n  - *card"],
    ids=["flow", "block", "in-a-list"],
)
def test_an_entry_that_ends_in_an_alias_is_edited_there_and_not_at_the_anchor(entry):
    text = f"cards: &cards [&card left]\nold: {entry}\n"

    def read_back(edited):
        assert edited.startswith("cards: &cards [&card left]\nold:")
        return yaml.safe_load(edited)["old"]

    assert read_back(with_key(text, ["old", "port"], 9)) == {"a": 1, "gpus": ["left"], "port": 9}
    assert read_back(with_key(text, ["old", "gpus"], ["right"])) == {"a": 1, "gpus": ["right"]}
    assert read_back(without_key(text, ["old", "gpus"])) == {"a": 1}


def test_braces_are_kept_from_ansibles_templating():
    assert block({"a": "{{ x }}"}) == "a: !unsafe '{{ x }}'\n"
