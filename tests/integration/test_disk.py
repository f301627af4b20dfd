"""`disk`, `prune` and `retire` on one host, with a real download and a disk that is really full."""

import pytest

from tests.lab.sources import ENDPOINT, Sources

HOME = "/var/lib/hostctl/hf"
SLEEP = {"engine": "command", "path": "/bin/sh"}


@pytest.fixture(scope="module")
def host(module_lab):
    return module_lab.host("dankserver", variant="full")


@pytest.fixture(scope="module")
def sources(host):
    return Sources(host)


def sleeper(model):
    return {"state": "enabled", "runtime": "sh", "model": model, "args": ["-c", "exec sleep 9999"]}


def test_an_orphan_is_retired_and_its_model_pruned_from_a_full_disk(host, sources, project):
    host.run("mkdir -p /var/lib/hostctl && mount -t tmpfs -o size=64m,mode=755 tmpfs /var/lib/hostctl")
    models = {name: {"hf": f"org/{name}", "file": "weights.bin"} for name in ("old", "new")}
    for name in models:
        sources.model(f"org/{name}", "head -c 3M /dev/urandom >weights.bin")
    shared = {"hostctl_runtimes": {"sh": SLEEP}, "hostctl_hf_endpoint": ENDPOINT, "hostctl_hf_home": HOME}
    models["lost"] = {"path": "/srv/lost.gguf"}
    project.inventory({host: {"old": sleeper("old"), "new": sleeper("new")}}, hostctl_models=models, **shared)
    project.hostctl("deploy")
    project.host_vars(host, {"new": sleeper("new"), "lost": sleeper("lost") | {"state": "disabled"}})

    missing = project.hostctl("fetch", "lost", expect=1)
    assert "/srv/lost.gguf does not exist" in missing.stderr
    assert missing.stdout == ""

    retired = project.hostctl("retire", "old", "--yes", "--reason", "too slow").stdout
    assert "kept 3.0 MiB" in retired
    assert host.unit("old")["LoadState"] == "not-found"
    items = {item["name"].partition("@")[0]: item for item in project.json("disk")["items"]}
    assert [
        (items[name]["size_mib"], items[name]["used_by"], items[name]["prunable"]) for name in ("org/old", "org/new")
    ] == [
        (3, [], True),
        (3, ["new"], False),
    ]
    assert "--yes" in project.hostctl("prune", expect=1).stderr

    fill = "cat /dev/zero >>/var/lib/hostctl/junk || true"
    host.run(fill)
    project.hostctl("disable", "new", "--yes")
    assert host.unit("new")["ActiveState"] == "inactive"
    host.run(fill)
    assert "freed 3.0 MiB" in project.hostctl("prune", "--yes").stdout

    assert host.output(f"ls {HOME}/hub") == "models--org--new"
    events = project.json("history")["events"]
    assert {("retire", "too slow"), ("prune", None)} <= {(event["action"], event["reason"]) for event in events}


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_only_an_image_that_hostctl_pulled_and_nothing_else_uses_is_pruned(host, sources, project, engine):
    host.run("rm -f /var/lib/hostctl/junk")
    names = ("unused", "wanted", "theirs", "in-container", "tagged")
    images = {name: sources.image(f"{engine}-{name}", "v1", version=f"{engine}-{name}") for name in names}
    host.run(f"{engine} pull -q {images['theirs']}")
    runtimes = {name: {"engine": "command", "image": images[name], "container_engine": engine} for name in names}
    services = {name: {"state": "disabled", "runtime": name} for name in names}
    project.inventory({host: services}, hostctl_runtimes=runtimes)
    project.hostctl("fetch", *names)
    host.run(f"{engine} create --name mine {images['in-container']} x && {engine} tag {images['tagged']} mine:v1")
    project.host_vars(host, {"wanted": services["wanted"]})

    pruned = project.json("prune", "--yes")["items"]

    assert (images["unused"], True) in [(item["name"], item["deleted"]) for item in pruned]
    assert [name for name in names if not host.succeeds(f"{engine} image inspect {images[name]}")] == ["unused"]
    assert f"{engine}-unused" not in host.output(f"{engine} images")


@pytest.mark.exhaustive
def test_root_follows_no_link_that_a_user_put_in_the_cache(host, sources, project):
    home = "/home/ops/hf"
    host.run(f"rm -f /var/lib/hostctl/junk; install -d -o ops {home}")
    sources.model("org/mine", "head -c 1M /dev/urandom >weights.bin")
    shared = {"hostctl_runtimes": {"sh": SLEEP}, "hostctl_hf_endpoint": ENDPOINT, "hostctl_hf_home": home}
    models = {"mine": {"hf": "org/mine", "file": "weights.bin"}}
    project.inventory({host: {"mine": sleeper("mine")}}, hostctl_models=models, **shared)
    project.hostctl("fetch", "mine")
    project.host_vars(host, {})
    blobs = f"{home}/hub/models--org--mine/blobs"
    host.run(f"mv {blobs} /srv/roots && chown -R root /srv/roots")
    host.run(f"ln -s /srv/roots {blobs}", root=False)

    project.hostctl("prune", "--yes")

    assert len(host.output("ls /srv/roots").split()) == 1
