import pytest

from malgwi.text.korean.verbalizer import verbalize_word
from malgwi.text.particles import select_particle_form
from malgwi.text.subword import transcribe_line


@pytest.mark.parametrize(
    ("written", "reading"),
    [
        ("3개", "세개"),
        ("20살", "스무살"),
        ("3개월", "삼개월"),
        ("6월", "유월"),
        ("10월", "시월"),
        ("15,000원", "만오천원"),
        ("110000", "십일만"),
        ("100000000원", "일억원"),
        ("1만원", "만원"),
        ("1번째", "첫번째"),
        ("제3장", "제삼장"),
        ("3.14", "삼쩜일사"),
        ("010-1234-5678", "공일공일이삼사오육칠팔"),
        ("7:05", "일곱시오분"),
        ("2024-06-10", "이천이십사년유월십일"),
        ("1/4", "사분의일"),
        ("50%", "오십퍼센트"),
        ("25℃", "이십오도"),
        ("5㎏", "오킬로그램"),
        ("3km를", "삼킬로미터를"),
        ("$5", "오달러"),
        ("PM2.5", "피엠이쩜오"),
        ("mp3", "엠피쓰리"),
        ("TV", "티브이"),
        ("Wi-Fi", "와이파이"),
        ("YouTube", "유튜브"),
        ("Netflix", "넷플릭스"),
        ("hotel", "호텔"),
        ("ㄱ", "기역"),
    ],
)
def test_most_common_reading_is_first(written, reading):
    assert verbalize_word(written)[0] == reading


@pytest.mark.parametrize(
    ("written", "reading"),
    [("3번", "삼번"), ("3번", "세번"), ("TV", "티비"), ("2", "두"), ("-3도", "영하삼도"), ("camera", "카메라")],
)
def test_alternative_readings_are_included(written, reading):
    assert reading in verbalize_word(written)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("사과 3 개를", "사과 세 개를"), ("6 월 10 일", "유 월 시 빌"), ("3 개나리", "삼 개나리"), ("10개", "열깨")],
)
def test_counter_selects_numeral_system_across_a_space(line, expected):
    assert transcribe_line(line, morphemes=False).surface_form == expected


@pytest.mark.parametrize(
    ("word", "particle", "expected"),
    [
        ("거실", "를", "을"),
        ("침대", "을", "를"),
        ("거실", "으로", "로"),
        ("안방", "로", "으로"),
        ("3", "가", "이"),
        ("2", "과", "와"),
        ("7", "으로", "로"),
        ("TV", "은", "는"),
        ("PM", "예요", "이에요"),
        ("5kg", "랑", "이랑"),
        ("민준", "야", "아"),
        ("거실", "에", None),
    ],
)
def test_particles_agree_with_the_spoken_word(word, particle, expected):
    assert select_particle_form(word, particle) == expected
