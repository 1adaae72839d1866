"""The built-in rules <date>, <time>, <duration> and <money>."""

import calendar
import json
import random
import re
from datetime import date, time, timedelta
from unittest.mock import Mock

import pytest
from grammar_sampling import compile_slot, parse_value, sample_sentence
from unicode_rbnf import RbnfEngine

import malgwi
from malgwi.core.errors import GrammarError
from malgwi.grammar import builtin_date, parse_grammar
from malgwi.grammar.date_values import resolve_date

EXPECTED_VALUES = {
    "en.date": {
        "March fifth": "--03-05",
        "the twenty first of June twenty thirty one": "2031-06-21",
        "July four nineteen oh five": "1905-07-04",
        "February twenty ninth two thousand": "2000-02-29",
        "February twenty ninth nineteen hundred": None,
        "April thirty first": None,
        "the ninth": "---09",
        "the ninth of next month": "next_month_09",
        "tomorrow": "tomorrow",
        "the day after tomorrow": "day_after_tomorrow",
        "Friday": "friday",
        "last Friday": "last_friday",
        "Friday next week": "next_week_friday",
        "in two weeks": "today+14",
        "three days ago": "today-3",
    },
    "ko.date": {
        "유월 이십 일": "--06-20",
        "시월 이십일 일": "--10-21",
        "이천이십팔 년 이월 이십구 일": "2028-02-29",
        "이천이십칠 년 이월 이십구 일": None,
        "내년 일월 일 일": "next_year_01-01",
        "다음 달 십오 일": "next_month_15",
        "내일": "tomorrow",
        "다음 주 수요일": "next_week_wednesday",
        "이틀 뒤": "today+2",
    },
    "en.time": {
        "seven": "07:00",
        "seven oh five p.m.": "19:05",
        "twelve thirty a.m.": "00:30",
        "twelve o'clock": "12:00",
        "half past six in the evening": "18:30",
        "quarter to one": "12:45",
        "ten to one in the morning": "00:50",
        "a quarter to twelve in the morning": "11:45",
        "five to midnight": "23:55",
        "two at night": "02:00",
        "eleven at night": "23:00",
        "eighteen hundred hours": "18:00",
        "oh six fifteen": "06:15",
        "noon": "12:00",
        "thirteen thirty p.m.": None,
        "seven sixty": None,
    },
    "ko.time": {
        "세 시 반": "03:30",
        "오후 세 시 이십오 분": "15:25",
        "밤 열두 시": "00:00",
        "낮 열두 시": "12:00",
        "낮 열한 시": "11:00",
        "오후 열두 시 십 분 전": "11:50",
        "한 시 오 분 전": "12:55",
        "새벽 한 시 오 분 전": "00:55",
        "십팔 시 정각": "18:00",
        "자정": "00:00",
    },
    "en.duration": {
        "ninety minutes": "PT1H30M",
        "an hour and a half": "PT1H30M",
        "two and a half minutes": "PT2M30S",
        "half an hour": "PT30M",
        "one hour twenty minutes and five seconds": "PT1H20M5S",
        "one twenty seconds": "PT2M",
        "one point five seconds": "PT1.5S",
        "forty eight hours": "PT48H",
        "a day and a half": "P1DT12H",
        "two weeks": "P14D",
        "eighteen months": "P1Y6M",
        "five minutes two hours": None,
    },
    "ko.duration": {
        "두 시간 반": "PT2H30M",
        "한 시간 십 분 오 초": "PT1H10M5S",
        "이십사 시간": "PT24H",
        "사흘": "P3D",
        "일 주일": "P7D",
        "일 년 반": "P1Y6M",
    },
    "en.money": {
        "twelve dollars and five cents": {"amount": 12.05, "currency": "USD"},
        "a dollar fifty": {"amount": 1.5, "currency": "USD"},
        "ninety nine cents": {"amount": 0.99, "currency": "USD"},
        "two point five million euros": {"amount": 2_500_000, "currency": "EUR"},
        "three pounds ten pence": {"amount": 3.1, "currency": "GBP"},
        "minus five dollars": None,
        "twelve fifty": None,
        "twenty won": None,
    },
    "ko.money": {
        "십이만 오천 원": {"amount": 125_000, "currency": "KRW"},
        "삼 달러 오십 센트": {"amount": 3.5, "currency": "USD"},
    },
    "en.money:EUR,KRW": {
        "twenty won": {"amount": 20, "currency": "KRW"},
        "ten cents": {"amount": 0.1, "currency": "EUR"},
        "ten dollars": None,
    },
    "en.date:2030-12-31": {
        "tomorrow": "2031-01-01",
        "March fifth": "2031-03-05",
        "May first two thousand": "2000-05-01",
    },
}


@pytest.mark.parametrize("rule", EXPECTED_VALUES)
def test_sentences_have_expected_values(rule):
    grammar = compile_slot(f"<{rule}>")
    assert {text: parse_value(grammar, text) for text in EXPECTED_VALUES[rule]} == EXPECTED_VALUES[rule]


def test_english_dates_are_exactly_the_days_of_the_calendar():
    grammar, engine = compile_slot("<en.date>"), RbnfEngine.for_language("en")
    for year, year_words in {2027: "twenty twenty seven", 1996: "nineteen ninety six"}.items():
        for day in range(1, 32):
            day_words = engine.format_number(day, ruleset_names=["spellout-ordinal"]).text.replace("-", " ")
            for month in range(1, 13):
                exists = day <= calendar.monthrange(year, month)[1]
                value = parse_value(grammar, f"{calendar.month_name[month]} {day_words} {year_words}")
                assert value == (date(year, month, day).isoformat() if exists else None)


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    ("rule", "is_valid"),
    [
        ("date:2030-07-15", lambda value: date.fromisoformat(value) if value[0].isdigit() else "02-29" in value),
        ("time", lambda value: time.fromisoformat(value).strftime("%H:%M") == value),
        ("duration", re.compile(r"P(?=.)(\d+Y)?([\d.]+M)?(\d+D)?(T(?=.)(\d+H)?(\d\d?M)?([\d.]+S)?)?").fullmatch),
        ("money", lambda value: json.loads(json.dumps(value))["amount"] >= 0 and len(value["currency"]) == 3),
    ],
    ids=["date", "time", "duration", "money"],
)
def test_sampled_sentences_have_valid_values(language, rule, is_valid):
    grammar, rng = compile_slot(f"<{language}.{rule}>"), random.Random(6)
    for _ in range(300):
        tokens = sample_sentence(grammar.graph, rng)
        values = grammar.interpret(tokens).values
        assert list(values) == ["n"]
        assert is_valid(values["n"]), tokens


def test_weekdays_resolve_as_a_search_of_the_calendar_finds_them():
    for today in (date(2026, 12, 28) + timedelta(offset) for offset in range(7)):
        for weekday, name in enumerate(calendar.day_name):
            days = [day for offset in range(-14, 15) if (day := today + timedelta(offset)).weekday() == weekday]
            next_week = (today + timedelta(7)).isocalendar().week
            expected = {
                "": min(day for day in days if day >= today),
                "next_": min(day for day in days if day > today),
                "last_": max(day for day in days if day < today),
                "next_week_": next(day for day in days if day.isocalendar().week == next_week),
            }
            for prefix, day in expected.items():
                assert resolve_date(prefix + name.lower(), today) == day.isoformat()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("---31", "2097-01-31"),
        ("---30", "2097-03-30"),
        ("--02-29", "2104-02-29"),
        ("last_month_25", "2096-12-25"),
        ("last_year_02-29", "2096-02-29"),
        ("next_month_30", "next_month_30"),
        ("today-31", "2096-12-31"),
        ("1999-01-01", "1999-01-01"),
    ],
)
def test_partial_dates_resolve_to_days_that_exist(value, expected):
    assert resolve_date(value, date(2097, 1, 31)) == expected


def test_today_is_read_at_each_parse(monkeypatch):
    grammar = parse_grammar("public <a> = <ko.date:today> {n};")
    for today, expected in {date(2030, 2, 28): "2030-03-01", date(2030, 3, 1): "2030-03-02"}.items():
        monkeypatch.setattr(builtin_date, "date", Mock(**{"today.return_value": today}))
        assert parse_value(grammar, "내일") == expected


@pytest.mark.parametrize("name", ["date", "time", "duration", "money"])
def test_own_rule_overrides_the_builtin_rule(name):
    grammar = parse_grammar(f"public <a> = <{name}> {{n}}; <{name}> = soon {{=1}};")
    assert (grammar.graph.words, parse_value(grammar, "soon")) == (("soon",), 1)


def test_adjacent_rules_keep_their_own_fields():
    grammar = parse_grammar("public <a> = <date> {day} from <time> {start} to <time> {end};")
    values = grammar.interpret(grammar.tokens("May second from ten to five p.m.")).values
    assert values == {"day": "--05-02", "start": "10:00", "end": "17:00"}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("date:2030-02-30", "2030-02-30 does not exist"),
        ("date:soon", "a reference date is written"),
        ("time:1-12", "has no range"),
        ("duration:5", "has no range"),
        ("money:XYZ", "Choose from USD"),
    ],
)
def test_invalid_arguments_are_reported(rule, message):
    with pytest.raises(GrammarError, match=f"line 1: <{rule}>: .*{message}"):
        compile_slot(f"<{rule}>")


def test_spoken_dates_are_recognized(corpora):
    expected_values = {
        "may second nineteen sixty five": "1965-05-02",
        "march seven nineteen sixty seven": "1967-03-07",
        "june eighteenth nineteen sixty eight": "1968-06-18",
    }
    recognizer = malgwi.Recognizer("en", compile_slot("<en.date>"))
    values = {
        recording.text: recognizer.recognize(recording.read()).alternatives[0].values["n"]
        for recording in malgwi.read_data([corpora / "an4/test.tsv"])
        if recording.text in expected_values
    }
    assert values == expected_values
