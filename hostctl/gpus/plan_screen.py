"""The text of the plans that `free-gpu` and `restore-gpu` show before they act."""

import textwrap

from hostctl.agent.messages.freeing import FreePlan, FreeRequest, RestorePlan
from hostctl.agent.messages.holds import Workload
from hostctl.gpus.wording import describe_hold, format_size
from hostctl.output import describe_duration, plain, styled

_VERB_WIDTH = 6
_MARGIN = _VERB_WIDTH + 3
_NARROWEST_TEXT = 20


def render_free_plan(host: str, request: FreeRequest, plan: FreePlan, width: int) -> str:
    lines = [styled(host, bold=True)]
    for workload in plan.stop:
        lines.append(_step("stop", _describe_stop(workload), width, "yellow"))
    for process in plan.kill:
        lines.append(_step("kill", process.label, width, "red"))
    for process in plan.leave:
        lines.append(_step("leave", process.label, width))
    for gpu, hold in plan.holds.items():
        text = gpu
        if request.for_command:
            text += " until the command ends"
        elif request.loan_s is not None:
            text += f" for {describe_duration(request.loan_s)}, and then until it is free"
        elif hold and hold.loan:
            text += " until restore-gpu"
        if hold:
            text += f" (already {describe_hold(hold)})"
        lines.append(_step("lend" if request.is_loan else "hold", text, width, "cyan"))
    return "\n".join(lines)


def render_restore_plan(host: str, plan: RestorePlan, width: int) -> str:
    """Return the plan without the containers that units run, since each one's unit stands for it."""
    lines = [styled(host, bold=True)]
    for hold in plan.holds:
        lines.append(_step("end", f"the hold on {hold.gpu} ({describe_hold(hold)})", width, "cyan"))
    for workload in plan.start:
        if not workload.run_by:
            lines.append(_step("start", workload.label, width, "green"))
    for workload, reason in plan.leave:
        if not workload.run_by:
            lines.append(_step("leave", f"{workload.label} stopped ({reason})", width))
    return "\n".join(lines)


def _describe_stop(workload: Workload) -> str:
    remarks = [f"{format_size(mib)} on {gpu}" for gpu, mib in workload.memory_mib.items() if mib]
    if workload.run_by:
        remarks.append(f"run by {workload.run_by}")
    if workload.follows:
        remarks.append(f"it goes with {workload.follows}")
    if not workload.lasting:
        remarks.append("stopping destroys it, so restore-gpu cannot bring it back")
    if remarks:
        return f"{workload.label} ({'; '.join(remarks)})"
    return workload.label


def _step(verb: str, text: str, width: int, colour: str | None = None) -> str:
    lines = textwrap.wrap(plain(text), max(width - _MARGIN, _NARROWEST_TEXT), break_on_hyphens=False)
    line_break = "\n" + " " * _MARGIN
    return f"  {styled(verb.ljust(_VERB_WIDTH), colour)} {line_break.join(lines)}"
