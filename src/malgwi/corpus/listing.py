"""Directory listings in a platform-independent order."""

# Paths stay strings: they are printed as they were given, and there may be a million of them.
# ruff: noqa: PTH110, PTH118

import logging
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from malgwi.audio.io import AUDIO_SUFFIXES
from malgwi.audio.raw_pcm import is_kspon_pcm
from malgwi.core.errors import DataError

SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
MAX_NORMALIZED_PATH_LENGTH = 1_024  # characters; the macOS path limit
UNSUPPORTED_AUDIO_SUFFIXES = (
    *(".3ga", ".3gp", ".aac", ".ac3", ".aifc", ".alaw", ".amr", ".ape", ".au", ".avi", ".awb", ".caf", ".dss", ".gsm"),
    *(".m4b", ".mka", ".mkv", ".mov", ".mp2", ".pcm", ".raw", ".shn", ".sln", ".spx", ".ulaw", ".w64", ".wma", ".wv"),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DirectoryListing:
    """The names in one directory, excluding hidden entries and `SYSTEM_DIRECTORIES`."""

    files: list[str]
    directories: list[str]

    @property
    def audio_files(self) -> list[str]:
        return [name for name in self.files if is_audio_name(name)]


def list_directory(directory: str) -> DirectoryListing:
    files: list[str] = []
    directories: list[str] = []
    try:
        with os.scandir(directory) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name not in SYSTEM_DIRECTORIES:
                    (directories if entry.is_dir() else files).append(entry.name)
    except OSError as cause:
        raise DataError(f"{cause.filename}: {cause.strerror}.") from None
    return DirectoryListing(sorted(files, key=_make_natural_sort_key), sorted(directories, key=_make_natural_sort_key))


def is_audio_name(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES) or is_kspon_pcm(name)


def warn_of_unsupported_audio(listings: Iterable[tuple[str, DirectoryListing]]) -> None:
    """Log one warning for all the audio files in the (directory, listing) pairs that `audio_files` omits."""
    paths = [
        os.path.join(directory, name)
        for directory, listing in listings
        for name in listing.files
        if name.lower().endswith(UNSUPPORTED_AUDIO_SUFFIXES) and not is_audio_name(name)
    ]
    if paths:
        count_suffix = f" (and {len(paths) - 1:,} more)" if paths[1:] else ""
        log.warning("%s%s: skipped: unsupported audio type. Convert to WAV or FLAC.", paths[0], count_suffix)


def normalize_nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def resolve_unicode_path(path: str) -> str:
    """`path` with each component in the Unicode normalization form used on disk. macOS stores Hangul as NFD, and copies
    preserve that.
    """
    if path.isascii() or len(path) > MAX_NORMALIZED_PATH_LENGTH or os.path.exists(path):
        return path
    directory, name = os.path.split(path)
    if directory == path:
        return path
    directory = resolve_unicode_path(directory)
    for form in ("NFC", "NFD"):
        if os.path.exists(candidate_path := os.path.join(directory, unicodedata.normalize(form, name))):
            return candidate_path
    return os.path.join(directory, name)


def _make_natural_sort_key(name: str) -> tuple[str, str]:
    """A key that sorts 2.wav before 10.wav."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), normalize_nfc(name)), name
