"""Loads any form of DATA or INPUT as a list of recordings, in input order."""

# Paths stay strings: they are printed as they were given, and there may be a million of them.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH119, PTH122

import os
from collections.abc import Iterable
from pathlib import Path

from malgwi.core.errors import DataError
from malgwi.core.types import PathName
from malgwi.corpus.directory_tree import add_sidecar_text, read_tree
from malgwi.corpus.kaldi import read_kaldi
from malgwi.corpus.kspon import SCRIPT_SUFFIX, read_script, resolve_notation
from malgwi.corpus.listing import is_audio_name, list_directory, resolve_unicode_path
from malgwi.corpus.manifest import TABLE_SUFFIXES, read_table
from malgwi.corpus.recording import Recording

Data = PathName | Iterable[PathName | Recording]


def read_inputs(sources: PathName | Iterable[PathName]) -> list[Recording]:
    """Load recordings, with transcripts where available. A bad audio file fails only when it is read."""
    return [recording for source in _to_path_list(sources) for recording in _read_source(source, require_labels=False)]


def read_data(sources: PathName | Iterable[PathName]) -> list[Recording]:
    """Load recordings that all have text or slots; raise `DataError` otherwise."""
    recordings = []
    for source in _to_path_list(sources):
        if not os.path.exists(resolve_unicode_path(source)):
            raise DataError(f"{source} does not exist.")
        source_recordings = _read_source(source, require_labels=True)
        unlabeled = [recording for recording in source_recordings if recording.text is None and recording.slots is None]
        if unlabeled:
            raise DataError(_format_missing_text_error(source, unlabeled, len(source_recordings)))
        recordings += source_recordings
    return recordings


def _to_path_list(sources: PathName | Iterable[PathName]) -> list[str]:
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def _read_source(source: str, require_labels: bool) -> list[Recording]:
    return list(map(resolve_notation, _list_recordings(source, require_labels)))


def _list_recordings(source: str, require_labels: bool) -> list[Recording]:
    path = resolve_unicode_path(source)
    if os.path.isdir(path):
        if _is_kaldi_directory(path):
            return read_kaldi(Path(path))
        _reject_kaldi_parent(source, path)
        recordings = read_tree(path, strict=require_labels)
        if not recordings or (require_labels and len({recording.text for recording in recordings}) == 1):
            _reject_table_directory(source, path)
        if not recordings:
            raise DataError(f"{source}: there are no audio files in this directory.")
        return recordings
    if os.path.basename(path) == "wav.scp":
        return read_kaldi(Path(path).parent)
    if _is_table(path):
        return read_table(path)
    if path.lower().endswith(SCRIPT_SUFFIX):
        return read_script(path)
    recording = Recording(source, path)
    return [add_sidecar_text(recording) if require_labels else recording]


def _is_kaldi_directory(directory: str) -> bool:
    return os.path.isfile(os.path.join(directory, "wav.scp"))


def _is_table(path: str) -> bool:
    return path.lower().endswith((*TABLE_SUFFIXES, ".txt"))  # Excel gives tab-separated files the suffix .txt.


def _reject_kaldi_parent(source: str, directory: str) -> None:
    """Reject the parent of Kaldi data directories, so that train and test are not merged or used as phrase labels."""
    if kaldi_directories := [
        name for name in list_directory(directory).directories if _is_kaldi_directory(os.path.join(directory, name))
    ]:
        example = os.path.join(source, kaldi_directories[-1])
        raise DataError(f"{source}: this directory contains Kaldi data directories. Name one, such as {example}.")


def _reject_table_directory(source: str, directory: str) -> None:
    """Reject a directory that contains tables, so that a subdirectory such as audio/ is not used as a phrase label."""
    if tables := [name for name in list_directory(directory).files if name.lower().endswith(TABLE_SUFFIXES)]:
        raise DataError(
            f"{source}: this directory contains tables. Name one, such as {os.path.join(source, tables[-1])}."
        )


def _format_missing_text_error(source: str, unlabeled: list[Recording], total_count: int) -> str:
    first = unlabeled[0]
    if _is_table(source) and len(unlabeled) == total_count:
        return f"{source}: the table needs a column named text (or slots) beside path."
    if not first.origin and not is_audio_name(first.path):
        return (
            f"{source}: this is not a table (.tsv, .csv or .xlsx), a directory of recordings, or audio with its text."
        )
    count_suffix = f" (and {len(unlabeled) - 1:,} more of {total_count:,})" if len(unlabeled) > 1 else ""
    if first.origin:
        return f"{first.origin}: {first.path} has no text{count_suffix}."
    sidecar_name = os.path.splitext(os.path.basename(first.path))[0] + ".txt"
    return (
        f"{first.path} has no text{count_suffix}. "
        f"Write {sidecar_name} beside it, or keep only a directory for each phrase."
    )


def load_recordings(data: Data) -> list[Recording]:
    """Load the `data` argument of the Python API: one source or several, which may include `Recording` objects."""
    sources = [data] if isinstance(data, str | os.PathLike) else data
    return [
        recording
        for source in sources
        for recording in ([source] if isinstance(source, Recording) else read_data(source))
    ]


def require_transcripts(recordings: list[Recording], operation: str, *, allow_slots: bool = False) -> list[Recording]:
    """Return `recordings` if each has text, or slots with `allow_slots`.

    Otherwise raise a `DataError` that names `operation`.
    """
    for recording in recordings:
        if recording.text is None and not (allow_slots and recording.slots is not None):
            requirement = "the text or the slots" if allow_slots else "the text"
            raise DataError(f"{recording.origin or recording.path}: {operation} needs {requirement} of each recording.")
    return recordings
