"""Noise adaptation: a GMM of the noise in a speaker's pauses, and copies of the utterances with more of it added."""

from itertools import pairwise

import numpy as np

from malgwi.acoustic.codebooks import accumulate_cluster_stats, train_lbg_codebook
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel
from malgwi.augmentation.level import compute_peak_energy
from malgwi.augmentation.noise import loop_segment
from malgwi.core.types import Bools, Floats
from malgwi.features.front_end import FrontEnd, PowerFeatureStream, StaticFeatureStream
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.training.data.shards import Shard
from malgwi.training.estimation.alignment import compute_pdf_occupancy

SPEECH_MARGIN_FRAMES = 10  # on each side of a speech frame; may hold low-energy phones
MIN_NOISE_FRAMES = 20
FRAMES_PER_GAUSSIAN, MAX_GAUSSIANS = 60, 8
VARIANCE_PRIOR_FRAMES = 10.0  # weight of the trained silence variance
PEAK_WINDOW_FRAMES = 5  # energy is averaged over these, so that a click does not set the peak


def compute_silence_mask(shard: Shard, model: AcousticModel) -> Bools:
    """Return which frames of an aligned shard are silence. Shape (frame_count,)."""
    frame, pdf, weight = compute_pdf_occupancy(shard, model)
    return np.bincount(frame, weight * (pdf < model.units.background_pdf), len(shard.is_speech)) > 0.5


def collect_noise_frames(shard: Shard, model: AcousticModel, include_low_energy: bool) -> list[Floats]:
    """Return the frames aligned to silence and, with `include_low_energy`, all those far from speech frames.

    A model aligns words to a noise that it was not trained on, so the first pass cannot rely on the alignment alone.
    """
    is_silence = compute_silence_mask(shard, model)
    if include_low_energy and len(is_silence):
        is_silence |= (
            np.convolve(shard.is_speech, np.ones(2 * SPEECH_MARGIN_FRAMES + 1))[
                SPEECH_MARGIN_FRAMES:-SPEECH_MARGIN_FRAMES
            ]
            == 0
        )
    return [shard.frames[is_silence]]


def estimate_noise_gmm(frames: Floats, prior_variances: Floats) -> Gaussians:
    """Cluster `frames` into one mixture, with variances smoothed toward `prior_variances`."""
    gaussian_count = int(np.clip(len(frames) // FRAMES_PER_GAUSSIAN, 1, MAX_GAUSSIANS))
    cluster_stats = accumulate_cluster_stats(frames, train_lbg_codebook(frames, gaussian_count))
    is_occupied = cluster_stats.counts > 0
    counts = cluster_stats.counts[is_occupied, None]
    means = cluster_stats.sums[is_occupied] / counts
    scatter = np.maximum(cluster_stats.squares[is_occupied] - counts * means**2, 0)
    variances = (scatter + VARIANCE_PRIOR_FRAMES * prior_variances) / (counts + VARIANCE_PRIOR_FRAMES)
    parameters = counts[:, 0] / len(frames), means, variances
    return Gaussians(lengths_to_row_splits([len(means)]), *(parameter.astype(np.float32) for parameter in parameters))


def add_noisy_copies(shard: Shard, model: AcousticModel, front_end: FrontEnd, copy_count: int) -> Shard:
    """Follow each speech utterance of an aligned shard with `copy_count` copies that have pause segments mixed in.

    A few utterances cover few of the possible overlaps of noise and word. The new shard has only static features.
    """
    is_silence = compute_silence_mask(shard, model)
    frame_slices = [slice(*endpoints) for endpoints in pairwise(shard.row_splits.tolist())]
    analyses, noises = {}, []
    for utterance, frame_slice in zip(shard.utterances, frame_slices, strict=True):
        if utterance.tokens and not is_silence[frame_slice].all():
            audio = utterance.recording.read()
            measurements = PowerFeatureStream(front_end, audio.rate).feed(audio.samples, last=True)
            energies = (measurements @ front_end.extractor.energy_weights)[~is_silence[frame_slice]]
            peak = compute_peak_energy(energies, PEAK_WINDOW_FRAMES)
            analyses[utterance] = measurements, peak, audio.rate
            noises.append(measurements[is_silence[frame_slice]] / peak)
    if sum(map(len, noises)) < MIN_NOISE_FRAMES:
        return shard

    noise, rng, rows = np.concatenate(noises), np.random.default_rng(0), []
    for utterance, frame_slice in zip(shard.utterances, frame_slices, strict=True):
        rows.append((utterance, shard.statics[frame_slice], shard.is_speech[frame_slice]))
        for copy_index in range(1, 1 + copy_count * (utterance in analyses)):
            measurements, peak, rate = analyses[utterance]
            noise_segment = loop_segment(noise, int(rng.integers(len(noise))), len(measurements))
            noisy_features = StaticFeatureStream(front_end, rate).feed(measurements + peak * noise_segment, last=True)
            rows.append((utterance._replace(copy_index=copy_index), *noisy_features))
    utterances, statics, speech_masks = zip(*rows, strict=True)
    return Shard(
        utterances,
        lengths_to_row_splits([len(mask) for mask in speech_masks]),
        np.concatenate(statics),
        np.concatenate(speech_masks),
    )
