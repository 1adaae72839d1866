"""The compiled lexicon: words as sequences of a model's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from malgwi.acoustic.model import BACKGROUND, SILENCE, Units
from malgwi.acoustic.tree import POSITION_COUNT, WORD_END, WORD_START
from malgwi.core.errors import PronunciationError
from malgwi.core.types import Bools, Ints
from malgwi.graph.decoding_graph import PAUSE
from malgwi.graph.word_graph import GARBAGE
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.text.normalization import fold_case
from malgwi.text.pronouncer import Pronouncer, Pronunciation
from malgwi.text.tokens import ATTACH_PREFIX

MAX_REPORTED_WORDS = 10  # per error message

UnitSequences = tuple[tuple[int, ...], ...]  # one unit sequence per pronunciation of a word


@dataclass(frozen=True)
class CompiledLexicon:
    """All pronunciations of each word. Two more entries follow the words: silence, then the filler."""

    first_pronunciation: Ints  # (words + 3,)
    first_phone: Ints  # (pronunciations + 1,)
    phones: Ints  # unit * POSITION_COUNT + position
    rank: Ints  # (pronunciations,) in lexicographic order of the phone sequences
    label: Ints  # (pronunciations,) the word, or PAUSE
    head: Ints  # (pronunciations,) junction classes; the last head class and the last tail class are those of a pause
    tail: Ints
    junctions: Bools  # (tails, heads) whether the head may follow the tail

    @property
    def word_count(self) -> int:
        return len(self.first_pronunciation) - 3

    def get_unit_sequences(self, word: int) -> UnitSequences:
        """Return the distinct unit sequences of `word`."""
        row_splits = self.first_phone[self.first_pronunciation[word] : self.first_pronunciation[word + 1] + 1].tolist()
        return tuple(
            dict.fromkeys(
                tuple((self.phones[start:end] // POSITION_COUNT).tolist()) for start, end in pairwise(row_splits)
            )
        )


def compile_lexicon(words: Sequence[str], units: Units, pronouncer: Pronouncer | None) -> CompiledLexicon:
    """Compile the pronunciations of `words`. If `pronouncer` is None, each word is one whole-word unit."""
    lexical_words = [word for word in words if word != GARBAGE]
    if pronouncer:
        pronunciations, junctions = pronouncer.pronounce_vocabulary(lexical_words)
        word_entries = iter(_build_phone_entries(pronunciations, units, pronouncer.language))
    else:
        word_entries, junctions = iter(_build_whole_word_entries(lexical_words, units)), np.ones((2, 2), np.bool_)
    pause_classes = (junctions.shape[1] - 1, junctions.shape[0] - 1)
    silence, background = ([((unit * POSITION_COUNT,), *pause_classes)] for unit in (SILENCE, BACKGROUND))
    entries = [*(background if word == GARBAGE else next(word_entries) for word in words), silence, background]

    phone_sequences, heads, tails = zip(*(pronunciation for entry in entries for pronunciation in entry), strict=True)
    rank = np.empty(len(phone_sequences), np.int32)
    rank[sorted(range(len(phone_sequences)), key=phone_sequences.__getitem__)] = np.arange(len(phone_sequences))
    counts = [len(entry) for entry in entries]
    return CompiledLexicon(
        first_pronunciation=lengths_to_row_splits(counts),
        first_phone=lengths_to_row_splits([len(sequence) for sequence in phone_sequences]),
        phones=np.array([phone for sequence in phone_sequences for phone in sequence], np.int32),
        rank=rank,
        label=np.repeat(np.array([*range(len(words)), PAUSE, PAUSE], np.int32), counts),
        head=np.array(heads, np.int32),
        tail=np.array(tails, np.int32),
        junctions=junctions,
    )


def get_unit_name(word: str) -> str:
    """The name of the whole-word unit for `word`, ignoring case and the attachment marker."""
    return fold_case(word.removeprefix(ATTACH_PREFIX))


LexiconEntry = list[tuple[tuple[int, ...], int, int]]  # (phones, head, tail) of each pronunciation


def _build_whole_word_entries(words: Sequence[str], units: Units) -> list[LexiconEntry]:
    if unknown_words := [word.removeprefix(ATTACH_PREFIX) for word in words if get_unit_name(word) not in units.index]:
        word_list = ", ".join(unknown_words[:MAX_REPORTED_WORDS]) + (
            ", …" if len(unknown_words) > MAX_REPORTED_WORDS else ""
        )
        raise PronunciationError(
            f"This model knows only the words that it was trained on, and not: {word_list}. "
            "Add recordings of them, or train with --recipe phones."
        )
    return [[((units.index[get_unit_name(word)] * POSITION_COUNT,), 0, 0)] for word in words]


def _build_phone_entries(
    vocabulary: Sequence[Sequence[Pronunciation]], units: Units, language: str
) -> list[LexiconEntry]:
    # A Korean token may be a word or a subword, so its boundaries do not predict its acoustics.
    marks_word_boundaries = language != "ko"
    phone_ids = {name: unit * POSITION_COUNT for name, unit in units.index.items()}

    def encode_phones(phones: tuple[str, ...]) -> tuple[int, ...]:
        sequence = [phone_ids[phone] for phone in phones]
        if marks_word_boundaries:
            sequence[0] += WORD_START
            sequence[-1] += WORD_END
        return tuple(sequence)

    return [
        [
            (encode_phones(pronunciation.phones), pronunciation.head, pronunciation.tail)
            for pronunciation in pronunciations
        ]
        for pronunciations in vocabulary
    ]
