import pickle

import numpy as np
import pytest
import soxr

import malgwi
from malgwi.audio.io import read_audio
from malgwi.core.errors import AudioError, UsageError
from malgwi.recognition.segmentation import HOP, find_segment_end
from malgwi.text.edit_distance import normalize_words

TINY = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def transcriber():
    return malgwi.Transcriber(TINY)


@pytest.fixture(scope="module")
def yes_samples(corpora):
    recordings = malgwi.read_data([corpora / "commands/dev.tsv"])
    return next(recording for recording in recordings if recording.text == "yes").read().samples


@pytest.fixture(scope="module")
def greeting(corpora):
    return read_audio(corpora / "pansori/audio/p04/0000.opus")


def test_korean_is_detected_at_any_rate_and_gain(transcriber, greeting):
    [segment] = transcriber.transcribe(soxr.resample(greeting.samples, 16000, 44100) / 30, 44100).segments
    assert (normalize_words(segment.text), segment.language) == (("반갑습니다",), "ko")


def test_long_recording_is_cut_at_pauses(transcriber, yes_samples, greeting):
    samples = np.zeros(45 * 16000, np.float32)
    samples[3 * 16000 :][: len(yes_samples)] = yes_samples
    samples[40 * 16000 :][: len(greeting.samples)] = greeting.samples
    segments = pickle.loads(pickle.dumps(transcriber)).transcribe(samples, 16000).segments
    assert [normalize_words(segment.text) for segment in segments] == [("yes",), ("반갑습니다",)]
    assert [time for segment in segments for time in (segment.start, segment.end)] == pytest.approx(
        [3, 4, 40, 41], abs=0.5
    )


def test_speech_after_an_early_end_of_text_is_transcribed(corpora):
    """In one window, whisper-base transcribes only the first of these three speakers."""
    paths = (
        "commands/audio/go/026290a7_0.opus",
        "librispeech/audio/1462/1462-170138-0001.opus",
        "commands/audio/stop/099d52ad_3.opus",
    )
    clips = [read_audio(corpora / path).samples for path in paths]
    samples = np.concatenate([clip / np.abs(clip).max() / 2 for clip in clips])
    assert "a delightful part" in malgwi.Transcriber("en-accurate").transcribe(samples, 16000).text


@pytest.mark.parametrize("sample_count", [0, 10, 32000])
def test_silence_has_no_text(transcriber, sample_count):
    assert transcriber.transcribe(np.zeros(sample_count, np.float32), 16000).to_json() == {"text": "", "segments": []}


def test_noise_has_no_text(transcriber, corpora):
    recordings = malgwi.read_data([corpora / "esc/train.tsv"])[::67]
    assert [transcript.text for transcript in transcriber.transcribe_all(recordings, 1)] == [""] * 6


def test_spoken_hypothesis_has_the_best_score(transcriber, yes_samples):
    scores = transcriber.score_hypotheses(yes_samples, ["No.", "Yes.", "Yes, please.", "", "<|endoftext|>"], 16000)
    assert np.argmax(scores) == 1
    with pytest.raises(AudioError, match="window is 30 s"):
        transcriber.score_hypotheses(np.zeros(31 * 8000), ["a"], 8000)
    with pytest.raises(UsageError, match="limit is 444"):
        transcriber.score_hypotheses(yes_samples, ["a " * 445], 16000)


@pytest.mark.parametrize(
    ("pauses", "target_frames", "expected"),
    [
        ([], 2800, 2004),  # no pause: the lowest energy
        ([(500, 520), (2500, 2520)], 2800, 2510),
        ([(500, 520), (2500, 2520)], 700, 510),
        ([(900, 920), (2500, 2520)], 700, 910),
        ([(100, 400), (2500, 2600)], 2800, 130),
    ],
)
def test_segment_end(pauses, target_frames, expected):
    is_speech, samples = np.ones(4000, np.bool_), np.ones(4000 * HOP, np.float32)
    samples[2000 * HOP : 2009 * HOP] = 0
    for start, stop in pauses:
        is_speech[start:stop] = False
    assert find_segment_end(is_speech, target_frames, samples) == expected
