"""What an engine's memory rule is given, and what it must answer.

An engine's `memory.py` has a subclass of MemoryRule, and its instance MEMORY_RULE. Without one, the need of a service
is unknown until the inventory states it or a host measures it.
"""

import re
from abc import ABC, abstractmethod

from hostctl.agent.frozen import frozen
from hostctl.engines import optional_module
from hostctl.engines.base import Engine
from hostctl.engines.memory.estimate import Device, Estimate
from hostctl.engines.memory.model_info import ModelInfo
from hostctl.engines.parsed_flags import ParsedFlags


@frozen
class EstimateInput:
    flags: ParsedFlags
    model: ModelInfo
    other_models: dict[str, ModelInfo]
    """Projectors, adapters and drafts, by the word that names each."""
    devices: tuple[Device, ...]
    """Its GPUs on this host, or else one device for the CPU."""
    rank: int = 0
    nodes: int = 1
    context: int | None = None
    """A context length to use in place of the one that the flags give."""
    flags_are_hidden: bool = False
    """Whether an image's entrypoint or a configuration file decides flags that hostctl cannot see."""

    @property
    def is_on_cpu(self) -> bool:
        return self.devices[0].vendor is None


class MemoryRule(ABC):
    """Each method that reads flags may raise InvalidFlagValue."""

    context_flag: str
    """The flag that sets the context length."""
    offload_flag: str | None = None
    """What to tell a user to set, to keep part of the model on the CPU."""
    whole_model_setting: str | None = None
    """What to tell a user to set, so that the engine moves nothing to the CPU."""
    understood_flags: tuple[str, ...] | None = None
    """Patterns for the flags that the rule counts or that free no memory, without any `no-`. None stands for all."""

    @abstractmethod
    def estimate(self, inputs: EstimateInput) -> Estimate:
        """Return the need on each device. A part that cannot be worked out is marked unknown, never guessed."""

    def doubts_about_flags(self, flags: ParsedFlags) -> list[str]:
        """Return a doubt that names the flags whose effect on memory the rule does not know, if there are any."""
        if self.understood_flags is None:
            return []
        understood = re.compile(f"(no-)?({'|'.join(self.understood_flags)})")
        unknown = [flag.spelling for flag in flags.flags if not understood.fullmatch(flag.name)]
        if not unknown:
            return []
        return [f"what memory it takes with {', '.join(dict.fromkeys(unknown))}"]

    def other_models(self, flags: ParsedFlags) -> list[str]:
        """Return the paths and repositories that the flags name beside the model."""
        return []

    def gpus_asked_for(self, flags: ParsedFlags) -> int:
        """Return how many GPUs of one host the flags are written for."""
        return 1

    def budget_flag(self, flags: ParsedFlags) -> str | None:
        """Return the flag that limits it to a part of each GPU, if it works within such a limit."""
        return None

    def divides_among(self, model: ModelInfo, gpu_count: int) -> bool:
        """Whether it can spread this model over so many GPUs, in the way that it does unasked."""
        return True


def memory_rule_for(engine: Engine) -> MemoryRule | None:
    module = optional_module(engine.name, "memory")
    rule: MemoryRule | None = module.MEMORY_RULE if module else None
    return rule
