"""Fit the built-in confidence models, and store them in src/malgwi/confidence/data/baselines.json.

    python -m scripts.fit_confidence [words] [phones]

Models of several sizes decode in-grammar speech and out-of-grammar speech by held-out speakers, and non-speech. Only
the corpora that may train shipped weights are used.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import expit

import malgwi
from benchmarks.experiment_utils import load_recordings
from benchmarks.harness import CORPORA_DIRECTORY
from malgwi import Model, Recording
from malgwi.audio.io import Audio
from malgwi.augmentation.level import db_to_amplitude
from malgwi.augmentation.noise import loop_segment
from malgwi.confidence.decision import Thresholds
from malgwi.confidence.features.likelihood import LikelihoodFeatures
from malgwi.confidence.maxent_training import fit_sign_constrained_weights
from malgwi.confidence.model import BASELINES_FILE
from malgwi.core.files import write_file

L2_PENALTY = 1e-3  # applied to each weight times its feature's standard deviation
# Constrain the sign of each feature's weight, so that the fit cannot exploit artifacts of these corpora.
# A sign of 0 excludes the feature.
WEIGHT_SIGNS = LikelihoodFeatures(
    background_llr=1,
    gop_cost=-1,
    unaligned_speech_fraction=-1,
    speech_fraction=1,
    pattern_distance=0,
    normalized_llr=1,
    worst_word_gop_gap=-1,
    unaligned_speech=-1,
    excess_silence=-1,
)

NO_CONFIDENCE_SETTINGS = {"confidence": False}  # only the features are needed

rng = np.random.default_rng(0)
WeightedExample = tuple[LikelihoodFeatures, float, bool, float]  # features, posterior, is_correct, weight


load_split = cache(load_recordings)


def sample_items(items: Sequence, count: int) -> list:
    return [items[index] for index in rng.permutation(len(items))[:count]]


def sample_negatives(count: int) -> list[Recording]:
    """Sample `count` one-second segments of household noise, and `count` fragments of read sentences."""
    noises, sentences = load_split("noise/all"), sample_items(load_split("librispeech/extra"), count)
    segments = [(noises[index % len(noises)], rng.uniform(0, 55), 1.0) for index in range(count)]
    segments += [(sentence, 0.0, min(rng.uniform(0.9, 4.0), sentence.read().duration)) for sentence in sentences]
    return [replace(recording, text="", start=start, end=start + length) for recording, start, length in segments]


def generate_examples(
    model: Model, phrases: Sequence[str], recordings: Sequence[Recording], weight: float
) -> Iterator[WeightedExample]:
    recognizer = malgwi.Recognizer(model, grammar=list(phrases), clues=True)
    for recording in recordings:
        result = recognizer.recognize(recording.read())
        if result.case:
            all_features, is_correct = result.case.spans[0].features, result.alternatives[0].text == recording.text
            features = LikelihoodFeatures(*(getattr(all_features, name) for name in LikelihoodFeatures._fields))
            yield features, expit(all_features.posterior_logit), is_correct, weight / len(recordings)


def generate_test_mix(
    model: Model, phrases: Sequence[str], recordings: Sequence[Recording], count: int
) -> Iterator[WeightedExample]:
    """Yield examples weighted as 60% in-grammar speech, 15% other words, and 25% noise and sentence fragments."""
    in_grammar = sample_items([recording for recording in recordings if recording.text in phrases], count)
    yield from generate_examples(model, phrases, in_grammar, 0.52)
    noises = sample_negatives(count // 4)[: count // 4]
    noisy = [
        NoisyRecording("", "", recording.text, parts=(recording, noise))
        for recording, noise in zip(in_grammar, noises, strict=False)
    ]
    yield from generate_examples(model, phrases, noisy, 0.08)
    yield from generate_examples(
        model,
        phrases,
        sample_items([recording for recording in recordings if recording.text not in phrases], count),
        0.15,
    )
    yield from generate_examples(model, phrases, sample_negatives(count // 3), 0.25)


@dataclass(frozen=True, slots=True)
class ConcatenatedRecording(Recording):
    parts: tuple[Recording, ...] = ()

    def read(self) -> Audio:
        parts = [part.read() for part in self.parts]
        return Audio(
            np.concatenate([part.samples / max(abs(part.samples).max(), 1e-4) for part in parts]), parts[0].rate
        )


@dataclass(frozen=True, slots=True)
class NoisyRecording(ConcatenatedRecording):
    def read(self) -> Audio:
        speech, noise = (part.read() for part in self.parts)
        samples = np.pad(speech.samples, speech.rate // 2)
        gain = abs(samples).max() / abs(noise.samples).max() * db_to_amplitude(-rng.uniform(12, 24))
        return Audio(samples + loop_segment(noise.samples, 0, len(samples)) * np.float32(gain), speech.rate)


def build_word_pairs(words: Sequence[str], recordings: Sequence[Recording]) -> tuple[list[str], list[Recording]]:
    """Return two-word phrases, and recordings of those phrases, of single words, and of other word pairs."""
    phrases = [f"{first} {second}" for first, second in pairwise(words[:4])]
    word_recordings = [recording for recording in recordings if recording.text in words]
    pairs = [
        (first, second)
        for first in word_recordings
        for second in word_recordings
        if first.speaker == second.speaker and first is not second
    ]
    concatenated = [
        ConcatenatedRecording("", "", f"{first.text} {second.text}", parts=(first, second)) for first, second in pairs
    ]
    return phrases, [*concatenated, *sample_items(word_recordings, len(concatenated) // 2)]


def generate_word_examples() -> Iterator[WeightedExample]:
    commands = load_split("commands/train")
    words = sorted({recording.text for recording in commands})
    speakers = [speaker for speaker, _ in Counter(recording.speaker for recording in commands).most_common()]
    held_out = set(speakers[::4])
    for utterance_count in (5, 12, 12, 30, 30, 80, 250):
        vocabulary = sample_items(words, 5)
        train_pool = [recording for recording in commands if recording.speaker not in held_out]
        training = [
            recording
            for word in vocabulary
            for recording in sample_items(
                [recording for recording in train_pool if recording.text == word], utterance_count
            )
        ]
        model = malgwi.train(training, recipe="words", settings=NO_CONFIDENCE_SETTINGS, jobs=1)
        test_pool = [recording for recording in commands if recording.speaker in held_out]
        yield from generate_test_mix(model, vocabulary, test_pool, 300)
        yield from (
            (*example[:3], example[3] / 2)
            for example in generate_test_mix(model, *build_word_pairs(vocabulary, test_pool), 100)
        )
    for speaker in speakers[:30]:  # speaker-dependent models, from one or two utterances per word
        speaker_recordings = [recording for recording in commands if recording.speaker == speaker]
        vocabulary = [
            word
            for word, utterance_count in Counter(recording.text for recording in speaker_recordings).most_common(4)
            if utterance_count > 1
        ]
        training = [
            recording
            for word in vocabulary
            for recording in [recording for recording in speaker_recordings if recording.text == word][::2]
        ]
        model = malgwi.train(training, recipe="words", settings=NO_CONFIDENCE_SETTINGS, jobs=1)
        test_set = [recording for recording in speaker_recordings if recording not in training]
        yield from ((*example[:3], example[3] / 10) for example in generate_test_mix(model, vocabulary, test_set, 12))


def perturb_sentence(sentence: str, vocabulary: Sequence[str]) -> str:
    """Return `sentence` with one word substituted or inserted."""
    words, word_index = sentence.split(), rng.integers(len(sentence.split()))
    return " ".join([*words[:word_index], *sample_items(vocabulary, 1), *words[word_index + rng.integers(2) :]])


def generate_phone_examples() -> Iterator[WeightedExample]:
    an4_recordings, commands = load_split("an4/train"), load_split("commands/train")
    held_out = set(sorted({recording.speaker for recording in an4_recordings})[::4])
    training = [recording for recording in an4_recordings if recording.speaker not in held_out]
    small_model = malgwi.train(
        training,
        recipe="phones",
        lexicon=CORPORA_DIRECTORY / "an4/lexicon.txt",
        settings=NO_CONFIDENCE_SETTINGS,
        jobs=1,
    )
    large_model = malgwi.train(
        load_split("librispeech/train")[::5], recipe="phones", settings=NO_CONFIDENCE_SETTINGS, jobs=1
    )
    sentences = [recording for recording in load_split("librispeech/extra") if len(recording.text.split()) <= 12]
    for model, recordings in (
        (small_model, [recording for recording in an4_recordings if recording.speaker in held_out]),
        (large_model, sentences),
    ):
        texts = sorted({recording.text for recording in recordings})
        vocabulary = sorted({word for text in texts for word in text.split()})
        phrases = [*texts[::2], *(perturb_sentence(text, vocabulary) for text in texts[1::4])]
        yield from generate_test_mix(model, phrases, recordings, 120)
        for _ in range(2):
            command_words = sample_items(sorted({recording.text for recording in commands}), 5)
            yield from (
                (*example[:3], example[3] / 2) for example in generate_test_mix(model, command_words, commands, 200)
            )


def fit_weights(
    examples: list[WeightedExample], signs: LikelihoodFeatures = WEIGHT_SIGNS
) -> tuple[float, dict[str, float]]:
    """Return the bias and weights that best fit P(correct) = sigmoid(bias + weights · features) * posterior."""
    features, posterior, is_correct, weight = (np.array(column) for column in zip(*examples, strict=True))
    inputs = np.column_stack([np.ones(len(features)), features])

    def compute_confidence(weights: np.ndarray) -> np.ndarray:
        return np.clip(posterior / (1 + np.exp(np.clip(-inputs @ weights, -30, 30))), 1e-4, 1 - 1e-4)

    def compute_loss(weights: np.ndarray) -> float:
        likelihoods = np.where(is_correct, compute_confidence(weights), 1 - compute_confidence(weights))
        return (
            -np.average(np.log(likelihoods), weights=weight)
            + L2_PENALTY * ((weights * inputs.std(axis=0)) ** 2).sum() / 2
        )

    max_magnitudes = np.array([np.inf, *(np.inf if sign else 0 for sign in signs)])
    weights = fit_sign_constrained_weights(compute_loss, np.array([0, *signs]), max_magnitudes, has_gradient=False)
    accepted = compute_confidence(weights) >= Thresholds.accept
    for name, mask in (("correct", is_correct), ("incorrect", ~is_correct)):
        print(f"{np.average(accepted[mask], weights=weight[mask]):.0%} of {name} hypotheses accepted")
    bias, *rounded = weights.round(2).tolist()
    return bias, {name: weight for name, weight in zip(LikelihoodFeatures._fields, rounded, strict=True) if weight}


def save_baseline(name: str, bias: float, weights: dict[str, float]) -> None:
    """Replace `bias` and `weights` in the entry `name` of BASELINES_FILE, and keep its other fields."""
    baselines = json.loads(BASELINES_FILE.read_bytes())
    baselines[name] |= {"bias": bias, "weights": weights}
    write_file(BASELINES_FILE, json.dumps(baselines, indent=2) + "\n")
    print(f"Wrote the entry {name!r} of {BASELINES_FILE}", flush=True)


def main() -> None:
    kinds = {"words": generate_word_examples, "phones": generate_phone_examples}
    for kind in sys.argv[1:] or kinds:
        rng.bit_generator.state = np.random.default_rng(0).bit_generator.state  # each kind as if it ran alone
        save_baseline(kind, *fit_weights(list(kinds[kind]())))


if __name__ == "__main__":
    main()
