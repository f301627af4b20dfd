"""A SIMULATED systemd, behind the agent's context, with only as much of it as a transaction can see.

It finds units by the real search path, forgets /run at a boot, and runs the real guard and proof where a unit names
them. tests/integration/test_change_cuts.py makes the same cuts with the real one.
"""

import re
import subprocess
from dataclasses import dataclass
from itertools import count

from hostctl.agent.errors import AgentError
from hostctl.agent.services.guard import REFUSAL_STATUS, guard_command
from hostctl.agent.services.readiness import prove_command
from hostctl.agent.state.paths import CHANGE_UNIT, MONITOR_TIMER, wanted_unit
from hostctl.agent.system.systemd import Systemd


@dataclass
class FakeUnit:
    state: str = "inactive"
    pid: int = 0
    invocation: str = ""
    command: str = ""
    restarts: int = 0
    started: float = 0
    stopped: float = 0


@dataclass
class EndedJob:
    def has_ended(self):
        return True

    def complaint(self):
        return ""

    def close(self):
        pass


class FakeSystemd(Systemd):
    def __init__(self, host):
        self.host = host
        self.paths = host.paths
        self.units = {}
        self.loaded = {}
        self.queued_starts = []
        self.refuses_to_enable = False
        self._invocations = count(1)
        self._wants = self.paths.etc_units / "multi-user.target.wants"
        self._wants.mkdir(parents=True)

    def unit(self, name):
        return self.units.setdefault(name, FakeUnit())

    def enabled(self):
        return sorted(link.name for link in self._wants.iterdir())

    def systemctl(self, *args, check=True, timeout=None, uid=None):
        self.host.step(f"systemctl {args[0]}")
        verb, *words = args
        if verb == "daemon-reload":
            self.reload()
        status = 0
        self._control_monitor_units(verb, [word for word in words if word.endswith((".timer", ".target"))])
        for name in [word for word in words if word.endswith(".service")]:
            if verb == "stop":
                self.stop(name)
                self.unit(wanted_unit(name.removesuffix(".service"))).state = "inactive"
            elif verb == "start":
                self.queued_starts.append(name)
            elif verb == "reset-failed" and self.unit(name).state == "failed":
                self.unit(name).state = "inactive"
            elif verb == "disable":
                (self._wants / name).unlink(missing_ok=True)
            elif verb == "enable" and (self.refuses_to_enable or not self._fragment(name)):
                status = 1
            elif verb == "enable" and not (self._wants / name).is_symlink():
                (self._wants / name).symlink_to(self._fragment(name))
        if check and status:
            raise AgentError(f"systemctl {verb} failed")
        return subprocess.CompletedProcess(args, status, "", "no" if status else "")

    def show_matching(self, patterns, properties, *, uid=None):
        self.host.step("systemctl show")
        return [self._properties(name) for name in patterns]

    def start_in_background(self, unit):
        self.host.step("systemctl start")
        self.start(unit)
        return EndedJob()

    def run_transient(self, unit, description, properties, argv):
        assert unit == CHANGE_UNIT
        self.unit(unit).state = "active"

    def output_since(self, unit, since, most_lines):
        return "loading the model\nout of patience\n" if self.unit(unit).command == "crash" else ""

    def reload(self):
        names = {file.name for folder in self._search_path() for file in folder.glob("*.service")}
        self.loaded = {name: self._text(name) for name in names}

    def start(self, name, automatic=False):
        unit = self.unit(name)
        if unit.state == "active" or name not in self.loaded:
            return
        text = self.loaded[name]
        service = name.removesuffix(".service")
        unit.restarts = unit.restarts + 1 if automatic else 0
        if (self.paths.units / f"{name}.wants" / wanted_unit(service)).is_symlink():
            self.unit(wanted_unit(service)).state = "active"
        with self.host.in_another_process():
            for words in re.findall(r"^ExecCondition=guard (.*)", text, re.MULTILINE):
                if self.paths.clearance(service).exists():
                    self.paths.clearance(service).unlink()
                elif status := guard_command(self.host.context, words.split()):
                    unit.state = "inactive" if status == REFUSAL_STATUS else "failed"
                    return
            unit.command = re.search(r"^ExecStart=(.*)", text, re.MULTILINE)[1]
            unit.invocation = str(next(self._invocations))
            unit.pid = self.host.spawn(name, unit.command)
            unit.state = "active"
            unit.started = self.host.clock.monotonic()
            arguments = [service, str(unit.pid), unit.invocation]
            if "ExecStartPost=prove" in text and prove_command(self.host.context, arguments):
                self.stop(name)
                unit.state = "failed"

    def stop(self, name):
        unit = self.unit(name)
        self.host.kill(unit.pid)
        unit.state = "inactive"
        unit.pid = 0
        unit.stopped = self.host.clock.monotonic()

    def crash(self, name):
        self.stop(name)
        self.unit(name).state = "failed"

    def _control_monitor_units(self, verb, names):
        for name in names:
            if verb == "enable" and name == MONITOR_TIMER:
                self.paths.monitor_link.parent.mkdir(exist_ok=True)
                self.paths.monitor_link.symlink_to(self._fragment(name))
            elif verb in ("start", "stop"):
                self.unit(name).state = "active" if verb == "start" else "inactive"

    def _search_path(self):
        return [self.paths.candidate_units, self.paths.etc_units, self.paths.units]

    def _fragment(self, name):
        return next((folder / name for folder in self._search_path() if (folder / name).is_file()), None)

    def _drop_ins(self, name):
        """One that is higher in the search path hides those of its name."""
        found = {file.name: file for folder in reversed(self._search_path()) for file in folder.glob(f"{name}.d/*")}
        return [found[key] for key in sorted(found)]

    def _text(self, name):
        return "".join(file.read_text() for file in [self._fragment(name), *self._drop_ins(name)])

    def _properties(self, name):
        unit = self.unit(name)
        fragment = self._fragment(re.sub("@.*[.]", "@.", name))
        file_state = "enabled" if name in self.enabled() else "disabled"
        return {
            "Id": name,
            "LoadState": "loaded" if fragment else "not-found",
            "ActiveState": unit.state,
            "SubState": "running" if unit.state == "active" else "dead",
            "Job": "",
            "NRestarts": str(unit.restarts),
            "Result": "exit-code" if unit.state == "failed" else "success",
            "MainPID": str(unit.pid),
            "InvocationID": unit.invocation,
            "ActiveEnterTimestampMonotonic": str(int(unit.started * 1e6)),
            "InactiveExitTimestampMonotonic": str(int(unit.started * 1e6)),
            "Wants": " ".join(link.name for link in self.paths.units.glob(f"{name}.wants/*")),
            "InactiveEnterTimestampMonotonic": str(int(unit.stopped * 1e6)),
            "FragmentPath": str(fragment or ""),
            "DropInPaths": " ".join(map(str, self._drop_ins(name))),
            "UnitFileState": file_state if fragment else "",
        }
