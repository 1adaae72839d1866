"""Part-of-speech tags for confidence features: Kiwi's tags for Korean, and content or function for English."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from malgwi.text.korean.kiwi import NOUN_TAGS, analyze_morphemes
from malgwi.text.normalization import split_words
from malgwi.text.subword import segment_word
from malgwi.text.tokens import ATTACH_PREFIX

CONTENT, FUNCTION, UNTAGGED = "content", "function", "none"

_FUNCTION_WORDS = frozenset(
    """a an the this that these those some any no every each all both such
    i me my mine you your yours he him his she her hers it its we us our ours they them their theirs
    who whom whose which what there here
    am is are was were be been being have has had do does did will would shall should can could may might must
    of in on at to for from by with without into onto upon over under about as up down out off through
    and or but nor so if than then when while where because though although not very too""".split()  # noqa: SIM905
)


def estimate_korean_tags(texts: Iterable[str]) -> dict[str, str]:
    """Map each token of `split_morphemes` to the most frequent Kiwi tag of its first morpheme."""
    tag_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for words in map(split_words, texts):
        for word, morphemes in zip(words, analyze_morphemes(words), strict=True):
            # A coda-only morpheme starts in the preceding syllable, so keep the first morpheme at each offset.
            tags, start = {morpheme.start: morpheme.tag.partition("-")[0] for morpheme in reversed(morphemes)}, 0
            for token in segment_word(word, morphemes):
                tag_counts[token][tags.get(start, UNTAGGED)] += 1
                start += len(token.removeprefix(ATTACH_PREFIX))
    return {token: tags.most_common(1)[0][0] for token, tags in tag_counts.items()}


def get_pos_tag(token: str, language: str, stored_tags: Mapping[str, str]) -> str:
    if language == "en":
        return FUNCTION if token.casefold() in _FUNCTION_WORDS else CONTENT
    return stored_tags.get(token, UNTAGGED)


def is_content_tag(tag: str) -> bool:
    """Whether `tag` is a Korean common or proper noun, or an English open-class word."""
    return tag == CONTENT or tag in NOUN_TAGS
