"""Synthesis input for `ko`: random sequences of the Korean subwords in Whisper's vocabulary."""

from collections.abc import Iterator

import numpy as np

from malgwi.text.korean.hangul import HANGUL, compose_syllable
from malgwi.text.korean.sentences import pronounce_sentence
from malgwi.text.phones import CODA_PHONES, ONSET_PHONES, VOWEL_PHONES
from scripts.korean_phone_mapping import get_vowel_after_glide
from scripts.synthesis import SynthesisLine, build_random_line, load_whisper_subwords

LINE_COUNT = 410
TEST_WORDS = (
    "하나",
    "둘",
    "셋",
    "넷",
    "다섯",
    "여섯",
    "일곱",
    "여덟",
    "아홉",
    "열",
)  # excluded: `kdigits` is the test set
RANDOM_SYLLABLE_PROBABILITY = 0.15  # a random syllable replaces a subword, to cover rare phones
# Kokoro has no Korean voice. Its Japanese, Mandarin and Hindi voices cover the most Korean phones.
LANGUAGES = ("j", "j", "z", "z", "h", "eipf", "ab")

# Realizations of each phone, of which one is sampled at random.
ALLOPHONES = {
    "a": "a", "e": "e e ɛ", "eo": "ʌ ʌ ɔ ɤ", "o": "o", "u": "u", "eu": "ɯ ɯ ɨ", "i": "i", "ui": "ɯi ɰi",
    "g": "ɡ", "d": "d", "b": "b", "j": "ʥ", "kk": "k ʔk", "tt": "t ʔt", "pp": "p ʔp", "jj": "ʨ ʔʨ",
    "k": "kʰ", "t": "tʰ", "p": "pʰ", "ch": "ʨʰ", "s": "s", "ss": "s ss", "h": "h", "m": "m", "n": "n", "r": "ɾ",
    "kf": "k", "tf": "t t t ʔ", "pf": "p", "mf": "m", "nf": "n", "ng": "ŋ", "lf": "l l l l ɻ",
}  # fmt: skip
# A phrase starts with voiceless, often breathy lax stops, and with nasals that are half stops.
PHRASE_INITIAL_ALLOPHONES = ALLOPHONES | {
    "g": "k k kʰ ɡ", "d": "t t tʰ d", "b": "p p pʰ b", "j": "ʨ ʨ ʨʰ ʥ", "kk": "k ɡ", "tt": "t d", "pp": "p b",
    "jj": "ʨ ʥ", "n": "n n n d", "m": "m m m b", "r": "ɾ l",
}  # fmt: skip


def generate_korean_lines() -> list[SynthesisLine]:
    rng, subwords = (
        np.random.default_rng(0),
        [subword for subword in load_whisper_subwords() if HANGUL.fullmatch(subword.strip())],
    )
    phrases = _generate_phrases(
        [subword.strip() for subword in subwords if subword[0] == " "], [subword.strip() for subword in subwords], rng
    )
    return [build_random_line(phrases, rng.choice(LANGUAGES), rng.uniform(0.7, 1.25), rng) for _ in range(LINE_COUNT)]


def _generate_phrases(
    initial_subwords: list[str], subwords: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, str]]:
    while True:
        words = [
            "".join(
                _sample_subword(subwords if index else initial_subwords, rng)
                for index in range(rng.choice([1, 1, 2, 2, 3]))
            )
            for _ in range(rng.choice([1, 1, 1, 1, 2, 3, 4, 6]))
        ]
        spoken = pronounce_sentence(words, use_morphemes=False)[0]
        if not any(test_word in text for test_word in TEST_WORDS for text in (" ".join(words), spoken)):
            yield (
                spoken,
                " ".join(_convert_to_kokoro(word, not index, rng) for index, word in enumerate(spoken.split())),
            )


def _sample_subword(subwords: list[str], rng: np.random.Generator) -> str:
    if rng.random() > RANDOM_SYLLABLE_PROBABILITY:
        return subwords[rng.integers(len(subwords))]
    vowels = [*VOWEL_PHONES, *"ㅏㅓㅗㅜㅡㅣㅔ" * 3]
    return compose_syllable(*(str(rng.choice(jamo)) for jamo in (["", *ONSET_PHONES], vowels, ["", "", *CODA_PHONES])))


def _convert_to_kokoro(word: str, starts_phrase: bool, rng: np.random.Generator) -> str:
    phones, phonemes = pronounce_sentence([word], use_morphemes=False)[1], ""
    for index, (previous_phone, phone, next_phone) in enumerate(
        zip(["", *phones], phones, [*phones[1:], ""], strict=False)
    ):
        if phone[0] in "yw":
            phonemes, phone = phonemes + phone[0].replace("y", "j"), get_vowel_after_glide(phone)
        allophone = str(
            rng.choice((PHRASE_INITIAL_ALLOPHONES if starts_phrase and not index else ALLOPHONES)[phone].split())
        )
        if phone in ("s", "ss") and next_phone.startswith(("i", "y", "wi")):
            allophone = allophone.replace("s", "ɕ")
        phonemes += "l" if (previous_phone, phone) == ("lf", "r") else allophone
    return phonemes
