import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from malgwi.audio.io import Audio, read_audio
from malgwi.core.errors import ModelError, UsageError
from malgwi.features.front_end import FeatureStream, FrontEnd
from malgwi.nn.whisper import encoder
from malgwi.nn.whisper.download import ENCODER_ENV_VARIABLE, FILE_NAME, find_checkpoint
from malgwi.nn.whisper.encoder import LOG_PEAK, Encoder, compute_whisper_input

TINY = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def speech(corpora):
    return read_audio(corpora / "coffee/audio/000.opus")


@pytest.fixture(scope="module")
def front_end():
    return FrontEnd.for_network(Encoder.from_source(TINY, (2, 4)))


@pytest.fixture
def checkpoint_directory(tmp_path):
    """A checkpoint directory with the first layer of the tiny encoder."""
    tensors = load_file(find_checkpoint(TINY))
    names = [name for name in tensors if "encoder." in name and (".layers." not in name or ".layers.0." in name)]
    save_file({name: tensors[name] for name in names}, tmp_path / FILE_NAME)
    encoder._load_transformer.cache_clear()
    return tmp_path


def test_input_matches_transformers_up_to_gain(speech, front_end):
    from transformers import WhisperFeatureExtractor

    expected = WhisperFeatureExtractor()(speech.samples, sampling_rate=16000, padding="longest").input_features[0].T
    # Its frame 2 is centred on sample 320, and so starts at 120.
    actual = compute_whisper_input(front_end.extractor.spectrum_analyzer.compute_power_features(speech.samples[120:]))
    expected = expected[2 : 2 + len(actual)] - expected.max() + (LOG_PEAK + 4) / 4
    np.testing.assert_allclose(actual[:, 2:], expected[:, 2:], atol=2e-3)  # DC removal changes the lowest bands


def test_layer_outputs_match_transformers(speech, front_end):
    import torch
    from transformers import WhisperModel

    log_mel = compute_whisper_input(front_end.extractor.spectrum_analyzer.compute_power_features(speech.samples))[:500]
    reference = WhisperModel.from_pretrained(TINY).encoder
    reference.config.max_source_positions = 250
    reference.embed_positions = torch.nn.Embedding.from_pretrained(reference.embed_positions.weight[:250])
    reference.layer_norm = torch.nn.Identity()
    with torch.no_grad():
        states = reference(torch.from_numpy(log_mel.T[None].copy()), output_hidden_states=True).hidden_states
        expected = torch.hstack([torch.nn.functional.layer_norm(states[layer][0], [384]) for layer in (2, 4)])
    np.testing.assert_allclose(front_end.encoder.load_transformer().encode_frames(log_mel), expected, atol=5e-3)


def test_frames_are_invariant_to_gain(speech, front_end):
    full_scale, attenuated = (
        front_end.compute_features(Audio(speech.samples[:40000] * np.float32(gain), 16000)) for gain in (1, 0.03)
    )
    np.testing.assert_allclose(attenuated.frames, full_scale.frames, atol=0.02)


def test_frames_are_independent_of_chunking(speech, front_end):
    expected = FeatureStream(front_end, 16000).feed(speech.samples, last=True)
    stream = FeatureStream(front_end, 16000)
    parts = [stream.feed(chunk) for chunk in np.array_split(speech.samples, 23)]
    assert sum(len(part.frames) for part in parts) >= 300
    parts.append(stream.feed(speech.samples[:0], last=True))
    assert len(expected.frames) == len(FrontEnd.create_untrained("mfcc", 16000).compute_features(speech).frames)
    np.testing.assert_allclose(np.concatenate([part.frames for part in parts]), expected.frames, atol=1e-2)
    np.testing.assert_array_equal(np.concatenate([part.is_speech for part in parts]), expected.is_speech)


def test_environment_directory_overrides_download(checkpoint_directory, monkeypatch):
    from_hub = Encoder.from_source(TINY, (1,))
    monkeypatch.setenv(ENCODER_ENV_VARIABLE, str(checkpoint_directory))
    assert find_checkpoint(TINY).parent == checkpoint_directory
    assert Encoder.from_source(TINY) == from_hub


@pytest.mark.parametrize("corrupt", [lambda content: content[:-1000], lambda content: content[:-900] + bytes(900)])
def test_corrupt_weights_are_rejected(checkpoint_directory, corrupt):
    encoder = Encoder.from_source(str(checkpoint_directory))
    (checkpoint_directory / FILE_NAME).write_bytes(corrupt((checkpoint_directory / FILE_NAME).read_bytes()))
    with pytest.raises(ModelError, match=r"model\.safetensors .* restore the file") as error:
        encoder.load_transformer()
    assert "delete" not in str(error.value).lower()


@pytest.mark.parametrize(
    ("source", "layers", "error", "message"),
    [("tiny", (), ModelError, "neither a directory nor a hub name"), (TINY, (5,), UsageError, "layers 1 to 4")],
)
def test_invalid_source_or_layer_is_rejected(source, layers, error, message):
    with pytest.raises(error, match=message):
        Encoder.from_source(source, layers)
