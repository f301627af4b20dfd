"""The role homelab.hostctl.fleet inside a user's own play. The tests of this file are one story."""

import os
import re
import signal
import subprocess

import pytest

from tests.lab.project import Project, changes
from tests.lab.waiting import wait_until

RUNTIMES = {"sh": {"engine": "command", "path": "/bin/sh"}}
SLEEPER = {"state": "enabled", "runtime": "sh", "args": ["-c", "exec sleep infinity"]}
CRASHER = SLEEPER | {"args": ["-c", "echo no luck today; exit 1"]}
ROLE = {"name": "homelab.hostctl.fleet"}
AFTERWARDS = {"debug": {"msg": "afterwards on {{ inventory_hostname }}"}}


@pytest.fixture(scope="module")
def hosts(module_lab):
    return module_lab.boot("one", "two", hardware="dankserver")


@pytest.fixture(scope="module")
def project(hosts, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.inventory({host: {"job": SLEEPER} for host in hosts}, hostctl_runtimes=RUNTIMES)
    return project


def play(project, task, *arguments, expect=0, **keywords):
    project.write("mine.yml", [{"hosts": "all", "gather_facts": False, "tasks": [task, AFTERWARDS], **keywords}])
    done = project.run("ansible-playbook", "mine.yml", *arguments, expect=expect)
    return done.stdout + done.stderr


def went_on(said):
    return set(re.findall(r"afterwards on (\w+)", said))


def running(hosts):
    return [host.name for host in hosts if host.unit("job")["ActiveState"] == "active"]


def test_check_mode_shows_each_unit_and_changes_nothing(hosts, project):
    said = play(project, {"import_role": ROLE}, "--check", "--diff")

    assert changes(said) == {"one": 1, "two": 1}
    assert "+++ after: two: job.service" in said
    assert running(hosts) == []


def test_a_variable_that_the_commands_could_not_see_is_refused(hosts, project):
    said = play(project, {"import_role": ROLE}, expect=2, vars={"hostctl_services": {}})

    assert "hostctl_services is set in the play" in said
    assert running(hosts) == []


def test_only_the_hosts_that_include_it_change_and_the_play_goes_on(hosts, project):
    task = {"include_role": ROLE, "when": "inventory_hostname == 'two'", "vars": {"hostctl_run": {"reason": "mine"}}}

    said = play(project, task)

    assert running(hosts) == ["two"]
    assert (changes(said), went_on(said)) == ({"one": 0, "two": 1}, {"one", "two"})
    assert [(event["host"], event["reason"]) for event in project.json("history")["events"]] == [("two", "mine")]


def test_a_failure_is_one_hosts_alone_and_is_recorded(hosts, project):
    project.host_vars(hosts[0], {"job": CRASHER})

    said = play(project, {"import_role": ROLE}, expect=2)

    assert "no luck today" in said
    assert re.search(r"^one .*failed=1", said, re.MULTILINE)
    assert went_on(said) == {"two"}
    assert "rolled-back" in project.read("docs/wiki/history/one.jsonl")


def test_the_play_goes_on_when_there_is_nothing_to_do(project):
    said = play(project, {"import_role": ROLE}, "--limit", "two")

    assert (changes(said), went_on(said)) == ({"two": 0}, {"two"})


def test_each_host_is_changed_with_its_own_become_settings(hosts, project):
    one, two = hosts
    one.write("/usr/local/bin/my-sudo", '#!/bin/sh\necho >>/tmp/my-sudo\nexec sudo "$@"\n', mode="755")
    project.host_vars(one, {"job": SLEEPER}, ansible_become_exe="/usr/local/bin/my-sudo")
    project.host_vars(two, {"job": SLEEPER | {"env": {"ROUND": 2}}}, ansible_become_password="sesame")
    two.run("echo ops:sesame | chpasswd; cp -a /etc/sudoers.d /root; sed -i 's/NOPASSWD: *//' /etc/sudoers.d/*")

    said = play(project, {"import_role": ROLE}, "--forks", "1")

    assert two.enter("cp -a /root/sudoers.d /etc")
    assert changes(said) == {"one": 1, "two": 1}
    assert running(hosts) == ["one", "two"]
    assert int(one.output("wc -l </tmp/my-sudo")) >= 4  # It was observed, begun, followed and collected.


@pytest.mark.exhaustive
def test_ctrl_c_on_the_playbook_rolls_the_change_back(hosts, project):
    one = hosts[0]
    project.host_vars(one, {"job": SLEEPER | {"port": 8000, "start_timeout": 600, "env": {"ROUND": 3}}})
    command = ["env", "--default-signal=INT", "ansible-playbook", "homelab.hostctl.site", "--limit", "one"]
    options = {"cwd": project.folder, "env": project.env, "stdin": subprocess.DEVNULL, "start_new_session": True}

    with subprocess.Popen(command, **options) as playbook:
        wait_until(lambda: one.succeeds("test -e /var/lib/hostctl/change.json"))
        os.killpg(playbook.pid, signal.SIGINT)

    wait_until(lambda: not one.succeeds("test -e /var/lib/hostctl/change.json"))
    assert "interrupted it" in one.output("cat /var/lib/hostctl/last-change.json")
    assert running([one]) == ["one"]
