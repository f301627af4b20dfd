"""How the importers know llama.cpp."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from hostctl.engines.flags import flag_value
from hostctl.engines.llamacpp import presets
from hostctl.engines.recognition import HubChoice, Invocation, KnownImage, Recogniser, Router

_OWN_FLAGS = {"-ngl", "--n-gpu-layers", "--gpu-layers", "--ctx-size", "--cache-type-k", "-ctk", "--jinja"}
_HUB_FLAGS = ("-hf", "-hfr", "--hf-repo")
_DEVICE_FLAGS = ("--device", "-dev")
_PLACEMENT_FLAGS = (
    *("--device-draft", "-devd", "--spec-draft-device", "--mmproj-device", "-mmdev"),
    *("--override-tensor", "-ot", "--override-tensor-draft", "-otd", "--spec-draft-override-tensor"),
)
_PLACEMENT_VARIABLE = re.compile(r"MTMD_BACKEND_DEVICE|LLAMA_ARG_\w*(DEVICE|OVERRIDE_TENSOR)\w*")
_CARD = re.compile(r"\b(CUDA|ROCm)\d+", re.IGNORECASE)
_OWN_PROJECTOR_FLAGS = {"--no-mmproj", "--no-mmproj-auto", "-mm", "--mmproj", "-mmu", "--mmproj-url"}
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
    variable_prefixes = ("LLAMA_ARG_", "LLAMA_API_KEY", "LLAMA_CACHE", "LLAMA_LOG_", "GGML_", "MTMD_", "MODEL_ENDPOINT")
    proxy_flags = ("--models-preset", "--models-dir")
    router_program = "llama-server"
    router_variables = ("LLAMA_ARG_MODELS_", "LLAMA_ARG_HOST", "LLAMA_ARG_PORT", "LLAMA_ARG_ALIAS")
    usual_caches = ("huggingface/hub", "llama.cpp")
    mirror_variables = ("MODEL_ENDPOINT", "HF_ENDPOINT")
    download_variables = ("LLAMA_ARG_HF_REPO", "LLAMA_ARG_HF_FILE")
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
            loads_projector=not _OWN_PROJECTOR_FLAGS.intersection(args) and "LLAMA_ARG_MMPROJ" not in env,
        )

    def router_paths(self, invocation: Invocation) -> tuple[str | None, str | None]:
        args = invocation.args or ()
        preset = flag_value(args, "--models-preset") or invocation.env.get("LLAMA_ARG_MODELS_PRESET")
        return preset, flag_value(args, "--models-dir") or invocation.env.get("LLAMA_ARG_MODELS_DIR")

    def is_preset(self, text: str) -> bool:
        return presets.is_preset(text)

    def read_router(
        self, preset: str, args: Sequence[str], folder: str | None, list_folder: Callable[[str], list[str]]
    ) -> Router:
        return presets.read_router(preset, args, folder, list_folder)

    def download_folder(self, invocation: Invocation) -> str | None:
        return invocation.env.get("LLAMA_CACHE")

    def other_hub(self, invocation: Invocation) -> str | None:
        endpoint = invocation.env.get("MODEL_ENDPOINT") or invocation.env.get("HF_ENDPOINT", "")
        return "ModelScope" if "modelscope" in endpoint.lower() else None

    def name_for_file(self, path: str) -> str:
        return posixpath.basename(path)

    def stated_port(self, invocation: Invocation) -> str | None:
        port = super().stated_port(invocation)
        return invocation.env.get("LLAMA_ARG_PORT") if port is None else port

    def address_in(self, env: Mapping[str, str]) -> str | None:
        return env.get("LLAMA_ARG_HOST")

    def device_selection(self, invocation: Invocation) -> str | None:
        """The model's own cards come first, and then any that only another flag names."""
        own = _model_devices(invocation)
        if not own:
            return None
        cards = [name for name in own if name != "none"] + self._further_devices(invocation)
        return ",".join(cards) or "none"

    def named_devices(self, invocation: Invocation) -> list[str]:
        args = invocation.args or ()
        values = [args[position] for position in _value_positions(args, _PLACEMENT_FLAGS)]
        values += [value for name, value in invocation.env.items() if _is_placement_variable(name)]
        return list(dict.fromkeys(match[0] for value in values for match in _CARD.finditer(value)))

    def keeps_model_on_cpu(self, args: Sequence[str]) -> bool:
        return flag_value(args, "-ngl", "--n-gpu-layers", "--gpu-layers") == "0"

    def unloads_when_idle(self, args: Sequence[str]) -> bool:
        return bool(flag_value(args, "--sleep-idle-seconds"))

    def renumber_devices(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        args = list(invocation.args or ())
        env = dict(invocation.env)
        new_names = _count_from_zero((self.device_selection(invocation) or "").split(","))

        def renumber(value: str) -> str:
            return _CARD.sub(lambda match: new_names.get(match[0].lower(), match[0]), value)

        if self._further_devices(invocation) and not flag_value(args, *_DEVICE_FLAGS):
            # `gpus` takes the place of the variable, but not all of them are the model's.
            args += ["--device", env["LLAMA_ARG_DEVICE"]]
        for position in _value_positions(args, (*_DEVICE_FLAGS, *_PLACEMENT_FLAGS)):
            args[position] = renumber(args[position])
        env |= {name: renumber(value) for name, value in env.items() if _is_placement_variable(name)}
        return args, env

    def why_only_a_command(self, invocation: Invocation, program_or_image: str) -> str | None:
        args = invocation.args or ()
        devices = self.device_selection(invocation) or ""
        if "vulkan" in program_or_image.lower() or "vulkan" in devices.lower():
            return "hostctl names no Vulkan devices"
        if further := self._further_devices(invocation):
            return f"a draft, projector or tensor is on {further[0]}, and hostctl would put the model there too"
        if flag_value(args, "--rpc"):
            return "hostctl names remote devices only for a `pipeline`"
        # The `full` images take the name of a program first, written like a flag.
        if len(invocation.program) > 1 or "--server" in args[:1]:
            return "hostctl starts this engine in another way"
        return None

    def _further_devices(self, invocation: Invocation) -> list[str]:
        """Return the cards that it uses although --device leaves them out."""
        own = [name.lower() for name in _model_devices(invocation)]
        return [name for name in self.named_devices(invocation) if own and name.lower() not in own]


def _model_devices(invocation: Invocation) -> list[str]:
    listed = flag_value(invocation.args or (), *_DEVICE_FLAGS) or invocation.env.get("LLAMA_ARG_DEVICE")
    return listed.split(",") if listed else []


def _is_placement_variable(name: str) -> bool:
    return name != "LLAMA_ARG_DEVICE" and bool(_PLACEMENT_VARIABLE.fullmatch(name))


def _value_positions(args: Sequence[str], flags: Sequence[str]) -> list[int]:
    """Return the position of each word that holds a value of one of these flags."""
    positions = []
    for position, word in enumerate(args):
        name, equals, _ = word.partition("=")
        if name.replace("_", "-") in flags:
            positions.append(position if equals else position + 1)
    return [position for position in positions if position < len(args)]


def _count_from_zero(devices: Sequence[str]) -> dict[str, str]:
    """Return the new name of each card, by its old one in lower case. Each backend counts its own."""
    new_names: dict[str, str] = {}
    for backend in ("CUDA", "ROCm"):
        names = [name.lower() for name in devices if name.lower().startswith(backend.lower())]
        new_names |= {name: f"{backend}{index}" for index, name in enumerate(names)}
    return new_names


RECOGNISER = LlamaCppRecogniser()
