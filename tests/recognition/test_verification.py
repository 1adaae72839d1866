"""Speech that is one word off a command. The grammar is edited, so the audio is as it was spoken."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import malgwi
from malgwi.audio.io import read_audio
from malgwi.core.errors import PronunciationError, UsageError
from malgwi.rescoring import competitor_search

EXAMPLES = Path(__file__).parents[2] / "examples"
LIGHTS = EXAMPLES / "lights.wav"  # "turn on the kitchen light"


@pytest.fixture(scope="module")
def en():
    return malgwi.load("en")


@pytest.fixture(scope="module")
def lights():
    return read_audio(LIGHTS)


@pytest.fixture(scope="module")
def spoken_no(corpora):
    """A real "no", without the silence around it, at the level of `lights`."""
    recording = next(
        recording for recording in malgwi.read_data([corpora / "commands/dev.tsv"]) if recording.text == "no"
    )
    samples = recording.read().samples / np.abs(recording.read().samples).max()
    audible = np.flatnonzero(np.abs(samples) > 0.05)
    return samples[max(0, audible[0] - 800) : audible[-1] + 800] * np.abs(read_audio(LIGHTS).samples).max()


def test_the_spoken_sentence_is_accepted_without_a_doubt(en):
    result = malgwi.Recognizer(en, ["turn on the kitchen light"]).recognize(LIGHTS)
    assert (result.decision, result.doubt, result.to_json()["doubt"]) == ("accept", None, None)
    (hypothesis,) = result.hypotheses
    assert isinstance(hypothesis, malgwi.Hypothesis)
    assert (hypothesis.tokens, hypothesis.scores["search"]) == (("turn", "on", "the", "kitchen", "light"), 0)


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("on the kitchen light", ("extra", None, "turn")),
        ("turn on the kitchen", ("extra", None, "light")),
        ("turn on the garage light", ("different", "garage", "kitchen")),
        ("turn on the kitchen light downstairs", ("missing", "downstairs", None)),
    ],
)
def test_a_phrase_one_word_off_is_not_accepted_and_the_word_is_named(en, phrase, expected):
    result = malgwi.Recognizer(en, [phrase]).recognize(LIGHTS)
    assert (result.decision, result.text) == ("reject", "")
    assert (result.doubt.kind, result.doubt.word, result.doubt.competitor) == expected
    assert result.hypotheses[0].scores["competitor_llr"] > 0


def test_a_stream_is_verified_as_a_file_is(en, lights):
    stream = malgwi.Recognizer(en, ["turn on the kitchen"]).stream(lights.rate)
    (result,) = [*stream.feed(lights.samples), *stream.finish()]
    assert (result.decision, result.doubt.competitor) == ("reject", "light")


def test_the_phone_loop_rejects_a_word_that_the_lexicon_lacks(en, monkeypatch):
    monkeypatch.setattr(competitor_search, "load_word_list", lambda *_: ("zoo",))
    assert malgwi.Recognizer(replace(en), ["turn on the light"]).recognize(LIGHTS).decision != "accept"


@pytest.mark.parametrize(("gain_db", "pause_seconds", "is_accepted"), [(0, 0, False), (-30, 0, True), (0, 1.5, True)])
def test_faint_or_distant_speech_is_background(en, lights, spoken_no, gain_db, pause_seconds, is_accepted):
    pause = np.zeros(round(pause_seconds * lights.rate))
    samples = np.concatenate([lights.samples, pause, spoken_no * 10 ** (gain_db / 20), np.zeros(4000)])
    result = malgwi.Recognizer(en, ["turn on the kitchen light"]).recognize(samples, lights.rate)
    assert (result.decision == "accept") == is_accepted


def test_skip_words_are_explained_and_left_out(en, tmp_path):
    (tmp_path / "skip.txt").write_text("Turn on\n\nthanks\n")
    result = malgwi.Recognizer(en, ["the kitchen light"], skip_words=tmp_path / "skip.txt").recognize(LIGHTS)
    assert (result.text, [word.word for word in result.words]) == ("the kitchen light", ["the", "kitchen", "light"])


def test_a_word_of_the_grammar_is_never_skipped(en):
    recognizer = malgwi.Recognizer(en, ["the kitchen light", "turn it off"], skip_words=["turn on"])
    assert recognizer.recognize(LIGHTS).decision != "accept"


def test_bad_skip_words_are_named(en, digits_model):
    with pytest.raises(PronunciationError, match="제발"):
        malgwi.Recognizer(en, ["stop"], skip_words=["제발"])
    with pytest.raises(UsageError, match="limit is 200"):
        malgwi.Recognizer(en, ["stop"], skip_words=[f"number {index}" for index in range(201)])
    with pytest.raises(UsageError, match="whole words"):
        malgwi.Recognizer(digits_model, skip_words=["please"])


def test_spellings_with_one_value_share_their_probability(en):
    grammar = malgwi.parse_grammar("public <on> = turn on the kitchen ((light | lite) {=light} | fan) {device};")
    result = malgwi.Recognizer(en, grammar).recognize(LIGHTS)
    assert (result.decision, result.values) == ("accept", {"device": "light"})


@pytest.mark.parametrize(
    ("rule", "is_accepted"),
    [
        ("turn on <GARBAGE> {what}", True),
        ("turn off <GARBAGE> {what}", False),
        ("switch off <GARBAGE> {what}", False),
        ("turn on the kitchen light <GARBAGE> {what}", False),
    ],
)
def test_a_wildcard_command_depends_on_its_fixed_words(en, rule, is_accepted):
    result = malgwi.Recognizer(en, malgwi.parse_grammar(f"public <command> = {rule};")).recognize(LIGHTS)
    assert (result.decision == "accept") == is_accepted


def test_a_format_1_model_gets_the_competitor_search():
    fixtures = Path(__file__).parents[1] / "fixtures/format-1"
    one, five = (read_audio(fixtures / name) for name in ("m3_1.opus", "m7_5.opus"))
    result = malgwi.Recognizer(fixtures / "phones.malgwi", ["일"]).recognize(
        np.append(one.samples, five.samples), one.rate
    )
    assert (result.decision, result.doubt.kind) == ("reject", "extra")


def test_evaluate_reports_hard_negatives(en, corpora):
    recordings = [
        recording
        for recording in malgwi.read_data([corpora / "librispeech/dev.tsv"])
        if len(recording.text.split()) <= 10
    ]
    evaluation = malgwi.evaluate(malgwi.Recognizer(en, ["stop"]), recordings[::2], jobs=1, hard_negatives=True)
    rates = {kind: rate["count"] / rate["total"] for kind, rate in evaluation.to_json()["hard_negatives"].items()}
    assert rates["exact"] > 0.75
    assert max(rates["extra"], rates["replaced"], rates["missing"]) < 0.15
    assert "Accepted with an extra word" in evaluation.summary()


def test_a_recognizer_with_a_grammar_can_be_pickled(en):
    recognizer = malgwi.Recognizer(en, EXAMPLES / "home.jsgf", accept=0.7)
    assert pickle.loads(pickle.dumps(recognizer)).recognize(LIGHTS) == recognizer.recognize(LIGHTS)


@pytest.mark.parametrize(("model", "grammar"), [(None, None), (5, ["stop"])])
def test_arguments_of_the_wrong_type_get_a_usage_error(model, grammar):
    with pytest.raises(malgwi.MalgwiError):
        malgwi.Recognizer(model, grammar)
