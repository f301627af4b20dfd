"""Readers of model files' headers. They take any seekable source, and never read the weights."""


class DamagedModel(Exception):
    """A model file is cut short, is in another format, or makes absurd claims."""


def wrong_format(first_bytes: bytes, expected: str) -> DamagedModel:
    """Return the error for a file that does not start as it should. It names what failed downloads leave behind."""
    text = first_bytes.lstrip(b"\xef\xbb\xbf \t\r\n")
    if not first_bytes:
        reason = "it is empty"
    elif text.startswith(b"<"):
        reason = "it is a web page"
    elif text.startswith(b"version "):
        reason = "it is a Git LFS pointer"
    else:
        reason = f"it starts with {first_bytes[:16]!r}"
    return DamagedModel(f"it is not a {expected} file: {reason}")
