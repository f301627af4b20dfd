"""What `hostctl fit` prints."""

import shutil
import sys
import textwrap
from collections.abc import Iterable

import click

from hostctl import output
from hostctl.check.rules.evidence import MEASURED, PREDICTED
from hostctl.check.rules.memory import gib
from hostctl.cli.check import show
from hostctl.engines import engine_of
from hostctl.engines.memory.estimate import FITS, NO, PARTS, TIGHT, Share
from hostctl.fit.placement import Fit, Placement

BAR_WIDTH = 36
LABELS = ("weights", "KV cache", "state", "compute", "overhead")
COLOURS = ("blue", "cyan", "magenta", "yellow", "white")
# One mark for each part, and then for what is claimed and unused, and for what is free.
MARKS, ASCII_MARKS = "█▓▚▒░-·", "#=%+:-."
VERDICT_COLOURS = {FITS: "green", TIGHT: "yellow", NO: "red"}


def show_fit(fit: Fit) -> None:
    service, estimate, place = fit.service, fit.estimate, fit.shown_on
    marks = MARKS if (sys.stdout.encoding or "").lower().startswith("utf") else ASCII_MARKS
    facts = [engine_of(service).name, service.model.name if service.model else None]
    facts += [f"{estimate.context:,} tokens"] if estimate.context else []
    title = service.label if service.host else service.name
    click.echo(f"{output.styled(title, bold=True)}: {output.plain(', '.join(filter(None, facts)))}\n")
    need = estimate.need
    for part, label, mark, colour in zip(PARTS, LABELS, marks, COLOURS, strict=False):
        if need.part(part) != 0:
            click.echo(f"  {output.styled(mark, colour)} {label:<9}{_mib(need.part(part)):>12}")
    floor = f"  at least {need.at_least:,.0f} MiB" * bool(need.total is None and need.at_least)
    click.echo(f"    {'total':<9}{_mib(need.total):>12}{floor}{_beside(fit)}")
    if estimate.host_mib:
        click.echo(f"    {'on CPU':<9}{_mib(estimate.host_mib):>12}")
    click.echo()
    names = [f"{place.host}:{gpu.name}" for gpu in place.gpus] if place else []
    for name, share in zip(names, estimate.shares, strict=False):
        if share.card.memory and share.need.at_least:
            click.echo(f"  {output.plain(name):<{max(map(len, names))}} {_bar(share, marks)}")
    _table(fit.placements)
    _list("Unknown", estimate.gaps)
    _list("Assumed", estimate.assumptions)
    click.echo(nl=bool(fit.findings))
    for finding in fit.findings:
        show(finding, with_subject=False)


def _mib(mib: float | None) -> str:
    return "unknown" if mib is None else f"{mib:,.0f} MiB"


def _beside(fit: Fit) -> str:
    evidence, lines = fit.service.evidence, []
    if evidence.measured_mib:
        is_used = fit.shown_on and fit.shown_on.basis == MEASURED
        use = "used instead" if is_used else "not used" if evidence.is_current else "with other settings"
        day = output.plain((evidence.measured_at or "")[:10])
        lines.append(f"{'measured':<9}{_mib(sum(evidence.measured_mib.values())):>12}  at its start on {day}; {use}")
    if fit.service.memory is not None:
        lines.append(f"{'memory':<9}{_mib(fit.service.memory):>12}  on each GPU, from the inventory; used in its place")
    return "".join(f"\n    {line}" for line in lines)


def _bar(share: Share, marks: str) -> str:
    """The GPU ends at the closing bracket, so what does not fit runs past it."""
    memory, need = share.card.memory or 1, share.need
    scale = BAR_WIDTH / max(memory, need.at_least)
    cells: list[str] = []
    filled = 0.0
    for part, mark, colour in zip(PARTS, marks, COLOURS, strict=False):
        filled += need.mib[part]
        cells += [output.styled(mark, colour)] * (round(filled * scale) - len(cells))
    cells += [marks[-2]] * (round(min(share.claims or 0, memory) * scale) - len(cells))
    end = round(memory * scale)
    cells += [marks[-1]] * (end - len(cells))
    allowed = f", in a share of {gib(share.budget)}" if share.budget and share.budget != memory else ""
    amount = f"{'at least ' * (need.total is None)}{need.at_least / 1024:.1f} of {gib(memory)}{allowed}"
    return f"[{''.join(cells[:end])}]{''.join(cells[end:])} {amount}"


def _table(placements: list[Placement]) -> None:
    if not placements:
        click.echo("The inventory declares no GPU to try it on. `hostctl init HOST` writes one that does.")
        return
    rows = [("", "HOST", "GPUS", "VERDICT", "CLAIMS", "MAX CONTEXT", "MUST STOP"), *map(_row, placements)]
    widths = [max(len(output.plain(cell)) for cell in column) for column in zip(*rows, strict=True)]
    click.echo()
    for row in rows:
        cells = [output.plain(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        cells[3] = output.styled(cells[3], VERDICT_COLOURS.get(row[3].partition(" ")[0]))
        click.echo(f"{cells[0] or ' '} {'  '.join(cells[1:])}".rstrip())


def _row(placement: Placement) -> tuple[str, ...]:
    claims = " + ".join("unknown" if mib is None else f"{mib / 1024:.1f}" for mib in placement.claims)
    basis = f" ({placement.basis})" * (placement.basis != PREDICTED)
    longest = placement.longest_context
    return (
        "*" * placement.is_own,
        placement.host,
        ",".join(gpu.name for gpu in placement.gpus),
        placement.verdict + "".join(f" ({note})" for note in placement.notes),
        "unknown" if None in placement.claims else f"{claims} GiB{basis}",
        "unknown" if longest is None else f"{longest:,}" if longest else "none",
        ", ".join(placement.must_stop) or "-",
    )


def _list(heading: str, items: Iterable[str]) -> None:
    width = max(60, shutil.get_terminal_size((120, 0)).columns)
    wrapper = textwrap.TextWrapper(width, "  - ", "    ", break_on_hyphens=False, break_long_words=False)
    if lines := [wrapper.fill(output.plain(item)) for item in items]:
        click.echo("\n".join([f"\n{heading}:", *lines]))
