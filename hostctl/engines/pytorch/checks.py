"""The checks that hold for every engine built on PyTorch."""

from collections.abc import Iterator, Mapping
from typing import Any

from hostctl.engines import engine_of
from hostctl.engines.builds import PublishedBuild, compute_capability, mismatch
from hostctl.engines.checks import ERROR, WARNING, EngineChecks, EngineFinding, describe_gpu
from hostctl.engines.memory import estimate_input, model_info_for
from hostctl.engines.parsed_flags import InvalidFlagValue, ParsedFlags
from hostctl.engines.pytorch.memory import GpuShareRule
from hostctl.engines.pytorch.wheels import wrong_torch
from hostctl.inventory.model.fleet import Gpu, Model, Runtime, Service

# From these compute capabilities on, an NVIDIA card computes in the format itself.
NATIVE_FROM = {"fp8": 89, "nvfp4": 100}
# From this one on, kernels that expand the weights as they go can stand in.
EMULATED_FROM = 75
AMD_WITHOUT_FP8 = ("gfx90", "gfx10", "gfx11")


class PytorchChecks(EngineChecks):
    memory_rule: GpuShareRule
    emulated_formats: tuple[str, ...]
    """The formats for which it has kernels that stand in on older NVIDIA cards."""
    long_context_variable: str
    """The variable that allows a context longer than the model was trained for."""
    long_context_flags: tuple[str, ...]
    """The flags that can change what the model says of its context."""
    right_build: Mapping[str, str]
    """Where to get a build for each vendor's cards."""

    def published_build(self, runtime: Runtime, flags: ParsedFlags) -> PublishedBuild | None:
        """Return what the runtime's wheel or image is built for, if its name says."""
        return None

    def cuda_major(self, flags: ParsedFlags) -> int | None:
        """Return the CUDA that the release's usual wheel is built for, if that is known."""
        return None

    def uses_other_hosts(self, flags: ParsedFlags) -> bool:
        """Whether the flags spread it over GPUs of other hosts by some means that is not hostctl's `pipeline`."""
        return False

    def takes_whole_gpu(self, flags: ParsedFlags) -> bool:
        """Whether it takes all of a GPU if no flag limits it."""
        return False

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        self.memory_rule.stated_share(flags)  # This raises if the share is out of range.
        yield from self._wrong_gpu_count(service, flags, nodes)
        yield from self._undivided_heads(service, nodes)
        yield from self._context_too_long(service, flags)
        if flags.has("ssl-keyfile") and not flags.has("ssl-certfile", "config"):
            yield EngineFinding("ssl-keyfile needs a certificate", "add ssl-certfile", ERROR)

    def unsupported_on(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> Iterator[EngineFinding]:
        runtime = service.runtime
        build = self.published_build(runtime, flags) if runtime else None
        if runtime is None or build is None:
            return
        if found := mismatch(runtime, build, gpu, self.right_build[gpu.vendor]):
            yield found
        else:
            yield from wrong_torch(runtime, self.cuda_major(flags))

    def needs_one_file(self, model: Model) -> bool:
        """Given a folder, it looks for a checkpoint."""
        return model.format == "gguf" or (model.format is None and (model.hf or "").lower().endswith("-gguf"))

    def invalid_value_severity(self, invalid: InvalidFlagValue) -> str:
        """Only the range of the share is the same in every release and fork."""
        return ERROR if invalid.flag == self.memory_rule.share_flag else WARNING

    def unset_share(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> EngineFinding | None:
        if flags.has(self.memory_rule.budget_flag(flags), "config"):
            return None
        takes_all = self.takes_whole_gpu(flags)
        taken = "all" if takes_all else "about nine tenths"
        message = f"{gpu.name} shares the host's memory, of which it would take {taken}; the host can freeze"
        return EngineFinding(message, f"set {self.memory_rule.share_flag} in args", ERROR if takes_all else WARNING)

    def missing_kernels(self, service: Service, model_format: str, gpu: Gpu) -> EngineFinding | None:
        if model_format not in NATIVE_FROM or (service.runtime and model_format in service.runtime.formats):
            return None
        message = f"{engine_of(service).name} has no {model_format.upper()} kernels for {describe_gpu(gpu)}"
        fix = "take another quantisation of the model, or another GPU"
        if gpu.vendor == "amd":
            if model_format == "nvfp4":
                return EngineFinding(message, fix, ERROR)
            if (gpu.arch or "").startswith(AMD_WITHOUT_FP8):
                return EngineFinding(message, fix, WARNING)
            return None
        capability = compute_capability(gpu)
        if capability is None or capability >= NATIVE_FROM[model_format]:
            return None
        if capability >= EMULATED_FROM and model_format in self.emulated_formats:
            return None
        return EngineFinding(message, fix, ERROR)

    def emulated_format(self, service: Service, model_format: str, gpu: Gpu) -> EngineFinding | None:
        capability = compute_capability(gpu)
        if model_format not in NATIVE_FROM or capability is None or capability >= NATIVE_FROM[model_format]:
            return None
        message = (
            f"{describe_gpu(gpu)} cannot compute in {model_format.upper()}: "
            "the weights stay small, but long prompts are slower"
        )
        return EngineFinding(message, "accept that with ignore, or take an AWQ or GPTQ quantisation", WARNING)

    def _wrong_gpu_count(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        asked = self.memory_rule.parallel_sizes(flags).gpu_count
        available = len(service.gpus) * (flags.positive("nnodes") or nodes)
        if service.pipeline or self.uses_other_hosts(flags) or not flags.has(*self.memory_rule.parallel_flags):
            return
        if available and asked != available:
            gpus = "1 GPU" if asked == 1 else f"{asked} GPUs"
            message = f"its parallel sizes take {gpus}, and `gpus` gives it {available}"
            yield EngineFinding(message, "make them agree", ERROR if asked > available else WARNING)

    def _undivided_heads(self, service: Service, nodes: int) -> Iterator[EngineFinding]:
        inputs = estimate_input(service, service.gpus, nodes)
        tensor_size = self.memory_rule.layout(inputs).tensor
        if inputs.model.shape and not self.memory_rule.divides_among(inputs.model, tensor_size):
            _, pipeline_flag, _ = self.memory_rule.parallel_flags
            message = f"the model's {inputs.model.shape.heads} attention heads do not divide among {tensor_size} GPUs"
            yield EngineFinding(message, f"split it by layers, with {pipeline_flag}", ERROR)

    def _context_too_long(self, service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
        context_flag = self.memory_rule.context_flag
        context = None if flags.text(context_flag) == "auto" else flags.positive(context_flag)
        model = model_info_for(service)
        trained = model.shape.trained_context if model.shape else None
        if not context or not trained or context <= trained:
            return
        is_overridden = any(flag.name.startswith(self.long_context_flags) for flag in flags.flags)
        if is_overridden or self.long_context_variable in flags.env or _scales_rope(model.config):
            return
        message = f"{context_flag} is {context}, and the model was trained for {trained}"
        yield EngineFinding(message, f"lower it, or set up YaRN and put {self.long_context_variable}: 1 in env", ERROR)


def _scales_rope(config: Mapping[str, Any]) -> bool:
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    return isinstance(rope, dict) and "factor" in rope
