"""Whether a runtime can load a model's format, and whether its GPUs can compute in it."""

from collections.abc import Iterator

from hostctl.agent.messages.headers import is_damaged
from hostctl.check.rules.findings import WARNING, Finding, about, from_engine
from hostctl.engines import engine_of
from hostctl.engines.checks import checks_for, describe_gpu
from hostctl.engines.memory import model_info_for
from hostctl.inventory.model.fleet import MAIN_MODEL, Fleet, Gpu, Service

UNSUPPORTED = "format-unsupported"
EMULATED = "format-emulated"


def model_damaged(fleet: Fleet, service: Service) -> Iterator[Finding]:
    for name, header in service.evidence.headers.items():
        if is_damaged(header):
            fix = "download it again" if name == MAIN_MODEL else "download it again, or correct the flag that names it"
            yield about(service, "model-damaged", header.message, fix)


def runtime_formats(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report a model that the runtime cannot load."""
    engine = engine_of(service)
    runtime = service.runtime
    model_format = _model_format(service)
    if runtime is None or model_format is None or model_format in runtime.formats or not engine.serves_a_model:
        return
    foreign_types = model_info_for(service).foreign_types
    if model_format == "rocmfpx":
        message = f"only the ROCmFPX fork of llama.cpp loads its model, and {runtime.name} does not list that format"
        yield about(service, UNSUPPORTED, message, "run it with that fork, and give the runtime formats: [rocmfpx]")
    elif found := checks_for(engine).unloadable_format(service, model_format):
        yield from_engine(service, UNSUPPORTED, found)
    elif foreign_types and not runtime.formats:
        types = ", ".join(map(str, foreign_types[:5]))
        message = f"its model has tensors of type {types}, which stock llama.cpp lacks"
        yield about(service, UNSUPPORTED, message, "run it with the build that it was made for", WARNING)


def gpu_formats(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report the first of the service's GPUs that cannot compute in the model's format."""
    model_format = _model_format(service)
    if model_format is None:
        return
    for gpu in service.gpus:
        if finding := _format_on_gpu(service, model_format, gpu):
            yield finding
            return


def _format_on_gpu(service: Service, model_format: str, gpu: Gpu) -> Finding | None:
    if model_format == "rocmfpx" and gpu.vendor != "amd":
        message = f"its model is made for the fork's HIP build, and {describe_gpu(gpu)} is no AMD card"
        return about(service, UNSUPPORTED, message, "take a standard GGUF of the model, or an AMD card")
    checks = checks_for(engine_of(service))
    if found := checks.missing_kernels(service, model_format, gpu):
        return from_engine(service, UNSUPPORTED, found)
    if found := checks.emulated_format(service, model_format, gpu):
        return from_engine(service, EMULATED, found)
    return None


def _model_format(service: Service) -> str | None:
    """Return the format that the model's files give, or else the one that its name or the inventory does."""
    model = service.model
    if model is None:
        return None
    info = model_info_for(service)
    file_name = (model.file or model.path or "").rpartition("/")[2].lower()
    is_named_gguf = file_name.endswith(".gguf") or model.quant is not None
    # A fork's GGUF shows tensor types of its own, but cannot say whose fork it is.
    may_be_a_forks = info.format is None or bool(info.foreign_types)
    if may_be_a_forks and (model.format == "rocmfpx" or (is_named_gguf and "rocmfp" in file_name)):
        return "rocmfpx"
    if info.format == "safetensors" and model.format in ("awq", "gptq", "fp8", "nvfp4"):
        return model.format
    if info.format:
        return info.format
    return "gguf" if is_named_gguf else model.format
