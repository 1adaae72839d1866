"""The transcript of one recording, from a plain text, TextGrid, SRT or WebVTT file."""

import re
from pathlib import Path

from malgwi.core.errors import DataError
from malgwi.core.files import read_text
from malgwi.core.types import PathName
from malgwi.text.subtitles import parse_srt_texts, parse_vtt_texts
from malgwi.text.textgrid import parse_textgrid_lines

ANNOTATION_SUFFIXES = (".TextGrid", ".srt", ".vtt")

_SOUND_DESCRIPTION = re.compile(r"\[[^\[\]]*\]")  # [music]


def read_transcript_file(path: PathName) -> str:
    """The text of `path` with its line breaks. Each cue or interval is one line; its times are ignored."""
    content, suffix = read_text(path, DataError), Path(path).suffix.lower()
    if suffix == ".textgrid":
        try:
            return "\n".join(parse_textgrid_lines(content))
        except ValueError as cause:
            raise DataError(f"{path}: invalid TextGrid: {cause}. Save it from Praat as a text file.") from None
    if suffix not in (".srt", ".vtt"):
        return content
    texts = parse_srt_texts(content) if suffix == ".srt" else parse_vtt_texts(content)
    if not texts and content.strip() and not content.startswith("WEBVTT"):
        raise DataError(f"{path}: no cues were found: expected timing lines such as 00:00:01,000 --> 00:00:02,500.")
    return "\n".join(" ".join(_SOUND_DESCRIPTION.sub(" ", text).split()) for text in texts)
