"""What a llama.cpp process holds on a GPU beside the buffers that it logs. Figures are in MiB.

Those for CUDA were fitted to an H100, after a long prompt. HIP's are an assumption.
"""

from hostctl.engines.llamacpp.settings import ServerSettings
from hostctl.engines.memory.estimate import Device
from hostctl.engines.memory.shape import Shape

CUDA_MIB = 605
CUDA_MIB_PER_TOKEN = 1 / 64
# An expert router, and attention without its flash kernel, each load cuBLAS and fill a pool.
CUDA_EXPERTS_MIB = 100
CUDA_PLAIN_ATTENTION_MIB = 200
HIP_MIB = 500

# A context grows with the number of a card's processors, so a smaller card than the H100 may take far less.
LARGE_CARD_MIB = 70 * 1024
LEAST_ON_LARGE_CARD_MIB = 520
LEAST_MIB = 200


def runtime_mib(device: Device, shape: Shape | None, settings: ServerSettings) -> float:
    if device.vendor is None:
        return 0
    if device.vendor != "nvidia":
        return HIP_MIB
    mib = CUDA_MIB + CUDA_MIB_PER_TOKEN * settings.tokens_at_once
    if not settings.flash_attention:
        return mib + CUDA_PLAIN_ATTENTION_MIB
    if shape and shape.experts_used:
        return mib + CUDA_EXPERTS_MIB
    return mib


def least_runtime_mib(device: Device) -> float:
    if device.vendor is None:
        return 0
    is_large = device.vendor == "nvidia" and not device.unified and (device.memory or 0) >= LARGE_CARD_MIB
    return LEAST_ON_LARGE_CARD_MIB if is_large else LEAST_MIB
