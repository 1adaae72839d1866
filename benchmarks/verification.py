"""The published experiment on anti-phone verification, in Korean and English: 552 keywords and 166 non-keywords.

    python -m benchmarks.verification [pansori] [librispeech]

Each word is extracted from a sentence by forced alignment. The search selects the keyword with the highest gain over
the filler model. Each variant accepts or rejects it at the threshold that minimizes FR + FAO on the dev split.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import malgwi
from benchmarks.experiment_utils import load_recordings
from benchmarks.harness import WORK_DIRECTORY, print_table
from malgwi.confidence.antiphones import AntiPhoneSettings, AntiPhoneVerifier
from malgwi.evaluation.detection import compute_auroc
from malgwi.features.front_end import Features
from malgwi.kws.calibration import load_calibration
from malgwi.kws.candidates import CandidateFinder, KeywordSearch
from malgwi.kws.keyword_graph import compile_keywords

KEYWORD_COUNT, NON_KEYWORD_COUNT = 552, 166
MIN_PHONE_COUNT, MARGIN_FRAMES = 6, 3  # the margin is on each side of a word
MIN_LOGIT = -15.0  # low enough that the search itself rejects almost nothing
# name: (settings, the paper's CA / FAI / FR / FAO)
VARIANTS = {
    "1 Gaussian": ({"anti_gaussians": 1}, "70.9 / 5.1 / 24.1 / 32.5"),
    "2 Gaussians": ({"anti_gaussians": 2}, "69.5 / 8.5 / 22.0 / 22.5"),
    "3 Gaussians": ({}, "78.0 / 8.5 / 13.4 / 27.5"),
    "3, restricted phones": ({"anti_cut": "restricted"}, "75.9 / 5.0 / 19.0 / 27.5"),
    "3, phonetic classes": ({"anti_cut": "classes"}, "73.6 / 8.5 / 17.9 / 21.5"),
    "3, statistical clusters": ({"anti_cut": "clusters"}, "78.0 / 8.5 / 13.5 / 20.5"),
    "All Gaussians": ({"anti_gaussians": 1024}, ""),
    "3, as a loop": ({"anti_matching": "loop"}, ""),
    "3, f = −10": ({"anti_focus": -10}, ""),
}


class KeywordHypothesis(NamedTuple):
    units: tuple[int, ...]
    frames: np.ndarray
    logit: float


class VerificationTrials(NamedTuple):
    hypotheses: list[KeywordHypothesis | None]
    is_keyword: np.ndarray
    is_correct: np.ndarray
    vocabulary: set[int]


def load_or_train_model(corpus: str) -> malgwi.Model:
    if not (path := WORK_DIRECTORY / f"{corpus}.malgwi").exists():
        malgwi.train(load_recordings(f"{corpus}/train"), recipe="phones").save(path)
    return malgwi.load(path)


def extract_words(model: malgwi.Model, split: str) -> dict[str, Features]:
    """Return the features of one occurrence each of KEYWORD_COUNT + NON_KEYWORD_COUNT words, or of all, if fewer."""
    aligner, recordings, words = malgwi.Aligner(model), load_recordings(split), {}
    for index in np.random.default_rng(0).permutation(len(recordings)):
        audio = recordings[index].read()
        try:
            alignment = aligner.align(audio, recordings[index].text)
        except malgwi.MalgwiError:
            continue
        frames, is_speech = model.front_end.compute_features(audio)
        for word in alignment.words:
            if sum(word.start <= phone.start < word.end for phone in alignment.phones) >= MIN_PHONE_COUNT:
                span = slice(max(0, round(100 * word.start) - MARGIN_FRAMES), round(100 * word.end) + MARGIN_FRAMES)
                words.setdefault(word.word, Features(frames[span], is_speech[span]))
        if len(words) >= KEYWORD_COUNT + NON_KEYWORD_COUNT:
            break
    return words


def detect_keywords(model: malgwi.Model, split: str) -> VerificationTrials:
    word_features = extract_words(model, split)
    words = np.random.default_rng(0).permutation(list(word_features))[: KEYWORD_COUNT + NON_KEYWORD_COUNT].tolist()
    keywords = words[: len(words) * KEYWORD_COUNT // (KEYWORD_COUNT + NON_KEYWORD_COUNT)]
    print(f"{split}: {len(keywords)} keywords and {len(words) - len(keywords)} others", file=sys.stderr)
    graph = compile_keywords(keywords, model.acoustic, model.pronouncer)
    search = KeywordSearch(graph, model.acoustic, load_calibration(model), MIN_LOGIT)
    hypotheses, is_correct = [], []
    for word_index, word in enumerate(words):
        finder = CandidateFinder(search)
        candidates = [candidate for block in finder.feed(word_features[word], is_last=True) for candidate in block]
        best = max(candidates, key=lambda candidate: candidate.llr, default=None)
        hypotheses.append(
            best
            and KeywordHypothesis(graph.units[best.hmm_index], finder.get_candidate_frames(best).copy(), best.logit)
        )
        is_correct.append(best is not None and graph.hmms.keyword[best.hmm_index] == word_index)
    vocabulary = {unit for units in graph.units for unit in units}
    return VerificationTrials(hypotheses, np.arange(len(words)) < len(keywords), np.array(is_correct), vocabulary)


def score_trials(model: malgwi.Model, trials: VerificationTrials, settings: dict) -> tuple[np.ndarray, int, float]:
    """Return each trial's score, the anti-models' Gaussian count per frame, and the CPU microseconds per word."""
    anti_phone_settings = AntiPhoneSettings(**settings)
    anti_phones = AntiPhoneVerifier(
        model.acoustic, model.monophones, whole_words=False, settings=anti_phone_settings, vocabulary=trials.vocabulary
    )
    for _ in range(2):  # the first pass warms the per-word cache
        start_time = time.process_time()
        scores = [
            anti_phones.verify_word((hypothesis.units,), hypothesis.frames) if hypothesis else -np.inf
            for hypothesis in trials.hypotheses
        ]
    return np.array(scores), anti_phones.gaussians_per_frame, 1e6 * (time.process_time() - start_time) / len(scores)


def compute_rates(trials: VerificationTrials, accepted: np.ndarray) -> np.ndarray:
    """Return CA, FAI, FR and FAO, in percent."""
    keyword_outcomes = (accepted & trials.is_correct, accepted & ~trials.is_correct, ~accepted)
    fractions = [*(flags[trials.is_keyword].mean() for flags in keyword_outcomes), accepted[~trials.is_keyword].mean()]
    return 100 * np.array(fractions)


def evaluate_scores(
    dev: VerificationTrials, dev_scores: np.ndarray, test: VerificationTrials, scores: np.ndarray
) -> list[str]:
    threshold = min(
        np.sort(dev_scores[dev_scores > -np.inf]),
        key=lambda candidate_threshold: compute_rates(dev, dev_scores >= candidate_threshold)[2:].sum(),
    )
    is_scored = test.is_correct | ~test.is_keyword
    area = compute_auroc(np.maximum(scores, -1e9)[is_scored], test.is_correct[is_scored])
    return [*(f"{rate:.1f}" for rate in compute_rates(test, scores >= threshold)), f"{area:.3f}"]


def compare_variants(corpus: str) -> Iterator[Sequence[object]]:
    model = load_or_train_model(corpus)
    dev, test = detect_keywords(model, f"{corpus}/dev"), detect_keywords(model, f"{corpus}/test")
    unverified = compute_rates(test, np.array([hypothesis is not None for hypothesis in test.hypotheses]))
    yield "No verification", *(f"{rate:.1f}" for rate in unverified), "", "", "", ""
    for name, (settings, published) in VARIANTS.items():
        scores, gaussian_count, microseconds = score_trials(model, test, settings)
        yield (
            name,
            *evaluate_scores(dev, score_trials(model, dev, settings)[0], test, scores),
            gaussian_count,
            round(microseconds),
            published,
        )

    dev_logits, test_logits = (
        np.array([hypothesis.logit if hypothesis else -np.inf for hypothesis in trials.hypotheses])
        for trials in (dev, test)
    )
    yield "The spotter's confidence", *evaluate_scores(dev, dev_logits, test, test_logits), "", "", ""


if __name__ == "__main__":
    for name in sys.argv[1:] or ("pansori", "librispeech"):
        header = [name, "CA", "FAI", "FR", "FAO", "AUROC", "Gaussians", "CPU µs a word", "The paper"]
        print_table(header, compare_variants(name))
