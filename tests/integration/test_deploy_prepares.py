"""A deploy that builds and downloads: the old service answers throughout, whatever goes wrong."""

import json
from itertools import takewhile

import pytest

from tests.lab.project import MODEL, changes, llama_service
from tests.lab.sources import ENDPOINT, FORK, REGISTRY, Sources
from tests.lab.waiting import wait_until

TOKEN = "hf_s3cr3tT0ken"
HUB_MODEL = {"hf": "org/small", "file": "small.gguf", "checksums": "SHA256SUMS"}
UPGRADE = {"ref": "v2", "model": {"hf": "org/next", "file": "small.gguf"}}


class ForkHost:
    """One host, whose `chat` runs a build of the fork on a gated model."""

    def __init__(self, host, project):
        self.host = host
        self.project = project
        self.sources = Sources(host)
        self.sources.fork()
        self.sources.model("org/small", f"ln -s {MODEL} .; sha256sum small.gguf >SHA256SUMS")
        self.sources.faults(token=TOKEN)

    def describe(self, ref="v1", model=HUB_MODEL, others=(), runtimes=(), token=TOKEN, **settings):
        services = {
            "chat": llama_service(gpus=["r9700-a"], runtime="fork", model="hub"),
            "spare": llama_service(8001, ["r9700-b"], runtime="fork", state="disabled"),
            "unbuilt": llama_service(8002, runtime="broken", model="absent", state="disabled"),
        }
        runtimes = dict(runtimes) | {
            name: {"engine": "llamacpp", "git": FORK, "ref": ref} for name, ref in [("fork", ref), ("broken", "broken")]
        }
        settings["hostctl_hf_endpoint"] = ENDPOINT
        if token:
            settings["hostctl_hf_token"] = token
        models = {"hub": model, "absent": {"hf": "org/absent"}}
        self.project.inventory(
            {self.host: services | dict(others)}, hostctl_runtimes=runtimes, hostctl_models=models, **settings
        )

    def serving(self):
        """The process, and what its build says of itself."""
        assert "Paris" in self.host.ask(8000)
        pid = self.host.unit("chat")["MainPID"]
        return pid, self.host.output(f"grep -az ^FORK= /proc/{pid}/environ | tr -d '\\0'").removeprefix("FORK=")

    def last_event(self):
        return json.loads(self.project.read("docs/wiki/history/donherm.jsonl").splitlines()[-1])


@pytest.fixture
def site(lab, project):
    return ForkHost(lab.host("donherm", variant="full"), project)


def test_a_fork_and_its_model_are_deployed_and_no_bad_upgrade_ends_the_service(site):
    host, project = site.host, site.project
    site.describe()
    first = project.playbook("-vvv", "--diff")
    assert TOKEN not in first.stdout + first.stderr + host.output("journalctl")
    old = site.serving()
    assert old[1] == "v1 for gfx1201"
    assert [host.unit(name)["LoadState"] for name in ("spare", "unbuilt")] == ["loaded", "not-found"]
    assert len(host.output("ls /opt/hostctl/runtimes").split()) == 1
    assert not any("absent" in request["path"] for request in site.sources.requests())

    again = project.playbook("-vvv").stdout
    assert (changes(again), again.count("SSH: EXEC")) == ({"donherm": 0}, 1)

    image = {"image": {"engine": "command", "image": f"{REGISTRY}/engine:v9"}}
    site.describe("broken", runtimes=image, others={"boxed": {"state": "enabled", "runtime": "image"}})
    refused = project.hostctl("deploy", "--yes", expect=1)
    assert "prepare  runtime fork: build" in refused.stdout
    assert all(cause in refused.stderr for cause in ("nothing was changed", "about.c:1", "manifest unknown"))
    assert site.serving() == old

    site.describe(model=HUB_MODEL | {"sha256": "0" * 64})
    assert "small.gguf is " in project.hostctl("deploy", "--yes", expect=1).stderr
    assert (site.serving(), site.last_event()["outcome"]) == (old, "failed")

    site.describe("crashes")
    assert "rolled back" in project.hostctl("deploy", "--yes", expect=1).stderr
    assert site.serving()[1] == old[1]


@pytest.fixture
def old_version(site):
    """The process that serves before UPGRADE is deployed."""
    site.describe()
    site.project.hostctl("deploy")
    site.sources.model("org/next", f"ln -s {MODEL} .")
    return site.serving()


@pytest.mark.exhaustive
def test_check_mode_names_the_download_and_fetches_nothing(site):
    site.describe()

    assert "download small.gguf" in site.project.playbook("--check", "-v").stdout
    assert not site.host.succeeds("ls -d /opt/hostctl/runtimes || ls -d /var/lib/huggingface")


@pytest.mark.exhaustive
def test_nothing_is_downloaded_to_a_disk_that_is_unmounted_or_too_small(site, old_version):
    site.host.run("mkdir /mnt/models")
    site.describe(**UPGRADE, hostctl_hf_home="/mnt/models/hf", hostctl_mounts=["/mnt/models"])

    assert "/mnt/models is not mounted" in site.project.hostctl("deploy", "--yes", expect=1).stderr
    assert site.host.output("ls -A /mnt/models") == ""
    site.host.run("mount -t tmpfs -o size=10M tmpfs /mnt/models")
    assert "Make room" in site.project.hostctl("deploy", "--yes", expect=1).stderr
    assert site.serving() == old_version


@pytest.mark.exhaustive
def test_the_host_records_a_download_that_failed_under_the_playbook(site, old_version):
    site.describe(**UPGRADE, token=None)

    assert "is gated, and there is no token" in site.project.playbook(expect=2).stdout
    assert site.host.succeeds("tail -1 /var/lib/hostctl/events.jsonl | grep -q 'is gated'")
    assert site.serving() == old_version


@pytest.mark.exhaustive
def test_the_old_version_serves_until_the_new_one_is_whole_though_the_link_drops(site, old_version):
    host = site.host
    site.describe(**UPGRADE)
    site.sources.faults(stall_at=1 << 20)

    with site.project.start("deploy", "--yes") as deploy:
        next(line for line in deploy.stdout if "downloading small.gguf" in line)
        host.run(
            "systemd-run sh -c 'systemctl stop ssh; loginctl terminate-user ops; sleep 6; systemctl start ssh'",
            check=False,
        )
        heard = list(takewhile(lambda line: "the link is down" not in line, deploy.stdout))
        assert deploy.poll() is None, "".join(heard)
        wait_until(lambda: host.succeeds("true"), what="SSH to come back")
        assert site.serving() == old_version
        site.sources.faults()
        assert deploy.wait(120) == 0, deploy.stdout.read()

    assert site.serving()[1] == "v2 for gfx1201"


@pytest.mark.exhaustive
def test_weights_that_were_deleted_come_again_without_a_restart(site, old_version):
    site.host.run("rm /var/lib/huggingface/hub/*small/blobs/*")

    assert "prepares the model hub" in site.project.hostctl("deploy").stdout
    assert site.host.succeeds("test -s /var/lib/huggingface/hostctl/org--small-*/small.gguf")
    assert site.serving() == old_version


@pytest.mark.exhaustive
def test_a_pip_runtime_is_upgraded_beside_the_old_one(site):
    site.host.run("ln -s /opt/lab/uv/uv /usr/local/bin")

    def deploy(requirement, expect=0):
        services = {site.host: {"tool": {"state": "enabled", "runtime": "tool", "args": ["stay"]}}}
        site.project.inventory(services, hostctl_runtimes={"tool": {"engine": "command", "pip": requirement}})
        return site.project.hostctl("deploy", "--yes", expect=expect).stderr

    deploy(site.sources.wheel("1.0"))
    old = site.host.unit("tool")["MainPID"]
    assert "installing /srv/lab_tool-9-py3-none-any.whl failed" in deploy("/srv/lab_tool-9-py3-none-any.whl", expect=1)
    assert site.host.unit("tool")["MainPID"] == old
    deploy(site.sources.wheel("2.0"))

    assert site.host.output("journalctl -u tool -o cat | grep ^tool\\ ").splitlines() == ["tool 1.0", "tool 2.0"]
    assert site.host.output("/opt/hostctl/runtimes/lab-tool-1.0-*/bin/lab-tool") == "tool 1.0"
