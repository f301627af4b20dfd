"""What an engine can tell of a service's flags and formats without contacting a host.

An engine's `checks.py` has a subclass of EngineChecks, and its instance CHECKS. The rules in `hostctl/check/rules/`
call these methods, and turn what they return into findings.
"""

from collections.abc import Iterator, Mapping

from hostctl.agent.frozen import frozen
from hostctl.engines import optional_module
from hostctl.engines.base import Engine, Version
from hostctl.engines.flags import Flag
from hostctl.engines.parsed_flags import InvalidFlagValue, ParsedFlags
from hostctl.inventory.model.fleet import Gpu, Model, Service

ERROR = "error"
WARNING = "warning"


@frozen
class EngineFinding:
    """A finding, less the service and the code, which the rule that asked for it adds."""

    message: str
    fix: str
    severity: str


@frozen
class DroppedFlag:
    since: Version
    """The first version that may lack it."""
    when: str
    instead: str


class EngineChecks:
    """The defaults find nothing."""

    dropped_flags: Mapping[str, DroppedFlag] = {}
    """Flags that releases have dropped. A table can only warn: the program on the host decides."""
    added_flags: Mapping[str, Version] = {}
    """Flags that older releases lack, and the first release that has each."""
    memory_flags: tuple[str, ...] = ()
    """The flags that decide memory. A near miss of one is reported, since it would also spoil the prediction."""
    open_worker_risk: str | None = None
    """What anyone can do who reaches a pipeline's worker, if it takes no key. It finishes "anyone who reaches it"."""

    def changed_flag(self, flag: Flag, version: Version | None) -> EngineFinding | None:
        """Report a flag that is written as only older releases take it."""
        return None

    def malformed_flags(self, service: Service) -> Iterator[EngineFinding]:
        """Yield each word of `args` whose form the engine's parser refuses."""
        yield from ()

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        """Yield what does not go together among its flags, model and GPUs. This may raise InvalidFlagValue.

        `nodes` is the number of services in its pipeline, or 1.
        """
        yield from ()

    def unsupported_on(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> Iterator[EngineFinding]:
        """Yield whatever in its build or its settings cannot run on this GPU."""
        yield from ()

    def poor_settings(self, service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
        """Yield the settings with which it starts and then serves badly. This may raise InvalidFlagValue."""
        yield from ()

    def needs_one_file(self, model: Model) -> bool:
        """Whether it cannot load this model, which is a whole repository, unless one file of it is named."""
        return False

    def invalid_value_severity(self, invalid: InvalidFlagValue) -> str:
        """Say how sure it is that a value which hostctl cannot read will also fail in every release and fork."""
        return WARNING

    def unset_share(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> EngineFinding | None:
        """Report flags that let it take too much of a GPU whose memory is also the host's."""
        return None

    def unloadable_format(self, service: Service, model_format: str) -> EngineFinding | None:
        """Report a model format that it cannot load on any GPU."""
        return None

    def missing_kernels(self, service: Service, model_format: str, gpu: Gpu) -> EngineFinding | None:
        """Report a model format that it cannot run on this GPU."""
        return None

    def emulated_format(self, service: Service, model_format: str, gpu: Gpu) -> EngineFinding | None:
        """Report a model format that it runs on this GPU only with slower kernels."""
        return None


def checks_for(engine: Engine) -> EngineChecks:
    module = optional_module(engine.name, "checks")
    checks: EngineChecks = module.CHECKS if module else EngineChecks()
    return checks


def describe_gpu(gpu: Gpu) -> str:
    return f"{gpu.name} ({gpu.arch or gpu.vendor})"
