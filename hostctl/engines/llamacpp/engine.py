"""llama.cpp's llama-server, and its forks."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from hostctl.agent.messages.service import Probe
from hostctl.engines.base import (
    Engine,
    HelpOption,
    InvalidKey,
    KeyList,
    Version,
    bind_address,
    openai_probe,
    served_name,
)
from hostctl.engines.flags import FLAG, Flag, FlagRules
from hostctl.engines.pipelines import Rank, Ranks, is_worker
from hostctl.inventory.model.fleet import VULKAN, Service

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
PROJECTOR_FLAGS = ("mmproj", "mmproj-url", "no-mmproj", "no-mmproj-auto")
RPC_PORT = 50052
# No rule here names a later build than this.
BUILD_OF_FIRST_RELEASE = 12000
PROGRESS_METRICS = ("llamacpp:n_decode_total", "llamacpp:prompt_tokens_total", "llamacpp:tokens_predicted_total")
VARIABLE_PREFIX = "LLAMA_ARG_"
# These variables are not named exactly after their flags.
FLAG_BY_VARIABLE = {"n-parallel": "parallel", "batch": "batch-size", "ubatch": "ubatch-size"}
# Merely reading one of these flags empties a file, or connects to other hosts.
FLAGS_WITH_SIDE_EFFECTS = ("--log-file", "--log_file", "--rpc")


class LlamaCpp(Engine):
    name = "llamacpp"
    title = "llama.cpp"
    serves_a_model = True
    key_variable = "LLAMA_API_KEY"
    key_list = KeyList(key_variable, ",".join, separator=",")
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
    input_flags = frozenset({
        "mmproj", "model-draft", "spec-draft-model", "model-vocoder", "lora", "lora-scaled", "control-vector",
        "control-vector-scaled", "chat-template-file", "grammar-file", "json-schema-file", "lookup-cache-static",
        "ssl-key-file", "ssl-cert-file", "webui-config-file", "ui-config-file", "media-path", "path",
    })  # fmt: skip
    pipeline_flags = frozenset({"rpc"})
    help_option = HelpOption("--help", timeout_s=15)
    # A build is known by its commit. The number before that only counts the commits in the clone that it came from.
    build_pattern = r"^version: .*?\b([0-9a-f]{7})[0-9a-f]*\)"
    cmake_options = ("-DGGML_RPC=ON", "-DLLAMA_CURL=OFF", "-DLLAMA_BUILD_TESTS=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF")

    def program(self, service: Service) -> str:
        return "rpc-server" if is_worker(service) else "llama-server"

    def command(self, service: Service, program: str) -> list[str]:
        """A worker whose runtime names llama-server runs the rpc-server beside it."""
        folder, _, name = program.rpartition("/")
        if name == "llama-server":
            return [f"{folder}/{self.program(service)}"]
        return [program]

    def renamed_program(self, program: str) -> str | None:
        folder, _, name = program.rpartition("/")
        return f"{folder}/ggml-rpc-server" if name == "rpc-server" else None

    def projector_arguments(self, service: Service, path: str) -> list[str]:
        env = service.runtime.env | service.env if service.runtime else service.env
        flags = [*self.flags_in_environment(env), *self.user_flags(service)]
        if is_worker(service) or any(flag.name in PROJECTOR_FLAGS for flag in flags):
            return []
        return ["--mmproj", path]

    def draft_arguments(self, service: Service, path: str) -> list[str]:
        return [] if is_worker(service) else ["--model-draft", path]

    def arguments(self, service: Service, model_path: str | None) -> list[str]:
        return self._server_arguments(service, model_path, _devices(service))

    def rank_arguments(self, ranks: Ranks, model_path: str | None) -> list[str]:
        service = ranks.own.service
        if is_worker(service):
            words = ["--host", service.listen, "--port", str(ranks.own.port or RPC_PORT)]
            words += ["--device", ",".join(_devices(service)) or "CPU"]
            return words + self.flags.words(service.args)
        remote_count = sum(len(worker.service.gpus) or 1 for worker in ranks.workers)
        devices = [f"RPC{index}" for index in range(remote_count)] + _devices(service)
        endpoints = [_as_bound(worker).endpoint(RPC_PORT) for worker in ranks.workers]
        # The remote devices exist only once --rpc has been read, so it comes first.
        return ["--rpc", ",".join(endpoints), *self._server_arguments(service, model_path, devices)]

    def peers(self, ranks: Ranks) -> list[tuple[str, int]]:
        """The head waits for its workers, since it gives up at once on one that is not there yet."""
        if is_worker(ranks.own.service):
            return []
        return [(_as_bound(worker).address, worker.port or RPC_PORT) for worker in ranks.workers]

    def link_ports(self, ranks: Ranks) -> list[int]:
        """A worker takes whichever head comes next, so only the head depends on its connections."""
        if self.has_user_flag(ranks.own.service, "sleep-idle-seconds"):
            return []  # It closes them when it falls asleep.
        return [port for _, port in self.peers(ranks)]

    def rules_out_chat(self, flag: Flag) -> bool:
        is_off = any(value.lower() in ("0", "off", "false", "disabled") for value in flag.values)
        return flag.name in ("embeddings", "rerank", "reranking") and not is_off

    def probe(self, service: Service) -> Probe:
        if is_worker(service):
            return Probe()
        tls = bool(self.flag_text(service, "ssl-key-file") and self.flag_text(service, "ssl-cert-file"))
        prefix = self.flag_text(service, "api-prefix") or ""
        metrics = ("llamacpp:requests_processing", "llamacpp:requests_deferred")
        # Asking for the metrics could wake a server that sleeps while it is idle.
        progress = () if self.has_user_flag(service, "sleep-idle-seconds") else PROGRESS_METRICS
        return openai_probe(service, *metrics, progress=progress, tls=tls, prefix=prefix)

    def invalid_keys(self, service: Service) -> Iterator[InvalidKey]:
        yield from _invalid_vulkan_keys(service)
        if service.draft and self.has_user_flag(service, "model-draft", "spec-draft-model"):
            yield InvalidKey("draft", "args name a draft model too; remove one of them")
        if is_worker(service):
            yield from _invalid_worker_keys(service)
            return
        yield from super().invalid_keys(service)
        keys = [key.value or "" for key in service.api_keys]
        if len(keys) > 1 and any('"' in key for key in keys):
            yield InvalidKey("api_key", "llama.cpp reads a list of keys as CSV, where a quote is special; leave it out")
        if any("," in key for key in keys):
            yield InvalidKey("api_key", "llama.cpp would read a comma as the start of a second key; choose another")

    def build_query(self, program: str | None) -> list[str]:
        return [re.sub(r"(ggml-)?rpc-server$", "llama-server", program or ""), "--version"]

    def parse_version(self, text: str) -> Version | None:
        """Its versions are build numbers, like b9222. A release like 1.0.0 counts as later than any of those known."""
        if release := re.search(r"(?:^v?|-v)([1-9])\.(\d{1,3})\.(\d{1,3})(?:-dev)?$", text):
            return (BUILD_OF_FIRST_RELEASE, *map(int, release.groups()))
        match = re.search(r"(?:^|\bb)(\d{4,5})\b", text)
        return (int(match[1]),) if match else None

    def dry_run_arguments(self, service: Service) -> list[str] | None:
        if not self.has_api(service):
            return None
        words = []
        for previous, word in pairwise(["", *self.flags.words(service.args)]):
            is_their_value = previous in FLAGS_WITH_SIDE_EFFECTS and not FLAG.fullmatch(word)
            if word not in FLAGS_WITH_SIDE_EFFECTS and not is_their_value:
                words.append(word)
        return words

    def flags_in_environment(self, env: Mapping[str, str]) -> list[Flag]:
        flags = []
        for variable, value in env.items():
            if variable.startswith(VARIABLE_PREFIX):
                name = self.flags.usual_name(variable.removeprefix(VARIABLE_PREFIX).lower())
                flags.append(Flag(FLAG_BY_VARIABLE.get(name, name), variable, (value,)))
        return flags

    def _server_arguments(self, service: Service, model_path: str | None, devices: list[str]) -> list[str]:
        words = ["--model", str(model_path), "--alias", served_name(service)]
        words += ["--host", bind_address(service), "--port", str(service.port)]
        words += ["--device", ",".join(devices) or "none", "--metrics"]
        return words + self.flags.words(service.args)


def _invalid_vulkan_keys(service: Service) -> Iterator[InvalidKey]:
    runtime = service.runtime
    if runtime is None or runtime.backend != VULKAN:
        return
    if any(gpu.vendor != "amd" for gpu in service.gpus):
        yield InvalidKey("gpus", "hostctl can keep a Vulkan build only to AMD cards; use a CUDA build")
    elif len(service.gpus) > 1 and not runtime.image:
        yield InvalidKey("gpus", "outside a container, Vulkan can be kept only to one card; name one, or use an image")


def _invalid_worker_keys(service: Service) -> Iterator[InvalidKey]:
    if service.port is not None:
        message = f"an RPC worker has no HTTP port; remove it, or set pipeline.port in place of {RPC_PORT}"
        yield InvalidKey("port", message)
    if service.api_key:
        message = "an RPC worker checks no key; remove it, and keep the worker on a network that you trust"
        yield InvalidKey("api_key", message)
    if ipaddress.ip_address(service.listen).is_loopback:
        message = "the head cannot reach a worker on loopback; set listen to its address on a trusted network"
        yield InvalidKey("listen", message)


def _devices(service: Service) -> list[str]:
    """Name the service's cards, which count from 0 since it sees no others.

    If they were not named, a missing card would mean a silent fall to the CPU.
    """
    if service.runtime and service.runtime.backend == VULKAN:
        return [f"Vulkan{index}" for index in range(len(service.gpus))]
    return [f"{DEVICE_PREFIX[gpu.vendor]}{index}" for index, gpu in enumerate(service.gpus)]


def _as_bound(worker: Rank) -> Rank:
    """Return the worker with the address that it listens on, unless it listens on all."""
    listen = worker.service.listen
    return worker if ipaddress.ip_address(listen).is_unspecified else replace(worker, address=listen)


ENGINE = LlamaCpp()
