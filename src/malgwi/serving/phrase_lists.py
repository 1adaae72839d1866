"""Builds the grammar for a client's `phrase_list`.

Vosk estimates a bigram from the list, so its clients may send complete commands, fragments or plain vocabularies.
"""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from malgwi.grammar import Grammar, load_grammar
from malgwi.grammar.merged_grammar import MergedGrammar
from malgwi.grammar.syntax import Alternation, Repetition, Rule
from malgwi.graph.lexicon import MAX_REPORTED_WORDS, get_unit_name
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.recognizer import Recognizer
from malgwi.serving.limits import (
    MAX_LIST_CHARACTERS,
    MAX_PHRASE_CHARACTERS,
    MAX_PHRASES,
    ClientError,
    format_client_value,
)
from malgwi.text.normalization import split_words

UNKNOWN_TOKEN = "[unk]"  # enables out-of-vocabulary rejection in Vosk; always on in malgwi
SEQUENCE_WEIGHT = 0.01  # weight of a sequence of words, relative to exactly one phrase

_SURROGATE = re.compile(r"[\ud800-\udfff]")  # expressible in JSON, but not encodable in a UTF-8 reply

log = logging.getLogger(__name__)


def parse_phrase_list(phrase_list: Any) -> tuple[str, ...]:
    """Validate a client's `phrase_list` and remove "[unk]".

    Requires a list, since the library treats a string as a path.
    """
    if not isinstance(phrase_list, list) or not all(isinstance(phrase, str) for phrase in phrase_list):
        raise ClientError(f"phrase_list must be a list of strings, not {format_client_value(phrase_list)}.")
    lengths = [len(phrase) for phrase in phrase_list]
    if (
        len(phrase_list) > MAX_PHRASES
        or sum(lengths) > MAX_LIST_CHARACTERS
        or max(lengths, default=0) > MAX_PHRASE_CHARACTERS
    ):
        raise ClientError(
            f"phrase_list is too large: the limits are {MAX_PHRASES:,} phrases, "
            f"{MAX_PHRASE_CHARACTERS:,} characters in one "
            f"and {MAX_LIST_CHARACTERS:,} in all."
        )
    if invalid_phrase := next(filter(_SURROGATE.search, phrase_list), None):
        raise ClientError(f"The phrase {format_client_value(invalid_phrase)} is not valid Unicode.")
    phrases = tuple(filter(None, (phrase.replace(UNKNOWN_TOKEN, " ").strip() for phrase in phrase_list)))
    if phrase_list and not phrases:
        raise ClientError("phrase_list contains no words.")
    return phrases


def build_phrase_grammar(phrases: tuple[str, ...], whole_phrases: bool, recognizer: Recognizer) -> Grammar:
    """Build a grammar that strongly favors a single phrase.

    Unless `whole_phrases`, it also accepts the words in any order, and skips those that `recognizer` cannot pronounce,
    as Vosk does.
    """
    if whole_phrases or any(GARBAGE in phrase for phrase in phrases):
        return load_grammar(list(phrases))  # a tuple could name files
    tokenized_phrases = [split_words(phrase) for phrase in phrases]
    vocabulary = list(dict.fromkeys(word for words in tokenized_phrases for word in words))
    unknown_words = _find_unknown_words(vocabulary, recognizer)
    word_names = ", ".join(map(format_client_value, sorted(unknown_words)[:MAX_REPORTED_WORDS]))
    if len(unknown_words) == len(vocabulary):
        raise ClientError(
            f"phrase_list contains no words that this model can pronounce: {word_names or 'it has none'}."
        )
    if unknown_words:
        log.warning("phrase_list: skipped words that this model cannot pronounce: %s.", word_names)
    known_phrases = [
        phrase
        for phrase, words in zip(phrases, tokenized_phrases, strict=True)
        if words and unknown_words.isdisjoint(words)
    ]
    known_words = {get_unit_name(word): (word,) for word in vocabulary if word not in unknown_words}
    word_loop = Grammar([Rule("", True, Repetition(Alternation(list(known_words.values()))), 1)], "phrase_list")
    if not known_phrases:
        return word_loop
    # The parts stay separate: determinizing their union would copy the loop's arcs to each state of the phrases.
    word_loop.graph = replace(word_loop.graph, final=word_loop.graph.final + math.log(SEQUENCE_WEIGHT))
    return MergedGrammar([load_grammar(known_phrases), word_loop])


def _find_unknown_words(words: Sequence[str], recognizer: Recognizer) -> set[str]:
    if recognizer.pronouncer is None:
        return {word for word in words if get_unit_name(word) not in recognizer.model.acoustic.units.index}
    pronunciations = recognizer.pronouncer.try_pronounce_all(words)
    return {word for word, variants in zip(words, pronunciations, strict=True) if not variants}
