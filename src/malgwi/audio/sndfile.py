"""Decoding of FLAC, Ogg, MP3 and the other formats that libsndfile supports."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import soundfile

from malgwi.audio import mp3
from malgwi.audio.limits import check_format, check_length, compute_frame_range, make_truncation_error
from malgwi.core.errors import AudioError
from malgwi.core.types import Floats, Seconds

UNRECOGNIZED_FORMAT = 1  # SF_ERR_UNRECOGNISED_FORMAT
UNKNOWN_FRAMES = 2**63 - 1  # SF_COUNT_MAX, for FLAC that was written to a pipe
BLOCK_FRAMES = 2**16
OGG_HEADER_BYTES = 27
OGG_MAX_PAGE_BYTES = 65_307


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """Disables the seeks that soundfile makes around each read, which are slow and fail when the length is unknown."""

    def seekable(self) -> bool:
        return False


class _SeekSafeBytesIO(io.BytesIO):
    """Returns -1 for a negative seek, which a corrupt header can cause.

    An exception in libsndfile's callback would be printed.
    """

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return -1 if offset < 0 and whence == io.SEEK_SET else super().seek(offset, whence)


def read_rate(file: BinaryIO, head: bytes) -> int:
    with _open_soundfile(file, head) as audio_file:
        return int(audio_file.samplerate)


def read_samples(file: BinaryIO, head: bytes, start: Seconds | None, end: Seconds | None) -> tuple[Floats, int]:
    """Samples as (frames, channels), and their rate."""
    with _open_soundfile(file, head) as audio_file:
        rate = audio_file.samplerate
        if audio_file.frames == UNKNOWN_FRAMES:
            all_samples = _read_to_end(audio_file)
            return all_samples[slice(*compute_frame_range(len(all_samples), rate, start, end))], rate
        first_frame, stop_frame = compute_frame_range(audio_file.frames, rate, start, end)
        check_length(stop_frame - first_frame, rate, audio_file.channels)
        # After a seek the first frames are silent, because they depend on the bit reservoir.
        if audio_file.format == "MP3":
            for position in range(0, first_frame, BLOCK_FRAMES):
                audio_file.read(min(BLOCK_FRAMES, first_frame - position), dtype="float32")
        elif first_frame:
            audio_file.seek(first_frame)
        samples = audio_file.read(stop_frame - first_frame, dtype="float32", always_2d=True)
    _check_end(first_frame + len(samples), stop_frame, rate)
    return samples, rate


def read_blocks(file: BinaryIO, head: bytes, block_seconds: int) -> Iterator[tuple[Floats, int]]:
    """As `read_samples`, for the whole file in consecutive blocks."""
    with _open_soundfile(file, head) as audio_file:
        rate, frames_read = audio_file.samplerate, 0
        while len(block := audio_file.read(block_seconds * rate, dtype="float32", always_2d=True)):
            frames_read += len(block)
            yield block, rate
        _, stop_frame = compute_frame_range(
            frames_read if audio_file.frames == UNKNOWN_FRAMES else audio_file.frames, rate, None, None
        )
    _check_end(frames_read, stop_frame, rate)


def _check_end(actual_end: int, declared_end: int, rate: int) -> None:
    if actual_end < declared_end:
        raise make_truncation_error(
            f"its samples end at {actual_end / rate:.2f} s, before the end that its header declares"
        )


def _check_ogg_end(file: BinaryIO) -> None:
    """Reject an Ogg file whose last page is incomplete (RFC 3533). libsndfile would silently drop that page."""
    file.seek(max(0, file.seek(0, io.SEEK_END) - OGG_MAX_PAGE_BYTES))
    tail = file.read()
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    body_offset = OGG_HEADER_BYTES + sum(page[OGG_HEADER_BYTES - 1 : OGG_HEADER_BYTES])
    if len(page) < body_offset + sum(page[OGG_HEADER_BYTES:body_offset]):
        raise make_truncation_error("it ends inside an Ogg page")


def _read_to_end(audio_file: Any) -> Floats:
    blocks = [np.empty((0, audio_file.channels), np.float32)]
    while len(block := audio_file.read(BLOCK_FRAMES, dtype="float32", always_2d=True)):
        check_length(len(blocks) * BLOCK_FRAMES, audio_file.samplerate, audio_file.channels)
        blocks.append(block)
    return np.concatenate(blocks)


def _rewind_source(file: BinaryIO) -> BinaryIO | int:
    """A source for libsndfile at offset 0.

    A descriptor avoids callbacks into Python; it is duplicated because libsndfile closes it, even on failure.
    """
    if isinstance(file, io.BytesIO):
        return _SeekSafeBytesIO(file.getvalue())
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return os.dup(file.fileno())


@contextmanager
def _open_soundfile(file: BinaryIO, head: bytes) -> Iterator[Any]:
    if head.startswith(b"OggS"):
        _check_ogg_end(file)
    elif mp3.may_be_mp3(head):
        file.seek(0)
        file = io.BytesIO(mp3.normalize_mp3_stream(file.read()))
    elif head.startswith(b"FORM") and 8 + int.from_bytes(head[4:8]) > file.seek(0, io.SEEK_END) + 1:
        raise make_truncation_error("it is smaller than its AIFF header says")
    try:
        with _SequentialSoundFile(_rewind_source(file)) as audio_file:
            check_format(audio_file.samplerate, audio_file.channels)
            yield audio_file
    except soundfile.LibsndfileError as cause:
        if cause.code == UNRECOGNIZED_FORMAT:
            raise AudioError("is not audio in a known format (WAV, FLAC, Ogg, MP3, M4A or WebM).") from None
        detail = cause.error_string.removeprefix("Error : ").rstrip(". ")
        raise AudioError(f"is cut short, damaged, or in an encoding that cannot be read ({detail}).") from None
