"""`show`, and the commands that people try in place of hostctl's own."""

import shlex

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from hostctl.cli.main import cli
from hostctl.deploy.show import ShownService
from hostctl.deploy.show_brief import lay_out_command
from tests.unit.deploy.hosts import llama
from tests.unit.engines.test_endpoints import inventory, run  # noqa: F401


def test_show_is_short_until_it_is_asked_for_more(inventory, monkeypatch):  # noqa: F811
    monkeypatch.setenv("COLUMNS", "80")
    path = inventory(box={"hostctl_services": {"chat": llama(listen="0.0.0.0", api_key="hunter22")}})

    brief = run(path, "show", "chat")
    whole = run(path, "show", "chat", "--all")
    unit = run(path, "show", "chat", "--unit")

    assert "ask for small at http://192.0.2.10:8000/v1, with a key" in brief
    assert "\n  --port 8000" in brief
    assert len(brief.splitlines()) < 24
    assert "ExecCondition" not in brief
    assert "ExecCondition" in unit
    assert unit in whole
    assert "start_timeout" in whole
    assert "hunter22" not in brief + whole


@given(st.lists(st.text("-a1 '$", max_size=4), max_size=8))
def test_the_command_on_many_lines_is_the_same_command(arguments):
    shown = ShownService(host="", name="", url=None, settings={}, command=["run", *arguments], environment={"A": "b c"})

    assert shlex.split(lay_out_command(shown).replace("\\\n", "")) == ["A=b c", "run", *arguments]


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("ls", "hostctl status"),
        ("start chat", "hostctl enable"),
        ("stop chat --yes", "hostctl disable"),
        ("diff", "hostctl deploy --dry-run"),
        ("statsu", "hostctl status"),
        ("zzz", "hostctl --help"),
    ],
)
def test_a_command_that_does_not_exist_points_to_the_one_that_does(typed, advice):
    result = CliRunner().invoke(cli, typed.split())

    assert (result.exit_code, result.stdout) == (2, "")
    assert f"`{advice}" in result.stderr
