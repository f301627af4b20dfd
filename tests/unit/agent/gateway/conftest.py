import asyncio
import inspect
import tempfile
from pathlib import Path

import aiohttp
import pytest

from tests.unit.agent.gateway.fake_fleet import FakeFleet


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an `async def` test, whose first argument is the fleet."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}

    async def run():
        fleet = arguments["fleet"]
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as fleet.client:
            try:
                await asyncio.wait_for(test(**arguments), 60)
            finally:
                await fleet.close()

    asyncio.run(run())
    return True


@pytest.fixture
def fleet(monkeypatch):
    monkeypatch.setattr("hostctl.agent.gateway.scheduler._LOOK_AGAIN_S", 0.005)
    monkeypatch.setattr("hostctl.agent.gateway.scheduler._ASK_AGAIN_S", 0.01)
    monkeypatch.setattr("hostctl.agent.gateway.app._UPKEEP_S", 0.01)
    monkeypatch.setattr("hostctl.agent.gateway.server._POLL_S", 0.001)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    # The path of a unix socket must be short.
    with tempfile.TemporaryDirectory() as folder:
        yield FakeFleet(Path(folder))
