import re
from itertools import count

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.inventory.editing.yaml_text import flow
from hostctl.inventory.editing.yaml_values import with_value, without_value

NAMES = st.sampled_from(["ctx-size", "-ngl", "b", "temp", "A_B"])
WORDS = st.integers(0, 3) | st.sampled_from(["on", "a #b", "x, y", "it's", "--flag", "é: [", "two\nlines", ""])
VALUES = WORDS | st.booleans() | st.none() | st.lists(WORDS | st.just({"secret": "KEY"}), max_size=4)
LAYOUTS = st.sampled_from(["block", "one line", "open brackets"])
BEFORE = "# head\nfirst: 1  # stays\n"
AFTER = "\n# tail\nlast: [1,2]"


def lay_out(head, value, layout, margin, numbers):
    """Return a key and its value, with a comment on every line."""

    def line(text):
        return f"{margin}{text}  # note{next(numbers)}\n"

    if layout == "one line" or not value or not isinstance(value, dict | list):
        return line(f"{head} {flow(value)}")
    if layout == "open brackets":
        items = [flow({key: value[key]})[1:-1] for key in value] if isinstance(value, dict) else map(flow, value)
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        *others, last = items
        lines = [f"{head} {opening}", *(f"  {item}," for item in others), f"  {last}", f"  {closing}"]
        return "".join(map(line, lines))
    if isinstance(value, list):
        return line(head) + "".join(line(f"- {flow(item)}") for item in value)
    return line(head) + "".join(lay_out(f"{key}:", value[key], layout, margin + "  ", numbers) for key in value)


@settings(max_examples=70)
@given(st.dictionaries(NAMES, VALUES, min_size=1), st.dictionaries(NAMES, VALUES, min_size=1), LAYOUTS)
def test_any_flags_become_any_others_and_no_comment_or_other_line_is_lost(old, new, layout):
    original = BEFORE + lay_out("args:", old, layout, "", count()) + AFTER

    text = original
    for name, value in new.items():
        text = with_value(text, ["args", name], value, order=list(new))
    for name in old.keys() - new.keys():
        text = without_value(text, ["args", name])

    assert repr(sorted(yaml.safe_load(text)["args"].items())) == repr(sorted(new.items()))
    assert sorted(re.findall(r"# note\d+", text)) == sorted(re.findall(r"# note\d+", original))
    assert text.startswith(BEFORE)
    assert text.endswith(AFTER)


@settings(max_examples=30)
@given(st.dictionaries(NAMES, WORDS, min_size=2), LAYOUTS, st.data())
def test_a_flag_that_is_removed_comes_back_to_its_place(flags, layout, data):
    name = data.draw(st.sampled_from(list(flags)))
    text = without_value(lay_out("args:", flags, layout, "", count()), ["args", name])

    text = with_value(text, ["args", name], flags[name], order=list(flags))

    assert list(yaml.safe_load(text)["args"].items()) == list(flags.items())


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("a:   8192   # why\n", 4096, "a:   4096   # why\n"),
        ('a: "b2"\n', "b1", 'a: "b1"\n'),
        ("a:  # unset\n", 1, "a: 1  # unset\n"),
        ("a: 'x'\n", "{{ text }}", "a: !unsafe '{{ text }}'\n"),
        ("a: ['-c', 2,  \"--x\"]\n", ["-c", 1, "--x"], "a: ['-c', 1,  \"--x\"]\n"),
        ("a: [x, y]\n", ["x"], "a: [x]\n"),
        ("a:\n  - x  # why\n  - y", ["x", "y", "z"], "a:\n  - x  # why\n  - y\n  - z\n"),
        ("a:\n  - >-\n    long\n  - y\n", ["x", "y"], "a:\n  - x\n  - y\n"),
        ("a: |  # why\n  long\nb: 1\n", "x", "# why\na: x\nb: 1\n"),
    ],
)
def test_only_what_differs_is_written(before, value, after):
    assert with_value(before, ["a"], value) == after
