"""A stand-in for `vllm`.

Its habits: the port is bound early, shared with any other vLLM, and refuses connections during the load; a child holds
the GPU; before 0.24 a UUID in CUDA_VISIBLE_DEVICES is fatal; the key guards only /v1; SIGTERM cuts requests short; it
exits 0 when its engine dies; a worker has no HTTP port; the head says 200 after a worker has gone; it has only the
routes that suit its model; an FP8 cache compiles a kernel after the load; a --middleware class is imported by name, and
wraps the key's check.
"""

import asyncio
import importlib
import os
import signal
import sys

from common import Server, compile_kernels, import_remote_code, load, meet, parse


class Vllm(Server):
    allow_reuse_port = True

    middleware = None

    def guarded(self, path):
        return path.startswith("/v1")

    def passes_middleware(self, path, authorization):
        statuses = []

        async def check_key(scope, receive, send):
            is_refused = self.guarded(scope["path"]) and authorization != f"Bearer {self.key}"
            await send({"type": "http.response.start", "status": 401 if is_refused else 200})

        async def send(message):
            statuses.append(message.get("status"))

        if self.middleware is None:
            return True
        asyncio.run(
            self.middleware(check_key)({"type": "http", "method": "POST", "path": path, "headers": []}, None, send)
        )
        return statuses[0] == 200

    def other_task(self, path, body):
        if self.task == "transcribe" and path == "/v1/audio/transcriptions" and b"RIFF" in body:
            return 200, '{"text": ""}'
        if self.task == "classify" and path == "/pooling":
            return 200, '{"data": [{"index": 0, "data": [0.1, 0.2, 0.7]}]}'
        return 404, '{"detail": "Not Found"}'

    def get(self, path):
        labels = f'{{engine="0",model_name="{self.name}"}}'
        metrics = [
            f"vllm:num_requests_running{labels} {len(self.running)}.0",
            f"vllm:num_requests_waiting{labels} 0.0",
            f"vllm:num_requests_waiting_by_reason{labels} 7.0",
        ]
        return {"/health": (200, ""), "/metrics": (200, "\n".join(metrics))}.get(path, (404, ""))


def main(version):
    if sys.argv[1:] == ["--version"]:
        return print(version)
    if sys.argv[1:2] != ["serve"]:
        sys.exit("vllm: error: invalid choice (choose from 'chat', 'complete', 'serve')")
    flags = parse(f"vllm-{version}", sys.argv[2:])
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if int(version.split(".")[1]) < 24:
        list(map(int, filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))))
    if "--headless" not in flags:
        name = flags.get("--served-model-name", flags[""])
        server = Vllm(flags.get("--host", "0.0.0.0"), flags.get("--port", 8000), name, os.environ.get("VLLM_API_KEY"))
        if "--middleware" in flags:
            module, _, attribute = flags["--middleware"].rpartition(".")
            server.middleware = getattr(importlib.import_module(module), attribute)
    if "--trust-remote-code" in flags:
        import_remote_code()
    peers = []
    if (count := int(flags.get("--nnodes", 1))) > 1:
        peers = meet(flags["--master-addr"], int(flags["--master-port"]), int(flags["--node-rank"]), count)
    child = load(
        flags[""], float(flags.get("--gpu-memory-utilization", 0.9)), int(flags.get("--tensor-parallel-size", 1))
    )
    if flags.get("--kv-cache-dtype") == "fp8":
        compile_kernels()
    if "--headless" not in flags:
        server.peers = peers
        server.open(flags.get("--ssl-certfile"), flags.get("--ssl-keyfile"))
    child.wait()
    return None
