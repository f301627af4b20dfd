"""What a check says about a service."""

from hostctl.agent.frozen import frozen
from hostctl.engines.checks import ERROR, WARNING, EngineFinding
from hostctl.inventory.model.fleet import Service

__all__ = ["ERROR", "WARNING", "Finding", "about", "from_engine"]


@frozen
class Finding:
    code: str
    """One of FINDING_CODES, by which `ignore` silences it."""
    severity: str
    host: str
    service: str | None
    message: str
    fix: str

    @property
    def subject(self) -> str:
        return f"{self.host}/{self.service}" if self.service else self.host

    def __str__(self) -> str:
        return f"{self.subject}: {self.message}; {self.fix} [{self.code}]"


def about(service: Service, code: str, message: str, fix: str, severity: str = ERROR) -> Finding:
    """Return a finding about a service. It is only a warning if the service is not enabled."""
    return Finding(code, severity if service.enabled else WARNING, service.host, service.name, message, fix)


def from_engine(service: Service, code: str, found: EngineFinding) -> Finding:
    return about(service, code, found.message, found.fix, found.severity)
