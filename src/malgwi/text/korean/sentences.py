"""The pronunciations of a Korean sentence, with the rules applied across word boundaries."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest

from malgwi.text.context import Variant, select_sequences
from malgwi.text.korean.boundaries import list_possible_boundaries, predict_boundaries, predict_word_boundary
from malgwi.text.korean.context import classify_word, list_contextual_readings
from malgwi.text.korean.counters import COUNTER
from malgwi.text.korean.g2p import generate_surface_forms, syllables_to_phones
from malgwi.text.korean.hangul import HANGUL, Syllable, compose_syllable, decompose_syllable
from malgwi.text.korean.kiwi import Morpheme, analyze_morphemes
from malgwi.text.korean.morphemes import derive_boundaries, has_prospective_ending
from malgwi.text.korean.rules import NEUTRALIZED_CODAS, Boundary, rewrite_exceptions
from malgwi.text.korean.verbalizer import verbalize_word
from malgwi.text.phones import Phones

# A counter, alone or followed by a particle; excludes the 개 of 개발자.
_COUNTER_WORD = re.compile(f"(?:{COUNTER.pattern})(?:[은는이가을를에의도만와과로으씩쯤째간밖부까짜입예요반].*)?")
_MIN_SURFACE_FORMS = 4  # per reading of the sentence


def pronounce_sentence(words: Sequence[str], *, use_morphemes: bool) -> tuple[str, Phones]:
    """Return the surface form in Hangul, spaced like `words`, and its phones. Every word must have a reading."""
    return list_sentence_pronunciations(words, use_morphemes=use_morphemes, max_count=1)[0]


def list_sentence_pronunciations(
    words: Sequence[str], *, use_morphemes: bool, max_count: int
) -> list[tuple[str, Phones]]:
    """Return up to `max_count` (surface form, phones) pairs: each reading's standard form, then its variants."""
    analyses: list[list[Morpheme]] = analyze_morphemes(words) if use_morphemes else [[] for _ in words]
    sequences = _verbalize_words(words, max_count)
    form_count = min(max_count, max(_MIN_SURFACE_FORMS, max_count // len(sequences)))
    forms = [_pronounce_readings(words, readings, analyses, form_count) for readings in sequences]
    unique_forms: dict[Phones, str] = {}
    for surface_form, phones in filter(None, chain.from_iterable(zip_longest(*forms))):
        unique_forms.setdefault(phones, surface_form)
    return [(surface_form, phones) for phones, surface_form in unique_forms.items()][:max_count]


def _pronounce_readings(
    words: Sequence[str], readings: Sequence[str], analyses: Sequence[list[Morpheme]], max_count: int
) -> list[tuple[str, Phones]]:
    readings = [rewrite_exceptions(reading) for reading in readings]
    boundaries: list[str] = []
    for index, (word, reading) in enumerate(zip(words, readings, strict=True)):
        if index:
            boundaries.append(
                _list_word_boundaries(readings[index - 1], reading, has_prospective_ending(analyses[index - 1]))
            )
        is_analyzed = analyses[index] and HANGUL.fullmatch(word)
        boundaries += derive_boundaries(reading, analyses[index]) if is_analyzed else predict_boundaries(reading)
    forms = []
    for *syllables, last_syllable in generate_surface_forms("".join(readings), boundaries, max_count):
        syllables.append(Syllable(last_syllable.onset, last_syllable.vowel, NEUTRALIZED_CODAS[last_syllable.coda]))
        characters = (compose_syllable(*syllable) for syllable in syllables)
        surface_form = " ".join("".join(next(characters) for _ in reading) for reading in readings)
        forms.append((surface_form, syllables_to_phones(syllables)))
    return forms


def _list_word_boundaries(left_word: str, right_word: str, after_prospective: bool) -> str:
    """Return the boundary types between two words that a search accepts, most likely first."""
    boundary = predict_word_boundary(left_word, right_word)
    if after_prospective and boundary != Boundary.N_INSERTION:
        boundary = Boundary.TENSING
    return boundary + list_possible_boundaries(decompose_syllable(left_word[-1]).coda, right_word[0], attached=False)


def _verbalize_words(words: Sequence[str], max_count: int) -> list[tuple[str, ...]]:
    """Return up to `max_count` sequences of one reading per word.

    A number is verbalized together with a counter in the next word.
    """
    contextual = [list_contextual_readings(word) for word in words]
    for index, (number, counter) in enumerate(pairwise(words)):
        if number[-1].isdecimal() and _COUNTER_WORD.fullmatch(counter) and HANGUL.fullmatch(counter):
            for rank, reading in enumerate(verbalize_word(number + counter)):
                agreement = f"counter {index} {rank}"
                contextual[index].append(Variant(reading[: -len(counter)], right=agreement, provides=agreement))
                contextual[index + 1].append(Variant(reading[-len(counter) :], left=agreement, provides=agreement))
    context_free = [verbalize_word(word) for word in words]
    return select_sequences(context_free, contextual, [classify_word(word) for word in words], max_count)
