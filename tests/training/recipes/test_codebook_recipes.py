"""The recipes `discrete`, `similarity` and `semicontinuous`, on real digits."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from speech import DIGITS, RATE, compute_top1_accuracy, concatenate_digits, get_digit_path, get_top_hypothesis_text

import malgwi
from malgwi.audio.io import Audio
from malgwi.confidence.model import load_baseline
from malgwi.core.errors import DataError, UsageError
from malgwi.recognition.recognizer import _warn_narrowband

SMALL = {"copies": 0, "codebook": 128}
KINDS = {
    "discrete": ("discrete", {}),
    "states": ("similarity", {}),
    "published": ("similarity", {"rule": "published"}),
    "semicontinuous": ("semicontinuous", {}),
}


@pytest.fixture(scope="module")
def training_recordings(corpora):
    return malgwi.read_data([corpora / "fsdd/train.tsv"])[::9]


@pytest.fixture(scope="module")
def held_out_recordings(corpora):
    return malgwi.read_data([corpora / "fsdd/test.tsv"])[::3]


@pytest.fixture(scope="module")
def models(training_recordings):
    return {
        kind: train_model(training_recordings, recipe, copies=3, **settings)
        for kind, (recipe, settings) in KINDS.items()
    }


@pytest.fixture(params=KINDS)
def model(request, models):
    return models[request.param]


def train_model(recordings, recipe, features=None, jobs=1, **settings):
    return malgwi.train(recordings, recipe=recipe, features=features, settings=SMALL | settings, jobs=jobs)


def recognize_recordings(model, recordings, grammar=None):
    return list(malgwi.Recognizer(model, grammar).recognize_all(recordings, jobs=1))


@pytest.mark.parametrize(
    ("kind", "min_accuracy", "min_accept_rate"),
    [("discrete", 0.88, 0.55), ("states", 0.93, 0.75), ("published", 0.5, 0.25), ("semicontinuous", 0.93, 0.5)],
)
def test_held_out_recordings_are_recognized_and_accepted(
    models, held_out_recordings, kind, min_accuracy, min_accept_rate
):
    results = recognize_recordings(models[kind], held_out_recordings)
    assert compute_top1_accuracy(results, held_out_recordings) >= min_accuracy
    assert (
        np.mean([result.text == recording.text for result, recording in zip(results, held_out_recordings, strict=True)])
        >= min_accept_rate
    )


def test_similarity_beats_one_stream_on_new_speakers(corpora):
    training, dev = (malgwi.read_data([corpora / f"commands/{split}.tsv"]) for split in ("train", "dev"))
    single, similarity = (
        compute_top1_accuracy(recognize_recordings(train_model(training[::12], recipe), dev[::2]), dev[::2])
        for recipe in ("discrete", "similarity")
    )
    assert similarity > single + 0.03


def test_noise_is_never_accepted(model, corpora):
    noises = [audio.read() for audio in malgwi.read_data([corpora / "noise/all.tsv"])]
    clips = [
        Audio(audio.samples[start : start + 16_000], 16_000) for audio in noises for start in range(0, 400_000, 80_000)
    ]
    decisions = [malgwi.Recognizer(model).recognize(clip).decision for clip in clips]
    assert "accept" not in decisions
    assert decisions.count("reject") >= 10


def test_a_saved_model_gives_the_same_results(model, held_out_recordings, tmp_path):
    model.save(tmp_path / "model")
    assert recognize_recordings(malgwi.load(tmp_path / "model"), held_out_recordings[::10]) == recognize_recordings(
        model, held_out_recordings[::10]
    )


def test_stream_recognizes_each_word(model, corpora):
    stream = malgwi.Recognizer(model).stream(RATE)
    chunks = np.array_split(concatenate_digits(corpora, 0.5, "zero", 1.5, "four", 0.3), 30)
    results = [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()
    assert [get_top_hypothesis_text(result) for result in results] == ["zero", "four"]


def test_phrase_list_restricts_hypotheses(model, held_out_recordings, caplog):
    listed = [recording for recording in held_out_recordings if recording.text in ("one", "seven")]
    assert compute_top1_accuracy(recognize_recordings(model, listed, ["seven", "one"]), listed) >= 0.9
    assert {
        get_top_hypothesis_text(result) for result in recognize_recordings(model, held_out_recordings[::10], ["two"])
    } == {"two"}
    assert "plain sum" not in caplog.text


def test_phrases_with_no_pattern_fall_back_on_the_plain_sum(models, corpora, caplog):
    recognizer = malgwi.Recognizer(models["states"], ["zero four", "four zero", "zero"])
    assert "plain sum" in caplog.text
    assert (
        get_top_hypothesis_text(recognizer.recognize(concatenate_digits(corpora, 0.2, "four", 0.1, "zero", 0.2), RATE))
        == "four zero"
    )


@pytest.mark.parametrize("rule", ["states", "published"])
def test_reference_patterns_determine_hypothesis(models, corpora, rule):
    """Swapping the references of two words swaps their hypotheses."""
    patterns = models[rule].patterns
    order = np.arange(10)
    pair = [patterns.sentences.index((word,)) for word in ("five", "zero")]
    order[pair] = pair[::-1]
    exchanged = replace(patterns, references=patterns.references[order], distance_weight=1.0, likelihood_weight=0.0)
    clip = get_digit_path(corpora, "zero")
    assert get_top_hypothesis_text(malgwi.Recognizer(models[rule]).recognize(clip)) == "zero"
    result = malgwi.Recognizer(replace(models[rule], patterns=exchanged)).recognize(clip)
    assert (get_top_hypothesis_text(result), result.words[0].word) == ("five", "five")


def test_large_pattern_distance_lowers_confidence(models, corpora):
    model, clip = models["states"], get_digit_path(corpora, "zero")
    # scales every distance up
    strict = replace(model.patterns, mean_squared_distance=model.patterns.mean_squared_distance / 100)
    near, far = (malgwi.Recognizer(variant).recognize(clip) for variant in (model, replace(model, patterns=strict)))
    assert (near.decision, get_top_hypothesis_text(far)) == ("accept", "zero")
    assert far.confidence < near.confidence
    assert (
        malgwi.Recognizer(replace(model, patterns=strict, confidence_model=load_baseline("state_patterns")))
        .recognize(clip)
        .decision
        == "reject"
    )


def test_published_hmms_exclude_reference_speakers(training_recordings):
    """The reference speakers get wrong transcripts, which HMMs trained on them would reproduce."""
    held_out = {"george", "nicolas"}  # every third speaker
    mislabeled = [
        replace(recording, text=DIGITS[DIGITS.index(recording.text) - 1])
        if recording.speaker in held_out
        else recording
        for recording in training_recordings
    ]
    model = train_model(mislabeled, "similarity", rule="sum")
    reference_recordings = [recording for recording in training_recordings if recording.speaker in held_out][::3]
    assert compute_top1_accuracy(recognize_recordings(model, reference_recordings), reference_recordings) > 0.5


@pytest.mark.parametrize(
    ("speakers", "stride", "copies", "kind"),
    [(("george", "theo"), 5, 2, "speakers"), (("theo",), 2, 0, "takes"), (("theo",), 5, 3, "perturbed copies")],
)
def test_reference_split_depends_on_available_data(training_recordings, speakers, stride, copies, kind):
    subset = [recording for recording in training_recordings if recording.speaker in speakers][::stride]
    model = train_model(subset, "similarity", copies=copies, codebook=32)
    assert model.about["references"] == f"from unseen {kind}"
    assert compute_top1_accuracy(recognize_recordings(model, subset), subset) >= 0.9


def test_phrase_with_one_recording_is_reported(training_recordings):
    with pytest.raises(DataError, match="'one' has one"):
        train_model(training_recordings[:31], "similarity", codebook=16)


def test_discriminant_views_reach_target_accuracy(training_recordings, held_out_recordings):
    assert (
        compute_top1_accuracy(
            recognize_recordings(
                train_model(training_recordings, "similarity", lda=True, codebook=64), held_out_recordings
            ),
            held_out_recordings,
        )
        >= 0.9
    )


@pytest.mark.parametrize(
    ("recipe", "features", "settings"),
    [
        ("discrete", "lpcc", {"clustering": "k-means"}),
        ("discrete", "mfcc", {"clustering": "fcm"}),
        ("semicontinuous", "mel-lpcc", {"update": "fcm", "lda": 20}),
        ("words", "weighted-lpcc", {}),
    ],
)
def test_other_features_and_codebooks_reach_target_accuracy(
    training_recordings, held_out_recordings, recipe, features, settings
):
    sizes = {"copies": 0} if recipe == "words" else SMALL
    model = malgwi.train(training_recordings, recipe=recipe, features=features, settings=sizes | settings, jobs=1)
    assert compute_top1_accuracy(recognize_recordings(model, held_out_recordings), held_out_recordings) >= 0.85


@pytest.mark.parametrize("recipe", ["discrete", "semicontinuous"])
def test_oversized_codebook_shrinks_with_a_warning(training_recordings, recipe, caplog):
    subset = training_recordings[:90:30]
    with caplog.at_level(logging.WARNING):
        model = train_model(subset, recipe, codebook=4096)
    assert f"shrinks from 4096 to {model.about['codebook']}" in caplog.text
    assert model.about["codebook"] < 60
    assert compute_top1_accuracy(recognize_recordings(model, subset), subset) == 1


def test_model_is_independent_of_thread_count(training_recordings, tmp_path):
    for jobs in (1, 2):
        train_model(training_recordings[::5], "similarity", jobs=jobs, codebook=16).save(tmp_path / str(jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_narrowband_audio_for_wideband_lpc_model_logs_a_warning(corpora, caplog):
    model = train_model(malgwi.read_data([corpora / "kdigits/all.tsv"])[:30:5], "discrete", codebook=16)
    assert model.front_end.sample_rate == 11_000
    _warn_narrowband.cache_clear()  # it warns once per process
    malgwi.Recognizer(model).recognize(get_digit_path(corpora, "one"))
    assert "--set sample_rate=8000" in caplog.text


def test_a_discrete_model_cannot_be_adapted(models, held_out_recordings):
    with pytest.raises(UsageError, match="method fcm adapts Gaussians, and a discrete model has none"):
        malgwi.adapt(models["discrete"], held_out_recordings, method="fcm")
