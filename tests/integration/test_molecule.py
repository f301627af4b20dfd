"""Molecule's scenarios: `default` and `fleet` in `make test`, and `switch` too in `make test-all`.

From the root of a clone, `molecule test` converges, converges again to see nothing change, reboots, and verifies each
unit's state and a real answer. `molecule converge` leaves its host up, and `molecule destroy` removes it.

A scenario is one molecule.yml with its hosts and their variables, like tests/molecule/default/. The rest is shared, in
.config/molecule/config.yml.
"""

import pytest

from tests.lab.system import REPOSITORY

NAMES = sorted(file.parent.name for file in REPOSITORY.glob("tests/molecule/*/molecule.yml"))
SCENARIOS = [pytest.param(name, marks=pytest.mark.exhaustive if name == "switch" else ()) for name in NAMES]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scenario_passes_from_the_root_of_a_clone(lab, project, scenario):
    environment = {"LAB_LENT": str(lab.number), "MOLECULE_EPHEMERAL_DIRECTORY": str(project.folder / "molecule")}

    project.run("env", "-C", REPOSITORY, "molecule", "test", "-s", scenario, env=environment, timeout=600)

    assert lab.hosts() == {}
