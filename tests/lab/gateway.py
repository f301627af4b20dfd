"""Pieces that the gateway's tests and its benchmark share."""

import importlib.util
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import openai

from tests.lab.project import HOLD
from tests.lab.waiting import wait_until

KEY = "sk-lab-webui-7c1f09b2e64d48a3b5d27e90c3a1f684"
GATEWAY = {"listen": "0.0.0.0", "api_keys": {"webui": KEY}}
SERVER = "/srv/light_server.py"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def install_light_server(host):
    host.write(SERVER, (Path(__file__).parent / "light_server.py").read_text())


def light_service(name, port, *, gpu_mib=0, **keys):
    """A `command` service of the runtime `hold` or `python`. With `gpu_mib` it takes turns on the card."""
    service = {"state": "enabled", "runtime": "python", "args": [SERVER, name, port], "port": port, "health": "/health"}
    if gpu_mib:
        service |= {"runtime": "hold", "args": [gpu_mib, "--", "/usr/bin/python3", SERVER, name, port]}
        service |= {"gpus": ["rtx3090"], "memory": f"{gpu_mib} MiB", "start": "on-demand"}
    return service | keys


RUNTIMES = {"python": {"engine": "command", "path": "/usr/bin/python3"}, "hold": {"engine": "command", "path": HOLD}}


def openai_client(host, key=KEY, port=4000):
    return openai.OpenAI(base_url=f"http://{host.address}:{port}/v1", api_key=key, max_retries=0, timeout=200)


def answer(client, model, **options):
    return client.chat.completions.create(
        model=model, messages=QUESTION, temperature=0, **{"max_tokens": 10, **options}
    )


def with_a_newer_library(folder):
    """The environment of a controller whose copy of one of the gateway's libraries differs, as after an upgrade."""
    shutil.copytree(Path(importlib.util.find_spec("async_timeout").origin).parent, folder / "async_timeout")
    (folder / "async_timeout/newer.py").write_text("")
    return {"PYTHONPATH": str(folder)}


@contextmanager
def steady_traffic(*asks):
    """Calls each function over and over in a thread of its own, from before the block until after it.

    It gives the list of their results, and fails if any call raised.
    """
    results, errors = [], []
    stop = threading.Event()

    def keep_asking(ask):
        while not stop.wait(0.02):
            try:
                results.append(ask())
            except Exception as error:
                errors.append(error)

    def await_more():
        count = len(results)
        wait_until(lambda: errors or len(results) >= count + 2 * len(asks), 200)

    threads = [threading.Thread(target=keep_asking, args=(ask,)) for ask in asks]
    for thread in threads:
        thread.start()
    try:
        await_more()
        yield results
        await_more()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert errors == []
