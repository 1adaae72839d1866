"""The one rule for outputs: never replace an input, another output, a file of another type, or an edited annotation.

Devices and FIFOs hold no data, so they are exempt.
"""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.files import check_writable, encode_text, is_special_file, make_write_error, write_file
from malgwi.core.types import PathName

SIGNATURE_BYTES = 256
ANNOTATION_SUFFIXES = (".textgrid", ".srt", ".vtt")  # files that people correct by hand

_ROW_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class FileType(NamedTuple):
    description: str
    signature: re.Pattern[bytes]  # matches the start of a file that malgwi wrote


MODEL = FileType("a malgwi model", re.compile(rb'.{8}\{"__metadata__":\{"malgwi"', re.DOTALL))
ALIGNMENT_REPORT = FileType("a training report", re.compile(rb"fit\tpath\t"))
HTML_REPORT = FileType("an HTML report", re.compile(rb"\s*<!doctype html", re.IGNORECASE))


class OutputGuard:
    """Checks the outputs of one command against its `inputs` and against each other. None and "" are ignored."""

    def __init__(self, inputs: Iterable[PathName | None], *, overwrite: bool = False) -> None:
        self._inputs, self._overwrite = inputs, overwrite
        self._reserved_paths: set[Path] = set()

    def reserve_path(self, path: PathName | None, file_type: FileType) -> None:
        """Raise now, before any processing, unless a file of `file_type` may be written to `path` later."""
        if path is None:
            return
        check_writable(path)
        if is_special_file(path):
            return
        if (resolved_path := Path(path).resolve()) in self._reserved_paths:
            raise UsageError(f"{path} is given for two outputs. Choose another name for one.")
        self._reserved_paths.add(resolved_path)
        self._reject_input(path)
        if (head := _read_existing(path, SIGNATURE_BYTES)) and not file_type.signature.match(head):
            raise UsageError(f"{path} exists and is not {file_type.description}. Choose another name, or delete it.")

    def write_file(self, path: PathName, content: str | bytes) -> None:
        """Write a file whose suffix malgwi chose. An annotation with other content is kept, unless `overwrite`."""
        data = encode_text(content) if isinstance(content, str) else content
        self._reject_input(path)
        is_protected = not self._overwrite and Path(path).suffix.lower() in ANNOTATION_SUFFIXES
        if is_protected and _read_existing(path, len(data) + 1) not in (b"", data):
            raise MalgwiError(f"{path} exists with other content, and was kept. Give --overwrite to replace it.")
        write_file(path, data)

    def _reject_input(self, path: PathName) -> None:
        if (file_id := _get_file_id(path)) and file_id in self._input_ids:
            raise UsageError(f"{path} is an input of this command, and is never overwritten. Choose another name.")

    @cached_property
    def _input_ids(self) -> set[tuple[int, int] | None]:
        """Computed only once an output exists, since there may be a million inputs."""
        return {_get_file_id(path) for path in self._inputs if path}


def _get_file_id(path: PathName) -> tuple[int, int] | None:
    """The device and inode of a regular file, which all of its links share."""
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, this never raises)
        return None
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def _read_existing(path: PathName, byte_count: int) -> bytes:
    """The first `byte_count` bytes of a regular file; empty if there is none."""
    if not _get_file_id(path):
        return b""
    try:
        with Path(path).open("rb") as file:
            return file.read(byte_count)
    except OSError as cause:
        raise make_write_error(path, cause) from None


def escape_row_field(text: str) -> str:
    r"""Write tabs and line breaks as ``\t``, ``\n`` and ``\r``, so that `text` is one field of a tab-separated row."""
    return text.translate(_ROW_ESCAPES)


def escape_spreadsheet_cell(text: str) -> str:
    """Like `escape_row_field`, with an apostrophe before text that a spreadsheet would evaluate as a formula."""
    return "'" * text.lstrip().startswith(_FORMULA_PREFIXES) + escape_row_field(text)
