"""What a host says of its last change, if whoever made it may not have heard."""

from hostctl.agent.protocol import Json
from hostctl.history.aftermath import aftermath
from hostctl.history.record_files import has_event
from hostctl.inventory.model.fleet import Fleet, Host


def is_collected(fleet: Fleet, host: str, observed: Json) -> bool:
    return not (fleet.wiki and observed["last_event"]) or has_event(fleet.wiki, host, observed["last_event"])


def news_of(fleet: Fleet, host: Host, observed: Json) -> list[str]:
    return aftermath(host, observed, collected=is_collected(fleet, host.name, observed))
