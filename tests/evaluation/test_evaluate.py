from dataclasses import replace

import pytest
from speech import DIGITS

import malgwi
from malgwi.evaluation.evaluate import build_trial
from malgwi.evaluation.report import write_report
from malgwi.evaluation.scoring import score_trials
from malgwi.recognition.result import Alternative


def test_out_of_grammar_detection_ignores_case_and_punctuation(corpora, digits_model):
    recordings = [
        replace(recording, text=f"{recording.text.upper()}.")
        for recording in malgwi.read_data([corpora / "fsdd/test.tsv"])[::5]
    ]
    rates = malgwi.evaluate(malgwi.Recognizer(digits_model, DIGITS[:3]), recordings, jobs=1).overall.rates
    assert (rates["CA"].total, rates["FAO"].total) == (18, 42)


BANK_GRAMMAR = malgwi.parse_grammar(
    "public <send> = 엄마한테 <number:1000-90000>{amount} 원 보내 [줘]; public <ask> = 잔액 <number>{amount} 원;"
)


def evaluate_hypothesis(text, hypothesis, slots=None, grammar=BANK_GRAMMAR):
    parse = grammar.interpret(grammar.tokens(hypothesis))
    best = Alternative(hypothesis, 0.9, parse.intent, parse.slots, parse.values)
    result = malgwi.Result("accept", 0.9, None, alternatives=(best,))
    return score_trials([build_trial(malgwi.Recording("a.wav", "a.wav", text, None, slots), result, grammar)])


@pytest.mark.parametrize(
    ("text", "slots", "outcome"),
    [
        ("엄마한테 오만 원 보내", None, "right"),
        ("엄마한테 오만원 보내줘", None, "right"),
        ("엄마한테 사만 원 보내 줘", None, "wrong"),
        ("잔액 오만 원", None, "wrong"),
        ("날씨 어때", None, "to_reject"),
        (None, {"amount": 50_000}, "right"),
        (None, {"amount": "오만"}, "right"),
        (None, {"amount": 40_000}, "wrong"),
    ],
)
def test_command_outcome_depends_on_intent_and_slot_values(text, slots, outcome):
    assert evaluate_hypothesis(text, "엄마한테 오만 원 보내 줘", slots).scored_trials[0].outcome == outcome


@pytest.mark.parametrize("text", ["set january third", "Set January third.", "SET JANUARY THIRD"])
def test_error_is_counted_regardless_of_grammar_letter_case(text):
    dates = malgwi.parse_grammar("public <set> = set (January | June) third;")
    assert evaluate_hypothesis(text, "set June third", grammar=dates).scored_trials[0].outcome == "wrong"


def test_recording_without_reference_raises_error(digits_model):
    with pytest.raises(malgwi.MalgwiError, match=r"a\.wav: evaluating needs the text or the slots"):
        malgwi.evaluate(malgwi.Recognizer(digits_model), [malgwi.Recording("a.wav", "a.wav")])


def test_paraphrase_still_counts_as_word_errors():
    assert evaluate_hypothesis("엄마한테 오만 원 보내", "엄마한테 오만 원 보내 줘").overall.words.insertions == 1


def test_grammar_spacing_is_not_an_error():
    evaluation = evaluate_hypothesis("거실 불 켜 줘", "거실 불 켜줘", grammar=malgwi.load_grammar(["거실 불 켜줘"]))
    assert (evaluation.overall.texts.rate, evaluation.confusions) == (1, {})


def test_same_intent_is_not_correct_in_a_grammar_without_slots():
    grammar = malgwi.parse_grammar("public <power> = turn (on | off);")
    assert evaluate_hypothesis("turn on", "turn off", grammar=grammar).scored_trials[0].outcome == "wrong"


def test_out_of_grammar_texts_are_counted_and_reported(tmp_path):
    evaluation = evaluate_hypothesis("엄마한테 50,000원", "엄마한테 오만 원 보내")
    write_report(evaluation, tmp_path / "report.html", "")
    assert evaluation.to_json()["outside_grammar"] == 1
    assert all("50,000원" in output for output in (evaluation.summary(), (tmp_path / "report.html").read_text("utf-8")))
