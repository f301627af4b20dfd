"""Secrets that are written where any user of the host could read them."""

from collections.abc import Iterator

from hostctl.agent.redact import secrets_in_command, secrets_in_urls
from hostctl.check.rules.findings import Finding, about
from hostctl.engines import engine_of
from hostctl.inventory.model.fleet import Fleet, Service

EXPOSED_SECRET = "exposed-secret"
_ARGUMENT_FIX = "move it to secret_env, and write {secret: NAME} in its place"
_VARIABLE_FIX = "move it to secret_env"


def exposed_secrets(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report each key that holds a secret, and never the secret itself."""
    for place, fix in _places_with_a_secret(service):
        yield about(service, EXPOSED_SECRET, f"{place} seems to hold a secret, and any user can read a unit", fix)


def has_literal_secret(service: Service) -> bool:
    """Whether it has such a secret, even if its state or its `ignore` keeps that from being a finding."""
    return any(_places_with_a_secret(service))


def _places_with_a_secret(service: Service) -> Iterator[tuple[str, str]]:
    if secrets_in_command(engine_of(service).flags.words(service.args)):
        yield "args", _ARGUMENT_FIX
    if service.container and secrets_in_command(service.container.run_args):
        yield "container.run_args", _VARIABLE_FIX
    runtime_env = service.runtime.env if service.runtime else {}
    for name, value in (runtime_env | service.env).items():
        if secrets_in_urls(value):
            yield f"the URL in {name}", _VARIABLE_FIX
