"""The clients. They never try a request again, and each one's end is recorded."""

import http.client
import json
import random
import select
import threading
import time
from contextlib import closing, contextmanager

from hostctl.agent.gateway.refusals import REFUSAL_HEADER
from hostctl.agent.gateway.sessions import notice_dead_peers
from tests.soak.fleet import CARDS, KEY, ON_DEMAND_CARD, PORT
from tests.soak.record import ANSWERED, CUT, ENGINE_ERROR, GARBLED, LOADING, NO_CONNECTION, TIMED_OUT, Request

_CONNECT_S = 5
_SILENT_GATEWAY_S = 20
_PATIENCE_S = 240
_PAUSE_S = (1, 7)
# The on-demand models are asked for by turns. A load costs as much as fifty requests.
_TURN_S = 30


class Client:
    """It keeps its connection to one gateway for as long as it can."""

    def __init__(self, host, record):
        self._host = host
        self._record = record
        self._connection = http.client.HTTPConnection(host.address, PORT, timeout=_CONNECT_S)

    def close(self):
        self._connection.close()

    def ask(self, name, *, stream=False, tokens=2):
        began = time.time()
        ending = self._exchange(name, stream, tokens)
        request = Request(self._host.name, name, began, time.time(), **ending)
        self._record.requests.append(request)
        if request.status is None:
            self.close()
        return request

    def _exchange(self, name, stream, tokens):
        try:
            self._connect()
        except OSError as error:
            return {"outcome": NO_CONNECTION, "text": repr(error)}
        body = {"model": name, "prompt": "The capital of France is", "temperature": 0, "max_tokens": tokens}
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        try:
            self._connection.request("POST", "/v1/completions", json.dumps(body | {"stream": stream}), headers)
            response = self._connection.getresponse()
            text = response.read().decode(errors="replace")
        except TimeoutError as error:
            return {"outcome": TIMED_OUT, "text": repr(error)}
        except (OSError, http.client.HTTPException) as error:
            return {"outcome": CUT, "text": repr(error)}
        ending = read_reply(response.status, response.getheader(REFUSAL_HEADER), text, stream)
        return ending | {"status": response.status, "has_retry_after": "Retry-After" in response.headers}

    def _connect(self):
        kept = self._connection.sock
        if kept and select.select([kept], [], [], 0)[0]:
            self.close()  # The gateway has closed it.
        if self._connection.sock is None:
            self._connection.connect()
            self._connection.sock.settimeout(_PATIENCE_S)
            notice_dead_peers(self._connection.sock, _SILENT_GATEWAY_S)


def read_reply(status, refusal, text, stream):
    """Return the fields of a Request that a whole HTTP reply gives. `refusal` is the code of a gateway's own error."""
    try:
        if status != 200:
            message = json.loads(text)["error"]["message"]
            if refusal:
                return {"outcome": refusal, "text": message}
            return {"outcome": LOADING if message == "Loading model" else ENGINE_ERROR, "text": message}
        pieces = [text]
        if stream:
            pieces = [line.removeprefix("data: ") for line in text.splitlines() if line and line != "data: [DONE]"]
        replies = [json.loads(piece) for piece in pieces]
        if "error" in replies[-1]:
            return {"outcome": ENGINE_ERROR, "text": replies[-1]["error"]["message"]}
        answer = "".join(reply["choices"][0]["text"] for reply in replies)
        if "Paris" in answer and replies[-1]["choices"][0]["finish_reason"]:
            return {"outcome": ANSWERED, "text": answer, "answered_by": replies[-1]["model"]}
    except (ValueError, LookupError, TypeError):
        pass
    return {"outcome": GARBLED, "text": text[-500:]}


def steady_clients(hosts, record, seed):
    """Three clients at each gateway, about two requests a second in all, for as long as the block lasts."""
    on_demand = CARDS[ON_DEMAND_CARD].names

    def keep_asking(host, names):
        chance = random.Random(f"{seed} {host.name} {names}")

        def loop(stop):
            with closing(Client(host, record)) as client:
                while not stop.wait(chance.uniform(*_PAUSE_S)):
                    name = names[int(time.time() / _TURN_S) % len(names)]
                    client.ask(name, stream=chance.random() < 0.5)
                    if chance.random() < 0.3:
                        client.close()

        return loop

    return _running([keep_asking(host, names) for host in hosts for names in (("default",), ("writer",), on_demand)])


def busy_client(host, record, name, seconds):
    """Longer streams, one after the other, so that a change or a fault meets a request in flight."""
    until = time.time() + seconds

    def loop(stop):
        with closing(Client(host, record)) as client:
            while not stop.is_set() and time.time() < until:
                if client.ask(name, stream=True, tokens=16).outcome != ANSWERED:
                    stop.wait(0.5)

    return _running([loop])


@contextmanager
def _running(loops):
    stop = threading.Event()
    threads = [threading.Thread(target=loop, args=[stop], daemon=True) for loop in loops]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
    for thread in threads:
        thread.join()
