import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.features.splicing import (
    SPLICE_CONTEXT,
    SPLICE_WIDTH,
    SpliceProjector,
    build_delta_projection,
    splice_frames,
)


def make_random_statics(frame_count):
    return np.random.default_rng(frame_count).normal(size=(frame_count, 3)).astype(np.float32)


def compute_deltas(features):
    """HTK's formula, for the frames that have two neighbours on each side."""
    return (features[3:-1] - features[1:-3] + 2 * (features[4:] - features[:-4])) / 10


@pytest.mark.parametrize("frame_count", [1, 3, 30])
def test_deltas_are_regressions_over_repeated_edges(frame_count):
    statics = make_random_statics(frame_count)
    padded = np.pad(statics, ((4, 4), (0, 0)), mode="edge")
    expected = np.hstack([statics, compute_deltas(padded)[2:-2], compute_deltas(compute_deltas(padded))])
    np.testing.assert_allclose(splice_frames(statics) @ build_delta_projection(3), expected, atol=1e-5)


@given(st.integers(1, 30), st.lists(st.integers(0, 30), max_size=12))
def test_projector_output_is_independent_of_chunking(frame_count, split_points):
    statics, projector = make_random_statics(frame_count), SpliceProjector(np.eye(3 * SPLICE_WIDTH, dtype=np.float32))
    padded = np.pad(statics, ((SPLICE_CONTEXT, SPLICE_CONTEXT), (0, 0)), mode="edge")
    outputs = [projector.feed(chunk, last=False) for chunk in np.split(statics, sorted(split_points))]
    outputs.append(projector.feed(statics[:0], last=True))
    np.testing.assert_array_equal(
        np.concatenate(outputs), [padded[t : t + SPLICE_WIDTH].ravel() for t in range(frame_count)]
    )
