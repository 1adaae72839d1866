"""The `auto` recipe's adaptation of `en`, for a few recordings of commands that it mostly recognizes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from statistics import median

from malgwi.core.errors import GrammarError, PronunciationError
from malgwi.corpus.recording import Recording
from malgwi.model.model import Model, load
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Result
from malgwi.text.normalization import fold_case, split_words
from malgwi.training.adaptation.adapt import run_adaptation
from malgwi.training.adaptation.methods import AdaptSettings
from malgwi.training.job import TrainingJob

MAX_RECORDINGS_PER_PHRASE = 50  # with more, whole-word models are as accurate
MIN_ACCURACY = 0.85  # below this, a model trained on the speaker or language is better
PROBE_SAMPLE_SIZE = 100


def load_en_if_suitable(recordings: Sequence[Recording]) -> Model | None:
    """Return `en` if `recordings` are a small set of English phrases that it recognizes above `MIN_ACCURACY`, else
    None.
    """
    speech_recordings = [recording for recording in recordings if recording.text]
    phrase_counts = Counter(_normalize_text(recording.text) for recording in speech_recordings)
    # A single phrase is always recognized correctly, so its accuracy is uninformative.
    if (
        len(phrase_counts) < 2
        or median(phrase_counts.values()) > MAX_RECORDINGS_PER_PHRASE
        or not all(map(str.isascii, phrase_counts))
    ):
        return None
    try:
        recognizer = Recognizer(load("en"), list(phrase_counts))
    except GrammarError, PronunciationError:
        return None
    sample = speech_recordings[:: -(-len(speech_recordings) // PROBE_SAMPLE_SIZE)]
    correct_count = error_count = 0
    with closing(recognizer.recognize_all(sample, jobs=1)) as results:
        for recording, result in zip(sample, results, strict=True):
            if isinstance(result, Result) and result.alternatives:
                is_correct = (
                    _normalize_text(result.alternatives[0].text) == _normalize_text(recording.text)
                    and result.decision != "reject"
                )
                correct_count, error_count = correct_count + is_correct, error_count + (not is_correct)
            if error_count >= (1 - MIN_ACCURACY) * len(sample):  # `MIN_ACCURACY` can no longer be reached
                return None
    return recognizer.model if correct_count > MIN_ACCURACY * (correct_count + error_count) else None


def train_from_en(en: Model, job: TrainingJob, settings: AdaptSettings) -> Model:
    model = run_adaptation(en, job, "auto", settings)
    recordings = job.get_used_recordings()
    data_counts = {
        "recordings": len(recordings),
        "speakers": len({recording.speaker for recording in recordings} - {None}),
    }
    return replace(model, about=model.about | data_counts)


def _normalize_text(text: str | None) -> str:
    return " ".join(split_words(fold_case(text or "")))
