"""The built-in phone sets, and the pronunciation type that the graph compiler consumes."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import prod
from typing import NamedTuple

type Phones = tuple[str, ...]

_MAX_SORTED_COMBINATIONS = 256  # larger products are enumerated lazily

ENGLISH_VOWELS = ("AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW")
ENGLISH_PHONES: Phones = (
    *ENGLISH_VOWELS,
    *("B", "CH", "D", "DH", "F", "G", "HH", "JH", "K", "L", "M", "N"),
    *("NG", "P", "R", "S", "SH", "T", "TH", "V", "W", "Y", "Z", "ZH"),
)


def _map_jamo_to_phones(jamo: str, names: str) -> dict[str, str]:
    return dict(zip(jamo, names.split(), strict=True))


ONSET_PHONES = _map_jamo_to_phones("ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅈㅉㅊㅋㅌㅍㅎ", "g kk n d tt r m b pp s ss j jj ch k t p h")
CODA_PHONES = _map_jamo_to_phones("ㄱㄴㄷㄹㅁㅂㅇ", "kf nf tf lf mf pf ng")
# Most speakers merge ㅐ with ㅔ, ㅒ with ㅖ, and ㅙ and ㅚ with ㅞ.
VOWEL_PHONES = _map_jamo_to_phones(
    "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ", "a e ya ye eo e yeo ye o wa we we yo u wo we wi yu eu ui i"
)
KOREAN_PHONES: Phones = (*dict.fromkeys(VOWEL_PHONES.values()), *ONSET_PHONES.values(), *CODA_PHONES.values())


class Pronunciation(NamedTuple):
    """One pronunciation of a token. Its junction classes constrain which pronunciations may be adjacent."""

    phones: Phones  # never empty
    head: int = 0  # junction class of its left edge
    tail: int = 0  # junction class of its right edge


def select_top_combinations[T](option_lists: Sequence[Sequence[T]], max_count: int) -> list[tuple[T, ...]]:
    """Return up to `max_count` combinations of one option from each list, by ascending sum of option indices."""
    lengths = [len(options) for options in option_lists]
    top_ranks = (
        sorted(product(*map(range, lengths)), key=sum)[:max_count]
        if prod(lengths) <= _MAX_SORTED_COMBINATIONS
        else islice(_iter_ranks_by_sum(lengths), max_count)
    )
    return [
        tuple(options[rank] for options, rank in zip(option_lists, combination, strict=True))
        for combination in top_ranks
    ]


def _iter_ranks_by_sum(lengths: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Lazily yield every index tuple below `lengths`, by ascending sum."""
    level = [((0,) * len(lengths), len(lengths))]  # (ranks, bound of the positions that may still be incremented)
    yield level[0][0]
    while level:
        parents, level = level, []
        for ranks, bound in parents:
            for position in reversed(range(bound)):
                if ranks[position] + 1 < lengths[position]:
                    level.append(((*ranks[:position], ranks[position] + 1, *ranks[position + 1 :]), position + 1))
                    yield level[-1][0]
