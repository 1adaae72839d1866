import numpy as np
import pytest
from mixtures import make_hard_occupancy, make_random_gmm, sample_frames

from malgwi.acoustic.fmllr_prior import FmllrPrior
from malgwi.acoustic.transforms import accumulate_fmllr_stats, apply_affine, compute_fmllr_prior_stats


@pytest.fixture
def speakers():
    """A model, speaker transforms that vary in one direction, and a new speaker's frames with their classes."""
    rng = np.random.default_rng(0)
    model, classes = make_random_gmm(rng, [1] * 12), rng.integers(0, 12, 20_000)
    direction = np.hstack([rng.normal(0, 0.1, (4, 4)), rng.normal(0, 1, (4, 1))])
    speaker_transforms = np.float32(
        [np.eye(4, 5) + coefficient * direction for coefficient in np.linspace(-1.5, 1.5, 9)]
    )
    true_transform, canonical_frames = np.eye(4, 5) + 0.8 * direction, sample_frames(rng, model, classes)
    speaker_frames = np.ascontiguousarray(
        np.linalg.solve(true_transform[:, :4], (canonical_frames - true_transform[:, 4]).T).T, np.float32
    )
    return model, speaker_transforms, speaker_frames, canonical_frames, classes


def compute_mean_error(prior, speakers, frame_count):
    model, _, speaker_frames, canonical_frames, classes = speakers
    transform = prior.estimate_map_transform(
        accumulate_fmllr_stats(model, speaker_frames[:frame_count], make_hard_occupancy(classes[:frame_count]))
    )
    return np.abs(apply_affine(transform, speaker_frames) - canonical_frames).mean()


def test_training_transforms_adapt_speaker_from_half_a_second(speakers):
    model, speaker_transforms, *_ = speakers
    assert (
        compute_mean_error(FmllrPrior(model, 0, speaker_transforms), speakers, 50)
        < compute_mean_error(FmllrPrior(model, 0), speakers, 50) / 3
    )


def test_long_speech_overrides_mismatched_prior(speakers):
    model, speaker_transforms, *_ = speakers
    assert compute_mean_error(FmllrPrior(model, 0, speaker_transforms[:1]), speakers, 20_000) < 0.05


def test_empty_stats_give_mean_speaker_transform(speakers):
    model, speaker_transforms, *_ = speakers
    prior = FmllrPrior(model, 0, speaker_transforms[:4])
    np.testing.assert_allclose(
        prior.estimate_map_transform(compute_fmllr_prior_stats(model, 0).scale_counts(0)),
        speaker_transforms[:4].mean(axis=0),
        atol=1e-3,
    )
