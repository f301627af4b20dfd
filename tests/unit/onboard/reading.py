from hostctl.inventory.model.fleet import Gpu
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.names import service_name
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.imported import ImportContext
from hostctl.onboard.parsers.source import import_text

TWO_CARDS = {
    "left": Gpu(name="left", vendor="nvidia", pci="0000:01:00.0", uuid="GPU-aaaa"),
    "right": Gpu(name="right", vendor="nvidia", pci="0000:02:00.0", uuid="GPU-bbbb"),
}


def read(text, *, files=None, environ=None, path=None, extras=()):
    context = ImportContext((files or {}).get, {"HOME": "/home/me", "USER": "me", **(environ or {})}, "/here")
    return import_text(text, context, path, extras)


def drafted(text, held=None, **source):
    (found,) = read(text, **source).services
    return found, draft_entry(found, service_name(found), ImportContext(), HostCards(TWO_CARDS, held))


def stated(text, **source):
    """The one service of the text, as --json gives it."""
    return report.public_json(*drafted(text, **source))


def warns(document, *words):
    return any(all(word in warning for word in words) for warning in document["warnings"])
