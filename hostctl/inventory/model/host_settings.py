"""A host's variables that are no table: how it is reached, its single settings, and its gateway."""

import ipaddress
import re
from dataclasses import field
from typing import Annotated

from hostctl.agent.frozen import frozen
from hostctl.inventory.model import values
from hostctl.inventory.model.values import (
    STRING,
    HostPath,
    Line,
    Parsed,
    Secret,
    SecretText,
    Strict,
    matching,
    one_of,
    whole_number,
)

FORMAT_VERSION = 1


@frozen(kw_only=True)
class Connection:
    """How Ansible would reach the host. Passwords are set only where the inventory was read with its secrets."""

    address: str
    kind: str = "ssh"
    port: int | None = None
    user: str | None = None
    key_file: str | None = None
    ssh_executable: str = "ssh"
    ssh_args: tuple[str, ...] = ()
    host_key_checking: bool = True
    timeout: int = 10
    python: str | None = None
    password: Secret | None = None
    become_method: str = "sudo"
    become_password: Secret | None = None


@frozen(kw_only=True)
class Notify(Strict):
    """Where a host says that a service is down, or back: exactly one of url and command."""

    url: SecretText | None = None
    """Each message is posted to it."""
    command: tuple[SecretText, ...] = ()
    """A program and its arguments. It runs as root, with the message on stdin."""
    format: Annotated[str, one_of("text", "json")] = "text"

    def __post_init__(self) -> None:
        if (self.url is None) == (not self.command):
            raise ValueError("give it exactly one of url and command")
        if self.url and self.url.value and not re.fullmatch(r"https?://[!-~]+", self.url.value, re.IGNORECASE):
            raise ValueError("its url must be like https://ntfy.example/homelab, in ASCII and with no spaces")


@frozen(kw_only=True)
class HostSettings(Strict):
    """The variables of a host that are single values. Each is written with hostctl_ before it."""

    version: Annotated[int, whole_number(1, 10**6)] = FORMAT_VERSION
    """The version of the inventory's format."""
    wiki: Line = "docs/wiki"
    """Relative to the inventory's folder, or to its parent if that is named inventory."""
    timezone: Annotated[str, Parsed(values.time_zone, STRING)] | None = None
    """The zone of the wiki's times, like Europe/Berlin. The default is UTC."""
    hf_home: HostPath | None = None
    """The Hugging Face cache that downloads go into."""
    hf_endpoint: Annotated[str, matching(r"https?://[^\s/@]+(/\S*)?", "an address, like https://hub.lan")] | None = None
    """A mirror of the Hugging Face hub."""
    hf_token: SecretText | None = None
    mounts: tuple[HostPath, ...] = ()
    """Nothing is downloaded or started while one of these is not mounted."""
    notify: Notify | None = None


@frozen(kw_only=True)
class Gateway(Strict):
    """One address for the fleet's models. Each host that has this variable runs a gateway."""

    port: Annotated[int, whole_number(1, 65535)] = 4000
    listen: Annotated[str, Parsed(values.address, STRING)] = "127.0.0.1"
    """Beyond loopback it needs api_keys, or open: true."""
    api_keys: dict[Line, SecretText] = field(default_factory=dict)
    """By a name of your choice, which the metrics show."""
    open: bool = False
    """Whether other machines may use it without a key."""
    address: Annotated[str, matching(r"[\w.-]+|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,}", "a host, with no port")] | None = (
        None
    )
    """Where other gateways reach this one, if not at ansible_host."""

    @property
    def is_on_loopback(self) -> bool:
        return ipaddress.ip_address(self.listen).is_loopback
