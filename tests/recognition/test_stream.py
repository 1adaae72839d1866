import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from speech import RATE, concatenate_digits, get_top_hypothesis_text, resample_with_soxr

import malgwi
from malgwi.audio.io import read_audio
from malgwi.core.errors import UsageError
from malgwi.features.front_end import FrontEnd

SCRIPT = (0.7, "six", 1.5, "one", 2.5, "nine", 0.2)


@pytest.fixture(scope="module")
def digits(digits_model):
    return malgwi.Recognizer(digits_model)


def run_stream(stream, chunks):
    return [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()


def get_words_and_times(results):
    return [
        (result.start, result.end, [(word.word, word.start, word.end) for word in result.words]) for result in results
    ]


def test_each_utterance_gives_one_result_timed_from_the_start_of_the_stream(corpora, digits):
    results = run_stream(digits.stream(RATE), [concatenate_digits(corpora, *SCRIPT)])
    assert [get_top_hypothesis_text(result) for result in results] == ["six", "one", "nine"]
    for result, index in zip(results, (1, 3, 5), strict=True):
        start, end = (len(concatenate_digits(corpora, *SCRIPT[:count])) / RATE for count in (index, index + 1))
        assert start - 0.1 < result.words[0].start < result.words[0].end < end + 0.1


@pytest.mark.parametrize("rate", [RATE, 44_100])
@pytest.mark.parametrize("split_count", [2, 30, 2000])
def test_text_and_times_are_independent_of_chunking(corpora, digits, rate, split_count):
    samples = soxr.resample(concatenate_digits(corpora, *SCRIPT), RATE, rate)
    chunks = np.split(samples, np.sort(np.random.default_rng(0).integers(0, len(samples), split_count)))
    expected = run_stream(digits.stream(rate), [samples])
    assert get_words_and_times(run_stream(digits.stream(rate), chunks)) == get_words_and_times(expected)


def test_two_pass_results_are_independent_of_chunking(corpora, an4_model):
    recordings = malgwi.read_data([corpora / "an4/test.tsv"])[:2]
    samples = np.concatenate([np.pad(recording.read().samples, 16_000) for recording in recordings])
    recognizer = malgwi.Recognizer(an4_model)
    expected, chunked = (run_stream(recognizer.stream(16_000), np.array_split(samples, count)) for count in (1, 333))
    assert get_top_hypothesis_text(expected[-1]) == recordings[-1].text
    assert get_words_and_times(chunked) == get_words_and_times(expected)


def test_byte_chunks_may_split_a_sample(corpora, digits):
    samples = np.int16(32767 * concatenate_digits(corpora, *SCRIPT))
    content = samples.astype("<i2").tobytes()
    chunks = [content[start : start + 1001] for start in range(0, len(content), 1001)]
    expected = run_stream(digits.stream(RATE), [samples])
    assert get_words_and_times(run_stream(digits.stream(RATE), chunks)) == get_words_and_times(expected)


@pytest.mark.parametrize("rate", [RATE, 44_100])
@pytest.mark.parametrize("pause", [0.3, 0.6, 1.0])
def test_result_latency_is_within_100_ms_of_the_pause(corpora, digits, pause, rate):
    for delay in (0.5, 0.6, 0.7):  # so that the word ends at different offsets in a block
        stream, speech_end = digits.stream(rate, pause), len(concatenate_digits(corpora, delay, "one")) / RATE
        samples = soxr.resample(concatenate_digits(corpora, delay, "one", 2), RATE, rate)
        early_sample, deadline_sample = (round((speech_end + pause + margin) * rate) for margin in (-0.2, 0.1))
        assert stream.feed(samples[:early_sample]) == []
        assert [get_top_hypothesis_text(result) for result in stream.feed(samples[early_sample:deadline_sample])] == [
            "one"
        ]


@pytest.mark.parametrize("rate", [16_000, 8_000])
def test_pretrained_model_streams_on_time_and_matches_the_file_result(corpora, rate):
    recognizer = malgwi.Recognizer(malgwi.load("en"), corpora / "coffee/orders.jsgf")
    samples = resample_with_soxr(malgwi.read_data([corpora / "coffee/test.tsv"])[0].read(), rate)
    expected, stream = recognizer.recognize(samples, rate), recognizer.stream(rate, pause=0.6)
    until_deadline = samples[: round((expected.words[-1].end + 0.7) * rate)]
    results = [result for chunk in np.array_split(until_deadline, 300) for result in stream.feed(chunk)]
    assert get_top_hypothesis_text(results[-1]) == get_top_hypothesis_text(expected)
    assert get_words_and_times(results) == get_words_and_times(recognizer.stream(rate).feed(until_deadline))


def test_small_chunks_are_buffered_into_blocks(corpora, digits):
    samples, stream = concatenate_digits(corpora, *SCRIPT), digits.stream(RATE)
    step_count = 0
    for chunk in np.array_split(samples, len(samples) // 160):
        if stream.gather(chunk):
            step_count += 1
            list(stream.results())
    assert 2 < step_count / (len(samples) / RATE) < 5


def test_endpointing_adapts_to_a_rising_noise_level(corpora, digits):
    quiet, noisy = concatenate_digits(corpora, 1, "six", 2), concatenate_digits(corpora, 6, "one", 1.5, "nine", 1.5)
    noisy += np.random.default_rng(1).normal(0, 6e-3, len(noisy)).astype(np.float32)
    results = digits.stream(RATE).feed(np.concatenate([quiet, noisy]))
    assert [get_top_hypothesis_text(result) for result in (results[0], *results[-2:])] == ["six", "one", "nine"]
    assert max(result.end - result.start for result in results[-2:]) < 1.5


@pytest.mark.parametrize("noise", ["running_tap", "exercise_bike"])
def test_nonstationary_noise_does_not_prevent_an_endpoint(corpora, digits, noise):
    (path,) = (corpora / "noise").rglob(f"{noise}.*")
    samples = concatenate_digits(corpora, 3, *["one", 1.5, "nine", 1.5] * 3)
    background = resample_with_soxr(read_audio(path), RATE)[: len(samples)]
    results = digits.stream(RATE).feed(samples + 0.015 * background / background.std())
    assert [get_top_hypothesis_text(result) for result in results if result.start > 2.5] == ["one", "nine"] * 3


def test_continuous_speech_is_split_at_a_short_pause_after_the_soft_limit(corpora, digits_model):
    grammar = malgwi.parse_grammar("public <digits> = (one | nine)+;")
    samples = np.tile(concatenate_digits(corpora, "one", 0.2, "nine", 0.2), 45)
    results = run_stream(malgwi.Recognizer(digits_model, grammar).stream(RATE), [samples])
    assert len(results) == 2
    assert 50 <= results[0].end < 52
    assert " ".join(map(get_top_hypothesis_text, results)).split() == ["one", "nine"] * 45


def test_recognizer_can_change_between_utterances_of_one_chunk(corpora, digits):
    recognizers, stream = [digits.sibling([word]) for word in ("two", "four", "five")], digits.stream(RATE)
    stream.follow(lambda: recognizers[0])
    hypotheses = []
    for result in stream.results(concatenate_digits(corpora, 0.5, "two", 1, "four", 1, "five"), last=True):
        hypotheses.append(get_top_hypothesis_text(result))
        recognizers.pop(0)
    assert hypotheses == ["two", "four", "five"]


def test_unconsumed_results_are_returned_by_finish(corpora, digits):
    samples, stream = concatenate_digits(corpora, *SCRIPT), digits.stream(RATE)
    results = [next(stream.results(samples)), *stream.finish()]
    assert get_words_and_times(results) == get_words_and_times(run_stream(digits.stream(RATE), [samples]))


def test_noncausal_front_end_processes_each_utterance_whole(corpora, digits_model, monkeypatch):
    monkeypatch.setattr(FrontEnd, "is_causal", False)
    recognizer = malgwi.Recognizer(digits_model, grammar=["one nine", "six"])
    samples = concatenate_digits(corpora, 0.5, "six", 1, "one", 1.2, "nine", 1)
    results = run_stream(recognizer.stream(RATE), np.array_split(samples, 100))
    assert [get_top_hypothesis_text(result) for result in results] == ["six", "one nine"]
    for result in results:
        expected = recognizer.recognize(samples[round(result.start * RATE) : round(result.end * RATE)], RATE)
        assert [word.start - result.start for word in result.words] == pytest.approx(
            [word.start for word in expected.words], abs=0.011
        )


@pytest.mark.parametrize(("pause", "utterance_count"), [(0.3, 2), (1.5, 1)])
def test_the_pause_that_ends_an_utterance_can_be_set(corpora, digits, pause, utterance_count):
    assert (
        len(run_stream(digits.stream(RATE, pause), [concatenate_digits(corpora, 0.5, "one", 1.0, "nine", 0.5)]))
        == utterance_count
    )


def test_endpoint_is_delayed_until_the_grammar_is_final(corpora, digits_model):
    stream = malgwi.Recognizer(digits_model, grammar=["one nine", "two four"]).stream(RATE, pause=0.6)
    assert [
        get_top_hypothesis_text(result)
        for result in run_stream(stream, [concatenate_digits(corpora, 0.5, "one", 1.2, "nine", 1)])
    ] == ["one nine"]


def test_the_partial_text_has_the_words_so_far(corpora, digits_model):
    stream = malgwi.Recognizer(digits_model, grammar=["one nine six", "two four six"]).stream(RATE)
    stream.feed(concatenate_digits(corpora, 0.5, "one", 0.1, "nine", 0.9))
    assert stream.partial == "one nine"


def test_long_stream_has_exact_times_and_constant_memory(corpora, digits):
    cycle = concatenate_digits(corpora, 1, "one", 5)[: 5 * RATE]
    stream = digits.stream(RATE)
    starts = []
    memory_usage = []
    tracemalloc.start()
    for _ in range(120):
        starts += [result.start for result in stream.feed(cycle)]
        memory_usage.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert np.subtract(starts, 5 * np.arange(120)) == pytest.approx(starts[0], abs=0.015)
    assert memory_usage[-1] - memory_usage[20] < cycle.nbytes


def test_feeding_a_finished_stream_raises(digits):
    stream = digits.stream(RATE)
    assert stream.finish() == []
    with pytest.raises(UsageError, match="finished"):
        stream.feed(np.zeros(10))


def test_silent_segment_keeps_its_start_and_end(digits, tmp_path):
    soundfile.write(path := tmp_path / "quiet.wav", np.zeros(5 * RATE), RATE)
    ((result,),) = digits.segment_all([malgwi.Recording("part", str(path), start=2.0, end=3.5)], jobs=1)
    assert (result.reason, result.start, result.end) == ("no_speech", 2.0, 3.5)
