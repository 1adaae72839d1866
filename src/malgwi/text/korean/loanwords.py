"""Korean readings of Latin letters: as letter names, or as an English word transcribed into Hangul (외래어 표기법)."""

import re

from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.letter_to_sound import load_g2p_network
from malgwi.text.korean.hangul import compose_syllable
from malgwi.text.phones import ENGLISH_VOWELS, Phones
from malgwi.text.tables import parse_table

_LETTER_NAMES = parse_table("""
    a:에이 b:비 c:씨 d:디 e:이 f:에프 g:지 h:에이치 i:아이 j:제이 k:케이 l:엘 m:엠 n:엔 o:오 p:피 q:큐 r:알 s:에스
    t:티 u:유 v:브이 w:더블유 x:엑스 y:와이 z:제트
""")
_VARIANT_LETTER_NAMES = _LETTER_NAMES | parse_table("v:비 z:지 w:떠블유")
_CONSONANTS = parse_table("""
    B:ㅂ CH:ㅊ D:ㄷ DH:ㄷ F:ㅍ G:ㄱ HH:ㅎ JH:ㅈ K:ㅋ L:ㄹ M:ㅁ N:ㄴ P:ㅍ R:ㄹ S:ㅅ SH:ㅅ T:ㅌ TH:ㅆ V:ㅂ
    Z:ㅈ ZH:ㅈ TS:ㅊ DZ:ㅈ
""")
_VOWELS = parse_table(
    "AA:ㅏ AE:ㅐ AH:ㅓ AO:ㅗ AW:ㅏㅜ AY:ㅏㅣ EH:ㅔ ER:ㅓ EY:ㅔㅣ IH:ㅣ IY:ㅣ OW:ㅗ OY:ㅗㅣ UH:ㅜ UW:ㅜ"
)
_GLIDES = {
    "Y": parse_table("ㅏ:ㅑ ㅐ:ㅒ ㅓ:ㅕ ㅔ:ㅖ ㅗ:ㅛ ㅜ:ㅠ"),
    "W": parse_table("ㅏ:ㅘ ㅐ:ㅙ ㅓ:ㅝ ㅔ:ㅞ ㅗ:ㅝ ㅣ:ㅟ"),
}
_GLIDES["SH"] = _GLIDES["Y"] | {"ㅣ": "ㅟ"}
_CODAS = parse_table("M:ㅁ N:ㄴ NG:ㅇ L:ㄹ")
_STOP_CODAS = parse_table("P:ㅂ T:ㅅ K:ㄱ")
_SHORT_VOWELS = ("AE", "EH", "IH", "AH", "AA", "UH")
# Korean follows the orthography where American English has reduced or unrounded a vowel.
_LATIN_VALUES = parse_table("a:ㅏ e:ㅔ i:ㅣ o:ㅗ")
_ORTHOGRAPHIC_VOWELS = {("AA", "o"): "ㅗ", ("AH", "i"): "ㅣ", ("AH", "e"): "ㅔ", ("AH", "le"): "ㅡ", ("AH", "a$"): "ㅏ"}


def merge_latin_runs(word: str) -> str:
    """Merge runs of letters that form one dictionary word: Wi-Fi and WiFi give wifi."""

    def merge_match(match: re.Match[str]) -> str:
        merged = match[0].replace("-", "").lower()
        return merged if len(merged) > 3 and look_up_word(merged) else match[0]

    return re.sub("[A-Za-z]+(-[A-Za-z]+)+|[A-Za-z]*[a-z][A-Z][a-z]+", merge_match, word)


def verbalize_latin(letters: str) -> list[str]:
    """Return the Hangul readings of a run of ASCII letters and apostrophes, most likely first."""
    word = letters.lower()
    letter_readings = [
        "".join(names.get(letter, "") for letter in word) for names in (_LETTER_NAMES, _VARIANT_LETTER_NAMES)
    ]
    if len(word) == 1 or not re.search("[aeiouy]", word) or word.startswith("tv"):
        return letter_readings
    pronunciations = look_up_word(word)
    if letters.isupper() and len(word) <= 3:
        return letter_readings + [transcribe_to_hangul(phones, word) for phones in pronunciations[:1]]
    english_phones = (pronunciations or load_g2p_network().predict_phones([word]))[0]
    if not english_phones:
        return letter_readings
    word_readings = [
        transcribe_to_hangul(english_phones, word),
        transcribe_to_hangul(english_phones, word, use_latin_vowels=True),
    ]
    if letters.isupper():
        return [word_readings[0], letter_readings[0]] if pronunciations else [letter_readings[0], word_readings[0]]
    return (
        word_readings + letter_readings[:1]
        if letters.islower() and len(word) <= 3 and not pronunciations
        else word_readings
    )


def transcribe_to_hangul(english_phones: Phones, orthography: str, *, use_latin_vowels: bool = False) -> str:
    """Transcribe an English pronunciation into Hangul: W AY F AY gives 와이파이.

    `use_latin_vowels` gives vowel letters their Latin values, as in older loanwords such as 라디오 and 카메라.
    """
    if orthography.endswith("s") and english_phones[-1] == "Z" and english_phones[-2:] != ("D", "Z"):
        english_phones = (*english_phones[:-1], "S")
    phones = re.sub(r"\b(T) (S)\b(?! [AEIOU])|\b(D) (Z)\b(?! [AEIOU])", r"\1\2\3\4", " ".join(english_phones)).split()
    vowels = iter(_transcribe_vowels(phones, orthography, use_latin_vowels))
    syllables: list[list[str]] = []  # onset, vowel, coda
    onset, glide = "", ""
    for previous_phone, phone, next_phone in zip(["", *phones], phones, [*phones[1:], ""], strict=False):
        is_open = bool(syllables) and not syllables[-1][2]
        if phone in ENGLISH_VOWELS:
            first_vowel, *extra_vowels = list(next(vowels))
            onset = "ㄹ" if previous_phone == "ER" else onset
            if phone == "UW" and previous_phone in ("T", "D", "N") and re.search("[tdn](u|ew)", orthography):
                glide = "Y"  # as in British speech: 뉴스, 튜브
            syllables += [
                [onset, _GLIDES.get(glide, {}).get(first_vowel, first_vowel), ""],
                *(["", vowel, ""] for vowel in extra_vowels),
            ]
            onset, glide = "", ""
        elif phone in ("W", "Y"):
            glide = phone
        elif phone != "NG" and (
            next_phone in (*ENGLISH_VOWELS, "Y") or (next_phone == "W" and phone in ("K", "G", "HH"))
        ):
            if phone == "L" and is_open:
                syllables[-1][2] = "ㄹ"
            onset, glide = _CONSONANTS[phone], "SH" if phone == "SH" else ""
        elif phone in _CODAS and is_open:
            syllables[-1][2] = _CODAS[phone]
        elif (
            phone in _STOP_CODAS
            and is_open
            and previous_phone in _SHORT_VOWELS
            and next_phone not in ("L", "R", "M", "N", "W")
        ):
            syllables[-1][2] = _STOP_CODAS[phone]
        elif phone in _CODAS:
            syllables.append(["ㄹ" if previous_phone == "L" else "", "ㅡ", _CODAS[phone]])
        elif phone != "R":
            syllables.append([_CONSONANTS[phone], "ㅣ" if phone in ("CH", "JH", "SH", "ZH") else "ㅡ", ""])
        elif previous_phone in ("EH", "IH", "IY", "UH"):
            syllables.append(["", "ㅓ", ""])
    return "".join(compose_syllable(*syllable) for syllable in syllables)


def _transcribe_vowels(phones: list[str], orthography: str, use_latin_vowels: bool) -> list[str]:
    vowel_phones = [phone for phone in phones if phone in ENGLISH_VOWELS]
    marked = re.sub("a$", "a$", re.sub("(?<=[aeiouy][^aeiouy])e(?=s?$)", "", orthography))
    vowel_graphemes = re.findall(r"(?<=[^aeiouyl])le$|[aeiouy]+\$?", marked)
    if len(vowel_graphemes) != len(vowel_phones):
        return [_VOWELS[phone] for phone in vowel_phones]
    pairs = list(zip(vowel_phones, vowel_graphemes, strict=True))
    default_vowels = [_ORTHOGRAPHIC_VOWELS.get(pair, _VOWELS[pair[0]]) for pair in pairs]
    if not use_latin_vowels:
        return default_vowels
    return [
        vowel
        if phone in ("AY", "UW") or (phone == "ER" and orthography.endswith("r"))
        else _LATIN_VALUES.get(letters, vowel)
        for vowel, (phone, letters) in zip(default_vowels, pairs, strict=True)
    ]
