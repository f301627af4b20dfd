"""How the importers know vLLM."""

from hostctl.engines.flags import flag_value
from hostctl.engines.pytorch.recogniser import LIBRARY_PREFIXES, PytorchRecogniser
from hostctl.engines.recognition import Invocation, KnownImage


class VllmRecogniser(PytorchRecogniser):
    serve_programs = ("vllm",)
    python_modules = (
        ("vllm.entrypoints.cli.main", "serve"),
        ("vllm.entrypoints.openai.api_server",),
        ("vllm.entrypoints.api_server",),
    )
    hints = ("vllm",)
    launch_hints = ("vllm serve", "api_server")
    pip_package = "vllm"
    known_images = (KnownImage(r"(^|/)vllm/vllm-openai[\w-]*([:@]|$)", ("vllm", "serve")),)
    image_patterns = ("vllm",)
    image_takes_model_first = True
    default_ports = (8000,)
    default_address = "0.0.0.0"
    model_flags = ("--model",)
    flags_with_value = ("--model", "--max-model-len", "--gpu-memory-utilization", "--tensor-parallel-size")
    variable_prefixes = ("VLLM_", *LIBRARY_PREFIXES)
    modelscope_variable = "VLLM_USE_MODELSCOPE"
    card_flags = ("--device-ids", "--device")

    def device_selection(self, invocation: Invocation) -> str | None:
        args = invocation.args or ()
        # Older releases take one card, as in `--device cuda:1`.
        _, _, index = (flag_value(args, "--device") or "").partition(":")
        return flag_value(args, "--device-ids") or index or None


RECOGNISER = VllmRecogniser()
