"""Runs the competitor search on the best path of a command."""

from collections.abc import Sequence

import numpy as np

from malgwi.acoustic.model import BACKGROUND, AcousticModel
from malgwi.confidence.features.competitors import ScoredEdit, score_edits
from malgwi.confidence.features.levels import Background
from malgwi.core.types import Floats, Ints
from malgwi.decoder.state_alignment import StateAlignment
from malgwi.decoder.surface_words import SurfaceWord
from malgwi.numerics.ragged import row_splits_to_row_ids
from malgwi.rescoring.competitor_search import CompetitorSearch
from malgwi.text.pronouncer import Pronouncer

WILDCARD_COST = 2.0  # log likelihood per frame below the best pdf; a correct word costs less, and a stretched one more


class CommandVerifier:
    """For one model of phones. Thread-safe."""

    def __init__(
        self, model: AcousticModel, pdf_to_state: Ints, pronouncer: Pronouncer, language_weight: float
    ) -> None:
        self._search = CompetitorSearch(model, pronouncer, language_weight)
        self._pdf_units = row_splits_to_row_ids(model.units.first_state)[pdf_to_state]
        self._starts_phone = (pdf_to_state == model.units.first_state[self._pdf_units]) & (self._pdf_units > BACKGROUND)

    def find_edits(
        self,
        words: Sequence[SurfaceWord],
        start: int,
        scores: Floats,
        alignment: StateAlignment,
        best_scores: Floats,
        background: Background,
    ) -> list[ScoredEdit]:
        """`scores` and `alignment` cover `words`, from the frame `start` on. The other arrays cover the utterance."""
        frames = slice(start, start + len(scores))
        pause_costs = np.where(background.mask, np.float32(0), np.float32(np.inf))
        for index, word in enumerate(words):
            if word.kind == "wildcard":  # the first pass cannot tell where its neighbors end
                pause_costs[words[max(index - 1, 0)].start : words[min(index + 1, len(words) - 1)].end] = WILDCARD_COST
        phone_starts = np.flatnonzero(self._starts_phone[alignment.pdf] & (alignment.frames_in_state == 0))
        units = self._pdf_units[alignment.pdf[phone_starts]].tolist()
        if not (verified_words := [word for word in words if word.kind != "wildcard"]):
            return []
        bounds = phone_starts.searchsorted([(word.start - start, word.end - start) for word in verified_words])
        pronunciations = [tuple(units[first:last]) for first, last in bounds.tolist()]
        verification = self._search.verify_words(pronunciations, scores, best_scores[frames], pause_costs[frames])
        edits = score_edits(verification, verified_words, background.levels, start)
        for wildcard in (word for word in words if word.kind == "wildcard"):
            edits = [edit for edit in edits if not _is_free_speech(edit, wildcard)]
        return edits


def _is_free_speech(edit: ScoredEdit, wildcard: SurfaceWord) -> bool:
    """Whether `edit` is an insertion that touches `wildcard`, or lies mostly inside it."""
    overlap = min(edit.end, wildcard.end) - max(edit.start, wildcard.start)
    return 2 * overlap > edit.end - edit.start if edit.replaced_words else overlap >= 0
