import os

from hostctl.agent.monitor.snapshots import SNAPSHOT_UNIT, refresh_snapshot
from hostctl.agent.routing.paths import GatewayPaths


def test_a_snapshot_is_taken_only_for_a_gateway_and_often_only_while_somebody_looks(host, monkeypatch):
    files = GatewayPaths(host.paths)

    def is_taken():
        started = []
        monkeypatch.setattr(host.systemd, "run_transient", lambda unit, *rest: started.append(unit))
        refresh_snapshot(host.context)
        return started == [SNAPSHOT_UNIT]

    def touch(path, age_s=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, host.clock.time() - age_s))

    assert not is_taken()
    assert host.steps == []
    touch(files.installed)
    assert is_taken()
    touch(files.snapshot, 20)
    assert not is_taken()
    touch(files.last_look, 20)
    assert is_taken()
    touch(files.last_look, 400)
    assert not is_taken()
    touch(files.snapshot, 400)
    assert is_taken()
