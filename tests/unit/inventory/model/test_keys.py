from dataclasses import fields

import pytest

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Container, Fleet, Gpu, Model, Pipeline, Runtime, Service
from hostctl.inventory.model.host_settings import HostSettings
from hostctl.inventory.model.values import Secret
from tests.unit.inventory.model.hosts import CHAT, errors, host

SAME = object()
# Each key: what is written, and what it is read as.
RUNTIMES = [
    {"engine": ("vLLM", "vllm"), "path": ("/opt//vllm/", "/opt/vllm"), "version": ("1.10", SAME)},
    {"engine": ("vllm", SAME), "pip": ("vllm==1", SAME), "pip_args": (["--pre"], ("--pre",)), "program": ("v", SAME)},
    {"engine": ("llamacpp", SAME), "git": ("/g", SAME), "ref": ("v2", SAME), "cmake_args": (["-j", 2], ("-j", "2"))},
    {"engine": ("sglang", SAME), "image": ("s:1", SAME), "container_engine": ("Podman", "podman")},
    {"engine": ("sglang", SAME), "image": ("s:1", SAME), "pass_args": ("no", False), "env": ({"A": 1}, {"A": "1"})},
    {"engine": ("llamacpp", SAME), "path": ("/l", SAME), "formats": (["ROCmFPX"], ("rocmfpx",))},
]
MODELS = [
    {"path": ("/m", SAME), "format": ("FP8", "fp8"), "size": ("37.5 GB", 35763)},
    {"path": ("/m", SAME), "shape": ({"head_dim": "8", "model_type": "qwen3"}, {"head_dim": 8, "model_type": "qwen3"})},
    {"hf": ("o/r", SAME), "file": ("./Q4/m.gguf", "Q4/m.gguf"), "sha256": ("A" * 64, "a" * 64)},
    {"hf": ("o/r", SAME), "revision": ("v1.1", SAME), "checksums": ("SHA256SUMS", SAME)},
]
GPUS = [
    {"vendor": ("AMD", "amd"), "arch": ("GFX1201", "gfx1201"), "pci": ("0A:00.0", "0000:0a:00.0")},
    {"vendor": ("nvidia", SAME), "uuid": ("GPU-1", SAME), "model": ("GB10", SAME), "unified": (True, SAME)},
    {"vendor": ("nvidia", SAME), "memory": ("24GiB", 24576), "idle_memory": ("1 gib", 1024)},
]
PIPELINE = {"name": "p", "rank": 1, "address": "10.0.0.2", "port": 29500, "interface": "eth1"}
CONTAINER = {"network": "n", "ipc": "host", "volumes": ("/a:/b",), "entrypoint": "e", "publish": False}
SERVICE = {
    "state": ("Disabled", "disabled"),
    "extends": ("base", SAME),
    "port": ("8001", 8001),
    "listen": ("[::]", "::"),
    "api_key": ("key\n", Secret("key")),
    "args": ({"a": 1, "b": None}, {"a": 1}),
    "env": ({"A": 0.5}, {"A": "0.5"}),
    "secret_env": ({"HF_TOKEN": "t"}, {"HF_TOKEN": Secret("t")}),
    "served_name": ("org/name", SAME),
    "user": ("llm", SAME),
    "health": ("/up", SAME),
    "memory": ("20 GiB", 20480),
    "ignore": (["drift"], ("drift",)),
    "start_timeout": ("15 min", 900),
    "drain_timeout": (0, 0),
    "pipeline": (PIPELINE, Pipeline(**PIPELINE)),
    "container": (
        CONTAINER | {"shm_size": "1 GiB", "run_args": ["-t"]},
        Container(**CONTAINER, shm_size=1024, run_args=("-t",)),
    ),
    "unit": ({"Service": {"Nice": 5, "PrivateTmp": False}}, {"Service": {"Nice": ("5",), "PrivateTmp": ("no",)}}),
    "managed": (False, SAME),
    "page": ("My Notes", SAME),
    "reason": ("slow\nand old", SAME),
    "successor": ("other/chat", SAME),
}
SETTINGS = {
    "version": (1, SAME),
    "wiki": ("~/notes", SAME),
    "hf_home": ("/mnt/hf/", "/mnt/hf"),
    "hf_endpoint": ("https://hub.example", SAME),
    "hf_token": ("t", Secret("t")),
    "mounts": (["/mnt"], ("/mnt",)),
}


def written(keys):
    return {key: given for key, (given, _) in keys.items()}


def assert_read(entry, keys):
    expected = {key: given if read is SAME else read for key, (given, read) in keys.items()}
    assert {key: getattr(entry, key) for key in keys} == expected


@pytest.mark.parametrize(("table", "entries"), [("runtimes", RUNTIMES), ("models", MODELS), ("gpus", GPUS)])
def test_the_keys_of_runtimes_models_and_gpus(table, entries):
    for keys in entries:
        assert_read(getattr(host(**{table: {"x": written(keys)}}), table)["x"], keys)


def test_the_keys_of_a_service_and_a_host():
    built = host(services={"base": CHAT | {"gpus": ["card"]}, "x": written(SERVICE)}, **written(SETTINGS))
    service = built.services["x"]
    assert_read(service, SERVICE)
    assert_read(built.settings, SETTINGS)
    assert (service.runtime, service.model) == (built.runtimes["llama"], built.models["small"])
    assert (service.gpus, service.label) == ((built.gpus["card"],), "h/x")


def test_defaults():
    built = host(services={"x": CHAT})
    service = built.services["x"]
    assert (service.listen, service.start_timeout, service.drain_timeout) == ("127.0.0.1", 900, 60)
    assert (service.managed, service.gpus, built.gpus["card"].idle_memory) == (True, (), 512)
    assert built.settings.wiki == "docs/wiki"


def test_a_retired_or_hand_written_service_needs_no_other_key():
    assert len(host(services={"a": {"state": "retired"}, "b": {"state": "enabled", "managed": False}}).services) == 2


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"prot": 1}, "x.prot: unknown key; did you mean port?"),
        ({"Port": 1}, "x.Port: unknown key; did you mean port?"),
        ({"api-key": "k"}, "x.api-key: unknown key; did you mean api_key?"),
        ({"state": None, "stat": "enabled"}, "x.stat: unknown key; did you mean state?"),
        ({"container": {"shm": "1 GiB", "netwrk": None}}, "x.container.shm: unknown key;"),
        ({"pipeline": {"name": "p", "rnak": 0}}, "x.pipeline.rnak: unknown key; did you mean rank?"),
        ({"host": "0.0.0.0"}, "x.host: unknown key"),
        ({5: 1}, "x.5: unknown key"),
        ({"state": None}, "x.state: is missing; add it as enabled, disabled or retired"),
        ({"state": "enable"}, "x.state: enable is not a known value; did you mean enabled?"),
        ({"state": True}, "x.state: expected one of enabled, disabled, retired, found a yes/no value"),
        ({"runtime": "lama"}, "x.runtime: there is no runtime named lama; did you mean llama?"),
        ({"runtime": None}, "x: needs a runtime"),
        ({"runtime": None, "managed": "true"}, "x: needs a runtime"),
        ({"model": "big"}, "x.model: there is no model named big; choose from small"),
        ({"gpus": {"card": 1}}, "x.gpus: expected a list"),
        ({"gpus": ["card", "card"]}, "x.gpus: names a GPU twice"),
        ({"port": 65536}, "x.port: expected a whole number from 1 to 65535"),
        ({"port": True}, "x.port: expected a whole number"),
        ({"listen": "0.0.0.0:80"}, "x.listen: 0.0.0.0:80 is not an IP address"),
        ({"api_key": " "}, "x.api_key: a secret must be text"),
        ({"args": "-c 1"}, "x.args: expected a mapping of flags or a list of words"),
        ({"args": ["--fa", True]}, "x.args: YAML read this as a yes/no value"),
        ({"args": {"c 1": True}}, "x.args: 'c 1' is not a flag"),
        ({"args": {"c": [[1]]}}, "x.args: c: expected text, found a list"),
        ({"env": {"A": True}}, "x.env.A: YAML read this as a yes/no value"),
        ({"env": {"A": "\0"}}, "x.env.A: holds a NUL"),
        ({"env": {"HF_TOKEN": "t"}}, "x.env.HF_TOKEN: looks like a secret"),
        ({"env": {"CUDA_VISIBLE_DEVICES": 0}}, "x.env: hostctl sets CUDA_VISIBLE_DEVICES"),
        ({"ignore": ["gpu_conflict"]}, "x.ignore.0: gpu_conflict is not a known value; did you mean gpu-conflict?"),
        ({"start_timeout": 0}, "x.start_timeout: leaves no time"),
        ({"managed": "maybe"}, "x.managed: expected true or false"),
        ({"unit": {"Service": {"Nice": "1\nUser=root"}}}, "x.unit.Service.Nice: a directive is one line"),
        ({"unit": {"Timer": {}}}, "x.unit.Timer: expected the section Unit, Service or Install"),
    ],
)
def test_a_mistake_in_a_service_is_one_error(keys, expected):
    (error,) = errors(services={"x": CHAT | keys})
    assert error.startswith(expected)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"servces": {}}, "hostctl_servces: unknown variable; did you mean hostctl_services?"),
        ({"gpus_more": {}}, "hostctl_gpus_more: unknown variable"),
        ({"services": ["x"]}, "hostctl_services: expected a mapping of names, found a list"),
        ({"services": {"x": None}}, "x: expected a mapping of settings, found nothing"),
        ({"services": {"my chat": CHAT}}, "my chat: is no valid unit name"),
        ({"services": {"x" * 129: CHAT}}, f"{'x' * 129}: is no valid unit name"),
        ({"services": {"x.service": CHAT}}, "x.service: hostctl adds .service itself"),
        ({"services": {"hostctl-change": CHAT}}, "hostctl-change: is the name of a unit of hostctl's own"),
        ({"services": {"x": CHAT}, "services_b": {"x": CHAT}}, "x: is already defined at hostctl_services"),
        ({"gpus": {3090: {"vendor": "nvidia"}}}, "3090: YAML read this name as 3090; put it in quotes"),
        ({"gpus": {"a": {"vendor": "amd", "arch": "sm_86"}}}, "a.arch: sm_86 is another vendor's"),
        ({"gpus": {"a": {"vendor": "amd", "memory": 32}}}, "a.memory: 32 is not a size"),
        ({"gpus": {"a": {"vendor": "amd"}, "b": {"vendor": "amd", "uuid": "u"}}}, "a: needs pci or uuid"),
        ({"gpus": {name: {"vendor": "amd", "pci": "03:00.0"} for name in "ab"}}, "b.pci: is the same as that of a"),
        ({"runtimes": {"r": {"engine": "llama.cpp", "path": "/l"}}}, "r.engine: there is no engine named llama.cpp;"),
        ({"runtimes": {"r": {"engine": "vllm"}}}, "r: needs exactly one of path, pip, git, image"),
        ({"runtimes": {"r": {"engine": "vllm", "git": "/g"}}}, "r.git: needs ref"),
        ({"runtimes": {"r": {"engine": "vllm", "pip": "v", "ref": "a"}}}, "r.ref: has no effect without git"),
        ({"models": {"m": {"path": "/m", "hf": "o/r"}}}, "m: needs exactly one of path, hf, and has path and hf"),
        ({"models": {"m": {"path": "~/m"}}}, "m.path: ~/m is not a full path"),
        ({"models": {"m": {"hf": "o/r", "file": "../m"}}}, "m.file: ../m is not the name of one file"),
        ({"mounts": "/mnt"}, "hostctl_mounts: expected a list"),
        ({"version": 2, "mounts": {}, "novelty": 1}, "hostctl_version: this hostctl reads version 1; upgrade it"),
    ],
)
def test_a_mistake_elsewhere_is_one_error(variables, expected):
    (error,) = errors(**variables)
    assert error.startswith(expected)


def test_a_faulty_entry_is_not_blamed_again_on_what_uses_it():
    assert errors(runtimes={"llama": {"engine": "llamacpp", "path": 5}}, services={"x": CHAT}) == [
        "llama.path: YAML read this as 5, not as text; put it in quotes"
    ]


@pytest.mark.parametrize("junk", [[], [[{}]], {"a": {1: []}}, "", "x\0", -1, 1e400, True])
def test_any_key_takes_any_junk_without_a_crash(junk):
    def filled(kind):
        return dict.fromkeys((key.name for key in fields(kind)), junk)

    tables = {"runtimes": Runtime, "models": Model, "gpus": Gpu, "services": Service}
    variables = {table: {"x": filled(kind)} for table, kind in tables.items()} | filled(HostSettings)
    variables["services"]["y"] = CHAT | {"pipeline": filled(Pipeline), "container": filled(Container)}
    assert len(errors(**variables)) > 20


def test_a_service_is_found_by_name_or_by_host_and_name():
    one = host(services={"x": CHAT | {"listen": "0.0.0.0"}})
    fleet = Fleet(hosts={"h": one})
    assert fleet.service("x") is fleet.service("h/x.service") is one.services["x"]
    assert one.url(fleet.service("x")) == "http://h.example:8000"
    with pytest.raises(InvalidInput, match="no host named g"):
        fleet.service("g/x")
    with pytest.raises(InvalidInput, match="on several hosts"):
        Fleet(hosts={"h": one, "g": one}).service("x")


def test_one_gpu_needs_no_list():
    (gpu,) = host(services={"x": CHAT | {"gpus": "card"}}).services["x"].gpus

    assert gpu.name == "card"
