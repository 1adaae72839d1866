"""Kaldi data directories: ``wav.scp``, and optionally ``text``, ``utt2spk`` and ``segments``."""

# Paths stay strings: they are printed as they were given, and there may be a million of them.
# ruff: noqa: PTH110, PTH117, PTH118

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from malgwi.audio.channels import parse_channel
from malgwi.core.errors import DataError, format_location
from malgwi.core.files import read_text
from malgwi.core.types import PathName, Seconds
from malgwi.corpus.listing import normalize_nfc, resolve_unicode_path
from malgwi.corpus.recording import Recording, normalize_label

RECIPE_DEPTH = 2  # a recipe keeps its data in data/train
# The LibriSpeech and Zeroth recipes' command, which only decodes one file. It is parsed, never run.
_FLAC_COMMAND = re.compile(
    r"""(?:\S*/)?flac(?:\s+(?:-[cds]+|--(?:stdout|decode|silent|totally-silent)))+
        \s+(?:"([^"$`]+)"|'([^']+)'|([^-\s|;&<>$`"'][^\s|;&<>$`"']*))\s*\|""",
    re.VERBOSE,
)


class KeyedLine(NamedTuple):
    value: str
    origin: str


def read_keyed_lines(path: PathName) -> dict[str, KeyedLine]:
    """Parse a file whose lines are a key, whitespace and a value."""
    entries: dict[str, KeyedLine] = {}
    for line, content in enumerate(read_text(path, DataError, compose=False).split("\n"), 1):
        if fields := content.split(maxsplit=1):
            key = normalize_nfc(fields[0])
            if key in entries:
                raise DataError(f"{format_location(path, line)}: {key} is listed twice.")
            entries[key] = KeyedLine("".join(fields[1:]).strip(), format_location(path, line))
    return entries


def read_kaldi(directory: Path) -> list[Recording]:
    wav_entries = {key: _unwrap_flac_command(entry) for key, entry in read_keyed_lines(directory / "wav.scp").items()}
    if not wav_entries:
        raise DataError(f"{directory / 'wav.scp'}: lists no recordings.")
    audio_paths = {key: _resolve_audio_path(directory, entry) for key, entry in wav_entries.items()}
    texts, speakers, segments = (
        read_keyed_lines(directory / name) if (directory / name).exists() else {}
        for name in ("text", "utt2spk", "segments")
    )
    for utterance_id, entry in texts.items():
        if utterance_id not in (segments or wav_entries):
            raise DataError(f"{entry.origin}: {utterance_id} is not in {'segments' if segments else 'wav.scp'}.")

    recordings = []
    for utterance_id, entry in (segments or wav_entries).items():
        key, start, end, channel = _parse_segment(entry) if segments else (utterance_id, None, None, None)
        if key not in wav_entries:
            raise DataError(f"{entry.origin}: {key} is not in wav.scp.")
        text = normalize_label(texts[utterance_id].value) if utterance_id in texts else None
        speaker = normalize_label(speakers[utterance_id].value) or None if utterance_id in speakers else None
        recording = Recording(
            wav_entries[key].value, audio_paths[key], text, speaker, origin=entry.origin, id=utterance_id, audio_id=key
        )
        recordings.append(replace(recording, start=start, end=end, channel=channel) if segments else recording)
    return recordings


def _unwrap_flac_command(entry: KeyedLine) -> KeyedLine:
    command = _FLAC_COMMAND.fullmatch(entry.value)
    return entry._replace(value="".join(command.groups(""))) if command else entry


def _resolve_audio_path(directory: Path, entry: KeyedLine) -> str:
    """Resolve a wav.scp path.

    Kaldi's paths are relative to the recipe's directory: the current directory or an ancestor of `directory`.
    """
    if entry.value.endswith("|"):
        raise DataError(f"{entry.origin}: commands in wav.scp are never run. Give the audio file's path instead.")
    if re.search(r"\.ark:\d+$", entry.value):
        raise DataError(f"{entry.origin}: Kaldi archives cannot be read. Give the audio file's path instead.")
    if os.path.isabs(entry.value):
        return resolve_unicode_path(entry.value)
    for base in (directory, Path(), *directory.absolute().parents[:RECIPE_DEPTH]):
        if os.path.exists(path := resolve_unicode_path(os.path.join(base, entry.value))):
            return path
    return os.path.join(directory, entry.value)


def _parse_segment(entry: KeyedLine) -> tuple[str, Seconds, Seconds | None, int | None]:
    """(recording id, start, end, channel). Kaldi's end time of -1, the end of the recording, becomes None."""
    try:
        key, start_text, end_text, *channel_fields = entry.value.split()
        channel = parse_channel(" ".join(channel_fields)) if channel_fields else None
        start, end = float(start_text), float(end_text)
    except ValueError:
        raise DataError(
            f"{entry.origin}: expected an utterance, a recording, and start and end in seconds (then a channel)."
        ) from None
    if not 0 <= start < math.inf or not (start < end < math.inf or end == -1):
        raise DataError(f"{entry.origin}: a segment cannot run from {start_text} to {end_text} s.")
    return normalize_nfc(key), start, None if end == -1 else end, channel
