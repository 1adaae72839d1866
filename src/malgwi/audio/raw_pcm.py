"""Headerless PCM files whose format is implied by their name."""

import io
import re
import wave

from malgwi.core.types import PathName

KSPON_RATE = 16_000  # Hz; 16-bit little-endian mono

_KSPON_NAME = re.compile(r"KsponSpeech_E?\d+\.\w+$", re.IGNORECASE)


def is_kspon_name(path: PathName) -> bool:
    return _KSPON_NAME.search(str(path)) is not None


def is_kspon_pcm(path: PathName) -> bool:
    return str(path).lower().endswith(".pcm") and is_kspon_name(path)


def wrap_kspon_pcm(data: bytes) -> io.BytesIO:
    """A WAV file in memory with the samples in `data`. An odd last byte is dropped."""
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, KSPON_RATE, 0, "NONE", ""))
        writer.writeframes(data[: len(data) // 2 * 2])
    return file
