"""Adaptation methods. Each is an update for the EM loop, or a transform that is folded into the front end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from malgwi.acoustic.adaptation import (
    accumulate_fuzzy_mixture_stats,
    add_mixture_components,
    interpolate_emissions,
    penalize_pdfs,
    smooth_mean_shifts,
    update_map,
)
from malgwi.acoustic.emissions import Emissions
from malgwi.acoustic.gaussians import Gaussians, GaussianStats
from malgwi.acoustic.lhn_adaptation import AlignedFrames, adapt_lhn, discount_adaptation_gain
from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.semicontinuous import SemiContinuous, SemiContinuousStats, estimate_weights
from malgwi.acoustic.softmax import Softmax
from malgwi.acoustic.transforms import (
    TransformStats,
    accumulate_fmllr_stats,
    apply_affine,
    compute_fmllr_prior_stats,
    estimate_transform,
)
from malgwi.core.progress import track_progress
from malgwi.core.types import Floats
from malgwi.model.model import Model
from malgwi.training.adaptation.cross_validation import compile_shard_graphs
from malgwi.training.adaptation.noise import (
    MIN_NOISE_FRAMES,
    add_noisy_copies,
    collect_noise_frames,
    estimate_noise_gmm,
)
from malgwi.training.data.shards import Shard, Shards, project_shard
from malgwi.training.estimation.alignment import align_shard, compute_pdf_occupancy
from malgwi.training.estimation.em import EmStats, EmStep, add_background_occupancy, run_em_step
from malgwi.training.estimation.folds import list_utterances
from malgwi.training.recipes.semicontinuous import DISTANCES, accumulate_fuzzy_stats, get_distance_scales
from malgwi.training.settings import setting

BEAM, ACOUSTIC_SCALE = 60.0, 0.3
EM_STEP = EmStep(BEAM, ACOUSTIC_SCALE)
NOISE_MIXTURE_WEIGHT = 0.5  # within the silence mixture
MAX_LHN_FRAMES = 60_000  # more frames are subsampled uniformly
MAX_FRAMES_TO_AUGMENT = 6000  # speech frames; more data already covers its noise


@dataclass(frozen=True)
class AdaptSettings:
    iterations: int = setting(2, 1, 100)
    prior: float = setting(3.0)
    variance_prior: float = setting(20.0)
    weight_prior: float = setting(5.0)
    transform_prior: float = setting(400.0, 1)
    reach: float = setting(3.0, 0.01, 100)
    spread_prior: float = setting(1.0, 0.01)
    stiffness: float = setting(60.0, 0.01)
    restraint: float = setting(0.5, 0, 2)
    copies: int = setting(3, 0, 20)
    handicap: float = setting(1.0, 0, 10)
    fuzziness: float = setting(1.2, 1.01, 10)
    distance: str = setting(DISTANCES[0], choices=DISTANCES)
    keep: float = setting(0.25, 0, 0.99)
    guided: bool = setting(True)
    spread: bool = setting(True)
    check: bool = setting(True)

    def scale_priors(self, repeat_count: int) -> AdaptSettings:
        """Scale the prior weights by `repeat_count`, since augmented copies of an utterance add no evidence."""
        prior_names = ("prior", "variance_prior", "weight_prior", "transform_prior", "spread_prior", "stiffness")
        return replace(self, **{name: repeat_count * getattr(self, name) for name in prior_names})


# An adapter receives shards with the input model's features, and leaves them with the output model's.
Adapter = Callable[[Model, Shards, AdaptSettings], Model]
# an `EmissionUpdate` that also receives the unadapted model
AdaptationUpdate = Callable[[AcousticModel, Emissions, EmStats, EmStep], Emissions]


def adapt_map(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """MAP adaptation of the Gaussians."""

    def update_emissions(trained: AcousticModel, _latest: Emissions, stats: EmStats, _step: EmStep) -> Emissions:
        return _apply_map_update(trained.emissions, _get_gaussian_stats(stats), stats, settings)

    return _reestimate_model(model, shards, settings, update_emissions)


def adapt_fcm(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """MAP adaptation from fuzzy c-means memberships. With `settings.keep`, the original Gaussians are retained too."""

    def update_emissions(trained: AcousticModel, latest: Emissions, stats: EmStats, _step: EmStep) -> Emissions:
        gaussian_stats = shards.map_reduce(_accumulate_fuzzy_stats, replace(trained, emissions=latest), settings)
        return _apply_map_update(trained.emissions, gaussian_stats, stats, settings)

    adapted_model = _reestimate_model(
        adapt_by_shift_interpolation(model, shards, settings) if settings.spread else model,
        shards,
        settings,
        update_emissions,
    )
    if not settings.keep or model.about.get("keeps_trained"):  # the Gaussian count is doubled only once
        return adapted_model
    emissions = interpolate_emissions(model.acoustic.emissions, adapted_model.acoustic.emissions, settings.keep)
    sat_emissions = (
        model.adapted_emissions
        and adapted_model.adapted_emissions
        and interpolate_emissions(model.adapted_emissions, adapted_model.adapted_emissions, settings.keep)
    )
    about = model.about | {"keeps_trained": True}
    return replace(
        adapted_model,
        acoustic=replace(adapted_model.acoustic, emissions=emissions),
        adapted_emissions=sat_emissions,
        about=about,
    )


def adapt_by_shift_interpolation(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """Interpolate the mean shifts of observed Gaussians to their neighbors."""

    def update_emissions(trained: AcousticModel, _latest: Emissions, stats: EmStats, _step: EmStep) -> Emissions:
        shifted = smooth_mean_shifts(
            get_gaussians(trained.emissions), _get_gaussian_stats(stats), settings.spread_prior, settings.reach
        )
        return _replace_gaussians(trained.emissions, shifted)

    return _reestimate_model(model, shards, settings, update_emissions)


def adapt_to_noise(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """Add Gaussians for the noise in the pauses to the silence model, and add noisier copies to `shards`."""
    acoustic, trained = model.acoustic, model.acoustic.emissions
    if isinstance(trained, Gaussians):  # a shared codebook has no silence-specific Gaussians
        silence_pdf_count = acoustic.units.background_pdf
        for is_first_pass in (True, False):
            shards.apply_step(align_shard, acoustic, BEAM, ACOUSTIC_SCALE)
            if (
                len(frames := np.concatenate(shards.map_reduce(collect_noise_frames, acoustic, is_first_pass)))
                >= MIN_NOISE_FRAMES
            ):
                noise_gmm = estimate_noise_gmm(
                    frames, trained.variances[: trained.row_splits[silence_pdf_count]].mean(axis=0)
                )
                acoustic = replace(
                    acoustic,
                    emissions=add_mixture_components(trained, silence_pdf_count, noise_gmm, NOISE_MIXTURE_WEIGHT),
                )
    if settings.copies and count_speech_frames(shards) < MAX_FRAMES_TO_AUGMENT:
        shards.apply_step(align_shard, acoustic, BEAM, ACOUSTIC_SCALE)
        shards.apply_step(add_noisy_copies, acoustic, model.front_end, settings.copies)
        shards.apply_step(compile_shard_graphs, model)
    return replace(model, acoustic=acoustic)


def penalize_adapted_words(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """Penalize the recorded words, which after adaptation fit all of this speaker's speech better than the others."""
    units, gaussians = model.acoustic.units, get_gaussians(model.acoustic.emissions)
    is_recorded = np.isin(units.names, [token for utterance in list_utterances(shards) for token in utterance.tokens])
    emissions = penalize_pdfs(gaussians, is_recorded.repeat(np.diff(units.first_state)), settings.handicap)
    return replace(model, acoustic=replace(model.acoustic, emissions=emissions))


def adapt_fmllr(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """Estimate fMLLR. The matrix is folded into the projection and the offset into the means, so decoding costs no
    more.
    """
    target = replace(model.acoustic, emissions=model.adapted_emissions or model.acoustic.emissions)
    first_speech_pdf = target.units.background_pdf + 1 if isinstance(target.emissions, Gaussians) else 0
    prior = compute_fmllr_prior_stats(get_gaussians(target.emissions), first_speech_pdf).scale_counts(
        settings.transform_prior
    )
    transform, alignment_model = np.eye(*prior.linear.shape, dtype=np.float32), model.acoustic
    for _ in range(settings.iterations):
        transform = estimate_transform(
            prior + shards.map_reduce(_accumulate_fmllr_stats, alignment_model, target, transform)
        )
        alignment_model = target

    def subtract_offset(gaussians: Gaussians) -> Gaussians:
        return replace(gaussians, means=gaussians.means - transform[:, -1])

    front_end = replace(model.front_end, projection=model.front_end.projection @ transform[:, :-1].T)
    shards.apply_step(project_shard, front_end.projection)
    emissions = _replace_gaussians(target.emissions, subtract_offset(get_gaussians(target.emissions)))
    return replace(
        model,
        front_end=front_end,
        acoustic=replace(target, emissions=emissions),
        # the features are now speaker-normalized, so the first pass uses the SAT model too
        adapted_emissions=model.adapted_emissions and emissions,
        monophones=model.monophones and subtract_offset(model.monophones),
        word_centroids=model.word_centroids and model.word_centroids.shift_mean(-transform[:, -1]),
    )


def adapt_by_lhn(model: Model, shards: Shards, settings: AdaptSettings) -> Model:
    """Adapt a neural model's output layer. The hidden layers and the decoding cost do not change."""
    trained, latest = model.acoustic.emissions, model.acoustic
    assert isinstance(trained, Softmax)
    frame_stride = 1 + shards.map_reduce(lambda shard: len(shard.frames)) // MAX_LHN_FRAMES
    for _ in track_progress(range(settings.iterations), "Retuning the network", settings.iterations):
        shards.apply_step(align_shard, latest, BEAM, ACOUSTIC_SCALE)
        stats = shards.map_reduce(_collect_aligned_frames, latest, frame_stride)
        emissions = discount_adaptation_gain(
            trained, adapt_lhn(trained, stats, settings.stiffness), stats, settings.restraint
        )
        latest = replace(latest, emissions=emissions)
    return replace(model, acoustic=latest)


def count_speech_frames(shards: Shards) -> int:
    return shards.map_reduce(lambda shard: int(shard.is_speech.sum()))


def get_gaussians(emissions: Emissions) -> Gaussians:
    """Return the Gaussians of a GMM, or the codebook of a semicontinuous model."""
    gaussians = emissions.codebook if isinstance(emissions, SemiContinuous) else emissions
    assert isinstance(gaussians, Gaussians)
    return gaussians


def _replace_gaussians(emissions: Emissions, gaussians: Gaussians) -> Emissions:
    return replace(emissions, codebook=gaussians) if isinstance(emissions, SemiContinuous) else gaussians


def _reestimate_model(model: Model, shards: Shards, settings: AdaptSettings, update: AdaptationUpdate) -> Model:
    """Run EM.

    Each iteration aligns with the latest model but updates the unadapted one, so the prior does not decay.
    """

    def run_iterations(trained: AcousticModel) -> AcousticModel:
        latest = trained
        for _ in range(settings.iterations):
            latest = replace(
                trained, emissions=run_em_step(latest, shards, EM_STEP, partial(update, trained)).emissions
            )
        return latest

    acoustic = run_iterations(model.acoustic)
    if model.adapted_emissions is None or model.adapted_emissions is model.acoustic.emissions:
        return replace(model, acoustic=acoustic, adapted_emissions=model.adapted_emissions and acoustic.emissions)
    return replace(
        model,
        acoustic=acoustic,
        adapted_emissions=run_iterations(replace(model.acoustic, emissions=model.adapted_emissions)).emissions,
    )


def _get_gaussian_stats(stats: EmStats) -> GaussianStats:
    gaussian_stats = stats.emissions.codebook if isinstance(stats.emissions, SemiContinuousStats) else stats.emissions
    assert isinstance(gaussian_stats, GaussianStats)
    return gaussian_stats


def _apply_map_update(
    trained: Emissions, gaussian_stats: GaussianStats, stats: EmStats, settings: AdaptSettings
) -> Emissions:
    gaussians = update_map(get_gaussians(trained), gaussian_stats, settings.prior, settings.variance_prior)
    if isinstance(trained, SemiContinuous):
        return SemiContinuous(
            gaussians, estimate_weights(stats.emissions.counts, trained.weights, settings.weight_prior)
        )
    return gaussians


def _accumulate_fuzzy_stats(shard: Shard, model: AcousticModel, settings: AdaptSettings) -> GaussianStats:
    gaussians = get_gaussians(model.emissions)
    if not settings.guided:
        return accumulate_fuzzy_stats(shard, gaussians, settings.fuzziness, settings.distance)
    occupancy = add_background_occupancy(compute_pdf_occupancy(shard, model), model.units.background_pdf)
    scales = get_distance_scales(gaussians, settings.distance)
    if isinstance(model.emissions, SemiContinuous):
        return model.emissions.accumulate_fcm_stats(shard.frames, occupancy, scales, settings.fuzziness)
    return accumulate_fuzzy_mixture_stats(gaussians, shard.frames, occupancy, scales, settings.fuzziness)


def _collect_aligned_frames(shard: Shard, model: AcousticModel, frame_stride: int) -> AlignedFrames:
    return AlignedFrames.from_occupancy(shard.frames, compute_pdf_occupancy(shard, model), frame_stride)


def _accumulate_fmllr_stats(
    shard: Shard, alignment_model: AcousticModel, target: AcousticModel, transform: Floats
) -> TransformStats:
    """Accumulate statistics of the untransformed frames, with Gaussian posteriors from the transformed frames."""
    assert isinstance(alignment_model.emissions, Gaussians | SemiContinuous)
    transformed = align_shard(
        replace(shard, frames=apply_affine(transform, shard.frames)), alignment_model, BEAM, ACOUSTIC_SCALE
    )
    occupancy = compute_pdf_occupancy(transformed, alignment_model)
    posteriors = alignment_model.emissions.compute_component_posteriors(
        transformed.frames, occupancy.select_entries(occupancy.column > alignment_model.units.background_pdf)
    )
    return accumulate_fmllr_stats(get_gaussians(target.emissions), shard.frames, posteriors)
