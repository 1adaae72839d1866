"""The `neural` recipe: a GMM-HMM aligns the recordings, and a network is trained to predict each frame's pdf."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from malgwi.confidence.model import load_baseline
from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.extras import require_extra
from malgwi.core.settings import setting
from malgwi.corpus.recording import Recording
from malgwi.decoder.beam_search import SearchSettings
from malgwi.features.front_end import FrontEnd
from malgwi.model.model import Model
from malgwi.parallel.executor import Executor, create_executor
from malgwi.training.confidence.fitting import fit_confidence
from malgwi.training.job import TrainingJob
from malgwi.training.neural.targets import LabeledUtterance, compute_frame_targets
from malgwi.training.recipes.phones import PhoneSettings, train_phones

if TYPE_CHECKING:
    from malgwi.augmentation.pipeline import Augmenter

SEARCH = SearchSettings(language_weight=8.0, beam=14.0, lattice_beam=6.0, max_active=7000, word_penalty=0.5)
HELD_OUT_FRACTION, MAX_HELD_OUT_WORDS, MIN_HELD_OUT_WORDS = 0.08, 5000, 200
ENCODED_COPIES = 3  # in NumPy, encoding costs several epochs of training, so epochs reuse augmented copies


@dataclass(frozen=True)
class NeuralSettings:
    states: int = setting(3, 1, 10)
    iterations: int | None = setting(None, 1, 10_000, kind=int)
    copies: int | None = setting(None, 1, 10_000, kind=int)
    leaves: int | None = setting(None, 1, 30_000, kind=int)
    layers: str = setting("")
    width: int = setting(256, 128, 4096)
    hidden: int = setting(320, 16, 16_384)
    batch: int = setting(40, 1, 1000)
    learning_rate: float = setting(0.004, 1e-6, 1)
    skipping: float = setting(0.05, 0, 0.9)
    least_snr_db: float = setting(0.0, -10, 30)
    confidence: bool = setting(True)


def train_neural(job: TrainingJob, settings: NeuralSettings) -> Model:
    if isinstance(job.features, str) and job.features != "fbank":
        raise UsageError(f"The neural recipe requires fbank or an --encoder, not {job.features}.")
    with require_extra("neural", "The neural recipe"):  # fail now rather than after the alignment
        import torch  # noqa: F401
    from malgwi.augmentation.pipeline import Augmenter
    from malgwi.training.neural.held_out import build_calibration_set

    aligner = train_aligner(job, settings)
    utterances = _label_utterances(job, aligner)
    held_out = (
        _select_held_out([utterance.recording for utterance in utterances], job.seed) if settings.confidence else set()
    )
    training_utterances = [utterance for utterance in utterances if utterance.recording not in held_out]
    noises = [recording for recording in job.recordings if not recording.text]
    augmenter = Augmenter.from_recordings(
        [utterance.recording for utterance in training_utterances], noises, settings.least_snr_db, job.seed
    )
    base_front_end = job.features if isinstance(job.features, FrontEnd) else FrontEnd.for_network(None)
    # pools are far larger than their audio, so they are built locally
    with create_executor(job.executor.jobs, local_only=True) as executor:
        model = train_network(
            aligner,
            training_utterances,
            base_front_end,
            augmenter,
            settings,
            job.ensure_checkpoint_directory(),
            job.seed,
            executor,
        )
    if not held_out:
        return model
    calibration_recordings = build_calibration_set(
        [utterance.recording for utterance in utterances if utterance.recording in held_out], augmenter
    )
    # The default n-gram was trained on the held-out transcripts, which would make their words overconfident.
    about = f"{len(held_out)} held-out recordings"
    calibrated = fit_confidence(
        replace(model, ngram=None), calibration_recordings, about=about, jobs=job.executor.jobs, seed=job.seed
    )
    return replace(model, confidence_model=calibrated.confidence_model)


def train_aligner(job: TrainingJob, settings: NeuralSettings) -> Model:
    """Train the GMM-HMM whose tree, transitions, pronouncer and n-gram the neural model reuses."""
    phone_settings = PhoneSettings(states=settings.states, leaves=settings.leaves, sat=False, confidence=False)
    return train_phones(replace(job, features=None), phone_settings)


def train_network(
    aligner: Model,
    utterances: Sequence[LabeledUtterance],
    base_front_end: FrontEnd,
    augmenter: Augmenter,
    settings: NeuralSettings,
    checkpoint_directory: Path,
    seed: int,
    executor: Executor,
) -> Model:
    """Train the network, starting from that of `base_front_end` if it has one. Saves to `checkpoint_directory`."""
    from malgwi.training.neural.config import BATCHES_PER_POOL, CHUNK_FRAMES, NetworkShape, TrainingConfig
    from malgwi.training.neural.dataset import AugmentedDataset, plan_pools
    from malgwi.training.neural.hardware import is_torch_encoder_faster
    from malgwi.training.neural.trainer import run_training

    encoder, initial_network = base_front_end.encoder, base_front_end.network
    epoch_count = settings.iterations or _choose_epoch_count(
        sum(len(utterance.pdf_ids) for utterance in utterances), bool(encoder or initial_network)
    )
    defer_encoding = bool(encoder) and is_torch_encoder_faster()
    copy_count = min(
        epoch_count, settings.copies or (ENCODED_COPIES if encoder and not defer_encoding else epoch_count)
    )
    specs_by_copy = [
        plan_pools(utterances, copy_index, seed, BATCHES_PER_POOL * settings.batch * CHUNK_FRAMES)
        for copy_index in range(copy_count)
    ]
    config = TrainingConfig(
        NetworkShape.from_network(initial_network)
        if initial_network
        else NetworkShape.create_default(bool(encoder), settings.width, settings.hidden),
        len(aligner.acoustic.self_loop_probs),
        aligner.acoustic.units.background_pdf,
        [spec for epoch in range(epoch_count) for spec in specs_by_copy[epoch % copy_count]],
        settings.batch,
        settings.learning_rate,
        settings.skipping,
        initial_network,
    )
    cache_directory = checkpoint_directory if copy_count < epoch_count else None
    dataset = AugmentedDataset(FrontEnd.for_network(encoder), augmenter, seed, cache_directory, defer_encoding)
    network, softmax = run_training(config, dataset, checkpoint_directory / "network.pt", executor)
    front_end = FrontEnd.for_network(encoder, network)
    about = {key: value for key, value in aligner.about.items() if key != "gaussians"} | front_end.info
    about |= {
        "recipe": "neural",
        "pdfs": softmax.pdf_count,
        "parameters": network.parameter_count + softmax.weights.size,
    }
    acoustic = replace(aligner.acoustic, emissions=softmax)
    return Model(front_end, acoustic, SEARCH, load_baseline("phones"), about, (), aligner.ngram, aligner.pronouncer)


def _label_utterances(job: TrainingJob, aligner: Model) -> list[LabeledUtterance]:
    results = compute_frame_targets(job.get_used_recordings(), aligner, job.executor)
    job.record_skipped(*(result for result in results if isinstance(result, MalgwiError)))
    return [result for result in results if isinstance(result, LabeledUtterance)]


def _select_held_out(recordings: Sequence[Recording], seed: int) -> set[Recording]:
    """Hold out entire speakers if some are small enough, and otherwise single recordings."""
    word_counts = [len((recording.text or "").split()) for recording in recordings]
    target_word_count = min(HELD_OUT_FRACTION * sum(word_counts), MAX_HELD_OUT_WORDS)
    for group_keys in (
        [recording.speaker or str(index) for index, recording in enumerate(recordings)],
        range(len(recordings)),
    ):
        group_ids = np.unique(group_keys, return_inverse=True)[1]
        sizes = np.bincount(group_ids, word_counts)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= target_word_count))
        if sizes[selected_groups := order[sizes[order].cumsum() <= target_word_count]].sum() >= MIN_HELD_OUT_WORDS:
            return {recordings[index] for index in np.flatnonzero(np.isin(group_ids, selected_groups)).tolist()}
    return set()


def _choose_epoch_count(frame_count: int, pretrained: bool) -> int:
    """Return more epochs for a small corpus, which relies on augmentation for its size."""
    return int(np.clip((9 if pretrained else 26) * (3e6 / frame_count) ** 0.5, 3, 100))
