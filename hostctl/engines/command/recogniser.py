"""The servers that the importers know by sight, and that run as a `command` because they have no engine of their own.

To make the importers find one more, add its program, Python module or image to these lists.
"""

import re
from collections.abc import Mapping

from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import Invocation, KnownImage, Recogniser

_PROGRAMS = (
    r"(ggml-)?rpc-server",
    "aphrodite",
    r"koboldcpp[\w.-]*",
    "llama-swap",
    "local-ai",
    "mistralrs-server",
    "sd-server",
    "text-embeddings-router",
    "text-generation-(launcher|router)",
    "tritonserver",
    "trtllm-serve",
    "whisper-server",
)
_SERVE_PROGRAMS = ("ollama", "lmdeploy", "ramalama")
# Ollama takes no flag for its address and port, only this variable.
_OLLAMA_ADDRESS = "OLLAMA_HOST"
_OLLAMA_PORT = 11434
_LLAMA_SWAP_PORT = 8080


class OtherServersRecogniser(Recogniser):
    program_patterns = (*_PROGRAMS, ".*llamafile")
    serve_programs = _SERVE_PROGRAMS
    python_modules = (("llama_cpp.server",), ("mlx_lm.server",))
    hints = (*_PROGRAMS, *_SERVE_PROGRAMS, "llamafile", "llama_cpp", "mlx_lm", "comfyui")
    known_images = (
        KnownImage(r"(^|/)ollama/ollama([:@]|$)", ("ollama",), default_command=("serve",)),
        KnownImage(r"/text-generation-inference([:@]|$)", ("text-generation-launcher",)),
        KnownImage(r"/text-embeddings-inference([:@]|$)", ("text-embeddings-router",)),
    )
    image_patterns = ("ollama", "llama-swap", "localai", "koboldcpp", "comfyui", "tabbyapi", r"nvcr\.io/nim/")
    default_ports = (_OLLAMA_PORT,)
    model_flags = ("--model", "--model-id")
    takes_repository = True

    def stated_port(self, invocation: Invocation) -> str | None:
        port = super().stated_port(invocation)
        if port is not None:
            return port
        address = flag_value(invocation.args or (), "--listen", "-listen") or invocation.env.get(_OLLAMA_ADDRESS, "")
        match = re.search(r":(\d+)/?$", address)
        return match[1] if match else None

    def usual_port(self, program_name: str) -> int | None:
        if "llama-swap" in program_name:
            return _LLAMA_SWAP_PORT
        return _OLLAMA_PORT if "ollama" in program_name else None

    def address_in(self, env: Mapping[str, str]) -> str | None:
        match = re.match(r"(?:\w+://)?([\d.]+|\[.*\])", env.get(_OLLAMA_ADDRESS, ""))
        return match[1] if match else None

    def variables_for_port(self, program_name: str, port: int) -> dict[str, str]:
        return {_OLLAMA_ADDRESS: f"0.0.0.0:{port}"} if "ollama" in program_name else {}


RECOGNISER = OtherServersRecogniser()
