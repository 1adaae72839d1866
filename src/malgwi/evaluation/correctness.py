"""The definition of a correct result, for evaluation, calibration and confidence training."""

from collections.abc import Mapping
from typing import Literal

from malgwi.grammar import SemanticParse
from malgwi.recognition.result import Alternative
from malgwi.text.edit_distance import normalize_words

# "exact" compares the strings, "words" ignores case and punctuation, and "characters" also ignores spacing
type TextComparison = Literal["exact", "words", "characters"]


def is_correct_result(
    reference: str,
    hypothesis: str,
    *,
    comparison: TextComparison = "words",
    is_semantic_match: bool = False,
    slot_matches: Mapping[str, bool] | None = None,
) -> bool:
    """Whether the text `hypothesis` is a correct result for the text `reference`.

    `slot_matches` is from `compare_slots`, for a recording with reference slots; if given, it alone decides. Otherwise
    the texts must be equal under `comparison`, or have the same semantics (`is_semantic_match`).
    """
    if slot_matches is not None:
        return all(slot_matches.values())
    if is_semantic_match or reference == hypothesis:
        return True
    if comparison == "exact":
        return False
    separator = " " if comparison == "words" else ""
    return separator.join(normalize_words(reference)) == separator.join(normalize_words(hypothesis))


def has_same_semantics(
    reference: SemanticParse, hypothesis: Alternative, *, compare_by: Literal["values", "slots"] = "values"
) -> bool:
    """Whether the intents are equal, and so are the slots' values or, with `compare_by="slots"`, their words."""
    return reference.intent == hypothesis.intent and (
        reference.values == hypothesis.values if compare_by == "values" else reference.slots == hypothesis.slots
    )
