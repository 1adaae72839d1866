"""Builds the server's own recognizer from its files and from Home Assistant's names."""

from collections.abc import Mapping
from typing import Any

from malgwi.grammar import Grammar
from malgwi.model.model import Model
from malgwi.recognition.recognizer import Recognizer
from malgwi.serving.home_assistant.snapshot import HomeSnapshot
from malgwi.serving.home_assistant.triggers import compile_triggers

PLACEHOLDER_WORD = "ok"  # pronounceable with both the English and the Korean phone set


class RecognizerLoader:
    """`search_options` are keyword arguments of `Recognizer`. Not thread-safe."""

    def __init__(self, model: Model, search_options: Mapping[str, Any]) -> None:
        self._model = model
        self._options = {name: value for name, value in search_options.items() if value is not None}
        self.has_grammar = bool("grammar" in self._options or "lm" in self._options or model.phrases or model.ngram)
        if not self.has_grammar:
            self._options["grammar"] = [PLACEHOLDER_WORD]

    def load_recognizer(self, home: HomeSnapshot | None) -> Recognizer:
        """Read the files. If that fails, `apply_snapshot` keeps using their previous content."""
        self._file_recognizer = Recognizer(self._model, **self._options)
        self._grammar: Grammar | None = self._file_recognizer.grammar
        return self.apply_snapshot(home) if home else self._file_recognizer

    def apply_snapshot(self, home: HomeSnapshot) -> Recognizer:
        """Fill the grammar's lists from `home`, except those given as options, and add its sentence triggers."""
        assert self._grammar
        list_names = self._grammar.list_names - self._options.get("lists", {}).keys()
        # Starting from the last filled grammar reuses its root graph.
        self._grammar = self._grammar.with_lists({name: home.lists[name] for name in home.lists if name in list_names})
        triggers = compile_triggers(home.trigger_sentences, self._file_recognizer)
        return self._file_recognizer.sibling((self._grammar, triggers) if triggers else self._grammar)
