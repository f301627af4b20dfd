"""Image runtimes on real Podman and real Docker, with the real llama.cpp and a stand-in for SGLang."""

import json

import pytest

from tests.lab import standins
from tests.lab.hardware import IGPU, R9700_A, R9700_B, RTX_3090, RTX_4090
from tests.lab.project import LLAMA_SERVER, Project, llama_service
from tests.lab.waiting import wait_until

ENGINES = ("podman", "docker")
PORTS = {"podman": 8001, "docker": 8002}
CARDS = {"podman": "rtx3090", "docker": "rtx4090"}
KEY = "s3cret \"'$HOME%h\\;#"
AWKWARD = "a b \"c\" 'd' 5%z $X ${Y} ; \\\nnext"
SHARED = {
    "hostctl_runtimes": {
        **{name: {"engine": "llamacpp", "image": "localhost/llama:1", "container_engine": name} for name in ENGINES},
        "sglang": {"engine": "sglang", "image": "localhost/sglang:1"},
    },
    "hostctl_models": {"folder": {"path": standins.CHECKPOINT}},
}


def services():
    container = {"network": "llm-net", "shm_size": "128 MiB", "volumes": ["/opt/lab:/opt/lab:ro"]}
    llamas = {
        f"on-{engine}": llama_service(
            PORTS[engine], [CARDS[engine]], runtime=engine, container=container, memory="2 GiB"
        )
        | {"api_key": KEY, "env": {"AWKWARD": AWKWARD}, "secret_env": {"OTHER": f"{KEY}\nmore"}}
        for engine in ENGINES
    }
    sglang = llama_service(PORTS["docker"], ["rtx3090"], runtime="sglang", model="folder", api_key=KEY, memory="3 GiB")
    sglang |= {"args": {"mem-fraction-static": 0.1}, "container": {"network": "llm-net", "publish": False}}
    return llamas | {"sglang": sglang}


def make_llama_images(host):
    for engine in ENGINES:
        host.run(f"""/opt/lab/bin/make-image {engine} localhost/llama:1 --change 'ENTRYPOINT ["{LLAMA_SERVER}"]'""")


def status_of(host, url, key=KEY):
    request = 'curl -s -o /dev/null -w \'%{http_code}\' -H @- --json \'{"prompt": "a", "max_tokens": 1}\''
    return host.output(f"{request} {url}/v1/completions", stdin=f"Authorization: Bearer {key}", check=False)


def inspect(host, engine, name):
    return json.loads(host.output(f"{engine} container inspect hostctl-{name}"))[0]


def sglang_url(host):
    network = inspect(host, "docker", "sglang")["NetworkSettings"]["Networks"]["llm-net"]
    return f"{network['IPAddress']}:{PORTS['docker']}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def host(module_lab, project):
    host = module_lab.host("box", hardware="twins", variant="full")
    make_llama_images(host)
    standins.install(host)
    standins.make_image(host, "docker", "localhost/sglang:1", "sglang")
    project.inventory({host: services()}, **SHARED)
    project.hostctl("deploy")
    return host


@pytest.fixture
def restored_afterwards(host, project):
    """For a test that disturbs the shared host or its inventory: the next one finds both as they were deployed."""
    yield
    project.host_vars(host, services())
    host.run(f"systemctl start {' '.join(services())}")


@pytest.mark.parametrize("engine", ENGINES)
def test_it_answers_with_its_key_and_on_listen_only(host, engine):
    assert status_of(host, f"127.0.0.1:{PORTS[engine]}") == "200"
    assert status_of(host, f"127.0.0.1:{PORTS[engine]}", "wrong") == "401"
    assert status_of(host, f"{host.address}:{PORTS[engine]}") == "000"


@pytest.mark.parametrize("engine", ENGINES)
def test_it_has_its_environment_network_and_shared_memory(host, engine):
    container = inspect(host, engine, f"on-{engine}")
    environment = host.run(f"cat /proc/{container['State']['Pid']}/environ").stdout.split("\0")
    assert {f"AWKWARD={AWKWARD}", f"OTHER={KEY}\nmore"} <= set(environment)
    assert list(container["NetworkSettings"]["Networks"]) == ["llm-net"]
    assert container["HostConfig"]["ShmSize"] == 128 << 20


def test_each_holds_its_own_card_and_status_names_its_unit(host, project):
    (seen,) = project.json("status")["hosts"]
    holders = {gpu["pci"]: sorted((each["unit"], each["container"]) for each in gpu["holders"]) for gpu in seen["gpus"]}
    assert holders == {
        RTX_3090["pci"]: [("on-podman.service", "hostctl-on-podman"), ("sglang.service", "hostctl-sglang")],
        RTX_4090["pci"]: [("on-docker.service", "hostctl-on-docker")],
    }
    assert {service["actual"] for service in seen["services"]} == {"ready"}
    assert [service["name"] for service in seen["services"] if not service["url"]] == ["sglang"]


def test_an_unpublished_sglang_takes_its_key_at_its_containers_address(host):
    url = sglang_url(host)
    assert (status_of(host, url), status_of(host, url, "wrong")) == ("200", "401")
    assert not inspect(host, "docker", "sglang")["HostConfig"]["PortBindings"]


def test_no_secret_is_in_an_argument_list_a_unit_or_the_journal(host):
    shown = host.output("ps -eww -o args; cat /usr/local/lib/systemd/system/*.service; journalctl -o cat")
    assert "hostctl-sglang" in shown
    assert "s3cret" not in shown
    assert host.output("grep -rls s3cret /run /var/lib/hostctl /tmp /etc", root=False, check=False) == ""


def test_systemd_finds_nothing_to_say_about_their_units(host):
    done = host.run("systemd-analyze verify /usr/local/lib/systemd/system/*.service")
    assert done.stdout + done.stderr == ""


@pytest.mark.exhaustive
def test_a_killed_client_leaves_no_container_and_the_service_comes_back(host):
    before = {engine: inspect(host, engine, f"on-{engine}")["Id"] for engine in ENGINES}

    host.run("systemctl kill --kill-who=main --signal=KILL on-podman on-docker")

    for engine in ENGINES:
        shown = f"systemctl show -P NRestarts,SubState on-{engine}"
        wait_until(lambda shown=shown: host.output(shown).split() == ["1", "running"], 120)
        assert before[engine] not in host.output(f"{engine} ps --all --quiet --no-trunc")


@pytest.mark.exhaustive
@pytest.mark.usefixtures("restored_afterwards")
def test_a_container_that_fails_is_rolled_back_with_its_old_key(host, project):
    broken = services()
    broken["sglang"] |= {"api_key": "new-s3cret", "env": {"STANDIN_FAULT": "crash"}}
    project.host_vars(host, broken)

    said = project.hostctl("deploy", "--yes", expect=1).stderr

    assert "CUDA out of memory" in said
    url = sglang_url(host)
    assert (status_of(host, url), status_of(host, url, "new-s3cret")) == ("200", "401")
    assert not inspect(host, "docker", "sglang")["HostConfig"]["PortBindings"]


@pytest.mark.usefixtures("restored_afterwards")
def test_a_stop_leaves_no_container_no_memory_and_no_key(host):
    host.run(f"systemctl stop {' '.join(services())}")

    assert [host.output(f"{engine} ps --all --quiet") for engine in ENGINES] == ["", ""]
    assert {host.unit(name)["ActiveState"] for name in services()} == {"inactive"}
    assert host.output("ls /run/hostctl-keys") == ""
    wait_until(lambda: not any(host.holders().values()))


@pytest.mark.exhaustive
def test_each_container_has_its_own_radeon_whether_the_igpu_is_first_or_last(lab, tmp_path):
    host = lab.host("donherm", variant="full")
    project = Project(tmp_path)
    make_llama_images(host)
    container = {"volumes": ["/opt/lab:/opt/lab:ro"]}
    cards = {"podman": "r9700-a", "docker": "r9700-b"}
    llamas = {
        f"on-{engine}": llama_service(port, [cards[engine]], runtime=engine, container=container)
        for engine, port in PORTS.items()
    }
    project.inventory({host: llamas}, **SHARED)

    def assert_placed():
        pids = {engine: [inspect(host, engine, f"on-{engine}")["State"]["Pid"]] for engine in ENGINES}
        held = {pci: list(holders) for pci, holders in host.holders().items()}
        assert held == {R9700_A["pci"]: pids["podman"], R9700_B["pci"]: pids["docker"], IGPU["pci"]: []}

    project.hostctl("deploy")
    assert_placed()
    host.simulate(order=[IGPU["pci"], R9700_B["pci"], R9700_A["pci"]])
    host.power_cut()
    wait_until(lambda: all(map(host.ask, PORTS.values())), 180)
    assert_placed()
