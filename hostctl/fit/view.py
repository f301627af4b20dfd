"""What `hostctl fit` prints for a person."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import click

from hostctl import output
from hostctl.check.rules.evidence import MEASURED, PREDICTED
from hostctl.check.rules.memory import gib
from hostctl.check.rules.view import show_finding
from hostctl.engines import engine_of
from hostctl.engines.memory.estimate import COMPUTE, FITS, KV_CACHE, NO, OVERHEAD, STATE, TIGHT, WEIGHTS, GpuEstimate
from hostctl.fit.placement import Fit, Placement


class BarStyle(NamedTuple):
    label: str
    unicode_mark: str
    ascii_mark: str
    colour: str | None = None

    @property
    def mark(self) -> str:
        has_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        return output.styled(self.unicode_mark if has_unicode else self.ascii_mark, self.colour)


PART_STYLES = {
    WEIGHTS: BarStyle("weights", "█", "#", "blue"),
    KV_CACHE: BarStyle("KV cache", "▓", "=", "cyan"),
    STATE: BarStyle("state", "▚", "%", "magenta"),
    COMPUTE: BarStyle("compute", "▒", "+", "yellow"),
    OVERHEAD: BarStyle("overhead", "░", ":", "white"),
}
CLAIMED = BarStyle("claimed and unused", "-", "-")
FREE = BarStyle("free", "·", ".")
BAR_WIDTH = 36
HEADINGS = ("", "HOST", "GPUS", "VERDICT", "CLAIMS", "MAX CONTEXT", "MUST STOP")
VERDICT_COLOURS = {FITS: "green", TIGHT: "yellow", NO: "red"}


def show_fit(fit: Fit) -> None:
    _show_title(fit)
    _show_need(fit)
    _show_bars(fit)
    _show_table(fit.placements)
    _show_list("Unknown", fit.estimate.gaps)
    _show_list("Not known, so this blocks no deploy", fit.estimate.doubts)
    _show_list("Assumed", fit.estimate.assumptions)
    if fit.findings:
        click.echo()
    for finding in fit.findings:
        show_finding(finding, with_subject=False)


def _show_title(fit: Fit) -> None:
    service = fit.service
    details = [engine_of(service).name]
    if service.model and service.model.name:
        details.append(service.model.name)
    if fit.estimate.context:
        details.append(f"{fit.estimate.context:,} tokens")
    if fit.estimate.request_context not in (None, fit.estimate.context):
        details.append(f"of which one request gets {fit.estimate.request_context:,}")
    title = service.label if service.host else service.name
    output.echo(f"{output.styled(title, bold=True)}: {output.plain(', '.join(details))}\n")


def _show_need(fit: Fit) -> None:
    need = fit.estimate.need
    for part, style in PART_STYLES.items():
        if need.part(part) != 0:
            _show_figure(style.label, need.part(part), mark=style.mark)
    has_lower_bound = need.total is None and need.at_least > 0
    _show_figure("total", need.total, f"at least {need.at_least:,.0f} MiB" if has_lower_bound else "")
    if measured := fit.service.evidence.measured_mib:
        _show_figure("measured", sum(measured.values()), _describe_measurement(fit))
    if fit.service.memory is not None:
        _show_figure("memory", fit.service.memory, "on each GPU, from the inventory; used in its place")
    if fit.estimate.host_mib:
        _show_figure("on CPU", fit.estimate.host_mib)
    click.echo()


def _show_figure(label: str, mib: float | None, remark: str = "", *, mark: str = " ") -> None:
    amount = "unknown" if mib is None else f"{mib:,.0f} MiB"
    output.echo(f"  {mark} {label:<9}{amount:>12}  {remark}".rstrip())


def _describe_measurement(fit: Fit) -> str:
    evidence = fit.service.evidence
    if fit.shown_on and fit.shown_on.basis == MEASURED:
        use = "used instead"
    elif evidence.is_current:
        use = "not used"
    else:
        use = "with other settings"
    day = output.plain((evidence.measured_at or "")[:10])
    return f"at its start on {day}; {use}"


def _show_bars(fit: Fit) -> None:
    if fit.shown_on is None:
        return
    names = [f"{fit.shown_on.host}:{gpu.name}" for gpu in fit.shown_on.gpus]
    width = max(len(name) for name in names)
    for name, on_gpu in zip(names, fit.estimate.per_gpu, strict=True):
        memory = on_gpu.device.memory
        if memory and on_gpu.need.at_least:
            output.echo(f"  {output.plain(name):<{width}} {_bar(on_gpu, memory)} {_bar_caption(on_gpu, memory)}")


def _bar(on_gpu: GpuEstimate, memory: int) -> str:
    """Draw the need. The GPU ends at the closing bracket, so what does not fit runs past it."""
    scale = BAR_WIDTH / max(memory, on_gpu.need.at_least)
    cells: list[str] = []

    def fill_up_to(mib: float, style: BarStyle) -> None:
        while len(cells) < round(mib * scale):
            cells.append(style.mark)

    filled = 0.0
    for part, style in PART_STYLES.items():
        filled += on_gpu.need.mib[part]
        fill_up_to(filled, style)
    fill_up_to(min(on_gpu.claims or 0, memory), CLAIMED)
    fill_up_to(memory, FREE)
    end = round(memory * scale)
    return f"[{''.join(cells[:end])}]{''.join(cells[end:])}"


def _bar_caption(on_gpu: GpuEstimate, memory: int) -> str:
    caption = f"{on_gpu.need.at_least / 1024:.1f} of {gib(memory)}"
    if on_gpu.need.total is None:
        caption = f"at least {caption}"
    if on_gpu.budget and on_gpu.budget != memory:
        caption += f", in a share of {gib(on_gpu.budget)}"
    return caption


def _show_table(placements: list[Placement]) -> None:
    if not placements:
        output.echo("The inventory declares no GPU to try it on. `hostctl init HOST` writes one that does.")
        return
    rows = [HEADINGS, *(_row(placement) for placement in placements)]
    colours = [None, *(VERDICT_COLOURS.get(placement.verdict) for placement in placements)]
    widths = [max(len(output.plain(cell)) for cell in column) for column in zip(*rows, strict=True)]
    verdict_column = HEADINGS.index("VERDICT")
    # The last column, of what must stop, moves below its row where the window is too narrow.
    has_room = sum(width + 2 for width in widths[1:]) <= output.width()
    click.echo()
    for row, colour in zip(rows, colours, strict=True):
        cells = [output.plain(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        cells[verdict_column] = output.styled(cells[verdict_column], colour)
        if not has_room:
            cells.pop()
        output.echo(f"{cells[0] or ' '} {'  '.join(cells[1:])}")
        if not has_room and row is not HEADINGS and row[-1] != "-":
            output.echo(f"    must stop: {output.plain(row[-1])}")


def _row(placement: Placement) -> tuple[str, ...]:
    return (
        "*" if placement.is_own else "",
        placement.host,
        ",".join(gpu.name for gpu in placement.gpus),
        placement.verdict + "".join(f" ({note})" for note in placement.notes),
        _claims_cell(placement),
        _context_cell(placement.longest_context),
        ", ".join(placement.must_stop) or "-",
    )


def _claims_cell(placement: Placement) -> str:
    known = [mib for mib in placement.claims if mib is not None]
    if len(known) < len(placement.claims):
        return "unknown"
    text = " + ".join(f"{mib / 1024:.1f}" for mib in known) + " GiB"
    return text if placement.basis == PREDICTED else f"{text} ({placement.basis})"


def _context_cell(tokens: int | None) -> str:
    if tokens is None:
        return "unknown"
    return f"{tokens:,}" if tokens else "none"


def _show_list(heading: str, items: Sequence[str]) -> None:
    if not items:
        return
    click.echo(f"\n{heading}:")
    for item in items:
        output.echo(f"  - {output.plain(item)}", hang=2)
