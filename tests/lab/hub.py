"""A stand-in for the Hugging Face hub and for an image registry, over a folder. It runs on a lab host, or in a test.

    FOLDER/ORG/NAME/refs/REVISION     a commit
    FOLDER/ORG/NAME/COMMIT/...        its files; those of 1000 bytes or more are large, and come from a second port
    FOLDER/images/NAME/TAG/           as `podman push IMAGE dir:...` writes it
    FOLDER/faults.json                see Handler.faults
    FOLDER/requests.jsonl             what was asked

It follows what huggingface_hub sends and expects, and the unit tests run that client against it.
"""

import hashlib
import json
import mmap
import re
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

PAGE = 3
ROUTE = re.compile(r"/(?:api/models/)?([^/]+/[^/]+)/(revision|tree|resolve|bytes)/([^/]+)/?(.*)")


def publish(folder, repository, files, revision="main"):
    """Adds a commit with these files (name -> bytes), and gives its hash."""
    commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
    for name, content in {
        **{f"{commit}/{n}": c for n, c in files.items()},
        f"refs/{revision}": commit.encode(),
    }.items():
        (path := Path(folder, repository, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return commit


@cache
def describe(snapshot, path):
    content = path.read_bytes()
    oid = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    entry = {"type": "file", "oid": oid, "size": len(content), "path": path.relative_to(snapshot).as_posix()}
    large = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 134}
    return entry | ({"lfs": large} if len(content) >= 1000 else {})


class Handler(BaseHTTPRequestHandler):
    def faults(self):
        """`token`: gates every file. `status`: the answer to everything. For large files, `cut_at`: close after so many
        bytes of an answer; `stall_at`: pause at that offset while it is set; `no_ranges`; `instead`: "page" or "noise".
        """
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.server.folder / "faults.json").read_text())
        return {}

    def is_over_limit(self):
        """The fault `limited` is a list of words. Each refuses one request whose path has it."""
        faults = self.faults()
        for word in faults.get("limited", []):
            if word in self.path:
                faults["limited"].remove(word)
                (self.server.folder / "faults.json").write_text(json.dumps(faults))
                return True
        return False

    def do_GET(self):
        asked = {"path": self.path, "range": self.headers["Range"], "token": self.headers["Authorization"]}
        with (self.server.folder / "requests.jsonl").open("a") as log:
            log.write(json.dumps(asked) + "\n")
        with suppress(ConnectionError):
            if self.is_over_limit():
                self.answer(429, RateLimit='"api";r=0;t=55', RateLimit_Policy='"fixed window";"api";q=500;w=300')
            elif status := self.faults().get("status"):
                self.answer(status, b"<html>Sign in</html>")
            elif self.path.startswith("/v2/"):
                self.registry()
            else:
                self.hub(*map(unquote, ROUTE.fullmatch(urlsplit(self.path).path).groups()))

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def hub(self, repository, action, revision, name):
        home = self.server.folder / repository
        ref = home / "refs" / revision
        snapshot = home / (ref.read_text() if ref.exists() else revision)
        token, origin = self.faults().get("token"), f"http://{self.headers['Host']}"
        if not home.exists():
            self.answer(401, X_Error_Code="RepoNotFound")
        elif not snapshot.exists():
            self.answer(404, X_Error_Code="RevisionNotFound")
        elif action == "revision":
            self.answer(200, json.dumps({"id": repository, "sha": snapshot.name}).encode())
        elif action == "tree":
            self.tree(snapshot, origin)
        elif action == "bytes":
            self.send_large(snapshot / name)
        elif token and self.headers["Authorization"] != f"Bearer {token}":
            self.answer(403 if self.headers["Authorization"] else 401, X_Error_Code="GatedRepo")
        elif large := (entry := describe(snapshot, snapshot / name)).get("lfs"):
            storage = f"{origin.rpartition(':')[0]}:{self.server.storage_port}"
            linked = {"X_Repo_Commit": snapshot.name, "X_Linked_Etag": large["oid"], "X_Linked_Size": large["size"]}
            self.answer(302, Location=f"{storage}/{repository}/bytes/{snapshot.name}/{quote(name)}", **linked)
        elif "?" not in self.path:  # The hub moves small files within its own address, where the token is needed again.
            self.answer(307, Location=f"{self.path}?cached")
        else:
            self.answer(200, (snapshot / name).read_bytes(), X_Repo_Commit=snapshot.name, ETag=entry["oid"])

    def tree(self, snapshot, origin):
        path, _, cursor = self.path.partition("?cursor=")
        first, paths = int(cursor or 0), sorted(path for path in snapshot.rglob("*") if path.is_file())
        following = f'<{origin}{path.partition("?")[0]}?cursor={first + PAGE}>; rel="next"'
        page = json.dumps([describe(snapshot, path) for path in paths[first : first + PAGE]]).encode()
        self.answer(200, page, **({"Link": following} if paths[first + PAGE :] else {}))

    def send_large(self, path):
        faults = self.faults()
        if faults.get("instead") == "page":
            return self.answer(200, b"<!DOCTYPE html><title>Sign in</title>", Content_Type="text/html")
        with path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        content = bytes(len(content)) if faults.get("instead") == "noise" else content
        part = None if faults.get("no_ranges") else re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        start, end = (int(part[1]), int(part[2]) + 1) if part else (0, len(content))
        self.answer(206 if part else 200, Content_Length=end - start)
        end = min(end, start + faults.get("cut_at", end))
        pause = min(end, max(start, faults.get("stall_at", end)))
        self.wfile.write(content[start:pause])
        while "stall_at" in self.faults():
            time.sleep(0.05)
        return self.wfile.write(content[pause:end])

    def registry(self):
        if not (asked := re.fullmatch(r"/v2/(.+)/(manifests|blobs)/(.+)", self.path)):
            return self.answer(200, b"{}")
        digest = asked[3].removeprefix("sha256:")
        for file in (self.server.folder / "images" / asked[1]).glob("*/*"):
            if asked[2] == "blobs" and file.name == digest:
                return self.answer(200, file.read_bytes())
            if file.name == "manifest.json":
                own = hashlib.sha256(manifest := file.read_bytes()).hexdigest()
                if digest in (own, file.parent.name):
                    kind = json.loads(manifest).get("mediaType", "application/vnd.oci.image.manifest.v1+json")
                    return self.answer(200, manifest, Content_Type=kind, Docker_Content_Digest=f"sha256:{own}")
        unknown = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
        return self.answer(404, unknown, Content_Type="application/json")

    def log_message(self, *_):
        pass


def serve(folder, address="127.0.0.1", port=0):
    """The hub's server and that of its large files, both running."""
    servers = [ThreadingHTTPServer((address, number), Handler) for number in (port, 0)]
    for server in servers:
        server.folder, server.storage_port = Path(folder), servers[1].server_port
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    return servers


if __name__ == "__main__":
    serve(sys.argv[1], "0.0.0.0", int(sys.argv[2]))
    threading.Event().wait()
