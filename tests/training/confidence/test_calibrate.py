import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from speech import DIGITS

import malgwi
from malgwi.confidence.model import load_baseline
from malgwi.evaluation.detection import compute_calibration_error
from malgwi.training.confidence.fitting import fit_confidence

GRAMMAR_PHRASES = list(DIGITS[:5])


@pytest.fixture(scope="module")
def calibration_recordings(corpora):
    """Recordings outside the digit model's training set. Half of them are not in GRAMMAR_PHRASES."""
    return malgwi.read_data([corpora / "fsdd/train.tsv"])[4::9]


@pytest.fixture(scope="module")
def evaluation_recordings(corpora):
    return malgwi.read_data([corpora / "fsdd/test.tsv"])


def compute_outcomes(model, recordings):
    """Arrays of each result's confidence, correctness and acceptance."""
    results = list(malgwi.Recognizer(model, GRAMMAR_PHRASES).recognize_all(recordings, jobs=1))
    is_correct = [
        bool(result.alternatives) and result.alternatives[0].text == recording.text
        for result, recording in zip(results, recordings, strict=True)
    ]
    return (
        np.array([result.confidence for result in results]),
        np.array(is_correct),
        np.array([result.decision == "accept" for result in results]),
    )


def test_training_fits_confidence_and_info_reports_its_data(cli, digits_model_file):
    model_info = json.loads(cli("info", digits_model_file, "--format", "json").stdout)
    assert "recordings of held-out speakers" in model_info["confidence"]


def test_fitting_confidence_does_not_change_the_acoustic_model(corpora):
    recordings = malgwi.read_data([corpora / "fsdd/train.tsv"])[::20]
    with_confidence_model, without_confidence_model = (
        malgwi.train(recordings, iterations=4, settings={"confidence": enabled}, jobs=1) for enabled in (True, False)
    )
    assert with_confidence_model.confidence_model.command_classifiers
    assert without_confidence_model.confidence_model == load_baseline("words")
    assert np.array_equal(
        with_confidence_model.acoustic.emissions.means, without_confidence_model.acoustic.emissions.means
    )


def test_too_little_data_keeps_builtin_confidence_and_logs_it(evaluation_recordings, caplog):
    with caplog.at_level(logging.INFO, "malgwi"):
        model = malgwi.train(evaluation_recordings[::10], iterations=3, jobs=1)
    assert "too little data" in caplog.text
    assert model.confidence_model.fitted_on.startswith("built in")


def test_fitted_confidence_survives_save_and_load(
    digits_model, calibration_recordings, evaluation_recordings, tmp_path
):
    fitted = fit_confidence(
        replace(digits_model, confidence_model=load_baseline("words")),
        calibration_recordings[::2],
        about="other takes",
        jobs=1,
    )
    fitted.save(tmp_path / "model")
    confidence, is_correct, accepted = compute_outcomes(malgwi.load(tmp_path / "model"), evaluation_recordings[::3])
    assert fitted.confidence_model.fitted_on.startswith("fitted on other takes")
    assert np.array_equal(confidence, compute_outcomes(fitted, evaluation_recordings[::3])[0])
    assert accepted[is_correct].mean() > 0.85
    assert accepted[~is_correct].mean() < 0.1


def test_calibration_corrects_an_overconfident_model(digits_model, calibration_recordings, evaluation_recordings):
    overconfident = replace(digits_model, confidence_model=replace(load_baseline("words"), bias=8.0))
    calibrated = malgwi.calibrate(overconfident, calibration_recordings, grammar=GRAMMAR_PHRASES, jobs=1)
    error_before, error_after = (
        compute_calibration_error(*compute_outcomes(model, evaluation_recordings)[:2])
        for model in (overconfident, calibrated)
    )
    assert error_before > 0.2
    assert error_after < 0.06


def test_requested_false_accept_rate_holds_on_new_recordings(
    digits_model, calibration_recordings, evaluation_recordings
):
    calibrated = malgwi.calibrate(
        digits_model, calibration_recordings, grammar=GRAMMAR_PHRASES, false_accepts=0.01, jobs=1
    )
    _, is_correct, accepted = compute_outcomes(calibrated, evaluation_recordings)
    assert (
        malgwi.Recognizer(calibrated).thresholds
        == calibrated.confidence_model.thresholds
        != load_baseline("words").thresholds
    )
    assert accepted[~is_correct].mean() <= 0.03
    assert accepted[is_correct].mean() > 0.8


def test_calibration_without_negatives_still_rejects_out_of_grammar_speech(
    digits_model, calibration_recordings, evaluation_recordings
):
    calibrated = malgwi.calibrate(
        digits_model,
        [recording for recording in calibration_recordings if recording.text in GRAMMAR_PHRASES],
        grammar=GRAMMAR_PHRASES,
        jobs=1,
    )
    _, is_correct, accepted = compute_outcomes(calibrated, evaluation_recordings)
    assert accepted[~is_correct].mean() < 0.1


def test_sentence_calibration_does_not_change_command_classifiers(corpora, an4_model):
    calibrated = malgwi.calibrate(an4_model, malgwi.read_data([corpora / "an4/test.tsv"])[::5], jobs=1).confidence_model
    assert calibrated.command_classifiers is an4_model.confidence_model.command_classifiers
    assert not np.array_equal(
        calibrated.sentence_classifiers.word_classifier.weights,
        an4_model.confidence_model.sentence_classifiers.word_classifier.weights,
    )


@pytest.mark.parametrize(
    ("count", "text", "rate", "message"),
    [
        (5, ..., None, "at least 20 recordings"),
        (40, None, None, "needs the text or the slots"),
        (40, "", None, "No result is right"),
        (60, ..., 0.001, "999 recordings"),
        (60, ..., 5, "between 0 and 1"),
    ],
)
def test_invalid_calibration_input_raises_error(digits_model, calibration_recordings, count, text, rate, message):
    recordings = [
        recording if text is ... else replace(recording, text=text) for recording in calibration_recordings[:count]
    ]
    with pytest.raises(malgwi.MalgwiError, match=message):
        malgwi.calibrate(digits_model, recordings, grammar=GRAMMAR_PHRASES, false_accepts=rate, jobs=1)


def test_cli_reports_missing_file_and_stores_the_threshold(cli, digits_model_file, calibration_recordings, tmp_path):
    rows = [
        f"{recording.audio}\t{recording.text if recording.text in GRAMMAR_PHRASES else ''}"
        for recording in calibration_recordings[::3]
    ]
    (tmp_path / "traffic.tsv").write_text("\n".join(["path\ttext", *rows, "lost.wav\tone"]))
    (tmp_path / "phrases.txt").write_text("\n".join(GRAMMAR_PHRASES))
    options = "--grammar", tmp_path / "phrases.txt", "--false-accepts", 0.05, "--jobs", 1
    result = cli("calibrate", "-m", digits_model_file, tmp_path / "traffic.tsv", "-o", tmp_path / "new", *options)
    assert result.exit_code == 1
    assert "lost.wav does not exist" in result.stderr
    assert "for 5% false accepts" in cli("info", tmp_path / "new").stdout
