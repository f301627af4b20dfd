"""The link, the transaction or the power is cut at each step of a switch. Exactly one of old and new then answers.

A stand-in for `systemctl` makes the cut at a chosen call, so the product has no hook for tests.
"""

from itertools import count

import pytest

from tests.lab.project import Project
from tests.lab.scenes import assert_alone, await_no_change, await_state, declare, declared_states, hand_written, large
from tests.lab.waiting import wait_until

# Each place to cut: the stage that the change is at, a call to systemctl, and which such call of that stage it is.
# tests/unit/agent/transaction/test_cuts.py cuts at every other place too, with a simulated systemd.
BEFORE_THE_COMMIT = {
    "staging": "none daemon-reload 1",
    "stop": "stop stop 1",
    "memory": "stop reset-failed 1",
    "start": "start reset-failed 1",
    "load": "start start 1",
    "proof": "start show 1",
}
AFTER_THE_COMMIT = {
    "committed": "settle show 1",
    "disable": "settle disable 1",
    "enable": "settle enable 1",
    "reload": "settle daemon-reload 1",
    "events": "settle show 2",
}
PLACES = BEFORE_THE_COMMIT | AFTER_THE_COMMIT
SYSTEMCTL = """\
#!/bin/sh
if [ -e /srv/cut ] && grep -q hostctl-change /proc/self/cgroup; then
    log=$(ls -t /run/hostctl/changes/*.jsonl | head -1)
    reached=$(grep -oP '"stage": "\\K[a-z-]+' "$log" | tail -1)
    echo "${reached:-none} $1" >>/srv/calls
    read -r stage call number fault </srv/cut
    if [ "$(grep -cx "$stage $call" /srv/calls)" = "$number" ]; then
        rm /srv/cut
        [ "$1" != start ] || { /bin/systemctl --no-block "$@"; until ss -ltn | grep -q :8000; do sleep 0.02; done; }
        case $fault in
        link) systemd-run --quiet sh -c 'while [ -e /var/lib/hostctl/change.json ]; do sleep 0.1; done; : >/srv/ended'
            /bin/systemctl stop ssh; pkill -KILL -f '^sshd(-session)?: ops' ;;
        kill) kill -KILL $PPID; exit ;;
        power) touch /srv/ended; sleep 600 ;;
        esac
    fi
fi
exec /bin/systemctl "$@"
"""
SAMPLED = [("link", "load"), ("kill", "load"), ("power", "committed")]
CUTS = [
    pytest.param(fault, step, marks=[] if (fault, step) in SAMPLED else pytest.mark.exhaustive)
    for fault in ("link", "kill", "power")
    for step in PLACES
]
CONTEXTS = count(520, 8)


@pytest.fixture(scope="module")
def host(module_lab):
    host = module_lab.host("dankserver")
    host.write("/usr/local/bin/systemctl", SYSTEMCTL, "755")
    return host


@pytest.fixture(scope="module")
def project(host, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    declare(project, host, {"a": large(), "b": large("disabled")})
    project.hostctl("deploy")
    return project


@pytest.fixture
def rivals(host, project):
    """The one that runs, and the other, whose settings are new so that it has to be tried from /run."""
    old, new = ("a", "b") if host.unit("a")["ActiveState"] == "active" else ("b", "a")
    context = int(host.output(f"systemctl cat {old} | grep -oP 'ctx-size \\K[0-9]+'"))
    services = {old: large(args={"ctx-size": context}), new: large("disabled", args={"ctx-size": next(CONTEXTS)})}
    declare(project, host, services)
    return old, new


def cut_short(host, project, fault, step, *command):
    """Gives the exit code that the operator saw."""
    host.run(f"rm -f /srv/calls /srv/ended; echo {PLACES[step]} {fault} >/srv/cut")
    running = project.start(*command, "--yes")
    if fault == "power":
        wait_until(lambda: host.enter("test -e /srv/ended"), what="the step")
        host.power_off()
    running.communicate(timeout=120)
    if fault == "power":
        host.power_on()
    if fault == "link":
        wait_until(lambda: host.enter("test -e /srv/ended"), what="the host to finish alone")
        assert host.enter("systemctl start ssh")
    await_no_change(host)
    assert not host.enter("test -e /srv/cut"), "the change never came to that place"
    return running.returncode


@pytest.mark.parametrize(("fault", "step"), CUTS)
def test_exactly_one_answers_and_the_next_command_says_which(host, project, rivals, fault, step):
    old, new = rivals
    goes_through = fault == "link" or step in AFTER_THE_COMMIT
    winner, loser = (new, old) if goes_through else (old, new)

    exit_code = cut_short(host, project, fault, step, "switch", new)

    await_state(host, winner, "active")
    assert_alone(host, winner, loser)
    said = " ".join(project.hostctl("status").stdout.split())
    if fault == "kill":  # The operator was still there to hear.
        assert exit_code == (0 if goes_through else 1)
        assert declared_states(project, host) == {winner: "enabled", loser: "disabled"}
    else:
        assert exit_code == 3
        assert ("went through" if goes_through else "was rolled back") in said
    names_the_line = f"dankserver.yml:{line_of_state(project, new)} still says that {new} is enabled" in said
    assert names_the_line == (fault == "power" and not goes_through)


def line_of_state(project, name):
    return project.read("inventory/host_vars/dankserver.yml").splitlines().index(f"  {name}:") + 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", ["kill", "power"])
@pytest.mark.parametrize(("step", "context"), [("proof", "512"), ("committed", "1024")])
def test_a_changed_flag_is_all_or_nothing(lab, tmp_path, fault, step, context):
    host, project = lab.host("dankserver"), Project(tmp_path)
    host.write("/usr/local/bin/systemctl", SYSTEMCTL, "755")
    declare(project, host, {"a": large()})
    project.hostctl("deploy")
    declare(project, host, {"a": large(args={"ctx-size": 1024})})

    cut_short(host, project, fault, step, "deploy")

    await_state(host, "a", "active")
    assert_alone(host, "a")
    assert host.output("ps -C llama-server -o args=").endswith(f"--ctx-size {context}")


@pytest.mark.exhaustive
@pytest.mark.parametrize(("step", "winner", "loser"), [("proof", "mine", "new"), ("committed", "new", "mine")])
def test_a_hand_written_unit_never_races_its_successor(lab, tmp_path, step, winner, loser):
    host, project = lab.host("dankserver"), Project(tmp_path)
    host.write("/usr/local/bin/systemctl", SYSTEMCTL, "755")
    declare(project, host, {"mine": hand_written(host, "mine"), "new": large("disabled")})

    cut_short(host, project, "power", step, "switch", "new")

    wait_until(lambda: host.ask(8000))
    await_state(host, winner, "active")
    assert_alone(host, winner, loser)
