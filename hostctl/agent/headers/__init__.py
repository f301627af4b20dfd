"""Readers of model files' headers. They take any seekable source, and never read the weights."""


class DamagedModel(Exception):
    """A model file is cut short, foreign or absurd."""


def foreign(start: bytes, expected: str) -> DamagedModel:
    """For a file with the wrong first bytes: what failed downloads leave behind is named."""
    text = start.lstrip(b"\xef\xbb\xbf \t\r\n")
    if not start:
        kind = "it is empty"
    elif text.startswith(b"<"):
        kind = "it is a web page"
    elif text.startswith(b"version "):
        kind = "it is a Git LFS pointer"
    else:
        kind = f"it starts with {start[:16]!r}"
    return DamagedModel(f"it is not a {expected} file: {kind}")
