"""Skip words: optional arcs that explain harmless extras around a command, such as "please" and "um"."""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from malgwi.core.errors import GrammarError, UsageError
from malgwi.core.files import read_text
from malgwi.core.types import PathName
from malgwi.graph.word_graph import WordGraph
from malgwi.rescoring.word_lists import load_word_list
from malgwi.text.normalization import fold_case, split_words
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.tokens import ATTACH_PREFIX

type SkipWordSource = PathName | Sequence[str]
type SkipPhrase = tuple[str, ...]

SKIP_WEIGHT = -5.0  # log weight of each phrase; with a higher one, "um" would take the audio of a short command
MAX_SKIP_PHRASES = 200
MAX_SKIP_FILE_BYTES = 100_000
# Between words, only phrases of one short word are allowed, and only while the graph stays small.
MAX_INNER_PHONES, MAX_INNER_ARCS = 4, 10_000


def load_skip_phrases(source: SkipWordSource | None, pronouncer: Pronouncer | None) -> list[SkipPhrase]:
    """From a file with one phrase on each line, or a list. None gives the built-in phrases of the model's language."""
    if pronouncer is None:
        if source:
            raise UsageError("This is a model of whole words, which cannot use skip words. Add them to the grammar.")
        return []
    if source is None:
        phrases = [tuple(line.split()) for line in load_word_list("skip", pronouncer.language)]
        return [phrase for phrase in phrases if all(pronouncer.try_pronounce_all(phrase))]
    lines = (
        read_text(source, GrammarError, max_bytes=MAX_SKIP_FILE_BYTES).splitlines()
        if isinstance(source, str | PathLike)
        else source
    )
    phrases = _parse_phrases(lines)
    if len(phrases) > MAX_SKIP_PHRASES:
        raise UsageError(f"There are {len(phrases):,} skip phrases, and the limit is {MAX_SKIP_PHRASES}.")
    pronouncer.pronounce_all([word for phrase in phrases for word in phrase])  # raises, naming the words
    return phrases


def add_skip_loops(
    graph: WordGraph, phrases: Sequence[SkipPhrase], declared: Sequence[str], pronouncer: Pronouncer
) -> WordGraph:
    """Allow `phrases` before and after each sentence, and short ones between its words.

    Their words follow those of `graph` in the result. A phrase that has a word of `graph` is left out,
    unless the grammar has `declared` it as a skip phrase itself.
    """
    vocabulary = {fold_case(word.removeprefix(ATTACH_PREFIX)) for word in graph.words}
    phrases = [phrase for phrase in phrases if vocabulary.isdisjoint(phrase)]
    declared_phrases = [phrase for phrase in _parse_phrases(declared) if all(pronouncer.try_pronounce_all(phrase))]
    phrases = list(dict.fromkeys([*phrases, *declared_phrases[:MAX_SKIP_PHRASES]]))
    words = list(dict.fromkeys(word for phrase in phrases for word in phrase))
    labels = {word: len(graph.words) + index for index, word in enumerate(words)}
    phone_counts = {
        word: len(variants[0].phones) for word, variants in zip(words, pronouncer.pronounce_all(words), strict=True)
    }
    inner_phrases = [phrase for phrase in phrases if len(phrase) == 1 and phone_counts[phrase[0]] <= MAX_INNER_PHONES]
    edge_states = {0, *np.flatnonzero(graph.final > -np.inf).tolist()}
    inner_states = set(graph.source[graph.word >= 0].tolist()) - edge_states
    loops = [(state, phrase) for state in sorted(edge_states) for phrase in phrases]
    if len(loops) > MAX_INNER_ARCS:  # very many final states
        loops = [(0, phrase) for phrase in phrases]
    if len(inner_states) * len(inner_phrases) <= MAX_INNER_ARCS:
        loops += [(state, phrase) for state in sorted(inner_states) for phrase in inner_phrases]
    arcs, state_count = [], len(graph.final)
    for state, phrase in loops:
        states = [state, *range(state_count, state_count + len(phrase) - 1), state]
        state_count += len(phrase) - 1
        arcs += [
            (states[index], states[index + 1], labels[word], SKIP_WEIGHT * (index == 0))
            for index, word in enumerate(phrase)
        ]
    final = np.pad(graph.final, (0, state_count - len(graph.final)), constant_values=-np.inf)
    added = WordGraph.from_arcs((*graph.words, *words), arcs, final)
    return WordGraph(
        added.words,
        np.concatenate([graph.source, added.source]),
        np.concatenate([graph.target, added.target]),
        np.concatenate([graph.word, added.word]),
        np.concatenate([graph.weight, added.weight]),
        added.final,
    )


def _parse_phrases(lines: Sequence[str]) -> list[SkipPhrase]:
    return list(filter(None, dict.fromkeys(tuple(split_words(fold_case(line))) for line in lines)))
