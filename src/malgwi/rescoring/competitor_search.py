"""Competitor search: whether other words explain the audio better than a part of the best hypothesis does.

A grammar search must return a sentence of the grammar, so it hides whatever else was said. This decodes the same frame
scores again, allowing any word of the hypothesis to be deleted or replaced, and other words to be inserted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.model import BACKGROUND, AcousticModel
from malgwi.core.types import Bools, Doubles, Floats
from malgwi.rescoring.competitor_trie import NO_WORD, StateTrie, UnitSequence, WordExpander, build_trie
from malgwi.rescoring.edit_search import Edits, ForcedAlignment, align_hypothesis, search_edits
from malgwi.rescoring.word_lists import load_word_list
from malgwi.text.pronouncer import Pronouncer

# Costs, beams and LLRs are in graph weight units: frame scores divided by the language weight.
WORD_COST, PHONE_COST = 3.0, 2.0
ZIPF_SCALE, ZIPF_OFFSET = 0.4, 50  # the word of rank r costs ZIPF_SCALE * log(1 + r / ZIPF_OFFSET) more
WORD_BEAM, PHONE_BEAM = 6.5, 5.0
MIN_LLR = -3.5  # an edit that scores lower is not reported
STATE_COST = 0.7  # log likelihood; the usual ratio of a self-loop to a transition
SPEECH_MARGIN = 2.0  # log likelihood by which the best pdf exceeds silence on a frame of speech
PRIOR_FRAMES, PRIOR_GOP_COST = 20, 1.5  # for the context of an edit that leaves little else


class Edit(NamedTuple):
    """Competitors in place of `word_count` words of the hypothesis, from `position` on. 0 words is an insertion."""

    position: int
    word_count: int
    words: tuple[str, ...]  # empty for a deletion; phones for the phone loop
    start: int  # frames
    end: int
    llr: float  # against the hypothesis
    gop_cost: float  # by which the competitors score below the best pdfs of their frames, in total
    context_gop_cost: float  # the same for the rest of the utterance, as a log likelihood per frame of speech


class Verification(NamedTuple):
    """For each lexicon, the edits that score better than every edit of a part of their words."""

    general: list[Edit]  # frequent words
    critical: list[Edit]  # negations, numbers and units, at a lower cost
    phone_loop: list[Edit]
    deletions: list[Edit]


class _Lexicon(NamedTuple):
    trie: StateTrie
    words: list[str]
    word_ids: dict[UnitSequence, int]
    beam: float


class CompetitorSearch:
    """For one model of phones. Thread-safe."""

    def __init__(self, model: AcousticModel, pronouncer: Pronouncer, language_weight: float) -> None:
        self._units, self._pronouncer, self._weight = model.units, pronouncer, float(language_weight)
        self._expander = WordExpander(model, marks_word_position=pronouncer.language != "ko")
        critical = load_word_list("critical", pronouncer.language)
        general = [*critical, *load_word_list("frequent", pronouncer.language)]
        phones = range(BACKGROUND + 1, len(model.units.names))
        phone_states = [self._expander.expand_any_context((unit,)) for unit in phones]
        phone_trie = build_trie(phone_states, np.full(len(phones), PHONE_COST * self._weight, np.float32))
        self._lexicons = (
            self._compile_words(general, ZIPF_SCALE),
            self._compile_words(critical, 0.0),
            _Lexicon(phone_trie, list(model.units.names[phones.start :]), {}, PHONE_BEAM),
        )

    def verify_words(
        self, words: Sequence[UnitSequence], scores: Floats, best: Floats, pause_costs: Floats
    ) -> Verification:
        """`words` are the units of the hypothesis, `scores` is (frames, pdfs), and `best` its maximum for each frame.

        A pause scores as silence, or `pause_costs` below `best`, whichever is higher. Where that cost is 0, no
        competitor gains; it is infinite for ordinary frames.
        """
        silence = scores[:, : self._units.background_pdf].max(axis=1)
        states = [self._expander.expand_word(units) for units in words]
        alignment = align_hypothesis(states, scores, np.maximum(best - pause_costs, silence), STATE_COST)
        costs = _GopCosts(alignment, best, (best - silence > SPEECH_MARGIN) & np.isinf(pause_costs), self._weight)
        edits_by_lexicon = []
        for trie, names, word_ids, beam in self._lexicons:
            homophone_ids = np.array([word_ids.get(units, NO_WORD) for units in words], np.int32)
            edits = search_edits(trie, alignment, homophone_ids, scores, beam * self._weight)
            edits_by_lexicon.append(self._list_edits(edits, names, costs))
        llrs, frames = alignment.score_deletions()
        deletions = [
            costs.build_edit(position, 1, (), frame, frame, llr)
            for position, (llr, frame) in enumerate(zip(llrs.tolist(), frames.tolist(), strict=True))
            if llr > MIN_LLR * self._weight
        ]
        general, critical, phone_loop = edits_by_lexicon
        return Verification(general, critical, phone_loop, deletions)

    def _compile_words(self, words: Sequence[str], zipf_scale: float) -> _Lexicon:
        """Of homophones, the first is kept. Words that the model cannot pronounce are left out."""
        words, ranks = list(dict.fromkeys(words)), dict[UnitSequence, int]()
        for rank, pronunciations in enumerate(self._pronouncer.try_pronounce_all(words)):
            for pronunciation in pronunciations:
                ranks.setdefault(tuple(map(self._units.index.__getitem__, pronunciation.phones)), rank)
        costs = self._weight * (WORD_COST + zipf_scale * np.log1p(np.array([*ranks.values()]) / ZIPF_OFFSET))
        trie = build_trie([*map(self._expander.expand_word, ranks)], costs.astype(np.float32))
        word_ids = {units: word_id for word_id, units in enumerate(ranks)}
        return _Lexicon(trie, [words[rank] for rank in ranks.values()], word_ids, WORD_BEAM)

    def _list_edits(self, edits: Edits, names: Sequence[str], costs: _GopCosts) -> list[Edit]:
        llrs, listed = edits.best["llr"].tolist(), []
        for position, span in np.argwhere(edits.best["llr"] > MIN_LLR * self._weight).tolist():
            llr = llrs[position][span]
            parts = (llrs[position + skip][size] for size in range(span) for skip in range(span - size + 1))
            if llr > max(parts, default=-math.inf):
                word_ids, start, end = edits.trace_words(position, span)
                listed.append(costs.build_edit(position, span, tuple(names[i] for i in word_ids), start, end, llr))
        return listed


class _GopCosts:
    """Splits the cost of a path, relative to the best pdf of each frame, between an edit and its context."""

    def __init__(self, alignment: ForcedAlignment, best: Floats, is_speech: Bools, language_weight: float) -> None:
        self._alignment, self._weight = alignment, language_weight
        self._best_sums: Doubles = np.concatenate([[0.0], best.cumsum(dtype=np.float64)])
        self._speech_counts = np.concatenate([[0], is_speech.cumsum()])

    def build_edit(self, position: int, span: int, words: tuple[str, ...], start: int, end: int, llr: float) -> Edit:
        alignment, total, edit_best = (
            self._alignment,
            self._best_sums.item(-1),
            self._best_sums.item(end) - self._best_sums.item(start),
        )
        context_score = alignment.forward.item(start, position) + alignment.backward.item(end, position + span)
        context_cost = max(0.0, total - edit_best - context_score)
        context_frames = self._speech_counts.item(-1) - self._speech_counts.item(end) + self._speech_counts.item(start)
        gop_cost = max(0.0, edit_best - (alignment.score + llr - context_score))
        context_gop_cost = (context_cost + PRIOR_FRAMES * PRIOR_GOP_COST) / (context_frames + PRIOR_FRAMES)
        return Edit(position, span, words, start, end, llr / self._weight, gop_cost / self._weight, context_gop_cost)
