"""Decoding of M4A and WebM, as recorded by phones and browsers, with FFmpeg's libraries."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from malgwi.audio.limits import check_format, check_length, compute_frame_range, make_truncation_error
from malgwi.core.errors import AudioError, UsageError
from malgwi.core.extras import require_extra
from malgwi.core.types import Floats, Seconds

DURATION_TOLERANCE: Seconds = 0.15  # the declared duration may include the codec's priming and padding


def detect_demuxer(head: bytes) -> str | None:
    """FFmpeg's name for the container, or None.

    FFmpeg's own probing is not used, because it would also follow playlists.
    """
    if head[4:8] == b"ftyp":
        return "mp4"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    return None


def read_rate(file: BinaryIO, demuxer: str) -> int:
    with _open_audio_stream(file, demuxer) as stream:
        return int(stream.cctx.rate)


def read_samples(file: BinaryIO, demuxer: str, start: Seconds | None, end: Seconds | None) -> tuple[Floats, int]:
    """Samples as (frames, channels), and their rate. Decoding always begins at the start of the file."""
    with _open_audio_stream(file, demuxer) as stream:
        rate, channel_count = stream.cctx.rate, stream.cctx.channels
        declared_duration = _get_declared_duration(stream)
        if end is None:
            check_length(round(declared_duration * rate), rate, channel_count)
        blocks, frame_count = [], 0
        for block in _decode_blocks(stream):
            blocks.append(block)
            frame_count += len(block)
            check_length(frame_count, rate, channel_count)
            if end is not None and frame_count > end * rate:
                break
        else:
            if frame_count / rate < declared_duration - DURATION_TOLERANCE:
                raise make_truncation_error(
                    f"its header declares {declared_duration:.2f} s, but {frame_count / rate:.2f} s are present"
                )
    first_frame, stop_frame = compute_frame_range(frame_count, rate, start, end)
    return np.concatenate(blocks)[first_frame:stop_frame], rate


def _get_declared_duration(stream: Any) -> Seconds:
    """The duration in the header; 0 if absent (as in browser recordings) or given only for the video track."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    container = stream.container
    if container.duration and len(container.streams) == 1:
        return float(container.duration - max(container.start_time or 0, 0)) / 1e6
    return 0.0


def _decode_blocks(stream: Any) -> Iterator[Floats]:
    import av

    converter = av.AudioResampler(format="flt", layout=stream.cctx.layout, rate=stream.cctx.rate)
    channel_count = stream.cctx.channels
    for frame in chain(stream.container.decode(stream), [None]):
        for converted in converter.resample(frame):
            yield converted.to_ndarray().reshape(-1, channel_count)


@contextmanager
def _open_audio_stream(file: BinaryIO, demuxer: str) -> Iterator[Any]:
    """Open the file's first decodable audio stream."""
    try:
        with require_extra("media", "Reading M4A or WebM"):
            import av
    except UsageError as error:  # fail only this file: the rest of a batch may be WAV
        raise AudioError(str(error)) from None
    file.seek(0)
    try:
        with av.open(file, "r", format=demuxer) as container:
            streams = [stream for stream in container.streams.audio if stream.cctx]
            if not streams:
                raise AudioError("has no audio track that can be decoded.")
            check_format(streams[0].cctx.rate, streams[0].cctx.channels)
            yield streams[0]
    except (av.FFmpegError, ValueError) as cause:
        raise AudioError(f"is cut short or damaged ({getattr(cause, 'strerror', cause)}).") from None
