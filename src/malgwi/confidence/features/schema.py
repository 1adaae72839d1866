"""The confidence features of a word, a slot or a whole result."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from malgwi.core.types import Doubles

MAX_PROBABILITY = 1 - 1e-5
MIN_MISMATCH_SCORE = -4.0

type Indicators = tuple[str, ...]  # the binary features that are active for one example, such as its word and its tag


class ConfidenceFeatures(NamedTuple):
    """Scores are log likelihoods per frame. In a whole-word model, three states count as one phone.

    LLR is log likelihood ratio. A GOP (goodness of pronunciation) cost is the best pdf's log likelihood minus the
    aligned pdf's. Model files refer to these features, so the definition of one must not change.
    """

    # Inputs of the untrained classifier.
    posterior_logit: float = 0.0  # of the lattice posterior
    baseline_logit: float = 0.0  # correct against out of vocabulary, under the built-in weights

    # From LikelihoodFeatures.
    background_llr: float = 0.0
    gop_cost: float = 0.0
    unaligned_speech_fraction: float = 0.0
    speech_fraction: float = 0.0
    pattern_distance: float = 0.0
    normalized_llr: float = 0.0
    worst_word_gop_gap: float = 0.0
    unaligned_speech: float = 0.0
    excess_silence: float = 0.0

    # The columns of `GopScorer.compute_features`.
    log_phone_count: float = 0.0
    mean_phone_gop_cost: float = 0.0  # each phone counts equally, whatever its duration
    max_phone_gop_cost: float = 0.0
    max_phone_sqrt_cost: float = 0.0  # square root of the largest total GOP cost of a phone
    min_phone_llr: float = 0.0  # against the background model
    mean_competitor_llr: float = 0.0  # the best competing unit against the aligned unit, per phone
    max_competitor_llr: float = 0.0
    frame_agreement: float = 0.0  # fraction of frames whose best pdf belongs to the aligned unit
    single_frame_state_fraction: float = 0.0
    log_max_state_frames: float = 0.0
    log_frames_per_state: float = 0.0
    first_phone_gop_cost: float = 0.0
    first_phone_llr: float = 0.0
    last_phone_llr: float = 0.0
    antiphone_score: float = 0.0  # word score against the anti-phones, if the model has monophones
    min_antiphone_margin: float = 0.0  # the smallest margin of a phone over its anti-model
    phone_edit_llr: float = 0.0  # phone-based commands only: best word one phone edit away, in graph weight units
    word_deletion_llr: float = 0.0  # likewise, for deleting the word
    centroid_cosine_distance: float = 0.0  # see WordCentroids; 0 if the model has none

    # From the lattice.
    frame_posterior_logit: float = 0.0  # of the word's posterior, averaged over its frames
    margin: float = 0.0  # score gap to the best path with another word here
    log_lattice_density: float = 0.0  # from the number of lattice words per frame

    # The paper's features A, L, S and F.
    acoustic_score: float = 0.0
    lm_log_prob: float = 0.0
    total_score: float = 0.0  # acoustic plus weighted LM score, with the word penalty
    log_frame_count: float = 0.0

    # Context: the neighboring words, and the whole utterance.
    neighbor_posterior_logit: float = 0.0  # minimum over both neighbors
    neighbor_gop_cost: float = 0.0  # maximum over both neighbors
    next_lm_log_prob: float = 0.0
    adjacent_pause_count: float = 0.0  # 0, 1 or 2
    utterance_posterior: float = 0.0  # mean word posterior, as a probability
    utterance_gop_cost: float = 0.0
    utterance_llr: float = 0.0

    # The recording.
    gap_speech_llr: float = 0.0  # log(1 + LLR) of speech against silence in the worst gap between words
    snr_deficit_db: float = 0.0  # by which the range between the highest and lowest block power is too small
    level_deficit_db: float = 0.0  # by which the highest block power is too low
    pattern_missing: float = 0.0  # 1 if `pattern_distance` was not computed

    # Slots and results only, from the word classifier's outputs. Key words are those that carry the semantics.
    key_words_logit: float = 0.0  # that all key words are correct
    min_word_logit: float = 0.0  # minimum over the key words
    other_words_logit: float = 0.0  # of the mean probability that a non-key word is correct
    in_vocabulary_logit: float = 0.0  # mean logit against OUT_OF_VOCABULARY, over the frames of all words
    log_key_word_count: float = 0.0
    is_slot: float = 0.0
    nbest_ambiguity: float = 0.0  # by which `posterior_logit` of a command is under 1
    result_logit: float = 0.0  # slots only: that the whole result is correct

    # From the competitor search: the maximum over the edits at a word, at a slot, or anywhere in the result.
    insertion_llr: float = 0.0  # frequent words, inserted or in place of a skip word; 1 + asinh of the scaled LLR
    insertion_relative_llr: float = 0.0  # relative to the GOP cost of the rest of the utterance
    insertion_explained_fraction: float = 0.0  # of the GOP cost of its frames
    foreground_insertion_llr: float = 0.0  # relative, and weighted by its level
    substitution_llr: float = 0.0  # frequent words in place of words of the hypothesis
    substitution_relative_llr: float = 0.0
    substitution_explained_fraction: float = 0.0
    critical_insertion_llr: float = 0.0  # negations, numbers and units; relative
    critical_substitution_llr: float = 0.0
    critical_explained_fraction: float = 0.0
    phone_loop_llr: float = 0.0  # any phones, inserted or substituted; relative
    phone_loop_explained_fraction: float = 0.0
    deletion_llr: float = 0.0
    deletion_relative_llr: float = 0.0
    key_edit_llr: float = 0.0  # relative, of substituting or deleting a key word

    word_level_deficit_db: float = 0.0  # by which a word, or the faintest key word, is below the speaker's level
    mismatch_score: float = 0.0  # from PhoneConfusionScorer or WordCentroids, less MIN_MISMATCH_SCORE; 0 if lower
    nonspeech_cost: float = 0.0  # -log P(speech), if the voice activity detector ran


# +1 where confidence must increase with the feature, and -1 where it must decrease. An unconstrained fit would overfit,
# and could give high confidence to audio unlike its training data.
MONOTONICITY = ConfidenceFeatures(
    result_logit=1,
    posterior_logit=1,
    baseline_logit=1,
    background_llr=1,
    speech_fraction=1,
    normalized_llr=1,
    min_phone_llr=1,
    first_phone_llr=1,
    last_phone_llr=1,
    frame_agreement=1,
    frame_posterior_logit=1,
    margin=1,
    antiphone_score=1,
    min_antiphone_margin=1,
    neighbor_posterior_logit=1,
    key_words_logit=1,
    min_word_logit=1,
    other_words_logit=1,
    in_vocabulary_logit=1,
    gop_cost=-1,
    unaligned_speech_fraction=-1,
    pattern_distance=-1,
    worst_word_gop_gap=-1,
    unaligned_speech=-1,
    excess_silence=-1,
    mean_phone_gop_cost=-1,
    max_phone_gop_cost=-1,
    max_phone_sqrt_cost=-1,
    mean_competitor_llr=-1,
    max_competitor_llr=-1,
    phone_edit_llr=-1,
    word_deletion_llr=-1,
    centroid_cosine_distance=-1,
    first_phone_gop_cost=-1,
    single_frame_state_fraction=-1,
    log_max_state_frames=-1,
    log_lattice_density=-1,
    gap_speech_llr=-1,
    snr_deficit_db=-1,
    level_deficit_db=-1,
    insertion_llr=-1,
    insertion_relative_llr=-1,
    insertion_explained_fraction=-1,
    foreground_insertion_llr=-1,
    substitution_llr=-1,
    substitution_relative_llr=-1,
    substitution_explained_fraction=-1,
    critical_insertion_llr=-1,
    critical_substitution_llr=-1,
    critical_explained_fraction=-1,
    phone_loop_llr=-1,
    phone_loop_explained_fraction=-1,
    deletion_llr=-1,
    deletion_relative_llr=-1,
    key_edit_llr=-1,
    word_level_deficit_db=-1,
    mismatch_score=-1,
    nonspeech_cost=-1,
    nbest_ambiguity=-1,
)


def stack_features(rows: Sequence[Sequence[float]]) -> Doubles:
    """Stack `rows` into shape (row_count, feature_count). Faster than `np.array`."""
    return np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * len(MONOTONICITY)).reshape(len(rows), -1)


def compute_logit(probability: float) -> float:
    probability = min(max(probability, 1 - MAX_PROBABILITY), MAX_PROBABILITY)
    return math.log(probability / (1 - probability))
