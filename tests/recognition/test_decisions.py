from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from speech import DIGITS, RATE, concatenate_digits, get_top_hypothesis_text

import malgwi
from malgwi.audio.io import Audio
from malgwi.augmentation.nonspeech import synthesize_nonspeech
from malgwi.confidence.model import load_baseline


def compute_decision_rates(results):
    decisions = Counter(result.decision for result in results)
    return {decision: decisions[decision] / decisions.total() for decision in ("accept", "confirm", "reject")}


@pytest.fixture(scope="module")
def digits(corpora):
    return malgwi.read_data([corpora / "fsdd/test.tsv"])[::2]


@pytest.fixture(scope="module")
def sentences(corpora):
    return malgwi.read_data([corpora / "an4/test.tsv"])[::4]


@pytest.fixture(
    scope="module",
    params=product([("digits_model", load_baseline("words")), ("an4_model", load_baseline("phones"))], [True, False]),
)
def commands(request):
    """A digit recognizer, with the trained confidence model or with the default one."""
    (name, default_confidence), fitted = request.param
    model = request.getfixturevalue(name)
    return malgwi.Recognizer(model if fitted else replace(model, confidence_model=default_confidence), grammar=DIGITS)


def test_correct_words_are_mostly_accepted(digits_model, digits):
    assert compute_decision_rates(malgwi.Recognizer(digits_model).recognize_all(digits, jobs=1))["accept"] > 0.8


def test_correct_sentences_are_mostly_accepted(an4_model, sentences):
    recognizer = malgwi.Recognizer(an4_model, grammar=[recording.text for recording in sentences])
    assert compute_decision_rates(recognizer.recognize_all(sentences, jobs=1))["accept"] > 0.8


def test_words_outside_the_grammar_are_seldom_accepted(digits_model, digits):
    out_of_grammar = [recording for recording in digits if recording.text in DIGITS[5:]]
    assert (
        compute_decision_rates(
            malgwi.Recognizer(digits_model, grammar=DIGITS[:5]).recognize_all(out_of_grammar, jobs=1)
        )["accept"]
        < 0.1
    )


def test_household_noise_is_rejected(corpora, commands):
    noises = [recording.read() for recording in malgwi.read_data([corpora / "noise/all.tsv"])]
    clips = [(audio.samples[n * audio.rate :][: audio.rate], audio.rate) for audio in noises for n in range(0, 60, 4)]
    rates = compute_decision_rates(commands.recognize(*clip) for clip in clips)
    assert rates["accept"] == 0
    assert rates["reject"] > 0.95


def test_unrelated_speech_is_rejected(corpora, commands):
    rates = compute_decision_rates(
        commands.recognize_all(malgwi.read_data([corpora / "pansori/dev.tsv"])[::15], jobs=1)
    )
    assert rates["accept"] == 0
    assert rates["reject"] > (0.85 if commands.model.confidence_model.command_classifiers else 0.8)


def synthesize_melody(rng, rate=16_000):
    """Plucked strings (Karplus-Strong), which training does not use as synthetic non-speech."""
    samples = rng.normal(0, 1e-4, 3 * rate)
    for start in rate // 4 + np.arange(rng.integers(1, 7)) * rate // 4:
        period = round(rate / (110 * 2 ** (rng.integers(30) / 12)))
        pluck = np.pad(rng.uniform(-0.2, 0.2, period), (0, rate - period))
        samples[start : start + rate] += lfilter([1], [1, *[0] * (period - 1), -0.495, -0.495], pluck)
    return samples, rate


def test_music_is_never_accepted(commands):
    rng = np.random.default_rng(0)
    rates = compute_decision_rates(commands.recognize(*synthesize_melody(rng)) for _ in range(20))
    assert rates["accept"] == 0
    assert rates["reject"] > 0.9


@pytest.mark.parametrize("recipe", ["words", "discrete", "semicontinuous", "similarity", "phones"])
def test_model_trained_on_few_utterances_accepts_its_words_and_no_nonspeech(corpora, recipe):
    recordings = [
        recording for recording in malgwi.read_data([corpora / "fsdd/train.tsv"]) if recording.speaker == "jackson"
    ]
    recognizer = malgwi.Recognizer(malgwi.train(recordings[::15], recipe=recipe, jobs=1))
    rng = np.random.default_rng(0)
    noises = [recording.read() for recording in malgwi.read_data([corpora / "noise/all.tsv"])]
    nonspeech = [
        Audio(audio.samples[-n * audio.rate :][: audio.rate], audio.rate) for audio in noises for n in (2, 7, 12)
    ]
    nonspeech += [synthesize_nonspeech(rng, 16_000) for _ in range(30)]
    assert compute_decision_rates(map(recognizer.recognize, nonspeech))["accept"] == 0
    assert compute_decision_rates(recognizer.recognize_all(recordings[7::15], jobs=1))["accept"] > 0.8


def test_a_model_trained_on_whistles_accepts_them(tmp_path):
    rng, times = np.random.default_rng(0), np.linspace(0, 0.5, 8000)

    def synthesize_whistle(slope):
        pitch = rng.uniform(1450, 1550) + slope * (times - 0.25)
        return np.pad(0.3 * np.sin(2 * np.pi * pitch.cumsum() / 16_000), 4000) + rng.normal(0, 1e-3, 16_000)

    for word, slope in (("up", 2000), ("down", -2000)):
        (tmp_path / word).mkdir()
        for index in range(4):
            soundfile.write(tmp_path / word / f"{index}.wav", synthesize_whistle(slope), 16_000)
    recognizer = malgwi.Recognizer(malgwi.train(tmp_path, recipe="words", jobs=1))
    assert [recognizer.recognize(synthesize_whistle(slope), 16_000).text for slope in (2000, -2000)] == ["up", "down"]


@pytest.mark.parametrize("std", [1e-4, 0.2])
def test_white_noise_is_rejected(commands, std):
    assert commands.recognize(np.random.default_rng(0).normal(0, std, 32_000), 16_000).decision == "reject"


@pytest.mark.parametrize("script", [("one",), ("four",), ("one", 0.1, "four"), ("three", 0.1, "two")])
def test_partial_phrases_stay_in_grammar_and_are_not_accepted(corpora, digits_model, script):
    phrases = ["one two", "three four"]
    result = malgwi.Recognizer(digits_model, grammar=phrases).recognize(
        concatenate_digits(corpora, 0.5, *script, 0.5), RATE
    )
    assert get_top_hypothesis_text(result) in phrases
    assert result.decision != "accept"


def test_homophones_are_confirmed_with_both_alternatives(corpora, an4_model):
    recognizer = malgwi.Recognizer(an4_model, grammar=["go", "goe", "stop"])
    result = recognizer.recognize(corpora / "an4/audio/fash/an253-fash-b.opus")
    assert (result.decision, result.reason) == ("confirm", "ambiguous")
    assert {alternative.text for alternative in result.alternatives[:2]} == {"go", "goe"}
