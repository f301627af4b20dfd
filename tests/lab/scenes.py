"""Pieces that the tests of changes share: an engine that can be made to misbehave, and what is true on a host."""

from contextlib import contextmanager

import yaml

from hostctl.agent.messages.events import MONITOR_ACTIONS
from tests.lab.project import LLAMA_SERVER, MODEL, llama_service
from tests.lab.waiting import wait_until

# The real server, after the shell text in BEFORE.
SCRIPTED = "/usr/local/bin/llama-server"
SCRIPT = f"""\
#!/bin/sh
case " $* " in *" --help "* | *" --version "*) ;; *) eval "$BEFORE" ;; esac
exec {LLAMA_SERVER} "$@"
"""
GO = "/srv/go"
UNTIL_GO = f"until [ -e {GO} ]; do sleep 0.1; done"
CRASH = "echo the engine has had enough; exit 1"
HAND_WRITTEN = f"""\
[Service]
ExecStart={LLAMA_SERVER} -m {MODEL} --port 8000 -c 512 --metrics
Environment=LAB_GPU_MIB=20000
Restart=always

[Install]
WantedBy=multi-user.target
"""


def large(state="enabled", before="", port=8000, gpu="rtx3090", **keys):
    """A service that takes most of its card."""
    env = {"LAB_GPU_MIB": 20000, "BEFORE": before} | keys.pop("env", {})
    return llama_service(port, [gpu], state=state, runtime="scripted", env=env, **{"memory": "20000 MiB", **keys})


def hand_written(host, name, text=HAND_WRITTEN):
    """Starts such a unit, and gives its inventory entry."""
    host.write(f"/etc/systemd/system/{name}.service", text)
    host.run(f"systemctl enable --now {name}")
    wait_until(lambda: host.ask(8000))
    return {"state": "enabled", "managed": False, "runtime": "llama", "gpus": ["rtx3090"], "port": 8000}


def declare(project, host, services, **shared):
    host.run(f"test -x {SCRIPTED} || {{ cat >{SCRIPTED}; chmod 755 {SCRIPTED}; }}", stdin=SCRIPT)
    runtimes = {"scripted": {"engine": "llamacpp", "path": SCRIPTED}, "sh": {"engine": "command", "path": "/bin/sh"}}
    project.inventory({host: services}, hostctl_runtimes=runtimes, **shared)


def declared_states(project, host):
    services = yaml.safe_load(project.read(f"inventory/host_vars/{host.name}.yml"))["hostctl_services"]
    return {name: service["state"] for name, service in services.items()}


def await_state(host, name, *states):
    wait_until(lambda: host.output(f"systemctl show -P ActiveState {name}") in states, what=f"{name} to be {states}")


def hurry_until(host, condition, what):
    """Wait for a condition, with the monitor's rounds back to back."""
    wait_until(lambda: host.succeeds("systemctl start hostctl-monitor") and condition(), 120, what)


@contextmanager
def monitor_paused(host):
    """For a test that looks at a fault before it is healed."""
    drop_in = "/run/systemd/system/hostctl-monitor.service.d/paused.conf"
    host.write(drop_in, "[Unit]\nConditionPathExists=!/run/paused\n")
    host.run("touch /run/paused; systemctl daemon-reload; systemctl stop hostctl-monitor")
    try:
        yield
    finally:
        host.run("rm -f /run/paused")


def await_no_change(host):
    wait_until(lambda: host.succeeds("test ! -e /var/lib/hostctl/change.json"), 120, "the change to end")


def assert_alone(host, winner, *losers):
    """It answers, it alone holds GPU memory, and it alone would come back at a boot."""
    unit = host.unit(winner)
    assert (unit["ActiveState"], unit["UnitFileState"]) == ("active", "enabled")
    assert unit["FragmentPath"].startswith(("/usr/local/", "/etc/"))
    assert "Paris" in host.ask(8000)
    assert [pid for held in host.holders().values() for pid in held] == [int(unit["MainPID"])]
    for loser in map(host.unit, losers):
        assert loser["ActiveState"] in ("inactive", "failed")
        assert loser.get("UnitFileState") != "enabled"


def outcomes(project):
    """Of what was asked for. When the monitor records a boot or an outage is a matter of timing."""
    events = [event for event in project.json("history")["events"] if event["action"] not in MONITOR_ACTIONS]
    return [(event["service"], event["action"], event["outcome"]) for event in events]
