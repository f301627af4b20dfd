"""How the importers know llama.cpp."""

import itertools
import posixpath
import re
from collections.abc import Mapping, Sequence

from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import HubChoice, Invocation, KnownImage, Recogniser

_OWN_FLAGS = {"-ngl", "--n-gpu-layers", "--gpu-layers", "--ctx-size", "--cache-type-k", "-ctk", "--jinja"}
_HUB_FLAGS = ("-hf", "-hfr", "--hf-repo")
_DEVICE_FLAGS = ("--device", "-dev")
_DEFAULT_QUANTIZATION = "Q4_K_M"


class LlamaCppRecogniser(Recogniser):
    program_patterns = (r"(\w+[-_])?llama[-_.]?(cpp[-_.])?server([-_.](?!sh$|service$|log$|py$)[\w.-]+)?",)
    serve_programs = ("llama",)
    hints = ("llama", r"\.gguf")
    launch_hints = ('llama-server"?',)
    may_be_in_virtualenv = False
    known_images = (KnownImage(r"/llama\.cpp:server", ("llama-server",)),)
    image_patterns = (r"llama[-_.]?(cpp|server)",)
    default_ports = (8080, 9931)
    model_flags = ("-m", "--model", *_HUB_FLAGS, "-mu", "--model-url")
    model_variables = ("LLAMA_ARG_MODEL", "LLAMA_ARG_HF_REPO")
    flags_with_value = ("-m", "--model", "-c", "--ctx-size", "-ngl", "--n-gpu-layers")
    flag_variables = {
        "LLAMA_ARG_HOST": "host",
        "LLAMA_ARG_PORT": "port",
        "LLAMA_ARG_ALIAS": "alias",
        "LLAMA_ARG_MODEL": "model",
    }
    device_variables = ("LLAMA_ARG_DEVICE",)
    runs_on_cpu = True

    def owns_arguments(self, args: Sequence[str]) -> bool:
        return any(word in _OWN_FLAGS or word.endswith(".gguf") for word in args)

    def owns_image_arguments(self, args: Sequence[str]) -> bool:
        return any(word.endswith(".gguf") for word in args)

    def hub_choice(self, invocation: Invocation) -> HubChoice | None:
        args = invocation.args or ()
        env = invocation.env
        named = flag_value(args, *_HUB_FLAGS)
        if not named and not flag_value(args, *self.model_flags) and not env.get("LLAMA_ARG_MODEL"):
            named = env.get("LLAMA_ARG_HF_REPO")
        if not named:
            return None
        repository, _, quantization = named.partition(":")
        return HubChoice(
            named=named,
            repository=repository,
            file=flag_value(args, "-hff", "--hf-file") or env.get("LLAMA_ARG_HF_FILE"),
            quantization=quantization,
            file_pattern=f"*{quantization or _DEFAULT_QUANTIZATION}*.gguf",
        )

    def name_for_file(self, path: str) -> str:
        return posixpath.basename(path)

    def stated_port(self, invocation: Invocation) -> str | None:
        port = super().stated_port(invocation)
        return invocation.env.get("LLAMA_ARG_PORT") if port is None else port

    def address_in(self, env: Mapping[str, str]) -> str | None:
        return env.get("LLAMA_ARG_HOST")

    def device_selection(self, invocation: Invocation) -> str | None:
        return flag_value(invocation.args or (), *_DEVICE_FLAGS) or invocation.env.get("LLAMA_ARG_DEVICE")

    def keeps_model_on_cpu(self, args: Sequence[str]) -> bool:
        return flag_value(args, "-ngl", "--n-gpu-layers", "--gpu-layers") == "0"

    def unloads_when_idle(self, args: Sequence[str]) -> bool:
        return bool(flag_value(args, "--sleep-idle-seconds"))

    def renumber_devices(self, words: Sequence[str]) -> list[str]:
        renumbered = []
        for previous, word in itertools.pairwise(["", *words]):
            renumbered.append(_count_from_zero(word) if previous in _DEVICE_FLAGS else word)
        return renumbered

    def why_only_a_command(self, invocation: Invocation, program_or_image: str) -> str | None:
        args = invocation.args or ()
        devices = self.device_selection(invocation) or ""
        if "vulkan" in program_or_image.lower() or "vulkan" in devices.lower():
            return "hostctl names no Vulkan devices"
        if flag_value(args, "--rpc"):
            return "hostctl names remote devices only for a `pipeline`"
        # The `full` images take the name of a program first, written like a flag.
        if len(invocation.program) > 1 or "--server" in args[:1]:
            return "hostctl starts this engine in another way"
        return None


def _count_from_zero(devices: str) -> str:
    numbers = itertools.count()
    return re.sub(r"(CUDA|ROCm)\d+", lambda match: f"{match[1]}{next(numbers)}", devices)


RECOGNISER = LlamaCppRecogniser()
