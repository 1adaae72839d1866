"""Anti-phone verification: a likelihood ratio of each phone against a model of all other phones. Needs no training.

In a whole-word model, each state is treated as a phone, and its competitors are the states of the other words.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.gaussians import Gaussians, compute_powers
from malgwi.acoustic.model import BACKGROUND, AcousticModel
from malgwi.acoustic.pdf_sets import PdfSetLookup, PdfSets
from malgwi.confidence.antiphones_matching import (
    AntiModels,
    MonophoneModels,
    PhoneRatios,
    align_best_pronunciation,
    compute_phone_ratios,
)
from malgwi.confidence.antiphones_merging import cluster_phones, group_by_phonetic_class, pool_gaussians
from malgwi.core.errors import UsageError
from malgwi.core.settings import setting
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.decoder.linear_viterbi import build_linear_hmm
from malgwi.graph.lexicon import UnitSequences
from malgwi.numerics.ragged import gather_rows, lengths_to_row_splits, row_splits_to_row_ids
from malgwi.text.phones import CODA_PHONES

MAX_CACHED_WORDS = 20_000


@dataclass(frozen=True)
class AntiPhoneSettings:
    anti_gaussians: int = setting(3, 1, 1024)  # Gaussians kept per state of each competing phone
    anti_matching: str = setting("pooled", choices=("pooled", "loop"))
    anti_cut: str = setting("none", choices=("none", "restricted", "classes", "clusters"))
    anti_clusters: int = setting(12, 2, 1000)
    anti_focus: float = setting(0.0, -1000, 1000)  # f: 0 gives the mean; negative values weight the worst phones more


class _CompiledWord(NamedTuple):
    """A word compiled for verification. The columns in `links` are indices into `states`."""

    states: Ints
    link_row_splits: Ints  # (pronunciation_count + 1,)
    links: NDArray[np.void]
    rows: Ints  # the Gaussian indices of `states`, or their pdf ids
    row_sets: PdfSets  # indices into `rows`, grouped by state


class AntiPhoneVerifier:
    """The anti-models of one acoustic model. Thread-safe.

    Without Gaussians, a state's frame score is the maximum over its pdfs. `vocabulary` holds the unit ids that the
    keywords use.
    """

    def __init__(
        self,
        acoustic: AcousticModel,
        monophones: Gaussians | None,
        *,
        whole_words: bool,
        settings: AntiPhoneSettings | None = None,
        vocabulary: Collection[int] | None = None,
    ) -> None:
        self.settings = settings = settings or AntiPhoneSettings()
        self._acoustic, units = acoustic, acoustic.units
        if isinstance(acoustic.emissions, Gaussians) and not acoustic.tree.is_context_dependent:
            monophones = acoustic.emissions
        self._gaussians = monophones
        leaves = PdfSetLookup(acoustic.tree)
        pdfs = [leaves.find_pdfs(state) for state in range(units.state_count)]
        self._self_loop_probs = np.array(
            [acoustic.self_loop_probs[list(state_pdfs)].mean() for state_pdfs in pdfs], np.float32
        )
        first_speech_state = units.background_pdf + 1
        self._phone_models = MonophoneModels(
            PdfSets.from_row_splits(monophones.row_splits) if monophones else PdfSets.from_sets(pdfs),
            monophones.coefficients if monophones else np.empty((0, 0), np.float32),
            np.log(self._self_loop_probs),
            np.log1p(-self._self_loop_probs),
            first_speech_state,
        )

        states_per_phone = 1 if whole_words else int(units.first_state[BACKGROUND + 2]) - first_speech_state
        # (phone_count, states_per_phone)
        states = np.arange(first_speech_state, units.state_count, dtype=np.int32).reshape(-1, states_per_phone)
        unit_ids = row_splits_to_row_ids(units.first_state)[states[:, 0]]
        self._excluded_units: set[int] = set()
        groups = self._group_phones(states, unit_ids, vocabulary)
        state_sets = [
            states[group, state_index].tolist() for group in groups for state_index in range(states_per_phone)
        ]
        self._anti_gaussians = pool_gaussians(monophones, state_sets, settings.anti_gaussians) if monophones else None
        self._anti_pdf_sets = (
            PdfSets.from_row_splits(self._anti_gaussians.row_splits)
            if self._anti_gaussians
            else PdfSets.from_sets([pdf for state in state_set for pdf in pdfs[state]] for state_set in state_sets)
        )
        # A group does not compete with its own members, nor a single state with the other states of its word.
        is_competitor = np.ones((units.state_count, len(groups)), np.bool_)
        for group_index, group in enumerate(groups):
            is_competitor[states[unit_ids == unit_ids[group[0]]] if len(group) == 1 else states[group], group_index] = (
                False
            )
        self_loop_probs = np.array(
            [self._self_loop_probs[state_set].mean() for state_set in state_sets], np.float32
        ).reshape(-1, states_per_phone)
        self._anti_models = AntiModels.from_probs(is_competitor, self_loop_probs, settings.anti_matching == "loop")
        self._word_cache: dict[UnitSequences, _CompiledWord] = {}

    @property
    def gaussians_per_frame(self) -> int:
        """The number of Gaussians that the anti-models evaluate per frame."""
        return len(self._anti_gaussians.weights) if self._anti_gaussians else 0

    def score_alignment(self, states: Ints, frames: Floats, scores: Floats | None = None) -> PhoneRatios:
        """Score each phone of an alignment against its anti-model.

        `states` has shape (frame_count,); fillers are skipped.

        `scores` holds all pdf scores for `frames`. A model without Gaussians reuses them instead of rescoring.
        """
        return self._score_phones(states, self._prepare_inputs(frames, scores))

    def verify_word(self, pronunciations: UnitSequences, frames: Floats, scores: Floats | None = None) -> float:
        """The score of a word that spans all of `frames`; -inf if no pronunciation is allowed or can be aligned."""
        pronunciations = tuple(
            pronunciation for pronunciation in pronunciations if self._excluded_units.isdisjoint(pronunciation)
        )
        if not pronunciations or not len(frames):
            return -math.inf
        word = self._word_cache.get(pronunciations) or self._compile_word(pronunciations)
        inputs = self._prepare_inputs(frames, scores)
        row_scores = (
            inputs @ self._phone_models.coefficients[word.rows].T if self._gaussians else inputs[:, word.rows].copy()
        )
        columns = align_best_pronunciation(
            word.link_row_splits, word.links, word.row_sets.compute_max_scores(row_scores)
        )
        if columns is None:
            return -math.inf
        return compute_word_score(self._score_phones(word.states[columns], inputs).ratios, self.settings.anti_focus)

    def _prepare_inputs(self, frames: Floats, scores: Floats | None) -> Floats:
        if self._gaussians:
            return compute_powers(frames)
        return self._acoustic.emissions.score_frames(frames) if scores is None else scores

    def _score_phones(self, states: Ints, inputs: Floats) -> PhoneRatios:
        competitor_scores = self._anti_pdf_sets.compute_max_scores(
            inputs @ self._anti_gaussians.coefficients.T if self._anti_gaussians else inputs
        )
        return compute_phone_ratios(states, inputs, competitor_scores, self._phone_models, self._anti_models)

    def _group_phones(self, states: Ints, unit_ids: Ints, vocabulary: Collection[int] | None) -> Sequence[Ints]:
        """The phone indices that each competitor model represents."""
        names, reduction = self._acoustic.units.names, self.settings.anti_cut
        if reduction == "classes":
            return group_by_phonetic_class([names[unit_id] for unit_id in unit_ids])
        if reduction == "clusters":
            if not self._gaussians:
                raise UsageError("anti_cut=clusters needs a model of Gaussian mixtures.")
            return cluster_phones(self._gaussians, states, self.settings.anti_clusters)
        phones = np.arange(len(states), dtype=np.int32)
        if reduction == "restricted" and vocabulary is not None:
            non_coda_units = {unit_id for unit_id in unit_ids.tolist() if names[unit_id] not in CODA_PHONES.values()}
            self._excluded_units = non_coda_units.difference(vocabulary)
            phones = phones[np.isin(unit_ids, list(non_coda_units - self._excluded_units))]
        return list(phones[:, None])

    def _compile_word(self, pronunciations: UnitSequences) -> _CompiledWord:
        state_sequences = [
            gather_rows(self._acoustic.units.first_state, np.array(pronunciation))[0]
            for pronunciation in pronunciations
        ]
        all_states = np.concatenate(state_sequences)
        states, columns = np.unique(all_states, return_inverse=True)
        member_indices, row_splits = gather_rows(self._phone_models.state_sets.row_splits, states)
        rows = self._phone_models.state_sets.members[member_indices]
        links = build_linear_hmm(columns.astype(np.int32), self._self_loop_probs[all_states])
        word = _CompiledWord(
            states,
            lengths_to_row_splits([len(sequence) for sequence in state_sequences]),
            links,
            rows,
            PdfSets.from_row_splits(row_splits),
        )
        if len(self._word_cache) < MAX_CACHED_WORDS:
            self._word_cache[pronunciations] = word
        return word


def compute_word_score(ratios: Doubles, focus: float) -> float:
    """Generalized mean of the phone ratios: (1/f) log mean(exp(f × ratio)), where f is `focus`."""
    values = ratios.tolist()
    if abs(focus) < 1e-6:
        return math.fsum(values) / len(values)
    max_exponent: float = max(focus * value for value in values)
    return (
        max_exponent + math.log(sum(math.exp(focus * value - max_exponent) for value in values) / len(values))
    ) / focus
