"""Reads and decodes grammar files."""

import codecs
import re
import unicodedata
from contextlib import suppress

from malgwi.core.errors import GrammarError
from malgwi.core.files import ENCODINGS, decode_text, read_bytes
from malgwi.core.types import PathName
from malgwi.core.workbooks import is_workbook, read_workbook_text

MAX_CHARACTERS = 5_000_000  # per file or phrase list
MAX_BYTES = 4 * MAX_CHARACTERS  # at most 4 bytes per character

_DECLARED_ENCODING = re.compile(rb"\s*#JSGF[ \t]+[^\s;]+[ \t]+([\w.:-]+)", re.IGNORECASE)


def read_grammar_text(path: PathName) -> str:
    """Read a text file, or a workbook as tab-separated lines.

    An encoding in a JSGF header is only one more candidate, because editors keep the header when they re-encode a file.
    """
    if is_workbook(path):
        return unicodedata.normalize("NFC", read_workbook_text(path, GrammarError))
    content = read_bytes(path, GrammarError, MAX_BYTES)
    return decode_text(content, path, GrammarError, encodings=(*ENCODINGS, *_get_declared_encodings(content)))


def _get_declared_encodings(content: bytes) -> list[str]:
    if declared := _DECLARED_ENCODING.match(content):
        with suppress(LookupError):
            return [codecs.lookup(declared[1].decode()).name]
    return []


def check_size(character_count: int, name: str) -> None:
    if character_count > MAX_CHARACTERS:
        raise GrammarError(f"{name}: the grammar is too large: it has over {MAX_CHARACTERS:,} characters.")
