"""The deploy and status benchmarks on many hosts, and how time and memory grow from three hosts to that many.

Hundreds of models fit on no small machine, so each service is a light command with a health path.
"""

import tempfile
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

from tests.benchmarks import bench_deploy, bench_status
from tests.benchmarks.harness import Figure, lab_and_project, medians, peak_rss_mb, ratio, scratch_project
from tests.lab.lab import EXAMPLE_FLEET

FEW = len(EXAMPLE_FLEET)
SERVER = "/usr/local/bin/healthy"
SERVER_TEXT = r"""#!/usr/bin/python3 -IS
import contextlib, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with listener.accept()[0] as client, contextlib.suppress(OSError):
        client.recv(65536)
        client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
"""
COMMANDS = {
    "ansible-playbook": ("ansible-playbook", "homelab.hostctl.site"),
    "hostctl deploy": ("hostctl", "deploy"),
    "hostctl status": ("hostctl", "status"),
}


def measure(size, names):
    with lab_and_project() as (lab, many), scratch_project() as few, tempfile.TemporaryDirectory() as sockets:
        hosts = [lab.host(f"host{n}", hardware=kind) for n, kind in zip(range(size), cycle(EXAMPLE_FLEET))]
        for host in hosts:
            host.write(SERVER, SERVER_TEXT, mode="755")
        projects = {size: many, FEW: few}
        for count in bench_deploy.TARGETS:
            for number, project in projects.items():
                project.env["ANSIBLE_SSH_CONTROL_PATH_DIR"] = sockets
                bench_deploy.deploy(project, hosts[:number], count, light_service, SERVER)
            for figure in compare(projects, size, count, Path(sockets), names):
                yield replace(figure, name=f"{size} hosts x {count} light command services: {figure.name}")


def light_service(port, gpus):
    service = {"state": "enabled", "runtime": "hold", "args": ["100", "--", SERVER, str(port)], "memory": "1 GiB"}
    return service | {"port": port, "health": "/health", "gpus": gpus}


def compare(projects, size, count, sockets, names):
    many, seconds = projects[size], {}
    if "deploy" in names:
        bench_deploy.run_pyinfra(many)
    for name, command in COMMANDS.items():
        benchmark = "status" if "status" in command else "deploy"
        if benchmark not in names:
            continue
        contenders = {f"{n} hosts": partial(project.run, *command) for n, project in projects.items()}
        times = medians(contenders, runs=3)
        seconds[name] = times[f"{size} hosts"]
        yield ratio(f"{name}'s time over that at {FEW} hosts", times, *contenders, at_most=size / FEW)
        large, small = (peak_rss_mb(*command, cwd=project.folder, env=project.env) for project in projects.values())
        title = f"{name}'s largest process over that at {FEW} hosts"
        yield Figure(title, large / small, "times", at_most=size / FEW, detail=f"{large:.0f} MB and {small:.0f} MB")
    yield from bench_status.beside_ping(many, sockets, at_most=0.35)
    if "deploy" not in names:
        return
    # The baselines take minutes, so each is timed once, on the connections that ping has just used.
    yield from bench_deploy.ratios(seconds | medians(bench_deploy.baselines(many), runs=1, untimed=0), count)
