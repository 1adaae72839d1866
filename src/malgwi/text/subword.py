"""Subword tokenization for open-vocabulary Korean, and the phonetic transcription that ``malgwi pronounce`` prints."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from malgwi.text.context import select_sequences
from malgwi.text.english.context import classify_word, list_contextual_readings
from malgwi.text.english.words import pronounce_variants, pronounce_words
from malgwi.text.korean.kiwi import Morpheme, analyze_morphemes, is_kiwi_installed
from malgwi.text.korean.sentences import list_sentence_pronunciations
from malgwi.text.korean.verbalizer import split_atomic_units, verbalize_word
from malgwi.text.normalization import split_words
from malgwi.text.phones import Phones
from malgwi.text.pronouncer import make_pronunciation_error
from malgwi.text.tokens import ATTACH_PREFIX

MAX_LINE_PRONUNCIATIONS = 200  # their number is exponential in the word count

_KOREAN_SCRIPT = re.compile("[가-힣ㄱ-ㅣ]")


class PhoneticTranscription(NamedTuple):
    surface_form: str  # in Hangul; empty for English
    phones: Phones


def split_syllables(text: str) -> list[str]:
    """Split `text` into syllable tokens, keeping together spans verbalized as a unit: ``불 3개를`` gives ``불 3개
    ‿를``.
    """
    return [token for word in split_words(text) for token in _mark_attached(split_atomic_units(word))]


def split_morphemes(texts: Iterable[str]) -> list[list[str]]:
    """Split each text at the morpheme boundaries that are also syllable boundaries: ``했어요`` gives ``했 ‿어요``."""
    sentences = (split_words(text) for text in texts)
    return [list(chain(*map(segment_word, words, analyze_morphemes(words), strict=True))) for words in sentences]


def segment_word(word: str, morphemes: Sequence[Morpheme]) -> list[str]:
    starts = {morpheme.start for morpheme in morphemes if not "ᆨ" <= morpheme.form[0] <= "ᇂ"}  # not a lone coda
    unit_ends = set(accumulate(map(len, split_atomic_units(word))))
    return _mark_attached([word[start:end] for start, end in pairwise(sorted({0, len(word)} | (starts & unit_ends)))])


def _mark_attached(subwords: list[str]) -> list[str]:
    return subwords[:1] + [ATTACH_PREFIX + subword for subword in subwords[1:]]


def uses_kiwi(line: str, *, morphemes: bool = True, language: str | None = None) -> bool:
    """Whether `transcribe_line` uses Kiwi for `line`."""
    return morphemes and _is_korean(split_words(line), language) and is_kiwi_installed()


def transcribe_line(line: str, *, morphemes: bool = True) -> PhoneticTranscription:
    """Return the most likely pronunciation of `line` without pauses: Korean if it contains any Hangul, else English."""
    return list_transcriptions(line, morphemes=morphemes, max_count=1)[0]


def list_transcriptions(
    line: str, *, morphemes: bool = True, language: str | None = None, max_count: int = MAX_LINE_PRONUNCIATIONS
) -> list[PhoneticTranscription]:
    """Return up to `max_count` distinct pronunciations of `line`. The first is that of `transcribe_line`.

    `language` is ``en`` or ``ko``; if None, the script of `line` determines it.
    """
    words = split_words(line)
    if _is_korean(words, language):
        if failed_words := [word for word in words if not verbalize_word(word)]:
            raise make_pronunciation_error(failed_words, "ko")
        use_morphemes = uses_kiwi(line, morphemes=morphemes, language=language)
        forms = list_sentence_pronunciations(words, use_morphemes=use_morphemes, max_count=max_count)
        return [PhoneticTranscription(*form) for form in forms]
    pronunciations = pronounce_words(words)
    if failed_words := [word for word, variants in zip(words, pronunciations, strict=True) if not variants]:
        raise make_pronunciation_error(failed_words, "en")
    contextual = [pronounce_variants(list_contextual_readings(word)) for word in words]
    sequences = select_sequences(pronunciations, contextual, [classify_word(word) for word in words], max_count)
    unique_phones = dict.fromkeys(tuple(chain.from_iterable(sequence)) for sequence in sequences)
    return [PhoneticTranscription("", phones) for phones in unique_phones]


def _is_korean(words: Sequence[str], language: str | None) -> bool:
    return bool(words) and language == "ko" if language else any(map(_KOREAN_SCRIPT.search, words))
