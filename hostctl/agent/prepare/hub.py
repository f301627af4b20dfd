"""The three calls to a Hugging Face hub that a download needs. A host has only the standard library."""

import json
import re
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from hostctl.agent.errors import AgentError

DEFAULT_ENDPOINT = "https://huggingface.co"
COMMIT = re.compile(r"[0-9a-f]{40}")
_BLOB = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NEXT_PAGE = re.compile(r'<([^>]+)>; *rel="next"')
_TIMEOUT_S = 30
_LONGEST_ANSWER = 32 << 20


class Interrupted(AgentError):
    """A failure that may pass."""


@dataclass(frozen=True)
class File:
    name: str
    size: int
    blob: str
    """Its name in the cache: the SHA-256 of a large file, or git's hash of a small one."""

    @property
    def is_large(self) -> bool:
        return len(self.blob) == 64


class _TokenForHubOnly(urllib.request.BaseHandler):
    """Large files are redirected to other servers, which must not see the token."""

    def __init__(self, endpoint: str, token: str) -> None:
        self.origin, self.token = urlsplit(endpoint)[:2], token

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if urlsplit(request.full_url)[:2] == self.origin:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        return request

    https_request = http_request


class Repository:
    def __init__(self, endpoint: str, name: str, token: str | None) -> None:
        if token and not re.fullmatch(r"[!-~]+", token):
            raise AgentError("the Hugging Face token has a space or a foreign character in it. Copy it again.")
        self.endpoint, self.name, self._has_token = endpoint.rstrip("/"), name, bool(token)
        self._opener = urllib.request.build_opener(*([_TokenForHubOnly(endpoint, token)] if token else []))

    def commit_of(self, revision: str) -> str:
        about, _ = self._json(f"{self.endpoint}/api/models/{self.name}/revision/{quote(revision, safe='')}", revision)
        if not isinstance(about, dict) or not COMMIT.fullmatch(str(about.get("sha"))):
            raise self._foreign()
        return str(about["sha"])

    def files(self, commit: str) -> dict[str, File]:
        files: dict[str, File] = {}
        url: str | None = f"{self.endpoint}/api/models/{self.name}/tree/{commit}?recursive=true&expand=false"
        while url:
            entries, url = self._json(url, commit)
            try:
                files |= {entry["path"]: self._file(entry) for entry in entries if entry["type"] == "file"}
            except (KeyError, TypeError, ValueError):
                raise self._foreign() from None
        return files

    def open(self, commit: str, file: File, start: int, end: int) -> HTTPResponse:
        """The bytes from `start` to before `end`; or, if the status is 200, all of them."""
        url = f"{self.endpoint}/{self.name}/resolve/{commit}/{quote(file.name)}"
        part = {} if (start, end) == (0, file.size) else {"Range": f"bytes={start}-{end - 1}"}
        return self._get(url, file.name, part)

    def _file(self, entry: dict[str, Any]) -> File:
        file = File(entry["path"], int(entry["size"]), (entry.get("lfs") or entry)["oid"])
        if set(file.blob) == {"*"}:  # The hub hides the hashes from those who may not download.
            raise self._gated()
        if not _BLOB.fullmatch(file.blob) or {"", ".", ".."} & set(file.name.split("/")):
            raise self._foreign()
        return file

    def _json(self, url: str, subject: str) -> tuple[Any, str | None]:
        with self._get(url, f"revision {subject}", {}) as response:
            following = _NEXT_PAGE.search(response.headers.get("Link", ""))
            try:
                return json.loads(response.read(_LONGEST_ANSWER)), following[1] if following else None
            except (OSError, HTTPException) as error:
                raise Interrupted(f"{self.endpoint} broke off its answer ({error})") from None
            except ValueError:
                raise self._foreign() from None

    def _get(self, url: str, subject: str, headers: dict[str, str]) -> HTTPResponse:
        request = urllib.request.Request(url, headers={"User-Agent": "hostctl", **headers})
        try:
            response: HTTPResponse = self._opener.open(request, timeout=_TIMEOUT_S)
        except HTTPError as error:
            with error:
                raise self._refusal(error, subject) from None
        except (OSError, HTTPException) as error:
            raise Interrupted(f"{self.endpoint} cannot be reached ({getattr(error, 'reason', error)})") from None
        return response

    def _refusal(self, error: HTTPError, subject: str) -> AgentError:
        code = error.headers.get("X-Error-Code")
        if error.code in (408, 429) or error.code >= 500:
            return Interrupted(f"{self.endpoint} answers {error.code} {error.reason}")
        if code == "GatedRepo":
            return self._gated()
        if code in ("RevisionNotFound", "EntryNotFound"):
            return AgentError(f"{self.name} has no {subject}. Correct the model's `revision` or `file`.")
        token = "check that hostctl_hf_token is valid and may read it" if self._has_token else "set hostctl_hf_token"
        return AgentError(
            f"{self.endpoint} answers {error.code} for {subject} of {self.name}. "
            f"Check the name; if the repository is private, {token}."
        )

    def _gated(self) -> AgentError:
        terms = f"Accept its terms at {self.endpoint}/{self.name}"
        if self._has_token:
            return AgentError(f"{self.name} is gated, and the token was refused. {terms}, and check hostctl_hf_token.")
        return AgentError(f"{self.name} is gated, and there is no token. {terms}, and set hostctl_hf_token.")

    def _foreign(self) -> AgentError:
        advice = "Check hostctl_hf_endpoint, and whether a proxy or a login page is in the way."
        return AgentError(f"{self.endpoint} does not answer as a Hugging Face hub does. {advice}")
