"""Fit the built-in confidence models of the codebook recipes, and store them in confidence/data/baselines.json.

    python -m scripts.fit_codebook_confidence

Uses the method of fit_confidence.py, and likewise only the corpora that may train shipped weights. These models
separate out-of-vocabulary words too poorly to accept much if such words are common, so they get a low prior.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import malgwi
from malgwi.audio.io import Audio
from scripts.fit_confidence import (
    NO_CONFIDENCE_SETTINGS,
    WEIGHT_SIGNS,
    WeightedExample,
    fit_weights,
    generate_examples,
    load_split,
    rng,
    sample_items,
    sample_negatives,
    save_baseline,
)

RECIPES_BY_BASELINE = {
    "discrete": ("discrete", {}),
    "semicontinuous": ("semicontinuous", {}),
    "state_patterns": ("similarity", {}),
    "published_patterns": ("similarity", {"rule": "published"}),
}


class NoiseBurst(NamedTuple):
    """Noise with an abrupt onset, so that the energy VAD labels all of it as speech."""

    noise: Audio
    text: str = ""

    def read(self) -> Audio:
        start, length = (rng.uniform((0, 0.4), (55, 1.2)) * self.noise.rate).astype(int)
        burst = self.noise.samples[start : start + length]
        lead_in = burst[: rng.integers(self.noise.rate // 40, self.noise.rate // 5)] / 100
        return Audio(np.concatenate([lead_in, burst]), self.noise.rate)


def generate_recipe_examples(recipe: str, settings: dict[str, Any]) -> Iterator[WeightedExample]:
    commands, bursts = (
        load_split("commands/train"),
        [NoiseBurst(recording.read()) for recording in load_split("noise/all")] * 12,
    )
    held_out = {speaker for speaker, _ in Counter(recording.speaker for recording in commands).most_common()[::4]}
    train_pool = [recording for recording in commands if recording.speaker not in held_out]
    for utterances_per_word, sizes in (
        (20, {"copies": 4}),
        (60, {"copies": 1, "sample_rate": 8_000}),
        (300, {"copies": 0}),
    ):
        vocabulary = sample_items(sorted({recording.text for recording in commands}), 5)
        training = [
            recording
            for word in vocabulary
            for recording in sample_items(
                [recording for recording in train_pool if recording.text == word], utterances_per_word
            )
        ]
        model = malgwi.train(training, recipe=recipe, settings=settings | sizes | NO_CONFIDENCE_SETTINGS, jobs=1)
        for in_vocabulary, weight in ((True, 0.75), (False, 0.05)):
            test_set = [
                recording
                for recording in commands
                if recording.speaker in held_out and (recording.text in vocabulary) == in_vocabulary
            ]
            yield from generate_examples(model, vocabulary, sample_items(test_set, 200), weight)
        yield from generate_examples(model, vocabulary, sample_negatives(100), 0.3)
        yield from generate_examples(model, vocabulary, bursts, 0.1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    signs = WEIGHT_SIGNS._replace(pattern_distance=-1)
    for name, recipe_args in RECIPES_BY_BASELINE.items():
        save_baseline(name, *fit_weights(list(generate_recipe_examples(*recipe_args)), signs))
