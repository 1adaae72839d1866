"""Adds the words outside the grammar to a finished result: those of its wildcards, and the fallback transcript."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from malgwi.audio.io import Audio
from malgwi.core.errors import ModelError
from malgwi.core.types import Seconds
from malgwi.grammar import Grammar
from malgwi.graph.word_graph import GARBAGE
from malgwi.model.model import Model
from malgwi.recognition.result import Alternative, Result, Word
from malgwi.recognition.transcriber import DEFAULT_WHISPER, Transcriber
from malgwi.recognition.wildcards import Filler, insert_filler, join_filler, transcribe_wildcards

log = logging.getLogger(__name__)


class ResultCompleter:
    """Fills the wildcards of `grammar`, if it is not None. Thread-safe."""

    def __init__(self, transcriber: Transcriber, grammar: Grammar | None, *, fallback: bool) -> None:
        self._transcriber, self._grammar, self._fallback = transcriber, grammar, fallback

    def complete_result(self, result: Result, audio: Audio, offset: Seconds) -> Result:
        """`audio` is the utterance, and starts at the time `offset`."""
        if self._grammar and result.decision != "reject" and any(GARBAGE in word.word for word in result.words):
            fillers = transcribe_wildcards(self._transcriber, result.words, audio, offset)
            result = fill_wildcards(result, fillers, self._grammar)
        if not self._fallback or result.decision == "accept":
            return result
        draft = result.alternatives[0].text if result.decision == "confirm" else ""
        return replace(result, transcript=self._transcriber.transcribe_chunks([audio], draft=draft).text)


def create_completer(model: Model, grammar: Grammar | None, *, fallback: bool) -> ResultCompleter | None:
    """None if there is nothing to add. A model without an encoder downloads Whisper only for `fallback`."""
    encoder = model.front_end.encoder
    if not fallback and not (encoder and grammar and GARBAGE in grammar.graph.words):
        return None
    try:
        transcriber = Transcriber(encoder.source if encoder else DEFAULT_WHISPER, model.language)
    except ModelError as error:
        if fallback:
            raise
        log.warning("%s will not be replaced by its words. %s", GARBAGE, error)  # the encoder alone still works
        return None
    return ResultCompleter(transcriber, grammar, fallback=fallback)


def fill_wildcards(result: Result, fillers: Sequence[Filler], grammar: Grammar) -> Result:
    """Replace each wildcard of `result` by its filler. It is rejected if a wildcard that the grammar needs is empty."""
    best = result.alternatives[0]
    if not (filled := _fill_alternative(best, fillers, grammar)):
        return replace(result, decision="reject", reason="out_of_vocabulary", text="", intent=None, slots={}, values={})
    others = (  # the same neighbors imply the same span of audio
        _fill_alternative(other, fillers, grammar)
        if _list_neighbors(other.text) == _list_neighbors(best.text)
        else other
        for other in result.alternatives[1:]
    )
    slot_confidences = {
        name: min(confidence, _compute_slot_confidence(filled.slots[name], fillers))
        if GARBAGE in str(best.slots[name])
        else confidence
        for name, confidence in result.slot_confidences.items()
        if name in filled.slots
    }
    if result.text:
        result = replace(result, text=filled.text, intent=filled.intent, slots=filled.slots, values=filled.values)
    return replace(
        result,
        words=tuple(_expand_words(result.words, iter(fillers))),
        alternatives=(filled, *filter(None, others)),
        slot_confidences=slot_confidences,
    )


class _FilledToken(str):
    """Equals GARBAGE, so it follows the grammar's wildcard arcs; its content, which slots collect, is the filler."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(GARBAGE)

    def __eq__(self, other: object) -> bool:
        return other is self or (type(other) is str and other == GARBAGE)


def _fill_alternative(alternative: Alternative, fillers: Sequence[Filler], grammar: Grammar) -> Alternative | None:
    """None if the sentence is not in `grammar` without its empty wildcards."""

    def insert_texts(texts: Iterable[str]) -> str:
        remaining = iter(texts)
        words = (insert_filler(word, next(remaining)) if GARBAGE in word else word for word in alternative.text.split())
        return " ".join(filter(None, words))

    filler_texts = [join_filler(filler) for filler in fillers]
    if not (tokens := grammar.tokens(insert_texts(GARBAGE if text else "" for text in filler_texts))):
        return None
    filled_tokens = (_FilledToken(text) for text in filler_texts if text)
    parse = grammar.interpret([next(filled_tokens) if token == GARBAGE else token for token in tokens])
    return replace(alternative, text=insert_texts(filler_texts), **vars(parse))


def _list_neighbors(text: str) -> list[list[str]]:
    """The words before and after each wildcard of `text`."""
    words = ["", *text.split(), ""]
    return [words[index - 1 : index + 2] for index, word in enumerate(words) if GARBAGE in word]


def _compute_slot_confidence(slot: str | list[str], fillers: Sequence[Filler]) -> float:
    slot_texts = slot if isinstance(slot, list) else [slot]
    slot_fillers = [filler for filler in fillers if any(join_filler(filler) in text for text in slot_texts)]
    return round(math.prod(word.confidence for filler in slot_fillers for word in filler), 4)


def _expand_words(words: Sequence[Word], fillers: Iterator[Filler]) -> Iterator[Word]:
    """A wildcard's duration and scores are divided among its words in proportion to their lengths."""
    for word in words:
        if GARBAGE not in word.word:
            yield word
            continue
        filler = next(fillers)
        texts = insert_filler(word.word, join_filler(filler)).split()
        fractions = [count / len("".join(texts)) for count in accumulate(map(len, texts), initial=0)] if filler else []
        for text, scored, first, last in zip(texts, filler, fractions, fractions[1:], strict=False):
            start, end = (round(word.start + fraction * (word.end - word.start), 3) for fraction in (first, last))
            acoustic, language = round((last - first) * word.acoustic, 2), round((last - first) * word.language, 3)
            yield replace(
                word,
                word=text,
                start=start,
                end=end,
                confidence=round(scored.confidence, 4),
                acoustic=acoustic,
                language=language,
            )
