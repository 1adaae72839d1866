"""Audio for fit_spotting.py: sentences, simulated wake-word invocations, noise and music."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

import malgwi
from benchmarks.experiment_utils import load_recordings
from benchmarks.noise_mixing import load_held_out_noises, mix_noise
from malgwi.audio.io import Audio
from malgwi.augmentation.level import (
    LEVEL_WINDOW_SAMPLES,
    MIN_NOISE_POWER,
    compute_noise_gain,
    compute_peak_power,
    compute_window_powers,
)
from malgwi.augmentation.tones import sum_sinusoids

SAMPLE_RATE = 16_000
KEYWORD_COUNT, PHRASE_COUNT, INVOCATION_COUNT = 900, 200, 500
MAX_OCCURRENCES_PER_HOUR = 12  # per keyword; more frequent words would dominate the fit
TRAILING_SPEECH_PROBABILITY = 0.4  # the probability that speech follows an invocation immediately

rng = np.random.default_rng(0)
TimedLabels = list[tuple[str, float, float]]


class SpottingSample(NamedTuple):
    audio: Audio
    words: TimedLabels  # every word and every pair of adjacent words
    phones: TimedLabels
    is_invocation: bool = False  # simulates a user addressing a device
    speaker: str | None = None


def sample_items(items: Sequence, count: int) -> list:
    return [items[index] for index in rng.permutation(len(items))[:count]]


def align_sentences(manifests: Sequence[str], aligner: malgwi.Model, minutes: float) -> list[SpottingSample]:
    samples, align = [], malgwi.Aligner(aligner).align
    for recording in sample_items(
        [candidate for candidate in malgwi.read_data(manifests) if len(candidate.text.split()) > 7], 10**6
    ):
        audio = recording.read()
        try:
            alignment = align(audio, recording.text)
        except malgwi.MalgwiError:
            continue
        words = [(word.word, word.start, word.end) for word in alignment.words]
        pairs = [(f"{first[0]} {second[0]}", first[1], second[2]) for first, second in pairwise(words)]
        phones = [(phone.phone, phone.start, phone.end) for phone in alignment.phones]
        samples.append(SpottingSample(audio, words + pairs, phones, speaker=recording.speaker))
        if (minutes := minutes - audio.duration / 60) < 0:
            break
    return samples


def build_typed_keyword_test(sentences: Sequence[SpottingSample]) -> tuple[list[str], list[SpottingSample]]:
    """Return words and phrases sampled from `sentences`, and all the samples to search for them in."""
    hours = sum(sample.audio.duration for sample in sentences) / 3600
    counts = Counter(name for sample in sentences for name, *_ in sample.words)
    rare = [name for name, count in counts.items() if count <= MAX_OCCURRENCES_PER_HOUR * hours]
    keywords = sample_items([name for name in rare if " " not in name and len(name) > 2], KEYWORD_COUNT)
    keywords += sample_items([name for name in rare if " " in name and min(map(len, name.split())) > 3], PHRASE_COUNT)
    occurrences = {
        name: (sample, start, end) for sample in sentences for name, start, end in sample.words if end > start
    }
    invocations = [
        _build_invocation([_cut_segment(sample, start, end + (rng.random() < TRAILING_SPEECH_PROBABILITY))])
        for sample, start, end in (
            occurrences[name]
            for name in sample_items([keyword for keyword in keywords if keyword in occurrences], INVOCATION_COUNT)
        )
    ]
    nonspeech = [SpottingSample(audio, [], []) for audio in (*load_held_out_noises(), _synthesize_music())]
    return keywords, [*_add_random_noise(sentences, 0.3), *_add_random_noise(invocations, 0.7), *nonspeech]


def generate_whole_word_tests(
    recipe: str, sentences: Sequence[SpottingSample]
) -> Iterator[tuple[malgwi.Model, list[str], list[SpottingSample]]]:
    """Yield small whole-word models, each with keywords and test samples.

    The keywords are the model's words and pairs of them. In the samples, held-out speakers say these and other words.
    """
    utterances, by_speaker = load_recordings("commands/train"), defaultdict(dict)
    for utterance in utterances:
        by_speaker[utterance.speaker][utterance.text] = utterance
    test_speakers = dict(sorted(by_speaker.items())[::3])
    vocabulary, background_samples = (
        sorted({utterance.text for utterance in utterances}),
        build_typed_keyword_test(sentences)[1],
    )
    for word_count, utterances_per_word in ((2, 100), (4, 25), (8, 25), (8, 80)):
        words = sample_items(vocabulary, word_count)
        training = [
            utterance for utterance in utterances if utterance.text in words and utterance.speaker not in test_speakers
        ]
        model = malgwi.train(
            sample_items(training, word_count * utterances_per_word), recipe=recipe, settings={"copies": 3}, jobs=1
        )
        pairs, invocations = sample_items(list(permutations(words, 2)), word_count), []
        for phrase in [*((word,) for word in vocabulary), *pairs]:
            for speaker_utterances in sample_items(
                [
                    speaker_utterances
                    for speaker_utterances in test_speakers.values()
                    if set(phrase) <= set(speaker_utterances)
                ],
                120 // word_count,
            ):
                phrase_sample = _concatenate_samples(
                    [_trim_silence(speaker_utterances[word].read(), word) for word in phrase]
                )
                phrase_sample.words.extend(
                    [(" ".join(phrase), 0.0, phrase_sample.audio.duration)] if phrase[1:] else []
                )
                prefix, suffix = (_sample_fragment(sentences, phrase_sample) for _ in range(2))
                invocations.append(
                    _build_invocation(
                        ([phrase_sample], [phrase_sample, suffix], [prefix, phrase_sample, suffix])[
                            rng.choice([0, 0, 1, 2])
                        ]
                    )
                )
        negatives = [sample for sample in background_samples if not any(name in words for name, *_ in sample.words)]
        yield model, [*words, *map(" ".join, pairs)], [*negatives, *_add_random_noise(invocations, 0.3)]


def _cut_segment(sample: SpottingSample, start: float, end: float) -> SpottingSample:
    waveform = sample.audio.samples[max(0, int((start - 0.01) * SAMPLE_RATE)) : int((end + 0.03) * SAMPLE_RATE)]
    fade = np.minimum(1, np.minimum(np.arange(len(waveform)), np.arange(len(waveform))[::-1]) / (0.015 * SAMPLE_RATE))
    words, phones = (
        [
            (name, label_start - start, label_end - start)
            for name, label_start, label_end in labels
            if start <= label_start and label_end <= end
        ]
        for labels in (sample.words, sample.phones)
    )
    return SpottingSample(Audio((waveform * fade).astype(np.float32), SAMPLE_RATE), words, phones)


def _concatenate_samples(samples: Sequence[SpottingSample]) -> SpottingSample:
    words, phones, offset = [], [], 0.0
    for sample in samples:
        words += [(name, offset + start, offset + end) for name, start, end in sample.words]
        phones += [(name, offset + start, offset + end) for name, start, end in sample.phones]
        offset += sample.audio.duration
    return SpottingSample(
        Audio(np.concatenate([sample.audio.samples for sample in samples]), SAMPLE_RATE), words, phones
    )


def _build_invocation(parts: Sequence[SpottingSample]) -> SpottingSample:
    """Concatenate `parts` between two pauses, and add low-level white noise."""
    pause = SpottingSample(Audio(np.zeros(int(rng.uniform(0.4, 0.8) * SAMPLE_RATE), np.float32), SAMPLE_RATE), [], [])
    sample = _concatenate_samples([pause, *parts, pause])
    waveform = sample.audio.samples
    waveform += rng.normal(0, abs(waveform).max() * 10 ** -rng.uniform(2.3, 3.3), len(waveform)).astype(np.float32)
    return sample._replace(is_invocation=True)


def _trim_silence(audio: Audio, word: str) -> SpottingSample:
    power = compute_window_powers(audio.samples, 160)
    speech_times = np.flatnonzero(power >= power.max() / 300) / 100
    segment = _cut_segment(SpottingSample(audio, [], []), speech_times[0] - 0.03, speech_times[-1] + 0.03)
    return segment._replace(words=[(word, 0.0, segment.audio.duration)])


def _sample_fragment(sentences: Sequence[SpottingSample], level_reference: SpottingSample) -> SpottingSample:
    """Return three words of a random sentence, scaled to the peak power of `level_reference`."""
    sentence = sentences[rng.integers(len(sentences))]
    fragment = _cut_segment(sentence, sentence.words[2][1], sentence.words[4][2])
    target_power, power = (
        compute_peak_power(sample.audio.samples, LEVEL_WINDOW_SAMPLES) for sample in (level_reference, fragment)
    )
    fragment.audio.samples[:] *= compute_noise_gain(target_power, max(power, MIN_NOISE_POWER), snr_db=0)
    return fragment


def _add_random_noise(samples: Sequence[SpottingSample], probability: float) -> list[SpottingSample]:
    return [
        sample._replace(audio=mix_noise(sample.audio, rng.uniform(5, 20), rng))
        if rng.random() < probability
        else sample
        for sample in samples
    ]


def _synthesize_music() -> Audio:
    """A minute of synthetic notes, plucked and held."""
    notes = []
    for _ in range(150):
        time = np.arange(int(rng.choice([0.15, 0.3, 0.75]) * SAMPLE_RATE)) / SAMPLE_RATE
        pitch, harmonics = 110 * 2 ** (rng.integers(36) / 12), np.arange(1, 9)
        tone = sum_sinusoids(2 * np.pi * time, pitch * harmonics, rng.random(8) / harmonics, np.float64)
        notes.append(0.2 * tone * np.exp(-rng.uniform(0, 12) * time))
    return Audio(np.concatenate(notes).astype(np.float32), SAMPLE_RATE)
