"""N-gram models in the ARPA format, which holds base-10 logarithms."""

import gzip
import math
import re
import zlib
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np

from malgwi.core.errors import GrammarError, format_location
from malgwi.core.files import MEGABYTE, decode_text, read_at_most, read_bytes, write_file
from malgwi.core.types import PathName
from malgwi.lm.ngram import END, END_ID, ROOT, START, START_ID, UNKNOWN, Ngram, NgramLevel

MAX_BYTES = 512 * MEGABYTE  # of an ARPA or text file, after decompression
MAX_NGRAMS = 10_000_000
MAX_ORDER = 20

LOG10_ZERO = -99.0  # the ARPA representation of probability zero
LOG10_TOLERANCE = 1e-3  # some tools write a probability of one as a logarithm just above zero
GZIP_MAGIC = b"\x1f\x8b"
_DATA = re.compile(r"^[ \t]*\\data\\[ \t\r]*$", re.MULTILINE)
_COUNT = re.compile(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")
_SECTION = re.compile(r"\\(\d{1,3})-grams:")
_FIELD = re.compile(r"[^ \t]+")  # words may contain other whitespace characters
_MARKERS = {variant: marker for marker in (START, END, UNKNOWN) for variant in (marker, marker.upper())}
_MARKER = re.compile("|".join(_MARKERS))


@dataclass
class _Section:
    """The n-grams of one order. A NaN log probability marks a history that is missing from the file."""

    declared_count: int
    line_number: int  # where the count is declared
    entries: dict[tuple[int, ...], tuple[float, float]] = field(default_factory=dict)  # log10 probability, back-off
    duplicate_count: int = 0


def read_lm_text(path: PathName) -> str:
    """Read an ARPA or plain text file, optionally gzipped. It is read only once, because it may be a pipe."""
    content = read_bytes(path, GrammarError, MAX_BYTES)
    return decode_text(
        _decompress_gzip(content, path) if content.startswith(GZIP_MAGIC) else content, path, GrammarError
    )


def is_arpa(text: str, path: PathName) -> bool:
    """Whether a file is meant as ARPA rather than as plain sentences."""
    return str(path).lower().removesuffix(".gz").endswith(".arpa") or _DATA.search(text) is not None


def strip_sentence_markers(sentence: str) -> str:
    """Remove <s>, </s> and <unk>, which text for other toolkits contains, so that they are not tokenized as words."""
    return _MARKER.sub(" ", sentence)


def read_arpa(path: PathName) -> Ngram:
    return parse_arpa(read_lm_text(path), path)


def parse_arpa(text: str, path: PathName) -> Ngram:
    """Parse ARPA `text`. `path` is used only in error messages."""
    if text.startswith(("iARPA", "qARPA")):
        raise GrammarError(
            f"{format_location(path, 1)}: this is IRSTLM's own format. Convert it with compile-lm --text=yes."
        )
    data = _DATA.search(text)
    if data is None:
        raise GrammarError(f"{path}: there is no \\data\\ line, so this is not an ARPA file.")
    word_ids = {START: START_ID, END: END_ID}
    sections = _read_sections(path, text[data.end() :].split("\n"), text.count("\n", 0, data.end()) + 1, word_ids)
    for order, section in enumerate(sections, 1):
        if (entry_count := len(section.entries) + section.duplicate_count) != section.declared_count:
            raise GrammarError(
                f"{format_location(path, section.line_number)}: {section.declared_count} {order}-grams are declared, "
                "but "
                f"{entry_count} follow. If the file was edited, correct the count."
            )
    if not sections or (END_ID,) not in sections[0].entries:
        raise GrammarError(f"{path}: {END} is not among the 1-grams, so no sentence could end.")
    sections[0].entries.setdefault((START_ID,), (LOG10_ZERO, 0.0))
    return _build_ngram(
        list(word_ids), [section for section in sections if section.entries or section is not sections[-1]]
    )


def write_arpa(ngram: Ngram, path: PathName) -> None:
    """Write a model, gzipped if the name ends in ``.gz``."""
    log_probability, backoff = (
        np.maximum(log_values / math.log(10), LOG10_ZERO).tolist()
        for log_values in (ngram.log_probability, ngram.backoff)
    )
    history, word = ngram.history.tolist(), ngram.word.tolist()
    counts, body, ngram_texts = ["\\data\\"], [], [""]
    for order in range(1, ngram.order + 1):
        rows = range(len(word))[ngram.get_rows(order)]
        counts.append(f"ngram {order}={len(rows)}")
        body += ["", f"\\{order}-grams:"]
        for row in rows:
            ngram_texts.append(f"{ngram_texts[history[row]]} {ngram.words[word[row]]}")
            weight = f"\t{backoff[row]:.7g}" if backoff[row] else ""
            body.append(f"{log_probability[row]:.7g}\t{ngram_texts[row][1:]}{weight}")
    content = "\n".join([*counts, *body, "", "\\end\\", ""]).encode()
    write_file(path, gzip.compress(content, mtime=0) if Path(path).suffix.lower() == ".gz" else content)


def _decompress_gzip(content: bytes, path: PathName) -> bytes:
    try:
        decompressed = read_at_most(gzip.GzipFile(fileobj=BytesIO(content)), MAX_BYTES)
    except (OSError, EOFError, zlib.error) as cause:
        raise GrammarError(f"{path}: cannot be read as a gzipped file: {cause}.") from None
    if decompressed is None:
        raise GrammarError(f"{path}: the file is too large: the limit is {MAX_BYTES // MEGABYTE:,} MB, unzipped.")
    return decompressed


def _read_sections(path: PathName, lines: list[str], first_line: int, word_ids: dict[str, int]) -> list[_Section]:
    """Read from after ``\\data\\`` to ``\\end\\``, adding the words to `ids`."""
    sections: list[_Section] = []
    order = 0
    for line_number, line in enumerate(lines, first_line):
        line = line.strip(" \t")
        if not line:
            continue
        if line == "\\end\\":
            return sections
        try:
            if header := _SECTION.fullmatch(line):
                if not order < int(header[1]) <= len(sections):
                    raise ValueError(f"{line} is out of order, or has no count after \\data\\")
                order = int(header[1])
            elif order:
                _add_entry(_FIELD.findall(line), order, sections[order - 1], word_ids)
            elif (count := _COUNT.fullmatch(line)) and int(count[1]) == len(sections) + 1:
                sections.append(_Section(int(count[2]), line_number))
                _check_size(sections)
            else:
                raise ValueError(f"expected 'ngram {len(sections) + 1}=COUNT' or '\\1-grams:'")
        except ValueError as cause:
            raise GrammarError(f"{format_location(path, line_number)}: {cause}.") from None
    raise GrammarError(
        f"{format_location(path, first_line + len(lines) - 1)}: the file ends before \\end\\. It is truncated."
    )


def _check_size(sections: list[_Section]) -> None:
    if len(sections) > MAX_ORDER:
        raise ValueError(f"the order is too high: the limit is {MAX_ORDER}")
    if sum(section.declared_count for section in sections) > MAX_NGRAMS:
        raise ValueError(f"the model is too large: the limit is {MAX_NGRAMS:,} n-grams. Prune it")


def _add_entry(fields: list[str], order: int, section: _Section, word_ids: dict[str, int]) -> None:
    if not order < len(fields) <= order + 2:
        raise ValueError(f"expected a log probability, {order} word(s) and perhaps a back-off weight")
    words = [_MARKERS.get(word, word) for word in fields[1 : order + 1]]
    if order == 1:
        word_ids.setdefault(words[0], len(word_ids))
    try:
        key = tuple([word_ids[word] for word in words])
    except KeyError as missing:
        raise ValueError(f"the word {missing} is not among the 1-grams") from None
    if key in section.entries:
        if UNKNOWN not in words:
            raise ValueError(f"'{' '.join(words)}' is listed twice")
        section.duplicate_count += 1  # <unk> beside <UNK>; neither is ever decoded, so the first is kept
        return
    if len(section.entries) > MAX_NGRAMS:
        raise ValueError(f"there are far more {order}-grams than are declared")
    log_probability = _parse_log10(fields[0], "log probability", LOG10_TOLERANCE)
    backoff = _parse_log10(fields[-1], "back-off weight", 100.0) if len(fields) == order + 2 else 0.0
    section.entries[key] = min(log_probability, 0.0), backoff


def _parse_log10(text: str, field_name: str, max_value: float) -> float:
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"expected a {field_name}, but '{text[:40]}' is not a number") from None
    if not value <= max_value:
        raise ValueError(f"{text[:40]} is impossible as a {field_name}")
    return value


def _build_ngram(words: list[str], sections: list[_Section]) -> Ngram:
    # pruning can remove histories
    for higher_order, lower_order in zip(sections[:0:-1], sections[-2::-1], strict=True):
        for key in higher_order.entries:
            lower_order.entries.setdefault(key[:-1], (math.nan, 0.0))
    model = Ngram.from_vocabulary(words)
    rows: dict[tuple[int, ...], int] = {(): ROOT}
    for section in sections:
        keys = sorted(section.entries)
        history = np.array([rows[key[:-1]] for key in keys], np.int64)
        word = np.array([key[-1] for key in keys], np.int64)
        log10_values = np.array([section.entries[key] for key in keys]).reshape(-1, 2)
        log_probability, backoff = (np.where(log10_values <= LOG10_ZERO, -np.inf, log10_values) * math.log(10)).T
        is_missing = np.isnan(log_probability)
        log_probability[is_missing] = model.score_words(history[is_missing], word[is_missing])[0]
        if section is sections[-1]:
            backoff[:] = 0.0  # some tools write back-off weights at the highest order, where they are unused
        rows = {key: row for row, key in enumerate(keys, len(model.word))}
        model = model.add_level(NgramLevel(history, word, log_probability, backoff))
    return model
