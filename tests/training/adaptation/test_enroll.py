from dataclasses import replace

import numpy as np
import pytest
import soundfile

import malgwi
from malgwi.core.errors import DataError, UsageError


@pytest.fixture(scope="module")
def english():
    return malgwi.load("en")


@pytest.fixture(scope="module")
def keyword_recordings(corpora):
    recordings = malgwi.read_data([corpora / "wakewords/enroll.tsv"])
    return {
        text: [recording for recording in recordings if recording.text == text] for text in ("computer", "smart mirror")
    }


def relabel_recordings(recordings, text):
    return [replace(recording, text=text) for recording in recordings]


def count_detections(model, keyword, recordings):
    return [len(detections) for detections in malgwi.Spotter(model, [keyword]).spot_all(recordings)]


@pytest.mark.parametrize("name", ["거울아 거울아", "xq"])
def test_keyword_with_unrelated_text_is_enrolled_and_saved(english, keyword_recordings, tmp_path, name):
    malgwi.enroll(english, relabel_recordings(keyword_recordings["smart mirror"][:4], name)).save(tmp_path / "m.malgwi")
    model = malgwi.load(tmp_path / "m.malgwi")
    assert count_detections(model, name, keyword_recordings["smart mirror"][4:]).count(1) >= 4
    assert not any(count_detections(model, name, keyword_recordings["computer"][:5]))


def test_existing_pronunciation_is_retained(english, keyword_recordings):
    model = malgwi.enroll(english, relabel_recordings(keyword_recordings["smart mirror"][:3], "Computer"))
    assert (
        sum(count_detections(model, "computer", keyword_recordings["computer"]))
        >= sum(count_detections(english, "computer", keyword_recordings["computer"]))
        > 0
    )
    assert any(count_detections(model, "computer", keyword_recordings["smart mirror"][3:]))


def test_one_recording_suffices_and_unusable_ones_are_reported(english, keyword_recordings, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(16_000), 16_000)
    bad = [malgwi.Recording(name, str(tmp_path / name), "xq") for name in ("silent.wav", "missing.wav")]
    model = malgwi.enroll(english, [*bad, *relabel_recordings(keyword_recordings["computer"][:1], "xq")])
    assert ["silent.wav" in str(model.skipped[0]), "missing.wav" in str(model.skipped[1])] == [True, True]
    assert count_detections(model, "xq", keyword_recordings["computer"][:1]) == [1]
    with pytest.raises(DataError, match="No recording of 'xq'"):
        malgwi.enroll(english, bad)


def test_whole_word_model_rejects_enrollment(digits_model, keyword_recordings):
    with pytest.raises(UsageError, match="Train it"):
        malgwi.enroll(digits_model, keyword_recordings["computer"])
