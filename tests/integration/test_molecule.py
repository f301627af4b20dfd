import pytest

from tests.lab.system import REPOSITORY

NAMES = sorted(file.parent.name for file in REPOSITORY.glob("tests/molecule/*/molecule.yml"))
SCENARIOS = [pytest.param(name, marks=pytest.mark.exhaustive if name == "switch" else ()) for name in NAMES]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scenario_passes_from_the_root_of_a_clone(lab, project, scenario):
    environment = {"LAB_LENT": str(lab.number), "MOLECULE_EPHEMERAL_DIRECTORY": str(project.folder / "molecule")}

    project.run("env", "-C", REPOSITORY, "molecule", "test", "-s", scenario, env=environment, timeout=600)

    assert lab.hosts() == {}
