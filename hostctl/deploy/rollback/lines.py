"""The values of the inventory that stand between it and a rollback's goals. Pure."""

from collections.abc import Iterator, Mapping
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.redact import mask_values, secrets_in_command
from hostctl.deploy.plan.entry import entry_settings, resolved_entry
from hostctl.deploy.plan.entry_changes import (
    REFERENCES,
    SERVICE,
    ResolvedEntry,
    SettingChange,
    as_typed,
    compare_settings,
    is_same_source,
)
from hostctl.deploy.rollback.choice import Goal
from hostctl.errors import HostctlError
from hostctl.inventory.editing.yaml_text import flow
from hostctl.inventory.model.fleet import Entry, Fleet, Host
from hostctl.inventory.model.values import secret_reference


@frozen
class ValueEdit:
    """A change to one value of a service, or of a runtime or a model that it uses."""

    goal: Goal
    entry: Entry
    change: SettingChange

    @property
    def old_secrets(self) -> list[str]:
        """What the value to restore spells out that looks like a secret, and is not there today."""
        today = self._secrets_in(self.change.now)
        return [secret for secret in self._secrets_in(self.change.wanted) if secret not in today]

    def describe(self) -> str:
        change = self.change
        text = f"{self.entry.name}.{'.'.join(change.keys)}: {self._show(change.now)} -> {self._show(change.wanted)}"
        return mask_values(text, self._secrets_in(change.now) + self._secrets_in(change.wanted))

    def _show(self, value: Any) -> str:
        return "not set" if value is None else flow(as_typed(self.change.keys, value))

    def _secrets_in(self, value: Any) -> list[str]:
        keys = self.change.keys
        items = value if isinstance(value, list) else [value]
        words = [str(item) for item in items if item is not None and not secret_reference(item)]
        if keys[0] == "args" and len(keys) > 1:
            flag = keys[1] if keys[1].startswith("-") else f"--{keys[1]}"
            words = [each for word in words for each in (flag, word)]
        return secrets_in_command(words)


@frozen
class NewEntry:
    """A runtime or a model that has left the inventory, and is written back beside another."""

    name: str
    settings: Mapping[str, Any]
    beside: Entry

    def describe(self) -> str:
        text = f"{self.name}: {flow(self.settings)}"
        return f"adds {mask_values(text, secrets_in_command([text]))}"


def plan_edits(fleet: Fleet, goal: Goal) -> Iterator[ValueEdit | NewEntry]:
    """Yield what gives the goal's service its settings. A runtime or model that is still there is used as it is."""
    if goal.entry is None:
        return
    service = goal.service
    wanted = dict(goal.entry[SERVICE])
    for key in REFERENCES:
        if key not in goal.entry:
            continue
        table = _table(fleet.hosts[service.host], key)
        in_use: Entry | None = getattr(service, key)
        namesake = table.get(wanted[key])
        candidates = [namesake, in_use] if namesake else [in_use, *table.values()]
        matches = [each for each in candidates if each and is_same_source(entry_settings(each), goal.entry[key])]
        if matches:
            wanted[key] = matches[0].name
        elif namesake:
            for change in compare_settings(entry_settings(namesake), goal.entry[key]):
                yield ValueEdit(goal, namesake, change)
        else:
            yield _new_entry(goal.entry, key, in_use or next(iter(table.values()), None))
    for change in compare_settings(resolved_entry(service)[SERVICE], wanted):
        yield ValueEdit(goal, service, change)


def _table(host: Host, key: str) -> Mapping[str, Entry]:
    return host.runtimes if key == "runtime" else host.models


def _new_entry(entry: ResolvedEntry, key: str, beside: Entry | None) -> NewEntry:
    name = entry[SERVICE][key]
    if beside is None:
        raise HostctlError(f"the {key} {name} has gone from the inventory. Add it again, and run the command again.")
    return NewEntry(name, entry[key], beside)
