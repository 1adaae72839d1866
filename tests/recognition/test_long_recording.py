import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import malgwi
from malgwi.audio.io import read_audio
from malgwi.recognition import long_recording

RAIN = Path(__file__).parents[2] / "examples/rain.wav"
RAIN_TEXT = "i wonder whether it will rain tomorrow"


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(long_recording, "MAX_WHOLE_DURATION", 5.0)


def write_repetitions(path, count, period_seconds):
    """The sentence starts 2 s into each of `count` periods."""
    audio = read_audio(RAIN)
    period = np.pad(audio.samples, (2 * audio.rate, (period_seconds - 2) * audio.rate - len(audio.samples)))
    soundfile.write(path, np.tile(period, count), audio.rate)
    return path


def test_single_command_in_a_long_file_is_accepted(short_limit, tmp_path):
    recognizer = malgwi.Recognizer("en", [RAIN_TEXT, "stop"])
    result, expected = recognizer.recognize(write_repetitions(tmp_path / "a.wav", 1, 35)), recognizer.recognize(RAIN)
    assert (result.decision, result.text, result.start) == ("accept", RAIN_TEXT, None)
    assert [word.end for word in result.words] == pytest.approx([word.end + 2 for word in expected.words], abs=0.1)


def test_concatenation_outside_the_grammar_is_rejected(short_limit, tmp_path, caplog):
    result = malgwi.Recognizer("en", [RAIN_TEXT, "stop"]).recognize(write_repetitions(tmp_path / "a.wav", 2, 8))
    assert (result.decision, result.text, result.confidence) == ("reject", "", 0)
    assert "a.wav has 2 utterances. Use --segment" in caplog.text


@pytest.mark.parametrize("search_space", ["grammar", "lm"])
def test_utterances_are_concatenated(short_limit, tmp_path, search_space):
    grammar_path = tmp_path / "loop.jsgf"
    grammar_path.write_text(f"#JSGF V1.0; grammar loop; public <ask> = ({RAIN_TEXT})+;")
    options = {"grammar": grammar_path} if search_space == "grammar" else {"lm": [RAIN_TEXT, "it will snow"]}
    result = malgwi.Recognizer("en", phones=True, **options).recognize(write_repetitions(tmp_path / "a.wav", 2, 8))
    assert result.text == f"{RAIN_TEXT} {RAIN_TEXT}"
    assert result.intent == ("ask" if search_space == "grammar" else None)
    assert [word.start // 8 for word in result.words] == [0] * 7 + [1] * 7
    assert result.phones[-1].end == pytest.approx(result.words[-1].end, abs=0.05)


def test_memory_does_not_grow_with_the_file(short_limit, digits_model, tmp_path):
    recognizer, peaks = malgwi.Recognizer(digits_model), []
    recognizer.recognize(RAIN)  # loads the kernels
    for minutes in (2, 8):
        path = write_repetitions(tmp_path / f"{minutes}.wav", minutes, 60)
        tracemalloc.start()
        list(recognizer.recognize_all([path], jobs=1))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    one_minute = 60 * read_audio(RAIN).rate * 4  # bytes
    assert peaks[1] - peaks[0] < one_minute


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_file_under_the_limit_has_the_samples_of_a_whole_read(tmp_path, suffix):
    path = str(write_repetitions(tmp_path / f"a.{suffix}", 4, 9))
    audio = long_recording.read_head(long_recording.iter_chunks(malgwi.Recording(path, path)))
    np.testing.assert_allclose(audio.samples, read_audio(path).samples, atol=1e-6)
