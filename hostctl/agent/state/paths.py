"""Where hostctl keeps things on a host."""

from pathlib import Path

from hostctl.agent.messages.service import unit_name

CHANGE_UNIT = "hostctl-change.service"
RECOVERY_UNIT = "hostctl-recover.service"
MONITOR_UNIT = "hostctl-monitor.service"
MONITOR_TIMER = "hostctl-monitor.timer"


def wanted_unit(service: str) -> str:
    """Return the name of the marker that is active from a start of the service until somebody asks it to stop."""
    return f"hostctl-wanted@{service}.target"


class Paths:
    """A test gives another `root`."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root

        self.state = root / "var/lib/hostctl"
        # Replacing this one file is the commit.
        self.committed = self.state / "committed.json"
        # It exists from the start of a change to its end, and has all that is needed to finish or undo the change.
        self.journal = self.state / "change.json"
        self.last_change = self.state / "last-change.json"
        # Disk space that a change gives up at its end, so that it can record its outcome on a full disk.
        self.reserve = self.state / "reserve"
        self.events = self.state / "events.jsonl"
        self.provisional_events = self.state / "provisional-events.jsonl"
        self.former_secrets = self.state / "former-secrets.json"
        self.generations = self.state / "generations"
        self.holds = self.state / "holds"
        self.ending_loan = self.state / "ending-loan.json"
        self.trials = self.state / "trials"
        self.secrets = self.state / "secrets"
        self.outages = self.state / "outages.json"
        self.receiver = self.state / "notify.json"
        self.archive = self.state / "archive"

        # A boot forgets all that is in /run, and a full disk does not affect it.
        self.run = root / "run/hostctl"
        self.lock = self.run / "lock"
        self.candidate_records = self.run / "candidate.json"
        self.change_logs = self.run / "changes"
        self.starts = self.run / "starts"
        self.trial_markers = self.run / "trials"
        self.devices = self.run / "devices"
        self.borrowers = self.run / "borrowers"
        self.planning_lock = self.run / "planning-lock"
        self.watches = self.run / "monitor.json"
        self.delivery_error = self.run / "notify-error"
        # The second takes the messages that a full disk cannot.
        self.outboxes = (self.state / "outbox", self.run / "outbox")

        # Each version of the agent has a folder here, and units call whichever the link points to.
        self.agents = root / "usr/local/lib/hostctl"
        self.agent_link = self.agents / "agent"

        # This is below /etc in systemd's search path, so that `systemctl mask` and `systemctl edit --full` work.
        self.units = root / "usr/local/lib/systemd/system"
        # This is above /etc, so that a candidate can stand in for a hand-written unit.
        self.candidate_units = root / "run/systemd/system.control"
        self.etc_units = root / "etc/systemd/system"
        self.monitor_link = self.etc_units / "timers.target.wants" / MONITOR_TIMER

    def unit_file(self, service: str) -> Path:
        return self.units / unit_name(service)

    def guard_drop_in(self, service: str) -> Path:
        return self.units / f"{unit_name(service)}.d" / "hostctl-guard.conf"

    def clearance(self, service: str) -> Path:
        """It lets one start skip its guard, which whoever asks for that start has just run."""
        return self.starts / f"{service}.cleared"

    def device_variables(self, service: str) -> Path:
        return self.devices / f"{service}.env"

    def secret_variables(self, folder: str) -> Path:
        return self.secrets / folder / "env"
