"""Confidence features from the edits that the competitor search found. Each is 0 where no edit was found."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from malgwi.confidence.features.levels import BACKGROUND_DB
from malgwi.core.types import Floats
from malgwi.decoder.surface_words import SurfaceWord
from malgwi.rescoring.competitor_search import Edit, Verification

LLR_SCALE = 3.0  # graph weight units; features are linear below this LLR, and logarithmic above
MIN_CONTEXT_COST = 0.3  # added to the context's GOP cost
MIN_EDIT_COST = 2.5  # added to the cost that an edit could explain
FOREGROUND_DB = -6.0  # relative to the speaker; between this and BACKGROUND_DB an insertion counts in part


class ScoredEdit(NamedTuple):
    replaced_words: list[SurfaceWord]  # without skip words; empty for an insertion
    affected_words: Sequence[SurfaceWord]  # those, or the neighbors of an insertion
    competitors: tuple[str, ...] | None  # None for the phone loop
    start: int  # frames
    end: int
    llr: float
    relative_llr: float
    features: dict[str, float]


def compute_relative_llr(edit: Edit) -> float:
    """Competitors gain on any speech that the model fits poorly, so the LLR is divided by the cost of its context."""
    return math.asinh(max(edit.llr, 0.0) / LLR_SCALE / (MIN_CONTEXT_COST + edit.context_gop_cost))


def score_edits(
    verification: Verification, words: Sequence[SurfaceWord], levels: Floats, first_frame: int
) -> list[ScoredEdit]:
    """`words` were verified from `first_frame` on. `levels` are relative to the speaker, in dB.

    To replace only skip words is to insert, and to delete one is no edit.
    """
    scored = []
    for lexicon, edits in verification._asdict().items():
        for edit in edits:
            position, end_position = edit.position, edit.position + edit.word_count
            replaced = [word for word in words[position:end_position] if word.kind != "skip"]
            start, end = first_frame + edit.start, first_frame + edit.end
            if lexicon == "deletions":
                if not replaced:
                    continue
                start, end = replaced[0].start, replaced[0].end
            features = _compute_edit_features(lexicon, edit, not replaced, float(levels[start:end].max()))
            affected = replaced or words[max(position - 1, 0) : end_position + 1]
            competitors = None if lexicon == "phone_loop" else edit.words
            scored.append(
                ScoredEdit(replaced, affected, competitors, start, end, edit.llr, compute_relative_llr(edit), features)
            )
    return scored


def _compute_edit_features(lexicon: str, edit: Edit, is_insertion: bool, level_db: float) -> dict[str, float]:
    """`lexicon` is a field of Verification."""
    llr = 1 + math.asinh(edit.llr / LLR_SCALE)  # 1 where the edit ties with the hypothesis
    relative_llr, gain = compute_relative_llr(edit), max(edit.llr, 0.0)
    explained_fraction = gain / (gain + edit.gop_cost + MIN_EDIT_COST)  # near 1, the competitors are what was said
    match lexicon:
        case "general" if is_insertion:
            foreground_weight = min(max((level_db - BACKGROUND_DB) / (FOREGROUND_DB - BACKGROUND_DB), 0.0), 1.0)
            return {
                "insertion_llr": llr,
                "insertion_relative_llr": relative_llr,
                "insertion_explained_fraction": explained_fraction,
                "foreground_insertion_llr": foreground_weight * relative_llr,
            }
        case "general":
            return {
                "substitution_llr": llr,
                "substitution_relative_llr": relative_llr,
                "substitution_explained_fraction": explained_fraction,
            }
        case "critical":
            name = "critical_insertion_llr" if is_insertion else "critical_substitution_llr"
            return {name: relative_llr, "critical_explained_fraction": explained_fraction}
        case "phone_loop":
            return {"phone_loop_llr": relative_llr, "phone_loop_explained_fraction": explained_fraction}
    return {"deletion_llr": llr, "deletion_relative_llr": relative_llr}


def pool_edit_features(edits: Iterable[ScoredEdit]) -> dict[str, float]:
    """The maximum of each feature."""
    pooled: dict[str, float] = {}
    for edit in edits:
        for name, value in edit.features.items():
            pooled[name] = max(pooled.get(name, 0.0), value)
    return pooled
