"""Pronunciations of Korean tokens for a decoding graph: each reading, with every form of its two edges."""

from collections.abc import Iterator, Sequence

from malgwi.text.korean.boundaries import predict_boundaries
from malgwi.text.korean.g2p import generate_surface_forms, syllables_to_phones
from malgwi.text.korean.hangul import Syllable, compose_syllable
from malgwi.text.korean.junctions import list_head_forms, list_tail_forms
from malgwi.text.korean.rules import IRREGULAR_STEMS, apply_glide_deletion, rewrite_exceptions
from malgwi.text.korean.verbalizer import verbalize_word
from malgwi.text.phones import CODA_PHONES, ONSET_PHONES, VOWEL_PHONES, Phones, Pronunciation

MAX_VARIANTS = 4  # per reading, before expansion by edge forms

_ONSET_BY_PHONE, _VOWEL_BY_PHONE, _CODA_BY_PHONE = (
    {phone: jamo for jamo, phone in names.items()} for names in (ONSET_PHONES, VOWEL_PHONES, CODA_PHONES)
)


def pronounce_token(word: str, attached: bool, boundaries: Sequence[str] | None = None) -> list[Pronunciation]:
    """Return all pronunciations of `word`, citation form first. `boundaries` come from Kiwi, for an all-Hangul word."""
    return pronounce_readings(verbalize_word(word), attached, boundaries)


def pronounce_readings(
    readings: Sequence[str], attached: bool, boundaries: Sequence[str] | None = None
) -> list[Pronunciation]:
    """Return all pronunciations of a token whose `readings` are in Hangul."""
    readings = [rewrite_exceptions(reading) for reading in readings]
    # The coda of these stems depends on the next token: 밟 ‿다 [밥따], 밟 ‿아 [발바].
    readings += [text[:-1] + IRREGULAR_STEMS[text[-1]] for text in readings if text[-1] in IRREGULAR_STEMS]
    max_count = MAX_VARIANTS if len(readings) == 1 else MAX_VARIANTS // 2
    pronunciations: list[Pronunciation] = []
    for reading in readings:
        for syllables in generate_surface_forms(
            reading, boundaries or predict_boundaries(reading), max_count, attached=attached
        ):
            first_syllable, last_syllable = syllables[0], syllables[-1]
            phones = syllables_to_phones([*syllables[:-1], Syllable(last_syllable.onset, last_syllable.vowel)])
            pronunciations += _expand_edge_forms(
                reading[0],
                first_syllable.vowel,
                phones[2 if first_syllable.onset else 1 :],
                last_syllable.coda,
                attached,
            )
    return list(dict.fromkeys(pronunciations))


def pronounce_entry(phones: Phones, attached: bool) -> list[Pronunciation]:
    """Expand `phones`, an entry of the user's lexicon, with the same edge forms as any other token."""
    onset, coda = _ONSET_BY_PHONE.get(phones[0], ""), _CODA_BY_PHONE.get(phones[-1], "")
    inner_phones = phones[bool(onset) : len(phones) - bool(coda)]
    if inner_phones and inner_phones[0] in _VOWEL_BY_PHONE:
        vowel = _VOWEL_BY_PHONE[inner_phones[0]]
        return list(
            _expand_edge_forms(
                compose_syllable(onset, vowel), apply_glide_deletion(onset, vowel), inner_phones[1:], coda, attached
            )
        )
    # Not a Korean syllable, so no rule applies: use the edge classes of 마, which are invariant.
    return [Pronunciation(phones, list_head_forms("마", "ㅏ", attached)[0][1], list_tail_forms("")[0][1])]


def _expand_edge_forms(
    first_syllable: str, vowel: str, inner_phones: Phones, coda: str, attached: bool
) -> Iterator[Pronunciation]:
    for head_phones, head in list_head_forms(first_syllable, vowel, attached):
        for tail_phones, tail in list_tail_forms(coda):
            yield Pronunciation(head_phones + inner_phones + tail_phones, head, tail)
