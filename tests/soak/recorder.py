"""Runs on each host. It prints who holds the cards whenever that changes, and the gateway's size every few seconds."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

DRIVER = Path("/run/gpu-sim/state.json")
LOOK_S = 0.1
GATEWAY_S = 3


def describe_holder(pci, pid):
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    groups = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    unit = next(line for line in groups if line.startswith("0::")).rpartition("/")[2]
    served_name = words[words.index("--alias") + 1] if "--alias" in words else ""
    return {"pci": pci, "pid": pid, "unit": unit, "served_name": served_name}


def read_holders():
    holders = []
    for card in json.loads(DRIVER.read_text())["cards"]:
        for client in card["clients"]:
            with suppress(OSError):
                holders.append(describe_holder(card["pci"], client["pid"]))
    return holders


def gateway_pid():
    show = ["systemctl", "show", "-P", "MainPID", "hostctl-gateway"]
    return subprocess.run(show, text=True, capture_output=True).stdout.strip() or "0"


def measure(pid):
    folder = Path("/proc", pid)
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    started = (folder / "stat").read_text().split()[21]
    memory_kib = int(status["RssAnon"].split()[0]) + int(status["VmSwap"].split()[0])
    return {"process": f"{pid}@{started}", "memory_kib": memory_kib, "open_files": len(list((folder / "fd").iterdir()))}


def main():
    seen = None
    pid = "0"
    measured_at = 0
    while True:
        now = time.time()
        changed_at = DRIVER.stat().st_mtime_ns
        if changed_at != seen:
            seen = changed_at
            print(json.dumps({"at": now, "holders": read_holders()}), flush=True)
        if now - measured_at >= GATEWAY_S:
            measured_at = now
            try:
                print(json.dumps({"at": now, **measure(pid)}), flush=True)
            except (OSError, KeyError):
                pid = gateway_pid()
        time.sleep(LOOK_S)


if __name__ == "__main__":
    main()
