"""Wording that the host and the controller share."""

import re

_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")


def size_in_words(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"


def without_login(text: str) -> str:
    return _LOGIN_IN_URL.sub("***@", text)
