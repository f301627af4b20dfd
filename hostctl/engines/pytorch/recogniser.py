"""What the command lines of the PyTorch engines have in common."""

import re
from collections.abc import Sequence
from itertools import pairwise

from hostctl.engines.flags import flag_value, is_flag
from hostctl.engines.recognition import Invocation, Recogniser

# These are the spellings of the tensor, pipeline and data sizes. Users carry them from one engine to another.
_PARALLEL_FLAGS = (
    ("--tensor-parallel-size", "-tp", "--tp-size", "--tp"),
    ("--pipeline-parallel-size", "-pp", "--pp-size"),
    ("--data-parallel-size", "-dp", "--dp-size", "--dp"),
)
_TAKES_NO_VALUE = re.compile(r"--(enable|disable|no|trust|enforce)-")
LIBRARY_PREFIXES = (
    *("TORCH", "PYTORCH_", "TRITON_", "FLASHINFER_", "TRANSFORMERS_", "TOKENIZERS_", "RAY_", "MODELSCOPE_"),
    *("SAFETENSORS_", "MAX_JOBS"),
)
"""How the names of the variables begin that the libraries under these engines read."""


class PytorchRecogniser(Recogniser):
    takes_repository = True
    names_model_by_path = True
    modelscope_variable = ""
    """It makes the engine download from ModelScope."""
    card_flags: tuple[str, ...] = ()
    """The flags of `device_selection`, whose job `gpus` takes over."""

    def download_folder(self, invocation: Invocation) -> str | None:
        return flag_value(invocation.args or (), "--download-dir")

    def other_hub(self, invocation: Invocation) -> str | None:
        is_set = invocation.env.get(self.modelscope_variable, "").lower() in ("1", "true")
        return "ModelScope" if is_set else None

    def renumber_devices(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        args = invocation.args or ()
        if self.device_selection(invocation) is None:
            return list(args), dict(invocation.env)
        kept = []
        for previous, word in pairwise(["", *args]):
            names = {previous.replace("_", "-"), word.partition("=")[0].replace("_", "-")}
            if not names.intersection(self.card_flags):
                kept.append(word)
        return kept, dict(invocation.env)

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
        tensor, pipeline, data = (int(size) for size in sizes)
        if "--enable-dp-attention" in args:
            data = 1  # The replicas then share the cards of the tensor group.
        return tensor * pipeline * data


def _awaits_value(word: str) -> bool:
    return is_flag(word) and "=" not in word and not _TAKES_NO_VALUE.match(word)
