"""A host in a temporary folder, on which the real agent runs. systemd, /proc, the driver and the time are SIMULATED."""

import json
import os
import shutil
import zipfile
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import count

from hostctl.agent.context import Context
from hostctl.agent.gpus.drivers import Card, Holder, nvidia
from hostctl.agent.gpus.drivers.common import VendorReading
from hostctl.agent.messages.change import BeginRequest, Change, ChangeStep, FollowRequest
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import GpuSpec, Launch, Manifest, Ownership, ServiceRecord, State
from hostctl.agent.services import load_monitor
from hostctl.agent.state import install
from hostctl.agent.state.paths import CHANGE_UNIT, RECOVERY_UNIT, Paths
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.unit_files import marked
from hostctl.agent.system import processes
from hostctl.agent.system.clock import Clock
from hostctl.agent.transaction.begin import begin
from hostctl.agent.transaction.follow import follow
from hostctl.agent.transaction.recover import recover_command
from hostctl.agent.transaction.run import change_command
from tests.unit.agent.fake_systemd import FakeSystemd

GPU = GpuSpec(name="rtx", vendor="nvidia", memory_mib=24000)
MODEL_MIB = 20000


class Cut(BaseException):
    """The process has gone. Nothing in the agent catches this."""


class FakeClock(Clock):
    def __init__(self):
        self.now = 1000.0
        self.on_sleep = lambda: None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 1)
        self.on_sleep()


def own(name, state="enabled", command="serve", **keys):
    """Return the record of a service that takes most of the card. The command `crash` exits at once."""
    text = f"[Service]\nExecCondition=guard {name}\nExecStart={command}\nExecStartPost=prove\n"
    launch = Launch(argv=command.split(), user="root")
    settings = {"launch": launch, "revision": command, "unit_text": marked(text), "entry": {"args": command}}
    return _record(name, state, managed=True, ownership=Ownership.MANAGED, **settings | keys)


def hand_written(name, state="enabled"):
    text = marked(f"[Service]\nExecCondition=guard {name} hand-written\n")
    return _record(name, state, managed=False, ownership=Ownership.HAND_WRITTEN, unit_text=text)


def _record(name, state, **keys):
    defaults = {"gpus": (GPU,), "declared_mib": MODEL_MIB, "start_timeout": 900, "drain_timeout": 60}
    return ServiceRecord(name=name, state=State(state), **defaults | keys)


class FakeHost:
    def __init__(self, root, monkeypatch):
        self.paths = Paths(root)
        self.clock = FakeClock()
        self.systemd = FakeSystemd(self)
        self.context = Context(self.paths, self.systemd, self.clock)
        self.driver_problem = None
        self.steps = []
        """Each call to systemd and each write to the disk, since the list was last emptied."""
        self.cut_at = None
        self._is_in_another_process = False
        self._memory = {}
        self._ids = count(100)
        self._proc = root / "proc"
        for folder in (self._proc, root / "dev"):
            folder.mkdir()
        (root / "dev/nvidia-uvm").touch()
        (self._proc / "meminfo").write_text("MemAvailable: 100000000 kB\n")
        self._monkeypatch = monkeypatch
        self.use_agent("first")
        monkeypatch.setattr(processes, "PROC", self._proc)
        monkeypatch.setattr(load_monitor, "PROC", self._proc)
        monkeypatch.setattr(nvidia, "read", self._read_driver)
        monkeypatch.setattr(os, "fsync", lambda descriptor: self.step("fsync"))

    def use_agent(self, digest):
        bundle = self.paths.root / f"{digest}.pyz"
        with zipfile.ZipFile(bundle, "w") as archive:
            archive.writestr("DIGEST", digest)
        self._monkeypatch.setattr(install, "ORIGIN", bundle)

    def snapshot(self, folder):
        """Copy the host into a folder, and return a function that puts it back as it is now."""
        shutil.copytree(self.paths.root, folder, symlinks=True)
        saved = deepcopy((self.systemd.units, self.systemd.loaded, self._memory))

        def restore():
            shutil.rmtree(self.paths.root)
            shutil.copytree(folder, self.paths.root, symlinks=True, copy_function=shutil.copy)
            self.systemd.units, self.systemd.loaded, self._memory = deepcopy(saved)

        return restore

    # What the simulation is made of.

    def step(self, name):
        if self._is_in_another_process:
            return
        if len(self.steps) == self.cut_at:
            self.cut_at = None
            raise Cut(name)
        self.steps.append(name)

    @contextmanager
    def in_another_process(self):
        """The guard and the proof belong to their service's unit, so a cut of the change does not hit them."""
        self._is_in_another_process = True
        try:
            yield
        finally:
            self._is_in_another_process = False

    def spawn(self, unit, command="serve", mib=MODEL_MIB):
        pid = next(self._ids)
        if command != "crash":
            folder = self._proc / str(pid)
            folder.mkdir()
            (folder / "stat").write_text(f"{pid} (server) S 1 {'0 ' * 30}")
            (folder / "status").write_text("Name: server\nUid: 0 0 0 0\n")
            (folder / "cgroup").write_text(f"0::/system.slice/{unit}\n")
            self._memory[pid] = mib
            assert sum(self._memory.values()) <= GPU.memory_mib, f"{unit} started on a card that was full"
        return pid

    def kill(self, pid):
        if self._memory.pop(pid, None) is not None:
            shutil.rmtree(self._proc / str(pid))

    def _read_driver(self):
        if self.driver_problem:
            return VendorReading(problem=Failure(self.driver_problem, FailureCode.GPU_UNAVAILABLE))
        used = sum(self._memory.values())
        holders = tuple(Holder(pid, mib) for pid, mib in self._memory.items())
        figures = {"total_mib": GPU.memory_mib, "used_mib": used, "available_mib": GPU.memory_mib - used}
        return VendorReading((Card("nvidia", "0000:01:00.0", uuid="GPU-1", holders=holders, **figures),))

    # What a controller and an owner do.

    def plan(self, *steps, **keys):
        """Each step is a kind and a record, or a ChangeStep."""
        made = tuple(step if isinstance(step, ChangeStep) else self.make_step(*step) for step in steps)
        enabled = tuple(step.name for step in made if step.manifest.enabled)
        number = read_committed(self.paths).number
        facts = {"id": f"change{next(self._ids)}", "action": "deploy", "by": "me"}
        return Change(**facts, commit_number=number, enabled=enabled, steps=made, **keys)

    def make_step(self, kind, record, **keys):
        old = read_committed(self.paths).services.get(record.name)
        manifest = Manifest(**{name: getattr(record, name) for name in Manifest.__dataclass_fields__})
        new = None if record.state is State.RETIRED else record
        step = ChangeStep(
            kind=kind, manifest=manifest, new=new, old=old, old_state=old.state if old else State.DISABLED
        )
        return replace(step, boots=record.unit in self.systemd.enabled(), **keys)

    def begin(self, change, secrets=None):
        return begin(self.context, BeginRequest(change, secrets or {})).refusal

    def run_change_unit(self):
        """As systemd would: the change, and then its ExecStopPost, however it ended."""
        try:
            change_command(self.context, [])
        except Cut:
            self.end_change_unit()
            raise
        self.end_change_unit()

    def end_change_unit(self):
        try:
            recover_command(self.context, [])
        finally:
            self.systemd.unit(CHANGE_UNIT).state = "inactive"

    def apply(self, *steps, secrets=None):
        """Make a change from start to end, and return its result."""
        change = self.plan(*steps)
        if refusal := self.begin(change, secrets):
            return refusal
        self.run_change_unit()
        return self.result(change)

    def result(self, change):
        return follow(self.context, FollowRequest(id=change.id, timeout_s=5)).result

    def write_by_hand(self, name):
        (self.paths.etc_units / f"{name}.service").write_text("[Service]\nExecStart=mine\n")
        self.systemd.systemctl("enable", f"{name}.service")
        self.systemd.reload()
        self.systemd.start(f"{name}.service")

    def boot(self):
        """Cut the power and turn it on again."""
        systemd = self.systemd
        for name in list(systemd.units):
            systemd.stop(name)
        shutil.rmtree(self.paths.root / "run", ignore_errors=True)
        systemd.reload()
        # systemd makes its list of jobs before the recovery runs.
        systemd.queued_starts = [name for name in systemd.enabled() if name != RECOVERY_UNIT]
        if RECOVERY_UNIT in systemd.enabled():
            recover_command(self.context, ["boot"])
        for name in systemd.queued_starts:
            systemd.start(name)

    # What can be seen.

    def running(self):
        """Return the command of each service that runs, by name."""
        units = self.systemd.units
        return {name.removesuffix(".service"): units[name].command for name in units if units[name].pid}

    def events(self):
        return [json.loads(line) for line in self.paths.events.read_text().splitlines()]
