"""What `hostctl history` prints."""

from tests.unit.deploy.hosts import llama
from tests.unit.engines.test_endpoints import inventory, run  # noqa: F401
from tests.unit.history.samples import event, happen


def test_a_time_names_its_zone_and_a_bare_day_lines_up_with_it(inventory, tmp_path):  # noqa: F811
    path = inventory(box={"hostctl_services": {"chat": llama()}})
    happen(tmp_path / "docs/wiki", event(action="note", date="2026-07-04"), event(day=2))

    assert run(path, "history").splitlines() == [
        "2026-07-04            box/chat  note  by ops",
        "2026-08-02 09:00 UTC  box/chat  enable  done  by ops",
    ]
