"""Compares a hypothesis with its reference: word and character edit distances, and slot correctness."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from malgwi.text.normalization import fold_case

type Words = tuple[str, ...]
type WordAlignment = list[tuple[str, str]]  # (reference, hypothesis); "" for an insertion or deletion

SPOKEN_PUNCTUATION = "%#&@"  # punctuation in Unicode, but pronounced
NUMBER_START = re.compile(r"[-.][0-9]")


@dataclass(frozen=True)
class EditCounts:
    """Edit operations over `total` reference tokens. Counts of separate recordings can be added."""

    total: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    def __add__(self, other: EditCounts) -> EditCounts:
        return EditCounts(
            self.total + other.total,
            self.substitutions + other.substitutions,
            self.deletions + other.deletions,
            self.insertions + other.insertions,
        )

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        return self.errors / self.total if self.total else None


def normalize_words(text: str) -> Words:
    """Return the case-folded words of `text` without surrounding punctuation."""
    return tuple(
        word for token in unicodedata.normalize("NFC", fold_case(text)).split() if (word := _strip_punctuation(token))
    )


def _strip_punctuation(token: str) -> str:
    punctuation = "".join(
        character
        for character in token
        if unicodedata.category(character)[0] == "P" and character not in SPOKEN_PUNCTUATION
    )
    return token.rstrip(punctuation) if NUMBER_START.match(token) else token.strip(punctuation)


def align_words(reference: Words, hypothesis: Words) -> WordAlignment:
    """Return the Levenshtein alignment of `hypothesis` to `reference`."""
    if reference == hypothesis:
        return [(word, word) for word in reference]
    import kaldialign

    return list(kaldialign.align(reference, hypothesis, ""))


def count_word_edits(alignment: WordAlignment) -> EditCounts:
    insertions = sum(not reference for reference, _ in alignment)
    deletions = sum(not hypothesis for _, hypothesis in alignment)
    errors = sum(reference != hypothesis for reference, hypothesis in alignment)
    return EditCounts(len(alignment) - insertions, errors - insertions - deletions, deletions, insertions)


def count_character_edits(reference: Words, hypothesis: Words) -> EditCounts:
    """Count character edits, ignoring spaces. A composed Hangul syllable is one character."""
    reference_text, hypothesis_text = "".join(reference), "".join(hypothesis)
    if reference_text == hypothesis_text:
        return EditCounts(len(reference_text))
    import kaldialign

    counts = kaldialign.edit_distance(reference_text, hypothesis_text)
    return EditCounts(len(reference_text), counts["sub"], counts["del"], counts["ins"])


def compare_slots(
    reference: Mapping[str, Any], hypothesis: Mapping[str, Any], values: Mapping[str, Any] | None = None
) -> dict[str, bool]:
    """Return whether each slot filled on either side is correct, by its words or by its value (50000 for 오만)."""
    pairs = {
        name: (_normalize_slot_value(reference.get(name)), _normalize_slot_value(hypothesis.get(name)))
        for name in {**reference, **hypothesis}
    }
    return {
        name: reference_words == hypothesis_words
        or (bool(reference_words) and reference_words == _normalize_slot_value((values or {}).get(name)))
        for name, (reference_words, hypothesis_words) in pairs.items()
        if reference_words or hypothesis_words
    }


def _normalize_slot_value(value: object) -> Sequence[Words]:
    """Return the normalized words of each item. A repeated slot holds a list; a list of one equals its item."""
    items = value if isinstance(value, list | tuple) else [value]
    return [words for item in items if item is not None and (words := normalize_words(str(item)))]
