"""Where an imported service listens: its keys `port` and `listen`."""

from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import all_recognisers, recogniser_named
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.names import program_name
from hostctl.onboard.parsers.argv import stated_port
from hostctl.onboard.parsers.container import engine_mapping, has_own_network, host_port
from hostctl.onboard.parsers.imported import ImportedService


def add_endpoint(service: ImportedService, draft: Draft, *, address: str | None, port_text: str | None = None) -> None:
    """Put the port and the address into the draft.

    `address` and `port_text` are what the engine is told, which may be a value that the source leaves open.
    """
    recogniser = recogniser_named(service.engine)
    if recogniser.spans_hosts(service.args or ()):
        draft.guesses.append("it is one rank of a model on several hosts: `pipeline` starts and proves them together")
    if recogniser.is_headless(service.args or ()):
        return
    port = host_port(service) or stated_port(service) or port_text
    if port is None:
        port = recogniser.usual_port(program_name(service))
        if port:
            draft.port_doubt = f"the source states no port, so it gets the engine's usual {port}"
            draft.warnings.append(draft.port_doubt)
    if port:
        draft.service["port"] = port
    listen = _address_on_host(service, address or recogniser.default_address)
    if listen and listen not in ("127.0.0.1", "localhost"):
        draft.service["listen"] = listen.strip("[]")


def stated_address(service: ImportedService) -> str | None:
    """Return the address that a `command` is told to listen on."""
    if address := flag_value(service.args or (), "--host"):
        return address
    # A command that is kept as it stands may run any engine, so the variables of all are looked for.
    for recogniser in (recogniser_named(service.engine), *all_recognisers().values()):
        if address := recogniser.address_in(service.env):
            return address
    return None


def _address_on_host(service: ImportedService, engine_address: str | None) -> str | None:
    if mapping := engine_mapping(service):
        return mapping.address or "0.0.0.0"
    return None if has_own_network(service) else engine_address
