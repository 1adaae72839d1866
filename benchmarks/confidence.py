"""Maximum-entropy confidence: the paper's tables, the default models' metrics, and the CPU cost.

    python -m benchmarks.confidence [commands] [an4] [pansori] [librispeech] [cost]

A model that is missing from the work directory is trained with the defaults, on its corpus's `train` split only.
"""

import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

import malgwi
from benchmarks.harness import CORPORA_DIRECTORY, WORK_DIRECTORY, load_rows, print_table
from malgwi.confidence.classes import CORRECT
from malgwi.confidence.decision import SignalQuality
from malgwi.confidence.features.extractor import ConfidenceFeatureExtractor
from malgwi.confidence.features.schema import ConfidenceFeatures
from malgwi.confidence.features.vad import run_vad
from malgwi.confidence.maxent import MaxEnt
from malgwi.confidence.maxent_training import KNOT_QUANTILES, MaxEntDataset, RidgePenalties, expand_features, fit_maxent
from malgwi.confidence.model import ConfidenceClassifiers
from malgwi.decoder.surface_words import merge_surface_words
from malgwi.evaluation.detection import (
    compute_auroc,
    compute_calibration_error,
    compute_false_accept_rate,
    compute_normalized_cross_entropy,
)
from malgwi.model.model import load_vad_front_end
from malgwi.recognition.speech_verifier import SpeechVerifier
from malgwi.text.edit_distance import align_words, normalize_words
from malgwi.text.pos_tags import get_pos_tag, is_content_tag
from malgwi.training.confidence.examples import SENTENCE_WORD_FEATURES, Vocabulary, label_words

FOLD_COUNT, NBEST_SIZE, PAPER_FALSE_REJECT_RATE = 10, 50, 0.124
FEATURE_BY_LETTER = {"A": "acoustic_score", "S": "total_score", "L": "lm_log_prob", "F": "log_frame_count"}
PAPER_ERROR_RATES = {  # false reject and false accept rates, in percent
    **{"S": (11.9, 18.7), "A": (11.9, 18.7), "L": (11.9, 14.4), "AS": (11.7, 18.8), "LS": (12.0, 14.7)},
    **{"AL": (12.2, 14.3), "ASL": (12.3, 14.3), "ASLF": (12.4, 13.7), "ASLFT": (12.3, 13.7)},
}
EXTRA_FEATURE_SETS = {
    "the lattice": ["posterior_logit", "frame_posterior_logit", "margin", "log_lattice_density"],
    "anti-phones": ["antiphone_score", "min_antiphone_margin"],
    "ratios and shortfalls": [
        "background_llr",
        "gop_cost",
        "normalized_llr",
        "mean_phone_gop_cost",
        "max_phone_gop_cost",
        "mean_competitor_llr",
    ],
    "durations": ["log_phone_count", "log_frames_per_state", "single_frame_state_fraction", "log_max_state_frames"],
    "all of ours": ["posterior_logit", "baseline_logit", *SENTENCE_WORD_FEATURES],
}
EMPTY_MAXENT = MaxEnt((), np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(2))


class WordExample(NamedTuple):
    features: Sequence[float]
    indicators: tuple[str, ...]  # indicator features: the word, then its POS tag
    label: int
    speaker: str
    confidence: float = 0.0


class DecodedExamples(NamedTuple):
    one_best: list[WordExample]  # words of the 1-best hypotheses
    nbest: list[WordExample]  # distinct words of the 50-best lists, with only the paper's features


def load_scored_recordings(split: str) -> list[malgwi.Recording]:
    """Load a split, without Korean transcripts that contain digits or Latin letters: their spelling is ambiguous."""
    rows = load_rows(split)
    if split in ("pansori/dev", "pansori/test"):
        rows = [row for row in rows if not re.search(r"[\dA-Za-z]", row["text"])]
    return [malgwi.Recording(row["path"], row["path"], row["text"], row["speaker"]) for row in rows]


def load_or_train_model(corpus: str) -> malgwi.Model:
    if not (path := WORK_DIRECTORY / f"confidence-{corpus}.malgwi").exists():
        lexicon = CORPORA_DIRECTORY / "an4/lexicon.txt" if corpus == "an4" else None
        malgwi.train(load_scored_recordings(f"{corpus}/train"), lexicon=lexicon, jobs=1).save(path)
    return malgwi.load(path)


class LatticeKeepingRecognizer(malgwi.Recognizer):
    """Keeps the lattice of the most recent recording in `last_lattice`."""

    def _build_result(self, decoded: Any, *args: Any) -> malgwi.Result:
        self.last_lattice = decoded and decoded.lattice
        return super()._build_result(decoded, *args)


def decode_examples(model: malgwi.Model, recordings: list[malgwi.Recording], lm: Any = None) -> DecodedExamples:
    recognizer, examples = LatticeKeepingRecognizer(model, lm=lm, clues=True), DecodedExamples([], [])
    tokens = recognizer.engine.decoder.word_graph.words
    vocabulary = Vocabulary(tokens)
    for result, recording in zip(recognizer.recognize_all(recordings, jobs=1), recordings, strict=True):
        if result.case:
            labels = label_words(result, recording.text, vocabulary)
            for features, indicators, label, word in zip(
                result.case.word_features, result.case.indicators, labels, result.words, strict=True
            ):
                examples.one_best.append(WordExample(features, indicators, label, recording.speaker, word.confidence))
            examples.nbest.extend(extract_nbest_words(model, recognizer.last_lattice, tokens, recording))
    return examples


def extract_nbest_words(
    model: malgwi.Model, lattice: Any, tokens: Sequence[str], recording: malgwi.Recording
) -> Iterator[WordExample]:
    visited_spans = set()
    for path in islice(lattice.iterate_nbest(), NBEST_SIZE):
        words = merge_surface_words(lattice.get_word_spans(path), tokens, len(tokens))
        alignment = align_words(normalize_words(recording.text), tuple(word.text.casefold() for word in words))
        for (text, spans), is_correct in zip(
            words, [reference == hypothesis for reference, hypothesis in alignment if hypothesis], strict=True
        ):
            start, end = spans[0].start, spans[-1].end
            if (text, start, end) not in visited_spans:
                visited_spans.add((text, start, end))
                acoustic_score, lm_score = (
                    sum(span.acoustic_score for span in spans),
                    sum(span.language_score for span in spans),
                )
                search_score = acoustic_score + lattice.language_weight * (lm_score - lattice.word_penalty * len(spans))
                frame_count = end - start
                features = ConfidenceFeatures(
                    acoustic_score=acoustic_score / frame_count,
                    lm_log_prob=lm_score,
                    total_score=search_score / frame_count,
                    log_frame_count=frame_count,
                )
                tag = get_pos_tag(
                    tokens[spans[0].label], model.pronouncer.language, model.confidence_model.token_to_tag
                )
                yield WordExample(features, (f"word {text}", f"tag {tag}"), int(not is_correct), recording.speaker)


def cross_validate(
    words: list[WordExample], feature_names: list[str], indicator_slice: slice, published: bool
) -> tuple[Any, Any, float]:
    """Return the content words' confidences, whether each is correct, and the CPU seconds for one fit.

    With `published`, features are linear (no knots), and correct and incorrect words have equal total weight.
    """
    words = [word for word in words if is_content_tag(word.indicators[1].removeprefix("tag "))]
    feature_matrix, labels = np.array([word.features for word in words]), np.array([word.label for word in words])
    fold_ids = np.unique([word.speaker for word in words], return_inverse=True)[1] % FOLD_COUNT
    is_correct, confidence, start_time = labels == CORRECT, np.empty(len(words)), time.process_time()
    for fold in np.unique(fold_ids):
        train_indices, test_indices = np.flatnonzero(fold_ids != fold), np.flatnonzero(fold_ids == fold)
        correct_fraction = is_correct[train_indices].mean()
        weights = (
            np.where(is_correct[train_indices], 0.5 / correct_fraction, 0.5 / (1 - correct_fraction))
            if published
            else np.ones(len(train_indices))
        )
        examples = MaxEntDataset(
            feature_matrix[train_indices],
            labels[train_indices],
            weights,
            [words[index].indicators[indicator_slice] for index in train_indices],
        )
        initial_model = expand_features(
            EMPTY_MAXENT, feature_names, examples.feature_matrix, () if published else KNOT_QUANTILES
        )
        fitted_model = fit_maxent(initial_model, examples, RidgePenalties(), monotonic=not published)
        confidence[test_indices] = fitted_model.predict_posteriors(
            feature_matrix[test_indices], [words[index].indicators[indicator_slice] for index in test_indices]
        )[:, 0]
    return confidence, is_correct, (time.process_time() - start_time) / len(np.unique(fold_ids))


def generate_paper_rows(words: list[WordExample]) -> Iterator[Sequence[object]]:
    for name in [*PAPER_ERROR_RATES, "ASLFTW"]:
        indicator_slice = slice(0 if "W" in name else 1, 2 if "T" in name else 1)
        confidence, is_correct, seconds = cross_validate(
            words, [FEATURE_BY_LETTER[letter] for letter in name if letter in FEATURE_BY_LETTER], indicator_slice, True
        )
        rates = (
            f"{100 * is_error.mean():.1f}"
            for is_error in (confidence[is_correct] < 0.5, confidence[~is_correct] >= 0.5)
        )
        yield (
            name,
            *PAPER_ERROR_RATES.get(name, ("", "")),
            *rates,
            f"{compute_auroc(confidence, is_correct):.2f}",
            f"{seconds:.2f}",
        )


def generate_extra_feature_rows(words: list[WordExample]) -> Iterator[Sequence[object]]:
    for name, feature_names in {"": [], **EXTRA_FEATURE_SETS}.items():
        confidence, is_correct, seconds = cross_validate(
            words, [*FEATURE_BY_LETTER.values(), *feature_names], slice(None), False
        )
        yield f"with {name}" if name else "ASLFTW", *format_metrics(confidence, is_correct), f"{seconds:.2f}"


def format_metrics(confidence: Any, is_correct: Any) -> list[str]:
    return [
        f"{compute_auroc(confidence, is_correct):.3f}",
        f"{compute_normalized_cross_entropy(confidence, is_correct):.3f}",
        f"{100 * compute_false_accept_rate(confidence, is_correct, PAPER_FALSE_REJECT_RATE):.1f}",
        f"{compute_calibration_error(confidence, is_correct):.3f}",
    ]


def benchmark_sentences(corpus: str) -> None:
    model, header = load_or_train_model(corpus), ["AUROC", "NCE", "FA at FR 12.4", "Calibration error"]
    test = decode_examples(
        model,
        load_scored_recordings(f"{corpus}/test"),
        CORPORA_DIRECTORY / "an4/bigram.arpa" if corpus == "an4" else None,
    )
    confidence, is_correct = (
        np.array([word.confidence for word in test.one_best]),
        np.array([not word.label for word in test.one_best]),
    )
    print_table(
        [f"`{corpus}` test", *header],
        [[f"{len(is_correct)} words, {sum(~is_correct)} wrong", *format_metrics(confidence, is_correct)]],
    )
    if corpus != "an4":
        dev = decode_examples(model, load_scored_recordings(f"{corpus}/dev"))
        columns = ["Paper's FR", "Paper's FA", "FR", "FA", "AUROC", "CPU s a fit"]
        print_table([f"`{corpus}`, 50 best", *columns], generate_paper_rows(dev.nbest + test.nbest))
        print_table(
            [f"`{corpus}`, best guess", *header, "CPU s a fit"],
            generate_extra_feature_rows(dev.one_best + test.one_best),
        )


def benchmark_commands() -> None:
    recordings = load_scored_recordings("commands/test") + load_scored_recordings("commands/unknown")
    recognizer = malgwi.Recognizer(load_or_train_model("commands"))
    results = list(recognizer.recognize_all(recordings, jobs=1))
    in_grammar = np.array([recording.text in recognizer.model.phrases for recording in recordings])
    hypotheses = [result.alternatives[0].text if result.alternatives else None for result in results]
    is_correct = np.array(
        [hypothesis == recording.text for hypothesis, recording in zip(hypotheses, recordings, strict=True)]
    )
    accepted = np.array([result.decision == "accept" for result in results])
    rates = (
        (accepted & is_correct)[in_grammar],
        (accepted & ~is_correct)[in_grammar],
        ~accepted[in_grammar],
        accepted[~in_grammar],
    )
    row = [f"{100 * flags.mean():.1f}" for flags in rates] + format_metrics(
        np.array([result.confidence for result in results]), is_correct
    )[:2]
    print_table(["`commands`", "CA", "FAI", "FR", "FAO", "AUROC", "NCE"], [["at the default decision", *row]])


def benchmark_cost() -> None:
    """Compare the time of confidence feature extraction and scoring with the rest of recognition, after start-up."""
    confidence_seconds = [0.0]

    def wrap_with_timer(method: Callable[..., Any]) -> Callable[..., Any]:
        def call_timed(*arguments: Any) -> Any:
            start_time = time.perf_counter()
            result = method(*arguments)
            confidence_seconds[0] += time.perf_counter() - start_time
            return result

        return call_timed

    for owner, method_name in (
        (ConfidenceFeatureExtractor, "extract_features"),
        (ConfidenceClassifiers, "predict_posteriors"),
        (SignalQuality, "from_samples"),
        (SpeechVerifier, "compute_speech_prob"),
    ):
        setattr(owner, method_name, wrap_with_timer(getattr(owner, method_name)))
    rows = []
    for corpus, count in (("commands", 1503), ("an4", 130), ("pansori", 100), ("librispeech", 40)):
        recognizer, recordings = (
            malgwi.Recognizer(load_or_train_model(corpus)),
            load_scored_recordings(f"{corpus}/test")[:count],
        )
        recognizer.recognize(recordings[0].read())
        run_vad(load_vad_front_end(), recordings[0].read())  # loads the VAD model, which counts as start-up
        confidence_seconds[0], start_time = 0.0, time.perf_counter()
        list(recognizer.recognize_all(recordings, jobs=1))
        recognition_seconds = time.perf_counter() - start_time - confidence_seconds[0]
        rows.append(
            [
                f"`{corpus}`",
                f"{recognition_seconds:.2f}",
                f"{confidence_seconds[0]:.3f}",
                f"{confidence_seconds[0] / recognition_seconds:.1%}",
            ]
        )
    print_table(["", "Recognition, s", "Confidence, s", "Added"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("commands", "an4", "pansori", "librispeech", "cost"):
        {"commands": benchmark_commands, "cost": benchmark_cost}.get(part, lambda: benchmark_sentences(part))()  # noqa: B023
