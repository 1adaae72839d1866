"""Written forms against their spoken forms (model-labelled). The expected phones are those of the spelled-out words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.core.errors import PronunciationError
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.words import pronounce_words
from malgwi.text.korean.verbalizer import split_atomic_units, verbalize_word
from malgwi.text.normalization import split_words
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import MAX_LINE_PRONUNCIATIONS, list_transcriptions, transcribe_line


def parse_pairs(text):
    return [tuple(pair.strip().split(" = ")) for line in text.strip().splitlines() for pair in line.split(";")]


def list_phones(line):
    return [transcription.phones for transcription in list_transcriptions(line, morphemes=False)]


def get_expected_phones(spoken):
    if spoken.isascii():
        return tuple(phone for word in spoken.split() for phone in look_up_word(word)[0])
    return transcribe_line(spoken, morphemes=False).phones


FIRST_READINGS = """
    George V = george the fifth; Pius XII = pius the twelfth; Scene I = scene one; Vol. II = volume two; Ⅻ = twelve
    Super Bowl XL = super bowl forty; MCMXCIV = nineteen ninety four; Can I go = can i go; size XL = size x. l.
    Dr. Lee = doctor lee; Baker St = baker street; St. Paul = saint paul; 5th Ave = fifth avenue; Rm 12 = room twelve
    Lt. Col. Smith = lieutenant colonel smith; Oak Ct. = oak court; Sun room = sun room; on Sun = on sunday
    $3.25 billion = three point two five billion dollars; €10M = ten million euros; £8 bn = eight billion pounds
    $2.50M = two point five million dollars; $6-$9 million = six to nine million dollars; $.75 = seventy five cents
    1 kg = one kilogram; 1 m = one meter; 7 m = seven meters; twenty km = twenty kilometers; 9ft = nine feet
    10-ft pole = ten foot pole; 5 mg/dL = five milligrams per deciliter; 21 degrees C = twenty one degrees celsius
    6′ 2″ = six feet two inches; 6'2" = six foot two; 5 in a row = five in a row; 4K = four k.; 3D = three d.
    25¢ = twenty five cents; $20/month = twenty dollars per month; 7 am = seven a. m.; 45s = forty five seconds
    August 2 = august second; 2 August = the second of august; Jan 1 = january first; 1/15 = january fifteenth
    2021/02/03 = february third twenty twenty one; 30-Jun-1990 = the thirtieth of june nineteen ninety
    24/7 = twenty four seven; 1.2.3 = one point two point three; Tue-Thu = tuesday to thursday
    6-8 = six to eight; 5%-10% = five to ten percent; 10 ~ 20 = ten to twenty; 6 - 8 hours = six to eight hours
    1st-3rd = first to third; 9-5pm = nine to five p. m.; 500-1000 = five hundred to one thousand
    555-1234 = five five five one two three four; 1-800-555-1212 = one eight hundred five five five one two one two
    7⅞ = seven and seven eighths; 3 ½ = three and a half; 3 1/4 = three and a quarter; -1½ = minus one and a half
    1¹⁄₂ = one and a half; 2½% = two and a half percent; it`ll = it'll; he´s = he's; canʼt = can't; let′s = let's
    112는 = 일일이는; 1388로 = 일삼팔팔로; 1577-0199에 = 일오칠칠공일구구에; 12345678로 = 일이삼사오육칠팔로
    계좌 123-456-7 = 계좌 일이삼사오육칠; 번호 031.123.4567 = 번호 공삼일일이삼사오육칠; 12-3번지 = 십이다시삼번지
    2/14에 = 이월십사일에; 1/2컵 = 이분의일컵; 1½컵 = 일과이분의일컵; 12/25일에 = 십이월이십오일에
    4·3 사건 = 사삼 사건; 10ㆍ26 사건 = 십이륙 사건; 6.25전쟁 = 육이오전쟁; 2.5배 = 이쩜오배; 밥ㆍ국 ㆍ 물 = 밥국 물
    1-2명 = 한두명; 3~4 개 = 서너 개; 5~6년 = 오륙년; 2~3만원 = 이삼만원; 3~5일 = 삼일에서오일; 월~금 = 월에서금
    3문항 = 세문항; 4가구 = 네가구; 3분이서 = 세분이서; 2인분 = 이인분; 3입니다 = 삼입니다; 3올려 = 삼올려
    거리 5 km를 = 거리 오 킬로미터를; 백 m = 백 미터; 사이즈 L = 사이즈 엘; 제Ⅱ장 = 제이장; 로키 II = 로키 투
"""
LATER_READINGS = """
    Henry V = henry five; Rocky V = rocky five; May 9 = may the ninth; 3/4 = march fourth; 40 W = forty watt
    ½ tsp = half a teaspoon; 7-11 = seven eleven; 8 in = eight inches; IV = i. v.; $4 million = four million dollar
    120에 = 일이공에; 101호 = 일공일호; 2강아지 = 두강아지; 3줄여 = 삼줄여; 10~15분 = 십에서십오분
    3.1 운동 = 삼일 운동; 119대원 = 일일구대원; 2주먹 = 두주먹; 15~25명 = 십오에서이십오명
"""
WRONG_READINGS = """
    volume 5 = volume fifth; Can I go = can one go; Play CD = play four hundred; €5 million = five million dollars
    million = million dollars; size m = size meters; five m = five meters; No thanks = number thanks
    7 m = seven minutes; 1½ = eleven halves; 사이즈 L = 사이즈 리터; 3개월 = 세개월; 2.5 도 = 이오 도; 119원 = 일일구원
"""


@pytest.mark.parametrize(("written", "spoken"), parse_pairs(FIRST_READINGS))
def test_most_likely_reading_is_first(written, spoken):
    assert transcribe_line(written, morphemes=False).phones == get_expected_phones(spoken)


@pytest.mark.parametrize(("written", "spoken"), parse_pairs(LATER_READINGS))
def test_alternative_reading_is_listed(written, spoken):
    assert get_expected_phones(spoken) in list_phones(written)


@pytest.mark.parametrize(("written", "spoken"), parse_pairs(WRONG_READINGS))
def test_reading_without_its_context_is_not_listed(written, spoken):
    assert get_expected_phones(spoken) not in list_phones(written)


@pytest.mark.parametrize("morphemes", [False, True])
@pytest.mark.parametrize(
    ("written", "expected"),
    parse_pairs("""
        면이불 = 면니불; 봄여름 = 봄녀름; 헛입 = 헌닙; 암여우 = 암녀우; 물이끼 = 물리끼; 윗입술 = 윈닙쑬
        출입 = 추립; 학생입니다 = 학쌩임니다; 붙여줘 = 부처줘; 한일전 = 하닐쩐; 옷이 = 오시
    """),
)
def test_n_is_inserted_only_before_a_word(written, expected, morphemes):
    assert transcribe_line(written, morphemes=morphemes).surface_form == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 - 4 weeks", ["3", "-", "4", "weeks"]),
        ("10분 ~ 20분", ["10분", "~", "20분"]),
        ("010 - 123 - 4567", ["010", "123", "4567"]),
        ("555 - 1234", ["555", "1234"]),
        ("stop - now", ["stop", "now"]),
        ("ㆍ사과 ㆍ 배ㆍ귤", ["사과", "배ㆍ귤"]),
        ("50¢, 6′.", ["50¢", "6′"]),
    ],
)
def test_split_words_keeps_spoken_symbols(text, expected):
    assert split_words(text) == expected


def test_lexicon_entry_matches_any_apostrophe():
    pronouncer = Pronouncer("en", {"zed's": [("Z", "IY", "Z")]})
    assert [variants[0].phones for variants in pronouncer.pronounce_all(["Zed`s", "zed´s"])] == [("Z", "IY", "Z")] * 2


@pytest.mark.parametrize("word", ["apt", "min", "sun", "no", "in", "mix", "gen", "fig", "million", "Either"])
def test_dictionary_word_has_only_its_dictionary_pronunciations(word):
    assert pronounce_words([word]) == [look_up_word(word.lower())]


def test_long_line_lists_every_single_word_variant_within_the_limit():
    phones = list_phones("$5 million " + "either " * 40)
    assert len(phones) == len(set(phones)) == MAX_LINE_PRONUNCIATIONS
    assert get_expected_phones("five million dollar " + "either " * 40) in phones


FRAGMENTS = [
    *"0 1 2 6 12 25 119 2024 00 - - ~ – / . , : ½ $ € % ° ′ ` · ㆍ ¢ Ⅸ ² m kg h K I V St June million".split(),  # noqa: SIM905
    *"개 분 에 만 일 번지 제 ٣".split(),  # noqa: SIM905
    *" " * 6,
]


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=7).map("".join), min_size=10, max_size=10))
def test_any_mix_of_symbols_is_pronounced_or_refused(lines):
    for line in lines:
        try:
            transcriptions = list_transcriptions(line, morphemes=False, max_count=20)
        except PronunciationError:
            continue
        assert transcriptions[0] == transcribe_line(line, morphemes=False)
        assert all(transcription.phones for transcription in transcriptions) or not split_words(line)


def test_syllable_tokens_of_a_range_are_pronounceable():
    assert all(verbalize_word(unit) for word in ("9시~6시", "밥ㆍ국", "2~3정거장") for unit in split_atomic_units(word))


def test_pronounce_all_prints_one_line_per_pronunciation(cli):
    stdout = cli("pronounce", "--all", "--no-kiwi", "3번", "June 5", "yes").stdout
    rows = [line.split("\t") for line in stdout.splitlines()]
    assert rows[:3] == [
        ["3번", "삼번", "s a mf b eo nf"],
        ["3번", "세번", "s e b eo nf"],
        ["June 5", "", "JH UW N F IH F TH"],
    ]
    assert ["June 5", "", "JH UW N F AY V"] in rows
    assert rows[-1] == ["yes", "", "Y EH S"]


def test_pronounce_language_overrides_the_script(cli):
    assert cli("pronounce", "--language", "ko", "--no-kiwi", "119", "").stdout == "119\t일릴구\ti lf r i lf g u\n\t\t\n"
