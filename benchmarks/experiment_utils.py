"""Utilities for in-process experiments: recordings and accuracy."""

import logging
from collections.abc import Sequence

import numpy as np

import malgwi
from benchmarks.harness import load_rows

Recordings = Sequence[malgwi.Recording]

logging.getLogger("malgwi").setLevel(logging.ERROR)  # otherwise each silent recording in the corpora logs a warning


def load_recordings(split: str) -> list[malgwi.Recording]:
    return [malgwi.Recording(row["path"], row["path"], row["text"], row["speaker"]) for row in load_rows(split)]


def score_best_hypotheses(model: malgwi.Model, recordings: Recordings) -> np.ndarray:
    """Return whether each recording's 1-best hypothesis equals its reference, regardless of the decision."""
    recognizer = malgwi.Recognizer(model, nbest=1)
    nbest_lists = (recognizer.recognize(recording.read()).alternatives for recording in recordings)
    return np.array(
        [
            bool(nbest) and nbest[0].text == recording.text
            for nbest, recording in zip(nbest_lists, recordings, strict=True)
        ]
    )
