"""vLLM's OpenAI-compatible server."""

from collections.abc import Iterator

from hostctl.agent.messages.service import Probe
from hostctl.engines.base import Engine, bind_address, is_python, openai_probe, package_version, served_name
from hostctl.engines.flags import FlagRules
from hostctl.engines.pipelines import Ranks, is_worker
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


class Vllm(Engine):
    name = "vllm"
    serves_a_model = True
    needs_gpu_index = True
    key_variable = "VLLM_API_KEY"
    shares_memory = True
    flags = FlagRules(short=SHORT, lists_follow=True, list_exceptions=frozenset({"middleware"}))
    written_flags = {
        "model": "model",
        "host": "listen",
        "port": "port",
        "api-key": "api_key",
        "served-model-name": "served_name",
        "hf-token": "secret_env",
    }
    pipeline_flags = frozenset({"nnodes", "node-rank", "master-addr", "master-port", "headless"})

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
        splits = {"tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size"}
        if len(service.gpus) > 1 and not splits & self.given_flags(service):
            words += ["--tensor-parallel-size", str(len(service.gpus))]
        return [*words, *self.flags.words(service.args)]

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        count = str(len(ranks.members))
        split_by_hand = "pipeline-parallel-size" in self.given_flags(ranks.own.service)
        return [
            *self.arguments(ranks.own.service, model_path),
            *(() if split_by_hand else ("--pipeline-parallel-size", count)),
            *("--nnodes", count, "--node-rank", str(ranks.own.number)),
            *("--master-addr", ranks.head.address, "--master-port", str(ranks.head.port or MASTER_PORT)),
            *(("--headless",) if ranks.own.number else ()),
        ]

    def build_query(self, program: str | None) -> list[str]:
        return [program, "--version"] if program and not is_python(program) else package_version(program, "vllm")

    def environment(self, ranks: Ranks | None) -> dict[str, str]:
        return ranks.own.ip_variable("VLLM_HOST_IP") | ranks.own.interface_variables() if ranks else {}

    def has_api(self, service: Service) -> bool:
        return not is_worker(service) and "headless" not in self.given_flags(service)

    def probe(self, service: Service) -> Probe:
        if not self.has_api(service):
            return Probe()
        return openai_probe(service, "vllm:num_requests_running", "vllm:num_requests_waiting")

    def faults(self, service: Service) -> Iterator[tuple[str, str]]:
        yield from super().faults(service)
        if not self.has_api(service) and service.port is not None:
            yield "port", "a headless worker has no HTTP port; remove it"


ENGINE = Vllm()
