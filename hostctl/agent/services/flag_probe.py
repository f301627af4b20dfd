"""Asking the very program or image that will run whether it takes a service's flags. No model is loaded."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.flags import FlagQuery, Objection
from hostctl.agent.messages.service import Launch, Manifest
from hostctl.agent.services.flag_answers import UNKNOWN, Answer, flags_in, objection_to_values, unlisted_flags
from hostctl.agent.services.renamed_program import installed_program
from hostctl.agent.services.start_variables import existing_volumes
from hostctl.agent.system.accounts import Account, as_account
from hostctl.agent.system.programs import SYSTEM_PATH

_LONGEST_ANSWER = 4 << 20
_CLEANUP_TIMEOUT_S = 60
_LOADER_ERROR = re.compile(r".*(error while loading shared libraries|symbol lookup error|version `\S+' not found).*")
_CANNOT_RUN_STATUSES = (126, 127, -signal.SIGILL)
# --version ends the program as soon as it is read. Should a flag with no value swallow it, the help ends it instead.
_WORDS_THAT_END_IT = ("--version", "--help", "--help")
_NO_SUCH_FLAG = "--hostctl-no-such-flag"

# Services often share a program, and some take many seconds to print their help.
_help_cache: dict[str, Answer] = {}


def ask_about_flags(
    service: Manifest, query: FlagQuery | None, account: Account | None, *, is_final: bool = False
) -> list[Objection]:
    """Return what the service's program objects to, but for what the service ignores. It runs as `account`.

    `is_final` says that what runs now could not be started again, so a program that fails gets no benefit of the doubt.
    """
    if query is None or service.launch is None:
        return []
    objections = _objections(_Program(query, service.launch, account), is_final=is_final)
    return [objection for objection in objections if objection.code not in service.ignore]


@frozen
class _Program:
    query: FlagQuery
    launch: Launch
    account: Account | None

    @property
    def name(self) -> str:
        return "its image" if self.query.cleanup else self.query.command[0]

    def help(self) -> Answer:
        key = repr((self.query.command, self.launch.env, self.launch.user))
        if key not in _help_cache:
            _help_cache[key] = self.run([self.query.help_flag])
        return _help_cache[key]

    def _command(self) -> list[str]:
        program, *words = self.query.command
        if self.launch.container:
            verb, *rest = words
            return [program, verb, *existing_volumes(self.launch), *rest]
        return [installed_program(program, self.launch), *words]

    def run(self, words: list[str]) -> Answer:
        """Whatever it starts is ended with it, and it gets a home of its own to write caches in."""
        query = self.query
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, tempfile.TemporaryFile() as output:
            if self.account:
                os.chown(home, self.account.uid, -1)
            # A container's client keeps its settings in root's own home.
            env = {"PATH": SYSTEM_PATH, "HOME": "/root" if query.cleanup else home, **self.launch.env, "COLUMNS": "200"}
            try:
                process = subprocess.Popen(
                    [*self._command(), *words],
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    **as_account(self.account),
                )
            except OSError as error:
                return Answer(126, f"{query.command[0]}: {error.strerror}")
            status = None
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(query.timeout_s)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if status is None and query.cleanup:
                with suppress(subprocess.TimeoutExpired):
                    subprocess.run(query.cleanup, capture_output=True, timeout=_CLEANUP_TIMEOUT_S, check=False)
            output.seek(0)
            return Answer(status, output.read(_LONGEST_ANSWER).decode(errors="replace"))


def _objections(program: _Program, *, is_final: bool) -> list[Objection]:
    query = program.query
    answer = program.help()
    if cause := _why_it_cannot_run(answer):
        fix = "repair the build, or the runtime's env"
        return [Objection(UNKNOWN, f"{program.name} cannot run: {cause}", fix, is_certain=query.as_in_unit)]
    listed = flags_in(answer.text)
    if len(listed) < 2 and is_final and answer.status not in (0, None):
        cause = answer.last_line or f"status {answer.status}"
        message = f"{program.name} has changed, and fails even with {query.help_flag} ({cause})"
        fix = f"repair the build while the old one still runs, or overrule this with ignore: [{UNKNOWN}]"
        return [Objection(UNKNOWN, message, fix, is_certain=query.as_in_unit)]
    if len(listed) < 2:
        return [_not_checked(program, answer)]

    unlisted = unlisted_flags(query, listed, program.name)
    if query.dry_run is None:
        return list(unlisted.values())
    dry_run = program.run([*query.dry_run, *_WORDS_THAT_END_IT])
    if not unlisted:
        objection = objection_to_values(query, query.dry_run, dry_run, program.name)
        return [objection] if objection else []
    if dry_run.status != 0 or program.run([_NO_SUCH_FLAG, *_WORDS_THAT_END_IT]).status == 0:
        return list(unlisted.values())
    # It takes flags that its help leaves out. That clears only the user's own, which are all that the dry run had.
    tried = {word.partition("=")[0] for word in query.dry_run}
    return [objection for flag, objection in unlisted.items() if flag not in tried]


def _why_it_cannot_run(answer: Answer) -> str | None:
    if loader_error := _LOADER_ERROR.search(answer.text):
        return loader_error[0][:300]
    if answer.status in _CANNOT_RUN_STATUSES:
        return answer.last_line or "it uses an instruction that this CPU lacks"
    return None


def _not_checked(program: _Program, answer: Answer) -> Objection:
    query = program.query
    ending = f"gave no answer in {query.timeout_s} s" if answer.status is None else "listed none"
    message = f"its flags were not checked: asked with {query.help_flag}, {program.name} {ending}"
    if answer.last_line:
        message += f" ({answer.last_line})"
    return Objection(UNKNOWN, message, "a wrong flag will show only at its start", is_certain=False)
