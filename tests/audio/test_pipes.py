import io
import os
import struct

import numpy as np
import pytest
import soundfile

from malgwi.audio.pipes import read_pipe, stream_file
from malgwi.core.errors import AudioError

SAMPLES = np.sin(np.arange(4000) / 7).astype(np.float32) / 2


class ShortReadPipe(io.RawIOBase):
    """A non-seekable pipe that returns at most 101 bytes per read."""

    def __init__(self, content):
        self._content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._content.readinto(memoryview(buffer)[:101])


def encode_wav(samples=SAMPLES, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), samples, 8000, subtype, format="WAV")
    return file.getvalue()


def read_through_pipe(content, rate=None):
    return np.concatenate(
        [chunk.samples for chunk in read_pipe(io.BufferedReader(ShortReadPipe(content)), "the pipe", rate)]
    )


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("second_channel", [None, 1, -1])
def test_stream_is_decoded_to_mono(subtype, second_channel):
    samples = SAMPLES if second_channel is None else np.stack([SAMPLES, second_channel * SAMPLES], axis=1)
    assert read_through_pipe(encode_wav(samples, subtype)) == pytest.approx(SAMPLES, abs=1e-4)


@pytest.mark.parametrize("length", [0, 0x8000_0000, 0xFFFF_FFFF])
def test_header_may_declare_unknown_length(length):
    assert len(read_through_pipe(encode_wav()[:40] + struct.pack("<I", length) + encode_wav()[44:])) == len(SAMPLES)


def test_trailing_tags_are_not_decoded_as_samples():
    assert len(read_through_pipe(encode_wav() + b"LIST\x04\0\0\0INFO")) == len(SAMPLES)


def test_raw_stream_may_end_mid_sample():
    assert read_through_pipe(encode_wav()[44:-1], 8000) == pytest.approx(SAMPLES[:-1], abs=1e-4)


def test_samples_are_yielded_before_pipe_closes():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb") as source, os.fdopen(write_descriptor, "wb", buffering=0) as sink:
        sink.write(encode_wav()[:364])
        assert len(next(read_pipe(source, "the pipe")).samples) == 160


@pytest.mark.parametrize(
    ("content", "rate", "cause"),
    [
        (b"", None, "is empty"),
        (bytes(100), None, "--rate"),
        (bytes(100), 5, "sample rate"),
        (encode_wav()[:30], None, "cut short"),
        (encode_wav(subtype="IMA_ADPCM"), None, "compressed"),
        (encode_wav(np.full(9, np.nan), "FLOAT"), None, "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_stream_error_names_source_and_cause(content, rate, cause):
    with pytest.raises(AudioError, match=f"^the pipe: .*{cause}"):
        read_through_pipe(content, rate)


@pytest.mark.parametrize("rate", [None, 8000])
def test_missing_file_error_names_path(tmp_path, rate):
    with pytest.raises(AudioError, match=r"gone\.wav does not exist"):
        next(stream_file(tmp_path / "gone.wav", rate))
