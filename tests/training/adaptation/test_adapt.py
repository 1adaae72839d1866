"""Adaptation to a new speaker from two recordings of each digit."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, sosfilt
from speech import DIGITS, RATE, compute_top1_accuracy

import malgwi
from malgwi.core.errors import DataError, UsageError

SPEAKER = "nicolas"
NO_CHECK = {"check": False}


@pytest.fixture(scope="module")
def digits(corpora):
    return malgwi.read_data([corpora / "fsdd/train.tsv"])


@pytest.fixture(scope="module")
def models(digits):
    training_recordings = [
        recording for recording in digits[::9] if recording.speaker in ("george", "jackson", "lucas")
    ]
    recipes = ("words", "semicontinuous")
    return {
        recipe: malgwi.train(training_recordings, recipe=recipe, settings={"copies": 1}, jobs=1) for recipe in recipes
    }


@pytest.fixture(scope="module")
def adaptation_recordings(digits):
    return [recording for index, recording in enumerate(digits) if recording.speaker == SPEAKER and index % 45 < 2]


@pytest.fixture(scope="module")
def held_out_recordings(digits):
    return [
        recording for index, recording in enumerate(digits) if recording.speaker == SPEAKER and 2 <= index % 45 < 10
    ]


def compute_error_rate(model, recordings, grammar=None):
    recognizer = malgwi.Recognizer(model, grammar)
    return 1 - compute_top1_accuracy([recognizer.recognize(recording.read()) for recording in recordings], recordings)


def write_manifest(directory, recordings):
    (directory / "takes.tsv").write_text(
        "path\ttext\n" + "".join(f"{recording.audio}\t{recording.text}\n" for recording in recordings)
    )
    return directory / "takes.tsv"


@pytest.mark.parametrize("recipe", ["words", "semicontinuous"])
@pytest.mark.parametrize(("method", "max_error_ratio"), [("auto", 0.35), ("fcm", 0.6), ("map", 0.6), ("fmllr", 0.9)])
def test_adaptation_reduces_held_out_errors(
    models, adaptation_recordings, held_out_recordings, recipe, method, max_error_ratio
):
    baseline_error = compute_error_rate(models[recipe], held_out_recordings)
    assert baseline_error > 0.15
    assert (
        compute_error_rate(
            malgwi.adapt(models[recipe], adaptation_recordings, method=method, settings=NO_CHECK), held_out_recordings
        )
        <= max_error_ratio * baseline_error
    )


def test_published_fcm_update_reduces_semicontinuous_errors(models, adaptation_recordings, held_out_recordings):
    published = NO_CHECK | {
        "guided": False,
        "keep": 0,
        "spread": False,
        "prior": 0,
        "variance_prior": 0,
        "weight_prior": 0,
    }
    model = models["semicontinuous"]
    assert compute_error_rate(
        malgwi.adapt(model, adaptation_recordings, method="fcm", settings=published), held_out_recordings
    ) < 0.7 * compute_error_rate(model, held_out_recordings)


@pytest.mark.parametrize("recipe", ["words", "semicontinuous"])
def test_fcm_preserves_accuracy_on_training_speakers(models, adaptation_recordings, digits, recipe):
    training_speaker_recordings = [
        recording for recording in digits[4::9] if recording.speaker in ("george", "jackson", "lucas")
    ]
    adapted = malgwi.adapt(models[recipe], adaptation_recordings, method="fcm", settings=NO_CHECK)
    assert (
        compute_error_rate(adapted, training_speaker_recordings)
        <= compute_error_rate(models[recipe], training_speaker_recordings) + 0.02
    )


def test_fcm_doubles_the_gaussians_only_once(models, adaptation_recordings):
    once = malgwi.adapt(models["words"], adaptation_recordings, method="fcm", settings=NO_CHECK)
    twice = malgwi.adapt(once, adaptation_recordings, method="fcm", settings=NO_CHECK)
    assert twice.about["gaussians"] == len(twice.acoustic.emissions.weights) == 2 * models["words"].about["gaussians"]


def test_adaptation_to_a_lowpass_channel_generalizes_to_unrecorded_words(
    models, adaptation_recordings, held_out_recordings, tmp_path
):
    def apply_lowpass(recording):
        path = tmp_path / f"{Path(recording.audio).stem}.wav"
        soundfile.write(path, sosfilt(butter(3, 700, fs=RATE, output="sos"), recording.read().samples), RATE, "FLOAT")
        return replace(recording, audio=str(path))

    model, baseline_error, adapted_error = models["words"], 0, 0
    for recorded_words in (DIGITS[::2], DIGITS[1::2]):
        adapted = malgwi.adapt(
            model,
            [apply_lowpass(recording) for recording in adaptation_recordings if recording.text in recorded_words],
            settings=NO_CHECK,
        )
        unrecorded = [
            apply_lowpass(recording) for recording in held_out_recordings if recording.text not in recorded_words
        ]
        baseline_error = baseline_error + compute_error_rate(model, unrecorded)
        adapted_error = adapted_error + compute_error_rate(adapted, unrecorded)
    assert adapted_error < 0.8 * baseline_error


def test_handicap_reduces_errors_on_unrecorded_words(models, adaptation_recordings, held_out_recordings):
    def compute_unrecorded_error_rate(recorded_words, **settings):
        subset = [recording for recording in adaptation_recordings if recording.text in recorded_words]
        adapted = malgwi.adapt(models["words"], subset, settings=NO_CHECK | settings)
        return compute_error_rate(
            adapted, [recording for recording in held_out_recordings if recording.text not in recorded_words]
        )

    halves = DIGITS[::2], DIGITS[1::2]
    assert sum(map(compute_unrecorded_error_rate, halves)) < sum(
        compute_unrecorded_error_rate(recorded_words, handicap=0) for recorded_words in halves
    )


def test_silence_model_adapts_to_noise_in_pauses(models, adaptation_recordings, held_out_recordings, tmp_path):
    def add_narrowband_noise(recording):
        samples, path = np.pad(recording.read().samples, RATE // 2), tmp_path / f"{Path(recording.audio).stem}.wav"
        white_noise = np.random.default_rng(len(samples)).normal(0, np.abs(samples).max() / 8, len(samples))
        soundfile.write(
            path, samples + sosfilt(butter(2, (900, 1100), "band", fs=RATE, output="sos"), white_noise), RATE
        )
        return replace(recording, audio=str(path))

    def compute_silence_fraction(model):
        pauses = [model.front_end.compute_features(recording.read()).frames[20:40] for recording in noisy_recordings]
        return np.mean(model.acoustic.emissions.score_frames(np.concatenate(pauses)).argmax(axis=1) == 0)

    noisy_recordings = [add_narrowband_noise(recording) for recording in held_out_recordings[::4]]
    adapted = malgwi.adapt(
        models["words"], [add_narrowband_noise(recording) for recording in adaptation_recordings], settings=NO_CHECK
    )
    assert compute_silence_fraction(models["words"]) < 0.5
    assert compute_silence_fraction(adapted) > 0.9
    assert compute_error_rate(adapted, noisy_recordings) < 0.5 * compute_error_rate(models["words"], noisy_recordings)


@pytest.mark.parametrize("recipe", ["words", "semicontinuous"])
def test_adaptation_tolerates_digital_silence_padding(
    models, adaptation_recordings, held_out_recordings, recipe, tmp_path
):
    padded = [
        replace(recording, audio=str(tmp_path / f"{index}.wav"))
        for index, recording in enumerate(adaptation_recordings)
    ]
    for original, copy in zip(adaptation_recordings, padded, strict=True):
        soundfile.write(copy.audio, np.pad(original.read().samples, 2 * RATE), RATE)
    assert compute_error_rate(
        malgwi.adapt(models[recipe], padded, settings=NO_CHECK), held_out_recordings
    ) < 0.4 * compute_error_rate(models[recipe], held_out_recordings)


def test_fmllr_inverts_a_known_feature_distortion(models, digits):
    model = models["words"]
    training_speaker_recordings = [
        recording for recording in digits[::9] if recording.speaker in ("george", "jackson", "lucas")
    ]
    projection = model.front_end.projection
    mixing = np.eye(projection.shape[1]) + np.random.default_rng(0).normal(0, 0.03, (projection.shape[1],) * 2)
    distorted = replace(model, front_end=replace(model.front_end, projection=np.float32(projection @ mixing)))
    settings = NO_CHECK | {"transform_prior": 1, "iterations": 4}
    adapted_models = (
        malgwi.adapt(variant, training_speaker_recordings, method="fmllr", settings=settings)
        for variant in (model, distorted)
    )
    expected, actual = (
        variant.front_end.compute_features(training_speaker_recordings[0].read()).frames for variant in adapted_models
    )
    distortion = (
        distorted.front_end.compute_features(training_speaker_recordings[0].read()).frames
        - model.front_end.compute_features(training_speaker_recordings[0].read()).frames
    )
    assert np.abs(actual - expected).mean() < 0.4 * np.abs(distortion).mean()


@pytest.mark.parametrize("method", ["auto", "fcm", "map", "fmllr"])
def test_adaptation_reduces_errors_of_a_sat_model(an4_model, adaptation_recordings, held_out_recordings, method):
    assert an4_model.adapted_emissions is not None
    adapted = malgwi.adapt(an4_model, adaptation_recordings, method=method, settings=NO_CHECK)
    assert compute_error_rate(adapted, held_out_recordings, DIGITS) < compute_error_rate(
        an4_model, held_out_recordings, DIGITS
    )


def test_sentence_accuracy_is_measured_per_word(an4_model, corpora, tmp_path):
    recordings = malgwi.read_data([corpora / "an4/test.tsv"])
    speaker_recordings = [recording for recording in recordings if recording.speaker == recordings[0].speaker]
    adapted = malgwi.adapt(an4_model, speaker_recordings)
    assert 0.5 < adapted.about["accuracy_before"] <= adapted.about["accuracy_after"]
    assert not adapted.skipped
    adapted.save(tmp_path / "adapted")
    assert malgwi.load(tmp_path / "adapted").about == adapted.about


def test_accuracy_after_is_cross_validated(models, adaptation_recordings):
    model = models["words"]
    halves = (sorted(adaptation_recordings[::2], key=lambda recording: recording.text)[first::2] for first in (0, 1))
    held_out_errors = [
        compute_error_rate(malgwi.adapt(model, train_half, method="map"), test_half)
        for train_half, test_half in permutations(halves)
    ]
    adapted = malgwi.adapt(model, adaptation_recordings[::2], method="map")
    assert adapted.about["accuracy_after"] == pytest.approx(1 - np.mean(held_out_errors))
    assert compute_error_rate(adapted, adaptation_recordings[::2]) < np.mean(held_out_errors)


def test_mislabeled_recording_is_reported_and_excluded(models, adaptation_recordings):
    mislabeled = replace(adaptation_recordings[0], text="seven")
    adapted = malgwi.adapt(models["words"], [mislabeled, *adaptation_recordings[1:]])
    (message,) = map(str, adapted.skipped)
    assert mislabeled.path in message
    assert "sounds like 'zero', and its text is 'seven'" in message
    expected = malgwi.adapt(models["words"], adaptation_recordings[1:])
    assert adapted.acoustic.emissions.means == pytest.approx(expected.acoustic.emissions.means, abs=1e-3)


def test_one_recording_is_enough_but_gives_no_accuracy(models, adaptation_recordings):
    adapted = malgwi.adapt(models["words"], adaptation_recordings[:1])
    assert adapted.about["adapted"] == "by noise + spreading + handicap on 1 recording"
    assert "accuracy_after" not in adapted.about


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("one", {"method": "mllr"}, UsageError, "no method 'mllr'"),
        ("one", {"settings": {"m": 2}}, UsageError, "It has: .*fuzziness"),
        ("eleven", {}, DataError, "No recording has a text that this model knows"),
        (None, {}, DataError, "needs the text"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(models, adaptation_recordings, text, options, error, message):
    with pytest.raises(error, match=message):
        malgwi.adapt(models["words"], [replace(adaptation_recordings[0], text=text)], **options)


def test_the_command_writes_a_new_model_that_can_be_adapted_again(
    models, adaptation_recordings, held_out_recordings, cli, tmp_path
):
    old, new, newer = (tmp_path / name for name in ("old", "new", "newer"))
    models["words"].save(old)
    original_bytes, data = old.read_bytes(), write_manifest(tmp_path, adaptation_recordings)
    result = cli("adapt", "-m", old, data, "-o", new, "--jobs", 2)
    assert (result.exit_code, old.read_bytes()) == (0, original_bytes)
    assert f"{1 - compute_error_rate(models['words'], adaptation_recordings):.1%} before" in result.stdout
    assert compute_error_rate(malgwi.load(new), held_out_recordings) < 0.5 * compute_error_rate(
        models["words"], held_out_recordings
    )

    assert cli("adapt", "-m", new, data, "-o", newer, "--method", "fcm", "--set", "fuzziness=1.3").exit_code == 0
    assert (
        "by noise + spreading + fmllr + map on 20 recordings, then by fcm on 20 recordings" in cli("info", newer).stdout
    )

    overwrite_result = cli("adapt", "-m", old, data, "-o", old)
    assert (overwrite_result.exit_code, old.read_bytes()) == (2, original_bytes)


def test_command_reports_and_skips_unknown_words_and_silent_recordings(models, adaptation_recordings, cli, tmp_path):
    models["words"].save(tmp_path / "old")
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    bad = [
        replace(adaptation_recordings[0], text="eleven"),
        replace(adaptation_recordings[1], audio=str(tmp_path / "silent.wav")),
    ]
    result = cli(
        "adapt",
        "-m",
        tmp_path / "old",
        write_manifest(tmp_path, [*bad, *adaptation_recordings[2:]]),
        "-o",
        tmp_path / "new",
    )
    assert result.exit_code == 1
    assert "line 2" in next(line for line in result.stderr.splitlines() if "not trained on eleven" in line)
    assert "silent.wav holds no speech" in result.stderr
    assert "on 18 recordings" in malgwi.load(tmp_path / "new").about["adapted"]
