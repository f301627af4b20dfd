"""The notes Fleet and Timeline."""

from hostctl.history.wiki import benchmarks, event_table, layout, mermaid
from hostctl.history.wiki.context import Site
from hostctl.history.wiki.host_page import gpu_names, past_table
from hostctl.history.wiki.markdown import cell, code, paragraphs, section, table, text
from hostctl.history.wiki.timeline import Key

LATEST_EVENTS = 200


def fleet(site: Site) -> str:
    present = [key for key in site.services if not site.is_past(key)]
    active = [key for key in present if site.wanted(key) == "enabled" or site.story.life(key).running]
    idle = [key for key in present if site.wanted(key) != "enabled" and not site.story.life(key).running]
    heads = ("Service", "Host", "GPUs", "Model", "URL", "Wanted", "Recorded (UTC)")
    dashed = any(not site.story.life(key).running for key in active)
    legend = "Dashed: enabled in the inventory, but not recorded as running." * dashed
    if len(active) > mermaid.MOST_SERVICES:
        legend += f" The picture has room for {mermaid.MOST_SERVICES} of the {len(active)} services."
    return paragraphs(
        "*Wanted* is what the inventory says, and *recorded* is what the hosts have reported to the "
        f"{site.link(layout.TIMELINE, 'Timeline')}. For this very moment, run `hostctl status`.",
        section(2, "What runs where", table(heads, (_row(site, key) for key in active)) or "Nothing is enabled."),
        section(2, "Picture", mermaid.picture(site), legend.strip()),
        section(2, "Hosts", table(("Host", "GPU", "What holds it"), _gpu_rows(site))),
        section(2, "Benchmarks", benchmarks.of_fleet(site)),
        section(2, "Disabled", table(heads[:4], (_row(site, key)[:4] for key in idle))),
        section(2, "Retired", past_table(site, [key for key in site.services if site.is_past(key)], with_host=True)),
    )


def _row(site: Site, key: Key) -> tuple[str, ...]:
    service, url = site.service(key), site.url(key)
    return (
        cell(site.service_link(key)),
        cell(site.host_link(key.host)),
        gpu_names(site, key),
        text(service.model.name) if service and service.model else "",
        code(url) if url else "",
        site.wanted(key),
        site.recorded_since(key),
    )


def _gpu_rows(site: Site) -> list[tuple[str, str, str]]:
    rows = []
    for name in site.hosts:
        host, link = site.fleet.hosts.get(name), cell(site.host_link(name))
        gpus = [(link, text(gpu), cell(site.on_gpu(name, gpu))) for gpu in (host.gpus if host else ())]
        rows += gpus or [(link, "none" if host else "no longer in the inventory", "")]
    return rows


def timeline(site: Site) -> str:
    chart = mermaid.gantt(site)
    legend = (
        "Times are in UTC. A bar runs from a recorded start to a recorded stop; a highlighted one had not ended at "
        "the last event. Red is a GPU kept free with `free-gpu`, and a diamond is a note."
    )
    if len(site.story.closed) > mermaid.MOST_BARS:
        legend += f" Only the last {mermaid.MOST_BARS} ended bars are drawn."
    return paragraphs(
        f"What happened in the {site.link(layout.FLEET, 'Fleet')}, and why. A *note* is what someone wrote down with "
        "`hostctl note`; everything else is something that hostctl did or tried.",
        section(2, "Who held which GPU", paragraphs(chart, legend) if chart else "No start on a GPU is recorded yet."),
        section(2, "Events", event_table.latest(site, site.story.events, LATEST_EVENTS)),
    )
