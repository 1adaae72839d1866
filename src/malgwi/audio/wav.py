"""Parsing of WAV headers and uncompressed samples.

libsndfile accepts truncated files, reads no samples when the declared length is 0, and misreads 24-bit samples stored
in four bytes. The chunks are therefore parsed here, and libsndfile decodes only the compressed encodings.
"""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from malgwi.audio.limits import check_format, check_length, compute_frame_range, make_truncation_error
from malgwi.core.errors import AudioError
from malgwi.core.types import Floats, Seconds

PCM, IEEE_FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
MAX_CHUNKS = 1_000  # before the data chunk; real files have only a few

# Placeholder lengths from writers that cannot seek: 2 GB or just under (arecord, SoX, GStreamer), or 4 GB (FFmpeg).
UNKNOWN_LENGTHS = (range(0x7FFF_0000, 0x8000_0001), range(0xFFFF_0000, 0x1_0000_0000))
UNBOUNDED_LENGTH = 2**63  # bytes


class WavLayout(NamedTuple):
    encoding: int
    channel_count: int
    rate: int
    block_bytes: int  # one sample of every channel, where uncompressed
    valid_bits: int
    offset: int  # of the samples, in bytes
    length: int  # of the samples, in bytes

    @classmethod
    def for_raw_pcm(cls, rate: int, sample_bytes: int = 2, channel_count: int = 1) -> WavLayout:
        """The layout of headerless PCM of unknown length."""
        return cls(PCM, channel_count, rate, sample_bytes * channel_count, 8 * sample_bytes, 0, UNBOUNDED_LENGTH)

    @property
    def is_uncompressed(self) -> bool:
        return self.encoding in (PCM, IEEE_FLOAT)


def is_wav(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE"


def read_layout(file: BinaryIO, head: bytes, size: int) -> WavLayout:
    """Find the format and the samples in a WAV file of ``size`` bytes that begins with ``head``."""
    file.seek(len(head))
    layout = read_header(file)
    length, available_bytes = layout.length, size - layout.offset
    if length == 0 and not _only_chunks_follow(file, available_bytes):
        length = available_bytes
    elif length > available_bytes:
        if not is_unknown_length(length):
            raise make_truncation_error(
                f"its header declares {length:,} bytes of samples, but {available_bytes:,} are present"
            )
        length = available_bytes
    return layout._replace(length=length)


def read_header(file: BinaryIO) -> WavLayout:
    """Read from byte 12 to the start of the samples without seeking. The returned length is the declared one."""
    offset, format_chunk, rf64_length = 12, b"", None
    for _ in range(MAX_CHUNKS):
        if len(chunk_header := file.read(8)) < 8:
            raise make_truncation_error("it ends before its samples begin")
        chunk_id, length = struct.unpack("<4sI", chunk_header)
        offset += 8
        if chunk_id == b"data":
            break
        chunk_prefix = file.read(min(length, 26))
        if chunk_id == b"fmt ":
            format_chunk = chunk_prefix
        elif chunk_id == b"ds64":
            rf64_length = int.from_bytes(chunk_prefix[8:16], "little")
        _skip_bytes(file, length + length % 2 - len(chunk_prefix))
        offset += length + length % 2
    if chunk_id != b"data" or len(format_chunk) < 16:
        raise AudioError("has a damaged WAV header.")

    encoding, channel_count, rate, _, block_bytes, valid_bits = struct.unpack_from("<HHIIHH", format_chunk)
    if encoding == EXTENSIBLE and len(format_chunk) == 26:
        valid_bits, _, encoding = struct.unpack_from("<HIH", format_chunk, 18)
    check_format(rate, channel_count)
    length = length if rf64_length is None else rf64_length
    return WavLayout(encoding, channel_count, rate, block_bytes, valid_bits, offset, length)


def is_unknown_length(length: int) -> bool:
    return any(length in length_range for length_range in UNKNOWN_LENGTHS)


def _skip_bytes(file: BinaryIO, byte_count: int) -> None:
    while byte_count and (skipped := file.read(min(byte_count, 2**16))):
        byte_count -= len(skipped)


def _only_chunks_follow(file: BinaryIO, available_bytes: int) -> bool:
    """Distinguish an empty recording followed by tags from one whose length field was never written."""
    chunk_header = file.read(8)
    return chunk_header[:4].strip().isalnum() and int.from_bytes(chunk_header[4:], "little") <= available_bytes - 8


def read_samples(file: BinaryIO, layout: WavLayout, start: Seconds | None, end: Seconds | None) -> Floats:
    """Uncompressed samples as (frames, channels)."""
    check_layout(layout)
    first_frame, stop_frame = compute_frame_range(layout.length // layout.block_bytes, layout.rate, start, end)
    check_length(stop_frame - first_frame, layout.rate, layout.channel_count)
    file.seek(layout.offset + first_frame * layout.block_bytes)
    return decode_samples(file.read((stop_frame - first_frame) * layout.block_bytes), layout)


def check_layout(layout: WavLayout) -> None:
    sample_bytes, remainder = divmod(layout.block_bytes, layout.channel_count)
    if remainder or sample_bytes not in ((1, 2, 3, 4, 8) if layout.encoding == PCM else (4, 8)):
        raise AudioError("has a damaged WAV header.")


def decode_samples(data: bytes, layout: WavLayout) -> Floats:
    """Decode complete uncompressed blocks to shape (frames, channels)."""
    sample_bytes = layout.block_bytes // layout.channel_count
    if layout.encoding == IEEE_FLOAT:
        samples = to_full_scale(np.frombuffer(data, f"<f{sample_bytes}"))
    elif sample_bytes == 3:
        widened = np.zeros((len(data) // 3, 4), np.uint8)
        widened[:, 1:] = np.frombuffer(data, np.uint8).reshape(-1, 3)
        samples = to_full_scale(widened.view("<i4"))
    else:
        integers = np.frombuffer(data, "u1" if sample_bytes == 1 else f"<i{sample_bytes}")
        if sample_bytes == 4 and layout.valid_bits == 24 and (integers & 0xFF).any():
            integers = integers << 8  # WAV leaves the low byte empty; ALSA's S24_LE leaves the high byte empty.
        samples = to_full_scale(integers)
    return samples.reshape(-1, layout.channel_count)


def to_full_scale(values: np.ndarray) -> Floats:
    """A float32 copy, in which the range of an integer type is -1 to 1."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):  # Callers reject non-finite values.
            return values.astype(np.float32)
    samples = values.astype(np.float32)
    samples *= 2.0 ** (1 - 8 * values.itemsize)
    if values.dtype.kind == "u":
        samples -= 1.0
    return samples
