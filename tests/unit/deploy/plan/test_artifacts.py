from hostctl import engines
from hostctl.deploy.plan.artifacts import describe_work, missing_artifacts, required_artifacts
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.host_settings import Connection

CATALOGUE = {
    "hostctl_gpus": {"card": {"vendor": "nvidia", "arch": "sm_86"}},
    "hostctl_runtimes": {
        "fork": {"engine": "llamacpp", "git": "https://example.org/fork", "ref": "v1", "env": {"CC": "clang"}},
        "vllm": {"engine": "vllm", "pip": "vllm==0.19.0", "pip_args": ["--torch-backend=auto"]},
        "boxed": {"engine": "sglang", "image": "lmsysorg/sglang:v0.5"},
        "private": {"engine": "command", "git": "https://me@example.org/fork", "ref": "v1"},
    },
    "hostctl_models": {
        "file": {"hf": "org/repo", "file": "m.gguf", "checksums": "SHA256SUMS"},
        "snapshot": {"hf": "org/repo", "revision": "v2"},
        "local": {"path": "/srv/m", "checksums": "SUMS"},
        "plain": {"path": "/m"},
    },
}


def host_with(**services):
    defaults = {"state": "enabled", "runtime": "private"}
    variables = CATALOGUE | {"hostctl_services": {name: defaults | keys for name, keys in services.items()}}
    return HostBuilder("h", variables, {}, engines.NAMES).build(Connection(address="h"))


def test_what_services_share_is_prepared_once_and_a_login_is_not_shown():
    host = host_with(a={"model": "snapshot"}, b={"model": "plain"}, c={"state": "retired"}, d={"managed": False})

    runtime, model = required_artifacts(host, host.services.values())

    assert (runtime.label, runtime.services) == ("runtime private", ("a", "b"))
    assert (model.label, model.services) == ("model snapshot", ("a",))
    assert describe_work(runtime).startswith(
        "build https://***@example.org/fork at v1 in /opt/hostctl/runtimes/fork-v1-"
    )
    assert missing_artifacts(host, host.services.values(), unmet=[model.id]) == [model]


def test_ids_and_places_are_those_that_hosts_already_have():
    """hostctl 0.1 gave these values. With any other, every host would build, download or verify again."""
    on_card = {"state": "disabled", "gpus": ["card"], "port": 8000}
    host = host_with(
        a=on_card | {"runtime": "fork", "model": "file"},
        b=on_card | {"runtime": "vllm", "model": "snapshot"},
        c=on_card | {"runtime": "boxed", "model": "local"},
    )

    sources = {artifact.id: artifact.source for artifact in required_artifacts(host, host.services.values())}

    assert sources["fork-4718b883ef"].folder == "/opt/hostctl/runtimes/fork-v1-4de244fd43"
    assert sources["vllm-b73e145a8c"].folder == "/opt/hostctl/runtimes/vllm-0.19.0-ed7d03d9e6"
    assert sources["boxed-6aa350d3a9"].tag == "localhost/hostctl:sglang-v0.5-119030a18d"
    assert sources["file-33b6f759aa"].link == "/var/lib/huggingface/hostctl/org--repo-main-c775643b91"
    assert sources["snapshot-13187adc1d"].link == "/var/lib/huggingface/hostctl/org--repo-v2-1ff18e1004"
    assert sources["local-d54fe92ca3"].path == "/srv/m"
