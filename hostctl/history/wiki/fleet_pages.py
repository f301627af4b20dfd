"""The notes Fleet and Timeline."""

from hostctl.history.wiki import benchmarks, event_table, layout, mermaid
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.fleet_table import active_table, disabled_table
from hostctl.history.wiki.host_page import past_table
from hostctl.history.wiki.markdown import cell, folded, paragraphs, section, table, text

LATEST_EVENTS = 100


def fleet(context: WikiContext) -> str:
    past = [key for key in context.services if context.is_past(key)]
    present = [key for key in context.services if not context.is_past(key)]
    active = [key for key in present if context.wanted(key) == "enabled" or context.history(key).running]
    idle = [key for key in present if context.wanted(key) != "enabled" and not context.history(key).running]
    legend = []
    if any(not context.is_available(key) for key in active):
        legend.append("Dashed: enabled in the inventory, but not recorded as running.")
    if len(active) > mermaid.MOST_SERVICES:
        legend.append(f"The picture has room for {mermaid.MOST_SERVICES} of the {len(active)} services.")
    return paragraphs(
        "The settings are the inventory's, and *recorded* is what the hosts have reported to the "
        f"{context.link(layout.TIMELINE, 'Timeline')}. For this very moment, run `hostctl status`.",
        section(2, "What runs where", active_table(context, active) or "Nothing is enabled."),
        section(2, "Picture", mermaid.picture(context), " ".join(legend)),
        section(2, "Hosts", table(("Host", "GPU", "What holds it"), _gpu_rows(context))),
        section(2, "Benchmarks", benchmarks.fleet_table(context)),
        section(2, "Disabled", folded(f"Ready to switch to ({len(idle)})", disabled_table(context, idle))),
        section(2, "Retired", past_table(context, past, with_host=True)),
    )


def _gpu_rows(context: WikiContext) -> list[tuple[str, str, str]]:
    rows = []
    for name in context.hosts:
        host = context.fleet.hosts.get(name)
        link = cell(context.host_link(name))
        if host is None:
            rows.append((link, "no longer in the inventory", ""))
        elif not host.gpus:
            rows.append((link, "none", ""))
        else:
            rows += [(link, text(gpu), cell(context.on_gpu(name, gpu))) for gpu in host.gpus]
    return rows


def timeline(context: WikiContext) -> str:
    chart = mermaid.gantt(context)
    legend = (
        f"Times are in {context.fleet.timezone}. A bar runs from a recorded start to a recorded stop; a highlighted "
        "one had not ended at the last event. Red is a GPU kept free with `free-gpu`, and a diamond is a note."
    )
    if len(context.timeline.ended_spans) > mermaid.MOST_BARS:
        legend += f" Only the last {mermaid.MOST_BARS} ended bars are drawn."
    return paragraphs(
        f"What happened in the {context.link(layout.FLEET, 'Fleet')}, and why. A *note* is what someone wrote down "
        "with `hostctl note`; everything else is something that hostctl did or tried.",
        section(2, "Who held which GPU", paragraphs(chart, legend) if chart else "No start on a GPU is recorded yet."),
        section(2, "Events", event_table.latest(context, context.timeline.events, LATEST_EVENTS)),
    )
