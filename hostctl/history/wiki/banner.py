"""The warning on top of a retired service's note."""

from hostctl.history.wiki.context import Site
from hostctl.history.wiki.markdown import facts, text
from hostctl.history.wiki.timeline import Key

NOTES_SHOWN = 3


def is_retired(site: Site, key: Key) -> bool:
    service = site.service(key)
    return service.state == "retired" if service else site.story.life(key).retirement is not None


def body(site: Site, key: Key) -> str:
    life = site.story.life(key)
    subject = f"{text(key.name)} on {site.host_link(key.host)}"
    if life.running:
        headline = f"**Being retired.** The inventory retires {subject}, but the record shows it still running. "
        headline += "`hostctl deploy` stops it."
    else:
        headline = f"**RETIRED{f' on {life.retirement.day}' if life.retirement else ''}:** {subject}. "
        headline += "What this note says of it is history."
    # A retirement that hostctl did not see is dated by what people wrote down.
    notes = [] if life.retirement else [event for event in life.events if event.action == "note"][-NOTES_SHOWN:]
    details = facts(
        [
            ("Why", text(site.reason(key) or "")),
            *((f"Note, {note.day}", text(note.reason or "")) for note in notes),
            ("Successor", site.successor_link(key)),
            *((f"On {text(gpu)} now", site.on_gpu(key.host, gpu)) for gpu in site.gpus(key)),
        ]
    )
    lines = ["[!warning]", headline, *(["", *details.split("\n")] if details else [])]
    return "\n".join(f"> {line}".rstrip() for line in lines)
