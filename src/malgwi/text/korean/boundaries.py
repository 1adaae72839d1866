"""Predicts the boundary type between two syllables from the orthography alone.

An ambiguous boundary is a string of several Boundary codes, most likely first.
"""

import re

from malgwi.text.korean.hangul import decompose_syllable
from malgwi.text.korean.rules import GLIDING_VOWELS, TENSE_ONSETS, Boundary
from malgwi.text.korean.word_classes import NASAL_STEMS, NATIVE_TENSING_HEADS, OPTIONALLY_TENSED, is_sino_korean

PLAIN, COMPOUND, N_INSERTION, TENSING = Boundary.PLAIN, Boundary.COMPOUND, Boundary.N_INSERTION, Boundary.TENSING

# Syllables that begin an ending, a particle or a suffix after a coda; those of the second set also begin words.
_ENDINGS = frozenset("이은을으에엔엘의었았였읍예")
_ENDINGS_OR_WORDS = frozenset("아어여요인일임입음오애앤앨앴히혀혔힌힐힘힙")
_NATIVE_I_INITIALS = frozenset("일입잎익잇읽잊잃")  # native words that trigger ㄴ insertion, like glide-initial words
# special-cased by list_possible_boundaries
SPECIAL_INITIAL_SYLLABLES = sorted(_ENDINGS | _ENDINGS_OR_WORDS | _NATIVE_I_INITIALS | {"있"})
_PREFIXES = frozenset("첫헛홑윗뒷옛맏뭇몇")
_WORDS_LIKE_ENDINGS = re.compile("어[치미머른]|아[이들버래]")
# Words that take ㄴ insertion as the second part of a compound (29), although their first syllable is also an ending.
_N_INSERTING_WORDS = re.compile(
    "(?P<native>이(?:불|부자리|야기|파리|삭|끼|슬|엉|음[새매]|죽|빨|름|마(?![는다저])|웃)|여(?:름|우|울|닫|기[다는고]|겨)"
    "|입[다고어은는히혀었술맛])|여(?:자|성|왕|인|행|관|학생|배우)|요(?:기|리|금|법|원)"
)
# Prefixes and stems after which a word begins, even if its first syllable is also an ending: 맨입, 일일구.
_PREFIXED_WORD = re.compile(
    "[맨덧홑헛풋햇숫늦겹막첫][입일]|[덧홑헛풋첫]이.|한입|[짓설]이[기겨겼긴길]|선이자|담요|^일일[구이사]"
)
# Syllables that may begin such a word. Excludes the copula, and verb stems with the suffix 이: 붙여, 줄여.
_POSSIBLY_N_INSERTING = re.compile("입(?![니디])|(?<![붙높섞줄늘먹죽녹숙속닦깎들직울절졸묶낚덮벌설])여.|(?<=^.)이랑")
_LG_CODA_NOUNS = frozenset("닭흙칡삵")
_AFTER_NUMERAL = re.compile("(?<=[십백천만억열물른흔쉰순든])(육|여섯|여덟)")
_VERB_ENDING = re.compile("[고게겠다더던도든습자지죠]")
_PARTICLES = "가는도만은을이예에야요"
_BOUND_NOUN = re.compile(f"(수|것|거|겁니다|줄|데|듯)[{_PARTICLES}]*")
_AFTER_PROSPECTIVE = re.compile("(게|게요|걸|걸요)$|거[야예에라다]|겁니|것|수록|지라도|지언정")


def allows_n_insertion(syllable: str) -> bool:
    """Whether a word that starts with `syllable` allows ㄴ insertion after a coda."""
    onset, vowel, _ = decompose_syllable(syllable)
    return syllable in _NATIVE_I_INITIALS or (not onset and vowel in GLIDING_VOWELS and vowel != "ㅣ")


def list_possible_boundaries(coda: str, syllable: str, attached: bool) -> str:
    """Return every boundary type possible between a token that ends in `coda` and one that starts with `syllable`."""
    onset = decompose_syllable(syllable).onset
    n_insertion = N_INSERTION if allows_n_insertion(syllable) else ""
    if not attached:
        if coda in ("ㅎ", "ㄶ", "ㅀ"):  # no word ends in these codas
            return Boundary.PAUSE
        n_insertion = N_INSERTION if syllable in "이있" else n_insertion
        return COMPOUND + Boundary.PAUSE + n_insertion + (TENSING if coda == "ㄹ" else "")
    if onset in ("", "ㅎ"):
        if syllable in _ENDINGS:
            return PLAIN
        return COMPOUND + n_insertion + (PLAIN if syllable in _ENDINGS_OR_WORDS or syllable == "있" else "")
    return PLAIN + COMPOUND + (TENSING if coda else "")


def predict_word_boundary(left_word: str, right_word: str) -> str:
    """Return the most likely boundary type between two words with no pause between them."""
    candidates = list_possible_boundaries(decompose_syllable(left_word[-1]).coda, right_word[0], attached=False)
    if (
        N_INSERTION in candidates
        and allows_n_insertion(right_word[0])
        and not _blocks_n_insertion(left_word, right_word)
    ):
        return N_INSERTION
    if TENSING in candidates and _BOUND_NOUN.fullmatch(right_word):
        return TENSING
    return candidates[0]


def _blocks_n_insertion(left_word: str, right_word: str) -> bool:
    """Whether `right_word` starts with the copula 입니다, or with the Sino-Korean 일 of 일본 and 십 일."""
    is_sino = left_word[-1] in "일삼육칠팔십백" or (
        len(right_word) > 1 and right_word[1] not in _PARTICLES and is_sino_korean(right_word[1])
    )
    return right_word.startswith("입니") or (right_word[0] == "일" and is_sino)


def predict_boundaries(word: str) -> list[str]:
    """Return the candidate boundary types between each pair of adjacent syllables of `word`."""
    return [predict_boundary(word, index) for index in range(1, len(word))]


def predict_boundary(word: str, index: int) -> str:
    """Return the candidate boundary types before syllable `index` of `word`, most likely first."""
    coda, onset = decompose_syllable(word[index - 1]).coda, decompose_syllable(word[index]).onset
    if not coda:
        return PLAIN + TENSING if word[index] in OPTIONALLY_TENSED else PLAIN
    if onset in ("", "ㅎ"):
        return _predict_before_vowel(word, index)
    if (coda, onset) == ("ㄴ", "ㄹ"):
        if index > 1:  # most likely a word and a suffix: 생산+량
            return COMPOUND + PLAIN
        return PLAIN if is_sino_korean(word[:2]) else PLAIN + COMPOUND
    if word[index - 1] in _LG_CODA_NOUNS:
        return COMPOUND
    return _predict_before_lax(word, index) if onset in TENSE_ONSETS and coda in "ㄴㄹㅁㅇㄻ" else PLAIN


def _predict_before_vowel(word: str, index: int) -> str:
    left, right = word[index - 1], word[index]
    if lexical_boundary := look_up_n_insertion(word, index):
        return lexical_boundary
    if right in _ENDINGS:
        return PLAIN
    if _AFTER_NUMERAL.match(word, index):
        return N_INSERTION
    if word.startswith("요일", index):  # no ㄴ insertion in the days of the week
        return PLAIN + N_INSERTION
    if right == "있":
        return PLAIN + COMPOUND if left in "맛멋" else COMPOUND  # 15 permits [마싣따], the dominant pronunciation
    if right in _ENDINGS_OR_WORDS and left not in _PREFIXES and not _WORDS_LIKE_ENDINGS.match(word, index):
        return PLAIN + N_INSERTION if right in "일요" else PLAIN
    if not allows_n_insertion(right):
        return COMPOUND
    is_single_root = index % 2 and is_sino_korean(
        left + right
    )  # Sino-Korean roots have two syllables: 절약, but 서울+역
    return COMPOUND + N_INSERTION if is_single_root else N_INSERTION + COMPOUND


def look_up_n_insertion(word: str, index: int) -> str:
    """Return the boundary types before a listed word that takes ㄴ insertion; empty if none starts at `index`."""
    if word[index] not in "이여요입일" or decompose_syllable(word[index - 1]).coda in ("", "ㅎ", "ㄶ", "ㅀ"):
        return ""
    if _PREFIXED_WORD.match(word, index - 1):
        return N_INSERTION + COMPOUND
    if not (match := _N_INSERTING_WORDS.match(word, index)):
        is_possible = _POSSIBLY_N_INSERTING.match(word, index) and not _AFTER_NUMERAL.match(word, index)
        return PLAIN + N_INSERTION if is_possible and word[index - 1] not in _PREFIXES else ""
    # The first syllable may instead end a Sino-Korean root (참여자), or be a particle in unspaced text.
    is_root = not match["native"] and index % 2 and is_sino_korean(word[index - 1 : match.end()])
    return PLAIN + N_INSERTION if is_root else N_INSERTION + COMPOUND + PLAIN


def _predict_before_lax(word: str, index: int) -> str:
    left, right = word[index - 1], word[index]
    coda = decompose_syllable(left).coda
    if coda == "ㄻ":  # 24, but not before the suffix of 옮기다, nor in the noun 삶
        return PLAIN + TENSING if right in "기겨겼긴길김깁" or left in "삶앎" else TENSING
    if coda == "ㄹ" and _AFTER_PROSPECTIVE.match(word, index):  # 27
        return TENSING + PLAIN
    if coda == "ㄹ" and decompose_syllable(right).onset in "ㄷㅅㅈ":  # 26
        is_ending = index == len(word) - 1 and right in "다지자"
        return TENSING + PLAIN if is_tensed_after_l(left, right) and not is_ending else PLAIN + TENSING
    if left in NASAL_STEMS and _VERB_ENDING.match(right):  # 24
        return PLAIN + TENSING if is_sino_korean(left + right) and right != "다" else TENSING + PLAIN
    if word[index : index + 2] in NATIVE_TENSING_HEADS and not is_sino_korean(word[index : index + 2]):  # 28
        return TENSING + PLAIN
    heads = {right, word[index : index + 2], word[index : index + 3]}
    return PLAIN + TENSING if heads & NATIVE_TENSING_HEADS or heads & OPTIONALLY_TENSED else PLAIN


def is_tensed_after_l(left: str, right: str) -> bool:
    """26: in Sino-Korean words ㄷ, ㅅ and ㅈ are tense after ㄹ, unless a character is doubled."""
    is_l_before_coronal = decompose_syllable(left).coda == "ㄹ" and decompose_syllable(right).onset in (
        "ㄷ",
        "ㅅ",
        "ㅈ",
    )
    return is_l_before_coronal and left != right and is_sino_korean(left + right)
