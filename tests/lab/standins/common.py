"""What the stand-ins share: flags, a child that holds the GPUs, ranks that wait for each other, and a small API."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
GPU_STATE = Path("/run/gpu-sim/state.json")


def flags_of(release):
    lines = (HERE / f"{release}.flags").read_text().splitlines()
    return {word for line in lines if not line.startswith("#") for word in line.split()}


def parse(release, words):
    """Flag -> its values, with those before any flag under "". Exits as argparse does on one that is unknown."""
    known, given, flag = flags_of(release), {"": []}, ""
    if any(word.partition("=")[0] in ("-h", "--help") for word in words):
        print("options:", *sorted(known), sep="\n  ")
        sys.exit(0)
    for word in words:
        if word.startswith("-") and word.lstrip("-")[:1].isalpha():
            flag, _, value = word.partition("=")
            given[flag] = [value] if value else []
        else:
            given[flag].append(word)
    if unknown := sorted(given.keys() - known - {""}):
        print(f"error: unrecognized arguments: {' '.join(unknown)}", file=sys.stderr)
        sys.exit(2)
    return {flag: values[0] if values else True for flag, values in given.items()}


def import_remote_code():
    """transformers copies a model's own code into a folder of its cache."""
    home = os.environ.get("HF_HOME", "~/.cache/huggingface")
    Path(os.environ.get("HF_MODULES_CACHE", f"{home}/modules")).expanduser().mkdir(parents=True, exist_ok=True)


def compile_kernels():
    """FlashInfer runs `ninja` from the PATH, unless an earlier start has left the kernel in its cache."""
    kernel = Path.home() / ".cache/flashinfer/attention.so"
    if not kernel.exists():
        print("Compiling kernels", flush=True)
        subprocess.run(["ninja"], check=True)
        kernel.parent.mkdir(parents=True, exist_ok=True)
        kernel.touch()


def load(model, share, count):
    """Gives the child that holds that share of `count` cards."""
    if not Path(model).exists():
        sys.exit(f"OSError: {model} is not a local folder")
    card = json.loads(GPU_STATE.read_text())["cards"][0]
    devices = ",".join(f"{'ROCm' if card['vendor'] == 'amd' else 'CUDA'}{index}" for index in range(count))
    holding = ["/opt/lab/bin/hold", str(int(card["memory_mib"] * share)), "--device", devices, "--"]
    child = subprocess.Popen([*holding, "sh", "-c", "echo; exec sleep 1000000"], stdout=subprocess.PIPE)
    if not child.stdout.readline():
        sys.exit("RuntimeError: Engine core initialization failed")
    time.sleep(float(os.environ.get("STANDIN_LOAD_S", 0.2)))
    if os.environ.get("STANDIN_FAULT") == "crash":
        sys.exit("torch.OutOfMemoryError: CUDA out of memory")
    return child


def meet(address, port, rank, count):
    """Waits for every rank, and gives the connections. The group forms once: a rank that comes back is left out."""
    if rank == 0:
        with socket.create_server(("0.0.0.0", port)) as listener:
            return [listener.accept()[0] for _ in range(count - 1)]
    while True:
        try:
            return [socket.create_connection((address, port))]
        except OSError:
            time.sleep(0.2)


def connected(peer):
    try:
        return peer.recv(1, socket.MSG_DONTWAIT) != b""
    except OSError as error:
        return isinstance(error, BlockingIOError)


class Api(BaseHTTPRequestHandler):
    """`server` has get(path), guarded(path), other_task(path, body), task, key, name, peers and running."""

    def do_GET(self):
        if self.authorized():
            models = {"data": [{"id": self.server.name}]}
            self.reply(*((200, json.dumps(models)) if self.path == "/v1/models" else self.server.get(self.path)))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.authorized():
            return
        if not self.server.passes_middleware(self.path, self.headers["Authorization"]):
            self.reply(401, '{"error": "Unauthorized"}')
            return
        if self.server.task != "generate":
            self.reply(*self.server.other_task(self.path, body))
            return
        completes = self.path.endswith(("/completions", "/invocations"))
        request = json.loads(body) if completes else {}
        if not completes or request.get("model", self.server.name) != self.server.name:
            self.reply(404, '{"error": {"message": "no such model or path"}}')
        elif not all(map(connected, self.server.peers)):
            self.reply(500, '{"error": {"message": "a rank has gone"}}')
        else:
            self.server.running.add(self)
            while not Path(request.get("standin_until", "/")).exists():
                time.sleep(0.1)
            choice = {"text": "A stand-in.", "message": {"content": "A stand-in."}, "finish_reason": "stop"}
            self.reply(200, json.dumps({"choices": [choice], "usage": {"completion_tokens": 3}}))
            self.server.running.discard(self)

    def authorized(self):
        key = self.server.key
        if refused := key and self.server.guarded(self.path) and self.headers["Authorization"] != f"Bearer {key}":
            self.reply(401, '{"error": "Unauthorized"}')
        return not refused

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Bound at once, and refusing connections until `open`."""

    task = os.environ.get("STANDIN_TASK", "generate")

    def __init__(self, host, port, name, key):
        super().__init__((host, int(port)), Api, bind_and_activate=False)
        self.name, self.key, self.peers, self.running = name, key, [], set()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, self.allow_reuse_port)
        self.socket.bind(self.server_address)

    def passes_middleware(self, path, authorization):
        return True

    def open(self, certificate=None, key=None):
        self.server_activate()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()
