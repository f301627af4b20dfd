"""How the importers know SGLang."""

from hostctl.engines.pytorch.recogniser import PytorchRecogniser
from hostctl.engines.recognition import Invocation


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

    def why_only_a_command(self, invocation: Invocation, program_or_image: str) -> str | None:
        # hostctl names the program before the flags, and this image's entrypoint names it already.
        if not invocation.program and invocation.args is not None:
            return "hostctl starts this engine in another way"
        return None


RECOGNISER = SglangRecogniser()
