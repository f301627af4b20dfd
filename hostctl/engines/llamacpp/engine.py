"""llama.cpp's llama-server, and its forks."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import replace

from hostctl.agent.messages.service import Probe
from hostctl.engines.base import Engine, bind_address, openai_probe, served_name
from hostctl.engines.flags import FlagRules
from hostctl.engines.pipelines import Rank, Ranks, is_worker
from hostctl.inventory.model.fleet import Service

SHORT = {
    "a": "alias",
    "b": "batch-size",
    "c": "ctx-size",
    "cb": "cont-batching",
    "cmoe": "cpu-moe",
    "cram": "cache-ram",
    "ctk": "cache-type-k",
    "ctkd": "cache-type-k-draft",
    "ctv": "cache-type-v",
    "ctvd": "cache-type-v-draft",
    "ctxcp": "ctx-checkpoints",
    "dev": "device",
    "devd": "device-draft",
    "dio": "direct-io",
    "fa": "flash-attn",
    "fitc": "fit-ctx",
    "fitt": "fit-target",
    "hf": "hf-repo",
    "hff": "hf-file",
    "hfr": "hf-repo",
    "hft": "hf-token",
    "kvo": "kv-offload",
    "kvu": "kv-unified",
    "lv": "verbosity",
    "m": "model",
    "md": "model-draft",
    "mg": "main-gpu",
    "mm": "mmproj",
    "mu": "model-url",
    "n": "n-predict",
    "ncmoe": "n-cpu-moe",
    "ngl": "gpu-layers",
    "ngld": "gpu-layers-draft",
    "nkvo": "no-kv-offload",
    "nocb": "no-cont-batching",
    "np": "parallel",
    "ot": "override-tensor",
    "rea": "reasoning",
    "s": "seed",
    "sm": "split-mode",
    "sps": "slot-prompt-similarity",
    "t": "threads",
    "tb": "threads-batch",
    "to": "timeout",
    "ts": "tensor-split",
    "ub": "ubatch-size",
}
DEVICE_PREFIX = {"nvidia": "CUDA", "amd": "ROCm"}
RPC_PORT = 50052


class LlamaCpp(Engine):
    name = "llamacpp"
    serves_a_model = True
    key_variable = "LLAMA_API_KEY"
    flags = FlagRules(
        short=SHORT,
        aliases={"n-gpu-layers": "gpu-layers", "n-gpu-layers-draft": "gpu-layers-draft", "embedding": "embeddings"},
        on_off=frozenset({"flash-attn", "fit", "log-colors", "reasoning"}),
        separators={"samplers": ";"} | dict.fromkeys(("tensor-split", "rpc", "device-draft", "fit-target"), ","),
        list_exceptions=frozenset({"control-vector-layer-range", "spec-replace"}),
    )
    written_flags = {
        **dict.fromkeys(("model", "model-url", "hf-repo", "hf-file"), "model"),
        **dict.fromkeys(("api-key", "api-key-file"), "api_key"),
        "host": "listen",
        "port": "port",
        "device": "gpus",
        "alias": "served_name",
        "hf-token": "secret_env",
        "metrics": "",
    }
    # By its commit: the number before that only counts the commits in the clone that it was built from.
    build_pattern = r"^version: .*?\b([0-9a-f]{7})[0-9a-f]*\)"
    pipeline_flags = frozenset({"rpc"})
    cmake_options = ("-DGGML_RPC=ON", "-DLLAMA_CURL=OFF", "-DLLAMA_BUILD_TESTS=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF")

    def program(self, service: Service) -> str:
        return "rpc-server" if is_worker(service) else "llama-server"

    def command(self, service: Service, program: str) -> list[str]:
        folder, _, name = program.rpartition("/")
        return [f"{folder}/{self.program(service)}" if name == "llama-server" else program]

    def arguments(self, service: Service, model_path: str | None) -> list[str]:
        return self._server_arguments(service, model_path, _devices(service))

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        service, workers = ranks.own.service, ranks.members[1:]
        if is_worker(service):
            address = ("--host", service.listen, "--port", str(ranks.own.port or RPC_PORT))
            return [*address, "--device", ",".join(_devices(service)) or "CPU", *self.flags.words(service.args)]
        remote = [f"RPC{index}" for index in range(sum(len(worker.service.gpus) or 1 for worker in workers))]
        # The remote devices exist only once --rpc has been read.
        rpc = ("--rpc", ",".join(_as_bound(worker).endpoint(RPC_PORT) for worker in workers))
        return [*rpc, *self._server_arguments(service, model_path, [*remote, *_devices(service)])]

    def peers(self, ranks: Ranks) -> list[tuple[str, int]]:
        """The head gives up at once on a worker that is not there yet."""
        workers = () if ranks.own.number else map(_as_bound, ranks.members[1:])
        return [(worker.address, worker.port or RPC_PORT) for worker in workers]

    def build_query(self, program: str | None) -> list[str]:
        return [re.sub(r"(ggml-)?rpc-server$", "llama-server", program or ""), "--version"]

    def probe(self, service: Service) -> Probe:
        if is_worker(service):
            return Probe()
        return openai_probe(service, "llamacpp:requests_processing", "llamacpp:requests_deferred")

    def faults(self, service: Service) -> Iterator[tuple[str, str]]:
        if not is_worker(service):
            yield from super().faults(service)
            if service.api_key and "," in (service.api_key.value or ""):
                yield "api_key", "llama.cpp would read a comma as the start of a second key; choose another"
            return
        if service.port is not None:
            yield "port", f"an RPC worker has no HTTP port; remove it, or set pipeline.port in place of {RPC_PORT}"
        if service.api_key:
            yield "api_key", "an RPC worker checks no key; remove it, and keep the worker on a network that you trust"
        if ipaddress.ip_address(service.listen).is_loopback:
            yield "listen", "the head cannot reach a worker on loopback; set listen to its address on a trusted network"

    def _server_arguments(self, service: Service, model_path: str | None, devices: list[str]) -> list[str]:
        return [
            *("--model", str(model_path), "--alias", served_name(service)),
            *("--host", bind_address(service), "--port", str(service.port)),
            *("--device", ",".join(devices) or "none", "--metrics"),
            *self.flags.words(service.args),
        ]


def _devices(service: Service) -> list[str]:
    """Only its own cards are visible, so they count from 0. Unnamed, a missing one would mean a fall to the CPU."""
    return [f"{DEVICE_PREFIX[gpu.vendor]}{index}" for index, gpu in enumerate(service.gpus)]


def _as_bound(worker: Rank) -> Rank:
    listen = worker.service.listen
    return worker if ipaddress.ip_address(listen).is_unspecified else replace(worker, address=listen)


ENGINE = LlamaCpp()
