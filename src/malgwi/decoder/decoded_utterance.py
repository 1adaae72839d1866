"""The output of one decoding pass, with the frame scores that rescoring and confidence need."""

from typing import NamedTuple

from malgwi.acoustic.emissions import Emissions
from malgwi.core.types import Bools, Floats
from malgwi.decoder.lattice import Lattice


class FrameReferenceScores(NamedTuple):
    """Per-frame log likelihoods that do not depend on the grammar, and the speech mask."""

    background: Floats  # under the background model of speech
    best: Floats  # maximum over all pdfs
    is_speech: Bools


class DecodedUtterance(NamedTuple):
    lattice: Lattice
    reference_scores: FrameReferenceScores
    frames: Floats
    emissions: Emissions  # the model that scored `frames`
    pattern_distance: float = 0.0  # see LikelihoodFeatures
    scores: Floats | None = None  # (frame_count, pdf_count); None if not cached
