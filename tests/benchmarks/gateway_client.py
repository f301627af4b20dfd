"""The client of bench_gateway.py, which runs on the host: gateway_client.py KEY ACTION, with its arguments on stdin."""

import http.client
import json
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

HEADERS = {"Authorization": f"Bearer {sys.argv[1]}", "Content-Type": "application/json"}
PIECES = 40


def post(connection, path, body):
    connection.request("POST", path, json.dumps(body).encode(), HEADERS)
    response = connection.getresponse()
    text = response.read()
    if response.status != 200:
        raise ConnectionError(f"port {connection.port} gave {response.status}: {text}")
    return text


def connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def latency(path, contenders, rounds):
    """The median milliseconds of each port and model. They take turns, in runs of ten on a kept connection."""
    samples = [[] for _ in contenders]
    for _ in range(rounds // 10):
        for (port, model), taken in zip(contenders, samples, strict=True):
            connection = connect(port)
            body = {"model": model, "content": "a", "messages": [{"role": "user", "content": "a"}]}
            post(connection, path, body)
            for _ in range(10):
                began = time.perf_counter()
                post(connection, path, body)
                taken.append(1000 * (time.perf_counter() - began))
            connection.close()
    return [statistics.median(taken) for taken in samples]


def keep_looking(port, stop):
    """Reads the page and the metrics ten times a second, which is far more often than a phone and Prometheus do."""
    connection = connect(port)
    while not stop.is_set():
        for path in ("/", "/metrics"):
            connection.request("GET", path, headers=HEADERS)
            response = connection.getresponse()
            response.read()
            if response.status != 200:
                raise ConnectionError(f"{path} gave {response.status}")
        stop.wait(0.1)


def watched(path, port, model, turns):
    """The median milliseconds of a request while nobody looks at the gateway, and while somebody does."""
    rounds = []
    for _ in range(turns):
        alone = latency(path, [(port, model)], 200)
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            looking = pool.submit(keep_looking, port, stop)
            try:
                rounds.append([*alone, *latency(path, [(port, model)], 200)])
            finally:
                stop.set()
            looking.result()
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def streams(port, model, count):
    """How many of them came whole."""

    def is_whole(_):
        with suppress(OSError, http.client.HTTPException):
            return post(connect(port), "/v1/completions", {"model": model, "pieces": PIECES}).count(b"data") == PIECES
        return False

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(is_whole, range(count))).count(True)


def first_token(port, model):
    post(connect(port), "/v1/completions", {"model": model, "prompt": "a", "max_tokens": 1})


def swap_by_hand(old, new, port):
    subprocess.run(["systemctl", "stop", old], check=True)
    subprocess.run(["systemctl", "start", new], check=True)
    while True:
        with suppress(OSError, http.client.HTTPException):
            return first_token(port, new)
        time.sleep(0.02)


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def swaps(gateway_port, router_port, count):
    """The median seconds of a swap: by the gateway, by hand, by the router, and by hand with plain units."""
    rounds = []
    old, new = "a", "b"
    for _ in range(count):
        rounds.append(
            [
                timed(first_token, gateway_port, "b"),
                timed(swap_by_hand, "b", "a", 8001),
                timed(first_token, router_port, new),
                timed(swap_by_hand, f"bare-{old}", f"bare-{new}", 8000),
            ]
        )
        old, new = new, old
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


ACTIONS = {"latency": latency, "watched": watched, "streams": streams, "swaps": swaps}
print(json.dumps(ACTIONS[sys.argv[2]](*json.load(sys.stdin))))
