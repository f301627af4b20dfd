"""vLLM's OpenAI-compatible server."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from hostctl.agent.messages.service import Probe, ProofRequest
from hostctl.engines.base import (
    HelpOption,
    InvalidKey,
    KeyList,
    bind_address,
    model_field,
    openai_probe,
    served_name,
)
from hostctl.engines.flags import Flag, FlagRules
from hostctl.engines.pipelines import Ranks, is_worker
from hostctl.engines.pytorch.engine import (
    HELP_TIMEOUT_S,
    PytorchEngine,
    is_python,
    package_version,
    rank_variables,
    transcription_request,
)
from hostctl.inventory.model.fleet import Service

SHORT = {
    "ac": "attention-config",
    "asc": "api-server-count",
    "cc": "compilation-config",
    "dcp": "decode-context-parallel-size",
    "dp": "data-parallel-size",
    "ep": "enable-expert-parallel",
    "n": "nnodes",
    "pcp": "prefill-context-parallel-size",
    "pp": "pipeline-parallel-size",
    "q": "quantization",
    "r": "node-rank",
    "sc": "speculative-config",
    "tp": "tensor-parallel-size",
}
MASTER_PORT = 29501
KEYS_VARIABLE = "HOSTCTL_API_KEYS"
# Only the cache grows while a long prompt is read.
PROGRESS_METRICS = ("vllm:prompt_tokens_total", "vllm:generation_tokens_total", "vllm:kv_cache_usage_perc")
# NVIDIA's and AMD's own images run whatever command they are given.
IMAGE_WITHOUT_COMMAND = re.compile(r"(^|/)(nvidia/vllm|rocm/vllm(-dev)?)([:@]|$)")
DOWNLOAD_KERNELS = """\
import importlib.util, subprocess, sys
if importlib.util.find_spec("vllm.entrypoints.cli.download_kernels"):
    sys.exit(subprocess.call(["vllm", "download-kernels"]))
"""
PARALLEL_FLAGS = ("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size")
REQUIRE_KEY = "hostctl_require_key.RequireKey"
ACCEPT_KEYS = "hostctl_accept_keys.AcceptKeys"
MIDDLEWARE_FOLDER = "/usr/local/lib/hostctl/agent/hostctl/agent/middleware"


class Vllm(PytorchEngine):
    name = "vllm"
    title = "vLLM"
    key_variable = "VLLM_API_KEY"
    # That variable is always one key. The others are for ACCEPT_KEYS to read.
    key_list = KeyList(KEYS_VARIABLE, json.dumps)
    flags = FlagRules(
        short=SHORT, lists_follow=True, list_exceptions=frozenset({"middleware"}), abbreviates=True, size_suffixes=True
    )
    written_flags = {
        "model": "model",
        "host": "listen",
        "port": "port",
        "api-key": "api_key",
        "served-model-name": "served_name",
        "hf-token": "secret_env",
    }
    input_flags = frozenset({
        "speculative-config", "lora-modules", "tokenizer", "chat-template", "config", "hf-config-path",
        "generation-config", "tool-parser-plugin", "reasoning-parser-plugin", "allowed-local-media-path",
        "ssl-keyfile", "ssl-certfile", "ssl-ca-certs",
    })  # fmt: skip
    pipeline_flags = frozenset({"nnodes", "node-rank", "master-addr", "master-port", "headless"})
    compiled_modules = ("vllm._C", "vllm._C_stable_libtorch")
    kernel_download = DOWNLOAD_KERNELS
    help_option = HelpOption("--help=all", HELP_TIMEOUT_S)

    def program(self, service: Service) -> str:
        return "vllm"

    def subcommand(self, program: str | None) -> list[str]:
        if program is None:
            return []  # The official image's entrypoint is already `vllm serve`.
        return ["-m", "vllm.entrypoints.cli.main", "serve"] if is_python(program) else ["serve"]

    def arguments(self, service: Service, model_path: str | None) -> list[str]:
        words = [str(model_path), "--served-model-name", served_name(service)]
        if service.port is not None:
            words += ["--host", bind_address(service), "--port", str(service.port)]
        if len(service.gpus) > 1 and not self.has_user_flag(service, *PARALLEL_FLAGS):
            words += ["--tensor-parallel-size", str(len(service.gpus))]
        return words + self.flags.words(service.args)

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        service = ranks.own.service
        count = str(len(ranks.members))
        words = self.arguments(service, model_path)
        if not self.has_user_flag(service, "pipeline-parallel-size"):
            words += ["--pipeline-parallel-size", count]
        words += ["--nnodes", count, "--node-rank", str(ranks.own.number)]
        words += ["--master-addr", ranks.head.address, "--master-port", str(ranks.head.port or MASTER_PORT)]
        if is_worker(service):
            words.append("--headless")
        return words

    def environment(self, ranks: Ranks | None) -> dict[str, str]:
        return rank_variables(ranks.own, "VLLM_HOST_IP") if ranks else {}

    def added_arguments(self, service: Service) -> list[str]:
        words = []
        for middleware in self._middleware(service):
            if middleware not in self.flags.words(service.args):
                words += ["--middleware", middleware]
        return words

    def added_environment(self, service: Service) -> dict[str, str]:
        variables = super().added_environment(service)
        if self._middleware(service):
            variables["PYTHONPATH"] = MIDDLEWARE_FOLDER
        return variables

    def added_volumes(self, service: Service) -> list[str]:
        volumes = super().added_volumes(service)
        if self._middleware(service):
            volumes.append(f"{MIDDLEWARE_FOLDER}:{MIDDLEWARE_FOLDER}:ro")
        return volumes

    def _middleware(self, service: Service) -> list[str]:
        """Return the classes that hostctl adds. A request passes through the last one first."""
        classes = [REQUIRE_KEY] if self._guards_every_path(service) else []
        if len(service.api_keys) > 1 and self.has_api(service):
            classes.append(ACCEPT_KEYS)
        return classes

    def _guards_every_path(self, service: Service) -> bool:
        """vLLM's own key leaves /invocations, /pooling and others open, and they run the model."""
        assert service.runtime is not None
        has_key = bool(service.api_key) or self.key_variable in service.secret_env
        takes_flags = service.runtime.pass_args and self.has_api(service)
        return has_key and takes_flags and "open-endpoint" not in service.ignore

    def added_command(self, service: Service) -> list[str]:
        image = service.runtime.image if service.runtime else None
        has_own_entrypoint = service.container is not None and service.container.entrypoint is not None
        if image and IMAGE_WITHOUT_COMMAND.search(image) and not has_own_entrypoint:
            return ["vllm", "serve"]
        return []

    def has_api(self, service: Service) -> bool:
        return not is_worker(service) and not self.has_user_flag(service, "headless")

    def link_ports(self, ranks: Ranks) -> list[int]:
        return [ranks.head.port or MASTER_PORT]

    def draft_arguments(self, service: Service, path: str) -> list[str]:
        """vLLM lets dotted keys replace a whole JSON object, so the draft joins whichever form the user wrote."""
        with suppress(ValueError, TypeError):
            config = json.loads(self.flag_text(service, "speculative-config") or "")
            return ["--speculative-config", json.dumps({**config, "model": path})]
        return ["--speculative-config.model", path]

    def rules_out_chat(self, flag: Flag) -> bool:
        kinds = ("pooling", "embed", "embedding", "classify", "score", "reward")
        return flag.name in ("runner", "convert", "task") and any(value in kinds for value in flag.values)

    def probe(self, service: Service) -> Probe:
        if not self.has_api(service):
            return Probe()
        metrics = ("vllm:num_requests_running", "vllm:num_requests_waiting")
        probe = openai_probe(service, *metrics, progress=PROGRESS_METRICS, tls=self.serves_tls(service))
        # It has only the routes that suit its model. Every model that gives vectors or classes has /pooling.
        pooling = ProofRequest("/pooling", {**model_field(service), "input": "ready"}, "data")
        return replace(probe, completions=(*probe.completions, pooling, transcription_request(service)))

    def invalid_keys(self, service: Service) -> Iterator[InvalidKey]:
        yield from super().invalid_keys(service)
        if not self.has_api(service) and service.port is not None:
            yield InvalidKey("port", "a headless worker has no HTTP port; remove it")
        if len(service.api_keys) > 1 and service.runtime and not service.runtime.pass_args:
            yield InvalidKey("api_key", "several keys need a flag, which pass_args: false leaves out; keep one")

    def build_query(self, program: str | None) -> list[str]:
        if program and not is_python(program):
            return [program, "--version"]
        return package_version(program, "vllm")


ENGINE = Vllm()
