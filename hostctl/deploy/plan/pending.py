"""Keeping a service on what was last proved, when a newer hostctl would start or prove it another way.

That difference is pending: it waits for the next restart or change, which proves it and can be rolled back.
"""

from dataclasses import replace

from hostctl.agent.messages.service import Manifest, Probe, ServiceRecord


def as_last_proved(wanted: Manifest, record: ServiceRecord | None) -> Manifest:
    """Return the manifest with the record's launch and proof, unless the inventory itself asks for others."""
    if record is None or not record.has_settings_of(wanted):
        return wanted
    probe = wanted.probe
    if _models_asked_for(probe) == _models_asked_for(record.probe) and probe.prefix == record.probe.prefix:
        probe = replace(probe, completions=record.probe.completions)
    return replace(
        wanted,
        launch=record.launch,
        merges_unit=wanted.merges_unit and _directives(record) == _directives(wanted),
        program=record.program,
        pin_by_index=record.pin_by_index,
        probe=probe,
        footprint=record.footprint,
    )


def _directives(manifest: Manifest) -> dict[str, dict[str, list[str]]]:
    return manifest.launch.directives if manifest.launch else {}


def _models_asked_for(probe: Probe) -> set[str | None]:
    """The inventory decides whether there are proof requests, and which model they name. hostctl decides the rest."""
    return {request.body.get("model") for request in probe.completions}
