"""Word splitting and character normalization."""

import re
import unicodedata

MAX_WORD_CHARACTERS = 1_000  # a sentence in a script without spaces is one word

NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)*"
LATIN_RUN = r"[A-Z]?[a-z]+(?:'[a-z]+)?|[A-Z]+(?![a-z])"  # splits camel case: iPhone, YouTube
FRACTION_MARK = "\N{INVISIBLE PLUS}"  # precedes the expansion of ½, to separate it from a whole number
SILENT_PUNCTUATION = frozenset("-‐−–—_.,:;/\\'\"·!?()[]{}<>~*“”‘«»「」『』《》〈〉′″" + FRACTION_MARK)
APOSTROPHE_LOOKALIKES = str.maketrans(dict.fromkeys("’‘‛`´ʼʻʹˈˊˋ′‵＇｀ꞌ", "'"))

_SEPARATOR = re.compile(
    r"[\s\u200b\ufeff—―…;!?()\[\]{}\"“”«»「」『』《》〈〉、。，]+|--+|\.{2,}|(?<!\d),|,(?!\d)|ㆍ(?:(?!\w)|(?<!\wㆍ))"
)
_SPOKEN_SYMBOLS = frozenset("%&+@#°℃℉$₩€£¥=×÷％¢₹‰￦＄")
_NUMBER_PREFIX = re.compile(r"[-−.][$₩€£¥]?\d")
_SPACED_RANGE = re.compile(r"(?<![\d.:/-])(?<!- )(\d+)(\S{0,3}) ([-–~∼～〜]) (?=(\d+)(?!\d| ?-))")
_VULGAR_FRACTION = re.compile(r"[¼-¾⅐-⅞]|[⁰¹²³⁴-⁹]+[⁄/][₀-₉]+")
_PRIME = re.compile(r"((?<=\d)[′″])")  # feet or inches
# Applied before NFKD, which would turn ´ into a space and ㆍ into a vowel.
_LOOKALIKES = APOSTROPHE_LOOKALIKES | str.maketrans(
    dict.fromkeys("ㆍᆞ‧・･•∙⋅", "·") | dict.fromkeys("∼〜", "~") | dict.fromkeys("‐‑‒", "-") | {"º": "°", "˚": "°"}
)
_UNACCENTED = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "⁄": "/"}
    | {"Æ": "Ae", "Œ": "Oe", "Ø": "O", "Ł": "L", "Đ": "D", "Þ": "Th", "\N{SOFT HYPHEN}": ""}
    | dict.fromkeys(map(chr, range(0x300, 0x370)), "")
)


def split_words(text: str) -> list[str]:
    """Split `text` into words without surrounding punctuation. Pronounced symbols are kept: $5, 50%, -3, C++.

    The dash or tilde of a spaced range, as in ``3 - 4``, is a word.
    """
    text = unicodedata.normalize("NFC", text)
    words, start = [], 0
    if " - " in text or " ~ " in text or not text.isascii():
        for match in _SPACED_RANGE.finditer(text):
            if match[3] != "-" or _is_ascending_pair(match[1], match[4]):
                words += [*_split_at_separators(text[start : match.start(3)]), match[3]]
                start = match.end(3)
    return words + _split_at_separators(text[start:])


def _is_ascending_pair(lower: str, upper: str) -> bool:
    """Whether two digit strings are more likely the bounds of a range than groups of a telephone number."""
    return lower[0] != "0" and len(upper) <= 3 and (len(lower), lower) < (len(upper), upper)


def _split_at_separators(text: str) -> list[str]:
    fragments = _SEPARATOR.split(text)
    return [word for fragment in fragments if (word := fragment if fragment.isalnum() else _trim_punctuation(fragment))]


def _trim_punctuation(fragment: str) -> str:
    spoken_indices = [index for index, character in enumerate(fragment) if _is_spoken(character)]
    if not spoken_indices:
        return ""
    start = spoken_indices[0]
    if start and _NUMBER_PREFIX.match(fragment, start - 1):
        start -= 1
    end = spoken_indices[-1] + 1
    return fragment[start : end + bool(_PRIME.match(fragment, end))]


def _is_spoken(character: str) -> bool:
    if character in _SPOKEN_SYMBOLS or "㌀" <= character <= "㏿":  # the latter are units such as ㎏
        return True
    return unicodedata.category(character)[0] in "LNM" and character != "\N{VARIATION SELECTOR-16}"


def fold_case(text: str) -> str:
    """Case-fold `text` and replace typographic apostrophes; neither affects pronunciation."""
    return text.casefold().replace("’", "'")


def normalize_characters(word: str) -> str:
    """Remove accents, unify look-alikes and expand compatibility characters: café ㎏ ℃ gives cafe kg °C."""
    if word.isascii():
        return word.replace("`", "'")
    word = _VULGAR_FRACTION.sub(rf"{FRACTION_MARK}\g<0>", word)
    # Primes after a digit are units, and are excluded from both replacements.
    parts = _PRIME.split(word)
    parts[::2] = [unicodedata.normalize("NFKD", part.translate(_LOOKALIKES)) for part in parts[::2]]
    return unicodedata.normalize("NFC", "".join(parts).translate(_UNACCENTED))
