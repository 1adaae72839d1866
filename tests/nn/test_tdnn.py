import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf, log_softmax, logsumexp

from malgwi.nn.layers import add_gelu
from malgwi.nn.tdnn import TdnnStream
from malgwi.training.neural.config import NetworkShape
from malgwi.training.neural.module import TdnnModule

DIM, PDF_COUNT, BACKGROUND_PDF = 6, 9, 3
RNG = np.random.default_rng(0)
MEAN, STDDEV = RNG.normal(size=DIM).astype(np.float32), RNG.uniform(0.5, 2, DIM).astype(np.float32)
LOG_PRIOR = np.log(RNG.dirichlet(np.ones(PDF_COUNT))).astype(np.float32)


def build_and_export(on_encoder):
    torch.manual_seed(0)
    module = TdnnModule(NetworkShape.create_default(on_encoder, 16, 24), DIM, PDF_COUNT)
    return module, *module.export_model(MEAN, STDDEV, LOG_PRIOR, BACKGROUND_PDF)


def make_inputs(frame_count):
    return np.random.default_rng(frame_count).normal(size=(frame_count, DIM)).astype(np.float32)


@pytest.mark.parametrize("on_encoder", [False, True])
def test_numpy_scores_match_pytorch(on_encoder):
    (module, network, softmax), inputs = build_and_export(on_encoder), make_inputs(200)
    normalized_inputs = torch.from_numpy((inputs - MEAN) / STDDEV)[None, :: 2 if on_encoder else 1]
    logits = (
        module(normalized_inputs, torch.ones(len(network.blocks), 1))[0]
        .detach()
        .numpy()
        .repeat(network.stride, axis=0)[:200]
    )
    logits[:, BACKGROUND_PDF] = -np.inf
    expected = log_softmax(logits[:, :-1], axis=1)
    expected[:, BACKGROUND_PDF] = logsumexp(expected[:, BACKGROUND_PDF + 1 :], axis=1)

    frames, is_speech = TdnnStream(network).feed(inputs, last=True)
    np.testing.assert_allclose(softmax.score_frames(frames), expected - LOG_PRIOR, atol=5e-3)
    np.testing.assert_array_equal(
        softmax.score_frames(frames, np.array([7, 2], np.int32)), softmax.score_frames(frames)[:, [7, 2]]
    )
    assert np.mean(is_speech == (logits[:, -1] > 0)) > 0.98


@given(st.booleans(), st.integers(0, 90), st.lists(st.integers(0, 90), max_size=6))
def test_frames_are_independent_of_chunking(on_encoder, frame_count, split_points):
    network, inputs = build_and_export(on_encoder)[1], make_inputs(frame_count)
    stream = TdnnStream(network)
    parts = [stream.feed(chunk, last=False)[0] for chunk in np.split(inputs, sorted(split_points))]
    actual = np.concatenate([*parts, stream.feed(inputs[:0], last=True)[0]])
    assert len(actual) == frame_count
    np.testing.assert_allclose(actual, TdnnStream(network).feed(inputs, last=True)[0], atol=1e-4)


def test_tdnn_round_trips_through_export():
    module, network, _ = build_and_export(False)
    restored = TdnnModule(NetworkShape.from_network(network), DIM, PDF_COUNT)
    restored.load_network(network, STDDEV)
    inputs, block_mask = torch.from_numpy(make_inputs(60))[None], torch.ones(len(network.blocks), 1)
    np.testing.assert_allclose(
        restored(inputs, block_mask)[..., -1].detach(), module(inputs, block_mask)[..., -1].detach(), atol=5e-3
    )


def test_gelu_is_exact():
    x = np.linspace(-12, 12, 999, dtype=np.float32)
    add_gelu(rows := x[None].copy(), np.zeros_like(x))
    np.testing.assert_allclose(rows[0], x * (1 + erf(x / 2**0.5)) / 2, atol=1e-5)
