"""The studio's operations, implemented on the Python API. Thread-safe."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np

from malgwi.audio.io import Audio
from malgwi.confidence.decision import MIN_PEAK
from malgwi.core.errors import DataError, GrammarError, MalgwiError, ModelError
from malgwi.core.files import read_text, write_file
from malgwi.core.types import PathName
from malgwi.grammar import Grammar
from malgwi.grammar.loader import read_grammar
from malgwi.grammar.templates.template_grammar import TemplateGrammar
from malgwi.model.model import Model
from malgwi.recognition.recognizer import DEFAULT_NBEST, Recognizer
from malgwi.serving.studio.encoder_download import EncoderDownloader
from malgwi.serving.studio.limits import LIMITS, RequestError
from malgwi.serving.studio.models import ModelStore
from malgwi.serving.studio.prompts import generate_prompts, normalize_phrase
from malgwi.serving.studio.recordings import RecordingStore, StoredRecording
from malgwi.serving.studio.trainer import Trainer, compute_fingerprint
from malgwi.serving.studio.visualization import compute_spectrogram

GRAMMAR_FILE = "grammar.txt"
MAX_ALTERNATIVES = DEFAULT_NBEST + 1
MAX_PROMPT_ROWS = 200  # applies to prompts without recordings


class Studio:
    def __init__(self, directory: PathName, model: str | None = None, jobs: int | None = None) -> None:
        self.directory = Path(directory).resolve()  # identifies the studio to browsers, whichever path opened it
        self.models = ModelStore(Path(directory).absolute(), model)
        try:
            self.models.directory.mkdir(parents=True, exist_ok=True)
        except OSError as cause:
            raise DataError(f"{directory} cannot be used as a directory: {cause.strerror}.") from None
        self.recordings = RecordingStore(self.models.directory)
        self.trainer, self._downloader = Trainer(self.models, jobs), EncoderDownloader()
        self._grammar_lock, self._compile_lock = Lock(), Lock()
        self._parse_cached, self._compile_cached = lru_cache(1)(self._parse_grammar), lru_cache(2)(Recognizer)
        self._load_cached = lru_cache(1)(lambda name, _key, accept: self.models.load_with_threshold(name, accept))
        self.read_grammar_text()  # an unreadable file fails now and is never overwritten

    def get_state(self) -> dict[str, Any]:
        """The state that the page renders, except for the result of `prepare_recognizers`."""
        job = self.trainer.get_status()  # read first, so that a finished job is returned with its report
        models, recordings, text = self.models, self.recordings.list_recordings(), self.read_grammar_text()
        grammar, prompts, grammar_error = self._parse_cached(text, self._get_language(models.selected))
        if report := models.get_metadata(models.selected, "report"):
            report = report | {"stale": report["of"] != compute_fingerprint(text, recordings)}
        return {
            "directory": str(self.directory),
            "grammar": {
                "text": text,
                "error": grammar_error,
                "phrases": grammar and len(grammar.phrases),
                "is_template": isinstance(grammar, TemplateGrammar),
            },
            "models": [{"name": name, "title": models.get_title(name)} for name in models.names],
            "selected": models.selected,
            "model_key": models.get_key(models.selected),
            "threshold": models.get_metadata(models.selected, "threshold"),
            "base": models.base,
            "rows": _build_rows(prompts, [recording for recording in recordings if not recording.deleted]),
            "deleted": [_describe_recording(recording) for recording in recordings if recording.deleted],
            "job": job,
            "report": report,
            "limits": LIMITS,
        }

    def read_grammar_text(self) -> str:
        """The grammar file's text or, if there is no such file, the phrases of the existing recordings."""
        if (path := self.directory / GRAMMAR_FILE).exists():
            return read_text(path, GrammarError)
        return "\n".join(
            dict.fromkeys(
                recording.phrase
                for recording in self.recordings.list_recordings()
                if recording.phrase and not recording.deleted
            )
        )

    def set_grammar(self, text: str) -> None:
        """Save `text` even if it is invalid, so that a reload loses no edits."""
        with self._grammar_lock:
            write_file(self.directory / GRAMMAR_FILE, text)

    def prepare_recognizers(self) -> dict[str, Any]:
        """Load the model and its encoder, and compile the decoding graphs, so that `recognize` can start at once.

        While the encoder is being downloaded, `download` holds the progress, and the caller must call again.
        """
        key = self.models.get_key(name := self.models.selected)
        model = self._get_model(name)
        status = {**vars(model.confidence_model.thresholds), "model_key": key, "download": None, "error": None}
        try:
            if encoder := model.front_end.encoder:
                if download := self._downloader.poll_download(encoder.source):
                    return status | {"download": download}
                encoder.load_transformer()
            self._get_recognizer()
            self._get_recognizer(MAX_ALTERNATIVES)
        except MalgwiError as error:
            code = error.code if isinstance(error, RequestError) else None
            return status | {"error": {"message": str(error), "code": code}}
        return status

    def recognize(self, audio: Audio) -> dict[str, Any]:
        recognizer = self._get_recognizer()
        result = recognizer.recognize(audio)
        # The decision uses the default n-best size, as in applications. A larger one only adds unlikely competitors.
        extended_nbest = (
            self._get_recognizer(MAX_ALTERNATIVES).recognize(audio).alternatives if result.alternatives else ()
        )
        competitors = [
            candidate
            for candidate in extended_nbest
            if all(candidate.text != alternative.text for alternative in result.alternatives)
        ]
        result = replace(result, alternatives=(*result.alternatives, *competitors)[:MAX_ALTERNATIVES])
        thresholds = vars(recognizer.model.confidence_model.thresholds)
        return {
            "result": result.to_json(),
            "spectrogram": compute_spectrogram(audio, result),
            "thresholds": thresholds,
            "is_silent": bool(np.abs(audio.samples).max() < MIN_PEAK),
        }

    def export_model(self, key: str, accept: float, grammar_text: str) -> bytes:
        """Serialize the model `key` with the threshold `accept`. A phrase list becomes its default grammar.

        It reads neither the selection nor the stored threshold and grammar, which another page may have changed.
        """
        name = self.models.find_name(key)
        model, grammar = self.models.load_with_threshold(name, accept), self._get_grammar(grammar_text, name)
        Recognizer(model, grammar)  # raises if the model cannot compile the grammar
        if grammar.phrases:
            model = replace(model, phrases=grammar.phrases, ngram=None)
        with TemporaryDirectory() as directory:
            model.save(path := Path(directory, "model.malgwi"))
            return path.read_bytes()

    def start_job(self, method: str) -> None:
        recordings = [recording for recording in self.recordings.list_recordings() if not recording.deleted]
        if not any(recording.phrase for recording in recordings):
            raise RequestError("no_recordings", "Record a phrase first.", 409)
        text = self.read_grammar_text()
        grammar = self._get_grammar(text, self.models.selected if method == "train" else self.models.base)
        self.trainer.start_job(method, grammar, recordings, compute_fingerprint(text, recordings))

    def _get_model(self, name: str) -> Model:
        return self._load_cached(name, self.models.get_key(name), self.models.get_metadata(name, "threshold"))

    def _get_language(self, name: str) -> str | None:
        """The language of templates. None if the model is unreadable, which `prepare_recognizers` reports."""
        try:
            return self.models.load_model(name).language
        except ModelError:
            return None

    def _get_recognizer(self, nbest: int = DEFAULT_NBEST) -> Recognizer:
        with self._compile_lock:
            name = self.models.selected
            grammar = self._get_grammar(self.read_grammar_text(), name)
            return self._compile_cached(self._get_model(name), grammar, nbest=nbest)

    def _get_grammar(self, text: str, model_name: str) -> Grammar:
        grammar, _, grammar_error = self._parse_cached(text, self._get_language(model_name))
        if grammar_error:
            raise GrammarError(grammar_error)
        if grammar is None:
            raise RequestError("no_phrases", "Type some phrases first.", 409)
        return grammar

    def _parse_grammar(self, text: str, language: str | None) -> tuple[Grammar | None, list[str], str | None]:
        """Return (grammar, prompts, error message)."""
        if not text.strip():
            return None, [], None
        try:
            grammar = read_grammar(text, GRAMMAR_FILE, self.directory, language=language)
        except GrammarError as error:
            return None, [], str(error)
        return grammar, generate_prompts(grammar), None


def _build_rows(prompts: list[str], recordings: list[StoredRecording]) -> list[dict[str, Any]]:
    """One row per prompt, then per other phrase with recordings, and last for the negative examples."""
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for index, phrase in enumerate(
        [*prompts, *(recording.phrase for recording in recordings if normalize_phrase(recording.phrase)), ""]
    ):
        rows.setdefault(
            normalize_phrase(phrase), {"phrase": phrase, "in_grammar": index < len(prompts), "recordings": []}
        )
    for recording in recordings:
        rows[normalize_phrase(recording.phrase)]["recordings"].append(_describe_recording(recording))
    return [
        row
        for index, row in enumerate(rows.values())
        if index < MAX_PROMPT_ROWS or row["recordings"] or not row["in_grammar"]
    ]


def _describe_recording(recording: StoredRecording) -> dict[str, str]:
    return {"id": recording.id, "phrase": recording.phrase, "name": recording.path.stem}
