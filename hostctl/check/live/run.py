"""`check --live`: one look at every host, and the findings that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hostctl.agent.messages.codec import encode
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import STATE
from hostctl.check.live.findings import live_findings, repository_folder
from hostctl.check.rules.boot import Starter, boot_conflicts, starters_among
from hostctl.check.rules.conflicts import need_mib
from hostctl.check.rules.evidence import found_on, with_evidence, with_observed
from hostctl.check.rules.findings import Finding
from hostctl.check.rules.run import check_host, not_ignored
from hostctl.deploy.plan.manifest import manifest_of
from hostctl.engines.flag_probe import flag_query_for
from hostctl.engines.models import hf_home
from hostctl.errors import HostctlError
from hostctl.history.measurements import paths_of
from hostctl.inventory.model import values
from hostctl.inventory.model.fleet import ENABLED, RETIRED, Evidence, Fleet, Host, Service
from hostctl.onboard.discovery import HostFiles, Unit, units_of
from hostctl.onboard.entries.devices import Cards
from hostctl.onboard.entries.service import draft_of
from hostctl.onboard.from_command import service_of
from hostctl.onboard.parsers.argv import ENGINE_HINT
from hostctl.onboard.parsers.found import Surroundings
from hostctl.transport.ssh import call_all

# An engine may take this long to print its help.
_SILENCE_S = 300
_FROM_THE_TABLE = ("flag-removed", "flag-unknown")


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """The hosts that could not be read in full, and why."""


def check_live(fleet: Fleet) -> Report:
    replies = call_all(fleet.hosts.values(), "inspect", lambda host: _request(fleet, host), timeout=_SILENCE_S)
    seen = {name: reply for name, reply in replies.items() if not isinstance(reply, HostctlError)}
    report = Report(unread={name: str(reply) for name, reply in replies.items() if name not in seen})

    def with_headers(service: Service) -> Evidence:
        if service.host not in seen:
            return service.evidence
        read = seen[service.host]["headers"]
        headers = {name: found_on(service.host, read[path]) for name, path in paths_of(fleet, service).items()}
        return replace(service.evidence, headers=headers)

    known = with_observed(with_evidence(fleet, with_headers), seen)
    for name, host in known.hosts.items():
        offline = check_host(known, host)
        if name not in seen:
            report.findings += offline
            continue
        if unseen := _unseen(seen[name]):
            report.unread[name] = unseen
        report.findings += [finding for finding in offline if not _is_overruled(finding, seen[name])]
        try:
            starters = [*starters_among(host, seen[name]), *_hand_written(host, seen[name])]
        except HostctlError as error:
            report.unread[name], starters = str(error), []
        report.findings += not_ignored(host, [*live_findings(known, host, seen[name]), *boot_conflicts(host, starters)])
    return report


def _request(fleet: Fleet, host: Host) -> Json:
    services = host.services.values()
    return {
        "services": [
            manifest_of(fleet, each)
            | {"questions": None if each.state == RETIRED else encode(flag_query_for(fleet, each))}
            for each in services
        ],
        "gpus": [gpu.for_node() for gpu in host.gpus.values()],
        "hint": ENGINE_HINT,
        "mounts": list(host.settings.mounts),
        "paths": sorted({path for service in services for path in paths_of(fleet, service).values()}),
        "folders": [str(STATE), hf_home(host)],
        "downloads": sorted(filter(None, {repository_folder(host, service) for service in services})),
    }


def _unseen(seen: Json) -> str:
    no_root = "read without root, so images and other users' processes went unchecked. Give sudo's password with -K."
    return " ".join([*seen["unread_drivers"].values(), *[no_root] * (not seen["handwritten"]["root"])])


def _is_overruled(finding: Finding, seen: Json) -> bool:
    """Where the program itself has answered, the table of flags has nothing to add."""
    return finding.code in _FROM_THE_TABLE and bool(seen["services"][finding.service]["answered"])


def _hand_written(host: Host, seen: Json) -> Iterator[Starter]:
    reply = seen["handwritten"]
    booting = [unit for unit in reply["units"] if unit["boots"] and unit["name"] not in seen["services"]]
    names = {card["pci"]: card["name"] for card in reply["cards"]}
    for unit in HostFiles(host).settled(lambda around: units_of({**reply, "units": booting}, around)):
        held = {names[pci]: mib for pci, mib in (unit.held or {}).items() if names.get(pci)}
        if unit.engine or held:
            yield Starter(_stand_in(host, unit, held), unit.facts["running"], is_planned=False)


def _stand_in(host: Host, unit: Unit, held: dict[str, int]) -> Service:
    """What it holds now is surer than what its text says."""
    place, need = {"gpus": list(held)}, max(held.values(), default=None)
    if found := unit.engine:
        place = draft_of(found, unit.name, Surroundings(), Cards(host.gpus, held or None)).service
        described = replace(service_of(found), gpus=tuple(host.gpus[name] for name in place.get("gpus", ())))
        need = need or max(filter(None, (need_mib(described, gpu) for gpu in described.gpus)), default=None)
    port, listen = str(place.get("port")), str(place.get("listen", "127.0.0.1"))
    return Service(
        name=unit.name,
        host=host.name,
        state=ENABLED,
        managed=False,
        gpus=tuple(host.gpus[name] for name in place.get("gpus", ())),
        port=int(port) if port.isdecimal() else None,
        listen=_address(listen),
        memory=need,
    )


def _address(text: str) -> str:
    try:
        return values.address(text)
    except ValueError:
        return "0.0.0.0"  # A name, or a variable that is not set: it could be any address.
