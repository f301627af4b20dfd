"""What the command lines of the PyTorch engines have in common."""

import math
import re
from collections.abc import Sequence

from hostctl.engines.flags import flag_value, is_flag
from hostctl.engines.recognition import Recogniser

# These are the spellings of the tensor, pipeline and data sizes. Users carry them from one engine to another.
_PARALLEL_FLAGS = (
    ("--tensor-parallel-size", "-tp", "--tp-size", "--tp"),
    ("--pipeline-parallel-size", "-pp", "--pp-size"),
    ("--data-parallel-size", "-dp", "--dp-size", "--dp"),
)
_TAKES_NO_VALUE = re.compile(r"--(enable|disable|no|trust|enforce)-")


class PytorchRecogniser(Recogniser):
    takes_repository = True
    names_model_by_path = True

    def model_position(self, args: Sequence[str]) -> int | None:
        """The model usually follows `serve`, but it may also come after flags."""
        if not args:
            return None
        if not is_flag(args[0]):
            return 0
        if flag_value(args, *self.model_flags):
            return None
        for index in range(1, len(args)):
            word = args[index]
            if "/" in word and not is_flag(word) and not _awaits_value(args[index - 1]):
                return index
        return None

    def gpu_count(self, args: Sequence[str]) -> int | None:
        sizes = [flag_value(args, *spellings) or "1" for spellings in _PARALLEL_FLAGS]
        if not all(size.isdecimal() for size in sizes):
            return None
        return math.prod(int(size) for size in sizes)


def _awaits_value(word: str) -> bool:
    return is_flag(word) and "=" not in word and not _TAKES_NO_VALUE.match(word)
