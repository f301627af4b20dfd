"""A service's answers to the owner's own prompts, and the copy of its last ones that a later comparison uses.

They may be private and the wiki may be shared, so the copy is in the user's cache, and names a prompt only by its hash.
"""

import hashlib
import json
import os
import tempfile
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import decode, encode
from hostctl.folders import cache_folder
from hostctl.inventory.model.fleet import Fleet

VERSION = 1


@frozen(kw_only=True)
class PromptAnswer:
    """It has either `text` or `error`."""

    text: str | None = None
    error: str | None = None
    cut_off: bool = False
    completion_tokens: int | None = None
    duration_s: float | None = None


@frozen
class AnswerSet:
    host: str
    service: str
    time: str
    answers: dict[str, PromptAnswer]
    """By the hash of each prompt."""

    @property
    def label(self) -> str:
        return f"{self.host}/{self.service}"

    @property
    def has_text(self) -> bool:
        return any(answer.text is not None for answer in self.answers.values())

    def find(self, prompt: str) -> PromptAnswer | None:
        return self.answers.get(hash_prompt(prompt))


def hash_prompt(prompt: str) -> str:
    return hashlib.sha256(prompt.encode()).hexdigest()


def keep_answers(fleet: Fleet, answers: AnswerSet) -> None:
    """Replace the service's last answers, in a file that only this user can read. Raises OSError."""
    path = _path(fleet, answers.label)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump({"version": VERSION, **encode(answers)}, draft)
    Path(draft.name).replace(path)


def read_kept_answers(fleet: Fleet, label: str) -> AnswerSet | None:
    """Return the last answers of HOST/SERVICE, or None if there are none that can be read."""
    try:
        document = json.loads(_path(fleet, label).read_bytes())
        if document["version"] > VERSION:
            return None
        return decode(AnswerSet, document)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _path(fleet: Fleet, label: str) -> Path:
    """Two inventories may have the same names in them, so each has files of its own."""
    identity = json.dumps([[os.path.realpath(source) for source in fleet.sources], label])
    return cache_folder() / "answers" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"
