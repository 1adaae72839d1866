import logging
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import malgwi
from malgwi.augmentation import pipeline
from malgwi.core.errors import UsageError
from malgwi.core.progress import progress_callback
from malgwi.features.front_end import FrontEnd
from malgwi.nn.whisper.encoder import STRIDE, Encoder, compute_whisper_input
from malgwi.training.neural import hardware, trainer
from malgwi.training.neural.encoding import BatchEncoder

TINY = "openai/whisper-tiny"
SMALL = {"width": 128, "hidden": 128}


@pytest.fixture(autouse=True)
def _small_augmenter(monkeypatch):
    for name in ("RIR_COUNT", "NOISE_COUNT", "BABBLE_COUNT", "VOCALIZATION_COUNT"):
        monkeypatch.setattr(pipeline, name, 4)


@pytest.fixture(scope="module")
def digits(corpora):
    """Recordings of four training speakers, and of two test speakers."""
    recordings = malgwi.read_data([corpora / "fsdd/train.tsv"])
    training_speakers = sorted({recording.speaker for recording in recordings})[:4]
    return [recording for recording in recordings if recording.speaker in training_speakers][::12], [
        recording for recording in recordings if recording.speaker not in training_speakers
    ][::15]


def compute_accuracy(model, recordings):
    recognizer = malgwi.Recognizer(model, sorted({recording.text for recording in recordings}))
    hypotheses = [
        result.alternatives[0].text if result.alternatives else "" for result in recognizer.recognize_all(recordings)
    ]
    return np.mean([hypothesis == recording.text for hypothesis, recording in zip(hypotheses, recordings, strict=True)])


def test_network_trains_from_scratch_and_runs_without_pytorch(corpora, tmp_path, monkeypatch):
    recordings = malgwi.read_data([corpora / "fsdd/train.tsv"])[::4]
    malgwi.train(
        recordings, recipe="neural", iterations=10, settings=SMALL | {"confidence": False}, output=tmp_path / "m"
    )
    monkeypatch.setitem(sys.modules, "torch", None)
    assert compute_accuracy(malgwi.load(tmp_path / "m"), malgwi.read_data([corpora / "fsdd/test.tsv"])[::3]) > 0.85
    with pytest.raises(UsageError, match="Install the extra neural"):
        malgwi.train(recordings, recipe="neural")


def test_resumed_training_matches_uninterrupted_training(digits, monkeypatch, caplog):
    def train_model():
        return malgwi.train(digits[0], recipe="neural", iterations=4, settings=SMALL | {"copies": 2}, jobs=1)

    def interrupt_training(title, completed_count, _total):
        if title == "Training the network" and completed_count == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    uninterrupted, context_token = train_model(), progress_callback.set(interrupt_training)
    with pytest.raises(KeyboardInterrupt):
        train_model()
    progress_callback.reset(context_token)
    with caplog.at_level(logging.INFO, "malgwi"):
        resumed = train_model()
    assert "Resuming the network from its checkpoint, 50% done" in caplog.text
    np.testing.assert_array_equal(resumed.acoustic.emissions.weights, uninterrupted.acoustic.emissions.weights)


@pytest.mark.parametrize(
    ("recipe", "encoder", "extra_settings", "min_accuracy"),
    [
        ("words", TINY, {}, 0.9),
        ("phones", TINY, {}, 0.8),
        ("discrete", TINY, {}, 0.7),
        ("similarity", TINY, {}, 0.7),
        ("semicontinuous", TINY, {}, 0.7),
        ("neural", TINY, SMALL | {"iterations": 12, "copies": 1}, 0.8),
        ("neural", "en", {"iterations": 6}, 0.8),
    ],
)
def test_every_recipe_trains_on_encoder_features(digits, tmp_path, recipe, encoder, extra_settings, min_accuracy):
    settings = {"confidence": False} | (extra_settings or {"copies": 0})
    malgwi.train(digits[0], recipe=recipe, encoder=encoder, settings=settings, output=tmp_path / "m")
    assert compute_accuracy(malgwi.load(tmp_path / "m"), digits[1]) >= min_accuracy


def test_training_encoder_matches_inference_encoder(corpora):
    front_end = FrontEnd.for_network(Encoder.from_source(TINY, (1, 3)))
    speech = malgwi.read_data([corpora / "coffee/test.tsv"])[0].read()
    # Two clips fall in one batch, in which the shorter is padded.
    clips = [replace(speech, samples=speech.samples[8000 : 8240 + 160 * frame_count]) for frame_count in (130, 30, 158)]
    log_mels = [
        compute_whisper_input(front_end.extractor.spectrum_analyzer.compute_power_features(clip.samples))
        for clip in clips
    ]
    device = hardware.select_device()
    encoded = BatchEncoder(front_end.encoder, device).encode_examples(
        torch.tensor(np.concatenate(log_mels), device=device), np.array([len(log_mel) for log_mel in log_mels])
    )
    expected = np.concatenate([front_end.compute_features(clip).frames[::STRIDE] for clip in clips])
    tolerance = 0.2 if hardware.has_bfloat16(device) else 0.05
    np.testing.assert_allclose(encoded.float().cpu(), expected, atol=tolerance)
    assert np.abs(encoded.float().cpu().numpy() - expected).mean() < 0.012  # the values have unit standard deviation


def test_specaugment_masks_respect_max_width():
    keep_mask = trainer._sample_keep_mask(500, 48, 7, np.random.default_rng(0))
    assert (~keep_mask).sum(axis=1).max() <= trainer.MASK_COUNT * 7
    assert 0.1 < 1 - keep_mask.mean() < 0.15 and len(np.unique(keep_mask, axis=0)) > 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "mfcc", "encoder": TINY}, "not both"),
        ({"encoder": TINY, "settings": {"layers": "last"}}, "numbers such as 3,4"),
        ({"recipe": "neural", "features": "lpc"}, "fbank or an --encoder"),
    ],
)
def test_conflicting_options_raise_usage_error(digits, options, message):
    with pytest.raises(UsageError, match=message):
        malgwi.train(digits[0], **options)


def test_auto_adapts_en_only_if_it_recognizes_the_recordings(corpora):
    recordings = malgwi.read_data([corpora / "commands/dev.tsv"])
    model = malgwi.train(recordings[::30], jobs=1)
    assert (model.about["recipe"], len(model.phrases), model.about["recordings"] < 30) == ("neural", 8, True)
    assert compute_accuracy(model, recordings[1::10]) > 0.9
    relabeled = [replace(recording, text=f"number {ord(recording.text[0]) % 20}") for recording in recordings[::30]]
    assert malgwi.train(relabeled, jobs=1).about["recipe"] == "words"
