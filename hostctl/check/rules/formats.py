"""Whether a runtime can load a model's format, and whether its GPUs can compute in it."""

import re
from collections.abc import Iterator

from hostctl.check.rules.findings import ERROR, WARNING, Finding, about
from hostctl.engines import engine_of
from hostctl.engines.memory import facts_of
from hostctl.inventory.model.fleet import MAIN_MODEL, Fleet, Gpu, Service

UNSUPPORTED, EMULATED = "format-unsupported", "format-emulated"
# NVIDIA's compute capability from which a format is native, and from which vLLM's weight-only kernels stand in.
NATIVE_FROM = {"fp8": 89, "nvfp4": 100}
EMULATED_FROM = 75
AMD_WITHOUT_FP8 = ("gfx90", "gfx10", "gfx11")


def format_of(service: Service) -> str | None:
    """The files' own word wins, except that a fork's GGUF cannot say whose fork it is."""
    model, facts = service.model, facts_of(service)
    if model is None:
        return None
    file = (model.file or model.path or "").rpartition("/")[2].lower()
    may_be_a_forks = facts.format is None or facts.foreign_types
    if may_be_a_forks and (model.format == "rocmfpx" or (file.endswith(".gguf") and "rocmfp" in file)):
        return "rocmfpx"
    if facts.format == "safetensors" and model.format in ("awq", "gptq", *NATIVE_FROM):
        return model.format
    return facts.format or ("gguf" if file.endswith(".gguf") else model.format)


def model_damaged(fleet: Fleet, service: Service) -> Iterator[Finding]:
    for name, header in service.evidence.headers.items():
        if header.get("damaged"):
            fix = "download it again" if name == MAIN_MODEL else "download it again, or correct the flag that names it"
            yield about(service, "model-damaged", header["problem"], fix)


def runtime_formats(fleet: Fleet, service: Service) -> Iterator[Finding]:
    runtime, kind, foreign = service.runtime, format_of(service), facts_of(service).foreign_types
    if runtime is None or kind is None or kind in runtime.formats or not engine_of(service).serves_a_model:
        return
    if kind == "rocmfpx":
        message = f"only the ROCmFPX fork of llama.cpp loads its model, and {runtime.name} does not list that format"
        yield about(service, UNSUPPORTED, message, "run it with that fork, and give the runtime formats: [rocmfpx]")
    elif runtime.engine == "llamacpp" and kind != "gguf" and not _may_be_gguf(service, kind):
        message = f"its model is a checkpoint ({kind}), and llama.cpp loads only GGUF files"
        yield about(service, UNSUPPORTED, message, "take a GGUF of the model, or run it with vLLM or SGLang")
    elif foreign and not runtime.formats:
        message = f"its model has tensors of type {', '.join(map(str, foreign[:5]))}, which stock llama.cpp lacks"
        yield about(service, UNSUPPORTED, message, "run it with the build that it was made for", WARNING)


def _may_be_gguf(service: Service, kind: str) -> bool:
    """A GGUF can hold these two, and a file need not be named for what it is."""
    model = service.model
    return kind in ("bf16", "nvfp4") and bool(model and (model.path or model.file)) and not facts_of(service).format


def gpu_formats(fleet: Fleet, service: Service) -> Iterator[Finding]:
    kind = format_of(service)
    faults = [fault for gpu in service.gpus if kind and (fault := _on_gpu(service, kind, gpu))]
    yield from faults[:1]


def _on_gpu(service: Service, kind: str, gpu: Gpu) -> Finding | None:
    engine, name = engine_of(service).name, f"{gpu.name} ({gpu.arch or gpu.vendor})"
    added = service.runtime is not None and kind in service.runtime.formats

    def unsupported(severity: str = ERROR) -> Finding:
        message = f"{engine} has no {kind.upper()} kernels for {name}"
        return about(service, UNSUPPORTED, message, "take another quantisation of the model, or another GPU", severity)

    if kind == "rocmfpx" and gpu.vendor != "amd":
        message = f"its model is made for the fork's HIP build, and {name} is no AMD card"
        return about(service, UNSUPPORTED, message, "take a standard GGUF of the model, or an AMD card")
    if engine not in ("vllm", "sglang") or kind not in NATIVE_FROM:
        return None
    if gpu.vendor == "amd":
        lacks = kind == "nvfp4" or (gpu.arch or "").startswith(AMD_WITHOUT_FP8)
        return unsupported(ERROR if kind == "nvfp4" else WARNING) if lacks and not added else None
    if not (arch := re.match(r"sm_(\d+)", gpu.arch or "")) or int(arch[1]) >= NATIVE_FROM[kind]:
        return None
    if not added and (int(arch[1]) < EMULATED_FROM or (engine, kind) == ("sglang", "nvfp4")):
        return unsupported()
    message = f"{name} cannot compute in {kind.upper()}: the weights stay small, but long prompts are slower"
    return about(service, EMULATED, message, "accept that with ignore, or take an AWQ or GPTQ quantisation", WARNING)
