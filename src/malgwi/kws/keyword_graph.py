"""Keyword HMMs, and the graph in which they compete with the filler model.

A keyword's outer context is unknown, so a state at its boundary uses a set of pdfs: those of all possible contexts. The
graph and the HMMs refer to these sets by score column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from os import PathLike
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.model import SILENCE, AcousticModel, Units
from malgwi.acoustic.pdf_sets import PdfSetLookup, PdfSets
from malgwi.acoustic.tree import POSITION_COUNT
from malgwi.core.errors import GrammarError
from malgwi.core.types import Floats, Ints, PathName
from malgwi.grammar import load_grammar
from malgwi.graph.decoding_graph import ARC, NO_LABEL, NO_UNIT, NULL, DecodingGraph, pack_graph
from malgwi.graph.lexicon import CompiledLexicon, compile_lexicon
from malgwi.graph.word_graph import GARBAGE
from malgwi.kws.accents import KeywordPronunciation, add_accent_variants
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.text.normalization import split_words
from malgwi.text.pronouncer import Pronouncer

MAX_KEYWORDS = 100_000
MAX_KEYWORD_PHONES = 100
MAX_PRONUNCIATIONS = 16  # per keyword
STATES_PER_PSEUDO_PHONE = 3  # states of a whole-word model that count as one phone
FILLER, PAUSE = 0, 1  # the first score columns: the best filler, and silence between the words of a keyword
FILLER_SELF_LOOP_PROB, PAUSE_SELF_LOOP_PROB = 0.5, 0.9
NO_PHONE = -1


class KeywordHmms(NamedTuple):
    """One left-to-right HMM per pronunciation of each keyword."""

    first_state: Ints  # (hmms + 1,)
    column: Ints  # (states,)
    phone_index: Ints  # (states,) within the keyword, or NO_PHONE for an optional pause
    keyword: Ints  # (hmms,)


@dataclass(frozen=True)
class KeywordGraph:
    """A keyword's path ends at a node without outgoing arcs, and its label is the index into `hmms`."""

    graph: DecodingGraph
    hmms: KeywordHmms
    units: tuple[tuple[int, ...], ...]  # of each HMM
    pdf_sets: PdfSets  # the pdfs of each column
    self_loop_probs: Floats  # (columns,)


def read_keywords(source: PathName | Sequence[str]) -> tuple[str, ...]:
    """Read a list, or a file with one keyword per line.

    Keeps the first of those that differ only in case or punctuation.
    """
    name = f"{source}" if isinstance(source, str | PathLike) else "the keyword list"
    if not (phrases := load_grammar(source).phrases):
        raise GrammarError(f"{name}: this is a grammar. Keywords are plain phrases, one on each line.")
    if len(phrases) > MAX_KEYWORDS:
        raise GrammarError(f"{name}: there are {len(phrases):,} keywords, and the limit is {MAX_KEYWORDS:,}.")
    for phrase in phrases:
        if GARBAGE in phrase:
            raise GrammarError(
                f"{name}: a keyword cannot contain {GARBAGE}. Any speech is already allowed around a keyword."
            )
        if len(split_words(phrase)) > MAX_KEYWORD_PHONES:
            raise _build_length_error(phrase)
    return phrases


def normalize_keyword(phrase: str) -> str:
    """Lowercase `phrase` and remove its punctuation."""
    return " ".join(split_words(phrase)).lower()


def pronounce_keywords(
    keywords: Sequence[str], units: Units, pronouncer: Pronouncer | None
) -> list[list[KeywordPronunciation]]:
    """Return the pronunciations of each keyword."""
    all_tokenizations = [_list_tokenizations(keyword, pronouncer) for keyword in keywords]
    unique_words = dict.fromkeys(
        word for tokenizations in all_tokenizations for tokenization in tokenizations for word in tokenization
    )
    word_ids = {word: word_id for word_id, word in enumerate(unique_words)}
    lexicon = compile_lexicon(list(word_ids), units, pronouncer)
    is_korean = pronouncer is not None and pronouncer.language == "ko"
    pronunciations = [
        [
            pronunciation
            for tokenization in tokenizations
            for pronunciation in _combine_pronunciations([word_ids[word] for word in tokenization], lexicon, is_korean)
        ]
        for tokenizations in all_tokenizations
    ]
    return add_accent_variants(pronunciations, units) if pronouncer and pronouncer.language == "en" else pronunciations


def compile_keywords(keywords: Sequence[str], acoustic: AcousticModel, pronouncer: Pronouncer | None) -> KeywordGraph:
    columns = _ColumnTable(acoustic, whole_words=pronouncer is None)
    hmm_states, keyword_ids, units = [], [], []
    for keyword_index, pronunciations in enumerate(pronounce_keywords(keywords, acoustic.units, pronouncer)):
        for pronunciation in pronunciations:
            hmm_states.append(columns.list_states(pronunciation))
            keyword_ids.append(keyword_index)
            units.append(tuple(phone // POSITION_COUNT for word in pronunciation for phone in word))
            if hmm_states[-1][-1][1] >= MAX_KEYWORD_PHONES:
                raise _build_length_error(keywords[keyword_index])
    column, phone_index = np.array(list(chain.from_iterable(hmm_states)), np.int32).T.copy()
    hmms = KeywordHmms(
        lengths_to_row_splits([len(states) for states in hmm_states]),
        column,
        phone_index,
        np.array(keyword_ids, np.int32),
    )
    pdf_sets = PdfSets.from_sets(columns.pdf_sets)
    self_loop_probs = np.add.reduceat(acoustic.self_loop_probs[pdf_sets.members], pdf_sets.row_splits[:-1])
    self_loop_probs /= np.diff(pdf_sets.row_splits)
    self_loop_probs[[FILLER, PAUSE]] = FILLER_SELF_LOOP_PROB, PAUSE_SELF_LOOP_PROB
    return KeywordGraph(_build_prefix_tree(hmm_states), hmms, tuple(units), pdf_sets, self_loop_probs)


def _list_tokenizations(keyword: str, pronouncer: Pronouncer | None) -> list[list[str]]:
    """The keyword split into words and, for an enrolled phrase, also as a single lexicon entry."""
    words, phrase = split_words(keyword), normalize_keyword(keyword)
    if len(words) == 1 or pronouncer is None or phrase not in pronouncer.lexicon:
        return [words]
    return [[phrase], words] if all(pronouncer.try_pronounce_all(words)) else [[phrase]]


def _combine_pronunciations(
    words: Sequence[int], lexicon: CompiledLexicon, allows_particle: bool
) -> list[KeywordPronunciation]:
    """The best concatenations of pronunciations with compatible junctions.

    With `allows_particle` the last word's tail is unconstrained; otherwise it must be valid before a pause.
    """
    # (distance from the citation forms, tail class, phones)
    prefixes: list[tuple[int, int, KeywordPronunciation]] = [(0, -1, ())]
    for word in words:
        extended = []
        for rank, pronunciation_id in enumerate(range(*lexicon.first_pronunciation[word : word + 2].tolist())):
            phones = lexicon.phones[
                lexicon.first_phone[pronunciation_id] : lexicon.first_phone[pronunciation_id + 1]
            ].tolist()
            head, tail = lexicon.head[pronunciation_id], int(lexicon.tail[pronunciation_id])
            extended += [
                (rank_sum + rank, tail, (*pronunciation, tuple(phones)))
                for rank_sum, previous_tail, pronunciation in prefixes
                if lexicon.junctions[previous_tail, head] or (lexicon.junctions[[previous_tail, -1], [-1, head]].all())
            ]
        prefixes = sorted(extended)[:MAX_PRONUNCIATIONS]
    return list(
        dict.fromkeys(
            pronunciation for _, tail, pronunciation in prefixes if allows_particle or lexicon.junctions[tail, -1]
        )
    )


class _ColumnTable:
    """Assigns a score column to each set of pdfs that the keywords use."""

    def __init__(self, acoustic: AcousticModel, whole_words: bool) -> None:
        self._first_state, self._whole_words = acoustic.units.first_state.tolist(), whole_words
        self._pdf_lookup = PdfSetLookup(acoustic.tree)
        background = acoustic.units.background_pdf
        self.pdf_sets = {(background,): FILLER, tuple(range(background)): PAUSE}
        self._cached_phone_columns = cache(self._assign_columns)

    def list_states(self, pronunciation: KeywordPronunciation) -> list[tuple[int, int]]:
        """Return the (column, phone_index) of each HMM state."""
        units = [phone // POSITION_COUNT for word in pronunciation for phone in word]
        states, phone_count, phone_index = [], 0, 0
        for word in pronunciation:
            states += [(PAUSE, NO_PHONE)] if phone_count else []
            for index, phone in enumerate(word):
                left = (units[phone_count - 1], *([] if index else [SILENCE])) if phone_count else None
                phone_count += 1
                right = (
                    (units[phone_count], *([SILENCE] if index + 1 == len(word) else []))
                    if phone_count < len(units)
                    else None
                )
                columns = self._cached_phone_columns(phone, left, right)
                segment_count = max(1, len(columns) // STATES_PER_PSEUDO_PHONE) if self._whole_words else 1
                states += [
                    (column, phone_index + state * segment_count // len(columns))
                    for state, column in enumerate(columns)
                ]
                phone_index += segment_count
        return states

    def _assign_columns(self, phone: int, left: tuple[int, ...] | None, right: tuple[int, ...] | None) -> list[int]:
        unit, position = divmod(phone, POSITION_COUNT)
        states = range(self._first_state[unit], self._first_state[unit + 1])
        pdf_sets = [self._pdf_lookup.find_pdfs(state, (left, right, (position,))) for state in states]
        return [self.pdf_sets.setdefault(pdf_set, len(self.pdf_sets)) for pdf_set in pdf_sets]


def _build_prefix_tree(hmm_states: Sequence[Sequence[tuple[int, int]]]) -> DecodingGraph:
    """The start node has a loop through the filler, so any keyword can begin at any frame."""
    start, end, filler = range(3)
    columns, arcs = [NULL, NULL, FILLER], [(start, filler, NO_LABEL), (filler, start, NO_LABEL)]
    children: dict[tuple[int, int], int] = {}
    for label, states in enumerate(hmm_states):
        previous_node = node = start
        for column, _ in states:
            child = children.setdefault((node, column), len(columns))
            if child == len(columns):
                columns.append(column)
                arcs += [
                    (node, child, NO_LABEL),
                    *([(previous_node, child, NO_LABEL)] if columns[node] == PAUSE else []),
                ]
            previous_node, node = node, child
        arcs.append((node, end, label))
    table: NDArray[np.void] = np.zeros(len(arcs), ARC)
    table["source"], table["target"], table["label"] = np.array(arcs).T
    table["unit"] = NO_UNIT
    return pack_graph(np.array(columns, np.int32), np.zeros(len(columns), np.float32), table)


def _build_length_error(phrase: str) -> GrammarError:
    return GrammarError(
        f"The keyword {phrase[:40]!r}… has over {MAX_KEYWORD_PHONES} phones. Put one keyword on each line."
    )
