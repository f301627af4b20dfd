"""Everything that can be found wrong with a change before anything stops."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.capacity import find_cards, gpu_vendors, hold_on, shortage
from hostctl.agent.gpus.drivers import Reading, read_cards
from hostctl.agent.headers.reports import model_damage
from hostctl.agent.messages.change import ChangeStep, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import Launch, ServiceRecord, unit_name
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.services.flag_probe import ask_about_flags
from hostctl.agent.services.model_cache import closed_by_login, reopen_after_login
from hostctl.agent.services.observe import PATIENT_HEALTH_TIMEOUT_S
from hostctl.agent.services.renamed_program import installed_program
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.proved_programs import program_has_changed
from hostctl.agent.state.secrets import api_key
from hostctl.agent.system.accounts import as_account, service_account
from hostctl.agent.system.docker_gpus import containers_at_risk
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.processes import cgroup_of
from hostctl.agent.system.sockets import strangers_on


@frozen
class _Surroundings:
    reading: Reading
    leaving: Sequence[ServiceRecord]
    """What runs now, and will be stopped first."""
    co_tenants: Sequence[str]
    """The units that are meant to run afterwards."""
    displaceable: Sequence[ServiceRecord]
    """What runs now, and will be stopped if its memory is needed."""

    @property
    def leaving_units(self) -> set[str]:
        return {record.unit for record in self.leaving}


def check_starts(
    context: Context,
    steps: Sequence[ChangeStep],
    leaving: Sequence[ServiceRecord],
    enabled: Iterable[str],
    displaceable: Sequence[ServiceRecord] = (),
) -> tuple[str, ...]:
    """Raise Refused with every reason why these services could not start, or return what is only a warning."""
    reading = read_cards(gpu_vendors(step.after for step in steps))
    around = _Surroundings(reading, leaving, [unit_name(name) for name in enabled], displaceable)
    failures = []
    warnings = []
    for step in steps:
        record = step.after
        found = [*_check_gpus(context.paths, record, around), *_check_port(record, around)]
        if unreachable_files := _check_files(record):
            found += unreachable_files
        elif record.is_own and record.launch:
            found += model_damage(record, step.flag_query)
            is_final = step.kind is StepKind.RESTART and program_has_changed(context.paths, record)
            account = service_account(record.launch)
            for objection in ask_about_flags(record, step.flag_query, account, is_final=is_final):
                text = f"{objection.message}; {objection.fix} [{objection.code}]"
                if objection.is_certain:
                    found.append(Failure(text, FailureCode.FLAGS))
                else:
                    warnings.append(f"{record.name}: {text}")
        failures += [replace(failure, service=record.name) for failure in found]
    if failures:
        raise Refused(*failures)
    return (*warnings, *_reload_warnings(reading))


def check_updates(context: Context, steps: Iterable[ChangeStep]) -> None:
    """Raise Refused if a running service does not meet its new record, which its next start will be held to."""
    failures = []
    for step in steps:
        old, new = step.old, step.after
        added_mounts = [mount for mount in new.mounts if old is None or mount not in old.mounts]
        found = _check_mounts(added_mounts)
        if old and old.is_own and (old.listen, old.port, old.probe) != (new.listen, new.port, new.probe):
            endpoint = Endpoint(new, api_key(context.paths, new))
            if problem := endpoint.health_problem(PATIENT_HEALTH_TIMEOUT_S):
                summary = f"{problem}, so its next start would fail"
                found.append(Failure(summary, FailureCode.BAD_ANSWER, hint="Correct its health, port or listen"))
        failures += [replace(failure, service=new.name) for failure in found]
    if failures:
        raise Refused(*failures)


def _reload_warnings(reading: Reading) -> Iterator[str]:
    holders = [holder for card in reading.cards if card.vendor == "nvidia" for holder in card.holders]
    if any("/docker-" in cgroup_of(holder.pid) for holder in holders):
        for name in containers_at_risk():
            yield (
                f"the container {name} may lose its GPU at any reload of systemd, such as this change's. "
                "Start it with `--device nvidia.com/gpu=all` in place of `--gpus` or `--runtime nvidia`"
            )


def _check_gpus(paths: Paths, record: ServiceRecord, around: _Surroundings) -> Iterator[Failure]:
    cards, unreadable = find_cards(record, around.reading)
    yield from unreadable
    giving_way = around.leaving_units | {other.unit for other in around.displaceable}
    for gpu, card in cards:
        if hold := hold_on(gpu, card, read_holds(paths)):
            yield hold
            continue
        short = shortage(record, gpu, card, leaving=giving_way, co_tenants=around.co_tenants)
        # With nothing to stop, nothing is lost if the guard waits for memory that may yet come back.
        if short and (giving_way or not short.may_pass):
            yield short.failure


def _check_port(record: ServiceRecord, around: _Surroundings) -> Iterator[Failure]:
    port = record.host_port
    if port is None:
        return
    forwarded = not record.is_own or any(old.port == port for old in around.leaving)
    if strangers := strangers_on(record.listen, port, around.leaving_units, forwarded=forwarded):
        summary = f"port {port} is taken by {strangers[0]}"
        yield Failure(summary, FailureCode.PORT_TAKEN, hint="Stop that, or choose another port")


def _check_files(record: ServiceRecord) -> list[Failure]:
    if missing_mounts := _check_mounts(record.mounts):
        return missing_mounts
    if record.is_own and record.launch:
        return list(_check_access(record, record.launch))
    return []


def _check_mounts(mounts: Iterable[str]) -> list[Failure]:
    return [Failure(f"{mount} is not mounted", FailureCode.NOT_MOUNTED, hint="Mount it") for mount in unmounted(mounts)]


def _check_access(record: ServiceRecord, launch: Launch) -> Iterator[Failure]:
    try:
        account = service_account(launch)
    except KeyError as error:
        summary = f"its user or group does not exist on the host ({error.args[0]})"
        yield Failure(summary, FailureCode.ACCESS, hint="Create it, or change `user`")
        return
    needed = [(file, "-r", "read") for file in record.files]
    if record.program:
        needed.insert(0, (installed_program(record.program, launch), "-x", "run"))
    reopen_after_login(record.model_caches)
    for path, test, verb in needed:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
            yield Failure(f"{path} does not exist", FailureCode.ACCESS, hint="Correct the path")
        elif subprocess.run(["test", test, path], check=False, **as_account(account)).returncode:
            hint = f"See `namei -l {path}`, or set the service's `user`"
            if closed := closed_by_login(path):
                hint = f"`hf auth login` has closed {closed}. Run `chmod 711` on it, and set HF_TOKEN_PATH to elsewhere"
            yield Failure(f"the user {launch.user} cannot {verb} {path}", FailureCode.ACCESS, hint=hint)
