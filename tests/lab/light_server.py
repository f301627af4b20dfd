"""A stand-in for an engine, which runs no model and answers with its own name: light_server.py NAME PORT

It does not start while /srv/NAME.broken exists, and does not listen while /srv/NAME.slow does. A request with `until`
is answered once that file exists. One with `pieces` gets a stream of so many, 20 a second. An upload gets its own hash.
"""

import asyncio
import hashlib
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

NAME = sys.argv[1]


async def serve(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            await respond(head, await reader.readexactly(int(length[1]) if length else 0), writer)
    writer.close()


async def respond(head, body, writer):
    if b"/v1/models" in head:
        return send(writer, {"data": [{"id": f"{NAME}-inside"}]})
    if b"multipart/form-data" in head:
        model = re.search(rb'name="model"\r\n\r\n(.*?)\r\n', body)[1].decode()
        file = re.search(rb'(?s)name="file".*?\r\n\r\n(.*)\r\n--[\w-]+--', body)[1]
        return send(writer, {"text": f"{model} {hashlib.sha256(file).hexdigest()}"})
    request = json.loads(body or "{}")
    if "until" in request:
        Path(f"/tmp/{NAME}.answering").touch()
        while not Path(request["until"]).exists():
            await asyncio.sleep(0.05)
    if "pieces" not in request:
        return send(
            writer, {"model": NAME, "choices": [{"index": 0, "message": {"role": "assistant", "content": NAME}}]}
        )
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
    for _ in range(request["pieces"]):
        writer.write(b"a\r\ndata: {}\n\n\r\n")
        await asyncio.sleep(0.05)
    return writer.write(b"0\r\n\r\n")


def send(writer, reply):
    body = json.dumps(reply).encode()
    writer.write(
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    )


async def main():
    if Path(f"/srv/{NAME}.broken").exists():
        sys.exit("the weights are damaged")
    while Path(f"/srv/{NAME}.slow").exists():
        await asyncio.sleep(0.05)
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[2]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())
