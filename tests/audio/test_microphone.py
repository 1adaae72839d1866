"""Device faults, simulated with a mock. tests/cli/test_listen.py uses the real PortAudio."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from malgwi.audio import microphone
from malgwi.core.errors import AudioError


@pytest.fixture
def record_chunks(monkeypatch):
    """Records from a mock device that supports only 48 kHz stereo and disconnects after `chunks`."""

    def record_from_mock(chunks, overflow=False):
        def open_stream(rate, _size, _index, channels, _dtype, callback):
            if (rate, channels) != (48_000, 2):
                raise ArithmeticError("Invalid sample rate")
            for chunk in chunks:
                callback(np.full((960, 2), chunk, np.int16), 960, None, SimpleNamespace(input_overflow=overflow))
            return nullcontext(SimpleNamespace(samplerate=rate))

        device = {"index": 0, "default_samplerate": 48_000.0, "max_input_channels": 2}
        driver = SimpleNamespace(
            InputStream=open_stream, query_devices=lambda *_: device, PortAudioError=ArithmeticError
        )
        monkeypatch.setitem(sys.modules, "sounddevice", driver)
        monkeypatch.setattr(microphone, "READ_TIMEOUT", 0.01)
        recorded = []
        with pytest.raises(AudioError, match="has stopped"):
            for audio in microphone.stream_microphone():
                recorded.append(audio)
        return recorded

    return record_from_mock


def test_device_is_read_in_native_format_until_timeout(record_chunks, caplog):
    chunks = record_chunks([16_384, *[0] * 200])
    assert (len(chunks), chunks[0].rate, chunks[0].samples.tolist()) == (201, 48_000, [0.5] * 960)
    assert caplog.messages == []


def test_a_muted_device_is_reported_once(record_chunks, caplog):
    record_chunks([0] * 400)
    assert ["muted" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("chunk_count", "overflow"), [(1, True), (3001, False)])
def test_lost_audio_is_reported(record_chunks, caplog, chunk_count, overflow):
    record_chunks([1] * chunk_count, overflow)
    assert ["was lost" in message for message in caplog.messages] == [True]
