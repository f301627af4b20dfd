import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl import output
from hostctl.output import describe_duration

LOG = "a line of the engine's own long log"


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "32")


def test_a_message_breaks_between_words_and_never_in_a_command_or_a_quotation(capsys):
    output.error(f"the card is held by someone else; run `hostctl restore-gpu box` first\n  | {LOG}\n    {LOG}")

    assert capsys.readouterr().err.splitlines() == [
        "error: the card is held by",
        "    someone else; run",
        "    `hostctl restore-gpu box`",
        "    first",
        "  | a line of the engine's own",
        "  |   long log",
        f"    {LOG}",
    ]


def test_an_indented_line_that_is_said_is_a_command_and_stays_whole(capsys):
    output.say(f"{LOG}\n  {LOG}")

    assert capsys.readouterr().err.splitlines() == ["a line of the engine's own long", "    log", f"  {LOG}"]


def test_a_pipe_gets_80_columns(monkeypatch, capfd):
    monkeypatch.delenv("COLUMNS")

    output.warn("word " * 40)

    assert max(map(len, capfd.readouterr().err.splitlines())) == 78


@given(st.lists(st.text("ab-", min_size=1, max_size=20), min_size=1, max_size=20), st.integers(0, 8))
def test_wrapping_loses_no_word_and_colour_takes_no_room(words, indent):
    lines = output.wrap(" ".join(words), indent, 32, "red")

    assert click.unstyle(" ".join(lines)).split() == words
    assert max(len(click.unstyle(line)) for line in lines) <= 32


@pytest.mark.parametrize(
    ("seconds", "words"), [(0.3, "0.3 s"), (45, "45 s"), (1200, "20 min"), (5400, "1 h 30 min"), (3601, "1 h 1 s")]
)
def test_a_duration_is_said_in_whole_units(seconds, words):
    assert describe_duration(seconds) == words
