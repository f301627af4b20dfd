"""Wording that the host and the controller share."""

import re

_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")
_MIB = 2**20
_GIB = 2**30


def size_in_words(size_bytes: int) -> str:
    if size_bytes >= _GIB:
        return f"{size_bytes / _GIB:.1f} GiB"
    return f"{size_bytes / _MIB:.1f} MiB"


def without_login(text: str) -> str:
    """Mask the user name and the password of every URL in the text."""
    return _LOGIN_IN_URL.sub("***@", text)
