"""What `import`, `adopt` and `init` write runs the same under hostctl_service_defaults as without them."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from hostctl.agent.messages.discover import DiscoveredUnit, Discovery, ReadFilesReply
from hostctl.cli.main import cli
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard import discovery, root_access
from hostctl.onboard.adopt.proposal import propose_adoption
from hostctl.onboard.init import description
from tests.lab.project import Project

COMMAND = "/opt/llama-server -m /srv/m.gguf --port 9000 -c 2048"
DEFAULTS = {
    "user": "llm",
    "listen": "0.0.0.0",
    "api_key": "the-fleets-key",
    "args": {"ctx-size": 4096, "jinja": True},
    "unit": {"Service": {"Nice": 5}},
    "drain_timeout": 7,
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    monkeypatch.setenv("ANSIBLE_INVENTORY", str(tmp_path / "inventory"))
    project.write("inventory/hosts.yml", {"gpu_hosts": {"hosts": {"plain": None, "box": None}}})
    project.write(
        "inventory/with.yml", {"with": {"hosts": {"box": None}, "vars": {"hostctl_service_defaults": DEFAULTS}}}
    )
    text = f"[Service]\nCPUWeight=20\nExecStart={COMMAND}\n"
    unit = DiscoveredUnit(name="m", running=True, boots=True, texts={"m.service": text})
    found = Discovery(hostname="box", root=True, units=(unit,))
    monkeypatch.setattr(root_access, "discover", lambda *_: found)
    monkeypatch.setattr(description, "discover", lambda *_: found)
    monkeypatch.setattr(discovery, "ask", lambda *_: ReadFilesReply({}))
    return project


def hostctl(*arguments, stdin=None):
    return CliRunner().invoke(cli, arguments, input=stdin, catch_exceptions=False)


def both_services():
    """The one without defaults, and the other less what it may inherit."""
    hosts = load_fleet(InventoryOptions()).hosts
    (plain,) = hosts["plain"].services.values()
    (under_defaults,) = hosts["box"].services.values()
    assert under_defaults.drain_timeout == 7
    return plain, replace(under_defaults, host="plain", drain_timeout=plain.drain_timeout)


def test_an_import_says_what_it_does_without_and_is_written_once(project):
    for host in ("plain", "box"):
        said = hostctl("import", "-", "--write", "--host", host, stdin=COMMAND).stderr
    hostctl("import", "-", "--write", "--host", "box", stdin=COMMAND)

    plain, shielded = both_services()
    assert shielded == plain
    assert "does without user, listen, api_key, args.ctx-size, args.jinja" in " ".join(said.split())


def test_a_unit_is_listed_and_then_adopted_as_it_is(project):
    hostctl("init", "plain", "box")
    plain, shielded = both_services()
    assert replace(shielded, user=None, unit={}) == plain

    for host in ("plain", "box"):
        propose_adoption(InventoryOptions(), f"{host}/m", as_command=False).editor.save(["m"])
    plain, shielded = both_services()
    assert plain.managed
    assert shielded == plain
