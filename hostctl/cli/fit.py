import sys
from typing import Any

import click

from hostctl import output
from hostctl.check.rules.evidence import PREDICTED
from hostctl.cli import options
from hostctl.engines.memory.estimate import PARTS, Need
from hostctl.errors import Exit
from hostctl.fit.placement import Fit, Placement, fit_command, fit_service
from hostctl.fit.view import show_fit
from hostctl.history.measurements import informed
from hostctl.inventory.model.fleet import MAIN_MODEL
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.argument(
    "words", nargs=-1, required=True, metavar="SERVICE | -- COMMAND...", shell_complete=options.complete_services
)
@click.option("--offline", is_flag=True, help="Ask no host and no hub for the model's headers.")
@options.as_json
def command(words: tuple[str, ...], offline: bool, as_json: bool) -> None:
    """Show what a model needs, where it fits, and what must stop.

    \b
    hostctl fit qwen36-q6
    hostctl fit -- vllm serve Qwen/Qwen3-8B --max-model-len 32768
    """
    fleet = informed(load_fleet(options.access()))
    if len(words) == 1 and len(words[0].split()) == 1:
        fit = fit_service(fleet, fleet.service(words[0]), offline=offline)
    else:
        from hostctl.onboard import from_command
        from hostctl.onboard.parsers.report import printable

        found = from_command.read_command(words)
        for warning in printable(found.warnings, found):
            output.warn(warning)
        fit = fit_command(fleet, from_command.as_in_inventory(fleet, from_command.service_of(found)), offline=offline)
    if as_json:
        output.print_json(_document(fit))
    else:
        show_fit(fit)
    problem = fit.service.evidence.headers.get(MAIN_MODEL, {}).get("problem")
    if problem and fit.estimate.need.part("weights") is None and (not fit.shown_on or fit.shown_on.basis == PREDICTED):
        output.error(f"the model could not be read: {problem}. Correct its name, or give it `size` and `shape`.")
        sys.exit(Exit.UNKNOWN)


def _document(fit: Fit) -> dict[str, Any]:
    estimate, evidence = fit.estimate, fit.service.evidence
    measured = {"mib": evidence.measured_mib, "time": evidence.measured_at, "current": evidence.is_current}
    return {
        "service": fit.service.label if fit.service.host else None,
        "context": estimate.context,
        "need": _need(estimate.need),
        "host_mib": round(estimate.host_mib),
        "measured": measured if evidence.measured_mib else None,
        "placements": [_placement(placement) for placement in fit.placements],
        "assumptions": list(estimate.assumptions),
        "unknown": list(estimate.gaps),
        "findings": [{key: getattr(f, key) for key in ("code", "severity", "message", "fix")} for f in fit.findings],
    }


def _need(need: Need) -> dict[str, float | None]:
    parts = {**{part: need.part(part) for part in PARTS}, "total": need.total}
    return {f"{name}_mib": None if mib is None else round(mib, 2) for name, mib in parts.items()}


def _placement(placement: Placement) -> dict[str, Any]:
    names = [gpu.name for gpu in placement.gpus]
    return {
        "host": placement.host,
        "gpus": names,
        "claims_mib": None if None in placement.claims else max(filter(None, placement.claims), default=0),
        "must_stop": list(placement.must_stop),
        "verdict": placement.verdict,
        "own": placement.is_own,
        "basis": placement.basis,
        "longest_context": placement.longest_context,
        "notes": list(placement.notes),
        "by_gpu": {
            name: {"claims_mib": claims, "need": _need(share.need)}
            for name, claims, share in zip(names, placement.claims, placement.estimate.shares, strict=True)
        },
    }
