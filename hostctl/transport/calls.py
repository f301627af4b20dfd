"""Typed calls for a command that asks each host only once or twice. See `Transport` for their arguments."""

from hostctl.transport.ssh import SshTransport

_transport = SshTransport()
ask = _transport.ask
ask_all = _transport.ask_all
