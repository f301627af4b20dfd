"""A host as it is named to `init`, which is as ssh takes it."""

import ipaddress
import re
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.errors import InvalidInput

_TARGET = re.compile(
    r"""
    (?:ssh://)?
    (?:(?P<user>[^\s/:-][^\s/:]*)@)?
    (?:
        (?P<bare_ipv6>[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*)
        | (?P<host>\w[\w.-]*|\[[0-9a-fA-F:]+\]) (?::(?P<port>\d{1,5}))? /?
    )
    """,
    re.VERBOSE,
)


@frozen
class SshTarget:
    name: str
    user: str | None = None
    port: int | None = None
    is_local: bool = False
    """It is this machine, without ssh. Only a bare `localhost` means that."""

    @classmethod
    def parse(cls, text: str) -> "SshTarget":
        match = _TARGET.fullmatch(text)
        if not match:
            raise InvalidInput(f"{text} is no host; write it as for ssh: name, user@name or ssh://user@name:port")
        port = int(match["port"]) if match["port"] else None
        return cls(match["bare_ipv6"] or match["host"].strip("[]"), match["user"], port, is_local=text == "localhost")

    @property
    def is_address(self) -> bool:
        try:
            ipaddress.ip_address(self.name)
        except ValueError:
            return False
        return True

    def ansible_variables(self) -> dict[str, Any]:
        if self.is_local:
            return {"ansible_connection": "local"}
        address = self.name if self.is_address else None
        variables = {"ansible_host": address, "ansible_user": self.user, "ansible_port": self.port}
        return {name: value for name, value in variables.items() if value}
