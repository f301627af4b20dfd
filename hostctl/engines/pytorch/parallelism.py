"""How a model is divided among GPUs."""

from typing import NamedTuple

from hostctl.agent.frozen import frozen


class ParallelSizes(NamedTuple):
    tensor: int
    pipeline: int
    data: int

    @property
    def gpu_count(self) -> int:
        return self.tensor * self.pipeline * self.data


@frozen
class GpuLayout:
    """Layers are divided into `stages`, and each stage's tensors among `tensor` GPUs."""

    tensor: int
    stages: int
    first_gpu: int
    """The place of this host's first GPU among those of all hosts."""
    partition: tuple[int, ...] = ()
    """The number of layers in each stage, if the user has chosen them."""

    def stage_on(self, gpu: int) -> int:
        """Return the stage that runs on a GPU of this host."""
        return (self.first_gpu + gpu) // self.tensor % self.stages

    def layers_in(self, stage: int, layer_count: int) -> range:
        if len(self.partition) == self.stages and sum(self.partition) == layer_count:
            start = sum(self.partition[:stage])
            return range(start, start + self.partition[stage])
        return range(layer_count * stage // self.stages, layer_count * (stage + 1) // self.stages)
