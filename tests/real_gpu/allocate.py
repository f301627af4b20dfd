"""allocate.py nvidia|amd PCI MIB: takes memory on a real GPU through CUDA or HIP, and keeps it until it is stopped.

A negative MIB takes all that is free but so much.
"""

import ctypes
import os
import signal
import sys

vendor, pci, asked = sys.argv[1], sys.argv[2].encode(), int(sys.argv[3]) << 20
device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()


def call(library, function, *arguments):
    if status := getattr(library, function)(*arguments):
        sys.exit(f"{function} failed with status {status}")


def size_to_take(library, function):
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call(library, function, ctypes.byref(free), ctypes.byref(total))
    return ctypes.c_size_t(asked if asked > 0 else free.value + asked)


if vendor == "nvidia":
    cuda = ctypes.CDLL("libcuda.so.1")
    call(cuda, "cuInit", 0)
    call(cuda, "cuDeviceGetByPCIBusId", ctypes.byref(device), pci)
    call(cuda, "cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call(cuda, "cuCtxSetCurrent", context)
    size = size_to_take(cuda, "cuMemGetInfo_v2")
    call(cuda, "cuMemAlloc_v2", ctypes.byref(memory), size)
    call(cuda, "cuMemsetD8_v2", memory, 1, size)
    call(cuda, "cuCtxSynchronize")
else:
    hip = ctypes.CDLL(f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/libamdhip64.so")
    call(hip, "hipDeviceGetByPCIBusId", ctypes.byref(device), pci)
    call(hip, "hipSetDevice", device)
    size = size_to_take(hip, "hipMemGetInfo")
    call(hip, "hipMalloc", ctypes.byref(memory), size)
    call(hip, "hipMemset", memory, 1, size)
    call(hip, "hipDeviceSynchronize")
signal.signal(signal.SIGINT, signal.SIG_DFL)
print("allocated", flush=True)
signal.pause()
