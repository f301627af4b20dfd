"""The lines of the inventory that ask for something other than what a host has committed."""

from collections.abc import Iterable

from hostctl.agent.messages.service import ServiceRecord
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.deploy.plan.entry_changes import REFERENCES, SERVICE, ResolvedEntry, compare_settings, differing_keys
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.inventory.model.fleet import Fleet, Service


def undeployed_keys(fleet: Fleet, service: Service, committed: ServiceRecord) -> list[str]:
    """Return the service's keys that a deploy would start, stop or restart it for. Secrets are not among them."""
    keys = [] if service.state == committed.state else ["state"]
    if committed.entry and not committed.has_settings_of(build_manifest(fleet, service)):
        keys += differing_keys(resolved_entry(service), committed.entry)
    return keys


def describe_undeployed_lines(service: Service, committed: ResolvedEntry) -> str | None:
    """Return a remark for `status`, or None if the difference lies outside the entry, as a secret does."""
    keys = differing_keys(resolved_entry(service), committed)
    return f"not deployed: {describe_lines(service, keys, committed)}" if keys else None


def describe_lines(service: Service, keys: Iterable[str], committed: ResolvedEntry | None) -> str:
    """Say where these keys are written. For a runtime or a model that was itself edited, that is its own line."""
    entry = resolved_entry(service)
    places = []
    for key in keys:
        where = service.where(key)
        if key in REFERENCES and committed and entry[SERVICE].get(key) == committed[SERVICE].get(key):
            changes = compare_settings(entry[key], committed[key])
            where = getattr(service, key).where(changes[0].keys[0])
        elif key not in REFERENCES and committed:
            changes = compare_settings(entry[SERVICE], committed[SERVICE])
            inner = [change.keys for change in changes if change.keys[0] == key]
            where = service.where(".".join(inner[0])) if inner else where
        places.append(f"{key} ({where})" if where else key)
    return ", ".join(places)
