import io

import numpy as np
import pytest
import soundfile

from malgwi.audio.io import as_audio
from malgwi.core.errors import AudioError

VALUES = np.array([0.5, -1.0, 0.0, 0.25])


@pytest.mark.parametrize(
    "samples",
    [
        VALUES,
        VALUES.tolist(),
        VALUES.astype(np.float16),
        (VALUES * 2**15).astype(">i2"),
        (VALUES * 2**31).astype(np.int32),
        (VALUES * 128 + 128).astype(np.uint8),
        (VALUES * 2**15).astype("<i2").tobytes(),
        memoryview((VALUES * 2**15).astype("<i2").tobytes()),
        VALUES[None],
        VALUES[:, None],
        np.stack([VALUES, VALUES]),
        np.stack([VALUES, VALUES], axis=1),
    ],
)
def test_every_dtype_and_shape_converts_to_full_scale_mono(samples):
    audio = as_audio(samples, np.int64(8000))
    assert audio.samples.dtype == np.float32
    assert audio.samples.tolist() == VALUES.tolist()
    assert type(audio.rate) is int


def test_input_buffer_is_copied():
    buffer = VALUES.astype(np.float32)
    audio = as_audio(buffer, 8000)
    buffer[:] = 0
    assert audio.samples.tolist() == VALUES.tolist()


@pytest.mark.parametrize("samples", [b"", [], np.zeros((0, 2), np.int16)])
def test_an_empty_chunk_is_allowed(samples):
    assert as_audio(samples, 8000).samples.shape == (0,)


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (VALUES, None, "sample_rate="),
        (VALUES, 16, "16 Hz"),
        (VALUES, 22050.5, "whole number"),
        (VALUES, "16000", "whole number"),
        ([0.0, np.nan], 8000, "NaN"),
        ([0.0, -np.inf], 8000, "infinite"),
        (np.zeros((2, 3, 4)), 8000, "shape"),
        (np.zeros((80, 300)), 8000, "shape"),
        (0.5, 8000, "shape"),
        ([[0.0], [0.0, 1.0]], 8000, "differ in length"),
        (VALUES * 1j, 8000, "complex"),
        ([1000, -2000], 8000, "np.int16"),
        (b"abc", 8000, "16-bit"),
    ],
)
def test_invalid_input_raises_with_cause(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        as_audio(samples, rate)


@pytest.mark.parametrize("rate", [None, 16_000])
@pytest.mark.parametrize("file_format", ["WAV", "FLAC"])
def test_bytes_with_file_header_are_decoded_as_file(file_format, rate):
    soundfile.write(file := io.BytesIO(), [0.25] * 100, 8_000, format=file_format)
    audio = as_audio(file.getvalue(), rate)
    assert (audio.samples.tolist(), audio.rate) == ([0.25] * 100, 8_000)
