"""Fit the keyword confidence model and default threshold for one kind of model, and store them in the calibration file.

    python -m scripts.fit_spotting MODEL... --speech TABLE... [--aligner MODEL] [--minutes N] [--allowance X]
    python -m scripts.fit_spotting --recipe words|discrete|semicontinuous --speech TABLE... --aligner MODEL

`--speech` holds English sentences by speakers that the models were not trained on. Words and phrases from its
transcripts are searched for in the sentences, in simulated wake-word invocations cut from them, and in noise. With
`--recipe`, small whole-word models are trained on some speakers of commands/train and tested on the others.
"""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

import malgwi
from malgwi.confidence.maxent_training import fit_sign_constrained_weights
from malgwi.core.files import write_file
from malgwi.features.front_end import FeatureStream
from malgwi.kws.calibration import CALIBRATION_FILE, KwsCalibration, get_model_kind, load_calibration
from malgwi.kws.candidates import CandidateFinder, KeywordSearch
from malgwi.kws.features import KWS_FEATURE_NAMES
from malgwi.kws.keyword_graph import compile_keywords
from malgwi.kws.nms import MIN_CANDIDATE_PROBABILITY
from scripts.spotting_data import SpottingSample, align_sentences, build_typed_keyword_test, generate_whole_word_tests

# Priors for the confidence: invocations per hour of speech, with the keyword and without it.
KEYWORD_INVOCATIONS_PER_HOUR, OTHER_INVOCATIONS_PER_HOUR = 10, 60
MIN_WAKE_WORD_PHONES = 6
MAX_FALSE_ALARMS_PER_HOUR = 0.1  # per wake word; half of the documented rate
MIN_THRESHOLD = 0.5
L2_PENALTY = 1e-3  # applied to each weight times its feature's standard deviation
MAX_PAUSE_WEIGHT = 4.0  # in logits; capped so that a keyword inside a sentence can still be detected
MAX_DURATION_PENALTY = 1.0  # in logits; capped because users lengthen wake words, and this read speech never does
# Features whose weights are constrained to be non-negative, and non-positive.
POSITIVE_FEATURES = {
    "sqrt_llr",
    "background_llr",
    "phone_llr_sum",
    "speech_fraction",
    "pause_before",
    "pause_after",
    "isolation",
    "relative_score",
    "log_pdf_count",
}
NEGATIVE_FEATURES = {"mean_gop_cost", "max_gop_cost", "edge_gop_cost", "min_duration_fraction", "excess_duration"}


class SpottingTrials(NamedTuple):
    """One row per keyword candidate."""

    features: np.ndarray
    is_correct: np.ndarray
    is_invocation: np.ndarray
    weight: np.ndarray
    false_alarm_rate: np.ndarray  # what accepting the candidate adds to a wake word's false alarms per hour
    hit_rate: np.ndarray  # what it adds to the wake words' hit rate, in sentences or in invocations


def collect_trials(
    model: malgwi.Model, keywords: Sequence[str], samples: Sequence[SpottingSample], calibration: KwsCalibration
) -> SpottingTrials:
    """Search `samples` for each keyword independently of the others, and label every candidate."""
    graph = compile_keywords(keywords, model.acoustic, model.pronouncer)
    search = KeywordSearch(graph, model.acoustic, calibration, math.log(MIN_CANDIDATE_PROBABILITY / 3))
    phone_strings = [" ".join(["", *(model.acoustic.units.names[unit] for unit in units), ""]) for units in graph.units]
    keyword_ids = graph.hmms.keyword.tolist()
    wake_words = {
        keywords[keyword]
        for keyword, units in zip(keyword_ids, graph.units, strict=True)
        if len(units) >= (MIN_WAKE_WORD_PHONES if model.pronouncer else 2)
    }
    # A speaker who says a keyword also says related words, which would overstate a wake word's false alarm rate.
    keyword_speakers = {(name, sample.speaker) for sample in samples if sample.speaker for name, *_ in sample.words}
    rows = []
    for sample in samples:
        finder, candidates_by_keyword = CandidateFinder(search), defaultdict(list)
        features = FeatureStream(model.front_end, sample.audio.rate).feed(sample.audio.samples, last=True)
        for candidates in finder.feed(features, is_last=True):
            for candidate in candidates:
                candidates_by_keyword[keywords[keyword_ids[candidate.hmm_index]]].append(candidate)
        for keyword, keyword_candidates in candidates_by_keyword.items():
            reference_spans = [(start, end) for name, start, end in sample.words if name == keyword]
            selected_spans: list[tuple[float, float]] = []
            for candidate in sorted(keyword_candidates, key=lambda candidate: -candidate.llr):
                span = (candidate.start / 100, candidate.end / 100)
                if _overlaps_any(span, selected_spans):
                    continue
                selected_spans.append(span)
                nearby_phones = [
                    phone for phone, start, end in sample.phones if start < span[1] + 0.1 and end > span[0] - 0.1
                ]
                # The phones of "produce" inside "produced" count as neither a hit nor a false alarm.
                if (is_correct := _overlaps_any(span, reference_spans)) or phone_strings[
                    candidate.hmm_index
                ] not in " ".join(["", *nearby_phones, ""]):
                    counts_as_wake_word = keyword in wake_words and (
                        is_correct or (keyword, sample.speaker) not in keyword_speakers
                    )
                    rows.append((candidate.features, is_correct, sample.is_invocation, counts_as_wake_word))
    feature_matrix, is_correct, is_invocation, is_wake_word = map(np.array, zip(*rows, strict=True))

    hours = sum(sample.audio.duration for sample in samples if sample.words and not sample.is_invocation) / 3600
    occurrences = [(name, sample.is_invocation) for sample in samples for name, *_ in sample.words]
    keyword_set = set(keywords)
    weight = np.where(
        is_correct,
        KEYWORD_INVOCATIONS_PER_HOUR
        * len(keywords)
        / sum(in_invocation and name in keyword_set for name, in_invocation in occurrences),
        0,
    )
    weight = np.where(
        is_invocation,
        np.where(is_correct, weight, OTHER_INVOCATIONS_PER_HOUR / sum(sample.is_invocation for sample in samples)),
        1 / hours,
    )
    wake_word_counts = np.bincount(
        [in_invocation for name, in_invocation in occurrences if name in wake_words], minlength=2
    )
    hit_rate = (is_correct & is_wake_word) / np.maximum(wake_word_counts, 1)[is_invocation.astype(int)]
    exposure_hours = sum(
        sample.audio.duration / 3600 * sum((name, sample.speaker) not in keyword_speakers for name in wake_words)
        for sample in samples
        if sample.words and not sample.is_invocation
    )
    false_alarm_rate = (~is_correct & ~is_invocation & is_wake_word) / exposure_hours
    return SpottingTrials(feature_matrix, is_correct, is_invocation, weight / len(keywords), false_alarm_rate, hit_rate)


def _overlaps_any(span: tuple[float, float], others: Sequence[tuple[float, float]]) -> bool:
    return any(min(span[1], end) - max(span[0], start) > 0.3 * (span[1] - span[0]) for start, end in others)


def fit_logistic_regression(
    features: np.ndarray, is_correct: np.ndarray, weight: np.ndarray, signs: np.ndarray, max_magnitudes: np.ndarray
) -> np.ndarray:
    """Fit weighted, L2-regularized logistic regression with bounded weights. Column 0 of `features` is all ones."""
    mean, std = features.mean(axis=0), features.std(axis=0)
    std[std < 1e-6] = 1e6  # a constant feature gets no weight
    mean[0], std[0] = 0, 1
    standardized, weight = (features - mean) / std, weight / weight[is_correct].sum()

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = standardized @ weights
        value = weight @ (np.logaddexp(0, logits) - is_correct * logits) + L2_PENALTY * weights[1:] @ weights[1:]
        return value, standardized.T @ (weight * (expit(logits) - is_correct)) + 2 * L2_PENALTY * np.r_[0, weights[1:]]

    weights = fit_sign_constrained_weights(compute_loss, signs, max_magnitudes * std) / std
    weights[0] -= weights @ mean
    return weights


def fit_calibration(
    trials: SpottingTrials, calibration: KwsCalibration, *, is_phone_model: bool
) -> tuple[KwsCalibration, np.ndarray]:
    """Return the fitted calibration, and the confidence of each trial."""
    signs = np.array([(name in POSITIVE_FEATURES) - (name in NEGATIVE_FEATURES) for name in KWS_FEATURE_NAMES])
    limits = {"pause_before": MAX_PAUSE_WEIGHT, "excess_duration": MAX_DURATION_PENALTY if is_phone_model else np.inf}
    max_magnitudes = np.array([limits.get(name, np.inf) for name in KWS_FEATURE_NAMES])
    weights = fit_logistic_regression(trials.features, trials.is_correct, trials.weight, signs, max_magnitudes)
    confidence = expit(trials.features @ weights)
    order = np.argsort(-confidence)
    over_budget = order[trials.false_alarm_rate[order].cumsum() > MAX_FALSE_ALARMS_PER_HOUR]
    threshold = max(MIN_THRESHOLD, math.ceil(100 * confidence[over_budget].max(initial=0)) / 100)
    weights_by_name = {name: round(float(weight), 4) for name, weight in zip(KWS_FEATURE_NAMES, weights, strict=True)}
    return replace(calibration, threshold=min(threshold, 0.99), weights=weights_by_name), confidence


def print_operating_points(trials: SpottingTrials, confidence: np.ndarray, thresholds: Sequence[float]) -> None:
    print("threshold, and for a wake word: false alarms an hour, found in sentences, found in calls")
    for threshold in sorted(thresholds):
        is_accepted = confidence >= threshold
        contributions = (
            trials.false_alarm_rate[is_accepted],
            trials.hit_rate[is_accepted & ~trials.is_invocation],
            trials.hit_rate[is_accepted & trials.is_invocation],
        )
        print(f"{threshold:.2f}", *(f"{values.sum():8.3f}" for values in contributions))


def save_calibration(model: malgwi.Model, calibration: KwsCalibration) -> None:
    calibrations = json.loads(CALIBRATION_FILE.read_text("utf-8")) | {get_model_kind(model): asdict(calibration)}
    write_file(CALIBRATION_FILE, json.dumps(calibrations, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="*")
    parser.add_argument("--recipe")
    parser.add_argument("--speech", nargs="+", required=True)
    parser.add_argument("--aligner", help="An English phone model. The default is the first model.")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument(
        "--allowance",
        type=float,
        help="The filler penalty. Run twice after changing it: the previous weights prune the candidates.",
    )
    options = parser.parse_args()
    sentences = align_sentences(options.speech, malgwi.load(options.aligner or options.models[0]), options.minutes)
    if options.recipe:
        tests = list(generate_whole_word_tests(options.recipe, sentences))
    else:
        keywords, samples = build_typed_keyword_test(sentences)
        tests = [(malgwi.load(name), keywords, samples) for name in options.models]

    calibration = load_calibration(tests[0][0])
    if options.allowance is not None:
        calibration = replace(calibration, filler_penalty=options.allowance)
    trial_sets = [collect_trials(*test, calibration) for test in tests]
    trials = SpottingTrials(*map(np.concatenate, zip(*trial_sets, strict=True)))
    trials = trials._replace(
        false_alarm_rate=trials.false_alarm_rate / len(trial_sets), hit_rate=trials.hit_rate / len(trial_sets)
    )
    calibration, confidence = fit_calibration(trials, calibration, is_phone_model=not options.recipe)
    print_operating_points(trials, confidence, [0, 0.1, 0.3, 0.5, 0.7, 0.9, calibration.threshold])
    print(calibration)
    for name, model_trials in zip(options.models, trial_sets, strict=False):
        is_accepted = model_trials.features @ list(calibration.weights.values()) >= logit(calibration.threshold)
        print(f"{name}: {model_trials.false_alarm_rate[is_accepted].sum():.3f} false alarms an hour")
    save_calibration(tests[0][0], calibration)


if __name__ == "__main__":
    main()
