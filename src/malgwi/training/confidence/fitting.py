"""Fit a model's confidence, as the last stage of a recipe or for a finished model."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from malgwi.acoustic.softmax import Softmax
from malgwi.confidence.classes import CORRECT
from malgwi.confidence.features.vad import run_vad
from malgwi.confidence.maxent_training import RidgePenalties
from malgwi.confidence.model import build_untrained_classifiers
from malgwi.core.errors import AudioError
from malgwi.corpus.recording import Recording
from malgwi.model.model import Model, load_vad_front_end
from malgwi.parallel.executor import create_executor
from malgwi.recognition.search_space import estimate_ngram_graph, tokenize_for_lm
from malgwi.text.korean.kiwi import is_kiwi_installed
from malgwi.text.pos_tags import estimate_korean_tags
from malgwi.training.confidence.examples import (
    ConfidenceExample,
    compute_example_weights,
    estimate_mismatch_tolerance,
    train_classifiers,
)
from malgwi.training.confidence.held_out_decoding import collect_command_examples, collect_sentence_examples
from malgwi.training.data.shards import Shards
from malgwi.training.estimation.folds import Fold, assign_folds_by_speaker, assign_folds_by_utterance, list_utterances
from malgwi.training.job import TrainingJob
from malgwi.training.settings import RecipeSettings

# Assumed relative frequency of each example kind for a command recognizer. `calibrate` uses the real distribution.
KIND_PRIORS = {
    "held": 0.62,
    "extra": 0.08,
    "replaced": 0.07,
    "missing": 0.04,
    "near miss": 0.06,
    "absent": 0.08,
    "noise": 0.05,
}
# A network generalizes better to other speakers and channels, so its fit needs less caution.
NETWORK_KIND_PRIORS = KIND_PRIORS | {"held": 1.0}
# A withheld word has still influenced the features, so it is easier to reject than an unseen word and needs more
# weight.
WHOLE_WORD_KIND_PRIORS = {
    "held": 0.65,
    "near miss": 0.015,
    "replaced": 0.015,
    "missing": 0.02,
    "absent": 0.25,
    "noise": 0.05,
}
# Word centroids reject other words on their own, at the cosine distance given by this quantile of the correct results.
CENTROID_KIND_PRIORS, CENTROID_DISTANCE_QUANTILE = WHOLE_WORD_KIND_PRIORS | {"absent": 0.05}, 0.96
COMMAND_REGULARIZATION = RidgePenalties(features=0.15, smoothness=3.0)
SENTENCE_REGULARIZATION = RidgePenalties(features=0.5, smoothness=10.0, indicators=1.5)
# Words decoded with synthetic grammars: for fast recipes, by default, and where several folds are worthwhile.
SMALL_WORD_BUDGET, DEFAULT_WORD_BUDGET, LARGE_WORD_BUDGET = 500, 1600, 4500
SENTENCE_WORD_BUDGET = 3600  # words decoded with an n-gram
FOLD_COUNT = 4
MIN_TOKEN_COUNT, MIN_TOKENS_PER_WORD = 100, 8  # for whole-word models
MIN_VOCABULARY_SIZE, MIN_REJECT_COUNT = 4, 40  # one must be met, or there are no competitors to train on
MIN_PHONE_MODEL_TOKENS = 800  # word tokens
# Re-estimation without a fold leaves some of its influence, so a held-out word has better features than an unseen
# speaker's word of equal accuracy. This offset compensates; it was measured on the dev sets of LibriSpeech and Pansori.
UNSEEN_SPEAKER_LOGIT_OFFSET = 0.25
MIN_WORDS_PER_CLASS = 15  # for both correct and incorrect words
MAX_TAGGED_TEXTS = 5000
VAD_SAMPLE_COUNT, MAX_NONSPEECH_FRACTION = 8, 0.25

log = logging.getLogger(__name__)


def fit_confidence(
    model: Model,
    recordings: Sequence[Recording],
    *,
    about: str | None = None,
    sentence_word_budget: int = SENTENCE_WORD_BUDGET,
    jobs: int | None = None,
    seed: int = 0,
) -> Model:
    """Return `model` with its confidence fitted on `recordings`, none of which it was trained on.

    They may be sentences, single words, or audio to reject. `about` describes them for `malgwi info`. Up to
    `sentence_word_budget` words are also decoded with the model's n-gram, or else with one estimated from their texts.
    """
    rng, sentence_examples = np.random.default_rng(seed), []
    with create_executor(jobs) as executor:
        command_examples = collect_command_examples(model, recordings, seed, executor)
        if model.unit_type == "phone" and (
            subset := _sample_recordings(
                [recording for recording in recordings if recording.text], sentence_word_budget, rng
            )
        ):
            texts = list(dict.fromkeys(recording.text or "" for recording in recordings))
            model = _add_pos_tags(model, texts)
            sentence_examples = collect_sentence_examples(
                model if model.ngram else _add_domain_ngram(model, texts, subset), subset, executor
            )
        return _fit_confidence_model(
            model, command_examples, sentence_examples, about or f"{len(recordings)} other recordings"
        )


def choose_folds(
    shards: Shards, settings: RecipeSettings, *, whole_words: bool, word_budget: int = SMALL_WORD_BUDGET
) -> list[Fold] | None:
    """Choose held-out folds; for whole words, only as many as hold about `word_budget` words.

    Return an empty list if there is too little data, and None if `settings.confidence` is off.
    """
    if not settings.confidence:
        return None
    utterances = [utterance for utterance in list_utterances(shards) if not utterance.copy_index]
    token_counts = Counter(token for utterance in utterances for token in utterance.tokens)
    if whole_words:
        has_competitors = (
            len(token_counts) >= MIN_VOCABULARY_SIZE
            or sum(not utterance.tokens for utterance in utterances) >= MIN_REJECT_COUNT
        )
        if (
            not has_competitors
            or token_counts.total() < MIN_TOKEN_COUNT
            or np.median([*token_counts.values()]) < MIN_TOKENS_PER_WORD
        ):
            return []
    elif token_counts.total() < MIN_PHONE_MODEL_TOKENS:
        return []
    by_speaker = len({utterance.recording.speaker for utterance in utterances} - {None}) >= FOLD_COUNT
    fold_indices = (
        assign_folds_by_speaker(utterances, FOLD_COUNT)
        if by_speaker
        else assign_folds_by_utterance(utterances, FOLD_COUNT, staggered=True)
    )
    folds: list[Fold] = []
    for fold_index in range(FOLD_COUNT if whole_words else FOLD_COUNT // 2):
        fold_utterances = [utterance for utterance in utterances if fold_indices[utterance] == fold_index]
        if whole_words:  # every word needs utterances outside the fold
            fold_token_counts = Counter(token for utterance in fold_utterances for token in utterance.tokens)
            fold_utterances = [
                utterance
                for utterance in fold_utterances
                if all(fold_token_counts[token] < token_counts[token] for token in utterance.tokens)
            ]
        if any(utterance.tokens for utterance in fold_utterances):
            folds.append(
                Fold("speakers" if by_speaker else "takes", tuple(utterance.recording for utterance in fold_utterances))
            )
        if (
            whole_words
            and sum(_estimate_word_count(recording) for fold in folds for recording in fold.recordings)
            >= 0.8 * word_budget
        ):
            break
    return folds


def fit_held_out_confidence(
    model: Model,
    job: TrainingJob,
    folds: Sequence[Fold] | None,
    build_held_out_model: Callable[[Fold], Model],
    word_budget: int = DEFAULT_WORD_BUDGET,
) -> Model:
    """The last stage of a recipe.

    `build_held_out_model(fold)` returns the model as if trained without that fold's recordings.
    """
    model = _configure_vad_check(model, job.get_used_recordings())
    if not folds:
        return model if folds is None else _keep_default_confidence(model)
    model = _add_pos_tags(model, (recording.text or "" for recording in job.recordings))
    rng, command_examples, sentence_examples, used = np.random.default_rng(job.seed), [], [], set[Recording]()
    for fold in folds:
        with_text, to_reject = (
            [recording for recording in fold.recordings if bool(recording.text) == has_text]
            for has_text in (True, False)
        )
        # Each sentence yields several commands, and the fit must stay fast for a small corpus.
        word_count, fold_budget = sum(map(_estimate_word_count, with_text)), word_budget / len(folds)
        command_recordings = _sample_recordings(
            with_text, min(fold_budget, word_count / 3) if model.unit_type == "phone" else fold_budget, rng
        )
        command_recordings += _sample_recordings(to_reject, max(10, len(command_recordings) // 2), rng)
        sentence_recordings = (
            _sample_recordings(with_text, min(SENTENCE_WORD_BUDGET / len(folds), 0.8 * word_count), rng)
            if model.ngram
            else []
        )
        held_out_model = replace(build_held_out_model(fold), confidence_model=model.confidence_model)
        command_examples += collect_command_examples(
            held_out_model, command_recordings, int(rng.integers(2**31)), job.executor
        )
        sentence_examples += (
            collect_sentence_examples(held_out_model, sentence_recordings, job.executor) if sentence_recordings else []
        )
        used.update(command_recordings, sentence_recordings)
    reject_count = sum(not recording.text for recording in used)
    description = f"{len(used)} recordings of held-out {folds[0].kind}" + f", {reject_count} of them to reject" * bool(
        reject_count
    )
    return _fit_confidence_model(model, command_examples, sentence_examples, description, UNSEEN_SPEAKER_LOGIT_OFFSET)


def _configure_vad_check(model: Model, recordings: list[Recording]) -> Model:
    """Disable the VAD check if a whole-word model's recordings are not speech, since the check would reject them."""
    if model.unit_type == "phone":
        return model
    speech_probs = []
    for recording in recordings[:: -(-len(recordings) // VAD_SAMPLE_COUNT)]:
        with suppress(AudioError):
            speech_probs.append(run_vad(load_vad_front_end(), recording.read()))
    if sum(probability < 0.5 for probability in speech_probs) <= MAX_NONSPEECH_FRACTION * len(speech_probs):
        return model
    log.info("Many training recordings are not detected as speech, so the speech check is disabled.")
    return replace(model, confidence_model=replace(model.confidence_model, expects_speech=False))


def _fit_confidence_model(
    model: Model,
    command_examples: list[ConfidenceExample],
    sentence_examples: list[ConfidenceExample],
    description: str,
    logit_offset: float = 0.0,
) -> Model:
    confidence_model, search_kinds = model.confidence_model, []
    if _has_enough_examples(command_examples):
        kind_priors, tolerance = KIND_PRIORS if model.unit_type == "phone" else WHOLE_WORD_KIND_PRIORS, 0.0
        if _has_network(model):
            kind_priors = NETWORK_KIND_PRIORS
        if model.word_centroids:
            kind_priors = CENTROID_KIND_PRIORS
            tolerance = estimate_mismatch_tolerance(command_examples, CENTROID_DISTANCE_QUANTILE)
        weights = compute_example_weights(command_examples, kind_priors)
        initial = build_untrained_classifiers(True, tolerance)
        classifiers = train_classifiers(initial, command_examples, weights, COMMAND_REGULARIZATION)
        classifiers = classifiers.add_final_penalties(_list_final_penalty_groups(model), tolerance)
        confidence_model = replace(confidence_model, command_classifiers=classifiers, mismatch_tolerance=tolerance)
        search_kinds.append("made-up grammars")
    if _has_enough_examples(sentence_examples):
        classifiers = train_classifiers(
            build_untrained_classifiers(False, 0.0),
            sentence_examples,
            [1.0] * len(sentence_examples),
            SENTENCE_REGULARIZATION,
        )
        classifiers = replace(
            classifiers,
            word_classifier=replace(classifiers.word_classifier, bias=classifiers.word_classifier.bias - logit_offset),
        )
        confidence_model = replace(confidence_model, sentence_classifiers=classifiers)
        search_kinds = [*search_kinds, "an n-gram"]
    if not search_kinds:
        return _keep_default_confidence(model)
    fitted_on = f"fitted on {description}, with {' and '.join(search_kinds)}"
    log.info("Confidence is %s.", fitted_on)
    return replace(model, confidence_model=replace(confidence_model, fitted_on=fitted_on))


def _has_network(model: Model) -> bool:
    return isinstance(model.acoustic.emissions, Softmax)


def _list_final_penalty_groups(model: Model) -> list[str]:
    """Gaussians fit another channel poorly, which held-out speakers of the training corpus do not show."""
    if model.unit_type != "phone":
        return ["final_words", "final"]
    return ["final_phones", "final"] if _has_network(model) else ["final_phones", "final_phone_gaussians", "final"]


def _keep_default_confidence(model: Model) -> Model:
    log.info(
        "There is too little data to fit confidence, so a cautious built-in model gives it. See `malgwi calibrate`."
    )
    return model


def _has_enough_examples(examples: list[ConfidenceExample]) -> bool:
    counts = Counter(label == CORRECT for example in examples for label in example.word_labels)
    return min(counts[True], counts[False]) >= MIN_WORDS_PER_CLASS


def _sample_recordings(recordings: list[Recording], word_budget: float, rng: np.random.Generator) -> list[Recording]:
    """A random subset of at most `word_budget` words, in the original order."""
    order = rng.permutation(len(recordings))
    cumulative_words = np.cumsum([_estimate_word_count(recordings[index]) for index in order])
    return [recordings[index] for index in np.sort(order[cumulative_words <= word_budget])]


def _estimate_word_count(recording: Recording) -> float:
    """Length in English-word equivalents, which approximates the decoding cost."""
    text = recording.text or ""
    return max(1, len(text.split()), len(text.encode()) / 5.4)


def _add_pos_tags(model: Model, texts: Iterable[str]) -> Model:
    if model.pronouncer is None or model.pronouncer.language != "ko" or not is_kiwi_installed():
        return model
    distinct = list(dict.fromkeys(texts))
    tags = estimate_korean_tags(distinct[:: 1 + len(distinct) // MAX_TAGGED_TEXTS])
    return replace(model, confidence_model=replace(model.confidence_model, pos_tags=tuple(map(" ".join, tags.items()))))


def _add_domain_ngram(model: Model, texts: list[str], transcribed: list[Recording]) -> Model:
    """Add an n-gram that imitates a user's narrow-domain one: it covers most test words but few test sentences."""
    assert model.pronouncer
    held_out_texts = {recording.text for recording in transcribed} - set(texts[::4])
    sentences = []
    for index, (text, tokens) in enumerate(zip(texts, tokenize_for_lm(texts, model.pronouncer), strict=True)):
        if text not in held_out_texts:
            sentences.append(tokens)
        elif index % 4 != 1:
            sentences.append(tokens[::-1])  # the same unigrams with different bigrams
    pronounceable = [tokens for tokens in sentences if tokens and all(model.pronouncer.try_pronounce_all(tokens))]
    return replace(model, ngram=estimate_ngram_graph(pronounceable))
