"""How the importers know SGLang."""

from hostctl.engines.flags import flag_value
from hostctl.engines.pytorch.recogniser import LIBRARY_PREFIXES, PytorchRecogniser
from hostctl.engines.recognition import Invocation

_MOST_CARDS = 64


class SglangRecogniser(PytorchRecogniser):
    serve_programs = ("sglang",)
    python_modules = (("sglang.launch_server",),)
    hints = ("sglang",)
    launch_hints = ("launch_server",)
    pip_package = "sglang"
    image_patterns = ("sglang",)
    default_ports = (30000,)
    model_flags = ("--model-path", "--model")
    flags_with_value = ("--model-path", "--context-length")
    variable_prefixes = ("SGLANG_", "SGL_", *LIBRARY_PREFIXES)
    modelscope_variable = "SGLANG_USE_MODELSCOPE"
    card_flags = ("--base-gpu-id", "--gpu-id-step")

    def device_selection(self, invocation: Invocation) -> str | None:
        args = invocation.args or ()
        base = flag_value(args, "--base-gpu-id") or "0"
        step = flag_value(args, "--gpu-id-step") or "1"
        count = self.gpu_count(args)
        if (base, step) == ("0", "1") or not base.isdecimal() or not step.isdecimal() or not count:
            return None
        return ",".join(str(int(base) + rank * int(step)) for rank in range(min(count, _MOST_CARDS)))

    def why_only_a_command(self, invocation: Invocation, program_or_image: str) -> str | None:
        # hostctl names the program before the flags, and this image's entrypoint names it already.
        if not invocation.program and invocation.args is not None:
            return "hostctl starts this engine in another way"
        return None


RECOGNISER = SglangRecogniser()
