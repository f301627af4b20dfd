"""The two ways in which Docker gives a container NVIDIA's cards.

With CDI, systemd knows of the devices. With `--gpus`, a hook adds them behind its back, and the next
`systemctl daemon-reload` takes them away again.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.system.programs import run_program

_TIMEOUT_S = 20
_NVIDIA_KIND = re.compile(r"""kind["']?\s*:\s*["']?nvidia\.com/gpu["']?\s*(,|}|$)""", re.MULTILINE)
_HOST_PATH = re.compile(r"""hostPath["']?\s*:\s*["']?([^\s"',}]+)""")


def can_use_cdi() -> bool:
    """Whether Docker reads CDI specifications, and has one for NVIDIA's cards whose files are all there.

    One that was written before the driver was upgraded names libraries that are gone, and no container starts with it.
    """
    with suppress(AgentError, OSError, ValueError):
        # Of the folders that have one, the last wins.
        for folder in reversed(json.loads(_ask_docker("info", "--format", "{{json .CDISpecDirs}}")) or []):
            for file in sorted([*Path(folder).glob("*.json"), *Path(folder).glob("*.yaml")]):
                text = file.read_text()
                if _NVIDIA_KIND.search(text):
                    return all(Path(path).exists() for path in _HOST_PATH.findall(text))
    return False


def containers_at_risk() -> list[str]:
    """Return the running containers, other than hostctl's, that a reload of systemd may cut off from their cards."""
    names = []
    with suppress(AgentError, ValueError):
        ids = _ask_docker("ps", "--quiet").split()
        containers = json.loads(_ask_docker("container", "inspect", *ids)) if ids else []
        for container in containers:
            settings = container["HostConfig"]
            requests = [request for request in settings.get("DeviceRequests") or [] if request["Driver"] != "cdi"]
            uses_hook = bool(requests) or settings.get("Runtime") == "nvidia"
            has_devices = settings.get("Privileged") or "/dev/nvidiactl" in json.dumps(settings.get("Devices"))
            if uses_hook and not has_devices and "hostctl.unit" not in (container["Config"].get("Labels") or {}):
                names.append(container["Name"].lstrip("/"))
        if names and _ask_docker("info", "--format", "{{.CgroupDriver}}").strip() != "systemd":
            return []
    return sorted(names)


def _ask_docker(*words: str) -> str:
    return run_program(["docker", *words], timeout=_TIMEOUT_S).stdout
