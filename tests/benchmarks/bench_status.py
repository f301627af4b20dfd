"""`hostctl status` beside Ansible's ping on three lab hosts, and on a real GPU beside gpustat and nvitop.

A host whose Python differs from the controller's, as with LAB_SUITE=trixie, compiles the agent itself until a deploy
has installed that version.
"""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.harness import Figure, lab_and_project, medians, peak_rss_mb, ratio, scratch_project
from tests.lab.lab import EXAMPLE_FLEET
from tests.lab.project import llama_service

MONITORS = {"gpustat": [], "nvitop": ["-1"]}
# Stands in for the host's Python, and notes the peak of each probe that it runs.
MEASURING_PYTHON = """#!/usr/bin/python3 -IS
import os, sys
if not (probe := os.fork()):
    os.execv("/usr/bin/python3", ["python3", *sys.argv[1:]])
print(os.wait4(probe, 0)[2].ru_maxrss, file=open("/run/probe-kib", "w"), flush=True)
"""


def measure():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed hostctl has its bytecode, as Ansible has.
    yield from beside_gpu_monitors()
    with lab_and_project() as (lab, project), tempfile.TemporaryDirectory() as sockets:
        hosts = lab.boot(*EXAMPLE_FLEET)
        project.write("ansible.cfg", "[defaults]\ninventory = inventory\n[connection]\npipelining = true\n")
        project.env["ANSIBLE_SSH_CONTROL_PATH_DIR"] = sockets
        project.inventory({host: {"chat": llama_service(8000, list(host.gpus)[:1])} for host in hosts})
        project.hostctl("deploy", "--yes")
        yield from beside_ping(project, Path(sockets))
        yield from memory(project, hosts)


def beside_ping(project, sockets, at_most=0.25):
    def forget(name):
        """A first run has no cache and no open connection. Ansible's ping keeps its connections."""
        if name == "first":
            shutil.rmtree(project.folder / ".cache/hostctl")
            for socket in sockets.glob("hostctl-*"):
                subprocess.run(["ssh", "-O", "exit", "-S", socket, "lab"], capture_output=True, check=True)

    status = partial(project.hostctl, "status")
    status()
    ping = partial(project.run, "ansible", "all", "-m", "ping")
    seconds = medians({"first": status, "repeated": status, "ping": ping}, before=forget)
    yield ratio("a repeated status over ansible's ping", seconds, "repeated", "ping", at_most=at_most)
    yield ratio("a first status over ansible's ping", seconds, "first", "ping", at_most=1.2)


def memory(project, hosts):
    status = partial(peak_rss_mb, project.programs / "hostctl", "status", cwd=project.folder, env=project.env)
    yield Figure("the CLI's memory, repeated", status(), "MB", at_most=80)
    shutil.rmtree(project.folder / ".cache/hostctl")
    yield Figure("the CLI's memory, first", status(), "MB", at_most=80)
    for host in hosts:
        host.write("/usr/local/bin/measuring-python", MEASURING_PYTHON, mode="755")
    project.write(
        "inventory/group_vars/gpu_hosts.yml", {"ansible_python_interpreter": "/usr/local/bin/measuring-python"}
    )
    project.hostctl("status")
    peak_kib = max(int(host.output("cat /run/probe-kib")) for host in hosts)
    yield Figure("the probe's memory", peak_kib * 1024 / 1e6, "MB", at_most=40, detail="with the simulated drivers")


def beside_gpu_monitors():
    if missing := [program for program in ("nvidia-smi", *MONITORS) if not shutil.which(program)]:
        print(f"  left out: status beside {' and '.join(MONITORS)}, for want of {', '.join(missing)}")
        return
    with scratch_project() as project:
        project.write("ansible.cfg", "")
        monitors = {name: partial(project.run, name, *words) for name, words in MONITORS.items()}
        seconds = medians({"status": partial(project.hostctl, "status"), **monitors}, runs=15)
        for name in MONITORS:
            yield ratio(f"a local status over {name}", seconds, "status", name, at_most=1)
