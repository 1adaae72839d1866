"""KsponSpeech's script files, and its transcription notation, which other AI Hub corpora share."""

import os
import re
from dataclasses import replace
from pathlib import Path

from malgwi.audio.raw_pcm import is_kspon_name
from malgwi.core.errors import DataError, format_location
from malgwi.core.files import read_text
from malgwi.corpus.recording import Recording, normalize_label

SCRIPT_SUFFIX = ".trn"

_DUAL_TRANSCRIPTION = re.compile(r"\([^()]*\)/\(([^()]*)\)")  # (spelling)/(pronunciation)
_NOISE_TAG = re.compile(r"(?<![A-Za-z0-9])[blnou]/(?![A-Za-z0-9])")  # breath, laughter, noise, overlap, unintelligible
_WORD_MARK = re.compile(r"[/+*]")  # after a filler, a repeated word or an unclear word, all of which were spoken
_HANGUL = re.compile("[가-힣]")


def read_script(path: str) -> list[Recording]:
    """Read lines of ``audio path :: text``. Audio paths are relative to the script's directory or its parent."""
    recordings, directory = [], Path(path).parent
    for line_number, line in enumerate(read_text(path, DataError).split("\n"), 1):
        if not line.strip():
            continue
        audio_name, separator, text = (part.strip() for part in line.partition("::"))
        origin = format_location(path, line_number)
        if not separator:
            raise DataError(f"{origin}: expected an audio path, :: and the text.")
        candidates = [base / audio_name for base in (directory, directory.absolute().parent)]
        audio = next(filter(os.path.exists, candidates), candidates[0])
        recordings.append(Recording(audio_name, str(audio), normalize_label(text), origin=origin))
    if not recordings:
        raise DataError(f"{path}: lists no recordings.")
    return recordings


def resolve_notation(recording: Recording) -> Recording:
    """Replace the text by the spoken words, if the file's name or the text itself shows that it is in this notation."""
    text = recording.text
    if not text or not _WORD_MARK.search(text):
        return recording
    has_notation = _HANGUL.search(text) and (_DUAL_TRANSCRIPTION.search(text) or _NOISE_TAG.search(text))
    if not (has_notation or is_kspon_name(recording.audio)):
        return recording
    spoken_text = _WORD_MARK.sub("", _NOISE_TAG.sub(" ", _DUAL_TRANSCRIPTION.sub(r"\1", text)))
    return replace(recording, text=normalize_label(spoken_text), raw_text=None)
