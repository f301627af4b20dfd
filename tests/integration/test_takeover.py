"""A fleet that hostctl 0.1 deployed is taken over with nothing restarted and nothing lost.

`make test` starts from tests/fixtures/format1. `make test-all` also installs that release and deploys with it, so it
needs a clone with its whole history.
"""

import json

import pytest

from tests.lab.format1 import snapshot, story
from tests.lab.format1.release import install_release
from tests.lab.format1.story import API_KEY, CHAT_PAGE, CHAT_PORT, HELD_GPU, HOST, RUNNING
from tests.lab.waiting import wait_until

ACTUAL = {**dict.fromkeys(RUNNING, "ready"), "spare": "stopped", "batch": "held"}
HISTORY = f"docs/wiki/history/{HOST}.jsonl"
# A takeover has no reason to write to any of these.
UNTOUCHED = "/var/lib/hostctl/secrets /var/lib/hostctl/archive /var/lib/hostctl/holds /etc/systemd/system"


@pytest.fixture
def host(lab):
    return lab.host(HOST)


@pytest.fixture
def deployed_by_release(host, project, tmp_path_factory):
    story.live_with_release(host, project, install_release(tmp_path_factory.mktemp("release") / "venv"))


def services(project):
    (host,) = project.json("status", expect=None)["hosts"]
    return {service["name"]: service for service in host["services"] if service["name"] != "old"}


def actual(project):
    return {name: service["actual"] for name, service in services(project).items()}


def invocations(host):
    found = host.output(f"systemctl show --property=InvocationID --value {' '.join(RUNNING)}").split()
    return dict(zip(RUNNING, found, strict=True))


def untouched_files(host):
    return host.output(f"find {UNTOUCHED} -type f -exec sha256sum {{}} + | sort")


def completion_status(host, key):
    request = json.dumps({"prompt": "One", "max_tokens": 1})
    curl = f"curl -s -o /dev/null -w '%{{http_code}}' -H 'Authorization: Bearer {key}' -d @-"
    return int(host.output(f"{curl} 127.0.0.1:{CHAT_PORT}/v1/completions", stdin=request))


def assert_secrets_work(host):
    assert (completion_status(host, API_KEY), completion_status(host, "another-key")) == (200, 401)
    assert host.succeeds(f"grep -qz ^INDEX_TOKEN={story.TOKEN} /proc/{host.unit('indexer')['MainPID']}/environ")


def assert_hold_stands(host):
    host.run("systemctl start batch stray", check=False)
    assert host.output("systemctl is-active batch stray", check=False).split() == ["inactive", "inactive"]
    assert "held by owner" in host.output("journalctl --boot --unit batch --output cat")


def take_over(host, project):
    """Deploy twice, check that nothing has restarted or been lost, and return what the first deploy printed."""
    started = invocations(host)
    files = untouched_files(host)
    history = project.read(HISTORY)
    events = host.output("cat /var/lib/hostctl/events.jsonl")
    inventory = project.read(f"inventory/host_vars/{HOST}.yml")
    assert actual(project) == ACTUAL

    # Without --yes, a deploy that would stop anything is refused.
    first = project.hostctl("deploy")
    assert "nothing to change" in project.hostctl("deploy").stdout

    assert invocations(host) == started
    assert actual(project) == ACTUAL
    assert not any(service["drift"] for service in services(project).values())
    assert untouched_files(host) == files
    assert_secrets_work(host)
    assert host.output("grep -rl /hostctl/node- /usr/local/lib/systemd/system", check=False) == ""
    assert_hold_stands(host)

    assert project.read(f"inventory/host_vars/{HOST}.yml") == inventory
    assert host.output("cat /var/lib/hostctl/events.jsonl").startswith(events)
    assert project.read(HISTORY).startswith(history)
    assert all(reason in project.hostctl("history").stdout for reason in ("too slow", "Good at French", "training"))
    assert story.PROSE_ABOVE in project.read(CHAT_PAGE)
    assert project.read(CHAT_PAGE).endswith(story.PROSE_BELOW)
    assert "warning" not in first.stderr + project.hostctl("wiki", "--check").stderr
    return first.stdout + first.stderr


def reboot_and_carry_on(host, project):
    host.reboot()
    wait_until(lambda: actual(project) == ACTUAL, 90, "every service to be as it was before the reboot")
    assert_secrets_work(host)
    assert_hold_stands(host)

    project.hostctl("restore-gpu", f"{HOST}:{HELD_GPU}")
    assert host.output("systemctl is-active batch stray").split() == ["active", "active"]
    project.hostctl("switch", "spare", "--yes")
    assert [actual(project)[name] for name in ("chat", "spare", "batch")] == ["stopped", "ready", "ready"]
    assert_secrets_work(host)


def test_a_stored_fleet_is_taken_over(host, project, tmp_path_factory):
    snapshot.restore(host, project, tmp_path_factory.mktemp("host"))

    take_over(host, project)

    reboot_and_carry_on(host, project)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("deployed_by_release")
def test_a_live_fleet_is_taken_over(host, project):
    printed = take_over(host, project)

    assert "model index" not in printed, "a model that the release had verified was verified again"
    reboot_and_carry_on(host, project)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("deployed_by_release")
def test_the_releases_units_go_on_working_beside_commands_that_come_before_the_first_deploy(host, project):
    started = invocations(host)

    project.hostctl("restore-gpu", f"{HOST}:{HELD_GPU}")
    assert actual(project)["batch"] == "ready"
    project.hostctl("free-gpu", f"{HOST}:{HELD_GPU}", "--yes")
    assert_hold_stands(host)
    # This stores today's format, and leaves the other services' units as the release wrote them.
    project.hostctl("restart", "indexer", "--yes")

    assert invocations(host) | {"indexer": started["indexer"]} == started
    host.reboot()
    wait_until(lambda: actual(project) == ACTUAL, 90, "every service to be as it was before the reboot")
    assert_secrets_work(host)
    assert_hold_stands(host)
