import gc
import json
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from speech import concatenate_digits, encode_pcm16, resample_with_soxr

import malgwi
from malgwi.audio.io import Audio, read_audio
from malgwi.core.errors import AudioError, PronunciationError, UsageError
from malgwi.kws.calibration import CALIBRATION_FILE
from malgwi.kws.features import KWS_FEATURE_NAMES

RATE = 16_000
# The text is: nor is mister quilter's manner less interesting than his matter.
KEYWORD, PHRASE = "interesting", "less interesting"


@pytest.fixture(scope="module")
def english_model():
    return malgwi.load("en")


@pytest.fixture(scope="module")
def sentences(corpora):
    return malgwi.read_data([corpora / "librispeech/dev.tsv"])


@pytest.fixture(scope="module")
def sentence_samples(sentences):
    assert PHRASE in sentences[1].text
    return sentences[1].read().samples


@pytest.fixture(scope="module")
def word_times(english_model, sentences):
    words = malgwi.Aligner(english_model).align(sentences[1].read(), sentences[1].text).words
    return {word.word: (word.start, word.end) for word in words}


@pytest.fixture(scope="module")
def spotter(english_model):
    return malgwi.Spotter(english_model, [KEYWORD, "refrigerator"], threshold=0.5)


def slice_samples(samples, start, end):
    return samples[round(start * RATE) : round(end * RATE)]


def make_silence(seconds):
    return np.random.default_rng(0).normal(0, 2e-4, round(seconds * RATE)).astype(np.float32)


def get_keywords(detections):
    return [detection.keyword for detection in detections]


def test_keyword_is_detected_once_at_its_time(spotter, sentence_samples, word_times):
    (detection,) = spotter.spot(sentence_samples, RATE)
    assert (detection.start, detection.end) == pytest.approx(word_times[KEYWORD], abs=0.08)
    assert detection.to_json() == {
        "keyword": KEYWORD,
        "start": detection.start,
        "end": detection.end,
        "confidence": detection.confidence,
    }


def test_back_to_back_repeats_are_detected_separately(spotter, sentence_samples, word_times):
    word = slice_samples(sentence_samples, *word_times[KEYWORD])
    detections = spotter.spot(np.concatenate([make_silence(0.5), word, word, word, make_silence(0.5)]), RATE)
    assert [detection.start for detection in detections] == pytest.approx(
        0.5 + np.arange(3) * len(word) / RATE, abs=0.1
    )


def test_longest_overlapping_keyword_wins_and_substring_is_detected_alone(english_model, sentence_samples, word_times):
    spotter = malgwi.Spotter(english_model, ["less", "interest", PHRASE, KEYWORD, "less important"], threshold=0.3)
    assert get_keywords(spotter.spot(sentence_samples, RATE)) == [PHRASE]
    assert get_keywords(
        spotter.spot(np.concatenate([make_silence(0.5), slice_samples(sentence_samples, *word_times[KEYWORD])]), RATE)
    ) == [KEYWORD]


def test_phrase_allows_an_internal_pause_but_not_a_partial_match(english_model, sentence_samples, word_times):
    spotter = malgwi.Spotter(english_model, [PHRASE])
    halves = [slice_samples(sentence_samples, *word_times[word]) for word in PHRASE.split()]
    assert get_keywords(
        spotter.spot(np.concatenate([make_silence(0.5), halves[0], make_silence(0.4), halves[1]]), RATE)
    ) == [PHRASE]
    assert not spotter.spot(np.concatenate([make_silence(0.5), halves[0], make_silence(1)]), RATE)


def test_homophones_do_not_lower_confidence(english_model, sentence_samples):
    def get_max_confidence(keywords):
        return max(
            detection.confidence
            for detection in malgwi.Spotter(english_model, keywords, threshold=0.01).spot(sentence_samples, RATE)
        )

    assert get_max_confidence(["manner", "manor"]) == get_max_confidence(["manner"])


def test_near_misses_are_marked_and_change_no_detection(english_model, sentence_samples):
    keywords = [KEYWORD, "interested", "matter", "mystery"]
    detections = malgwi.Spotter(english_model, keywords).spot(sentence_samples, RATE)
    with_near_misses = malgwi.Spotter(english_model, keywords, near_misses=True).spot(sentence_samples, RATE)
    assert [detection for detection in with_near_misses if not detection.near_miss] == detections
    assert "interested" in get_keywords(detection for detection in with_near_misses if detection.near_miss)


@pytest.mark.parametrize("seed", range(3))
def test_detections_are_independent_of_chunking(english_model, sentences, seed):
    keywords = sorted({word for recording in sentences[:3] for word in recording.text.split()})
    spotter, rng = malgwi.Spotter(english_model, keywords, near_misses=True), np.random.default_rng(seed)
    content = encode_pcm16(sentences[2].read().samples)
    unchunked, stream = spotter.spot(content, RATE), spotter.stream(RATE)
    boundaries = [0, *np.sort(rng.integers(len(content), size=10 ** (seed + 1))).tolist(), len(content)]
    chunked = [detection for low, high in pairwise(boundaries) for detection in stream.feed(content[low:high])]
    chunked = sorted(chunked + stream.finish(), key=lambda detection: detection.start)
    assert len(unchunked) > 15
    assert [replace(detection, confidence=0) for detection in chunked] == [
        replace(detection, confidence=0) for detection in unchunked
    ]
    assert [detection.confidence for detection in chunked] == pytest.approx(
        [detection.confidence for detection in unchunked], abs=2e-3
    )


def test_detection_latency_is_bounded_in_continuous_speech(spotter, sentence_samples):
    stream, step = spotter.stream(RATE), RATE // 50
    delays = [
        (start + step) / RATE - detection.end
        for start in range(0, len(sentence_samples), step)
        for detection in stream.feed(sentence_samples[start : start + step])
    ]
    assert len(delays) == 1
    assert delays[0] < 0.8


def test_long_stream_keeps_exact_times_and_constant_memory(spotter, sentence_samples):
    period = np.concatenate([sentence_samples, make_silence(8)])[: 8 * RATE]
    stream, ends, sizes = spotter.stream(RATE), [], []
    tracemalloc.start()
    for _ in range(10):
        ends += [detection.end for detection in stream.feed(period)]
        gc.collect()
        sys._clear_internal_caches()  # the cache retains thousands of names that Numba looks up
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert np.array(ends) - 8 * np.arange(10) == pytest.approx(ends[0], abs=0.03)
    assert max(sizes[6:]) < max(sizes[2:6]) + 5_000


@pytest.mark.parametrize(("rate", "gain"), [(44_100, 1), (8_000, 1), (16_000, 0.03)])
def test_detection_is_invariant_to_sample_rate_and_gain(spotter, sentence_samples, rate, gain):
    assert get_keywords(spotter.spot(gain * resample_with_soxr(Audio(sentence_samples, RATE), rate), rate)) == [KEYWORD]


@pytest.mark.parametrize("model_fixture", ["english_model", "an4_model", "digits_model"])
def test_silence_noise_and_music_give_no_detections(request, corpora, model_fixture):
    spotter = malgwi.Spotter(request.getfixturevalue(model_fixture), ["one", "two", "six", "seven", "nine nine"])
    time = np.arange(RATE // 2) / RATE
    notes = [
        sum(np.sin(2 * np.pi * 147 * 2 ** (step / 12) * n * time) / n for n in range(1, 7)) * np.exp(-decay * time) / 5
        for decay in (0, 6)
        for step in (0, 4, 7, 12, 16, 5, 9, 2)
    ]
    noises = [recording.read().samples[-10 * RATE :] for recording in malgwi.read_data([corpora / "noise/all.tsv"])]
    for samples in (np.zeros(0), np.zeros(3 * RATE), 500 * make_silence(3), np.concatenate(notes), *noises):
        assert not spotter.spot(samples, RATE)


def test_precision_and_recall_on_long_words(english_model, sentences):
    recordings = sentences[::16]
    long_words = {word for recording in recordings for word in recording.text.split() if len(word) > 8}
    spotter = malgwi.Spotter(
        english_model, [*sorted(long_words), "hey robot", "refrigerator", "okay television"], threshold=0.5
    )
    outcomes = [
        (detection.keyword, detection.keyword in recording.text)
        for recording, detections in zip(recordings, spotter.spot_all(recordings), strict=True)
        for detection in detections
    ]
    assert len({keyword for keyword, is_correct in outcomes if is_correct}) > 0.6 * len(long_words)
    assert np.mean([is_correct for _, is_correct in outcomes]) > 0.9


def test_whole_words_are_spotted(digits_model, corpora):
    samples = concatenate_digits(corpora, 0.5, "seven", 0.6, "two", 0.6, "zero", 0.6, "seven", 0.5)
    assert get_keywords(malgwi.Spotter(digits_model, ["Seven", "zero"]).spot(samples, 8000)) == [
        "Seven",
        "zero",
        "Seven",
    ]
    with pytest.raises(PronunciationError, match="eleven"):
        malgwi.Spotter(digits_model, ["eleven"])


@pytest.mark.parametrize("recipe", ["discrete", "semicontinuous"])
def test_codebook_models_detect_keywords(corpora, recipe):
    recordings = [
        recording for recording in malgwi.read_data([corpora / "fsdd/train.tsv"]) if recording.speaker == "jackson"
    ]
    model = malgwi.train(recordings[::5], recipe=recipe, settings={"copies": 1}, jobs=1)
    samples = concatenate_digits(corpora, 0.5, "four", 0.6, "seven", 0.6, "nine", 0.5)
    detection = max(malgwi.Spotter(model, ["seven"], near_misses=True).spot(samples, 8000), key=lambda x: x.confidence)
    assert detection.start == pytest.approx(len(concatenate_digits(corpora, 0.5, "four", 0.6)) / 8000, abs=0.15)


def test_korean_keywords_are_detected_before_particles(corpora):
    recordings = [
        recording for recording in malgwi.read_data([corpora / "pansori/dev.tsv"]) if "여러분" in recording.text
    ]
    assert any("여러분" not in recording.text.split() for recording in recordings)
    detections_by_recording = malgwi.Spotter(malgwi.load("ko"), ["여러분"], threshold=0.1).spot_all(recordings)
    assert (
        np.mean(
            [
                len(detections) == recording.text.count("여러분")
                for detections, recording in zip(detections_by_recording, recordings, strict=True)
            ]
        )
        > 0.4
    )


def test_anti_phone_verification_applies_anti_threshold(an4_model, corpora):
    audio = next(
        recording for recording in malgwi.read_data([corpora / "an4/test.tsv"]) if "nineteen" in recording.text
    ).read()
    for anti_cut in ("none", "restricted", "classes", "clusters"):
        for anti_threshold, expected in ((-0.2, ["nineteen"]), (0.9, [])):
            settings = {"anti_cut": anti_cut, "anti_threshold": anti_threshold}
            assert (
                get_keywords(malgwi.Spotter(an4_model, ["nineteen"], threshold=0.2, settings=settings).spot(audio))
                == expected
            )


def test_spotter_is_thread_safe(spotter, sentence_samples):
    with ThreadPoolExecutor(3) as executor:
        assert (
            list(executor.map(spotter.spot, [sentence_samples] * 3, [RATE] * 3))
            == [spotter.spot(sentence_samples, RATE)] * 3
        )


def test_batch_continues_after_bad_file_and_times_are_file_relative(spotter, sentence_samples, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", sentence_samples, RATE)
    segment = malgwi.Recording("a", str(path), start=2.0, end=read_audio(path).duration)
    missing, whole, part = spotter.spot_all([tmp_path / "none.wav", path, segment])
    assert isinstance(missing, AudioError)
    assert part[0].start == pytest.approx(whole[0].start, abs=0.05)


def test_invalid_usage_raises_descriptive_errors(english_model, spotter):
    for threshold in (1.5, -1, float("nan")):
        with pytest.raises(UsageError, match="probability"):
            malgwi.Spotter(english_model, [KEYWORD], threshold=threshold)
    with pytest.raises(UsageError, match="anti_gaussians"):
        malgwi.Spotter(english_model, [KEYWORD], settings={"gaussians": 2})
    with pytest.raises(AudioError, match="rate"):
        spotter.spot(np.zeros(100))
    stream = spotter.stream(RATE)
    stream.finish()
    with pytest.raises(UsageError, match="finished"):
        stream.feed(b"")


def test_stored_weights_have_known_feature_names():
    for calibration in json.loads(CALIBRATION_FILE.read_text()).values():
        assert {"bias", "sqrt_llr"} <= set(calibration["weights"]) <= set(KWS_FEATURE_NAMES)
