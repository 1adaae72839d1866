"""The sample format of a WebSocket client's binary messages."""

import io
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import soundfile

from malgwi.audio import wav
from malgwi.audio.resampling import TELEPHONE_RATE
from malgwi.core.errors import AudioError
from malgwi.serving.limits import ClientError, format_client_value


class _Encoding(NamedTuple):
    wav_format_tag: int
    sample_bytes: int
    soundfile_subtype: str


ENCODINGS = {
    "pcm16": _Encoding(wav.PCM, 2, "PCM_16"),
    "mulaw": _Encoding(7, 1, "ULAW"),
    "alaw": _Encoding(6, 1, "ALAW"),
}


def parse_encoding(value: Any) -> str:
    if not isinstance(value, str) or value not in ENCODINGS:
        raise ClientError(f"encoding must be one of {', '.join(ENCODINGS)}, not {format_client_value(value)}.")
    return value


@dataclass(frozen=True)
class AudioFormat:
    rate: int = TELEPHONE_RATE
    encoding: str = "pcm16"
    channel_count: int = 1
    channel: int | None = None  # 1-based

    def __post_init__(self) -> None:
        if self.channel_count > 1 and self.channel is None:  # a mix would contain the other party's speech
            raise ClientError(f'With "channels": {self.channel_count}, select one with "channel", counted from 1.')
        if (self.channel or 1) > self.channel_count:
            raise ClientError(f'"channel" is {self.channel}, but "channels" is {self.channel_count}.')

    def decode_message(self, content: bytes) -> bytes:
        """Return the selected channel of `content` as 16-bit PCM. A leading WAV header is checked and removed."""
        if wav.is_wav(content):
            content = self._strip_wav_header(content)
        encoding = ENCODINGS[self.encoding]
        if len(content) % (encoding.sample_bytes * self.channel_count):
            raise ClientError(
                f"{len(content)} bytes are not a whole number of {8 * encoding.sample_bytes}-bit samples"
                + (f" in {self.channel_count} channels." if self.channel_count > 1 else ".")
            )
        samples = (
            np.frombuffer(content, "<i2")
            if self.encoding == "pcm16"
            else _get_expansion_table(encoding.soundfile_subtype)[np.frombuffer(content, np.uint8)]
        )
        return samples[(self.channel or 1) - 1 :: self.channel_count].tobytes()

    def _strip_wav_header(self, content: bytes) -> bytes:
        try:
            layout = wav.read_header(io.BytesIO(content[12:]))
        except AudioError:
            return content
        encoding = ENCODINGS[self.encoding]
        expected = (encoding.wav_format_tag, self.channel_count, encoding.sample_bytes * self.channel_count)
        if (layout.encoding, layout.channel_count, layout.block_bytes) != expected:
            sample_name = "16-bit" if self.encoding == "pcm16" else self.encoding
            channel_name = "mono" if self.channel_count == 1 else f"in {self.channel_count} channels"
            raise ClientError(
                f"This WAV file is not {sample_name} {channel_name}. "
                'Set "encoding" and "channels" in config, or POST it to /recognize.'
            )
        if layout.rate != self.rate:
            raise ClientError(
                f"This WAV file has a sample rate of {layout.rate} Hz, but the connection has {self.rate} Hz. "
                f'First send {{"config": {{"sample_rate": {layout.rate}}}}}.'
            )
        return content[layout.offset :]


@cache
def _get_expansion_table(subtype: str) -> np.ndarray:
    """The 16-bit sample for each G.711 code. Shape (256,)."""
    codes = io.BytesIO(bytes(range(256)))
    samples, _ = soundfile.read(codes, dtype="int16", format="RAW", subtype=subtype, samplerate=8_000, channels=1)
    return np.asarray(samples, "<i2")
