"""Inputs and outputs of the batch commands. A failed recording never aborts the batch."""

# Symlinks are not resolved: an output is named after the path that the user gave, not after the link's target.
# ruff: noqa: PTH100

import json
import os.path
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import click

from malgwi.audio.io import Audio, add_error_location, read_audio_bytes, read_pipe_bytes
from malgwi.audio.raw_pcm import is_kspon_pcm
from malgwi.cli.console import print_message
from malgwi.core.errors import AudioError, MalgwiError, UsageError
from malgwi.core.files import check_writable, resolve_path
from malgwi.core.outputs import OutputGuard
from malgwi.corpus.directory_tree import encode_directory_name
from malgwi.corpus.loader import read_inputs
from malgwi.corpus.recording import Recording

STANDARD_INPUT = "-"
RAW_SUFFIXES = (".raw", ".pcm", ".sln")
SINGLE_RECORDING_FORMATS = ("textgrid", "slf", "srt", "vtt")


@dataclass(frozen=True, slots=True)
class _UnchunkedRecording(Recording):
    """Base of the recordings that override `read`. Yields all of the audio as one chunk."""

    def read_chunks(self) -> Iterator[Audio]:
        yield self.read()


@dataclass(frozen=True, slots=True)
class _StdinRecording(_UnchunkedRecording):
    raw_rate: int | None = None
    content: bytes = field(default=b"", repr=False)

    def read(self) -> Audio:
        return read_audio_bytes(self.content, "standard input", self.raw_rate, self.channel)


@dataclass(frozen=True, slots=True)
class _RawPcmRecording(_UnchunkedRecording):
    raw_rate: int | None = None

    def read(self) -> Audio:
        try:
            with Path(resolve_path(self.audio)).open("rb") as file:
                return read_audio_bytes(read_pipe_bytes(file, self.path), self.path, self.raw_rate, self.channel)
        except OSError as cause:
            raise add_error_location(self.path, cause) from None


@dataclass(frozen=True, slots=True)
class _UnreadableInput(_UnchunkedRecording):
    """Placeholder for an unreadable manifest or directory, so that its error is reported in input order."""

    error_message: str = ""

    def read(self) -> Audio:
        raise AudioError(self.error_message)


def list_inputs(inputs: Sequence[str], raw_rate: int | None, channel: int | None = None) -> list[Recording]:
    """Expand `inputs` to recordings, in order. `raw_rate` is the sample rate in Hz of headerless PCM inputs.

    `channel` applies to the recordings whose table or segments file selects none.
    """
    if raw_rate is not None and not any(source == STANDARD_INPUT or _is_raw(source) for source in inputs):
        raise UsageError(f"--rate is for - and files named {', '.join(RAW_SUFFIXES)}. Others have a header.")
    return [
        replace(recording, channel=channel) if channel is not None and recording.channel is None else recording
        for source in inputs
        for recording in _expand_input(source, raw_rate)
    ]


def iter_outcomes[Outcome](
    process_all: Callable[[Sequence[Recording]], Iterable[Outcome]], recordings: Sequence[Recording]
) -> Iterator[tuple[Outcome | AudioError, Recording]]:
    """Pair each outcome of `process_all` with its recording. Running out of memory fails only that recording.

    It is first retried alone, since concurrent recordings may have held the memory.
    """
    index = 0
    while index < len(recordings):
        with suppress(MemoryError):
            for outcome in process_all(recordings[index:]):
                yield outcome, recordings[index]
                index += 1
            return
        recording = recordings[index]
        retry_outcome: Outcome | AudioError = AudioError(
            f"{recording.name}: out of memory. Split the recording, or use recognize --segment."
        )
        with suppress(MemoryError):
            [retry_outcome] = process_all([recording])
        yield retry_outcome, recording
        index += 1


def _is_raw(source: str) -> bool:
    return source.lower().endswith(RAW_SUFFIXES)


def _expand_input(source: str, raw_rate: int | None) -> Sequence[Recording]:
    if _is_raw(source) and raw_rate is None and not is_kspon_pcm(source):
        return [_UnreadableInput(source, "", error_message=f"{source}: raw PCM has no sample rate. Give --rate HZ.")]
    if _is_raw(source) and raw_rate is not None:
        return [_RawPcmRecording(source, source, raw_rate=raw_rate)]
    try:
        if source == STANDARD_INPUT:
            return [
                _StdinRecording(
                    source, "stdin", raw_rate=raw_rate, content=read_pipe_bytes(sys.stdin.buffer, "standard input")
                )
            ]
        return read_inputs([source])
    except MalgwiError as error:
        return [_UnreadableInput(source, "", error_message=str(error))]


def format_json_line(recording: Recording, fields: dict[str, Any]) -> str:
    """One line of JSON: the recording's `path`, its `id` and `channel` if it has them, then `fields`."""
    identity_fields: dict[str, Any] = {"path": recording.path} | ({"id": recording.id} if recording.id else {})
    if recording.channel is not None:
        identity_fields["channel"] = recording.channel
    return json.dumps(identity_fields | fields, ensure_ascii=False) + "\n"


class BatchWriter:
    """Writes each recording's output to standard output, or to a file in `output_directory`."""

    def __init__(
        self, recordings: Sequence[Recording], output_format: str, output_directory: str | None, guard: OutputGuard
    ) -> None:
        if output_directory:
            check_writable(Path(output_directory, "output"))
        elif output_format in SINGLE_RECORDING_FORMATS and len(recordings) > 1:
            raise UsageError(
                f"With --format {output_format}, a file holds one recording. Give -o DIRECTORY to write one for each."
            )
        self.has_failures, self._guard = False, guard
        self._recordings, self._as_json, self._output_directory = recordings, output_format == "json", output_directory
        self._name_counts: Counter[str] = Counter()
        self._file_name_counts: Counter[str] = Counter()

    def report_failure(self, recording: Recording, error: MalgwiError) -> None:
        self.has_failures = True
        print_message(error)
        if self._as_json and not self._output_directory:
            sys.stdout.write(format_json_line(recording, {"error": str(error)}))

    def assign_name(self, recording: Recording) -> str:
        """Return a name that is unique in the batch: the recording's id, or else its path relative to the common
        directory.
        """
        relative_parts = Path(os.path.abspath(recording.audio)).with_suffix("").parts[self._common_prefix_length :]
        return _make_unique_name(recording.id or "/".join(relative_parts), self._name_counts, str)

    def assign_output_path(self, recording: Recording, name: str, suffix: str) -> Path:
        """Return a unique output path. An id is arbitrary text, so it is escaped to prevent path traversal."""
        stem = _make_unique_name(
            encode_directory_name(name) if recording.id else name, self._file_name_counts, str.casefold
        )
        return Path(self._output_directory or "", stem + suffix)

    def write_output(self, recording: Recording, name: str, suffix: str, content: str) -> None:
        if self._output_directory:
            self.write_file(self.assign_output_path(recording, name, suffix), content)
        else:
            sys.stdout.write(content)

    def write_file(self, path: Path, content: str | bytes) -> bool:
        """Return whether `path` was written. A refusal or a write error is reported, and the batch continues."""
        try:
            self._guard.write_file(path, content)
        except MalgwiError as error:
            self.has_failures = True
            print_message(error)
            return False
        return True

    @cached_property
    def _common_prefix_length(self) -> int:
        """The number of leading path components common to all audio files. A root or a drive always counts."""
        directories = {
            Path(os.path.abspath(recording.audio)).parent.parts for recording in self._recordings if recording.audio
        }
        levels = list(zip(*directories, strict=False))
        return next((depth for depth, names in enumerate(levels) if depth and len(set(names)) > 1), len(levels))


def _make_unique_name(name: str, use_counts: Counter[str], key: Callable[[str], str]) -> str:
    """Return `name` on its first use, then `name-2`, `name-3` and so on.

    Updates `use_counts`, indexed by `key(name)`.
    """
    use_counts[key(name)] += 1
    return name if use_counts[key(name)] == 1 else _make_unique_name(f"{name}-{use_counts[key(name)]}", use_counts, key)


@contextmanager
def open_batch(
    recordings: Sequence[Recording],
    output_format: str,
    output_directory: str | None = None,
    *,
    overwrite: bool = False,
    other_inputs: Iterable[str | None] = (),
) -> Iterator[BatchWriter]:
    """Yield a `BatchWriter`, then exit with status 1 if any recording failed.

    No output replaces a recording's files or one of `other_inputs`. `overwrite` allows replacing edited annotations.
    """
    recording_files = (path for recording in recordings for path in (recording.audio, recording.text_file))
    guard = OutputGuard(chain(other_inputs, recording_files), overwrite=overwrite)
    writer = BatchWriter(recordings, output_format, output_directory, guard)
    yield writer
    if writer.has_failures:
        click.get_current_context().exit(1)
