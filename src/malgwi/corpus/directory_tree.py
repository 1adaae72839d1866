"""Directory trees of audio files, labeled by transcript files, sidecar text files or directory names."""

# Paths stay strings: they are printed as they were given, and there may be a million of them.
# ruff: noqa: PTH118, PTH120, PTH122

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from malgwi.core.errors import DataError
from malgwi.corpus.kaldi import read_keyed_lines
from malgwi.corpus.listing import (
    SYSTEM_DIRECTORIES,
    DirectoryListing,
    list_directory,
    normalize_nfc,
    warn_of_unsupported_audio,
)
from malgwi.corpus.recording import Recording, normalize_label
from malgwi.text.transcript_files import ANNOTATION_SUFFIXES, read_transcript_file

TEXT_SUFFIXES = (".txt", ".lab", *ANNOTATION_SUFFIXES)  # in order of priority
TRANSCRIPT_SUFFIX = ".trans.txt"
_SURROGATE = re.compile("[\ud800-\udfff]")  # Python represents undecodable bytes of a file name as surrogates

# Characters that some file system rejects, strips or interprets, and those that this module would misparse.
_UNSAFE_IN_NAME = re.compile(
    "|".join(
        (
            r'[\x00-\x1f/\\:*?"<>|]',
            r"^[._]|\.(?=[A-Za-z]|$)",  # hidden name, rejection prefix, file suffix, trailing dot
            r"%(?=[0-9A-Fa-f]{2})",
            r"^(?=(?i:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)).",  # Windows device names
            rf"^(?=({'|'.join(map(re.escape, SYSTEM_DIRECTORIES))})$).",
        )
    )
)


def read_tree(root: str, *, strict: bool) -> list[Recording]:
    """Every audio file under `root`. Unless `strict`, unreadable sidecar text files are ignored.

    Directory names are used as text only if the tree has no transcripts; otherwise they name speakers or chapters.
    """
    directories = list(_walk_directories(root, None, frozenset()))
    warn_of_unsupported_audio((directory, listing) for directory, _, listing in directories)
    labeled_recordings = [
        (recording, label)
        for directory, label, listing in directories
        for recording in _read_directory(directory, listing, strict)
    ]
    has_transcripts = any(recording.text is not None for recording, _ in labeled_recordings)
    recordings = [_apply_directory_label(recording, label, has_transcripts) for recording, label in labeled_recordings]
    if strict and (
        undecodable := next((recording for recording in recordings if _SURROGATE.search(recording.text or "")), None)
    ):
        # For example, an archive from Korean Windows that was unpacked on another system.
        raise DataError(f"{os.path.dirname(undecodable.path)!r}: this directory's name is not UTF-8 text. Rename it.")
    return recordings


def add_sidecar_text(recording: Recording) -> Recording:
    """`recording` with the text of the file beside its audio, if there is one."""
    stem = os.path.splitext(recording.audio)[0]
    candidates = (stem + variant for suffix in TEXT_SUFFIXES for variant in (suffix, suffix.lower(), suffix.upper()))
    text_file = next(filter(os.path.isfile, candidates), None)
    return _add_transcript(recording, text_file, strict=True) if text_file else recording


def encode_directory_name(phrase: str) -> str:
    """Escape `phrase` as a portable directory name: `on/off` gives `on%2Foff`. Inverse of `decode_directory_name`."""
    return _UNSAFE_IN_NAME.sub(lambda match: f"%{ord(match[0]):02X}", normalize_label(phrase))


def decode_directory_name(name: str) -> str:
    """The phrase for a directory `name`; empty for recordings to reject.

    Only required escapes are decoded, so `10%20%` is unchanged.
    """
    if name.startswith("_"):
        return ""
    name = normalize_label(name)
    return unquote(name) if "%" in name and encode_directory_name(unquote(name)).upper() == name.upper() else name


def _apply_directory_label(recording: Recording, label: str | None, has_transcripts: bool) -> Recording:
    if label is None or recording.text is not None:
        return recording
    phrase = decode_directory_name(label)
    return recording if has_transcripts and phrase else replace(recording, text=phrase)


def _walk_directories(
    directory: str, label: str | None, ancestors: frozenset[str]
) -> Iterator[tuple[str, str | None, DirectoryListing]]:
    """Yield (directory, label, listing).

    The label is the outermost directory name, unless a nested one starts with `_`. Symlinks are followed, except in
    cycles.
    """
    real_path = os.path.realpath(directory)
    if real_path not in ancestors:
        listing = list_directory(directory)
        yield directory, label, listing
        for name in listing.directories:
            child_label = name if label is None or name.startswith("_") else label
            yield from _walk_directories(os.path.join(directory, name), child_label, ancestors | {real_path})


def _read_directory(directory: str, listing: DirectoryListing, strict: bool) -> Iterator[Recording]:
    transcripts = {
        utterance_id: entry
        for name in listing.files
        if name.endswith(TRANSCRIPT_SUFFIX)
        for utterance_id, entry in read_keyed_lines(Path(directory, name)).items()
    }
    sidecar_names = {
        normalize_nfc(name[: -len(suffix)]): name
        for suffix in reversed(TEXT_SUFFIXES)
        for name in listing.files
        if name.lower().endswith(suffix.lower())
    }
    for name in listing.audio_files:
        path, stem = os.path.join(directory, name), normalize_nfc(name.rpartition(".")[0])
        if entry := transcripts.pop(stem, None):
            yield Recording(
                path, path, normalize_label(entry.value), _parse_speaker_id(stem), origin=entry.origin, id=stem
            )
        elif sidecar_name := sidecar_names.get(stem) or sidecar_names.get(normalize_nfc(name)):
            yield _add_transcript(Recording(path, path), os.path.join(directory, sidecar_name), strict)
        else:
            yield Recording(path, path)
    for utterance_id, entry in transcripts.items():  # These have no audio file; reading them raises an error.
        path = os.path.join(directory, f"{utterance_id}.flac")
        yield Recording(
            path,
            path,
            normalize_label(entry.value),
            _parse_speaker_id(utterance_id),
            origin=entry.origin,
            id=utterance_id,
        )


def _parse_speaker_id(utterance_id: str) -> str | None:
    """LibriSpeech's 84-121123-0000 and Zeroth's 104_003_0019 both begin with the speaker."""
    fields = utterance_id.replace("_", "-").split("-")
    return fields[0] if len(fields) > 1 else None


def _add_transcript(recording: Recording, text_file: str, strict: bool) -> Recording:
    try:
        raw_text = read_transcript_file(text_file)
    except DataError:
        if strict:
            raise
        return recording
    return replace(recording, text=normalize_label(raw_text), raw_text=raw_text, text_file=text_file)
