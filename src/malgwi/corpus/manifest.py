"""Manifests of recordings in TSV, CSV or Excel workbooks, as written by scripts, spreadsheets and Common Voice."""

# Paths stay strings: they are printed as they were given, and there may be a million of them.
# ruff: noqa: PTH112, PTH118, PTH120

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from malgwi.audio.channels import parse_channel
from malgwi.core.errors import DataError, format_location
from malgwi.core.files import read_text, unquote_cell
from malgwi.core.workbooks import WORKBOOK_SUFFIX, is_workbook, read_workbook_rows
from malgwi.corpus.listing import normalize_nfc, resolve_unicode_path
from malgwi.corpus.recording import Recording, normalize_label

TABLE_SUFFIXES = (".tsv", ".csv", WORKBOOK_SUFFIX)
DELIMITERS = "\t,;"
MAX_TITLE_LINES = 20

# Each column's names, the preferred one first. The second ones are Common Voice's.
COLUMNS = {
    "path": ("path",),
    "text": ("text", "sentence"),
    "speaker": ("speaker", "client_id"),
    "slots": ("slots",),
    "channel": ("channel",),
}
FILE_SUFFIX = re.compile(r"\.\w+\s*$")


def read_table(table_path: str) -> list[Recording]:
    header_line, header, rows = _open_table(table_path)
    path_column, text_column, speaker_column, slots_column, channel_column = (
        _find_column(table_path, header_line, header, names) for names in COLUMNS.values()
    )
    assert path_column is not None
    directory = _get_audio_directory(table_path, header)

    recordings = []
    for line, cells in rows:
        origin = format_location(table_path, line)
        if len(cells) != len(header):
            cells = _fit_row_to_header(cells, header, path_column, origin)
        path = cells[path_column].strip()
        if path.lower() == "path" or (not path and not "".join(cells).strip()):
            continue  # a repeated header in concatenated tables, or an empty row
        text = None if text_column is None else normalize_label(cells[text_column])
        speaker = None if speaker_column is None else normalize_label(cells[speaker_column]) or None
        slots = None if slots_column is None else _parse_slots(cells[slots_column], origin)
        if slots and not text:
            text = None  # A recording with slots is not one to reject.
        elif slots is None and text is None and slots_column is not None:
            slots = {}
        channel = None if channel_column is None else _parse_channel_cell(cells[channel_column], origin)
        recordings.append(
            Recording(path, _resolve_audio_path(directory, path), text, speaker, slots, origin=origin, channel=channel)
        )
    if not recordings:
        raise DataError(f"{table_path}: the table has a header but no rows.")
    return recordings


def _open_table(table_path: str) -> tuple[int, list[str], Iterator[tuple[int, list[str]]]]:
    """The header's line number, its column names, and the (line number, cells) of each row below it."""
    if is_workbook(table_path):
        rows = read_workbook_rows(table_path, DataError)
        lines = ["\t".join(map(normalize_label, row)) for row in rows[:MAX_TITLE_LINES]]
        header_line, _, header = _find_header(table_path, lines)
        padded_rows = ((row + [""] * len(header))[: len(header)] for row in rows[header_line:])
        return header_line, header, enumerate(padded_rows, header_line + 1)
    lines = read_text(table_path, DataError, compose=False).split("\n")
    header_line, delimiter, header = _find_header(table_path, lines)
    return header_line, header, _iter_rows(table_path, lines, header_line, delimiter)


def _find_header(table_path: str, lines: list[str]) -> tuple[int, str, list[str]]:
    """The line number, delimiter and column names of the first line that has a ``path`` column."""
    default_delimiter = "," if table_path.lower().endswith(".csv") else "\t"
    for line, content in enumerate(lines[:MAX_TITLE_LINES], 1):
        for delimiter in [candidate for candidate in DELIMITERS if candidate in content] or [default_delimiter]:
            names = [cell.strip().strip('"').strip().lower() for cell in content.split(delimiter)]
            if "path" in names:
                return line, delimiter, names
    first_line = next((content for content in lines if content.strip()), None)
    problem = "the file is empty" if first_line is None else f"its first line is {normalize_label(first_line)[:60]!r}"
    raise DataError(f"{table_path}: a table needs a header with the columns path and text, but {problem}.")


def _find_column(table_path: str, line: int, header: list[str], names: tuple[str, ...]) -> int | None:
    for name in names:
        if header.count(name) > 1:
            raise DataError(f"{format_location(table_path, line)}: two columns are named {name}. Rename one.")
        if name in header:
            return header.index(name)
    return None


def _iter_rows(table_path: str, lines: list[str], header_line: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row below the header, with the line on which it begins."""
    if delimiter == "\t":
        # TSV has no quoting, so an unmatched quote must not consume the following rows.
        for line, content in enumerate(islice(lines, header_line, None), header_line + 1):
            cells = content.split("\t")
            yield line, [unquote_cell(cell) for cell in cells] if '"' in content else cells
        return
    line = header_line + 1
    body = io.StringIO("\n".join(lines[header_line:]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as cause:
        hint = 'Put the whole cell in quotes, and write a quote inside it as "".'
        raise DataError(f"{format_location(table_path, line)}: this row is not CSV ({cause}). {hint}") from None


def _fit_row_to_header(cells: list[str], header: list[str], path_column: int, origin: str) -> list[str]:
    """Pad `cells` to the header's length, since editors trim trailing empty cells.

    Extra non-empty cells indicate a split cell and raise an error.
    """
    if "".join(cells[len(header) :]).strip():
        raise DataError(
            f"{origin}: this row has {len(cells)} cells, but the header has {len(header)}. "
            "In CSV, put a cell that holds the separator in quotes; in TSV, remove the tab from it."
        )
    fitted = (cells + [""] * len(header))[: len(header)]
    if len(cells) < len(header) and "".join(cells).strip() and not FILE_SUFFIX.search(fitted[path_column]):
        raise DataError(
            f"{origin}: this row has {len(cells)} of the header's {len(header)} cells, and no file name. "
            "Keep each recording on one line, with the header's separator between its cells."
        )
    return fitted


def _get_audio_directory(table_path: str, header: list[str]) -> str:
    """The prefix for relative audio paths, with a trailing separator."""
    directory = os.path.dirname(table_path)
    clips = os.path.join(directory, "clips")
    is_common_voice = "sentence" in header or "client_id" in header
    return os.path.join(clips if is_common_voice and os.path.isdir(clips) else directory, "")


def _resolve_audio_path(directory: str, path: str) -> str:
    path = path.replace("\\", "/")
    is_absolute = path.startswith("/") or path[1:3] == ":/"
    return resolve_unicode_path(path if is_absolute else directory + path)


def _parse_channel_cell(cell: str, origin: str) -> int | None:
    try:
        return parse_channel(cell) if cell.strip() else None
    except ValueError as cause:
        raise DataError(f"{origin}: {cause} If the column means something else, rename it.") from None


def _parse_slots(cell: str, origin: str) -> dict[str, Any] | None:
    if not cell.strip():
        return None
    try:
        slots = json.loads(normalize_nfc(cell))
        json.dumps(slots, ensure_ascii=False, allow_nan=False).encode()  # NaN and lone surrogates cannot be printed
    except ValueError, RecursionError:
        slots = None
    if not isinstance(slots, dict):
        raise DataError(f'{origin}: slots must be a JSON object such as {{"room": "kitchen"}}, not {cell[:60]!r}.')
    return slots
