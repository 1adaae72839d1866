"""The studio's jobs: adapting, training or evaluating a model, with cross-validation."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import Any

from malgwi.core.errors import MalgwiError
from malgwi.core.files import write_file
from malgwi.core.progress import ProgressEstimator
from malgwi.grammar import Grammar
from malgwi.model.model import Model
from malgwi.recognition.recognizer import Recognizer
from malgwi.serving.studio.background_job import BackgroundJob
from malgwi.serving.studio.cross_validation import FoldEvaluator, split_folds
from malgwi.serving.studio.limits import RequestError
from malgwi.serving.studio.models import STATE_DIRECTORY, ModelStore
from malgwi.serving.studio.recordings import StoredRecording
from malgwi.training.adaptation.adapt import adapt
from malgwi.training.train import train

METHODS = ("adapt", "train", "check")
SCRATCH_RECIPES = ("words", "phones")  # `auto` selects one of these, or else adapts `en`

type FitModel = Callable[[Sequence[StoredRecording]], Model]


def compute_fingerprint(grammar_text: str, recordings: Sequence[StoredRecording]) -> str:
    """Identifies the inputs of a report. It is stored in studio.json."""
    recording_ids = [recording.id for recording in recordings if not recording.deleted]
    return hashlib.sha256(repr((grammar_text, recording_ids)).encode()).hexdigest()


class Trainer:
    """Runs one job at a time."""

    def __init__(self, models: ModelStore, jobs: int | None) -> None:
        self._models, self._jobs, self._lock = models, jobs, Lock()
        self._marker_file = models.directory / STATE_DIRECTORY / "unfinished-job"
        self._job: BackgroundJob | None = None

    def get_status(self) -> dict[str, Any] | None:
        """The last job's status. It is `interrupted` if an earlier process exited during a job."""
        with self._lock:
            if self._job:
                return self._job.to_json()
            return {"status": "interrupted"} if self._marker_file.exists() else None

    def cancel_job(self) -> None:
        if self._job:
            self._job.cancel()

    def start_job(self, method: str, grammar: Grammar, recordings: list[StoredRecording], fingerprint: str) -> None:
        """`adapt` the base model, `train` from scratch, or only `check` (evaluate) the base model."""
        if method not in METHODS:
            raise RequestError("bad_request", f"Unknown method. Choose from: {', '.join(METHODS)}.")
        evaluator = FoldEvaluator(grammar, recordings, self._jobs)
        provenance = {"of": fingerprint, "method": method, "start": self._models.base}  # stored in studio.json
        if method == "check":
            folds, target = [], partial(self._evaluate_model, evaluator, provenance)
        else:
            folds = split_folds(recordings, require_phrase_coverage=method == "train")
            target = partial(self._fit_and_cross_validate, folds, evaluator, provenance)
        with self._lock:
            if self._job and self._job.status == "running":
                raise RequestError("busy", "A model is being trained. Wait for it, or cancel it.", 409)
            write_file(self._marker_file, method)
            self._job = BackgroundJob(method, 1 + len(folds), target, self._marker_file)

    def _evaluate_model(
        self, evaluator: FoldEvaluator, provenance: dict[str, str], progress: ProgressEstimator
    ) -> None:
        name = provenance["start"]
        evaluator.evaluate_fold(self._models.load_model(name), evaluator.recordings)
        self._models.set_metadata(self._models.get_key(name), "report", evaluator.to_json() | provenance)
        self._models.select_model(name)
        progress.end_round()

    def _fit_and_cross_validate(
        self,
        folds: list[list[StoredRecording]],
        evaluator: FoldEvaluator,
        provenance: dict[str, str],
        progress: ProgressEstimator,
    ) -> None:
        """Fit the final model on all recordings, and evaluate each fold with a model fitted on the other folds."""
        fit_model: FitModel
        if provenance["method"] == "adapt":
            fit_model = partial(self._adapt_model, provenance["start"])
            model = fit_model(evaluator.recordings)
        else:  # `auto` could select another recipe for a fold's smaller training set, so it runs only once
            model = self._train_model("auto", evaluator.recordings)
            recipe = model.about["recipe"]
            fit_model = (
                partial(self._train_model, recipe) if recipe in SCRATCH_RECIPES else partial(self._adapt_model, "en")
            )
        Recognizer(model, evaluator.grammar)  # a model that cannot compile the grammar must not be saved
        evaluator.notes += map(str, model.skipped)
        progress.end_round()
        for fold in folds:
            held_out = set(fold)
            training_set = [recording for recording in evaluator.recordings if recording not in held_out]
            try:
                evaluator.evaluate_fold(fit_model(training_set), fold)
            except MalgwiError as error:  # all usable recordings of some word were in this fold
                evaluator.notes.append(f"{len(fold)} recordings could not be evaluated. {error}")
            progress.end_round()
        self._models.save_trained_model(model, evaluator.to_json() | provenance)

    def _train_model(self, recipe: str, recordings: Sequence[StoredRecording]) -> Model:
        return train([recording.corpus_recording for recording in recordings], recipe=recipe, jobs=self._jobs)

    def _adapt_model(self, base: str, recordings: Sequence[StoredRecording]) -> Model:
        corpus_recordings = [recording.corpus_recording for recording in recordings]
        return adapt(self._models.load_model(base), corpus_recordings, settings={"check": False}, jobs=self._jobs)
