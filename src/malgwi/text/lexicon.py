"""Reads pronunciation lexicons in CMUdict, Kaldi and HTK formats: a word, then its phones, one entry per line."""

import re
from collections.abc import Collection

from malgwi.core.errors import PronunciationError, format_location
from malgwi.core.files import MEGABYTE, read_text, unquote_cell
from malgwi.core.types import PathName
from malgwi.text.phones import ENGLISH_PHONES, Phones

MAX_BYTES = 64 * MEGABYTE  # CMUdict is 4 MB
MAX_PRONUNCIATIONS = 100  # per word
MAX_PHONES = 1_000  # per pronunciation

type Lexicon = dict[str, list[Phones]]
type _LexiconEntry = tuple[int, str, Phones]  # line number, word, raw phones

_COMMENT = re.compile(r"^\s*;;;.*|(?:^|\s)#+(?:\s.*|$)")
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")
_COMMA_BEFORE_PHONE = re.compile(r"\w[,;][A-Za-z]{1,3}\d?$")
_PROBABILITY = re.compile(r"[01]|\d*\.\d+|\d*\.?\d+[eE][-+]?\d+")  # the second column of Kaldi's lexiconp.txt
_HTK_OUTPUT = re.compile(r"\[.*\]")  # HTK's output symbol for the word
_SILENCE_PHONES = ("sp", "sil")  # terminate HTK entries
_NONSPEECH_PHONE = re.compile(r"sil|sp|spn|nsn|\+.+\+", re.IGNORECASE)


def read_lexicon(path: PathName, phones: Collection[str] | None = None) -> Lexicon:
    """Return each word's pronunciations, in file order. If `phones` is not None, any other phone is an error.

    ARPAbet may have stress digits and any letter case; other phone sets are used verbatim.
    """
    entries = _read_entries(path)
    if not entries:
        raise PronunciationError(f"{path}: the lexicon has no entries. Write a word and its phones on each line.")
    used_phones = {phone for _, _, pronunciation in entries for phone in pronunciation}
    if phones is None:
        _check_arpabet_symbols(path, entries)
        phones = (
            ENGLISH_PHONES if all(_normalize_arpabet(phone) in ENGLISH_PHONES for phone in used_phones) else used_phones
        )
    normalized_phones = {phone: phone if phone in phones else _normalize_arpabet(phone) for phone in used_phones}
    lexicon: Lexicon = {}
    for line_number, word, raw_phones in entries:
        if unknown_phones := [phone for phone in raw_phones if normalized_phones[phone] not in phones]:
            raise PronunciationError(
                f'{format_location(path, line_number)}: "{word}" has the phone "{unknown_phones[0]}", '
                f"which the model lacks. Its phones are: {' '.join(phones)}."
            )
        pronunciation = tuple(normalized_phones[phone] for phone in raw_phones)
        if pronunciation not in lexicon.setdefault(word, []):
            lexicon[word].append(pronunciation)
        if len(lexicon[word]) > MAX_PRONUNCIATIONS:
            raise PronunciationError(
                f'{format_location(path, line_number)}: "{word}" has over {MAX_PRONUNCIATIONS} pronunciations.'
            )
    return lexicon


def _normalize_arpabet(phone: str) -> str:
    return re.sub("(?<=^[AEIOU].)[012]$", "", phone.upper())


def _check_arpabet_symbols(path: PathName, entries: list[_LexiconEntry]) -> None:
    """In a mostly ARPAbet lexicon, reject titles and remarks that would otherwise be parsed as a new phone set."""
    raw_phones = [phone for _, _, pronunciation in entries for phone in pronunciation]
    arpabet = {phone for phone in set(raw_phones) if phone.isupper() and _normalize_arpabet(phone) in ENGLISH_PHONES}
    if 2 * sum(phone in arpabet for phone in raw_phones) < len(raw_phones):
        return
    for line_number, word, pronunciation in entries:
        if invalid_phones := [phone for phone in pronunciation if not re.fullmatch(r"[A-Za-z]{1,3}\d?(_\w+)?", phone)]:
            raise PronunciationError(
                f'{format_location(path, line_number)}: "{invalid_phones[0]}" in the entry for "{word}" '
                "is not a phone like the others. Remove it, or start a comment with # and a space."
            )


def _read_entries(path: PathName) -> list[_LexiconEntry]:
    entries = []
    for line_number, raw_line in enumerate(
        read_text(path, PronunciationError, max_bytes=MAX_BYTES).split("\n"), start=1
    ):
        cells = "\t".join(map(unquote_cell, raw_line.split("\t"))) if '"' in raw_line else raw_line
        line = _COMMENT.sub("", cells).strip()
        if not line:
            continue
        word, *phones = line.split()
        if len(phones) > MAX_PHONES:
            raise PronunciationError(
                f"{format_location(path, line_number)}: an entry may have at most {MAX_PHONES:,} phones."
            )
        phrase = line.partition("\t")[0].strip()
        if line.count("\t") == 1 and len(phones) > 1 and not all(map(_PROBABILITY.fullmatch, phrase.split()[1:])):
            raise PronunciationError(
                f'{format_location(path, line_number)}: "{phrase}" is several words. Give each its own line.'
            )
        if _COMMA_BEFORE_PHONE.search(word):
            raise PronunciationError(
                f"{format_location(path, line_number)}: put a space or a tab between the word and its phones."
            )
        if len(phones) > 1 and _HTK_OUTPUT.fullmatch(phones[0]):
            del phones[0]
        while len(phones) > 1 and _PROBABILITY.fullmatch(phones[0]):
            del phones[0]
        if not phones:
            raise PronunciationError(
                f'{format_location(path, line_number)}: "{word}" has no phones. '
                "Write them after the word, with spaces between."
            )
        if all(map(_NONSPEECH_PHONE.fullmatch, phones)):
            continue  # models define their own silence and noise units
        if phones[-1] in _SILENCE_PHONES:  # optional silence already follows every word
            del phones[-1]
        entries.append((line_number, _VARIANT_NUMBER.sub("", word), tuple(phones)))
    return entries
