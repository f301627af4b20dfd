"""The oldest and the newest of all that hostctl supports. The other tests use constraints.txt and Debian 12.

The Pythons are conda-forge's, named in tests/lab/pythons.py, and their packages are pinned in tests/lab/pins/. `make
test` has the newest controller drive a host with the oldest Python. `make test-all` adds Debian 13 hosts, the oldest
allowed release of every dependency, and the unit tests on both controllers.
"""

import ast
import io
import os
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from hostctl.deploy.gateway.package import build_package
from hostctl.transport import bundle
from tests.lab import pythons
from tests.lab.project import changes
from tests.lab.scenes import CRASH, assert_alone, declare, declared_states, large, outcomes
from tests.lab.system import REPOSITORY, run
from tests.lab.waiting import wait_until

OLDEST_HOST_PYTHON = "/opt/python/bin/python3"
SYSTEM_PYTHON = "/usr/bin/python3"
CELLS = [
    ("newest", "bookworm", OLDEST_HOST_PYTHON),
    pytest.param("newest", "trixie", SYSTEM_PYTHON, marks=pytest.mark.exhaustive),
    pytest.param("oldest", "trixie", SYSTEM_PYTHON, marks=pytest.mark.exhaustive),
]
IMPORT_ALL = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
import hostctl.agent, pynvml
for module in pkgutil.walk_packages(hostctl.agent.__path__, "hostctl.agent."):
    print(importlib.import_module(module.name).__name__)
"""
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
UNIT_TESTS = REPOSITORY / "tests/unit"


@pytest.fixture(scope="module")
def programs(request, tmp_path_factory):
    return pythons.controller(request.param, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize(("programs", "suite", "python"), CELLS, indirect=["programs"])
def test_an_owners_day(lab, project, programs, suite, python):
    host = lab.host("dankserver", suite=suite, mounts={"/opt/python": pythons.bare("node")})
    project.programs, project.env["PATH"] = programs, f"{programs}:/usr/bin:/bin"
    services = {"old": large(), "new": large("disabled"), "broken": large("disabled", before=CRASH)}
    declare(project, host, services, ansible_python_interpreter=python, ansible_pipelining=True)

    assert changes(project.playbook().stdout)["dankserver"] > 0
    assert python in host.unit("old")["ExecCondition"]
    assert project.json("status")["hosts"][0]["services"][0]["actual"] == "ready"

    assert "the engine has had enough" in project.hostctl("switch", "broken", "--yes", expect=1).stderr
    assert_alone(host, "old", "broken")
    assert "warning" not in project.hostctl("switch", "new", "--yes").stderr.lower()
    assert declared_states(project, host) == {"old": "disabled", "new": "enabled", "broken": "disabled"}

    project.hostctl("free-gpu", "dankserver", "--yes")
    assert not any(host.holders().values())
    project.hostctl("restore-gpu", "dankserver")
    host.reboot()
    wait_until(lambda: host.unit("new")["ActiveState"] == "active")
    assert_alone(host, "new", "old", "broken")

    started = host.unit("new")["InvocationID"]
    project.hostctl("deploy")
    assert host.unit("new")["InvocationID"] == started
    assert {("new", "switch", "done"), ("new", "restore-gpu", "done")} <= set(outcomes(project))


@pytest.mark.exhaustive
@pytest.mark.parametrize("programs", ["newest", "oldest"], indirect=True)
def test_the_unit_tests_pass(programs):
    # Each release of pydantic words the schema its own way, and the manual's links depend on no release.
    chosen = ("-m", "not exhaustive", "-k", "not published_schema_is_current and not relative_links")
    # These have a current huggingface_hub write the caches, and it cannot be installed beside the oldest click.
    if programs.parent.name.startswith("oldest"):
        chosen += ("--ignore", UNIT_TESTS / "agent/prepare/test_hub_models.py")
    one_copy = os.environ | {"PYTHONPATH": str(REPOSITORY)}  # for the tests, and for the programs that they start

    run(programs / "python", *PYTEST, *chosen, UNIT_TESTS, cwd=REPOSITORY, env=one_copy)


def test_the_oldest_pins_are_the_oldest_that_an_install_allows():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    pins = dict(line.split("==") for line in (pythons.PINS / "oldest.txt").read_text().splitlines()[1:])
    pins["python"] = pythons.VERSIONS["oldest"]

    for needed in map(Requirement, [*project["dependencies"], f"python{project['requires-python']}"]):
        (floor,) = (each.version for each in needed.specifier if each.operator == ">=")
        assert f"{pins[needed.name]}.".startswith(f"{floor}."), needed


def test_all_that_is_sent_to_a_host_imports_on_its_oldest_python(tmp_path):
    (tmp_path / "agent.pyz").write_bytes(bundle.build())

    printed = run(pythons.bare("node") / "bin/python3", "-ISB", "-Werror", "-c", IMPORT_ALL, tmp_path / "agent.pyz")

    in_the_bundle = set(REPOSITORY.glob("hostctl/agent/**/*.py")) - set(REPOSITORY.glob("hostctl/agent/gateway/**/*"))
    assert len(printed.split()) == len(in_the_bundle) - 1


def test_the_gateway_passes_its_unit_tests_on_a_hosts_oldest_python_with_the_libraries_that_are_sent(tmp_path):
    with zipfile.ZipFile(io.BytesIO(build_package())) as package:
        package.extractall(tmp_path, [name for name in package.namelist() if not name.startswith("hostctl/")])
    python = pythons.environment("node") / "bin/python"
    sent = os.environ | {"PYTHONPATH": str(tmp_path)}

    run(python, *PYTEST, "-m", "not exhaustive", UNIT_TESTS / "agent/gateway", cwd=REPOSITORY, env=sent)


def test_the_agents_unit_tests_pass_on_a_hosts_oldest_python_with_no_packages():
    files = [file for file in UNIT_TESTS.rglob("test_*.py") if needs_only_the_agent(file)]
    assert files

    run(pythons.environment("node") / "bin/python", *PYTEST, "-p", "tests.lab.without_packages", *files, cwd=REPOSITORY)


def needs_only_the_agent(file):
    names = set()
    for source in (file, *file.parent.glob("conftest.py")):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names |= {getattr(node, "module", alias.name) for alias in node.names}
    others = {name.partition(".")[0] for name in names if not name.startswith("hostctl.agent")}
    return others <= {*sys.stdlib_module_names, "pytest", "hypothesis"}
