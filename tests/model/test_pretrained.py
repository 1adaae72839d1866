import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soxr

import malgwi
from malgwi.augmentation.nonspeech import synthesize_nonspeech

NUMERALS = ["하나", "둘", "셋", "넷", "다섯", "여섯", "일곱", "여덟", "아홉", "열"]


@pytest.fixture(scope="module", params=["en", "en-accurate"])
def order_recognizer(request, corpora):
    return malgwi.Recognizer(malgwi.load(request.param), corpora / "coffee/orders.jsgf")


@pytest.fixture(scope="module")
def orders(corpora):
    return malgwi.read_data([corpora / "coffee/test.tsv"])[::13]


def test_orders_are_accepted_with_their_slots(order_recognizer, orders):
    is_correct = [
        result.slots == order.slots
        for result, order in zip(order_recognizer.recognize_all(orders), orders, strict=True)
    ]
    assert np.mean(is_correct) > 0.7


def test_other_sentences_and_noise_are_not_accepted(order_recognizer, corpora):
    noises = [recording.read().samples[-48_000:] for recording in malgwi.read_data([corpora / "noise/all.tsv"])]
    results = [order_recognizer.recognize(samples, 16_000) for samples in [*noises, np.zeros(16_000, np.float32)]]
    results += order_recognizer.recognize_all(malgwi.read_data([corpora / "librispeech/dev.tsv"])[::40])
    assert {result.decision for result in results} == {"reject"}


def test_en_accepts_no_nonspeech_as_a_short_command():
    recognizer, rng = malgwi.Recognizer(malgwi.load("en"), ["up", "no", "go", "oh", "off"]), np.random.default_rng(0)
    assert "accept" not in {recognizer.recognize(synthesize_nonspeech(rng, 16_000)).decision for _ in range(100)}


def test_slots_are_invariant_to_gain_rate_padding_and_streaming(order_recognizer, orders):
    samples, stream = orders[0].read().samples, order_recognizer.stream(16_000)
    results = [
        order_recognizer.recognize(samples * 0.03, 16_000),
        order_recognizer.recognize(np.pad(samples, 32_000), 16_000),
        *(order_recognizer.recognize(soxr.resample(samples, 16_000, rate), rate) for rate in (8_000, 44_100)),
        *(result for chunk in np.array_split(samples, 50) for result in stream.feed(chunk)),
        *stream.finish(),
    ]
    assert [result.slots for result in results if result.alternatives] == [orders[0].slots] * 5


def test_ko_recognizes_numerals_and_requires_a_grammar(corpora):
    model, recordings = malgwi.load("ko"), malgwi.read_data([corpora / "kdigits/all.tsv"])[::19]
    assert malgwi.evaluate(malgwi.Recognizer(model, NUMERALS), recordings).overall.texts.count > 0.6 * len(recordings)
    with pytest.raises(malgwi.MalgwiError, match="grammar"):
        malgwi.Recognizer(model)


def test_offline_en_works_and_en_accurate_names_the_encoder_variable(orders, corpora, tmp_path):
    def run_recognize(model):
        options = ["-m", model, "--grammar", corpora / "coffee/orders.jsgf", orders[0].audio]
        offline_environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
        command = [sys.executable, "-m", "malgwi", "recognize", *options]
        return subprocess.run(command, env=offline_environment, capture_output=True, text=True, check=False)

    assert "light roast" in run_recognize("en").stdout
    failure = run_recognize("en-accurate")
    assert (failure.returncode, failure.stdout) == (1, "")
    assert "MALGWI_ENCODER" in failure.stderr and "Traceback" not in failure.stderr


def test_en_with_its_lexicon_is_within_15_mb():
    package = Path(malgwi.__file__).parent
    files = [package / "model/pretrained/en.malgwi", *(package / "text/data").iterdir()]
    assert sum(file.stat().st_size for file in files) < 15e6
