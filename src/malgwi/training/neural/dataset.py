"""Labeled utterances, augmented anew for each epoch and grouped into pools from which batches are drawn."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from malgwi.audio.resampling import WIDEBAND_RATE as RATE
from malgwi.augmentation.pipeline import Augmenter, simulate_channel
from malgwi.augmentation.speed import resample_to_wideband
from malgwi.core.types import Floats, Halves, Ints, Longs
from malgwi.features.front_end import FrontEnd, StaticFeatureStream
from malgwi.features.spectrum import FRAME_RATE
from malgwi.nn.whisper.encoder import STRIDE, compute_whisper_input
from malgwi.parallel.disk_cache import read_mapped, write_mapped
from malgwi.training.neural.targets import LabeledUtterance

HOP_SAMPLES = RATE // FRAME_RATE
MAX_UTTERANCES_PER_TEXT = 150  # per epoch, so that a frequent word does not become the output for all short audio
SPEED_RANGE, TEMPO_RANGE = (0.86, 1.17), (0.82, 1.22)  # speed also shifts the formants
SPLIT_PROB = 0.3  # probability that a sentence is split into commands of a few words
MAX_PAUSE_FRAMES = 60  # per side
NONSPEECH_INTERVAL, NONSPEECH_FRAMES = 6000, 250  # in frames
COLOR_DB, COLOR_KNOTS = 4.0, 7
ANY_SILENCE = -1  # label of added pauses; matches any silence state


class ExamplePool(NamedTuple):
    inputs: Halves  # (frame_count / repeats, dim) concatenated examples; repeated encoder frames are stored once
    pdf_ids: Ints  # (frame_count,)
    lengths: Longs  # (example_count,) in rows of `inputs`


class PoolSpec(NamedTuple):
    """The utterances and seed indices that determine one pool."""

    copy_index: int
    pool_index: int
    utterances: list[LabeledUtterance]


@dataclass(frozen=True)
class AugmentedDataset:
    front_end: FrontEnd  # without a network
    augmenter: Augmenter
    seed: int
    cache_directory: Path | None  # for pools that several epochs reuse
    defer_encoding: bool = False  # whether pools hold the encoder's input, for the trainer to encode

    def load_pool(self, spec: PoolSpec) -> ExamplePool:
        if self.cache_directory is None:
            return self._build_pool(spec)
        if not (
            path := self.cache_directory
            / f"{'unencoded' if self.defer_encoding else 'pool'}-{spec.copy_index}-{spec.pool_index}"
        ).exists():
            write_mapped(path, tuple(self._build_pool(spec)))
        return ExamplePool(*read_mapped(path))

    def _build_pool(self, spec: PoolSpec) -> ExamplePool:
        rng = np.random.default_rng([self.seed, spec.copy_index, spec.pool_index])
        segments = [segment for utterance in spec.utterances for segment in self._augment_utterance(utterance, rng)]
        segments += [
            self._generate_nonspeech(rng)
            for _ in range(1 + sum(len(pdf_ids) for _, pdf_ids in segments) // NONSPEECH_INTERVAL)
        ]
        examples = [self._build_example(*segments[index], rng) for index in map(int, rng.permutation(len(segments)))]
        return ExamplePool(*map(np.concatenate, zip(*examples, strict=True)))

    def _augment_utterance(self, utterance: LabeledUtterance, rng: Generator) -> Iterator[tuple[Floats, Ints]]:
        audio, speed = utterance.recording.read(), _sample_log_uniform(SPEED_RANGE, rng)
        samples = resample_to_wideband(audio.samples - audio.samples.mean(), audio.rate * speed)
        pdf_ids = _resample_labels(utterance.pdf_ids, len(samples) // HOP_SAMPLES, speed)
        split_frames = (
            utterance.boundary_frames[rng.random(len(utterance.boundary_frames)) < 0.25]
            if rng.random() < SPLIT_PROB
            else utterance.boundary_frames[:0]
        )
        edges = [0, *(split_frames / speed).astype(int).tolist(), len(pdf_ids)]
        for start, end in pairwise(edges):
            if end - start >= 15 and np.ptp(pdf_ids[start:end]) > 3:  # long enough, and not only silence states
                pause_frames = rng.integers(MAX_PAUSE_FRAMES, size=2) * (rng.random(2) < 0.75)
                speech = np.pad(
                    _fade_edges(samples[start * HOP_SAMPLES : end * HOP_SAMPLES]), pause_frames * HOP_SAMPLES
                )
                yield (
                    self.augmenter.augment_speech(speech, rng),
                    np.pad(pdf_ids[start:end], pause_frames, constant_values=ANY_SILENCE),
                )

    def _generate_nonspeech(self, rng: Generator) -> tuple[Floats, Ints]:
        """Return noise without speech, which then determines the level normalization, or digital silence."""
        waveform = simulate_channel(self.augmenter.sample_noise(NONSPEECH_FRAMES * HOP_SAMPLES, rng), rng) * np.float32(
            rng.random() > 0.05
        )
        return waveform, np.full(NONSPEECH_FRAMES, ANY_SILENCE, np.int32)

    def _build_example(self, waveform: Floats, pdf_ids: Ints, rng: Generator) -> ExamplePool:
        energies, tempo = (
            self.front_end.extractor.spectrum_analyzer.compute_power_features(waveform),
            _sample_log_uniform(TEMPO_RANGE, rng),
        )
        positions = np.arange(0, len(energies) - 1, tempo)
        lower_indices, fractions = positions.astype(int), (positions % 1).astype(np.float32)[:, None]
        energies = (
            energies[lower_indices] * (1 - fractions)
            + energies[np.minimum(lower_indices + 1, len(energies) - 1)] * fractions
        )
        band_count = energies.shape[1]
        gains_db = np.interp(
            range(band_count), np.linspace(0, band_count, COLOR_KNOTS), rng.normal(0, COLOR_DB, COLOR_KNOTS)
        )
        energies *= (10 ** (gains_db / 10)).astype(np.float32)
        if self.defer_encoding:
            inputs, repeats = compute_whisper_input(energies[: len(energies) // STRIDE * STRIDE]), 1
        else:
            repeats = STRIDE if self.front_end.encoder else 1
            inputs = StaticFeatureStream(self.front_end, RATE).feed(energies, last=True).frames[::repeats]
        return ExamplePool(
            inputs.astype(np.float16), _resample_labels(pdf_ids, repeats * len(inputs), tempo), np.array([len(inputs)])
        )


def plan_pools(
    utterances: Sequence[LabeledUtterance], copy_index: int, seed: int, max_pool_frames: int
) -> list[PoolSpec]:
    """Shuffle `utterances` into equal pools of at most about `max_pool_frames` frames, for one epoch."""
    rng, text_counts = np.random.default_rng([seed, copy_index]), defaultdict[str | None, int](int)
    max_per_text = max(
        MAX_UTTERANCES_PER_TEXT, len(utterances) // len({utterance.recording.text for utterance in utterances})
    )
    selection = []
    for index in rng.permutation(len(utterances)):
        text_counts[utterances[index].recording.text] += 1
        selection += [utterances[index]] if text_counts[utterances[index].recording.text] <= max_per_text else []
    pool_count = min(len(selection), -(-sum(len(utterance.pdf_ids) for utterance in selection) // max_pool_frames))
    return [PoolSpec(copy_index, pool_index, selection[pool_index::pool_count]) for pool_index in range(pool_count)]


def _resample_labels(pdf_ids: Ints, frame_count: int, speed: float) -> Ints:
    return pdf_ids.take((np.arange(frame_count) * speed + 0.5).astype(int), mode="clip")


def _fade_edges(samples: Floats) -> Floats:
    """Fade both ends over one hop, so that a split leaves no click."""
    ramp, samples = np.linspace(0, 1, HOP_SAMPLES, dtype=np.float32), samples.copy()
    samples[:HOP_SAMPLES] *= ramp
    samples[-HOP_SAMPLES:] *= ramp[::-1]
    return samples


def _sample_log_uniform(limits: tuple[float, float], rng: Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))
