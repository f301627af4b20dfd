"""Setting the hosts up, editing their inventory as an owner does, and fetching what they recorded."""

import json
import re
from pathlib import Path

import yaml
from pydantic import TypeAdapter

from tests.lab.project import llama_service
from tests.soak.fleet import (
    BROKEN,
    CARDS,
    CHAT_CARD,
    DRAIN_TIMEOUT_S,
    FIRST_VERSIONS,
    KEY,
    ON_DEMAND_CARD,
    PORT,
    Version,
    cards_on,
)
from tests.soak.record import CardSample, GatewaySample

MOUNT = "/mnt/models"
# The mount fails while this is missing, as that of a NAS does while the NAS is off.
NAS = "/srv/nas"
_SAMPLES = "/var/log/soak.jsonl"
_MOUNT_UNIT = f"""\
[Unit]
AssertPathExists={NAS}
[Mount]
What=/opt/lab/models
Where={MOUNT}
Type=none
Options=bind
[Install]
WantedBy=local-fs.target
"""
_RECORDER_UNIT = f"""\
[Service]
ExecStart=/usr/bin/python3 -BS /srv/recorder.py
StandardOutput=append:{_SAMPLES}
StandardError=journal
[Install]
WantedBy=multi-user.target
"""
_TRACEBACK = re.compile(r"^.*Traceback \(most recent call last\).*$", re.MULTILINE)


def set_up(hosts, project):
    for host in hosts:
        host.write("/srv/recorder.py", (Path(__file__).parent / "recorder.py").read_text())
        host.write("/etc/systemd/system/recorder.service", _RECORDER_UNIT)
        host.write("/etc/systemd/system/mnt-models.mount", _MOUNT_UNIT)
        host.run(f"mkdir -p {NAS} /var/log/journal; journalctl --flush")
        # The command of a loan runs as the SSH user, who must be able to open a Radeon.
        host.run("usermod --append --groups render ops")
        host.run("systemctl enable --now recorder.service mnt-models.mount")
    project.inventory(
        {host: _services(host.name) for host in hosts},
        hostctl_gateway={"listen": "0.0.0.0", "port": PORT, "api_keys": {"soak": KEY}},
        hostctl_mounts=[MOUNT],
        hostctl_models={"small": {"path": f"{MOUNT}/small.gguf"}},
    )
    project.hostctl("deploy", "--yes", timeout=600)


def _services(host):
    services = {}
    for card in cards_on(host):
        mib = CARDS[card].service_mib
        for name in CARDS[card].services:
            version = Version(host, name)
            service = llama_service(None, [card.partition(":")[2]], served_name=str(version), memory=f"{mib} MiB")
            service |= {"env": {"LAB_GPU_MIB": mib}, "watchdog": 10, "drain_timeout": DRAIN_TIMEOUT_S}
            service["args"] = {"ctx-size": 256, "parallel": 2, "threads": 1, "cache-ram": 0}
            if version not in FIRST_VERSIONS:
                service["state"] = "disabled"
            if card == CHAT_CARD:
                service["aliases"] = list(CARDS[card].names)
            if card == ON_DEMAND_CARD:
                service["start"] = "on-demand"
            if name == BROKEN:
                service["env"] = {"LAB_GPU_MIB": 2 * mib}
            services[name] = service
    return services


def declared_version(project, host, service):
    variables = yaml.safe_load(project.read(f"inventory/host_vars/{host}.yml"))
    return Version.parse(variables["hostctl_services"][service]["served_name"])


def declare(project, host, versions):
    """Edit a host's file so that it enables just those of these versions that are its own."""
    path = f"inventory/host_vars/{host}.yml"
    variables = yaml.safe_load(project.read(path))
    enabled = {version.service: version for version in versions if version.host == host}
    for name, service in variables["hostctl_services"].items():
        service["state"] = "disabled"
        if name in enabled:
            service |= {"state": "enabled", "served_name": str(enabled[name])}
    project.write(path, variables)


def collect(host, record, folder):
    """Add a host's samples to the record, and keep its journal and hostctl's state in the folder."""
    for line in host.output(f"cat {_SAMPLES}").splitlines():
        sample = {"host": host.name, **json.loads(line)}
        if "holders" in sample:
            record.cards.append(TypeAdapter(CardSample).validate_python(sample))
        else:
            record.gateways.append(GatewaySample(**sample))
    journal = host.output("journalctl --merge --utc -o short-iso-precise")
    (folder / f"{host.name}.journal").write_text(journal)
    record.crashes += _TRACEBACK.findall(journal)
    files = "find /var/lib/hostctl /run/hostctl -type f -name '*.json*' -exec tail -v -n +1 {} +"
    connections = "ss -tnpo; ls -l /proc/$(systemctl show -P MainPID hostctl-gateway)/fd"
    (folder / f"{host.name}.state").write_text(host.output(f"{files}; {connections}", check=False))
