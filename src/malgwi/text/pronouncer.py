"""Grapheme-to-phoneme conversion of tokens in a model's language."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from malgwi.core.errors import PronunciationError, UsageError
from malgwi.core.types import Bools, PathName
from malgwi.text.context import Variant
from malgwi.text.context_junctions import PronouncedVocabulary, add_contextual_pronunciations
from malgwi.text.english import context as english_context
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.words import pronounce_variants, pronounce_words
from malgwi.text.korean import context as korean_context
from malgwi.text.korean.boundaries import predict_boundaries
from malgwi.text.korean.hangul import HANGUL
from malgwi.text.korean.junctions import get_junction_table
from malgwi.text.korean.kiwi import analyze_morphemes, is_kiwi_installed
from malgwi.text.korean.morphemes import derive_boundaries
from malgwi.text.korean.rules import Boundary, rewrite_exceptions
from malgwi.text.korean.tokens import pronounce_entry, pronounce_readings, pronounce_token
from malgwi.text.lexicon import read_lexicon
from malgwi.text.normalization import (
    APOSTROPHE_LOOKALIKES,
    MAX_WORD_CHARACTERS,
    SILENT_PUNCTUATION,
    normalize_characters,
    split_words,
)
from malgwi.text.phones import ENGLISH_PHONES, KOREAN_PHONES, Phones, Pronunciation
from malgwi.text.tokens import ATTACH_PREFIX

__all__ = ["LANGUAGES", "Pronouncer", "Pronunciation", "make_pronunciation_error"]

LANGUAGES = ("ko", "en", "letters", "lexicon")
BUILTIN_PHONES = {"ko": KOREAN_PHONES, "en": ENGLISH_PHONES}
# Minimum fraction of a text's distinct words in CMUdict. Other languages reach about a third, since CMUdict lists many
# names.
MIN_ENGLISH_FRACTION = 0.6


class Pronouncer:
    """Maps tokens to pronunciations. Entries of the user's `lexicon` override the built-in G2P.

    `language` is ``ko``, ``en``, ``letters`` (graphemic: each letter is a phone, listed in `phones`) or ``lexicon``
    (only the user's entries). With `morphemes`, Korean words are analyzed with Kiwi if it is installed.
    """

    def __init__(
        self,
        language: str,
        lexicon: Mapping[str, Sequence[Phones]] = MappingProxyType({}),
        *,
        phones: Sequence[str] = (),
        morphemes: bool = False,
    ) -> None:
        if language not in LANGUAGES:
            raise UsageError(f'There is no language "{language}". Choose from: {", ".join(LANGUAGES)}.')
        self.language = language
        self.lexicon = {word: [tuple(variant) for variant in variants] for word, variants in lexicon.items()}
        used_phones = _collect_phones(self.lexicon)
        self.phones: Phones = tuple(phones or BUILTIN_PHONES.get(language, sorted(used_phones)))
        if unknown_phones := used_phones.difference(self.phones):
            raise PronunciationError(
                f"The lexicon has phones that the model lacks: {' '.join(sorted(unknown_phones))}."
            )
        self.uses_kiwi = morphemes and language == "ko" and is_kiwi_installed()
        self._boundaries: dict[str, list[str]] = {}  # word -> boundary types derived with Kiwi
        self._folded_lexicon: dict[str, list[Phones]] = {}
        for word, variants in self.lexicon.items():
            self._folded_lexicon.setdefault(_make_entry_key(word), []).extend(variants)

    @classmethod
    def from_texts(cls, texts: Iterable[str], lexicon_file: PathName | None = None, *, morphemes: bool = True) -> Self:
        """Create the pronouncer for training.

        The transcripts' script and the lexicon's phones determine its language.
        """
        words = {word for text in texts for word in split_words(text)}
        lexicon = read_lexicon(lexicon_file) if lexicon_file else {}
        used_phones = _collect_phones(lexicon)
        if 10 * sum(bool(HANGUL.search(word)) for word in words) > len(words) and used_phones.issubset(KOREAN_PHONES):
            return cls("ko", lexicon, morphemes=morphemes)
        if lexicon:
            return cls("en" if used_phones.issubset(ENGLISH_PHONES) else "lexicon", lexicon)
        if _is_english(words):
            return cls("en")
        return cls(
            "letters",
            phones=sorted({letter for word in words for letter in _split_graphemes(word) if _is_letter(letter)}),
        )

    def with_lexicon(self, lexicon_file: PathName) -> Self:
        """Return a pronouncer with the same phones, in which the entries of `lexicon_file` replace those of the same
        words.
        """
        return self.with_entries(read_lexicon(lexicon_file, self.phones))

    def with_entries(self, entries: Mapping[str, list[Phones]]) -> Self:
        replaced = {_make_entry_key(word) for word in entries}
        lexicon = {word: variants for word, variants in self.lexicon.items() if _make_entry_key(word) not in replaced}
        pronouncer = type(self)(self.language, {**lexicon, **entries}, phones=self.phones, morphemes=self.uses_kiwi)
        pronouncer._boundaries = dict(self._boundaries)
        return pronouncer

    def pronounce_all(self, tokens: Sequence[str]) -> list[list[Pronunciation]]:
        """Return the pronunciations of each token, citation form first.

        Raises PronunciationError naming all that have none.
        """
        pronunciations = self.try_pronounce_all(tokens)
        if failed_tokens := [token for token, variants in zip(tokens, pronunciations, strict=True) if not variants]:
            raise make_pronunciation_error(failed_tokens, self.language)
        return pronunciations

    def try_pronounce_all(self, tokens: Sequence[str]) -> list[list[Pronunciation]]:
        """Like `pronounce_all`, but returns an empty list for a token with no pronunciation."""
        words = {token: unicodedata.normalize("NFC", token.removeprefix(ATTACH_PREFIX)) for token in tokens}
        if self.language == "ko":
            pronunciations = {
                token: self._pronounce_korean(word, token.startswith(ATTACH_PREFIX)) for token, word in words.items()
            }
            return [pronunciations[token] for token in tokens]
        phones = {word: self._look_up_entry(word) for word in words.values()}
        oov_words = [word for word, variants in phones.items() if not variants]
        if self.language == "en":
            phones.update(zip(oov_words, pronounce_words(oov_words), strict=True))
        elif self.language == "letters":
            alphabet = set(self.phones)
            graphemes = {word: _split_graphemes(word) for word in oov_words if len(word) <= MAX_WORD_CHARACTERS}
            phones |= {
                word: [letters] for word, letters in graphemes.items() if letters and alphabet.issuperset(letters)
            }
        return [[Pronunciation(variant) for variant in phones[words[token]]] for token in tokens]

    def pronounce_vocabulary(self, tokens: Sequence[str]) -> PronouncedVocabulary:
        """Like `pronounce_all`, but adds the pronunciations that need a certain neighbor among `tokens`.

        The junction classes of the result index its own table, which admits those only beside that neighbor.
        """
        junctions = np.pad(self.get_allowed_junctions(), (0, 1), constant_values=True)
        junctions[:-1, -1], junctions[-1, :-1] = self.get_pause_edges()
        vocabulary = PronouncedVocabulary(self.pronounce_all(tokens), junctions)
        if self.language not in BUILTIN_PHONES:
            return vocabulary
        words = [unicodedata.normalize("NFC", token.removeprefix(ATTACH_PREFIX)) for token in tokens]
        rules = korean_context if self.language == "ko" else english_context
        readings = [rules.list_contextual_readings(word) for word in words]
        if not any(readings):
            return vocabulary
        contextual = [
            self._pronounce_variants(variants, token.startswith(ATTACH_PREFIX))
            if variants and not self._look_up_entry(word)
            else []
            for token, word, variants in zip(tokens, words, readings, strict=True)
        ]
        return add_contextual_pronunciations(vocabulary, contextual, [rules.classify_word(word) for word in words])

    def get_allowed_junctions(self) -> Bools:
        """Return which tail may precede which head without a pause. Shape (tail_class_count, head_class_count)."""
        return get_junction_table().allowed if self.language == "ko" else np.ones((1, 1), np.bool_)

    def get_pause_edges(self) -> tuple[Bools, Bools]:
        """Return masks of the tail classes allowed before a pause or the end, and the head classes after a pause or the
        start.
        """
        if self.language == "ko":
            return get_junction_table().before_pause, get_junction_table().after_pause
        return np.ones(1, np.bool_), np.ones(1, np.bool_)

    def to_json(self) -> dict[str, Any]:
        """Serialize for a model file.

        Includes Kiwi's boundaries for the tokens pronounced so far, so decoding needs no Kiwi.
        """
        return {
            "language": self.language,
            "phones": list(self.phones),
            "lexicon": {word: [list(variant) for variant in variants] for word, variants in self.lexicon.items()},
            "seams": {
                word: " ".join(boundaries)
                for word, boundaries in self._boundaries.items()
                if boundaries != predict_boundaries(rewrite_exceptions(word))
            },
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        pronouncer = cls(stored["language"], stored["lexicon"], phones=stored["phones"])
        pronouncer._boundaries = {word: boundaries.split() for word, boundaries in stored["seams"].items()}
        if not all(phones for variants in pronouncer.lexicon.values() for phones in variants):
            raise ValueError("an entry has no phones")
        if not set(BUILTIN_PHONES.get(pronouncer.language, ())).issubset(pronouncer.phones):
            raise ValueError("the phone set lacks some of the language's built-in phones")
        for word, boundaries in pronouncer._boundaries.items():
            if (
                not _has_syllable_boundaries(word)
                or len(boundaries) != len(word) - 1
                or not set("".join(boundaries)).issubset(Boundary)
            ):
                raise ValueError("stored syllable boundaries do not match their word")
        return pronouncer

    def _look_up_entry(self, word: str) -> list[Phones]:
        if not self.lexicon:
            return []
        return self.lexicon.get(word) or list(dict.fromkeys(self._folded_lexicon.get(_make_entry_key(word), ())))

    def _pronounce_variants(self, variants: Sequence[Variant[str]], attached: bool) -> list[Variant[Pronunciation]]:
        if self.language == "en":
            return [variant.with_value(Pronunciation(variant.value)) for variant in pronounce_variants(variants)]
        return [
            variant.with_value(pronunciation)
            for variant in variants
            for pronunciation in pronounce_readings([variant.value], attached)
        ]

    def _pronounce_korean(self, word: str, attached: bool) -> list[Pronunciation]:
        if entries := self._look_up_entry(word):
            return [variant for phones in entries for variant in pronounce_entry(phones, attached)]
        # An attached token is a subword, which Kiwi would analyze as a whole word.
        if self.uses_kiwi and not attached and word not in self._boundaries and _has_syllable_boundaries(word):
            self._boundaries[word] = derive_boundaries(rewrite_exceptions(word), analyze_morphemes([word])[0])
        return pronounce_token(word, attached, self._boundaries.get(word))


def make_pronunciation_error(tokens: Iterable[str], language: str) -> PronunciationError:
    """Return the PronunciationError that lists `tokens`, with advice for `language`."""
    words = dict.fromkeys(token.removeprefix(ATTACH_PREFIX) for token in tokens)
    if too_long := next((word for word in words if len(word) > MAX_WORD_CHARACTERS), None):
        return PronunciationError(
            f'Cannot pronounce "{too_long[:20]}…": a word may have at most {MAX_WORD_CHARACTERS:,} characters.'
        )
    names = ", ".join(f'"{word}"' for word in words)
    cause = {
        "ko": "Korean has no reading for some of the characters. Write them in Hangul, or add entries with --lexicon.",
        "en": "English has no reading for some of the characters. Spell them out, or add entries with --lexicon.",
        "letters": "not all letters occur in the training text. Spell them otherwise, or add entries with --lexicon.",
        "lexicon": "not in the lexicon. It has phones outside the built-in sets, so it must list every word.",
    }[language]
    if language == "en" and any(map(HANGUL.search, words)):
        cause = "this model is English. For Korean, give -m ko."
    return PronunciationError(f"Cannot pronounce {names}: {cause}")


def _has_syllable_boundaries(word: str) -> bool:
    return 1 < len(word) <= MAX_WORD_CHARACTERS and HANGUL.fullmatch(word) is not None


def _collect_phones(lexicon: Mapping[str, Sequence[Phones]]) -> set[str]:
    return {phone for variants in lexicon.values() for variant in variants for phone in variant}


def _fold_word(word: str) -> str:
    return word.lower().replace("’", "'")


def _make_entry_key(word: str) -> str:
    """Fold `word` for lexicon lookup. Unlike graphemes, keys also unify the look-alikes that are letters elsewhere."""
    return word.lower().replace("`", "'") if word.isascii() else word.lower().translate(APOSTROPHE_LOOKALIKES)


def _split_graphemes(word: str) -> Phones:
    return tuple(character for character in _fold_word(word) if character not in SILENT_PUNCTUATION)


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _is_english(words: Iterable[str]) -> bool:
    folded_words = {_fold_word(word) for word in words if not any(map(str.isdecimal, word))}
    in_dictionary_count = sum(
        all(look_up_word(part) for part in normalize_characters(word).split("-")) for word in folded_words
    )
    return in_dictionary_count >= MIN_ENGLISH_FRACTION * len(folded_words)
