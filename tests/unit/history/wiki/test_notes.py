from datetime import date

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hostctl.history.problems import EditConflict
from hostctl.history.wiki import blocks, links, markdown
from hostctl.history.wiki.note_index import NoteIndex
from hostctl.history.wiki.notes import Page, update

PAGE = Page({"hostctl_state": "enabled", "hostctl_gpus": ["a"]}, {}, {"main": "one\ntwo"})
RETIRED = Page(PAGE.properties, {"banner": "> gone"}, PAGE.blocks)
PIECES = [
    "|",
    "[[",
    "]]",
    "<b>",
    "&amp;",
    "`",
    "```",
    "\\",
    "*",
    "_",
    "~~",
    "\n",
    " ",
    "a",
    "#",
    "%%",
    "[a](b)",
    blocks.END,
]
hostile = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
prose = st.lists(
    st.sampled_from(["# Title", "", "text é \udce9", "***", "  ", "```\n" + blocks.END + "\n```"]), max_size=5
)


@given(prose, st.sampled_from(["", "---\ntags: [a]  # mine\n---\n"]), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_the_owners_bytes_are_kept_and_a_second_run_changes_nothing(lines, front, newline, mark):
    front, body = (part.replace("\n", newline) for part in ("\ufeff" * mark + front, "\n".join(lines)))
    written = update(front + body, PAGE)
    assert written.startswith(front.removesuffix("---" + newline))
    assert written.partition("[a]" + ("\r\n" if "\r" in written else "\n") + "---")[2].lstrip("\r")[1:].startswith(body)
    assert update(written, PAGE) == written
    assert update(update(written, RETIRED), PAGE) == written
    assert "\r" not in written or written.count("\r\n") == written.count("\n")


def test_the_banner_goes_below_the_front_matter_and_above_all_else():
    written = update("---\ntags: [a]\n---\n# Title\n", RETIRED)
    assert written.split("---\n")[2].startswith("<!-- hostctl:begin banner 1 ")
    assert written.index("> gone") < written.index("# Title") < written.index("two")


def test_a_block_stays_where_it_was_moved():
    written = update(update("above\n", PAGE) + "below\n", Page(PAGE.properties, {}, {"main": "three"}))
    assert written.endswith(f"three\n\n{blocks.END}\nbelow\n")


def test_properties_that_an_editor_restyled_are_left_alone():
    restyled = update("", PAGE).replace("[a]", "\n  - a\nmine: 1").replace("enabled", '"enabled"')
    assert update(restyled, PAGE) == restyled
    changed = update(restyled, Page({"hostctl_retired": date(2026, 8, 16)}, {}, PAGE.blocks))
    assert changed.startswith("---\nhostctl_retired: 2026-08-16\nmine: 1\n---\n")


@given(st.one_of(hostile, st.sampled_from(["no", "1.10", "a: b", "null"])))
def test_a_property_is_the_text_that_it_was_given(value):
    front = update("", Page({"hostctl_x": value})).split("---\n")[1]
    assert yaml.safe_load(front) == {"hostctl_x": markdown.one_line(value)}


WRITTEN = update("mine\n", Page(blocks={"main": "one"}))


@pytest.mark.parametrize(
    ("note", "line", "code"),
    [
        (WRITTEN.replace("one", "one, and more"), 3, "edited-block"),
        (WRITTEN.replace(blocks.END, ""), 3, "unpaired-marker"),
        (WRITTEN + blocks.END, 8, "unpaired-marker"),
        (WRITTEN.replace("main 1 ", "main "), 3, "unpaired-marker"),
        (WRITTEN * 2, 10, "unpaired-marker"),
        (WRITTEN.replace("main 1 ", "main 2 "), 3, "newer-format"),
        ("mine\n```sh\nnever closed\n", 2, "unpaired-marker"),
        ("<<<<<<< HEAD\na\n=======\nb\n>>>>>>> x\n", 1, "merge-conflict"),
        ("---\n{a: 1}\n---\n", 1, "bad-front-matter"),
        ("mine".encode("utf-16").decode(errors="surrogateescape"), 1, "unreadable"),
    ],
    ids=range(10),
)
def test_a_note_in_doubt_is_refused_with_its_line(note, line, code):
    with pytest.raises(EditConflict) as refusal:
        update(note, PAGE)
    assert (refusal.value.line, refusal.value.code) == (line, code)


def test_overwrite_resolves_a_conflict_in_generated_text_only():
    def conflict(ours, theirs):
        return f"<<<<<<< HEAD\n{ours}=======\n{theirs}>>>>>>> other\n"

    theirs = update("mine\n", Page(blocks={"main": "other"}))
    assert update(conflict(WRITTEN, theirs), PAGE, overwrite=True) == update("mine\n", PAGE)
    with pytest.raises(EditConflict):
        update(conflict(WRITTEN, theirs.replace("mine", "yours")), PAGE, overwrite=True)


@given(
    st.one_of(hostile, st.text("aZ9_*=%:$^{é\u202e\x1b\t ", max_size=20)),
    st.sampled_from([markdown.text, markdown.code]),
)
@example("a\\|b", markdown.text)
def test_text_in_a_table_renders_as_itself(value, write):
    source = markdown.table(("a", "b"), [(markdown.cell(write(value)), "end")])
    cells = [t for t in MarkdownIt().enable(["table", "strikethrough"]).parse(source) if t.type == "inline"][2:]
    assert {child.type for child in cells[0].children} <= {"text", "code_inline"}
    assert ["".join(child.content for child in cell.children) for cell in cells] == [markdown.one_line(value), "end"]
    assert links.check({"n.md": source}, NoteIndex(["n.md"]), ()) == []
    assert "<!--" not in source


@given(hostile)
def test_nothing_in_a_code_block_ends_it_or_the_block_around_it(value):
    body = markdown.fence(value, "ini")
    assert [token.type for token in MarkdownIt().parse(body)] == ["fence"]
    assert [(block.body, block.edited) for block in blocks.find(update("", Page(blocks={"b": body})))] == [
        (body, False)
    ]


NOTES = {
    "LLM/Qwen3.8 PP.md": "# Set-up: part 1\n\nA claim. ^claim\n\n```\n# Not a heading\n```\n",
    "Caf\u00e9.md": "",
}


def faults(text):
    notes = NOTES | {"LLM/n.md": text}
    return [(p.line, p.code, p.severity) for p in links.check(notes, NoteIndex([*notes, "img/a b.png"]), {"LLM/n.md"})]


@pytest.mark.parametrize(
    "text",
    [
        "[[Qwen3.8 PP]] [[qwen3.8 pp.md|x]] [[LLM/Qwen3.8 PP]] [[CAFE\u0301]] ![[a b.png|100]]",
        "| [[Qwen3.8 PP#Set-up part 1\\|x]] | [[Qwen3.8 PP#^claim]] |\n# Own\n[[#own]]",
        "[x](Qwen3.8%20PP.md#set-up-part-1) [y](../img/a%20b.png) [z](https://example.org/no.md)",
        "`[[no]]` \\[[no]] <!-- [[no]] --> %% [[no]] %%\n- ```\n  [[no]]\n  ```\n> ~~~\n> [[no]]\n> ~~~",
    ],
)
def test_sound_links(text):
    assert faults(text) == []


def test_a_broken_link_is_an_error_only_in_generated_text():
    page = Page({"hostctl_host": "[[Gone]]"}, {}, {"b": "[[Qwen3.8 PP#Not a heading]]"})
    assert faults(update("```\n```\n[[Gone]] [x](gone.md)\n", page)) == [
        (2, "broken-link", "error"),
        (6, "broken-link", "warning"),
        (6, "broken-link", "warning"),
        (10, "broken-heading", "error"),
    ]
