"""Compiles the sentence triggers of Home Assistant's automations."""

import json
import logging
import re
from collections.abc import Sequence

from malgwi.core.errors import MalgwiError
from malgwi.grammar import Grammar
from malgwi.grammar.loader import read_grammar
from malgwi.graph.lexicon import compile_lexicon
from malgwi.recognition.recognizer import Recognizer

TRIGGER_INTENT = "SentenceTrigger"

_LIST_REFERENCE = re.compile(r"\{([^\W\d]\w*)")

log = logging.getLogger(__name__)


def compile_triggers(sentences: Sequence[str], recognizer: Recognizer) -> Grammar | None:
    """The grammar of `sentences`, or None if it is empty. One that `recognizer` cannot use is logged and skipped."""
    usable_sentences = []
    for sentence in sentences:
        try:
            words = _compile_sentences([sentence], recognizer).graph.words
            compile_lexicon(words, recognizer.model.acoustic.units, recognizer.pronouncer)
        except MalgwiError as error:
            log.warning("Skipped the sentence trigger %.80r. %s", sentence, error)
        else:
            usable_sentences.append(sentence)
    return _compile_sentences(usable_sentences, recognizer) if usable_sentences else None


def _compile_sentences(sentences: list[str], recognizer: Recognizer) -> Grammar:
    """As in Home Assistant, each list that a trigger refers to is a wildcard."""
    document = {
        "intents": {TRIGGER_INTENT: {"data": [{"sentences": sentences}]}},
        "lists": {name: {"wildcard": True} for sentence in sentences for name in _LIST_REFERENCE.findall(sentence)},
    }
    return read_grammar(json.dumps(document, ensure_ascii=False), "triggers.yaml", language=recognizer.model.language)
