"""`import` and `init` as the command line gives them, with no host."""

import json

import pytest
from click.testing import CliRunner

from hostctl.agent.messages.discover import DiscoveredCard, DiscoveredUnit, Discovery, ReadFilesReply
from hostctl.cli.main import cli
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard import discovery
from hostctl.onboard.init import description, workflow
from tests.lab.project import Project

COMMAND = "llama-server -m /srv/chat.gguf --port 9000 --chat-template '{{ x }}'"
OWN = "# My box.\r\nhostctl_gpus:\r\n  card: {vendor: nvidia}  # the only one\r\n"
SHARED = {"hostctl_runtimes": {"llama": {"engine": "llamacpp", "path": "/opt/llama-server"}}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_INVENTORY", str(tmp_path / "inventory"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    project = Project(tmp_path)
    (tmp_path / "ansible.cfg").unlink()
    return project


@pytest.fixture
def box(project):
    project.write("inventory/hosts.yml", {"gpu_hosts": {"hosts": {"box": None}}})
    project.write("inventory/group_vars/all.yml", SHARED | {"hostctl_models": {"other": {"path": "/srv/o.gguf"}}})
    return project.write("inventory/host_vars/box.yml", OWN)


def hostctl(*arguments, stdin=None):
    return CliRunner().invoke(cli, arguments, input=stdin, catch_exceptions=False)


def test_a_file_saved_on_windows_is_read_with_its_drop_ins(project):
    project.write("a@.service", "\ufeff[Service]\r\nExecStart=/bin/vllm serve \\\r\n  org/%i --port ${P}\r\n")
    project.write("a@.service.d/port.conf", "[Service]\nEnvironment=P=9\n")

    (service,) = json.loads(hostctl("import", "a@big.service", "--json").stdout)["services"]

    assert service["engine_args"] == ["org/big", "--port", "9"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"echo hello", "starts no engine"), (b"#" * 1_000_001, "larger than 1 MB"), (COMMAND.encode("utf-16"), "UTF-8")],
    ids=["no-engine", "large", "utf-16"],
)
def test_a_source_that_gives_no_service_says_why(content, cause):
    with pytest.raises(HostctlError, match=cause):
        hostctl("import", "-", stdin=content)


def test_write_appends_once_keeps_the_file_and_hides_nothing_shared(box):
    for _ in range(2):
        hostctl("import", "-", "--write", "--host", "box", stdin=COMMAND)

    host = load_fleet(InventoryOptions()).hosts["box"]
    assert box.read_bytes().startswith(OWN.encode())
    assert b"\n" not in box.read_bytes().replace(b"\r\n", b"")
    assert (list(host.services), set(host.models)) == (["chat"], {"other", "chat"})
    chat = host.services["chat"]
    assert (chat.state, chat.runtime.name, chat.gpus[0].name) == ("disabled", "llama", "card")
    assert chat.args == {"chat-template": "{{ x }}"}


def test_a_secret_goes_into_vault_where_there_is_a_password(box, project):
    box.unlink()
    password = str(project.write("password", "open sesame"))

    done = hostctl(
        "--vault-id", password, "import", "-", "--write", "--host", "box", stdin=f"{COMMAND} --api-key k3y-x"
    )

    assert "k3y-x" not in done.output + box.read_text()
    assert load_fleet_with_secrets(InventoryOptions(vault_ids=(password,))).service("chat").api_key.reveal() == "k3y-x"


@pytest.mark.parametrize(("more", "cause"), [("-t $(nproc)", "unknown"), ("--host my.name", "not valid")])
def test_an_entry_with_a_gap_is_not_written(box, more, cause):
    with pytest.raises(HostctlError, match=cause):
        hostctl("import", "-", "--write", "--host", "box", stdin=f"{COMMAND} {more}")
    assert box.read_bytes() == OWN.encode()


def test_a_read_only_file_is_not_written(box):
    box.chmod(0o444)
    with pytest.raises(HostctlError, match=r"nothing was written, since .*box\.yml is read-only"):
        hostctl("import", "-", "--write", "--host", "box", stdin=COMMAND)
    assert box.read_bytes() == OWN.encode()


@pytest.fixture
def any_host(monkeypatch):
    """Every host answers, with one card and no unit."""
    card = DiscoveredCard(vendor="nvidia", pci="0000:01:00.0", model="NVIDIA L4", arch="sm_89", total_mib=24576)
    reply = Discovery(hostname="itself.lan", root=True, cards=(card,))
    monkeypatch.setattr(description, "discover", lambda host: reply)


def test_init_takes_hosts_as_ssh_does(project, any_host):
    hostctl("init", "box", "ssh://me@far.example:2222", "me@192.0.2.1")

    hosts = load_fleet(InventoryOptions()).hosts
    assert {name: (h.connection.user, h.connection.address, h.connection.port) for name, h in hosts.items()} == {
        "box": (None, "box", None),
        "far.example": ("me", "far.example", 2222),
        "itself": ("me", "192.0.2.1", None),
    }
    with pytest.raises(InvalidInput, match="is no host"):
        workflow.plan_init(InventoryOptions(), ["-oProxyCommand=x"])


@pytest.mark.parametrize(
    "files",
    [
        {"hosts": "[servers]\nbox\nrouter\n"},
        {"hosts": "box\n", "host_vars/box.yml": "ansible_user: me\n"},
        {"hosts": "box\n", "host_vars/box/main.yml": "ansible_user: me\n"},
        {"hosts": "box\n[gpu_hosts]\nold\n"},
        {"hosts": "old\n", "host_vars/old.yml": OWN},
    ],
    ids=["bare", "vars-file", "vars-folder", "outside-the-group", "new-host"],
)
def test_init_adds_to_an_inventory_and_alters_nothing_in_it(project, any_host, files):
    written = {project.write(f"inventory/{name}", text): text.encode() for name, text in files.items()}
    before = set(load_fleet(InventoryOptions()).hosts)

    hostctl("init", "box")

    hosts = load_fleet(InventoryOptions()).hosts
    assert {file: file.read_bytes() for file in written} == written
    assert (set(hosts), list(hosts["box"].gpus)) == (before | {"box"}, ["l4"])
    assert hosts["box"].connection.user == ("me" if "ansible_user: me\n" in files.values() else None)


def test_init_says_how_to_finish_where_no_new_file_would_be_read(project, any_host, monkeypatch):
    monkeypatch.setenv("ANSIBLE_INVENTORY", str(project.write("hosts.ini", "box\n")))
    own = project.write("host_vars/box.yml", "ansible_user: me")

    assert "cat host_vars/box.hostctl.yml >>host_vars/box.yml" in hostctl("init", "box").stderr

    own.write_text(own.read_text() + project.read("host_vars/box.hostctl.yml"))
    assert list(load_fleet(InventoryOptions()).hosts["box"].gpus) == ["l4"]


def test_init_passes_on_a_doubt_about_the_cards_and_no_other(project, monkeypatch):
    cards = tuple(DiscoveredCard(vendor="nvidia", pci=f"0000:0{bus}:00.0", model="NVIDIA L4") for bus in (1, 2))
    text = "[Service]\nType=notify\nExecStart=/opt/llama-server -m /srv/m.gguf -dev CUDA1\n"
    unit = DiscoveredUnit(name="chat", running=False, boots=False, texts={"chat.service": text})
    reply = Discovery(hostname="box", root=True, cards=cards, units=(unit,))
    monkeypatch.setattr(description, "discover", lambda host: reply)
    monkeypatch.setattr(discovery, "ask", lambda host, call, request: ReadFilesReply({}))

    (box,) = workflow.plan_init(InventoryOptions(), ["box"]).described

    (warning,) = box.warnings
    assert warning.endswith("was taken as l4-b, counting in PCI order; check gpus")


def test_init_writes_the_hosts_that_answer_and_exits_3(project, any_host, monkeypatch):
    answer = description.discover

    def discover(host):
        if host.name == "off":
            raise Unreadable("unreachable.")
        return answer(host)

    monkeypatch.setattr(description, "discover", discover)

    assert hostctl("init", "off", "localhost").exit_code == 3
    assert {name: host.connection.kind for name, host in load_fleet(InventoryOptions()).hosts.items()} == {
        "itself": "local"
    }
