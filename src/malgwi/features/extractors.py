"""Short-time feature extractors, by their `--features` names."""

from collections.abc import Callable
from functools import cache, partial
from typing import Protocol

from malgwi.core.errors import UsageError
from malgwi.core.types import Floats
from malgwi.features.filterbank import Filterbank, WhisperFilterbank
from malgwi.features.lpc import LPC_TYPES, Lpc
from malgwi.features.mfcc import Mfcc
from malgwi.features.spectrum import SpectrumAnalyzer


class FeatureExtractor(Protocol):
    """Extracts in two stages: power features, which are linear in power and so can be scaled and mixed, then static
    features.
    """

    dim: int  # of the static features
    look_ahead: int  # frames of look-ahead for level normalization
    spectrum_analyzer: SpectrumAnalyzer
    energy_weights: Floats  # (power_dim,) `power_features @ energy_weights` is a frame's energy
    floor: Floats  # (power_dim,) added after the speech level is scaled to 1

    def compute_statics(self, power_features: Floats) -> Floats:
        """(frames, power_dim) to (frames, dim)."""


ALL_LPC = "all-lpc"  # the four LPC feature types, concatenated
FEATURE_EXTRACTORS: dict[str, Callable[[int], FeatureExtractor]] = {
    "mfcc": Mfcc,
    **{kind: partial(Lpc, (kind,)) for kind in LPC_TYPES},
    ALL_LPC: partial(Lpc, LPC_TYPES),
    "fbank": Filterbank,
}


@cache
def get_extractor(name: str, sample_rate: int) -> FeatureExtractor:
    if name not in FEATURE_EXTRACTORS:
        raise UsageError(f"There are no features called {name!r}. Choose from: {', '.join(FEATURE_EXTRACTORS)}.")
    return FEATURE_EXTRACTORS[name](sample_rate)


@cache
def get_whisper_extractor(band_count: int, sample_rate: int) -> FeatureExtractor:
    return WhisperFilterbank(band_count, sample_rate)
