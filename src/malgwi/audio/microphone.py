"""Microphone capture through PortAudio."""

import itertools
import logging
import queue
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from malgwi.audio.channels import StreamMixer
from malgwi.audio.io import Audio
from malgwi.audio.wav import to_full_scale
from malgwi.core.errors import AudioError, UsageError
from malgwi.core.extras import require_extra
from malgwi.core.types import Floats, Seconds

PREFERRED_RATE = 16_000
CHUNK_SECONDS: Seconds = 0.02
MAX_BACKLOG_SECONDS: Seconds = 60.0  # buffered while the consumer is busy
READ_TIMEOUT: Seconds = 5.0  # without any chunk
MUTE_WARNING_SECONDS: Seconds = 3.0  # of all-zero samples

log = logging.getLogger(__name__)


def list_microphones() -> list[str]:
    """One line per input device: its index, its name, and whether it is the default."""
    sounddevice = _import_sounddevice()
    default = sounddevice.default.device["input"]
    return [
        f"{device['index']}\t{device['name']}" + ("\tdefault" if device["index"] == default else "")
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


def stream_microphone(device: str | None = None) -> Iterator[Audio]:
    """Yield mono chunks indefinitely. `device` is a device index or a substring of a device name."""
    sounddevice, mixer = _import_sounddevice(), StreamMixer()
    chunk_queue: queue.Queue[Floats] = queue.Queue(round(MAX_BACKLOG_SECONDS / CHUNK_SECONDS))
    has_overflowed = False

    def enqueue_chunk(samples: np.ndarray, _frames: int, _time: Any, status: Any) -> None:
        nonlocal has_overflowed
        try:
            chunk_queue.put_nowait(to_full_scale(samples))
            has_overflowed |= status.input_overflow
        except queue.Full:
            has_overflowed = True

    with _open_input_stream(sounddevice, device, enqueue_chunk) as stream:
        rate, has_signal = round(stream.samplerate), False
        for chunk_index in itertools.count():
            try:
                samples = mixer.downmix_chunk(chunk_queue.get(timeout=READ_TIMEOUT))
            except queue.Empty:
                raise AudioError("The microphone has stopped. Is it still plugged in?") from None
            if has_overflowed:
                has_overflowed = False
                log.warning("Some of the microphone's audio was lost, since it was not read in time.")
            has_signal = has_signal or bool(samples.any())
            if chunk_index == round(MUTE_WARNING_SECONDS / CHUNK_SECONDS) and not has_signal:
                log.warning("The microphone gives only silence. Is it muted, or is this program not allowed to use it?")
            yield Audio(samples, rate)


def _open_input_stream(sounddevice: Any, device: str | None, callback: Any) -> Any:
    """Open the device in mono at `PREFERRED_RATE` if it supports that, otherwise in its native format."""
    description = "the default microphone" if device is None else f"the microphone {device!r}"
    try:
        device_info = sounddevice.query_devices(int(device) if device and device.isdecimal() else device, "input")
    except (ValueError, OverflowError, sounddevice.PortAudioError) as cause:
        problem = "Several match" if "Multiple" in str(cause) else "Cannot find"
        raise AudioError(f"{problem} {description}. See malgwi listen --list-devices, or give --input.") from None

    def create_stream(rate: float, channel_count: int) -> Any:
        return sounddevice.InputStream(
            rate, round(CHUNK_SECONDS * rate), device_info["index"], channel_count, "int16", callback=callback
        )

    for rate in (PREFERRED_RATE, device_info["default_samplerate"]):
        with suppress(sounddevice.PortAudioError):
            return create_stream(rate, 1)
    try:
        return create_stream(device_info["default_samplerate"], device_info["max_input_channels"])
    except sounddevice.PortAudioError as cause:
        raise AudioError(f"Cannot open {description}: {cause.args[0]}. Is another program using it?") from None


def _import_sounddevice() -> Any:
    try:
        with require_extra("microphone", "The microphone"):
            import sounddevice
    except OSError:
        raise UsageError(
            "The microphone needs the PortAudio library. On Debian or Ubuntu: apt install libportaudio2"
        ) from None
    return sounddevice
