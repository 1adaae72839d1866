"""The studio's recordings: WAV files in one directory per phrase. The file system is the only index."""

import hashlib
import io
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import soundfile

from malgwi.audio import wav
from malgwi.audio.io import HEAD_BYTES, Audio, read_audio_bytes
from malgwi.audio.resampling import Resampler
from malgwi.core.errors import AudioError, DataError
from malgwi.core.files import write_file
from malgwi.corpus.directory_tree import decode_directory_name, encode_directory_name, read_tree
from malgwi.corpus.listing import list_directory
from malgwi.corpus.recording import Recording, normalize_label
from malgwi.features.front_end import WIDEBAND_RATE
from malgwi.serving.studio.limits import MAX_NAME_BYTES, MAX_RECORDING_SECONDS, MAX_RECORDINGS, RequestError
from malgwi.text.normalization import split_words

DELETED_DIRECTORY = ".deleted"  # mirrors the main tree; corpus loading skips hidden directories
NEGATIVE_DIRECTORY = "_other"


class StoredRecording(NamedTuple):
    id: str  # clients refer to recordings only by ID, never by path
    phrase: str  # empty for a negative example
    path: Path
    deleted: bool

    @property
    def corpus_recording(self) -> Recording:
        return Recording(str(self.path), str(self.path), self.phrase)


def compute_file_id(path: Path) -> str:
    """An ID derived from the file's absolute path, size and modification time."""
    file_stat = path.stat()
    return hashlib.sha256(os.fsencode(f"{path.absolute()} {file_stat.st_size} {file_stat.st_mtime_ns}")).hexdigest()[
        :20
    ]


def validate_phrase(phrase: str) -> str:
    """Return `phrase` normalized. Raise `RequestError` if it has no words or is too long for a directory name."""
    if (phrase := normalize_label(phrase)) and not split_words(phrase):
        raise RequestError("no_words", f"{phrase[:40]!r} contains no words.")
    if len(encode_directory_name(phrase).encode()) > MAX_NAME_BYTES:
        raise RequestError("long_phrase", f"The phrase's directory name exceeds the limit of {MAX_NAME_BYTES} bytes.")
    return phrase


def read_upload(content: bytes) -> Audio:
    """Accept only uncompressed WAV, whose size bounds the decoding cost. The page decodes other formats."""
    try:
        head = content[:HEAD_BYTES]
        if not wav.is_wav(head) or not wav.read_layout(io.BytesIO(content), head, len(content)).is_uncompressed:
            raise AudioError("it is not an uncompressed WAV file.")
        audio = read_audio_bytes(content, "it")
    except AudioError as cause:
        raise RequestError("bad_audio", f"The recording cannot be read: {cause}") from None
    if audio.duration > MAX_RECORDING_SECONDS:
        raise RequestError(
            "long_audio", f"A recording may last {MAX_RECORDING_SECONDS} s, not {audio.duration:.1f} s.", 413
        )
    return audio


def encode_wav(audio: Audio) -> bytes:
    """Encode `audio` as 16-bit mono WAV at no more than `WIDEBAND_RATE`."""
    rate, file = min(audio.rate, WIDEBAND_RATE), io.BytesIO()
    samples = Resampler(audio.rate, rate).feed(audio.samples, last=True)
    soundfile.write(file, np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype(np.int16), rate, format="WAV")
    return file.getvalue()


class RecordingStore:
    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, Lock()
        self._recordings_by_id: dict[str, StoredRecording] = {}
        for recording in read_tree(str(directory), strict=False):
            names = Path(recording.path).relative_to(directory).parts[:-1]
            if not names or recording.text not in ("", decode_directory_name(names[0])):
                raise DataError(
                    f"{recording.path}: the studio requires one directory per phrase, with no text files beside the "
                    "audio. Specify such a directory, or a new one."
                )

    def list_recordings(self) -> list[StoredRecording]:
        with self._lock:
            return self._scan_directory()

    def get_recording(self, recording_id: str) -> StoredRecording:
        if recording_id not in self._recordings_by_id:
            self.list_recordings()
        if (recording := self._recordings_by_id.get(recording_id)) is None or not recording.path.is_file():
            raise RequestError("recording_not_found", "The recording no longer exists.", 404)
        return recording

    def add_recording(self, phrase: str, audio: Audio, deleted: bool = False) -> StoredRecording:
        """Store `audio`. Idempotent for equal audio and `phrase`, so that a page can retry after a crash."""
        phrase, content = validate_phrase(phrase), encode_wav(audio)
        with self._lock:
            recordings = self._scan_directory()
            for recording in recordings:
                if recording.phrase.casefold() == phrase.casefold() and _has_content(recording.path, content):
                    return self._move_file(recording, deleted=False) if recording.deleted and not deleted else recording
            if sum(not recording.deleted for recording in recordings) >= MAX_RECORDINGS:
                raise RequestError(
                    "too_many_recordings", f"The studio holds at most {MAX_RECORDINGS:,} recordings.", 409
                )
            name = self._get_directory_name(phrase)
            path = self._get_root(deleted) / name / self._get_next_file_name(Path(name), ".wav")
            write_file(path, content)
            return StoredRecording(compute_file_id(path), phrase, path, deleted)

    def set_deleted(self, recording_id: str, deleted: bool) -> StoredRecording:
        """Move a recording into or out of `DELETED_DIRECTORY`. No file is ever removed or overwritten."""
        recording = self.get_recording(recording_id)
        with self._lock:
            return recording if recording.deleted == deleted else self._move_file(recording, deleted)

    def relabel_recordings(self, recording_ids: Sequence[str], phrase: str) -> list[StoredRecording]:
        """Move recordings to the directory of `phrase`, numbered after those already there. Their IDs change."""
        recordings = [self.get_recording(recording_id) for recording_id in dict.fromkeys(recording_ids)]
        relabeled_recordings = []
        with self._lock:
            name = self._get_directory_name(phrase)
            for recording in recordings:
                file_name = self._get_next_file_name(Path(name), recording.path.suffix)
                target = self._get_root(recording.deleted) / name / file_name
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(recording.path, target)
                with suppress(OSError):  # the directory is not empty yet
                    recording.path.parent.rmdir()
                relabeled_recordings.append(StoredRecording(compute_file_id(target), phrase, target, recording.deleted))
        return relabeled_recordings

    def _move_file(self, recording: StoredRecording, deleted: bool) -> StoredRecording:
        relative_path = recording.path.relative_to(self._get_root(recording.deleted))
        target = self._get_root(deleted) / relative_path
        if os.path.lexists(target):
            target = target.with_name(self._get_next_file_name(relative_path.parent, relative_path.suffix))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(recording.path, target)
        return StoredRecording(compute_file_id(target), recording.phrase, target, deleted)

    def _scan_directory(self) -> list[StoredRecording]:
        recordings = [
            StoredRecording(compute_file_id(path), recording.text, path, deleted)
            for deleted in (False, True)
            if self._get_root(deleted).is_dir()
            for recording in read_tree(str(self._get_root(deleted)), strict=False)
            if recording.text is not None and (path := Path(recording.path)).is_file()
        ]
        self._recordings_by_id = {recording.id: recording for recording in recordings}
        return recordings

    def _get_root(self, deleted: bool) -> Path:
        return self._directory / DELETED_DIRECTORY if deleted else self._directory

    def _get_directory_name(self, phrase: str) -> str:
        """The phrase's existing directory name, in any Unicode normalization, or else a new name."""
        if not phrase:
            return NEGATIVE_DIRECTORY
        existing = (
            name for name in list_directory(str(self._directory)).directories if decode_directory_name(name) == phrase
        )
        return next(existing, encode_directory_name(phrase))

    def _get_next_file_name(self, relative_path: Path, suffix: str) -> str:
        """The next numbered file name. Numbers of deleted recordings are not reused."""
        stems = [path.stem for deleted in (False, True) for path in (self._get_root(deleted) / relative_path).glob("*")]
        return f"{max((int(stem) for stem in stems if stem.isdecimal()), default=0) + 1}{suffix}"


def _has_content(path: Path, content: bytes) -> bool:
    return path.stat().st_size == len(content) and path.read_bytes() == content
