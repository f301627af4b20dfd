"""Keeping other sites' pages out. A browser reaches loopback for any page, and adds the password that it remembers."""

import ipaddress

from aiohttp import web

from hostctl.agent.gateway.proxy import FORWARDED_HEADER
from hostctl.agent.gateway.refusals import HttpRefusal
from hostctl.agent.messages.gateway import GatewayConfig

# Nobody can register a name that ends like this. Containers know their host as host.docker.internal, or the like.
_LOCAL_ENDINGS = (".localhost", ".localdomain", ".local", ".internal")


def refuse_other_sites(request: web.BaseRequest, config: GatewayConfig) -> None:
    """Raise a 403 for a request that another site's page may have had a browser send."""
    if not config.keys and not config.settings.is_open:
        _check_host(request.headers.get("Host", ""))
    if _is_from_another_site(request) and not _needed_a_preflight(request):
        advice = "A program can send its key, or any word if the gateway has none, as `Authorization: Bearer KEY`"
        raise HttpRefusal(403, "cross_origin", f"The gateway takes no requests from another site's page. {advice}.")


def _check_host(host: str) -> None:
    """A site can point its own name at loopback, and its page then passes for one of the gateway's."""
    name = host.partition(":")[0].lower()
    is_ipv6 = host.startswith("[")
    if is_ipv6 or "." not in name or name.endswith(_LOCAL_ENDINGS):
        return
    try:
        ipaddress.ip_address(name)
    except ValueError:
        problem = f"This gateway has no keys, so it answers to localhost and not to {name!r}"
        advice = "Give hostctl_gateway api_keys, or `open: true`"
        raise HttpRefusal(403, "unknown_host", f"{problem}. {advice}.") from None


def _is_from_another_site(request: web.BaseRequest) -> bool:
    headers = request.headers
    # A browser sends this only over HTTPS and to loopback. It holds even behind a proxy that changes Host.
    site = headers.get("Sec-Fetch-Site")
    if site:
        follows_a_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        return site not in ("same-origin", "none") and not follows_a_link
    origin = headers.get("Origin")
    if origin is None:
        return False
    return origin.partition("://")[2].lower() != headers.get("Host", "").lower()


def _needed_a_preflight(request: web.BaseRequest) -> bool:
    """Another site's page cannot add these headers, since the preflight that asks for leave is refused."""
    headers = request.headers
    has_token = headers.get("Authorization", "").lower().startswith("bearer")
    return has_token or "x-api-key" in headers or FORWARDED_HEADER in headers
