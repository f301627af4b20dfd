"""Real gateways on loopback, in front of stand-ins for the engines and for the root helper of a host with one card."""

import asyncio
import json
import os
import socket
from contextlib import ExitStack
from dataclasses import replace

from aiohttp import web

from hostctl.agent.gateway.app import GatewayApp
from hostctl.agent.gateway.server import GatewayServer
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.gateway import GatewayConfig, GatewaySettings
from hostctl.agent.messages.helper import HelperReply
from hostctl.agent.messages.routes import Route, RouteTable
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.routing.usage import claim_if_quiet
from hostctl.agent.state.documents import write_document
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.start_status import StartOutcome, StartStatus

KEY = "a-key"


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


def bound_socket(port=0):
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", port))
    return bound


class Engine:
    """It echoes each request. At /slow it sends one piece, and the next once `finish` is set."""

    def __init__(self, label):
        self.label = label
        self.socket = bound_socket()
        self.port = self.socket.getsockname()[1]
        self.server = None
        self.finish = asyncio.Event()
        self.requests = []
        self.cancelled = 0
        self.is_loading = False

    async def start(self):
        self.http = web.Server(self.handle, handler_cancellation=True)
        self.server = await asyncio.get_running_loop().create_server(self.http, sock=self.socket, backlog=512)

    def stop(self):
        if self.server:
            self.server.close()
            for connection in self.http.connections:
                connection.force_close()
            self.server = None
            self.socket = bound_socket(self.port)

    async def handle(self, request):
        body = await request.content.read()
        self.requests.append((request.raw_path, request.headers, body))
        if self.is_loading:
            return web.json_response({"error": {"message": "Loading model"}}, status=503)
        if request.path == "/v1/models":
            return web.json_response({"data": [{"id": "its-own-name"}]})
        if request.path == "/crash":
            self.stop()
        if request.path == "/moved":
            return web.Response(status=302, headers={"Location": "/there"})
        if request.path != "/slow":
            return web.json_response({"from": self.label})
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"first\n")
        try:
            await self.finish.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        await response.write(b"last\n")
        return response


class FakeHost:
    def __init__(self, fleet, name):
        self.fleet = fleet
        self.name = name
        self.paths = Paths(fleet.folder / name)
        self.files = GatewayPaths(self.paths)
        self.listener = bound_socket()
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.routes = {}
        self.engines = {}
        self.loads = []
        self.last_busy = ()
        self.failures = {}
        self.idle_refusals = []
        self.may_load = asyncio.Event()
        self.may_load.set()
        self.serving = None

    def configure(self, keys=None, peers=(), is_open=False):
        urls = {peer.name: peer.url for peer in peers}
        settings = GatewaySettings(
            host=self.name, listen="127.0.0.1", port=self.port, peers=urls, peer_keys=dict.fromkeys(urls, "webui")
        )
        settings = replace(settings, is_open=is_open)
        write_document(self.files.config, GatewayConfig(settings, {"webui": KEY} if keys is None else keys))

    async def start(self):
        self.files.run.mkdir(parents=True, exist_ok=True)
        self.helper = await asyncio.start_unix_server(self.answer_as_helper, self.files.helper_socket)
        self.app = GatewayApp(self.paths)
        self.server = GatewayServer(self.app)
        self.listener.listen()
        self.serving = asyncio.create_task(self.server.serve(self.listener))

    async def stop(self):
        if self.serving:
            self.server.leave(0)
            await self.serving
            self.helper.close()
            self.serving = None
            self.listener = bound_socket(self.port)

    async def add(self, name, **keys):
        engine = self.engines[name] = Engine(f"{self.name}/{name}")
        self.routes[name] = Route(name=name, address="127.0.0.1", port=engine.port, **{"served_name": name, **keys})
        self.files.usage_file(name).parent.mkdir(parents=True, exist_ok=True)
        self.files.usage_file(name).touch()
        if not self.routes[name].on_demand:
            await engine.start()
        self.publish()
        return engine

    def publish(self, paused=()):
        routes = tuple(replace(route, paused=name in paused) for name, route in self.routes.items())
        self.paths.journal.touch()
        write_document(self.files.routes, RouteTable(routes))

    def waiting(self, name):
        return self.app.scheduler.waiting_for(name)

    def metric(self, name, **labels):
        return self.app.metrics.registry.get_sample_value(name, labels)

    def post(self, model, path="/v1/chat/completions", key=KEY, headers=None):
        headers = {"Authorization": f"Bearer {key}", **(headers or {})}
        return self.fleet.client.post(self.url + path, json={"model": model}, headers=headers)

    async def ask(self, model, **options):
        """The label of the engine that answered, or else the status and the message."""
        async with self.post(model, **options) as response:
            reply = await response.json()
            return reply.get("from") or (response.status, reply["error"]["message"])

    def ask_later(self, model):
        return asyncio.create_task(self.ask(model))

    async def get(self, path, headers=None):
        headers = {"x-api-key": KEY} if headers is None else headers
        async with self.fleet.client.get(self.url + path, headers=headers, allow_redirects=False) as response:
            await response.read()
            return response

    async def answer_as_helper(self, reader, writer):
        request = json.loads(await reader.readline())
        name = request["service"]
        reply = await self.wake(name) if request["action"] == "wake" else self.idle([name])
        writer.write(json.dumps(encode(reply)).encode() + b"\n")
        writer.close()

    def idle(self, names):
        if self.idle_refusals:
            return HelperReply(failure=self.idle_refusals.pop())
        with ExitStack() as claims:
            self.last_busy = tuple(name for name in names if not claims.enter_context(claim_if_quiet(self.paths, name)))
            if self.last_busy:
                return HelperReply(busy=self.last_busy)
            for name in names:
                self.engines[name].stop()
        return HelperReply(stopped=tuple(names))

    async def wake(self, name):
        if self.engines[name].server:
            return HelperReply()
        reply = self.idle(
            [each for each, route in self.routes.items() if route.on_demand and self.engines[each].server]
        )
        if reply.busy:
            return reply
        self.loads.append(name)
        await self.may_load.wait()
        if name in self.failures:
            return replace(reply, failure=self.failures[name])
        await self.engines[name].start()
        write_document(self.paths.starts / f"{name}.json", StartStatus(StartOutcome.PROVED, "proved", pid=os.getpid()))
        return reply


class FakeFleet:
    def __init__(self, folder):
        self.folder = folder
        self.hosts = []
        self.client = None

    async def host(self, name="box"):
        host = FakeHost(self, name)
        self.hosts.append(host)
        host.configure()
        await host.start()
        return host

    async def close(self):
        await self.client.close()
        for host in self.hosts:
            await host.stop()
            host.listener.close()
            for engine in host.engines.values():
                engine.stop()
                engine.socket.close()
