"""Takes `python -m sglang.launch_server` as far as the checks that come before its scheduler starts."""

import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import torch
from common import GPU_COUNT, card, judge_all


class AbsentKernels:
    """An importer that stands in for the packages of kernels, which are not installed."""

    def find_spec(self, name, *_):
        if name.partition(".")[0] in ("sgl_kernel", "deep_gemm"):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(name=spec.name)

    def exec_module(self, module):
        pass


def simulate_card():
    sys.meta_path.insert(0, AbsentKernels())
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: GPU_COUNT
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_name = lambda *_, **__: card.name
    torch.cuda.get_device_properties = lambda *_, **__: card
    torch.cuda.get_device_capability = lambda *_, **__: (card.major, card.minor)
    torch.cuda.mem_get_info = lambda *_, **__: (card.total_memory, card.total_memory)


def judge(words):
    from sglang.srt.server_args import prepare_server_args

    args = prepare_server_args(words)
    if hasattr(args, "resolve_once"):  # Before 1.0, making the arguments resolves them.
        args.resolve_once()
    args.check_server_args()


if __name__ == "__main__":
    simulate_card()
    judge_all(judge)
