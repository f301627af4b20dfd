"""A trial: a service that runs for a set time in place of others, with no edit to the inventory."""

from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing
from hostctl.agent.messages.events import describe_time
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.service import Manifest, ServiceRecord

TRY = "try"


@frozen(kw_only=True)
class TrialTerms:
    """What makes a change a trial."""

    service: str
    duration_s: float
    """It counts from the proof."""
    idled: tuple[str, ...] = ()
    """The on-demand services that are not known to fit beside it. No request wakes them meanwhile."""
    entry: dict[str, Any] | None = None
    """For a pasted command, the YAML values that keeping it would write. They hold no secret."""


@frozen(kw_only=True)
class Trial(TrialTerms):
    id: str
    """That of the change which began it."""
    by: str
    ends_at: float
    """In seconds since 1970."""
    until: str
    """The same moment, as events state a time."""
    records: dict[str, ServiceRecord]
    """While it lasts, these stand in for the committed ones: its own, and a disabled one for each that it displaced."""
    stopped: tuple[ServiceRecord, ...] = ()
    """What was running in its place."""
    candidate_files: tuple[str, ...] = ()
    """Its unit in /run, and what hides drop-ins from that."""
    hidden_files: tuple[str, ...] = ()
    """The hand-written files that its unit stands in for. Only keeping it removes them."""

    @property
    def record(self) -> ServiceRecord:
        return self.records[self.service]

    @property
    def displaced(self) -> list[str]:
        return [name for name in self.records if name != self.service]

    def shares_with(self, manifest: Manifest) -> bool:
        """Whether a service would use a GPU or a port of the trial's, or of what is to come back after it."""
        gpus = {gpu.name for record in self.records.values() for gpu in record.gpus}
        ports = {record.host_port for record in self.records.values() if record.host_port}
        return manifest.host_port in ports or any(gpu.name in gpus for gpu in manifest.gpus)

    def describe_for(self, service: str) -> str:
        """Say what the trial means for a service, which is its own or one that it keeps off."""
        if service == self.service:
            return f"on trial until {describe_time(self.until)}"
        return f"the trial of {self.service} has its place until {describe_time(self.until)}"

    @property
    def hint(self) -> str:
        return f"`hostctl try --end {self.service}` ends it now, and `hostctl try --keep {self.service}` keeps it"


@frozen
class RunningTrials:
    trials: tuple[Trial, ...] = ()


@frozen
class EndTrialRequest:
    id: str
    by: str
    reason: str | None = None


@frozen
class EndTrialReply:
    failures: tuple[Failure, ...] = ()
    """Why a service did not come back. The trial has ended all the same."""


LIST_TRIALS = Call("list-trials", "trials.listing", Nothing, RunningTrials)
END_TRIAL = Call("end-trial", "trials.end", EndTrialRequest, EndTrialReply)
