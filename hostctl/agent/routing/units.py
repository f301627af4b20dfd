"""The units of the gateway and of its root helper."""

import sys

from hostctl.agent.messages.gateway import GATEWAY_USER, GatewaySettings
from hostctl.agent.routing.paths import GATEWAY_SOCKET, GATEWAY_UNIT, HELPER_SOCKET, HELPER_UNIT, GatewayPaths
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.unit_files import marked

_GATEWAY_SOCKET = """\
[Unit]
Description=hostctl: the gateway's port

[Socket]
ListenStream={address}
BindIPv6Only=both
FreeBind=yes
NoDelay=yes
TriggerLimitIntervalSec=0

[Install]
WantedBy=sockets.target
"""
_GATEWAY = """\
[Unit]
Description=hostctl: the gateway
Requires={gateway_socket}
Wants={helper_socket}
After={gateway_socket} {helper_socket}
StartLimitIntervalSec=0

[Service]
Type=notify
# On a reload, a new process takes over while the old one finishes its requests.
NotifyAccess=all
ExecStartPre=+{python} -I {agent} routes
ExecStart={python} -I -S {gateway}
ExecReload=/bin/sh -c 'kill -HUP $MAINPID'
Restart=always
RestartSec=200ms
TimeoutStopSec=60
User={user}
CacheDirectory={user}
CacheDirectoryMode=0700
LimitNOFILE=8192
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ReadWritePaths=-{run}
ProtectHome=read-only
PrivateTmp=yes

[Install]
WantedBy=multi-user.target
"""
_HELPER_SOCKET = """\
[Unit]
Description=hostctl: where the gateway asks for a service to be woken or idled

[Socket]
ListenStream={socket}
SocketGroup={user}
SocketMode=0660
Accept=yes
TriggerLimitIntervalSec=0

[Install]
WantedBy=sockets.target
"""
_HELPER = """\
[Unit]
Description=hostctl: wake or idle a service for the gateway
CollectMode=inactive-or-failed

[Service]
ExecStart={python} -I {agent} helper
StandardInput=socket
StandardOutput=socket
StandardError=journal
"""


def unit_texts(paths: Paths, settings: GatewaySettings) -> dict[str, str]:
    """Return the text of each unit, by its name."""
    files = GatewayPaths(paths)
    listen = f"[{settings.listen}]" if ":" in settings.listen else settings.listen
    values = {
        "address": f"{listen}:{settings.port}",
        "agent": paths.agent_link,
        "gateway": files.link,
        "gateway_socket": GATEWAY_SOCKET,
        "helper_socket": HELPER_SOCKET,
        "python": sys.executable,
        "run": paths.run,
        "socket": files.helper_socket,
        "user": GATEWAY_USER,
    }
    templates = {
        GATEWAY_SOCKET: _GATEWAY_SOCKET,
        GATEWAY_UNIT: _GATEWAY,
        HELPER_SOCKET: _HELPER_SOCKET,
        HELPER_UNIT: _HELPER,
    }
    return {name: marked(template.format(**values)) for name, template in templates.items()}
