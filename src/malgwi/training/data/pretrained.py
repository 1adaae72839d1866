"""Pretrained front ends: a Whisper encoder, or the hidden layers of a bundled model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from malgwi.audio.io import Audio
from malgwi.core.errors import DataError, UsageError
from malgwi.features.front_end import FrontEnd, find_speech_span
from malgwi.features.splicing import MIN_EMBEDDING_DIM, build_delta_projection
from malgwi.model.container import PRETRAINED_MODELS
from malgwi.model.model import load
from malgwi.nn.whisper.encoder import Encoder

INITIAL_DIM = 64  # leading dimensions of wide statics that the Gaussians use until LDA is estimated


def load_pretrained_front_end(source: str, layers: str) -> FrontEnd:
    """`source` is a bundled model's name, or a Whisper model's hub name or directory."""
    if source in PRETRAINED_MODELS:
        if layers:
            raise UsageError(f"layers applies only to a Whisper encoder; the layers of {source} are fixed.")
        return load(source).front_end
    layer_numbers = layers.replace(",", " ").split()
    if not all(map(str.isdecimal, layer_numbers)):
        raise UsageError(f"layers must be numbers such as 3,4, not {layers!r}.")
    return FrontEnd.for_network(Encoder.from_source(source, tuple(map(int, layer_numbers))))


def add_pca(front_end: FrontEnd, sample: Sequence[Audio], component_count: int) -> FrontEnd:
    """Use the principal components of the front end's output as statics.

    Gaussians and codebooks need decorrelated input.
    """
    features = (front_end.compute_features(audio) for audio in sample)
    frames = np.concatenate(
        [
            np.empty((0, front_end.dim)),
            *(audio_frames[find_speech_span(is_speech)] for audio_frames, is_speech in features),
        ]
    )
    if len(frames) < 2:
        raise DataError("None of the recordings of speech can be read, or all are too short.")
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov(frames, rowvar=False))
    dim = min(component_count, front_end.dim)
    reduction = np.ascontiguousarray(eigenvectors[:, ::-1][:, :dim] / np.sqrt(eigenvalues.mean() + 1e-9), np.float32)
    projection = (
        np.eye(dim, INITIAL_DIM, dtype=np.float32) if dim >= MIN_EMBEDDING_DIM else build_delta_projection(dim, order=1)
    )
    mean = (frames.mean(axis=0) @ reduction).astype(np.float32)
    return replace(front_end, reduction=reduction, prior_mean=mean, projection=projection)
