"""`adapt`: speaker adaptation of a trained model from a few transcribed recordings."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from malgwi.core.errors import DataError, PronunciationError, UsageError, UtteranceError
from malgwi.core.progress import track_progress
from malgwi.core.types import PathName
from malgwi.corpus.loader import Data, load_recordings, require_transcripts
from malgwi.model.model import Model, ensure_model
from malgwi.parallel.executor import create_executor
from malgwi.text.korean.hangul import HANGUL
from malgwi.training.adaptation.cross_validation import (
    MAX_COMMAND_WORDS,
    AdaptationValidator,
    compile_shard_graphs,
    compute_word_accuracy,
    tokenize_text,
)
from malgwi.training.adaptation.methods import (
    ACOUSTIC_SCALE,
    BEAM,
    Adapter,
    AdaptSettings,
    adapt_by_lhn,
    adapt_by_shift_interpolation,
    adapt_fcm,
    adapt_fmllr,
    adapt_map,
    adapt_to_noise,
    count_speech_frames,
    get_gaussians,
    penalize_adapted_words,
)
from malgwi.training.data.loading import PerturbationConfig, load_shards
from malgwi.training.data.shards import Shards, TrainingUtterance
from malgwi.training.estimation.alignment import align_shard
from malgwi.training.estimation.folds import filter_shards, list_utterances
from malgwi.training.job import TrainingJob
from malgwi.training.recipes.words import collect_phrases
from malgwi.training.settings import apply_recipe_settings

METHODS = ("auto", "fcm", "map", "fmllr")
ADAPTERS: dict[str, Adapter] = {
    "fcm": adapt_fcm,
    "map": adapt_map,
    "fmllr": adapt_fmllr,
    "noise": adapt_to_noise,
    "spreading": adapt_by_shift_interpolation,
    "handicap": penalize_adapted_words,
    "retuning": adapt_by_lhn,
}
MIN_FMLLR_FRAMES = 100  # speech frames; fewer cannot estimate a full transform
# pauses are kept to estimate the noise
NO_TRIMMING = PerturbationConfig(seed=0, color_db=0, snr_db=(0, 0), max_pause_seconds=0, margin_frames=10**9)

log = logging.getLogger(__name__)


def adapt(
    model: Model | PathName,
    data: Data,
    *,
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
) -> Model:
    """Return a new model adapted to the speaker of `data`.

    Unusable recordings are logged and listed in `Model.skipped`. `about["accuracy_before"]` and
    `about["accuracy_after"]` are measured on held-out recordings.
    """
    model = ensure_model(model)
    _check_method(model, method)
    adapt_settings = apply_recipe_settings(AdaptSettings(), "adaptation", settings or {})
    with create_executor(jobs) as executor:
        return run_adaptation(
            model,
            TrainingJob(require_transcripts(load_recordings(data), "adaptation"), None, None, 0, executor),
            method,
            adapt_settings,
        )


def run_adaptation(model: Model, job: TrainingJob, method: str, settings: AdaptSettings) -> Model:
    """Adapt `model` to `job.recordings`, and record the steps and held-out accuracies in the result's `about`."""
    shards = _prepare_shards(model, job)
    accuracies: dict[str, float] = {}
    if settings.check and len(_list_speech_utterances(shards)) > 1:
        shards, accuracies = _cross_validate(model, shards, method, settings, job)
    steps, utterances = _select_steps(model, shards, method), _list_speech_utterances(shards)
    adapted = _set_default_search(_apply_adaptation(model, method, settings, shards), utterances)
    description = f"by {' + '.join(steps)} on {len(utterances)} recording{'s' * (len(utterances) > 1)}"
    about = {key: value for key, value in adapted.about.items() if not key.startswith("accuracy_")}
    if "retuning" not in steps and (size_keys := about.keys() & {"gaussians", "codebook"}):
        about[size_keys.pop()] = len(get_gaussians(adapted.acoustic.emissions).weights)
    about["adapted"] = f"{about['adapted']}, then {description}" if "adapted" in about else description
    return replace(adapted, about=about | accuracies, skipped=tuple(job.skipped))


def _check_method(model: Model, method: str) -> None:
    if method not in METHODS:
        raise UsageError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    if model.emission_type == "softmax":
        if method != "auto":
            log.warning(
                "The method %s adapts Gaussians, and this model is neural, so retuning is used instead.", method
            )
    elif model.emission_type == "discrete":
        raise UsageError(
            f"The method {method} adapts Gaussians, and a {model.about['recipe']} model has none. "
            "Train with --recipe semicontinuous, words, phones or neural."
        )


def _set_default_search(model: Model, utterances: list[TrainingUtterance]) -> Model:
    """Set the default phrase list of a pretrained model, or of one with no default search, to the recorded commands."""
    transcripts = {utterance.tokens for utterance in utterances}
    are_sentences = len(transcripts) == len(utterances) and max(map(len, transcripts)) > MAX_COMMAND_WORDS
    if (model.ngram or model.phrases) and (are_sentences or "ready" not in model.about):
        return model
    phrases = {tokenize_text(text, model): text for text in (*model.phrases, *collect_phrases(utterances))}
    return replace(model, phrases=tuple(phrases.values()), ngram=None)


def _prepare_shards(model: Model, job: TrainingJob) -> Shards:
    """Load and align the utterances that are readable, in vocabulary and long enough for their transcript."""
    utterances = [
        TrainingUtterance(recording, tokenize_text(recording.text or "", model))
        for recording in dict.fromkeys(job.recordings)
    ]
    unknown_words = _find_unknown_words(
        sorted({token for utterance in utterances for token in utterance.tokens}), model
    )
    for utterance in utterances:
        if unknown_tokens := [token for token in utterance.tokens if token in unknown_words]:
            reason = "cannot pronounce" if model.unit_type == "phone" else "was not trained on"
            job.record_skipped(
                PronunciationError(
                    f"{utterance.recording.name} is skipped: this model {reason} {', '.join(unknown_tokens)}."
                )
            )
    utterances = sorted(
        (utterance for utterance in utterances if unknown_words.isdisjoint(utterance.tokens)),
        key=lambda utterance: utterance.tokens,
    )
    if not any(utterance.tokens for utterance in utterances):
        is_english = model.pronouncer is not None and model.pronouncer.language == "en"
        advice = " For Korean, give -m ko." if is_english and any(map(HANGUL.search, unknown_words)) else ""
        raise DataError(f"No recording has a text that this model knows, so there is nothing to adapt on.{advice}")
    shards = load_shards(utterances, lambda utterance: utterance.tokens, model.front_end, NO_TRIMMING, job.executor)
    job.check_data(shards)
    shards.apply_step(compile_shard_graphs, model)
    shards.apply_step(align_shard, model.acoustic, BEAM, ACOUSTIC_SCALE)
    aligned_utterances = set(job.collect_aligned_utterances(shards))
    return filter_shards(shards, lambda utterance: utterance in aligned_utterances or not utterance.tokens)


def _find_unknown_words(words: Sequence[str], model: Model) -> set[str]:
    if model.pronouncer is None:
        return set(words) - set(model.acoustic.units.names[2:])
    return {
        word
        for word, pronunciations in zip(words, model.pronouncer.try_pronounce_all(words), strict=True)
        if not pronunciations
    }


def _cross_validate(
    model: Model, shards: Shards, method: str, settings: AdaptSettings, job: TrainingJob
) -> tuple[Shards, dict[str, float]]:
    """Drop mislabeled utterances. Return the remaining shards and their accuracies before and after adaptation."""
    utterances = _list_speech_utterances(shards)
    validator = AdaptationValidator([utterance.recording.text or "" for utterance in utterances], job.executor)
    adapt_on = partial(_apply_adaptation, model, method, settings)
    baseline_hypotheses = validator.recognize_utterances(model, utterances)
    adapted_hypotheses, suspects = validator.cross_validate(shards, adapt_on)
    # If the unadapted model recognized the transcript, the label is correct and the other fold caused the error.
    if mislabeled := [
        utterance for utterance in suspects if baseline_hypotheses[utterance.recording] != utterance.tokens
    ]:
        for utterance in mislabeled:
            hypothesis, reference = " ".join(adapted_hypotheses[utterance.recording]), utterance.recording.text
            job.record_skipped(
                UtteranceError(
                    f"{utterance.recording.name} is skipped: it sounds like {hypothesis!r}, "
                    f"and its text is {reference!r}."
                )
            )
        shards = filter_shards(shards, lambda utterance: utterance not in mislabeled)
        if not (utterances := _list_speech_utterances(shards)):
            raise DataError("No recording matches its text, so there is nothing to adapt on. Check the texts.")
        if len(utterances) == 1:
            return shards, {}
        adapted_hypotheses = validator.cross_validate(shards, adapt_on).hypotheses
    accuracies = {
        "accuracy_before": compute_word_accuracy(baseline_hypotheses, utterances),
        "accuracy_after": compute_word_accuracy(adapted_hypotheses, utterances),
    }
    return shards, {key: round(value, 4) for key, value in accuracies.items()}


def _apply_adaptation(model: Model, method: str, settings: AdaptSettings, shards: Shards) -> Model:
    steps = _select_steps(model, shards, method)
    for step in track_progress(steps, "Adapting", len(steps)):
        model = ADAPTERS[step](
            model, shards, settings.scale_priors(1 + max(utterance.copy_index for utterance in list_utterances(shards)))
        )
    # the fMLLR pass now starts from this speaker, not the training speakers
    return replace(model, speaker_transforms=None)


def _select_steps(model: Model, shards: Shards, method: str) -> list[str]:
    """Return the `ADAPTERS` keys to apply. For `auto`, shared parameters come before word-specific ones."""
    if model.emission_type == "softmax":
        return ["retuning"]
    if method != "auto":
        return [method]
    fmllr_steps = ["fmllr"] if count_speech_frames(shards) >= MIN_FMLLR_FRAMES else []
    if model.unit_type == "phone":
        return [*fmllr_steps, "spreading", "map"]
    if {token for utterance in list_utterances(shards) for token in utterance.tokens}.issuperset(
        model.acoustic.units.names[2:]
    ):
        return ["noise", "spreading", *fmllr_steps, "map"]
    # fMLLR or MAP would bias decoding toward the recorded words. A shared codebook has no such bias.
    return ["noise", "spreading", *["handicap"] * (model.emission_type == "gaussian")]


def _list_speech_utterances(shards: Shards) -> list[TrainingUtterance]:
    return [utterance for utterance in list_utterances(shards) if utterance.tokens]
