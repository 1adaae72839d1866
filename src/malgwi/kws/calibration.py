"""Keyword spotting parameters for each kind of model. scripts/fit_spotting.py writes them."""

import json
from dataclasses import dataclass
from pathlib import Path

from malgwi.acoustic.discrete import DiscreteEmissions
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.semicontinuous import SemiContinuous
from malgwi.model.model import Model

CALIBRATION_FILE = Path(__file__).with_suffix(".json")


@dataclass(frozen=True)
class KwsCalibration:
    filler_penalty: float  # per-frame log likelihood of the speech filler below the best pdf
    threshold: float  # default detection threshold
    weights: dict[str, float]  # logistic regression weights, keyed by feature name
    # subtracted from the logit for a Korean model, since the weights were fitted on English
    korean_logit_penalty: float = 0.0


def get_model_kind(model: Model) -> str:
    emissions = model.acoustic.emissions
    if isinstance(emissions, Gaussians):
        return "phones" if model.pronouncer else "words"
    if isinstance(emissions, DiscreteEmissions | SemiContinuous):
        return "discrete" if isinstance(emissions, DiscreteEmissions) else "semicontinuous"
    return "neural" if model.front_end.is_causal else "neural on an encoder"


def load_calibration(model: Model) -> KwsCalibration:
    return KwsCalibration(**json.loads(CALIBRATION_FILE.read_text("utf-8"))[get_model_kind(model)])
