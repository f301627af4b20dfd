"""A stand-in for `python -m sglang.launch_server`.

Its habits: connections are refused, then answered 503 during the warm-up; /health takes a second unless that is
switched off; a child holds the GPU; the key comes only from --api-key or --config, and 0.5.14 logs it; /metrics needs
--enable-metrics; SIGTERM waits for requests without limit, and ends in SIGKILL; a worker's /health is always 200;
it has every route whatever the model, and ranks documents in a bare list.
"""

import os
import signal
import sys
import time
from pathlib import Path

from common import Server, load, meet, parse


class Sglang(Server):
    allow_reuse_port = False
    warm = metrics = False

    def guarded(self, path):
        return not path.startswith(("/health", "/metrics"))

    def other_task(self, path, body):
        if self.task == "rerank" and path == "/v1/rerank":
            return 200, '[{"score": 0.0, "document": "ready", "index": 0}]'
        return 400, '{"object": "error", "message": "This model does not appear to do that"}'

    def get(self, path):
        if path == "/metrics" and self.metrics:
            return 200, f'sglang:num_running_reqs{{tp_rank="0"}} {len(self.running)}.0\nsglang:num_queue_reqs 0.0\n'
        if path.startswith("/v1/loads?") and "format=prometheus" in path:
            figures = {"num_running_reqs": len(self.running), "num_waiting_reqs": 0}
            figures["num_used_tokens"] = 100 * len(self.running)
            return 200, "".join(f'sglang_{name}{{dp_rank="0"}} {value}\n' for name, value in figures.items())
        if path != "/health":
            return 404, ""
        if self.warm and os.environ.get("SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION") != "0":
            time.sleep(1)
        return (200 if self.warm else 503), ""


def read_config(config):
    """The lab's hosts have no YAML parser. A unit test reads the same file with one."""
    if not config.endswith((".yaml", ".yml")):
        sys.exit("ValueError: Config file must be YAML format")
    lines = Path(config).read_text().replace("|2-\n  ", "").splitlines()
    return dict(f"--{line}".split(": ", 1) for line in lines)


def main(version):
    flags = parse(f"sglang-{version}", sys.argv[1:])
    flags = (read_config(flags["--config"]) if "--config" in flags else {}) | flags
    key = flags.get("--api-key")
    if flags.get("--log-level", "info") == "info":
        print(f"server_args=ServerArgs(api_key={key if version == '0.5.14' else '***'!r})", flush=True)
    name = flags.get("--served-model-name", flags["--model-path"])
    server = Sglang(flags.get("--host", "127.0.0.1"), flags.get("--port", 30000), name, key)
    server.metrics = "--enable-metrics" in flags

    def drain(*_):
        while server.running:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
        os._exit(137)  # A container's first process cannot kill itself.

    signal.signal(signal.SIGTERM, drain)
    if (count := int(flags.get("--nnodes", 1))) > 1:
        address, _, port = flags["--dist-init-addr"].rpartition(":")
        server.peers = meet(address, int(port), int(flags["--node-rank"]), count)
    child = load(flags["--model-path"], float(flags.get("--mem-fraction-static", 0.8)), int(flags.get("--tp-size", 1)))
    server.open(flags.get("--ssl-certfile"), flags.get("--ssl-keyfile"))
    time.sleep(0.3)
    server.warm = True
    child.wait()
    sys.exit(1)
