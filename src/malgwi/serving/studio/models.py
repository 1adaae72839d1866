"""The selectable models and their metadata (threshold, evaluation report), which is stored in studio.json."""

import json
import logging
import os
from dataclasses import replace
from pathlib import Path
from threading import Lock, RLock
from typing import Any

from malgwi.core.errors import DataError
from malgwi.core.files import read_text, write_file
from malgwi.model.container import PRETRAINED_MODELS
from malgwi.model.model import Model, load
from malgwi.serving.studio.limits import RequestError
from malgwi.serving.studio.recordings import compute_file_id

CUSTOM, TRAINED = "own", "trained"  # stored names of the file given with -m and of the studio's model
STATE_DIRECTORY = ".studio"

log = logging.getLogger(__name__)


class ModelStore:
    """`selected` names the model that decodes. `base` names the model to adapt: the last selected one except `TRAINED`.

    studio.json stores them as "chosen" and "start", beside the metadata of each model key.

    Keys and recording IDs derive from file paths. So studio.json also stores the path by which the studio's directory
    was opened, and `directory` is that path for as long as it leads to the same directory.
    """

    def __init__(self, directory: Path, initial_model: str | None) -> None:
        self._metadata_file = directory / STATE_DIRECTORY / "studio.json"
        self._metadata = self._read_metadata()
        stored_directory = str(self._metadata.get("directory", directory))
        is_same_directory = os.path.realpath(stored_directory) == os.path.realpath(directory)
        self.directory = Path(stored_directory) if is_same_directory else directory
        self._trained_file = self.directory / STATE_DIRECTORY / "model.malgwi"
        custom_sources = (
            {CUSTOM: Path(initial_model)} if initial_model and initial_model not in PRETRAINED_MODELS else {}
        )
        self._sources: dict[str, str | Path] = {
            **{name: name for name in PRETRAINED_MODELS},
            **custom_sources,
            TRAINED: self._trained_file,
        }
        self._cache: dict[str, Model] = {}
        self._lock, self._load_lock = RLock(), Lock()
        if self._metadata.get("directory") != str(self.directory):
            self._rekey_trained_metadata()
        previous_key = self._metadata.get("start")
        self.base: str = (
            CUSTOM
            if custom_sources
            else initial_model or (previous_key if previous_key in PRETRAINED_MODELS else PRETRAINED_MODELS[0])
        )
        is_same_base = not initial_model or self.get_key(self.base) == previous_key
        resumes_trained = is_same_base and self._metadata.get("chosen") == TRAINED and TRAINED in self.names
        self.selected: str = TRAINED if resumes_trained else self.base
        if custom_sources:
            self.load_model(CUSTOM)  # so that an invalid file fails the command

    @property
    def names(self) -> list[str]:
        return [name for name, source in self._sources.items() if isinstance(source, str) or source.is_file()]

    def get_title(self, name: str) -> str:
        return Path(self._sources[name]).name

    def get_key(self, name: str) -> str:
        """The metadata key. It changes with the model's file, so that no metadata is applied to another model."""
        source = self._sources[name]
        return compute_file_id(source) if isinstance(source, Path) and source.is_file() else name

    def find_name(self, key: str) -> str:
        """The inverse of `get_key`."""
        for name in self.names:
            if self.get_key(name) == key:
                return name
        raise RequestError("model_changed", "The model has been replaced since the page showed it.", 409)

    def select_model(self, name: str) -> None:
        self._check_name(name)
        with self._lock:
            self.selected, self.base = name, self.base if name == TRAINED else name
            self._write_metadata()

    def load_model(self, name: str) -> Model:
        """The model as stored, without the user's threshold. Cached."""
        with self._load_lock:
            if (key := self.get_key(name)) not in self._cache:
                active_keys = {self.get_key(self.base), self.get_key(self.selected)}
                retained_models = {
                    cache_key: model for cache_key, model in self._cache.items() if cache_key in active_keys
                }
                self._cache = retained_models | {key: load(self._sources[name])}
            return self._cache[key]

    def load_with_threshold(self, name: str, accept: float | None) -> Model:
        """The model with the threshold `accept`. None keeps the model's default."""
        model = self.load_model(name)
        return replace(
            model,
            confidence_model=replace(
                model.confidence_model, thresholds=model.confidence_model.thresholds.override_thresholds(accept, None)
            ),
        )

    def save_trained_model(self, model: Model, report: dict[str, Any]) -> None:
        """Save and select `model`. It keeps the threshold that the user set for its predecessor or for `base`."""
        with self._lock:
            previous_key = self.get_key(TRAINED)
            threshold = self.get_metadata(TRAINED if TRAINED in self.names else self.base, "threshold")
            model.save(self._trained_file)
            # Only after saving, because the previous model remains if the disk is full.
            self._metadata.pop(previous_key, None)
            self._metadata[self.get_key(TRAINED)] = {"report": report, "threshold": threshold}
            self.select_model(TRAINED)

    def set_threshold(self, name: str, accept: float | None) -> None:
        self._check_name(name)
        self.set_metadata(self.get_key(name), "threshold", accept)

    def get_metadata(self, name: str, field: str) -> Any:
        return self._metadata.get(self.get_key(name), {}).get(field)

    def set_metadata(self, key: str, field: str, value: Any) -> None:
        with self._lock:
            self._metadata.setdefault(key, {})[field] = value
            self._write_metadata()

    def _rekey_trained_metadata(self) -> None:
        """Find the trained model's entry under the key of another path. Only it has the report of a training job."""
        trained_keys = [
            key
            for key, entry in self._metadata.items()
            if isinstance(entry, dict) and entry.get("report", {}).get("method") in ("adapt", "train")
        ]
        if trained_keys and self.get_key(TRAINED) not in self._metadata:
            self._metadata[self.get_key(TRAINED)] = self._metadata.pop(trained_keys[-1])

    def _check_name(self, name: str) -> None:
        if name not in self.names:
            raise RequestError("model_not_found", f"Unknown model. Choose from: {', '.join(self.names)}.", 404)

    def _write_metadata(self) -> None:
        self._metadata |= {"start": self.get_key(self.base), "chosen": self.selected, "directory": str(self.directory)}
        write_file(self._metadata_file, json.dumps(self._metadata))

    def _read_metadata(self) -> dict[str, Any]:
        try:
            return dict(json.loads(read_text(self._metadata_file, DataError))) if self._metadata_file.exists() else {}
        except DataError, ValueError, TypeError:
            log.warning(
                "%s is corrupt, so the stored thresholds and evaluation reports are discarded.", self._metadata_file
            )
            return {}
