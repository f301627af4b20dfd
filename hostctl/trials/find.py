"""Finding a trial by its name. Only its host knows of it."""

from contextlib import suppress

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.trials import LIST_TRIALS, TRY, Trial
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.history.record_files import read_events
from hostctl.inventory.model.fleet import Fleet, Host, split_reference
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.transport.calls import ask_all


@frozen
class FoundTrial:
    host: Host
    trial: Trial

    @property
    def label(self) -> str:
        return f"{self.host.name}/{self.trial.service}"


def find_trial(fleet: Fleet, reference: str) -> FoundTrial:
    """Return the trial that a user means by `name` or `host/name`, or raise."""
    host_name, _ = split_reference(reference)
    return _find_on([fleet.host(host_name)] if host_name else list(fleet.hosts.values()), reference)


def _find_on(hosts: list[Host], reference: str) -> FoundTrial:
    _, name = split_reference(reference)
    replies = ask_all(hosts, LIST_TRIALS, lambda host: Nothing())
    running = []
    unread = []
    for host in hosts:
        reply = replies[host.name]
        if isinstance(reply, HostctlError):
            unread.append(f"{host.name}: {reply}")
        else:
            running += [FoundTrial(host, trial) for trial in reply.trials]
    matches = [found for found in running if found.trial.service == name]
    if len(matches) > 1:
        raise InvalidInput(f"{name} is on trial on several hosts; say which: {_labels(matches)}")
    if matches:
        return matches[0]
    if unread:
        raise Unreadable(f"no host that answered has a trial of {name}. {'; '.join(unread)}")
    if running:
        raise InvalidInput(f"{reference} is not on trial; on trial now: {_labels(running)}")
    raise InvalidInput(f"{reference} is not on trial. `hostctl history` shows past trials.")


def with_trial(options: InventoryOptions, fleet: Fleet, reference: str, rival: str | None = None) -> Fleet:
    """Return the fleet with the pasted commands that are on trial under these names, or else as it is.

    The `rival` is only compared with, so its trial may have ended.
    """
    trials = _find_pasted(fleet, reference)
    if rival:
        with suppress(InvalidInput):
            trials += _find_pasted(fleet, rival)
    if not trials:
        return fleet
    # Ansible is slow to import, and a service of the inventory does without it.
    from hostctl.trials.entry import PastedEntry, read_with_entries

    entries = [(found.host.name, PastedEntry.from_stored(found.trial.entry)) for found in trials if found.trial.entry]
    return read_with_entries(options, fleet, entries, with_secrets=False)


def _find_pasted(fleet: Fleet, reference: str) -> list[FoundTrial]:
    """A host is asked only about a name that the inventory lacks, and that the history has a trial of."""
    host_name, name = split_reference(reference)
    if any(service.name == name and host_name in ("", service.host) for service in fleet.services()):
        return []
    hosts = [host for host in _hosts_that_tried(fleet, name) if host_name in ("", host.name)]
    if not hosts:
        return []
    found = _find_on(hosts, reference)
    return [found] if found.trial.entry else []


def _hosts_that_tried(fleet: Fleet, name: str) -> list[Host]:
    events = read_events(fleet.wiki)[0] if fleet.wiki else []
    names = {event.host for event in events if event.action == TRY and event.service == name}
    return [host for host in fleet.hosts.values() if host.name in names]


def _labels(trials: list[FoundTrial]) -> str:
    return ", ".join(found.label for found in trials)
