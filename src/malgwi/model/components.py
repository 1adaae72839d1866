"""The stored components of a model."""

from dataclasses import dataclass
from typing import Any, Literal

from malgwi.acoustic.emissions import Emissions, EmissionType
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel
from malgwi.confidence.features.word_centroids import WordCentroids
from malgwi.confidence.model import ConfidenceModel
from malgwi.core.types import Floats
from malgwi.decoder.beam_search import SearchSettings
from malgwi.features.front_end import FrontEnd
from malgwi.graph.word_graph import WordGraph
from malgwi.rescoring.similarity_patterns import SimilarityPatterns
from malgwi.text.pronouncer import Pronouncer

type UnitType = Literal["word", "phone"]


@dataclass(frozen=True, eq=False, repr=False)
class ModelComponents:
    """What a model file holds, and what validation checks."""

    front_end: FrontEnd
    acoustic: AcousticModel
    search: SearchSettings
    confidence_model: ConfidenceModel
    about: dict[str, Any]  # what `malgwi info` prints
    # The default search space is one of these two.
    phrases: tuple[str, ...] = ()
    ngram: WordGraph | None = None
    pronouncer: Pronouncer | None = None  # None if the units are whole words
    adapted_emissions: Emissions | None = None  # the same pdfs, for fMLLR-transformed frames
    speaker_transforms: Floats | None = None  # (speaker_count, dim, dim + 1) of some training speakers
    monophones: Gaussians | None = None  # one pdf per state, on the same features as `acoustic`
    patterns: SimilarityPatterns | None = None  # rescore the phrases of a discrete model
    word_centroids: WordCentroids | None = None  # for whole-word models on encoder features

    @property
    def unit_type(self) -> UnitType:
        """What one HMM models. A model of phones has a pronouncer, so it can recognize words unseen in training."""
        return "word" if self.pronouncer is None else "phone"

    @property
    def emission_type(self) -> EmissionType:
        return self.acoustic.emissions.emission_type
