"""Salted hashes of the secrets that a host has deleted, so that they can still be masked in its journal."""

import hashlib
import os
from collections.abc import Iterable, Sequence

from hostctl.agent.errors import Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths

_MOST_KEPT = 1000


@frozen
class Fingerprint:
    initial: str
    """Its first character, so that only few places in a text have to be hashed."""
    length: int
    salt: str
    digest: str

    def matches(self, text: str) -> bool:
        return _digest(self.salt, text) == self.digest


@frozen
class _FingerprintFile:
    fingerprints: tuple[Fingerprint, ...]


def read_fingerprints(paths: Paths) -> tuple[Fingerprint, ...]:
    """Return none if the file is damaged, or this user may not read it."""
    try:
        stored = read_document(paths.former_secrets, _FingerprintFile)
    except Unknown:
        return ()
    return stored.fingerprints if stored else ()


def remember_secrets(paths: Paths, values: Iterable[str]) -> None:
    known = read_fingerprints(paths)
    added = []
    for value in values:
        if not any(fingerprint.matches(value) for fingerprint in known):
            salt = os.urandom(16).hex()
            added.append(Fingerprint(value[0], len(value), salt, _digest(salt, value)))
    if added:
        write_document(paths.former_secrets, _FingerprintFile((*known, *added)[-_MOST_KEPT:]), 0o600)


def former_secrets_in(text: str, fingerprints: Sequence[Fingerprint]) -> set[str]:
    found = set()
    for fingerprint in fingerprints:
        start = text.find(fingerprint.initial)
        while 0 <= start <= len(text) - fingerprint.length:
            candidate = text[start : start + fingerprint.length]
            if fingerprint.matches(candidate):
                found.add(candidate)
                break
            start = text.find(fingerprint.initial, start + 1)
    return found


def _digest(salt: str, text: str) -> str:
    return hashlib.sha256((salt + text).encode(errors="replace")).hexdigest()
