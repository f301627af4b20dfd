"""Asks the very program or image that will run whether it takes a service's flags. No model is loaded."""

import difflib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from hostctl.agent.protocol import Json
from hostctl.agent.system.programs import SYSTEM_PATH

REMOVED, UNKNOWN, CONFLICT = "flag-removed", "flag-unknown", "flag-conflict"
_LONGEST_ANSWER = 4 << 20
# Where an option is defined, not where another's description mentions it. Two spaces start the description.
_DEFINITION = re.compile(r"^ {0,8}(-(?:, +| (?! )|[^ \n])*)(.*)", re.MULTILINE)
_NAME = re.compile(r"(?:^|, +| \| )(--?[A-Za-z][\w-]*)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CANNOT_RUN = re.compile(r".*(error while loading shared libraries|symbol lookup error|version `\S+' not found).*")
_COMPLAINT = re.compile(r".*(?:error|invalid|unknown|unrecognized).*", re.IGNORECASE)
# --version ends llama.cpp as soon as it is read. Should a flag with no value swallow it, the help ends it instead.
_ENDING = ("--version", "--help", "--help")
_NO_SUCH_FLAG = "--hostctl-no-such-flag"

_helps: dict[str, "_Answer"] = {}


@dataclass(frozen=True)
class Objection:
    code: str
    message: str
    fix: str
    is_certain: bool = True


@dataclass(frozen=True)
class _Answer:
    status: int | None  # None if it did not end.
    text: str

    @property
    def last_line(self) -> str:
        return self.text.strip().rpartition("\n")[2][:200]


def objections(record: Json, rights: Json) -> list[Objection]:
    """`rights` are those of the service's user, as `subprocess` takes them."""
    found = _objections(record, rights) if record.get("questions") else ()
    return [objection for objection in found if objection.code not in record["ignore"]]


def _objections(record: Json, rights: Json) -> Iterator[Objection]:
    questions = record["questions"]
    key = repr((questions["command"], record["settings"].get("env"), record["user"]))
    if key not in _helps:
        _helps[key] = _ask(record, rights, [questions["help_flag"]])
    answer, program = _helps[key], "its image" if questions["cleanup"] else questions["command"][0]
    if (loader := _CANNOT_RUN.search(answer.text)) or answer.status in (126, 127, -signal.SIGILL):
        cause = loader[0][:300] if loader else answer.last_line or "it uses an instruction that this CPU lacks"
        fix = "repair the build, or the runtime's env"
        yield Objection(UNKNOWN, f"{program} cannot run: {cause}", fix, questions["as_in_unit"])
        return
    listed = flags_in(answer.text)
    if len(listed) < 2:
        ending = f"gave no answer in {questions['timeout_s']} s" if answer.status is None else "listed none"
        message = f"its flags were not checked: asked with {questions['help_flag']}, {program} {ending}"
        said = f" ({answer.last_line})" * bool(answer.last_line)
        yield Objection(UNKNOWN, message + said, "a wrong flag will show only at its start", is_certain=False)
        return
    refused = list(unlisted(questions, listed, program))
    if questions["dry_run"] is None:
        yield from refused
        return
    trial = _ask(record, rights, [*questions["dry_run"], *_ENDING])
    if refused and (trial.status != 0 or _ask(record, rights, [_NO_SUCH_FLAG, *_ENDING]).status == 0):
        yield from refused
    elif refused:
        # It takes flags that its help leaves out. The trial holds only the user's own.
        yield from (each for each in refused if not any(f" {word}" in each.message for word in questions["dry_run"]))
    elif objection := _of_trial(questions, trial, program):
        yield objection


def flags_in(help_text: str) -> dict[str, bool]:
    """Each flag that a help defines, and whether it still works: llama.cpp lists some only to say that they do not."""
    return {
        name.replace("_", "-"): "has been removed" not in names + description
        for names, description in _DEFINITION.findall(_COLOUR.sub("", help_text))
        for name in _NAME.findall(names)
    }


def unlisted(questions: Json, listed: dict[str, bool], program: str) -> Iterator[Objection]:
    working = [name for name, works in listed.items() if works]
    for spelling, instead in questions["flags"].items():
        name = spelling.replace("_", "-")
        if questions["abbreviates"]:
            name = name.partition(".")[0]
            longer = [known for known in working if known.startswith(name)]
            # argparse takes the start of one flag, and a value that is joined to a letter, as in -O3.
            if (len(longer) == 1 and not instead) or (name[1] != "-" and (name[:2] in working or name[:2] == "-O")):
                continue
        if name in working:
            continue
        nearest = difflib.get_close_matches(name, working, n=1)
        advice = instead or (f"did you mean {nearest[0]}?" if nearest else "see its --help")
        if instead or name in listed:
            yield Objection(REMOVED, f"{program} no longer takes {spelling}", advice)
        else:
            yield Objection(UNKNOWN, f"{program} does not take {spelling}", advice)


def _of_trial(questions: Json, trial: _Answer, program: str) -> Objection | None:
    words = questions["dry_run"]
    if trial.status == 0:
        # A wrapper may print its help wherever --help stands, so only a flag that is shown with a value counts.
        wants_value = words and re.search(rf"^(?:-\S+, +)*{re.escape(words[-1])}(?:, +-\S+)* [^\s-]", trial.text, re.M)
        return Objection(CONFLICT, f"{words[-1]} has no value", "give it one") if wants_value else None
    for complaint in _COMPLAINT.findall(trial.text):
        if named := [word for word in words if re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", complaint)]:
            message = f"{program} says: {complaint.strip()[:300]}"
            if "invalid argument" in complaint:
                return Objection(UNKNOWN, message, "write each flag and each value as a word of its own")
            instead = questions["flags"].get(named[0])
            swallows = re.search(r"'-[\w-]+'", complaint)
            fix = instead or (f"give {named[0]} a value" if swallows else f"correct {named[0]}")
            return Objection(REMOVED if instead else CONFLICT, message, fix, bool(questions["as_in_unit"] or swallows))
    message = f"its flags' values were not checked: {program} failed with {trial.last_line or 'no message'}"
    return Objection(UNKNOWN, message, "a wrong value will show only at its start", is_certain=False)


def _ask(record: Json, rights: Json, words: list[str]) -> _Answer:
    """Whatever it starts is ended with it, and it has a home of its own to write caches in."""
    questions = record["questions"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, tempfile.TemporaryFile() as output:
        os.chown(home, rights.get("user", -1), -1)
        # A container's client keeps its settings in root's own home.
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": "/root" if questions["cleanup"] else home,
            **record["settings"].get("env", {}),
        }
        pipes: Json = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        try:
            process = subprocess.Popen(
                [*questions["command"], *words], env=env | {"COLUMNS": "200"}, start_new_session=True, **pipes, **rights
            )
        except OSError as error:
            return _Answer(126, f"{questions['command'][0]}: {error.strerror}")
        status = None
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(questions["timeout_s"])
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if status is None and questions["cleanup"]:
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(questions["cleanup"], capture_output=True, timeout=60, check=False)
        output.seek(0)
        return _Answer(status, output.read(_LONGEST_ANSWER).decode(errors="replace"))
