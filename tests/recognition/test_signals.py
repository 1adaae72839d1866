"""Robustness to recording conditions and audio formats."""

import av
import numpy as np
import pytest
import soundfile
from speech import RATE, compute_top1_accuracy, concatenate_digits, get_top_hypothesis_text, resample_with_soxr

import malgwi
from malgwi.audio.io import read_audio

SENTENCE, SENTENCE_FILE = "erase c q q f seven", "an4/audio/fcaw/an407-fcaw-b.opus"


@pytest.fixture(scope="module")
def digits(digits_model):
    return malgwi.Recognizer(digits_model)


@pytest.fixture(scope="module")
def sentences(an4_model):
    return malgwi.Recognizer(an4_model)


@pytest.fixture(scope="module")
def digit_clips(corpora):
    recordings = malgwi.read_data([corpora / "fsdd/test.tsv"])[::5]
    return recordings, [recording.read().samples for recording in recordings]


def generate_noise(sample_count, std):
    return np.random.default_rng(0).normal(0, std, sample_count).astype(np.float32)


def pad_with_noise(samples):
    return np.pad(samples, 3 * RATE) + generate_noise(len(samples) + 6 * RATE, 2e-3 * np.abs(samples).max())


def prepend_click(samples):
    padded = np.pad(samples, (RATE // 2, 0))
    padded[800:840] = generate_noise(40, np.abs(samples).max())
    return padded


def prepend_breath(samples):
    breath = np.hanning(RATE // 3) * generate_noise(RATE // 3, 0.03 * np.abs(samples).max())
    return np.concatenate([breath, np.zeros(RATE // 5), samples])


PERTURBATIONS = {
    "30 dB quieter": lambda samples: samples * 10 ** (-30 / 20),
    "seconds of digital silence around": lambda samples: np.pad(samples, 3 * RATE),
    "seconds of a quiet room around": pad_with_noise,
    "an offset": lambda samples: samples + 0.1,
    "one silent channel": lambda samples: np.column_stack([0 * samples, samples]),
    "a click before": prepend_click,
    "a breath before": prepend_breath,
}


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_digit_accuracy_is_robust_to_perturbation(perturbation, digits, digit_clips):
    recordings, waveforms = digit_clips
    baseline_accuracy = compute_top1_accuracy([digits.recognize(waveform, RATE) for waveform in waveforms], recordings)
    perturbed_accuracy = compute_top1_accuracy(
        [digits.recognize(PERTURBATIONS[perturbation](waveform), RATE) for waveform in waveforms], recordings
    )
    assert perturbed_accuracy >= baseline_accuracy - 0.051


def test_tightly_trimmed_word_is_nearly_always_detected_as_speech(corpora, digits):
    recordings = [
        recording for recording in malgwi.read_data([corpora / "fsdd/train.tsv"]) if recording.speaker == "nicolas"
    ]
    results = digits.recognize_all(recordings, jobs=1)
    assert np.mean([result.reason == "no_speech" for result in results]) < 0.01


def test_leading_silence_only_shifts_word_times(corpora, digits):
    early, late = (
        digits.recognize(concatenate_digits(corpora, pause, "six", 0.5), RATE).words[0] for pause in (0.5, 4.5)
    )
    assert (late.start - 4, late.end - 4) == pytest.approx((early.start, early.end), abs=0.08)


@pytest.mark.parametrize(
    ("rate", "channels", "file_format", "subtype"),
    [
        (16_000, 1, "WAV", "PCM_16"),
        (22_050, 1, "FLAC", "PCM_16"),
        (44_100, 2, "WAV", "FLOAT"),
        (44_100, 2, "MP3", "MPEG_LAYER_III"),
        (48_000, 2, "WAV", "PCM_24"),
        (48_000, 1, "OGG", "VORBIS"),
    ],
)
def test_a_sentence_is_the_same_in_any_format(corpora, sentences, tmp_path, rate, channels, file_format, subtype):
    samples = np.tile(resample_with_soxr(read_audio(corpora / SENTENCE_FILE), rate)[:, None], channels)
    soundfile.write(tmp_path / "clip", samples, rate, subtype, format=file_format)
    assert get_top_hypothesis_text(sentences.recognize(tmp_path / "clip")) == SENTENCE


@pytest.mark.parametrize(("file_format", "codec"), [("ipod", "aac"), ("webm", "libopus")])
def test_a_sentence_is_the_same_in_aac_and_webm(corpora, sentences, tmp_path, file_format, codec):
    frame = av.AudioFrame.from_ndarray(
        resample_with_soxr(read_audio(corpora / SENTENCE_FILE), 48_000)[None], "fltp", "mono"
    )
    frame.rate, frame.pts = 48_000, 0
    with av.open(tmp_path / "clip", "w", format=file_format) as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))
    assert get_top_hypothesis_text(sentences.recognize(tmp_path / "clip")) == SENTENCE


def test_wideband_model_recognizes_telephone_audio(corpora, sentences, tmp_path):
    narrowband = []
    for index, recording in enumerate(malgwi.read_data([corpora / "an4/test.tsv"])[::4]):
        soundfile.write(path := tmp_path / f"{index}.wav", resample_with_soxr(recording.read(), 8_000), 8_000, "ULAW")
        narrowband.append(malgwi.Recording(str(path), str(path), recording.text))
    assert malgwi.evaluate(sentences, narrowband, jobs=1).overall.words.rate < 0.25


def test_recognizer_keeps_no_state_between_calls(corpora, an4_model):
    recognizer = malgwi.Recognizer(an4_model)
    first = recognizer.recognize(corpora / SENTENCE_FILE)
    recognizer.recognize(corpora / "an4/audio/fash/an251-fash-b.opus")
    assert recognizer.recognize(corpora / SENTENCE_FILE) == first


def test_an_array_without_its_rate_is_an_error(digits):
    with pytest.raises(malgwi.MalgwiError, match="sample_rate"):
        digits.recognize(generate_noise(RATE, 0.1))


@pytest.mark.parametrize("sample_count", [0, 1, 500, 16_000])
@pytest.mark.parametrize("recognizer", ["digits", "sentences"])
def test_digital_silence_of_any_length_is_no_speech(request, recognizer, sample_count):
    result = request.getfixturevalue(recognizer).recognize(np.zeros(sample_count, np.float32), 16_000)
    assert (result.decision, result.reason, result.words, result.alternatives) == ("reject", "no_speech", (), ())


def test_tiny_files_with_unusual_headers_are_rejected_and_not_errors(corpora, digits):
    results = digits.recognize_all(sorted((corpora / "wav-formats").glob("*wave*.wav")), jobs=1)
    assert {result.reason for result in results} == {"no_speech"}
