"""Excel workbooks as rows of text."""

from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from malgwi.core.errors import MalgwiError
from malgwi.core.files import MEGABYTE, read_bytes
from malgwi.core.types import PathName

WORKBOOK_SUFFIX = ".xlsx"
MAX_WORKBOOK_BYTES = 256 * MEGABYTE  # after decompression
MAX_WORKBOOK_CELLS = 10_000_000  # in the rectangle from A1 to the last used cell


def is_workbook(path: PathName) -> bool:
    return Path(path).suffix.lower() == WORKBOOK_SUFFIX


def read_workbook_rows(path: PathName, error_type: type[MalgwiError]) -> list[list[str]]:
    """The cells of the first visible sheet that has any. Index 0 is the sheet's row 1; empty leading columns are
    dropped.
    """
    content = read_bytes(path, error_type, MAX_WORKBOOK_BYTES)
    try:
        with ZipFile(BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise error_type(f"{path}: the workbook is over {MAX_WORKBOOK_BYTES // MEGABYTE} MB, unzipped.")
        rows = _read_first_sheet(content, path, error_type)
    except MalgwiError, MemoryError:
        raise
    except Exception as cause:  # zipfile, zlib, the XML parser and openpyxl have no common base class
        raise error_type(f"{path}: cannot be read as a workbook ({cause!r:.80}). Save it again as .xlsx.") from None
    first_column = min((next(index for index, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    return [row[first_column:] for row in rows]


def read_workbook_text(path: PathName, error_type: type[MalgwiError]) -> str:
    """One line for each row, with tabs between its cells."""
    rows = read_workbook_rows(path, error_type)
    return "\n".join("\t".join(" ".join(cell.split()) for cell in row).rstrip("\t") for row in rows)


def _read_first_sheet(content: bytes, path: PathName, error_type: type[MalgwiError]) -> list[list[str]]:
    """Streams the rows: a reader that allocates the whole rectangle would abort on one stray cell at XFD1048576."""
    from openpyxl import load_workbook

    for sheet in load_workbook(BytesIO(content), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # some writers declare wrong ones
        rows, cell_count = [], 0
        for row in sheet.iter_rows(values_only=True):
            if (cell_count := cell_count + max(len(row), 1)) > MAX_WORKBOOK_CELLS:
                raise error_type(f"{path}: sheet {sheet.title!r} has over {MAX_WORKBOOK_CELLS:,} cells.")
            rows.append(["" if value is None else str(value) for value in row])
        if any(map(any, rows)):
            return rows
    return []
