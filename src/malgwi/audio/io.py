"""Reading files, streams and arrays as mono samples at their native sample rate.

The decoder is selected by a file's leading bytes, never by its name (`raw_pcm` is the exception). Decoders report the
cause of an error; this module adds the location.
"""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from malgwi.audio import media, wav
from malgwi.audio.channels import downmix_to_mono, select_channel
from malgwi.audio.limits import MAX_CHANNELS, MAX_LEVEL, MAX_PIPED_BYTES, check_format, check_length
from malgwi.audio.raw_pcm import is_kspon_pcm, wrap_kspon_pcm
from malgwi.core.errors import AudioError
from malgwi.core.files import MEGABYTE, read_at_most, resolve_path
from malgwi.core.types import Floats, PathName, Seconds

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".sph"),
    *(".m4a", ".mp4", ".webm", ".weba"),
)
HEAD_BYTES = 12
SIGNATURES = (b"fLaC", b"OggS", b"FORM", b"NIST_1A", b"ID3\2", b"ID3\3", b"ID3\4")
FILE_CHUNK_SECONDS = 30


@dataclass(frozen=True)
class Audio:
    samples: Floats  # (frames,), mono, full scale 1.0
    rate: int  # Hz

    @property
    def duration(self) -> Seconds:
        return len(self.samples) / self.rate


class MissingAudioError(AudioError):
    """The audio file does not exist."""


def read_audio(
    path: PathName, start: Seconds | None = None, end: Seconds | None = None, channel: int | None = None
) -> Audio:
    """Read a file, or the part of it from ``start`` to ``end``. Channels are mixed unless `channel` selects one."""
    try:
        with _open_seekable(path) as file:
            return _decode_file(file, start, end, channel)
    except (OSError, AudioError) as cause:
        raise add_error_location(path, cause) from None


def read_audio_chunks(path: PathName, channel: int | None = None) -> Iterator[Audio]:
    """Yield consecutive chunks of a file, to bound memory use. M4A and WebM are yielded as one chunk."""
    try:
        with _open_seekable(path) as file:
            head, size = _read_head_and_size(file)
            if wav.is_wav(head) and (layout := wav.read_layout(file, head, size)).is_uncompressed:
                frame_count = layout.length // max(layout.block_bytes, 1)
                starts = range(FILE_CHUNK_SECONDS, -(-frame_count // layout.rate), FILE_CHUNK_SECONDS)
                for start, end in zip([None, *starts], [*starts, None], strict=True):
                    yield _decode_file(file, start, end, channel)
            elif media.detect_demuxer(head):
                yield _decode_file(file, None, None, channel)
            else:
                from malgwi.audio import sndfile

                for samples, rate in sndfile.read_blocks(file, head, FILE_CHUNK_SECONDS):
                    yield _to_mono_audio(samples, rate, channel)
    except (OSError, AudioError) as cause:
        raise add_error_location(path, cause) from None


def read_sample_rate(path: PathName) -> int:
    """A file's sample rate, without decoding it."""
    try:
        with _open_seekable(path) as file:
            head, size = _read_head_and_size(file)
            if wav.is_wav(head):
                return wav.read_layout(file, head, size).rate
            if demuxer := media.detect_demuxer(head):
                return media.read_rate(file, demuxer)
            from malgwi.audio import sndfile

            return sndfile.read_rate(file, head)
    except (OSError, AudioError) as cause:
        raise add_error_location(path, cause) from None


def read_pipe_bytes(pipe: BinaryIO, name: str) -> bytes:
    """Read `pipe` to its end, for `read_audio_bytes`. `name` prefixes error messages."""
    try:
        return _drain_pipe(pipe)
    except (OSError, AudioError) as cause:
        raise add_error_location(name, cause) from None


def read_audio_bytes(data: bytes, name: str, raw_rate: int | None = None, channel: int | None = None) -> Audio:
    """Decode a complete file in memory. With `raw_rate`, data that has no file header is read as 16-bit mono."""
    try:
        if raw_rate is None or _has_header(data) or not data:
            return _decode_file(io.BytesIO(data), None, None, channel)
        # An interrupted recorder may stop mid-sample.
        return _from_array(np.frombuffer(data, "<i2", len(data) // 2), raw_rate, channel)
    except AudioError as cause:
        if data and raw_rate is None and not _has_header(data):
            raise add_error_location(
                name, AudioError(f"{cause} Raw samples need their rate, as with --rate.")
            ) from None
        raise add_error_location(name, cause) from None


def as_audio(samples: ArrayLike | bytes | bytearray, sample_rate: int | None) -> Audio:
    """Convert floats at full scale 1.0, integers at the full scale of their type, or bytes of 16-bit mono to `Audio`.

    The shape is (frames,), (frames, channels) or (channels, frames). Empty input is valid, since a stream's chunk may
    be empty. Bytes that begin with a file header are decoded as that file.
    """
    if isinstance(samples, bytes | bytearray) and _has_header(samples):
        return read_audio_bytes(bytes(samples), "The file in these bytes")
    if sample_rate is None:
        raise AudioError("An array of samples needs its rate: pass sample_rate=16_000, or whatever it is.")
    try:
        return _from_array(_as_array(samples), sample_rate)
    except AudioError as cause:
        raise add_error_location("The array of samples", cause) from None


def _has_header(data: bytes | bytearray) -> bool:
    """Whether `data` begins with a file signature. The MP3 sync word is excluded, because raw samples can match it."""
    head = bytes(data[:HEAD_BYTES])
    return wav.is_wav(head) or head.startswith(SIGNATURES) or media.detect_demuxer(head) is not None


def _as_array(samples: ArrayLike | bytes | bytearray) -> np.ndarray:
    if isinstance(samples, bytes | bytearray) or (isinstance(samples, memoryview) and samples.format == "B"):
        if len(samples) % 2:
            raise AudioError(f"{len(samples)} bytes are not a whole number of 16-bit samples.")
        return np.frombuffer(samples, "<i2")
    try:
        array = np.asarray(samples)
    except ValueError:
        raise AudioError("its rows differ in length.") from None
    if array.dtype.kind not in "fiu":
        raise AudioError(f"holds {array.dtype.name} values, not floats or integers.")
    if array.dtype.kind != "f" and array.itemsize == 8:
        # No recorder produces int64: these come from Python integers, whose full scale is unknown.
        raise AudioError("64-bit integers have no known full scale. Convert them, as with np.array(samples, np.int16).")
    return array


def _from_array(array: np.ndarray, rate: int, channel: int | None = None) -> Audio:
    if not isinstance(rate, Real) or rate % 1:
        raise AudioError(f"the sample rate must be a whole number of Hz, not {rate!r}.")
    check_format(rate)
    if array.ndim not in (1, 2) or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
        raise AudioError(f"its shape {array.shape} is not (frames,), (frames, channels) or (channels, frames).")
    if array.ndim == 1 or array.size == 0:
        array = array.reshape(-1, 1)
    elif array.shape[0] < array.shape[1]:
        array = array.T
    check_length(len(array), int(rate), array.shape[1])
    return _to_mono_audio(wav.to_full_scale(array), int(rate), channel, is_bounded=array.dtype.kind != "f")


def _decode_file(file: BinaryIO, start: Seconds | None, end: Seconds | None, channel: int | None) -> Audio:
    head, size = _read_head_and_size(file)
    if wav.is_wav(head):
        layout = wav.read_layout(file, head, size)
        if layout.is_uncompressed:
            return _to_mono_audio(
                wav.read_samples(file, layout, start, end), layout.rate, channel, is_bounded=layout.encoding == wav.PCM
            )
    elif demuxer := media.detect_demuxer(head):
        return _to_mono_audio(*media.read_samples(file, demuxer, start, end), channel)
    from malgwi.audio import sndfile

    return _to_mono_audio(*sndfile.read_samples(file, head, start, end), channel)


def _to_mono_audio(samples: Floats, rate: int, channel: int | None, *, is_bounded: bool = False) -> Audio:
    """Reduce (frames, channels) to mono. `is_bounded` skips the range check, for samples converted from integers."""
    if not is_bounded and samples.size and not -MAX_LEVEL <= samples.min() <= samples.max() <= MAX_LEVEL:
        raise AudioError("holds samples that are NaN, infinite or far above full scale.")
    return Audio(downmix_to_mono(samples, rate) if channel is None else select_channel(samples, channel), rate)


def _open_seekable(path: PathName) -> BinaryIO:
    try:
        file = open(resolve_path(path), "rb")  # noqa: PTH123, SIM115  # (a Path would add a quarter of the read time)
    except ValueError:  # a NUL in the name
        raise FileNotFoundError from None
    is_headerless = is_kspon_pcm(path)
    if file.seekable() and not is_headerless:
        return file
    with file:  # raw PCM, a named pipe, or a shell's <(...)
        content = _drain_pipe(file)
    return wrap_kspon_pcm(content) if is_headerless and not _has_header(content) else io.BytesIO(content)


def _drain_pipe(pipe: BinaryIO) -> bytes:
    if (content := read_at_most(pipe, MAX_PIPED_BYTES)) is None:
        raise AudioError(f"is over the {MAX_PIPED_BYTES // MEGABYTE:,} MB limit for piped input. Use malgwi listen.")
    return content


def _read_head_and_size(file: BinaryIO) -> tuple[bytes, int]:
    size = file.seek(0, os.SEEK_END)
    if size == 0:
        raise AudioError("is empty.")
    file.seek(0)
    return file.read(HEAD_BYTES), size


def add_error_location(name: PathName, cause: OSError | AudioError) -> AudioError:
    """Convert `cause` to an `AudioError` whose message starts with `name`."""
    if isinstance(cause, AudioError):
        return AudioError(f"{name}: {cause}")
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return MissingAudioError(f"{name} does not exist.")
    if os.path.isdir(name):  # noqa: PTH112 (unlike Path.is_dir, this never raises)
        return AudioError(f"{name} is a directory, not an audio file.")
    return AudioError(f"{name}: {cause.strerror}.")
