"""A recording and its metadata."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from malgwi.audio.io import Audio, MissingAudioError, read_audio, read_audio_chunks, read_sample_rate
from malgwi.core.errors import AudioError
from malgwi.core.types import Seconds

# NUL, soft hyphen, zero-width space, word joiner and byte order mark, which are common in pasted text.
INVISIBLE_CHARACTERS = dict.fromkeys([0x0000, 0x00AD, 0x200B, 0x2060, 0xFEFF])


@dataclass(frozen=True, slots=True)
class Recording:
    path: str  # as written in the input; used in output
    audio: str  # the file to open
    text: str | None = None  # None: unlabeled; "": a recording to reject
    speaker: str | None = None
    slots: dict[str, Any] | None = field(default=None, hash=False)
    start: Seconds | None = None
    end: Seconds | None = None
    origin: str = ""  # the line that listed it: "train.tsv, line 14"
    id: str | None = None  # of the utterance, in Kaldi and LibriSpeech data
    audio_id: str | None = None  # its key in wav.scp, which differs from `id` only where there are segments
    channel: int | None = None  # zero-based; None mixes all channels
    raw_text: str | None = field(default=None, compare=False, repr=False)  # of a sidecar file, with its line breaks
    text_file: str | None = field(default=None, compare=False, repr=False)  # that sidecar file

    @property
    def name(self) -> str:
        """The path for messages, prefixed with `origin` if there is one."""
        return f"{self.origin}: {self.path}" if self.origin else self.path

    def read(self) -> Audio:
        try:
            return read_audio(self.audio, self.start, self.end, self.channel)
        except AudioError as cause:
            raise self._add_origin(cause) from None

    def read_chunks(self) -> Iterator[Audio]:
        """Yield a whole file in consecutive chunks, or a segment as one chunk."""
        try:
            is_whole_file = self.start is None and self.end is None
            yield from (
                read_audio_chunks(self.audio, self.channel)
                if is_whole_file
                else [read_audio(self.audio, self.start, self.end, self.channel)]
            )
        except AudioError as cause:
            raise self._add_origin(cause) from None

    def read_sample_rate(self) -> int:
        """The sample rate, without decoding the file."""
        try:
            return read_sample_rate(self.audio)
        except AudioError as cause:
            raise self._add_origin(cause) from None

    def _add_origin(self, cause: AudioError) -> AudioError:
        if not self.origin:
            return cause
        if not self.path:
            return AudioError(f"{self.origin}: the path is empty.")
        if isinstance(cause, MissingAudioError) and self.path != self.audio:
            return AudioError(
                f"{self.origin}: {self.path} does not exist. Paths are relative to the table's directory."
            )
        return AudioError(f"{self.origin}: {cause}")


def normalize_label(text: str) -> str:
    """Apply NFC, collapse whitespace and remove invisible characters, so that equivalent labels compare equal."""
    if not text.isprintable():
        text = text.translate(INVISIBLE_CHARACTERS)
    return unicodedata.normalize("NFC", " ".join(text.split()))
