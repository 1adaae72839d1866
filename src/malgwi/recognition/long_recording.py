"""One result for a recording too long to hold in memory, merged from the utterances of a stream."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from malgwi.audio.io import FILE_CHUNK_SECONDS, Audio
from malgwi.core.types import Seconds
from malgwi.corpus.recording import Recording
from malgwi.grammar import Grammar, SemanticParse
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.result import Alternative, Result
from malgwi.recognition.result_builder import NO_SPEECH
from malgwi.recognition.stream import Stream

MAX_WHOLE_DURATION: Seconds = 180.0  # decoding a recording as one utterance takes about 50 MB per minute

log = logging.getLogger(__name__)


def iter_chunks(source: Recording | Audio) -> Iterator[Audio]:
    """Yield `source` in at least one chunk. A subclass of Recording may override `read`, so it is read whole."""
    if isinstance(source, Recording):
        chunks = source.read_chunks() if type(source) is Recording else iter([source.read()])
    else:
        chunks = iter([source])
    for chunk in chunks:
        size = FILE_CHUNK_SECONDS * chunk.rate
        for start in range(0, max(len(chunk.samples), 1), size):
            yield Audio(chunk.samples[start : start + size], chunk.rate)


def read_head(chunks: Iterator[Audio]) -> Audio:
    """Concatenate `chunks` until they end or exceed MAX_WHOLE_DURATION."""
    head: list[Audio] = []
    for chunk in chunks:
        head.append(chunk)
        if sum(part.duration for part in head) > MAX_WHOLE_DURATION:
            break
    return head[0] if len(head) == 1 else Audio(np.concatenate([chunk.samples for chunk in head]), head[0].rate)


def recognize_any_length(
    source: Recording | Audio,
    recognize_whole: Callable[[Audio], Result],
    create_stream: Callable[[int], Stream],
    grammar: Grammar | None,
) -> tuple[Result, Seconds]:
    """The result and the duration of `source`. `create_stream` takes the sample rate."""
    chunks = iter_chunks(source)
    head = read_head(chunks)
    if head.duration <= MAX_WHOLE_DURATION:
        return recognize_whole(head), head.duration
    stream, results, duration = create_stream(head.rate), [], 0.0
    for chunk in chain(iter_chunks(head), chunks):
        results += stream.feed(chunk.samples)
        duration += chunk.duration
    utterances = [result for result in results + stream.finish() if result.alternatives]
    result = merge_results(utterances, grammar)
    if grammar and len(utterances) > 1 and result.decision == "reject":
        name = source.name if isinstance(source, Recording) else "The audio"
        log.warning("%s has %d utterances. Use --segment to get a result for each.", name, len(utterances))
    return result, duration


def merge_results(results: Sequence[Result], grammar: Grammar | None) -> Result:
    """Concatenate the best hypotheses of `results`, each of which has one. The confidence is their minimum.

    With a `grammar`, a concatenation that is not one of its sentences is rejected.
    """
    if len(results) <= 1:
        return replace(results[0], start=None, end=None) if results else NO_SPEECH
    text = " ".join(result.alternatives[0].text for result in results)
    weakest = min(results, key=lambda result: result.confidence)
    merged, parse = Result(weakest.decision, weakest.confidence, weakest.reason, doubt=weakest.doubt), SemanticParse()
    if grammar:
        if (tokens := grammar.tokens(text)) and GARBAGE not in tokens:
            parse = grammar.interpret(tokens)
        else:
            merged = Result("reject", 0.0, "out_of_vocabulary")
    elif merged.decision == "reject" and any(result.decision != "reject" for result in results):
        merged = replace(merged, decision="confirm", reason="ambiguous")
    if merged.decision == "accept" or (merged.decision == "confirm" and not grammar):
        merged = replace(merged, text=text, **vars(parse))
    has_transcript = any(result.transcript is not None for result in results)
    return replace(
        merged,
        words=_concatenate_fields(result.words for result in results),
        phones=None if weakest.phones is None else _concatenate_fields(result.phones or () for result in results),
        alternatives=(Alternative(text, merged.confidence, **vars(parse)),),
        slot_confidences=dict.fromkeys(parse.slots, merged.confidence),
        transcript=" ".join(filter(None, (result.transcript or result.text for result in results)))
        if has_transcript
        else None,
    )


def _concatenate_fields[Item](fields: Iterable[tuple[Item, ...]]) -> tuple[Item, ...]:
    return tuple(chain.from_iterable(fields))
