"""N-best posteriors of the best hypothesis and of each of its slots."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from malgwi.confidence.classes import CORRECT, MISRECOGNIZED, ClassPosteriors
from malgwi.decoder.nbest import Hypothesis
from malgwi.decoder.surface_words import SurfaceWord
from malgwi.grammar import SemanticParse
from malgwi.graph.word_graph import GARBAGE
from malgwi.text.tokens import ATTACH_PREFIX, join_tokens

POSTERIOR_NBEST_SIZE = 8  # hypotheses over which a command's posterior is normalized, whatever `nbest` is
PRUNED_WEIGHT = 0.001  # total weight of the pruned hypotheses, relative to the best one


class NbestPosterior(NamedTuple):
    """The posterior of a result or a slot within the n-best list."""

    posterior: float
    margin: float  # score gap to the best hypothesis that disagrees
    key_word_indices: Sequence[int]  # the words that carry its semantics


def is_equivalent(first: Hypothesis, other: Hypothesis, has_slots: bool) -> bool:
    """In a grammar with slots, other words for the same intent and values are the same result."""
    return other is first or (has_slots and first.has_same_meaning(other))


def compute_nbest_posteriors(
    nbest: list[Hypothesis], surface_words: list[SurfaceWord], tokens: Sequence[str], has_slots: bool
) -> list[NbestPosterior]:
    """The posterior of the first hypothesis as a whole, then of each of its slots. No word may be a skip word."""
    best, competitors = nbest[0], nbest[:POSTERIOR_NBEST_SIZE]
    all_words = range(sum(word.text != GARBAGE for word in surface_words))
    slot_words = _find_slot_words(best.parse, surface_words, tokens) if best.parse.slots else {}
    key_word_indices = sorted({word for word_indices in slot_words.values() for word in word_indices})
    if key_word_indices:
        key_word_indices = sorted({*key_word_indices, *_find_intent_words(best, competitors, surface_words)})
    posteriors = [
        _compute_nbest_posterior(
            competitors, [is_equivalent(best, other, has_slots) for other in competitors], key_word_indices or all_words
        )
    ]
    for name, value in best.parse.values.items():
        agreement_mask = [other.parse.values.get(name) == value for other in competitors]
        posteriors.append(_compute_nbest_posterior(competitors, agreement_mask, sorted(slot_words[name]) or all_words))
    return posteriors


def compute_nbest_confidences(
    nbest: list[Hypothesis], best_posteriors: ClassPosteriors, has_slots: bool
) -> list[float]:
    """Distribute the best hypothesis's probability of MISRECOGNIZED over its competitors, each capped at the best one's
    confidence.
    """
    first = nbest[0]
    competitors = [
        (hypothesis, _compute_relative_weight(hypothesis, first))
        for hypothesis in nbest
        if not is_equivalent(first, hypothesis, has_slots)
    ]
    scale = best_posteriors[MISRECOGNIZED] / (PRUNED_WEIGHT + sum(weight for _, weight in competitors))
    return [
        best_posteriors[CORRECT]
        if is_equivalent(first, hypothesis, has_slots)
        else min(
            best_posteriors[CORRECT],
            scale * sum(weight for other, weight in competitors if is_equivalent(hypothesis, other, has_slots)),
        )
        for hypothesis in nbest
    ]


def _compute_relative_weight(hypothesis: Hypothesis, first: Hypothesis) -> float:
    return math.exp(min(0.0, first.path.relative_cost - hypothesis.path.relative_cost))


def _compute_nbest_posterior(
    competitors: list[Hypothesis], agreement_mask: list[bool], key_word_indices: Sequence[int]
) -> NbestPosterior:
    weights = [_compute_relative_weight(hypothesis, competitors[0]) for hypothesis in competitors]
    posterior = sum(weight for weight, agrees in zip(weights, agreement_mask, strict=True) if agrees) / sum(weights)
    score_gaps = (
        hypothesis.path.relative_cost
        for hypothesis, agrees in zip(competitors, agreement_mask, strict=True)
        if not agrees
    )
    return NbestPosterior(
        posterior, min(score_gaps, default=math.inf) - competitors[0].path.relative_cost, key_word_indices
    )


def _find_intent_words(best: Hypothesis, nbest: list[Hypothesis], surface_words: list[SurfaceWord]) -> set[int]:
    """Indices of the words that the closest hypothesis with another intent lacks, as "set" beside "stop a timer"."""
    competitor = next((other for other in nbest if other.parse.intent != best.parse.intent), best)
    words = (word.text for word in surface_words if word.kind == "word")
    competitor_words = set(join_tokens(competitor.tokens).split())
    return {index for index, word in enumerate(words) if competitor is not best and word not in competitor_words}


def _find_slot_words(
    parse: SemanticParse, surface_words: list[SurfaceWord], tokens: Sequence[str]
) -> dict[str, set[int]]:
    """The indices of the words that each slot matched, not counting GARBAGE.

    Slots are located by their text, longest first.
    """
    characters, char_to_word, word_index = "", list[int | None](), 0
    token_boundaries = {0}
    for word in surface_words:
        for span in word.spans[:1] if word.text == GARBAGE else word.spans:
            token = tokens[span.label].removeprefix(ATTACH_PREFIX)
            characters = characters + token
            char_to_word = char_to_word + [None if token == GARBAGE else word_index] * len(token)
            token_boundaries.add(len(characters))
        word_index += word.text != GARBAGE

    slot_words: dict[str, set[int]] = {name: set() for name in parse.slots}
    used_offsets: set[int] = set()
    texts = [
        (name, text) for name, value in parse.slots.items() for text in ([value] if isinstance(value, str) else value)
    ]
    for name, text in sorted(texts, key=lambda item: -len(item[1])):
        text = text.replace(" ", "")
        starts = [
            start
            for start in sorted(token_boundaries)
            if characters.startswith(text, start) and start + len(text) in token_boundaries
        ]
        for start in sorted(starts, key=used_offsets.__contains__)[:1]:
            used_offsets.update(range(start, start + len(text)))
            slot_words[name] |= {word for word in char_to_word[start : start + len(text)] if word is not None}
    return slot_words
