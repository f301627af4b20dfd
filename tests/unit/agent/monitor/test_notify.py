import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hostctl.agent.messages.service import Receiver
from hostctl.agent.monitor.notify import notify_command, queue_message
from hostctl.agent.monitor.outbox import start_delivery
from hostctl.agent.reports.alerts import monitor_alerts
from hostctl.agent.state.notify import store_receiver, waiting_messages


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.status == 200:
            self.server.received.append((self.path, self.headers["Authorization"], json.loads(body)))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.received = []
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("status", [500, 302])
def test_messages_wait_for_a_receiver_that_fails_and_keep_their_order(host, server, capsys, status):
    url = f"http://me:p%40ss@127.0.0.1:{server.server_port}/hush-hush"
    store_receiver(host.paths, Receiver(host="box", url=url, command=(), format="json"))
    queue_message(host.context, "chat", "down", "is down: no room")
    queue_message(host.context, "chat", "recovered", "is back")
    server.status = status
    notify_command(host.context, [])
    (alert,) = monitor_alerts(host.context)
    assert f"HTTP {status}" in alert.summary
    assert "hush" not in alert.summary + capsys.readouterr().out
    assert host.paths.receiver.stat().st_mode & 0o777 == 0o600

    server.status = 200
    notify_command(host.context, [])

    (path, authorization, down), (_, _, recovered) = server.received
    assert (path, authorization) == ("/hush-hush", "Basic bWU6cEBzcw==")
    assert down.pop("text").startswith("box/chat is down: no room (")
    assert down == {"version": 1, "host": "box", "service": "chat", "event": "down"}
    assert recovered["event"] == "recovered"
    assert monitor_alerts(host.context) == ()
    assert waiting_messages(host.paths) == []


def test_a_command_gets_the_message_on_stdin(host, tmp_path):
    command = ("sh", "-c", f"cat >>{tmp_path}/mail")
    store_receiver(host.paths, Receiver(host="box", url=None, command=command, format="text"))
    queue_message(host.context, "chat", "recovered", "is back")

    notify_command(host.context, [])

    assert (tmp_path / "mail").read_text().startswith("box/chat is back (")


def test_what_a_command_leaves_running_outlives_the_unit_that_sends(host, monkeypatch):
    asked = []
    monkeypatch.setattr(host.systemd, "run_transient", lambda unit, text, properties, argv: asked.extend(properties))
    store_receiver(host.paths, Receiver(host="box", url=None, command=("mail",), format="text"))
    queue_message(host.context, "chat", "down", "is down")

    start_delivery(host.context)

    assert asked == ["KillMode=process"]
