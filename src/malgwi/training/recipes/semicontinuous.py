"""The `semicontinuous` recipe: whole-word HMMs whose states are mixtures over one Gaussian codebook."""

from dataclasses import dataclass, replace

import numpy as np

from malgwi.acoustic.codebooks import accumulate_cluster_stats, accumulate_fcm_stats
from malgwi.acoustic.gaussians import Gaussians, GaussianStats
from malgwi.acoustic.semicontinuous import SemiContinuous, estimate_weights
from malgwi.acoustic.updates import estimate_single_gaussians, update_mle
from malgwi.confidence.model import load_baseline
from malgwi.core.types import Floats
from malgwi.model.model import Model
from malgwi.training.confidence.fitting import SMALL_WORD_BUDGET, choose_folds, fit_held_out_confidence
from malgwi.training.data.shards import Shard, project_shard
from malgwi.training.estimation.em import EmStats, EmStep, run_em
from malgwi.training.estimation.folds import reestimate_without_fold
from malgwi.training.estimation.projections import add_lda
from malgwi.training.job import TrainingJob, summarize_model
from malgwi.training.recipes.codebooks import (
    LARGE_DATA_UTTERANCES_PER_WORD,
    CodebookSettings,
    bootstrap_alignment,
    limit_codebook_size,
    sample_frames,
    train_codebook,
)
from malgwi.training.recipes.words import BEAM, SEARCH, collect_phrases, prepare_word_data
from malgwi.training.settings import setting

ITERATIONS = 6
LDA_DIM = 24
DISTANCES = ("euclidean", "mahalanobis")


@dataclass(frozen=True)
class SemiContinuousSettings(CodebookSettings):
    codebook: int = setting(256, 2, 4096)
    clustering: str = setting("k-means", choices=("splitting", "k-means", "fcm"))
    update: str = setting("ml", choices=("ml", "fcm"))
    distance: str = setting(DISTANCES[0], choices=DISTANCES)
    lda: int | None = setting(None, 0, 100, kind=int)
    shared_variance: float = setting(50.0)
    smoothing: float = setting(5.0)


def train_semicontinuous(job: TrainingJob, settings: SemiContinuousSettings) -> Model:
    front_end, units, shards, utterances_per_word = word_data = prepare_word_data(job, settings, job.features or "mfcc")
    model = bootstrap_alignment(word_data)
    codebook_size = limit_codebook_size(shards, settings.codebook)
    if (
        lda_dim := (LDA_DIM if utterances_per_word >= LARGE_DATA_UTTERANCES_PER_WORD else 0)
        if settings.lda is None
        else settings.lda
    ):
        front_end = add_lda(front_end, model, shards, lda_dim)
    else:  # Euclidean distances need equally scaled dimensions
        front_end = replace(
            front_end, projection=front_end.projection / (sample_frames(shards, codebook_size).std(0) + 1e-6)
        )
        shards.apply_step(project_shard, front_end.projection)
    sample = sample_frames(shards, codebook_size)
    codebook = estimate_single_gaussians(
        accumulate_cluster_stats(sample, train_codebook(sample, codebook_size, settings, job.seed)),
        variance_prior_count=1,
    )
    model = replace(
        model,
        emissions=SemiContinuous(codebook, np.full((units.state_count, codebook_size), 1 / codebook_size, np.float32)),
    )

    def update_emissions(previous: SemiContinuous, stats: EmStats, _step: EmStep) -> SemiContinuous:
        counts, moments = stats.emissions.counts, stats.emissions.codebook
        if settings.update == "fcm":
            moments = shards.map_reduce(
                accumulate_fuzzy_stats, previous.codebook, settings.fuzziness, settings.distance
            )
        weights = estimate_weights(counts, counts.sum(axis=0) / counts.sum(), settings.smoothing)
        return SemiContinuous(update_mle(previous.codebook, moments, settings.shared_variance), weights)

    schedule = [EmStep(BEAM if iteration else None) for iteration in range(settings.iterations or ITERATIONS)]
    model = run_em(model, shards, schedule, update_emissions, "Training")
    utterances = job.collect_aligned_utterances(shards)
    about = summarize_model("semicontinuous", front_end, model, utterances) | {"codebook": codebook_size}
    trained = Model(
        front_end, model, SEARCH, load_baseline("semicontinuous"), about, phrases=collect_phrases(utterances)
    )
    folds = choose_folds(shards, settings, whole_words=True)
    return fit_held_out_confidence(
        trained,
        job,
        folds,
        lambda fold: replace(trained, acoustic=reestimate_without_fold(model, shards, fold, update_emissions)),
        SMALL_WORD_BUDGET,
    )


def accumulate_fuzzy_stats(shard: Shard, codebook: Gaussians, fuzziness: float, distance: str) -> GaussianStats:
    return accumulate_fcm_stats(shard.frames, codebook.means, get_distance_scales(codebook, distance), fuzziness)


def get_distance_scales(gaussians: Gaussians, distance: str) -> Floats:
    """Return the variances that divide squared differences: per Gaussian for `mahalanobis`, else their mean."""
    variances = gaussians.variances
    return variances if distance == "mahalanobis" else np.broadcast_to(variances.mean(axis=0), variances.shape)
