"""The request that proves a server which only transcribes: a moment of sound, sent as a form."""

import io
import math
import struct
import wave
from collections.abc import Mapping

_BOUNDARY = "hostctl-proof"
FORM_TYPE = f"multipart/form-data; boundary={_BOUNDARY}"
_SAMPLES_A_SECOND = 16000
_PITCH_HZ = 440


def audio_form(fields: Mapping[str, object]) -> bytes:
    """Return a form of FORM_TYPE with these fields, and a WAV file in the field `file`."""
    parts = [f'name="{name}"\r\n\r\n{value}'.encode() for name, value in fields.items()]
    parts.append(b'name="file"; filename="proof.wav"\r\nContent-Type: audio/wav\r\n\r\n' + _tone())
    opening = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; ".encode()
    return b"".join(opening + part + b"\r\n" for part in parts) + f"--{_BOUNDARY}--\r\n".encode()


def _tone() -> bytes:
    """Return half a second of one note. A server may skip silence without running its model."""
    step = 2 * math.pi * _PITCH_HZ / _SAMPLES_A_SECOND
    samples = [round(8000 * math.sin(step * index)) for index in range(_SAMPLES_A_SECOND // 2)]
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setnchannels(1)
        sound.setsampwidth(2)
        sound.setframerate(_SAMPLES_A_SECOND)
        sound.writeframes(struct.pack(f"={len(samples)}h", *samples))
    return file.getvalue()
