"""A change to one host's services, the calls that take it along, and how it ended."""

from dataclasses import field, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.flags import FlagQuery
from hostctl.agent.messages.gateway import GatewayChange, GatewayPayload
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.outcome import ChangeResult
from hostctl.agent.messages.relocation import Relocation
from hostctl.agent.messages.service import Manifest, Receiver, ServiceRecord, ServiceSecrets, State
from hostctl.agent.messages.trials import TrialTerms


class StepKind(StrEnum):
    START = "start"
    RESTART = "restart"
    AWAIT = "await"
    """It is loading already, and only has to be proved."""
    STOP = "stop"
    RETIRE = "retire"
    INSTALL = "install"
    """It is disabled, and gets a new unit."""
    UPDATE = "update"
    """Its record or its unit changes in place, with no restart."""


# A service must be proved after a step of the first group, and is stopped by one of the second.
STARTING = (StepKind.START, StepKind.RESTART, StepKind.AWAIT)
STOPPING = (StepKind.RESTART, StepKind.STOP, StepKind.RETIRE)


@frozen(kw_only=True)
class Retirement:
    reason: str | None
    successor: str | None
    date: str | None


@frozen(kw_only=True)
class ChangeStep:
    """What a change does to one service, with its unit rendered."""

    kind: StepKind
    manifest: Manifest
    new: ServiceRecord | None
    """The record to commit. It is None for a retirement."""
    old: ServiceRecord | None
    old_state: State
    changes: tuple[str, ...] = ()
    """What differs, in words for the history."""
    new_secrets: str | None = None
    """The folder to write its secrets to, if they are new."""
    keeps_unit: bool = False
    """The unit file that is on the host stays as it is."""
    displaces: tuple[str, ...] = ()
    """The hand-written files that the commit archives and removes."""
    archives: tuple[str, ...] = ()
    """The hand-written files that the commit archives and leaves in place."""
    boots: bool | None = None
    was_loading: bool = False
    retirement: Retirement | None = None
    flag_query: FlagQuery | None = None
    formerly: str | None = None
    """The HOST/NAME of the service that arrives here by a rename or a move."""
    inherited: tuple[Generation, ...] = ()
    """Its generations from there, which the commit makes its own."""
    becomes: str | None = None
    """The HOST/NAME under which it goes on. Its unit is removed as in a retirement, but it is not retired."""

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def unit(self) -> str:
        return self.manifest.unit

    @property
    def before(self) -> ServiceRecord:
        """What the service runs as before the change. The inventory describes a unit that has no record."""
        if self.old and (self.old.managed or self.manifest.managed):
            return self.old
        known_by = self.new or self.old
        return replace(ServiceRecord.unrecorded(self.manifest), secrets=known_by.secrets if known_by else None)

    @property
    def after(self) -> ServiceRecord:
        """The new record of a step that is not a retirement."""
        assert self.new is not None
        return self.new


@frozen(kw_only=True)
class Change:
    """Every change also brings the host's agent up to date, so one with no steps does only that."""

    id: str
    action: str
    by: str
    reason: str | None = None
    commit_number: int
    """The commit that the plan was made from. The host refuses the change if it has had another since."""
    enabled: tuple[str, ...]
    """The services that are meant to run afterwards."""
    steps: tuple[ChangeStep, ...]
    decision_timeout_s: float | None = None
    """For hosts that change together: each waits at the barriers, and this long for the decision to commit."""
    gateway: GatewayChange | None = None
    """It is carried out first, and like the agent's update it is not rolled back."""
    trial: TrialTerms | None = None
    """With this, its commit puts the steps in force only until the trial ends, and installs nothing."""
    keeps_trial: str | None = None
    """The id of the trial that it commits for good."""
    relocation: Relocation | None = None

    @property
    def changes_with_others(self) -> bool:
        """Whether this host commits only if other hosts do, as the ranks of a pipeline must."""
        return self.decision_timeout_s is not None

    def steps_of(self, *kinds: StepKind) -> list[ChangeStep]:
        return [step for step in self.steps if step.kind in kinds]


class Barrier(StrEnum):
    """A point that hosts which change together all reach before any goes on."""

    DRAINED = "drained"
    STOPPED = "stopped"
    UNDONE = "undone"


@frozen(kw_only=True)
class RankVersion:
    pipeline: str
    service: str
    version: str


@frozen
class BeginRequest:
    change: Change
    secrets: dict[str, ServiceSecrets] = field(default_factory=dict)
    """By service, for the steps that have `new_secrets`."""
    gateway: GatewayPayload | None = None
    receiver: Receiver | None = None


@frozen
class BeginReply:
    refusal: ChangeResult | None = None
    versions: tuple[RankVersion, ...] = ()
    """Only a rehearsal asks for these."""


@frozen
class Decision:
    """Whether to commit. The first decision stands, and a change that is cancelled before it begins never does."""

    id: str
    cancel: Failure | None = None
    """Why it is to be rolled back. None means commit."""


@frozen(kw_only=True)
class FollowRequest:
    """Waits until the change ends or needs the controller. Its progress is reported on the way."""

    id: str
    lines_seen: int = 0
    """This many lines of progress are not sent again."""
    opened: tuple[Barrier, ...] = ()
    """The barriers that the host may pass. The call ends when the host waits at any other."""
    until_proved: bool = False
    """Also end once the change waits for the decision, or has begun to roll back."""
    timeout_s: float | None = None


class Phase(StrEnum):
    RUNNING = "running"
    AT_BARRIER = "at-barrier"
    PROVED = "proved"
    ROLLING_BACK = "rolling-back"
    ENDED = "ended"
    NEVER_BEGAN = "never-began"


@frozen
class ChangeStatus:
    phase: Phase
    barrier: Barrier | None = None
    failure: Failure | None = None
    """Why it is rolling back."""
    result: ChangeResult | None = None


REHEARSE = Call("rehearse", "transaction.begin", Change, BeginReply)
BEGIN = Call("begin", "transaction.begin", BeginRequest, BeginReply)
DECIDE = Call("decide", "transaction.follow", Decision, Nothing)
FOLLOW = Call("follow", "transaction.follow", FollowRequest, ChangeStatus)
