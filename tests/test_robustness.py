"""Common failure modes of speech recognizers, tested with the default model on real speech."""

import logging
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from speech import DIGITS, concatenate_digits, get_top_hypothesis_text

import malgwi
from malgwi.cli.demo import DEMO_AUDIO_DIRECTORY

RATE = 16_000
KOREAN_MODEL_PATH = Path(__file__).parent / "fixtures/format-1/phones.malgwi"
COMMANDS = ["yes", "no", "up", "down", "left", "right", "stop", "go"]


@pytest.fixture(scope="module")
def english_model():
    return malgwi.load()


@pytest.fixture(scope="module")
def recognizer(english_model):
    return malgwi.Recognizer(english_model, COMMANDS)


@pytest.fixture(scope="module")
def clean_commands(corpora, recognizer):
    """(text, samples) pairs of commands that are correctly accepted with confidence above 0.9."""
    utterances = [
        (recording.text, recording.read().samples) for recording in malgwi.read_data(corpora / "commands/dev.tsv")[::14]
    ]
    results = [recognizer.recognize(samples, RATE) for _, samples in utterances]
    accepted = [
        utterance
        for utterance, result in zip(utterances, results, strict=True)
        if result.text == utterance[0] and result.confidence > 0.9
    ]
    assert len(accepted) >= 20
    return accepted


def compute_accept_rate(recognizer, utterances, perturb=lambda samples: samples):
    return np.mean([recognizer.recognize(perturb(samples), RATE).text == text for text, samples in utterances])


def generate_white_noise(sample_count, standard_deviation):
    return np.random.default_rng(0).normal(0, standard_deviation, sample_count).astype(np.float32)


def prepend_click(samples):
    return np.concatenate(
        [
            generate_white_noise(RATE // 10, 1e-4),
            generate_white_noise(80, np.abs(samples).max()),
            generate_white_noise(RATE // 3, 1e-4),
            samples,
        ]
    )


def prepend_breath(samples):
    breath = np.hanning(RATE // 3) * generate_white_noise(RATE // 3, 0.03 * np.abs(samples).max())
    return np.concatenate([breath, generate_white_noise(RATE // 5, 1e-4), samples])


def attenuate_30_db(samples):
    return samples * 10 ** (-30 / 20)


def pad_with_silence(samples):
    return np.pad(samples, 2 * RATE)


@pytest.mark.parametrize("perturb", [prepend_click, prepend_breath, attenuate_30_db, pad_with_silence])
def test_perturbed_command_is_still_accepted(recognizer, clean_commands, perturb):
    assert compute_accept_rate(recognizer, clean_commands, perturb) >= 0.9


def test_partial_or_spliced_phrase_is_not_accepted(english_model, clean_commands):
    phrases, samples_by_word = ["go left", "stop right", "yes down"], dict(clean_commands)
    recognizer = malgwi.Recognizer(english_model, phrases)

    def recognize_words(*words):
        return recognizer.recognize(np.concatenate([samples_by_word[word] for word in words]), RATE)

    assert [get_top_hypothesis_text(recognize_words(*phrase.split())) for phrase in phrases] == phrases
    for words in [*zip(" ".join(phrases).split()), ("go", "right"), ("stop", "down"), ("yes", "left")]:
        assert get_top_hypothesis_text(result := recognize_words(*words)) in phrases
        assert result.decision != "accept", words


def test_accept_rate_of_small_intent_is_unaffected_by_ten_thousand_names(english_model, clean_commands):
    syllables = [onset + vowel for onset, vowel in product("bdgklmnrst", "aeiou")]
    names = " | ".join(
        f"{first_syllable}{second_syllable}{coda}"
        for first_syllable, second_syllable, coda in product(syllables, syllables, "nlsk")
    )
    small_rule = f"public <move> = ({' | '.join(COMMANDS)}) ({' | '.join(COMMANDS)});"
    pairs = [
        (f"{first_word} {second_word}", np.concatenate([first_samples, second_samples]))
        for (first_word, first_samples), (second_word, second_samples) in zip(
            clean_commands, clean_commands[::-1], strict=True
        )
    ]
    baseline_rate, rate_with_names = (
        compute_accept_rate(malgwi.Recognizer(english_model, malgwi.parse_grammar(small_rule + extra_rule)), pairs[:20])
        for extra_rule in ("", f"public <call> = call ({names}) {{name}};")
    )
    assert rate_with_names >= baseline_rate - 0.051 > 0.5


def find_ambiguous_truncation(en, samples, words):
    """Truncate "twelve" by bisection to where the best hypothesis becomes "two".

    Returns the most ambiguous result there.
    """
    reference, twelve = " ".join(word.word for word in words), next(word for word in words if word.word == "twelve")
    recognizer, end = malgwi.Recognizer(en, [reference, reference.replace("twelve", "two")]), round(twelve.end * RATE)
    lower_bound, upper_bound, results = round(twelve.start * RATE), end, []
    while upper_bound - lower_bound > RATE // 200:
        cut_index = (lower_bound + upper_bound) // 2
        results.append(result := recognizer.recognize(np.concatenate([samples[:cut_index], samples[end:]]), RATE))
        lower_bound, upper_bound = (
            (lower_bound, cut_index) if get_top_hypothesis_text(result) == reference else (cut_index, upper_bound)
        )
    return min(
        results[-3:],
        key=lambda candidate: (
            candidate.confidence - sum(alternative.confidence for alternative in candidate.alternatives[1:])
        ),
    )


def test_confusable_numbers_give_confirm_with_both_alternatives(corpora, english_model):
    order_recognizer = malgwi.Recognizer(english_model, corpora / "coffee/orders.jsgf")
    orders = [
        recording
        for recording in malgwi.read_data(corpora / "coffee/test.tsv")
        if "twelve" in recording.slots.get("size", "")
    ]
    decoded = [(recording.read().samples, order_recognizer.recognize(recording.audio)) for recording in orders[:8]]
    ambiguous_results = [
        find_ambiguous_truncation(english_model, samples, order_result.words)
        for samples, order_result in decoded
        if "twelve" in order_result.text
    ]
    assert len(ambiguous_results) >= 4
    assert all(len(result.alternatives) == 2 and result.decision != "accept" for result in ambiguous_results)
    assert np.mean([result.decision == "confirm" for result in ambiguous_results]) >= 0.5


@pytest.mark.parametrize(
    ("model_name", "words"),
    [
        ("en", ["PM2.5", "TV", "Wi-Fi", "Zbignieva", "$3.50"]),
        (KOREAN_MODEL_PATH, ["PM2.5", "3번", "TV", "Wi-Fi", "뷁쉥"]),
    ],
    ids=["English", "Korean"],
)
def test_unusual_word_is_pronounced_and_returned_as_written(model_name, words):
    model = malgwi.load(model_name)
    for word in words:
        grammar = malgwi.parse_grammar(f"public <a> = {word} {{it}};")
        result = malgwi.Recognizer(model, grammar, accept=0, phones=True).recognize(
            DEMO_AUDIO_DIRECTORY / "command.opus"
        )
        assert (result.text, result.slots, result.words[0].word) == (word, {"it": word}, word)
        assert len(result.phones) >= 4


def test_garbage_model_absorbs_sentence_inside_command(corpora, english_model, clean_commands):
    samples_by_word = dict(clean_commands)
    sentence_samples = malgwi.read_data(corpora / "coffee/test.tsv")[0].read().samples
    recognizer = malgwi.Recognizer(
        english_model, malgwi.parse_grammar("public <a> = (yes | left) <GARBAGE> {note} (stop | down);")
    )
    sentence_words = malgwi.Recognizer(english_model).recognize(sentence_samples, RATE).words
    start = len(samples_by_word["left"]) / RATE
    words = recognizer.recognize(
        np.concatenate([samples_by_word["left"], sentence_samples, samples_by_word["stop"]]), RATE
    ).words
    assert [word.word for word in words] == ["left", "<GARBAGE>", "stop"]
    assert words[0].end <= words[1].start <= start + sentence_words[0].end
    assert start + sentence_words[-1].start <= words[1].end <= words[2].start


@pytest.mark.parametrize(
    ("rate", "channels", "file_format", "subtype"),
    [(8_000, 1, "WAV", "ULAW"), (44_100, 2, "WAV", "FLOAT"), (48_000, 2, "WAV", "PCM_24"), (44_100, 2, "MP3", None)],
)
def test_audio_format_does_not_change_results(
    recognizer, clean_commands, tmp_path, rate, channels, file_format, subtype
):
    def recognize_converted(samples):
        converted = np.tile(soxr.resample(samples, RATE, rate)[:, None], channels)
        soundfile.write(tmp_path / "clip", converted, rate, subtype, format=file_format)
        return recognizer.recognize(tmp_path / "clip").text

    assert np.mean([recognize_converted(samples) == text for text, samples in clean_commands[:20]]) >= (
        0.8 if rate < RATE else 0.95
    )


def test_narrowband_audio_warns_on_wideband_model(corpora, caplog):
    model = malgwi.train(
        malgwi.read_data(DEMO_AUDIO_DIRECTORY / "train.tsv")[:13], recipe="words", features="lpcc", jobs=1
    )
    with caplog.at_level(logging.WARNING):
        # the warning is logged once for each sample rate
        malgwi.Recognizer(model).recognize(concatenate_digits(corpora, "one")[:-1], 7_999)
    assert "7999 samples a second" in caplog.text


def test_first_utterance_of_stream_is_as_accurate_as_later_ones(recognizer, clean_commands):
    def recognize_stream(samples):
        stream = recognizer.stream(RATE)
        return [get_top_hypothesis_text(result) for result in stream.feed(samples) + stream.finish()]

    texts, waveforms = zip(*clean_commands[:20], strict=True)
    first_correct_count = sum(recognize_stream(samples) == [text] for text, samples in clean_commands[:20])
    stream_hypotheses = recognize_stream(np.concatenate([np.pad(samples, (0, 2 * RATE)) for samples in waveforms]))
    assert first_correct_count >= sum(map(str.__eq__, stream_hypotheses, texts, strict=False)) >= 18


def test_timestamps_do_not_drift_after_a_day_with_fractional_frame_shift(corpora, digits_model):
    day_seconds = 86_400
    cycle_samples = soxr.resample(concatenate_digits(corpora, 1, "one", 10), 8_000, 22_050)[: 10 * 22_050]
    stream = malgwi.Recognizer(digits_model).stream(22_050, offset=day_seconds)
    starts = [result.words[0].start for _ in range(90) for result in stream.feed(cycle_samples)]
    assert np.subtract(starts, day_seconds + 10 * np.arange(90)) == pytest.approx(1, abs=0.1)
    assert starts[-1] - starts[1] == pytest.approx(880, abs=0.011)


def test_one_spoken_wake_word_gives_one_detection(corpora, english_model):
    recordings = malgwi.read_data(corpora / "wakewords/enroll.tsv")
    detection_lists = malgwi.Spotter(english_model, sorted({recording.text for recording in recordings})).spot_all(
        recordings, jobs=1
    )
    keyword_lists = [[detection.keyword for detection in detections] for detections in detection_lists]
    assert all(
        keywords in ([], [recording.text]) for keywords, recording in zip(keyword_lists, recordings, strict=True)
    )
    assert np.mean(list(map(len, keyword_lists))) > 0.5


def test_keyword_below_threshold_is_reported_as_near_miss(corpora, english_model):
    recordings = [
        recording for recording in malgwi.read_data(corpora / "wakewords/enroll.tsv") if recording.text == "computer"
    ]
    assert not any(malgwi.Spotter(english_model, ["computer"], threshold=1).spot_all(recordings, jobs=1))
    detection_lists = list(
        malgwi.Spotter(english_model, ["computer"], threshold=1, near_misses=True).spot_all(recordings, jobs=1)
    )
    assert np.mean(list(map(bool, detection_lists))) >= 0.7
    assert all(
        detection.near_miss and detection.confidence > 0 for detections in detection_lists for detection in detections
    )


def test_hour_with_transcript_deletion_and_insertion_aligns_in_bounded_memory(corpora, digits_model, tmp_path):
    """A six-digit sentence starts every 20 seconds."""
    spoken_sentences = np.random.default_rng(0).choice(DIGITS[:5], (180, 6)).tolist()
    spoken_sentences[60], clips = ["six", "nine"] * 3, {word: concatenate_digits(corpora, word, 0.1) for word in DIGITS}
    with soundfile.SoundFile(tmp_path / "hour.wav", "w", 8_000, 1) as file:
        for words in spoken_sentences:
            sentence = np.concatenate([clips[word] for word in words])
            file.write(np.concatenate([sentence, generate_white_noise(20 * 8_000 - len(sentence), 3e-4)]))
    transcript_sentences = [
        *spoken_sentences[:60],
        *spoken_sentences[61:120],
        ["seven", "eight"] * 3,
        *spoken_sentences[120:],
    ]
    aligner = malgwi.Aligner(digits_model)
    aligner.align(clips["one"], "one", 8_000)  # loads the kernels
    tracemalloc.start()
    alignment = aligner.align(tmp_path / "hour.wav", " ".join(word for words in transcript_sentences for word in words))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak_bytes < 40e6  # the samples alone are 115 MB
    sentence_indices = [(word.start + word.end) // 40 for word in alignment.words if word.spoken]
    assert sentence_indices == np.repeat([*range(60), *range(61, 180)], 6).tolist()
    untranscribed_span, unspoken_span = alignment.doubtful
    assert (untranscribed_span.word_count, untranscribed_span.start) == (0, pytest.approx(1200, abs=0.5))
    assert (unspoken_span.reason, unspoken_span.text) == ("not_spoken", " ".join(transcript_sentences[119]))
