"""What `status` says of the user's templates. Jinja is slow to import, so it is loaded only if there are any."""

from collections.abc import Mapping

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Host


def template_remarks(host: Host, deployed: Mapping[str, str | None]) -> dict[str, str]:
    """Return a remark for each enabled service whose template has changed since it was deployed, or is broken.

    `deployed` has the `template_digest` of each record on the host, by service.
    """
    templates = None
    if host.templates and any(host.templates.glob("*.service.j2")):
        from hostctl.deploy.units.templates import Templates

        templates = Templates(host.templates)
    remarks = {}
    for service in host.services.values():
        if not (service.managed and service.enabled and service.name in deployed):
            continue
        try:
            digest = templates.digest(service) if templates else None
        except InvalidInput as error:
            remarks[service.name] = f"its template is broken: {error}"
            continue
        if digest != deployed[service.name]:
            remarks[service.name] = "its template has changed. Run `hostctl deploy`"
    return remarks
