"""SGLang's server."""

from collections.abc import Iterator
from dataclasses import replace

from hostctl.agent.messages.service import Metrics, Probe
from hostctl.engines.base import HelpOption, InvalidKey, KeyFile, bind_address, openai_probe, served_name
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

ALIASES = {
    "model": "model-path",
    "nccl-init-addr": "dist-init-addr",
    **dict.fromkeys(("tp", "tensor-parallel-size"), "tp-size"),
    **dict.fromkeys(("dp", "data-parallel-size"), "dp-size"),
    **dict.fromkeys(("ep", "expert-parallel-size"), "ep-size"),
    "pipeline-parallel-size": "pp-size",
}
NEGATABLE = (
    "allow-local-media-files",
    "allow-private-media-hosts",
    "dcp-replicate-q-proj",
    "dllm-fdfo",
    "enable-decoder-swa-bounded-replay",
    "enable-dsa-fused-indexer",
    "enable-flashmla-prefill-token-packing",
    "enable-fused-qk-norm-rope",
    "enable-megamoe-for-layernorm-sp",
    "enable-tf32-matmul",
    "enable-tp-lm-head-all-to-all",
    "experts-shared-outer-loras",
    "lora-strict-loading",
    "mm-enable-dp-encoder",
    "ple-offload-embedding",
    "speculative-enable-w4a4-mxfp4-megamoe",
)
DIST_INIT_PORT = 29502
PROGRESS_METRICS = ("sglang:realtime_tokens_total", "sglang:generation_tokens_total", "sglang:num_used_tokens")
PARALLEL_FLAGS = ("tp-size", "pp-size", "dp-size")
# The gauges in /metrics lag by up to 30 s. These are current, but a prompt that is being read shows only in its tokens.
IN_FLIGHT = Metrics(
    "/v1/loads?include=core&format=prometheus",
    names=("sglang_num_running_reqs", "sglang_num_waiting_reqs"),
    signs=("sglang_num_used_tokens",),
)


class Sglang(PytorchEngine):
    name = "sglang"
    title = "SGLang"
    # SGLang reads no such variable. The unit copies it into a file for --config, to keep it out of the arguments.
    key_variable = "SGLANG_API_KEY"
    # Before 1.0 it logs its key at the level info. A level in `args` wins over the file's.
    key_file = KeyFile("--config", "key.yaml", "log-level: warning\\napi-key: |2-\\n  %s\\n", key_variable)
    flags = FlagRules(
        aliases=ALIASES, lists_follow=True, negatable=frozenset(NEGATABLE), abbreviates=True, size_suffixes=True
    )
    written_flags = {
        "model-path": "model",
        "host": "listen",
        "port": "port",
        "api-key": "api_key",
        "served-model-name": "served_name",
        "enable-metrics": "",
    }
    input_flags = frozenset({
        "speculative-draft-model-path", "speculative-draft-model", "speculative-token-map", "lora-paths",
        "tokenizer-path", "chat-template", "completion-template", "quantization-param-path", "config",
        "ssl-keyfile", "ssl-certfile", "ssl-ca-certs",
    })  # fmt: skip
    pipeline_flags = frozenset({"nnodes", "node-rank", "dist-init-addr"})
    compiled_modules = ("sgl_kernel",)
    help_option = HelpOption("--help", HELP_TIMEOUT_S)

    def program(self, service: Service) -> str:
        return "python"

    def subcommand(self, program: str | None) -> list[str]:
        if program is None:
            return ["python3", "-m", "sglang.launch_server"]  # The official image starts no server by itself.
        return ["-m", "sglang.launch_server"] if is_python(program) else ["serve"]

    def arguments(self, service: Service, model_path: str | None) -> list[str]:
        words = ["--model-path", str(model_path), "--served-model-name", served_name(service)]
        if service.port is not None:
            words += ["--host", bind_address(service), "--port", str(service.port), "--enable-metrics"]
        if len(service.gpus) > 1 and not self.has_user_flag(service, *PARALLEL_FLAGS):
            words += ["--tp-size", str(len(service.gpus))]
        return words + self.flags.words(service.args)

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        service = ranks.own.service
        count = str(len(ranks.members))
        words = self.arguments(service, model_path)
        if not self.has_user_flag(service, "pp-size"):
            words += ["--pp-size", count]
        words += ["--nnodes", count, "--node-rank", str(ranks.own.number)]
        return [*words, "--dist-init-addr", ranks.head.endpoint(DIST_INIT_PORT)]

    def environment(self, ranks: Ranks | None) -> dict[str, str]:
        # Without this, each look at /health generates a token, and takes up to 20 s.
        variables = {"SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": "0"}
        if ranks:
            variables |= rank_variables(ranks.own, "SGLANG_HOST_IP")
        return variables

    def link_ports(self, ranks: Ranks) -> list[int]:
        return [ranks.head.port or DIST_INIT_PORT]

    def draft_arguments(self, service: Service, path: str) -> list[str]:
        return ["--speculative-draft-model-path", path]

    def rules_out_chat(self, flag: Flag) -> bool:
        return flag.name == "is-embedding"

    def probe(self, service: Service) -> Probe:
        if is_worker(service):
            return Probe()  # A worker's /health is 200 whatever happens.
        probe = openai_probe(service, progress=PROGRESS_METRICS, tls=self.serves_tls(service))
        return replace(probe, completions=(*probe.completions, transcription_request(service)), in_flight=IN_FLIGHT)

    def invalid_keys(self, service: Service) -> Iterator[InvalidKey]:
        yield from super().invalid_keys(service)
        if service.model and ":" in served_name(service):
            yield InvalidKey("served_name", "SGLang keeps the colon for naming LoRA adapters; leave it out")

    def build_query(self, program: str | None) -> list[str]:
        if program and not is_python(program):
            return [program, "version"]
        return package_version(program, "sglang")


ENGINE = Sglang()
