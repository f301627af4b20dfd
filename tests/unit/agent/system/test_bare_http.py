import socket
import threading
from contextlib import contextmanager

import pytest

from hostctl.agent.system.bare_http import answers_200


@contextmanager
def server(reply):
    """Answers one request, and like a server with keep-alive closes only after its client."""
    requests = []

    def answer():
        with listener.accept()[0] as client:
            requests.append(client.recv(65536))
            client.sendall(reply)
            client.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=answer)
        thread.start()
        yield listener.getsockname(), requests
        thread.join()


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", True),
        (b"HTTP/1.0 200\r\n\r\n", True),
        (b"HTTP/1.1 503 Loading\r\n\r\nHTTP/1.1 200 OK", False),
        (b"HTTP/1.1 2000 OK\r\n\r\n", False),
        (b"SSH-2.0 200\r\n", False),
    ],
)
def test_only_the_status_200_counts(reply, expected):
    with server(reply) as (address, requests):
        assert answers_200(address, "/health", {"Authorization": "Bearer k"}, 30) is expected
    assert requests[0].startswith(b"GET /health HTTP/1.1\r\n")
    assert b"\r\nAuthorization: Bearer k\r\n" in requests[0]


def test_silence_is_an_error_and_a_header_with_a_line_break_is_never_sent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert not answers_200(listener.getsockname(), "/", {"Authorization": "a\r\nB: c"}, 0.01)
        with pytest.raises(TimeoutError):
            answers_200(listener.getsockname(), "/", {}, 0.01)
