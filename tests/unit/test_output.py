import io

from hostctl.output import labelled

MESSAGE = "the card is held by someone else; run `hostctl restore-gpu box` first\n  a line of the engine's own long log"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_breaks_a_message_between_words_and_never_in_a_command(monkeypatch):
    monkeypatch.setenv("COLUMNS", "32")

    assert labelled("\x1b[31merror:\x1b[0m", MESSAGE, Terminal()).splitlines() == [
        "\x1b[31merror:\x1b[0m the card is held by",
        "    someone else; run",
        "    `hostctl restore-gpu box`",
        "    first",
        "  a line of the engine's own long log",
    ]


def test_a_pipe_gets_a_message_unbroken(monkeypatch):
    monkeypatch.setenv("COLUMNS", "32")

    assert labelled("error:", MESSAGE, io.StringIO()) == f"error: {MESSAGE}"
