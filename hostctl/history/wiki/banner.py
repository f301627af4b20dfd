"""The warning on top of a retired service's note."""

from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.markdown import facts, paragraphs, text
from hostctl.history.wiki.timeline import ServiceKey

NOTES_SHOWN = 3


def is_retired(context: WikiContext, key: ServiceKey) -> bool:
    service = context.service(key)
    if service:
        return service.state == "retired"
    return context.history(key).retirement is not None


def body(context: WikiContext, key: ServiceKey) -> str:
    history = context.history(key)
    rows: list[tuple[str, str | None]] = [("Why", text(context.reason(key) or ""))]
    if history.retirement is None:
        # A retirement that hostctl did not see is dated by what people wrote down.
        notes = [event for event in history.events if event.action == "note"]
        rows += [(f"Note, {note.day}", text(note.reason or "")) for note in notes[-NOTES_SHOWN:]]
    rows.append(("Successor", context.successor_link(key)))
    rows += [(f"On {text(gpu)} now", context.on_gpu(key.host, gpu)) for gpu in context.gpus(key)]
    callout = "[!warning]\n" + paragraphs(_headline(context, key), facts(rows))
    return "\n".join(f"> {line}".rstrip() for line in callout.split("\n"))


def _headline(context: WikiContext, key: ServiceKey) -> str:
    history = context.history(key)
    subject = f"{text(key.name)} on {context.host_link(key.host)}"
    if history.running:
        return (
            f"**Being retired.** The inventory retires {subject}, but the record shows it still running. "
            "`hostctl deploy` stops it."
        )
    when = f" on {history.retirement.day}" if history.retirement else ""
    return f"**RETIRED{when}:** {subject}. What this note says of it is history."
