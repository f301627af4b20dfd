"""The inventory is searched for upwards, and its absence is said."""

import os
from pathlib import Path

import pytest
from ansible import constants
from click.testing import CliRunner

from hostctl.cli.main import cli
from hostctl.errors import InvalidInput
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.search import find_project, use_project_settings
from tests.unit.inventory.folder import write


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    monkeypatch.setattr(constants.config, "_config_file", None)  # The checkout's own was read at import.
    monkeypatch.setattr(os, "environ", {key: value for key, value in os.environ.items() if "ANSIBLE_" not in key})


def test_the_nearest_inventory_above_is_found_and_the_cache_follows(tmp_path, monkeypatch):
    (tmp_path / "notes/inventory/garage").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "notes/inventory/garage")
    fleet = load_fleet(InventoryOptions())
    assert (list(fleet.hosts), fleet.wiki) == (["a"], tmp_path / "docs/wiki")

    write(tmp_path / "notes/inventory/hosts.yml", "gpu_hosts: {hosts: {nearer: }}\n")

    assert list(load_fleet(InventoryOptions()).hosts) == ["nearer"]


def test_its_settings_come_with_it_unless_others_are_named(tmp_path, monkeypatch):
    Path("ansible.cfg").write_text("[defaults]\n")
    monkeypatch.chdir("inventory/group_vars")
    use_project_settings()
    assert os.environ["ANSIBLE_CONFIG"] == str(tmp_path / "ansible.cfg")

    os.environ["ANSIBLE_CONFIG"] = "mine.cfg"
    use_project_settings()
    assert os.environ["ANSIBLE_CONFIG"] == "mine.cfg"


def test_a_folder_that_anyone_can_write_is_passed_over_and_the_lack_is_said(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    monkeypatch.chdir("inventory/group_vars")
    assert find_project() == Path.cwd()

    fleet = load_fleet(InventoryOptions())
    for find in (fleet.host, fleet.service):
        with pytest.raises(InvalidInput, match="no inventory was found here or in a folder above"):
            find("a")
    for command in ("check", "endpoints"):
        assert "no inventory was found" in CliRunner().invoke(cli, [command]).stderr
