"""malgwi: offline speech recognition for voice commands, keywords and narrow domains."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from malgwi.core.errors import MalgwiError

if TYPE_CHECKING:
    from malgwi.alignment.aligner import Aligner
    from malgwi.alignment.result import Alignment
    from malgwi.corpus.loader import read_data
    from malgwi.corpus.recording import Recording
    from malgwi.decoder.nbest import Hypothesis
    from malgwi.dialog import Dialog, Turn
    from malgwi.evaluation.evaluate import evaluate
    from malgwi.evaluation.scoring import Evaluation
    from malgwi.grammar import Grammar, load_grammar, parse_grammar
    from malgwi.kws.spotter import Detection, Spotter
    from malgwi.model.model import Model, load
    from malgwi.parallel.cluster import cluster
    from malgwi.recognition.recognizer import Recognizer
    from malgwi.recognition.result import Result
    from malgwi.recognition.stream import Stream
    from malgwi.recognition.transcriber import Transcriber, Transcript
    from malgwi.training.adaptation.adapt import adapt
    from malgwi.training.adaptation.enroll import enroll
    from malgwi.training.confidence.calibrate import calibrate
    from malgwi.training.train import train

# Maps each public name to its module. Imports are lazy, so commands that need no decoder start without loading it.
_EXPORT_MODULES = {
    "Aligner": "alignment.aligner",
    "Alignment": "alignment.result",
    "Detection": "kws.spotter",
    "Dialog": "dialog",
    "Evaluation": "evaluation.scoring",
    "Grammar": "grammar",
    "Hypothesis": "decoder.nbest",
    "Model": "model.model",
    "Recognizer": "recognition.recognizer",
    "Recording": "corpus.recording",
    "Result": "recognition.result",
    "Spotter": "kws.spotter",
    "Stream": "recognition.stream",
    "Transcriber": "recognition.transcriber",
    "Transcript": "recognition.transcriber",
    "Turn": "dialog",
    "adapt": "training.adaptation.adapt",
    "calibrate": "training.confidence.calibrate",
    "cluster": "parallel.cluster",
    "enroll": "training.adaptation.enroll",
    "evaluate": "evaluation.evaluate",
    "load": "model.model",
    "load_grammar": "grammar",
    "parse_grammar": "grammar",
    "read_data": "corpus.loader",
    "train": "training.train",
}
__all__ = [
    "Aligner",
    "Alignment",
    "Detection",
    "Dialog",
    "Evaluation",
    "Grammar",
    "Hypothesis",
    "MalgwiError",
    "Model",
    "Recognizer",
    "Recording",
    "Result",
    "Spotter",
    "Stream",
    "Transcriber",
    "Transcript",
    "Turn",
    "adapt",
    "calibrate",
    "cluster",
    "enroll",
    "evaluate",
    "load",
    "load_grammar",
    "parse_grammar",
    "read_data",
    "train",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("malgwi")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'malgwi' has no attribute {name!r}")
    return getattr(import_module(f"malgwi.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
