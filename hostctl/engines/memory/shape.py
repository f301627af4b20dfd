"""What decides a model's memory, whichever file it was read from."""

from collections.abc import Mapping
from typing import Any

from hostctl.agent.frozen import frozen

MAX_LAYERS = 1024
MAX_COUNT = 1 << 31


class UnknownShape(Exception):
    """The keys do not say how much the model keeps for each token."""


@frozen
class Attention:
    """What one layer keeps for each token."""

    kv_heads: int
    key_dim: int
    value_dim: int
    window: int | None = None


@frozen
class RecurrentState:
    """Elements that one recurrent layer keeps for each sequence, however long."""

    conv_width: int
    conv_steps: int
    ssm: int

    @classmethod
    def from_ssm(cls, kernel: int, inner: int, state: int, groups: int) -> "RecurrentState":
        """Return the state of a Mamba layer, or of a Gated DeltaNet layer, which has the same form."""
        return cls(conv_width=inner + 2 * groups * state, conv_steps=kernel - 1, ssm=state * inner)


@frozen
class Layer:
    attention: Attention | None = None
    state: RecurrentState | None = None


@frozen
class Shape:
    layers: tuple[Layer, ...]
    heads: int | None = None
    hidden: int | None = None
    vocabulary: int | None = None
    trained_context: int | None = None
    feed_forward: int | None = None
    """The width of a feed-forward network, or of one expert."""
    experts_used: int = 0
    """For each token."""
    latent_rank: int | None = None
    """Only a model with multi-head latent attention has one."""
    mtp_layers: int = 0
    """The layers of its multi-token prediction (MTP) draft head, which are not among `layers`."""
    tied_embedding: bool = False
    ssm_is_f32: bool = False

    @property
    def full_attention(self) -> Attention | None:
        """A layer that keeps every token. The layers of an MTP draft head are like it."""
        return next((layer.attention for layer in self.layers if layer.attention and not layer.attention.window), None)


@frozen
class ModelKeys:
    """A header's or a config's keys, each checked as it is used. One that is implausible raises UnknownShape."""

    values: Mapping[str, Any]
    prefix: str = ""

    def get(self, name: str) -> Any:
        return self.values.get(self.prefix + name)

    def count(self, *names: str) -> int | None:
        """Return the value of the first spelling that is present."""
        for name in names:
            if self.get(name) is not None:
                return self._checked(name, self.get(name))
        return None

    def required(self, *names: str) -> int:
        """Return a count that must be present and above zero."""
        count = self.count(*names)
        if count is None:
            raise UnknownShape(f"{self.prefix}{names[0]} is missing")
        if count == 0:
            raise UnknownShape(f"{self.prefix}{names[0]} is 0")
        return count

    def layer_count(self, *names: str) -> int:
        count = self.required(*names)
        if count > MAX_LAYERS:
            raise UnknownShape(f"{self.prefix}{names[0]} claims {count:,} layers, which no model has")
        return count

    def by_layer(self, name: str, layers: int) -> list[int] | None:
        """Return a count for each layer, from a key that is a list or is one number for them all."""
        value = self.get(name)
        if value is None:
            return None
        values = value if isinstance(value, list | tuple) else [value] * layers
        if len(values) < layers:
            raise UnknownShape(f"{self.prefix}{name} lists {len(values)} layers, not {layers}")
        return [self._checked(name, item) for item in values[:layers]]

    def _checked(self, name: str, value: object) -> int:
        if not isinstance(value, int) or not 0 <= value < MAX_COUNT:
            raise UnknownShape(f"{self.prefix}{name} is {value!r:.40}, which is not a plausible count")
        return int(value)


def last_of_each_period(period: int, layers: int) -> list[bool]:
    """Return whether each layer is the last of its group of `period`. With a period of 0, none is."""
    return [period > 0 and (index + 1) % period == 0 for index in range(layers)]
