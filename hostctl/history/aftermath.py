"""What to tell the next operator about a change whose end its own operator may not have seen."""

from collections.abc import Iterator

from hostctl.agent.protocol import Json
from hostctl.agent.state.lock import describe_change
from hostctl.agent.transaction.journal import DONE, FAILED, ROLLED_BACK
from hostctl.inventory.model.fleet import Host

_ENDINGS = {DONE: "went through", ROLLED_BACK: "was rolled back", FAILED: "FAILED, AND SO DID ITS ROLLBACK"}


def aftermath(host: Host, observed: Json, *, collected: bool) -> list[str]:
    """`observed` has `under_way`, `last_change` and `services`. `collected` says whether the wiki has heard of it."""
    if change := observed["under_way"]:
        state = "was cut off, and the next change ends it first" if change["cut_off"] else "is under way"
        return [f"{describe_change(change)} {state}"]
    if not (change := observed["last_change"]):
        return []
    lines = [] if change["outcome"] == DONE else list(_lines_to_change(host, change))
    wanted = [name for name, (before, _) in change["states"].items() if before == "enabled"]
    stranded = change["outcome"] == FAILED and any(
        observed["services"].get(name, {}).get("actual") != "ready" for name in wanted
    )
    if collected and not lines and not stranded:
        return []
    cause = f": {change['error'].splitlines()[0].removesuffix(' Its last lines:')}" if change["error"] else ""
    return [f"{describe_change(change)} {_ENDINGS[change['outcome']]}{cause}", *lines]


def _lines_to_change(host: Host, change: Json) -> Iterator[str]:
    for name, (before, tried) in change["states"].items():
        service = host.services.get(name)
        if service and service.state == tried != before:
            where = service.where("state") or "the inventory"
            yield f"{where} still says that {name} is {tried}. Set state: {before} there, or a deploy tries it again"
