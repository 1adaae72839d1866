"""Reading of users' text files, and atomic file writes."""

import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from io import BufferedIOBase, BytesIO, StringIO
from pathlib import Path
from typing import BinaryIO

from malgwi.core.errors import MalgwiError, UsageError, format_location
from malgwi.core.types import PathName

PROBE_BYTES, BLOCK_BYTES = 2**13, 2**16
MEGABYTE = 2**20
MAX_TEXT_BYTES = 1024 * MEGABYTE  # Common Voice's largest table is about half of this
ENCODINGS = ("ascii", "utf_8", "utf_16", "cp949", "cp1252")

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')

# On a Dask worker, relative paths resolve against the client's working directory.
working_directory: ContextVar[str] = ContextVar("working_directory", default="")


def resolve_path(path: PathName) -> PathName:
    """Prefix a relative `path` with `working_directory`, if that is set."""
    directory = working_directory.get()
    return os.path.join(directory, path) if directory and path else path  # noqa: PTH118  # (constructing a Path is slow)


def read_text(
    path: PathName, error_type: type[MalgwiError], *, compose: bool = True, max_bytes: int = MAX_TEXT_BYTES
) -> str:
    """Read a file in one of `ENCODINGS`, with universal newlines.

    `compose` applies NFC; disable it for text that contains file names.
    """
    return decode_text(read_bytes(path, error_type, max_bytes), path, error_type, compose=compose)


def read_bytes(path: PathName, error_type: type[MalgwiError], max_bytes: int) -> bytes:
    """Read a file or pipe of at most `max_bytes`. Failures raise `error_type`."""
    try:
        with Path(path).open("rb") as file:
            content = read_at_most(file, max_bytes) if os.fstat(file.fileno()).st_size <= max_bytes else None
    except OSError as cause:
        raise error_type(f"{path}: {cause.strerror}.") from None
    except ValueError:
        raise error_type(f"{path!r} is not the name of a file.") from None
    if content is None:
        raise error_type(f"{path}: the file is too large: the limit is {max_bytes / MEGABYTE:,.0f} MB.")
    return content


def read_at_most(file: BinaryIO | BufferedIOBase, max_bytes: int) -> bytes | None:
    """Read to the end, or return None once `max_bytes` is exceeded.

    A single `read(max_bytes)` would allocate that many bytes.
    """
    content = BytesIO()
    while block := file.read(BLOCK_BYTES):
        if content.tell() + len(block) > max_bytes:
            return None
        content.write(block)
    return content.getvalue()


def decode_text(
    content: bytes,
    name: PathName,
    error_type: type[MalgwiError],
    *,
    compose: bool = True,
    encodings: Sequence[str] = ENCODINGS,
) -> str:
    """Like `read_text`, for bytes in memory. `name` prefixes error messages."""
    from charset_normalizer import from_bytes

    if (match := from_bytes(content, cp_isolation=list(encodings)).best()) is None:
        raise error_type(f"{name}: this is not text in UTF-8, UTF-16, CP949 or Windows-1252. Save the file as UTF-8.")
    text = StringIO(str(match), newline=None).read()
    if (escape_index := text.find("\x1b")) >= 0:
        line = text.count("\n", 0, escape_index) + 1
        raise error_type(
            f"{format_location(name, line)}: this is not plain text: it has a terminal's colour codes. Remove them."
        )
    text = text.replace("\ufeff", "")  # byte order marks from concatenated files
    return unicodedata.normalize("NFC", text) if compose else text


def unquote_cell(cell: str) -> str:
    """Remove the quotes that spreadsheets and pandas put around a whole cell. Other quotes are literal text."""
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


@contextmanager
def write_atomically(path: PathName, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds.

    With `durable=False` there is no fsync: the file survives a killed process, but possibly not a power failure.
    An existing file keeps its mode. A device or FIFO is yielded itself, since replacing it would destroy it.
    """
    target = Path(path).resolve()
    temporary_path = target.parent / f".{os.urandom(8).hex()}.part"
    try:
        if is_special_file(path):
            yield Path(path)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            if is_replacement := target.is_file():
                temporary_path.touch(0o600)  # the target may be private
            yield temporary_path
            if durable:
                with temporary_path.open("rb+") as file:
                    os.fsync(file.fileno())
            if is_replacement:
                with suppress(FileNotFoundError, PermissionError):  # deleted meanwhile, or a file system without modes
                    shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as cause:
        raise make_write_error(path, cause) from None


def is_special_file(path: PathName) -> bool:
    """Whether `path` is a device, FIFO or socket."""
    return Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir()


def check_writable(path: PathName) -> None:
    """Raise now if `path` could not be written later. Leaves no files behind."""
    if Path(path).is_dir():
        raise UsageError(f"{path} is a directory. Give the name of a file.")
    if is_special_file(path):  # not opened: closing a FIFO would end its reader
        if not os.access(path, os.W_OK):
            raise MalgwiError(f"{path}: cannot be written: Permission denied.")
        return
    try:
        directory = next(directory for directory in Path(path).resolve().parents if directory.exists())
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(PROBE_BYTES))
    except OSError as cause:
        raise make_write_error(path, cause) from None


def make_write_error(path: PathName, cause: OSError) -> MalgwiError:
    return MalgwiError(f"{path}: cannot be written: {cause.strerror}.")


def write_file(path: PathName, content: str | bytes) -> None:
    """Write a whole file atomically; text as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_text(content) if isinstance(content, str) else content)


def encode_text(text: str) -> bytes:
    """UTF-8. Undecodable bytes of a file name are escaped, as on standard output."""
    return text.encode(errors="backslashreplace")
