"""Wrapper for Kiwi, the morphological analyzer of the ``korean`` extra. It is loaded on first use."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from malgwi.core.extras import require_extra

NOUN_TAGS = ("NNG", "NNP")
_NOUN_COMPONENT_TAGS = ("N", "XP", "XR", "XSN", "VV", "VA", "ET", "MM")  # tag prefixes allowed in a compound noun


class Morpheme(NamedTuple):
    form: str
    tag: str  # Sejong tag set
    start: int  # syllable offset within its word
    in_dictionary: bool = True  # False if out of vocabulary for Kiwi


def is_kiwi_installed() -> bool:
    return find_spec("kiwipiepy") is not None


@cache
def _load_kiwi() -> Any:
    with require_extra("korean", "Finding Korean morphemes"):
        from kiwipiepy import Kiwi

    return Kiwi(num_workers=1, load_multi_dict=False, load_typo_dict=False)


def analyze_morphemes(words: Sequence[str]) -> list[list[Morpheme]]:
    """Return the morphemes of each word of a sentence."""
    locations = [(word_index, offset) for word_index, word in enumerate(words) for offset in range(len(word) + 1)]
    morphemes: list[list[Morpheme]] = [[] for _ in words]
    for token in _load_kiwi().tokenize(" ".join(words)):
        if token.len:
            word_index, offset = locations[token.start]
            morphemes[word_index].append(Morpheme(token.form, token.tag, offset))
    return morphemes


@lru_cache(maxsize=4096)
def _analyze_nbest(form: str) -> list[list[Morpheme]]:
    return [
        [Morpheme(token.form, token.tag, token.start, not token.oov) for token in tokens if token.len]
        for tokens, _ in _load_kiwi().analyze(form, top_n=4)
    ]


def is_noun(form: str) -> bool:
    return any(
        len(parts) == 1 and parts[0].in_dictionary and parts[0].tag in NOUN_TAGS for parts in _analyze_nbest(form)
    )


def split_compound(noun: Morpheme) -> list[Morpheme]:
    """Split `noun` into its components. Kiwi lists common compounds whole, but a lower-ranked analysis splits them.

    A two-syllable noun is not split, since nearly every syllable is also a noun.
    """
    if noun.tag not in NOUN_TAGS or len(noun.form) < 3:
        return [noun]
    for parts in _analyze_nbest(noun.form):
        is_compound = (
            len(parts) > 1
            and parts[-1].in_dictionary
            and all(part.tag.startswith(_NOUN_COMPONENT_TAGS) for part in parts)
        )
        # A proper noun may have no components, so require a dictionary word of two or more syllables.
        if is_compound and (noun.tag == "NNG" or any(part.in_dictionary and len(part.form) > 1 for part in parts)):
            return [part._replace(start=noun.start + part.start) for part in parts]
    return [noun]


def compute_noun_similarity(first: str, second: str) -> float:
    """Return the cosine similarity of Kiwi's embeddings of two common nouns, or 0 if either has none."""
    try:
        return float(_load_kiwi().morpheme_similarity((first, "NNG"), (second, "NNG")))
    except ValueError:
        return 0.0
