"""What a check says about a service."""

from dataclasses import dataclass

from hostctl.inventory.model.fleet import Service

ERROR, WARNING = "error", "warning"


@dataclass(frozen=True)
class Finding:
    code: str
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
    """A service that is not enabled gets warnings only."""
    return Finding(code, severity if service.enabled else WARNING, service.host, service.name, message, fix)
