"""Does what a guide says, as its reader would, and compares what is printed with what the guide shows.

In a `console` block, a command follows `$ `. The lines under it must be printed in that order, with `...` where some
are left out. A block that starts with a comment naming a file is written there: on the host if the path is absolute.
What it says is added to an inventory file that exists.
"""

import os
import pty
import re
import subprocess
from dataclasses import dataclass

import yaml

from tests.integration.homelab import teach_ssh
from tests.lab.system import REPOSITORY

FILE_NAME = re.compile(r"\{?# (\S+\.\w+)\b.*\n")
VARYING = {
    "TIME": r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?|\b\d\d:\d\d(?::\d\d)?\b",
    "ID": r"\b[0-9a-f]{7,}\b|(?<=pid )\d+|(?<=PID )\d+",
    "SIZE": r"[\d.,]+ [KMGT]iB\b",
    "DURATION": r"[\d.]+ ?(?:ms|s|min|h)\b",
    "FIGURE": r"[+-]?\d+\.\d+%?(?![\w.])|[+-]?\d+%",
}
# Each command has a shell of its own, so this carries `export` over. The reader's ssh and curl reach only the lab.
SHELL = """\
touch ~/exports && source ~/exports
trap 'export -p >~/exports' EXIT
ssh() { command ssh $ANSIBLE_SSH_COMMON_ARGS "$@"; }
curl() { ssh dankserver curl "${@@Q}"; }
"""


@dataclass(frozen=True)
class Command:
    line: str
    shown: str


@dataclass(frozen=True)
class File:
    path: str
    text: str


def blocks(page, language=r"\w+"):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def steps(guide):
    for block in blocks(f"guides/{guide}.md", "(?!text)[a-z]+"):
        name = FILE_NAME.match(block)
        if name:
            yield File(name[1], block[name.end() :])
            continue
        assert block.startswith("$ "), f"{guide} has a block that is neither a file nor commands:\n{block}"
        for line, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            yield Command(line, shown)


def comparable(text):
    text = " ".join(text.split())
    for name, pattern in VARYING.items():
        text = re.sub(pattern, name, text)
    return text


def is_printed(shown, printed):
    pieces = [re.escape(comparable(piece)) for piece in shown.split("...")]
    return re.search(".*".join(pieces), comparable(printed)) is not None


def merged(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    return new


class Reader:
    def __init__(self, project, home, *hosts):
        self.project = project
        self.host = hosts[0]
        self.prelude = SHELL
        self.misprints = []
        teach_ssh(project, *hosts)
        project.env |= {"HOME": str(home), "COLUMNS": "80"}

    def follow(self, guide, before=None, failing=(), replace=None):
        """Takes every step of a guide. Only the commands in `failing` may exit 1.

        `before` maps a command to what must happen first, and `replace` an address in a file to its stand-in.
        """
        for step in steps(guide):
            if isinstance(step, File):
                self.write(step, replace or {})
                continue
            if before and step.line in before:
                before[step.line]()
            printed = self.type(step.line, expect=1 if step.line in failing else 0)
            if not is_printed(step.shown, printed):
                self.misprints.append(f"{guide}: $ {step.line}\nshows:\n{step.shown}but printed:\n{printed}")

    def write(self, file, replace):
        text = file.text
        for address, stand_in in replace.items():
            text = text.replace(address, stand_in)
        if file.path.startswith("/"):
            self.host.write(file.path, text)
        elif file.path.startswith("inventory/") and (self.project.folder / file.path).exists():
            self.project.write(file.path, merged(yaml.safe_load(self.project.read(file.path)), yaml.safe_load(text)))
        else:
            self.project.write(file.path, text)

    def type(self, line, expect=0):
        """What a command prints on both its streams. It has a terminal to ask at, where the answer is yes."""
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n")
        streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        place = {"cwd": self.project.folder, "env": self.project.env}
        try:
            done = subprocess.run(["bash", "-c", self.prelude + line], text=True, timeout=300, **streams, **place)
        finally:
            os.close(keyboard)
            os.close(terminal)
        printed = done.stdout.replace("[y/N]: ", "[y/N]: y\n")
        print(f"$ {line}\n{printed}", end="", flush=True)  # With `pytest -s`, this is the text for a guide.
        assert done.returncode == expect, f"{line} exited {done.returncode}\n{printed}"
        return printed
