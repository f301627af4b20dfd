"""The three calls to a Hugging Face hub that a download needs. A host has only the standard library."""

import json
import re
import urllib.request
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen

DEFAULT_ENDPOINT = "https://huggingface.co"
COMMIT = re.compile(r"[0-9a-f]{40}")
_BLOB = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NEXT_PAGE = re.compile(r'<([^>]+)>; *rel="next"')
SHA256_LENGTH = 64
_TIMEOUT_S = 30
_LONGEST_ANSWER_BYTES = 32 << 20


class HubUnavailable(AgentError):
    """The hub or the way to it failed, and another try may work."""


class RateLimited(HubUnavailable):
    def __init__(self, message: str, reset_s: int | None) -> None:
        super().__init__(message)
        self.reset_s = reset_s
        """How long until the hub takes requests again, if it says."""


@frozen
class HubFile:
    name: str
    size: int
    blob: str
    """Its name in the cache: the SHA-256 of a large file, or git's hash of a small one."""

    @property
    def is_large(self) -> bool:
        return len(self.blob) == SHA256_LENGTH

    def is_whole_at(self, path: Path) -> bool:
        """A small file counts whatever its size, since it may have been edited on purpose, as config.json often is."""
        if not path.exists():
            return False
        return not self.is_large or path.stat().st_size >= self.size


class _TokenForHubOnly(urllib.request.BaseHandler):
    """Adds the token to requests for the hub itself. Large files come from other servers, which must not see it."""

    def __init__(self, endpoint: str, token: str) -> None:
        self.origin = urlsplit(endpoint)[:2]
        self.token = token

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if urlsplit(request.full_url)[:2] == self.origin:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        return request

    https_request = http_request


class Repository:
    def __init__(self, endpoint: str, name: str, token: str | None, token_source: str = "hostctl_hf_token") -> None:
        """`token_source` is where the user sets the token, for the advice in errors."""
        if token and not re.fullmatch(r"[!-~]+", token):
            raise AgentError("the Hugging Face token has a space or a foreign character in it. Copy it again.")
        self.endpoint = endpoint.rstrip("/")
        self.name = name
        self._has_token = bool(token)
        self._token_source = token_source
        self._opener = urllib.request.build_opener()
        if token:
            self._opener.add_handler(_TokenForHubOnly(endpoint, token))

    def resolve_commit(self, revision: str) -> str:
        url = f"{self.endpoint}/api/models/{self.name}/revision/{quote(revision, safe='')}"
        about, _ = self._get_json(url, revision)
        if not isinstance(about, dict) or not COMMIT.fullmatch(str(about.get("sha"))):
            raise self._not_a_hub_error()
        return str(about["sha"])

    def files(self, commit: str) -> dict[str, HubFile]:
        files: dict[str, HubFile] = {}
        url: str | None = f"{self.endpoint}/api/models/{self.name}/tree/{commit}?recursive=true&expand=false"
        while url:
            entries, url = self._get_json(url, commit)
            try:
                files |= {entry["path"]: self._parse_entry(entry) for entry in entries if entry["type"] == "file"}
            except (KeyError, TypeError, ValueError):
                raise self._not_a_hub_error() from None
        return files

    def open(self, commit: str, file: HubFile, start: int, end: int) -> HTTPResponse:
        """Ask for the bytes from `start` to before `end`. An answer with status 200 has all of the file instead."""
        url = f"{self.endpoint}/{self.name}/resolve/{commit}/{quote(file.name)}"
        headers = {}
        if start > 0 or end < file.size:
            headers["Range"] = f"bytes={start}-{end - 1}"
        return self._get(url, file.name, headers)

    def _parse_entry(self, entry: dict[str, Any]) -> HubFile:
        blob = entry["lfs"]["oid"] if entry.get("lfs") else entry["oid"]
        file = HubFile(entry["path"], int(entry["size"]), blob)
        if set(file.blob) == {"*"}:  # The hub hides the hashes from those who may not download.
            raise self._gated_error()
        could_leave_the_cache = any(part in ("", ".", "..") for part in file.name.split("/"))
        if could_leave_the_cache or not _BLOB.fullmatch(file.blob):
            raise self._not_a_hub_error()
        return file

    def _get_json(self, url: str, revision: str) -> tuple[Any, str | None]:
        """Return the answer, and the address of its next page if it has one."""
        with self._get(url, f"revision {revision}", {}) as response:
            link = _NEXT_PAGE.search(response.headers.get("Link", ""))
            next_page = link[1] if link else None
            try:
                return json.loads(response.read(_LONGEST_ANSWER_BYTES)), next_page
            except (OSError, HTTPException) as error:
                raise HubUnavailable(f"{self.endpoint} broke off its answer ({error})") from None
            except ValueError:
                raise self._not_a_hub_error() from None

    def _get(self, url: str, subject: str, headers: dict[str, str]) -> HTTPResponse:
        request = urllib.request.Request(url, headers={"User-Agent": "hostctl", **headers})
        try:
            response: HTTPResponse = self._opener.open(request, timeout=_TIMEOUT_S)
        except HTTPError as error:
            with error:
                raise self._explain_refusal(error, subject) from None
        except (OSError, HTTPException) as error:
            raise HubUnavailable(f"{self.endpoint} cannot be reached ({getattr(error, 'reason', error)})") from None
        return response

    def _explain_refusal(self, error: HTTPError, subject: str) -> AgentError:
        code = error.headers.get("X-Error-Code")
        if error.code == 429:
            return RateLimited(f"{self.endpoint} answers 429 {error.reason}", _seconds_until_reset(error))
        if error.code == 408 or error.code >= 500:
            return HubUnavailable(f"{self.endpoint} answers {error.code} {error.reason}")
        if code == "GatedRepo":
            return self._gated_error()
        if code in ("RevisionNotFound", "EntryNotFound"):
            return AgentError(f"{self.name} has no {subject}. Correct the model's `revision` or `file`.")
        if self._has_token:
            advice = f"check that {self._token_source} is valid and may read it"
        else:
            advice = f"set {self._token_source}"
        return AgentError(
            f"{self.endpoint} answers {error.code} for {subject} of {self.name}. "
            f"Check the name; if the repository is private, {advice}."
        )

    def _gated_error(self) -> AgentError:
        terms = f"Accept its terms at {self.endpoint}/{self.name}"
        if self._has_token:
            return AgentError(
                f"{self.name} is gated, and the token was refused. {terms}, and check {self._token_source}."
            )
        return AgentError(f"{self.name} is gated, and there is no token. {terms}, and set {self._token_source}.")

    def _not_a_hub_error(self) -> AgentError:
        advice = "Check hostctl_hf_endpoint, and whether a proxy or a login page is in the way."
        return AgentError(f"{self.endpoint} does not answer as a Hugging Face hub does. {advice}")


def _seconds_until_reset(error: HTTPError) -> int | None:
    """The hub writes `RateLimit: "api";r=0;t=55`, and mirrors write `Retry-After: 55`."""
    stated = re.search(r";\s*t\s*=\s*(\d{1,9})", error.headers.get("RateLimit", ""))
    stated = stated or re.fullmatch(r"\s*(\d{1,9})\s*", error.headers.get("Retry-After", ""))
    return int(stated[1]) if stated else None
