"""The user's own templates, in a folder beside the inventory."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from hostctl import engines
from hostctl.cli.main import cli
from hostctl.deploy.units import templates
from hostctl.deploy.units.directives import read_unit
from hostctl.deploy.units.remarks import template_remarks
from hostctl.deploy.units.render import check_templates
from hostctl.errors import InvalidInput
from tests.unit.deploy.hosts import Pretend, fleet_of, llama
from tests.unit.inventory import folder

EXTENDS = '{% extends "hostctl/llamacpp.service.j2" %}\n'


def adding(lines, extends=EXTENDS):
    """The first of these lines is line 3."""
    return f"{extends}{{% block service %}}{{{{ super() }}}}\n{lines}\n{{% endblock %}}\n"


def write(content, name="llamacpp.service.j2"):
    path = Path("templates", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def values(record, key):
    return [line.value for line in read_unit(record.unit_text) if (line.section, line.key) == ("Service", key)]


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    services = {"a": llama(unit={"Service": {"Nice": 1}}), "b": llama(port=8001), "v": llama(runtime="vllm", port=8002)}
    return fleet_of(templates=tmp_path / "templates", box=services)


@pytest.mark.parametrize("engine", engines.NAMES)
def test_each_engine_has_a_built_in_template(engine):
    assert (templates.TEMPLATES / f"{engine}.service.j2").is_file()


def test_a_template_adds_to_its_engines_units_and_the_inventory_has_the_last_word(fleet):
    write(adding("Nice=7"))

    host = Pretend().deploy(fleet)

    assert [values(host.record("box", name), "Nice") for name in "abv"] == [["7", "1"], ["7"], []]
    assert len(values(host.record("box", "a"), "ExecCondition")) == 1


def test_a_base_template_reaches_every_engine_and_has_the_documented_variables(fleet):
    line = "X-All={{ name }} {{ host }} {{ engine }} {{ runtime }} {{ model }} {{ gpus }} {{ listen }} {{ port }}"
    write(adding(line, '{% extends "hostctl/base.service.j2" %}\n'), "base.service.j2")
    write(adding('{% include "parts/more.j2" %}'))
    write("X-All=more\n", "parts/more.j2")

    host = Pretend().deploy(fleet)

    assert values(host.record("box", "v"), "X-All") == ["v box vllm vllm small [] 127.0.0.1 8002"]
    assert values(host.record("box", "b"), "X-All") == ["b box llamacpp llama small [] 127.0.0.1 8001", "more"]


@pytest.mark.parametrize("runtime", ["llama", "sglang"])
def test_a_block_need_not_end_in_a_line_break(fleet, runtime):
    write(
        '{% extends "hostctl/base.service.j2" %}{% block service %}{{ super() }}Nice=7{% endblock %}', "base.service.j2"
    )
    alone = fleet_of(templates=Path("templates"), box={"s": llama(runtime=runtime, unit={"Service": {"Nice": 1}})})

    assert values(Pretend().deploy(alone).record("box", "s"), "Nice") == ["7", "1"]


def test_only_the_services_for_which_a_template_yields_something_else_restart(fleet):
    host = Pretend().deploy(fleet)
    for text, restarted in [
        (EXTENDS, []),
        (adding("Nice=7"), ["box/a", "box/b"]),
        (adding("{# Why. #}\n# And why.\n\n  Nice = 7"), []),
        (adding("Nice={{ 8 if name == 'b' else 7 }}"), ["box/b"]),
        (adding("{% if name == 'b' %}\nNice=8\n{% endif %}"), ["box/a"]),
    ]:
        write(text)
        assert [label for label, kind in host.steps(fleet).items() if kind != "update"] == restarted
        assert host.deploy(fleet).steps(fleet) == {}

    shutil.rmtree("templates")
    [step] = host.plan(fleet).hosts["box"].steps
    assert (step.name, step.kind, step.changes) == ("b", "restart", ("changed its template",))


def test_a_change_to_the_built_in_templates_restarts_nothing(fleet, monkeypatch):
    write(adding("Nice=7"))
    host = Pretend().deploy(fleet)
    newer = Path(shutil.copytree(templates.TEMPLATES, "newer"))
    base = newer / "base.service.j2"
    base.write_text(base.read_text().replace("KillMode=mixed", "KillMode=mixed\nOOMScoreAdjust=100"))
    monkeypatch.setattr(templates, "TEMPLATES", newer)

    assert host.steps(fleet, services=("a", "b")) == {"box/a": "update", "box/b": "update"}
    record = host.deploy(fleet, services=("b",)).record("box", "b")
    assert (values(record, "OOMScoreAdjust"), values(record, "Nice")) == (["100"], ["7"])
    # Hosts store this figure. Should it change, the next deploy would restart every service with such a template.
    assert record.template_digest == "fd5fcdd52050"


def test_a_template_as_windows_saves_it_gives_the_same_unit(fleet):
    write(adding("Nice=7"))
    host = Pretend().deploy(fleet)

    write(adding("Nice=7").replace("\n", "\r\n").encode("utf-8-sig"))

    assert host.steps(fleet) == {}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (adding("Nice={{ 7 }"), 3, "unexpected '}'"),
        (adding("Nice={{ 7 | nosuch }}"), 3, "No filter named 'nosuch'"),
        (adding("\nNice={{ nice }}"), 4, "'nice' is undefined. The variables are name, host"),
        (adding("Nice={{ hostctl.start_limit }}"), 3, "'hostctl' is undefined"),
        (adding("Nice={{ 1 // 0 }}"), 3, "cannot be rendered for box/a"),
        (adding("Nice=7", '\n{% extends "hostctl/llama.service.j2" %}'), 2, "no template hostctl/llama.service.j2"),
        (adding("Nice=7", '{% extends "llamacpp.service.j2" %}'), 1, "extends or includes itself"),
        (adding("# caf\xe9").encode("latin-1"), 3, "not UTF-8"),
        (adding("Nice=7").encode("utf-16"), 1, "not UTF-8"),
        ("[Service]\nExecStart=/bin/true\n", 1, "no guard and no proof"),
        ("", 1, "no guard and no proof"),
        (EXTENDS + "{% block service %}Nice=7{% endblock %}", 2, "drops the guard"),
        (EXTENDS + "{% block service %}{% if port > 8000 %}{{ super() }}{% endif %}{% endblock %}", 2, "are lost"),
        (EXTENDS + "{% block service %}\n{{ super() | replace('a', 'b') }}{% endblock %}", 3, "must stay as it is"),
        (EXTENDS + "{% block service %}Nice=7{{ super() }}{% endblock %}", 2, "on a line of its own"),
        (adding("Nice=7\nExecCondition="), 4, "drops the guard"),
        (adding("ExecStartPost=/bin/true\nExecStartPost="), 4, "drops the proof"),
        (adding("[Install]\nAlias=x.service"), 2, "no [Section] line"),
        (adding("Nice=7\nCPUWeight {{ port }}"), 4, "systemd would ignore the line 'CPUWeight 8000'"),
        (EXTENDS + "\n# Why.\nNice=7\n", 4, "outside a block"),
        (EXTENDS + "{% block Service %}{{ super() }}{% endblock %}", 2, "no block Service"),
        (EXTENDS + "{% if port %}{% block unit %}{{ super() }}{% endblock %}{% endif %}", 2, "inside the block"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_broken_template_is_an_error_with_its_file_and_line(fleet, text, line, cause):
    write(text)

    for action in (Pretend().plan, check_templates):
        with pytest.raises(InvalidInput) as raised:
            action(fleet)
        assert str(raised.value).startswith(f"templates/llamacpp.service.j2:{line}: ")
        assert cause in str(raised.value)


def test_a_built_in_template_cannot_be_shadowed_in_silence(fleet):
    write("[Unit]\n", "hostctl/base.service.j2")

    with pytest.raises(InvalidInput, match=r"templates/hostctl/base.service.j2:1: .* built-in"):
        check_templates(fleet)


def test_the_commands_find_the_folder_beside_the_inventory(fleet):
    folder.write("hosts.yml", "gpu_hosts: {hosts: {a: }}\n")
    folder.write("host_vars/a.yml", folder.CATALOGUE + folder.CHAT)
    write(adding("Nice=7"))
    assert "\nNice=7\n" in CliRunner().invoke(cli, ["show", "chat", "-i", "inventory"]).output

    write(adding("Nice={{ nice }}"))
    checked = CliRunner().invoke(cli, ["check", "-i", "inventory"])
    assert "templates/llamacpp.service.j2:3: " in checked.output + str(checked.exception)

    shutil.move("templates", "inventory")
    with pytest.raises(InvalidInput, match="Keep templates/ beside"):
        folder.read(folder.LOCKED)


def test_status_is_told_of_a_template_that_is_new_broken_or_gone(fleet):
    host = fleet.hosts["box"]
    assert template_remarks(host, {"a": None}) == {}

    write(adding("Nice=7"))
    deployed = {"a": Pretend().deploy(fleet).record("box", "a").template_digest, "b": None, "v": None}
    assert template_remarks(host, deployed) == {"b": "its template has changed. Run `hostctl deploy`"}

    write(adding("Nice={{ nice }}"))
    assert "broken: templates/llamacpp.service.j2:3" in template_remarks(host, deployed)["a"]

    shutil.rmtree("templates")
    assert list(template_remarks(host, deployed)) == ["a"]
