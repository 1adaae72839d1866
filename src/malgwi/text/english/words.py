"""English G2P for any written word: dictionary lookup of its readings, with letter-to-sound as the fallback."""

from collections.abc import Iterable, Sequence
from itertools import chain

from malgwi.text.context import Variant
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.letter_to_sound import load_g2p_network
from malgwi.text.english.letters import S_SUFFIX, spell_letters
from malgwi.text.english.verbalizer import is_plain_word, verbalize_word
from malgwi.text.phones import ENGLISH_VOWELS, Phones, select_top_combinations

MAX_VARIANTS = 6  # a word with more readings than this has one pronunciation per reading

_SIBILANTS = ("S", "Z", "SH", "ZH", "CH", "JH")
_VOICELESS = ("P", "T", "K", "F", "TH")

type _Lexicon = dict[str, list[Phones]]


def pronounce_words(words: Sequence[str]) -> list[list[Phones]]:
    """Return the context-free pronunciations of each word, most likely first; empty if it has no English reading."""
    pronunciations = {
        word: look_up_word(word.lower())[:MAX_VARIANTS] if is_plain_word(word) else [] for word in dict.fromkeys(words)
    }
    if readings := {word: verbalize_word(word) for word, variants in pronunciations.items() if not variants}:
        lexicon = _build_lexicon(chain.from_iterable(readings.values()))
        pronunciations |= {word: _rank_pronunciations(texts, lexicon) for word, texts in readings.items()}
    return [pronunciations[word] for word in words]


def pronounce_variants(variants: Sequence[Variant[str]]) -> list[Variant[Phones]]:
    """Replace each of the contextual readings `variants` with its pronunciations. Secondary ones are not preferred."""
    lexicon = _build_lexicon(variant.value for variant in variants)
    return [
        variant._replace(is_preferred=variant.is_preferred and rank == 0).with_value(phones)
        for variant in variants
        for rank, phones in enumerate(_pronounce_reading(variant.value.split(), lexicon, 2))
    ]


def _build_lexicon(readings: Iterable[str]) -> _Lexicon:
    """Return the pronunciations of every word in `readings`."""
    words = dict.fromkeys(word for reading in readings for word in reading.split())
    lexicon = {word: [] if word == S_SUFFIX else look_up_word(word) for word in words}
    if oov_words := [word for word, pronunciations in lexicon.items() if not pronunciations and word != S_SUFFIX]:
        for word, predicted in zip(oov_words, load_g2p_network().predict_phones(oov_words), strict=True):
            lexicon[word] = [
                predicted if any(phone in ENGLISH_VOWELS for phone in predicted) else _pronounce_letter_names(word)
            ]
    return lexicon


def _rank_pronunciations(readings: list[str], lexicon: _Lexicon) -> list[Phones]:
    max_count = MAX_VARIANTS if len(readings) == 1 else 2
    ranked = [
        (rank, phones)
        for reading in readings
        for rank, phones in enumerate(_pronounce_reading(reading.split(), lexicon, max_count))
    ]
    ranked.sort(key=lambda pair: pair[0])  # the first pronunciation of every reading precedes all second ones
    return list(dict.fromkeys(phones for _, phones in ranked if phones))[: max(MAX_VARIANTS, len(readings))]


def _pronounce_reading(words: list[str], lexicon: _Lexicon, max_count: int) -> list[Phones]:
    if words == [S_SUFFIX]:  # a separate token, as in <name>'s
        return [("Z",), ("S",), ("IH", "Z")]
    if words[-1:] == [S_SUFFIX]:
        return [_append_s_suffix(phones) for phones in _pronounce_reading(words[:-1], lexicon, max_count)]
    if len(words) == 1:
        return lexicon[words[0]]
    word_pronunciations = [lexicon[word] or [("Z",)] for word in words]
    return [tuple(chain(*combination)) for combination in select_top_combinations(word_pronunciations, max_count)]


def _append_s_suffix(phones: Phones) -> Phones:
    last_phone = phones[-1] if phones else ""
    return phones + (("IH", "Z") if last_phone in _SIBILANTS else ("S",) if last_phone in _VOICELESS else ("Z",))


def _pronounce_letter_names(word: str) -> Phones:
    return tuple(chain(*(look_up_word(letter)[0] for letter in spell_letters(word).split())))
