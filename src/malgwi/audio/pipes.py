"""Incremental reading of audio that is still being written."""

from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, cast

from malgwi.audio import wav
from malgwi.audio.channels import StreamMixer
from malgwi.audio.io import HEAD_BYTES, Audio, add_error_location, as_audio, read_audio_chunks
from malgwi.audio.limits import check_format
from malgwi.core.errors import AudioError
from malgwi.core.types import PathName

READ_BYTES = 2**16


def stream_file(path: PathName, raw_rate: int | None = None) -> Iterator[Audio]:
    """Yield chunks of a file in any format. A named pipe, or raw samples at `raw_rate`, is read by `read_pipe`."""
    try:
        if raw_rate is None and not Path(path).is_fifo():
            yield from read_audio_chunks(path)
        else:
            with Path(path).open("rb") as file:
                yield from read_pipe(file, str(path), raw_rate)
    except OSError as cause:
        raise add_error_location(path, cause) from None


def read_pipe(file: BinaryIO, name: str, raw_rate: int | None = None) -> Iterator[Audio]:
    """Yield chunks of a WAV stream, or of 16-bit mono at `raw_rate` if there is no WAV header.

    The input may end mid-sample.
    """
    try:
        layout, content = _read_stream_layout(file, raw_rate)
        remaining_bytes, mixer = layout.length - len(content), StreamMixer()
        while True:
            usable_bytes = len(content) // layout.block_bytes * layout.block_bytes
            if usable_bytes:
                yield as_audio(mixer.downmix_chunk(wav.decode_samples(content[:usable_bytes], layout)), layout.rate)
            if not (new_content := cast(BufferedIOBase, file).read1(min(READ_BYTES, remaining_bytes))):
                return
            content, remaining_bytes = content[usable_bytes:] + new_content, remaining_bytes - len(new_content)
    except (OSError, AudioError) as cause:
        raise add_error_location(name, cause) from None


def _read_stream_layout(file: BinaryIO, raw_rate: int | None) -> tuple[wav.WavLayout, bytes]:
    """The stream's layout, and any sample bytes consumed while detecting it."""
    if not (head := file.read(HEAD_BYTES)):
        raise AudioError("is empty.")
    if not wav.is_wav(head):
        if raw_rate is None:
            raise AudioError("is not a WAV stream. For raw 16-bit mono, give --rate.")
        check_format(raw_rate)
        return wav.WavLayout.for_raw_pcm(raw_rate), head
    layout = wav.read_header(file)
    if not layout.is_uncompressed:
        raise AudioError("is compressed WAV, which cannot be streamed. Convert it to PCM.")
    wav.check_layout(layout)
    is_unbounded = layout.length == 0 or wav.is_unknown_length(layout.length)
    return layout._replace(length=wav.UNBOUNDED_LENGTH) if is_unbounded else layout, b""
