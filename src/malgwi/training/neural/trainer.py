"""Frame-level cross-entropy training of the network, with checkpoints."""

import io
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from malgwi.acoustic.softmax import Softmax
from malgwi.core.files import write_file
from malgwi.core.progress import track_progress
from malgwi.core.types import Bools, Ints
from malgwi.nn.tdnn import Tdnn
from malgwi.parallel.executor import Executor
from malgwi.training.neural.config import CHUNK_FRAMES, TrainingConfig
from malgwi.training.neural.dataset import ANY_SILENCE, AugmentedDataset, ExamplePool
from malgwi.training.neural.encoding import BatchEncoder
from malgwi.training.neural.hardware import autocast_bfloat16, has_bfloat16, select_device
from malgwi.training.neural.module import TdnnModule

MIN_BATCHES_PER_POOL = 8  # so that a small corpus still gets enough updates
WARMUP_FRACTION, DECAY_FRACTION = 0.02, 0.6  # of the whole run
MOMENTUM, WEIGHT_DECAY, VAD_LOSS_WEIGHT = 0.95, 0.1, 0.3
MAX_FEATURE_MASK_FRACTION, MAX_TIME_MASK_FRAMES, MASK_COUNT = 0.16, 12, 2  # SpecAugment; the maxima are per mask
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Muon's quintic, by Keller Jordan and others
CHECKPOINT_SECONDS = 60
SILENCE_BOOST = 1.5  # log likelihood per frame; without it, noise next to a command is decoded as a grammar word

log = logging.getLogger(__name__)


def run_training(
    config: TrainingConfig, dataset: AugmentedDataset, checkpoint_path: Path, executor: Executor
) -> tuple[Tdnn, Softmax]:
    """Train from `checkpoint_path` if it exists. Each pool's index seeds its RNG, so a resumed run is identical."""
    trainer, completed_count = Trainer(config, dataset), 0
    if checkpoint_path.exists():
        completed_count = trainer.load_checkpoint(checkpoint_path)
        log.info(
            "Resuming the network from its checkpoint, %.0f%% done.", 100 * completed_count / len(config.pool_specs)
        )
    last_save_time = time.monotonic()
    pools = track_progress(
        executor.map(dataset.load_pool, config.pool_specs[completed_count:]),
        "Training the network",
        len(config.pool_specs) - completed_count,
    )
    for pool_index, pool in enumerate(pools, completed_count):
        loss = trainer.train_on_pool(pool, pool_index, np.random.default_rng([dataset.seed, pool_index]))
        log.debug("Pool %d of %d: loss %.3f", pool_index + 1, len(config.pool_specs), loss)
        if time.monotonic() - last_save_time >= CHECKPOINT_SECONDS:
            trainer.save_checkpoint(checkpoint_path, pool_index + 1)
            last_save_time = time.monotonic()
    return trainer.export_model()


class Trainer:
    """Optimizes the weight matrices with Muon (orthogonalized updates), which needs about half the epochs of Adam."""

    def __init__(self, config: TrainingConfig, dataset: AugmentedDataset) -> None:
        self._config = config
        self._device = select_device()
        self._use_bfloat16 = has_bfloat16(self._device)
        encoder = dataset.front_end.encoder if dataset.defer_encoding else None
        self._encoder = BatchEncoder(encoder, self._device) if encoder else None
        sample = self._prepare_inputs(dataset.load_pool(config.pool_specs[0]))[::7].float().cpu().numpy()
        self._mean = config.initial_network.mean if config.initial_network else sample.mean(axis=0)
        self._std = sample.std(axis=0) + np.float32(1e-3)
        self._pdf_counts = torch.ones(config.pdf_count, dtype=torch.float64)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(dataset.seed)
            self._module = TdnnModule(config.shape, len(self._mean), config.pdf_count)
        if config.initial_network:
            self._module.load_network(config.initial_network, self._std)
        self._module.to(self._device)
        matrices_by_shape, adam_parameters = defaultdict[torch.Size, list[Tensor]](list), list[Tensor]()
        for name, parameter in self._module.named_parameters():
            (
                adam_parameters
                if parameter.ndim == 1 or name == "output.weight"
                else matrices_by_shape[parameter.shape]
            ).append(parameter)
        self._matrices = list(matrices_by_shape.values())  # matrices of equal shape are updated as one batch
        self._momenta = [
            torch.zeros(len(group), *shape, device=self._device) for shape, group in matrices_by_shape.items()
        ]
        self._adam = torch.optim.AdamW(adam_parameters, betas=(0.9, 0.98), weight_decay=0.01)

    def train_on_pool(self, pool: ExamplePool, pool_index: int, rng: Generator) -> float:
        """Run one pass over `pool`, and return its mean loss."""
        config, losses = self._config, []
        self._update_pdf_counts(pool.pdf_ids)
        for pool_fraction, inputs, pdf_ids in self._iter_batches(pool, rng):
            progress = (pool_index + pool_fraction) / len(config.pool_specs)
            block_scales = (rng.random((len(config.shape.blocks), len(inputs))) >= config.block_drop_prob) / (
                1 - config.block_drop_prob
            )
            with autocast_bfloat16(self._device):
                logits = self._module(inputs, self._to_device(block_scales))
            loss = _compute_loss(logits.float(), pdf_ids, config.background_pdf)
            loss.backward()  # type: ignore[no-untyped-call]
            self._step_optimizers(
                config.learning_rate * min(1, progress / WARMUP_FRACTION, (1 - progress) / DECAY_FRACTION)
            )
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def export_model(self) -> tuple[Tdnn, Softmax]:
        background_pdf, prior = self._config.background_pdf, self._pdf_counts.numpy().copy()
        prior[background_pdf] = 0
        prior /= prior.sum()
        prior[background_pdf] = prior[background_pdf + 1 :].sum()
        prior[:background_pdf] *= np.exp(-SILENCE_BOOST)
        return self._module.export_model(self._mean, self._std, np.log(prior).astype(np.float32), background_pdf)

    def save_checkpoint(self, path: Path, completed_count: int) -> None:
        state = (completed_count, self._module.state_dict(), self._adam.state_dict(), self._momenta, self._pdf_counts)
        torch.save(state, content := io.BytesIO())
        write_file(path, content.getvalue())

    def load_checkpoint(self, path: Path) -> int:
        completed_count, module_state, adam_state, momenta, self._pdf_counts = torch.load(
            path, "cpu", weights_only=True
        )
        self._module.load_state_dict(module_state)
        self._adam.load_state_dict(adam_state)
        self._momenta = [momentum.to(self._device) for momentum in momenta]
        return int(completed_count)

    def _update_pdf_counts(self, pdf_ids: Ints) -> None:
        counts = np.bincount(pdf_ids - ANY_SILENCE, minlength=self._config.pdf_count + 1).astype(np.float64)
        counts[1 : 1 + self._config.background_pdf] += counts[0] / self._config.background_pdf
        self._pdf_counts += torch.from_numpy(counts[1:])

    def _to_device(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array).to(self._device, non_blocking=True)

    def _prepare_inputs(self, pool: ExamplePool) -> Tensor:
        inputs = self._to_device(pool.inputs)
        return self._encoder.encode_examples(inputs, pool.lengths) if self._encoder else inputs

    def _iter_batches(self, pool: ExamplePool, rng: Generator) -> Iterator[tuple[float, Tensor, Tensor]]:
        """Yield the fraction of the pool done, inputs (batch, frames, dim) and pdf ids (batch, steps, stride)."""
        inputs = self._prepare_inputs(pool)
        pdf_ids, (frame_count, dim) = self._to_device(pool.pdf_ids).long().reshape(len(inputs), -1), inputs.shape
        chunk_length = CHUNK_FRAMES // pdf_ids.shape[1]
        starts = rng.permutation(np.arange(0, frame_count, chunk_length)) + rng.integers(chunk_length)
        batch_count = max(-(-len(starts) // self._config.batch_size), min(MIN_BATCHES_PER_POOL, len(starts) // 6))
        mean, std = self._to_device(self._mean), self._to_device(self._std)
        for batch_index, batch_starts in enumerate(np.array_split(starts, batch_count)):
            rows = self._to_device((batch_starts[:, None] + np.arange(chunk_length)) % frame_count)
            chunks = inputs[rows].float().sub_(mean).div_(std)
            chunks *= self._to_device(
                _sample_keep_mask(len(batch_starts), dim, int(MAX_FEATURE_MASK_FRACTION * dim), rng)
            )[:, None]
            chunks *= self._to_device(
                _sample_keep_mask(len(batch_starts), chunk_length, MAX_TIME_MASK_FRAMES // pdf_ids.shape[1], rng)
            )[:, :, None]
            yield (
                (batch_index + 0.5) / batch_count,
                chunks,
                pdf_ids[rows].reshape(len(batch_starts), -1, self._config.shape.stride),
            )

    @torch.no_grad()
    def _step_optimizers(self, learning_rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self._module.parameters(), 1.0)
        for matrices, momenta in zip(self._matrices, self._momenta, strict=True):
            gradients = torch.stack([parameter.grad for parameter in matrices if parameter.grad is not None])
            directions = gradients.lerp_(momenta.lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            directions = _orthogonalize_matrices(directions.bfloat16() if self._use_bfloat16 else directions)
            for matrix, direction in zip(matrices, directions, strict=True):
                # This scale matches Adam's update size, so that both use one learning rate.
                matrix.mul_(1 - learning_rate * WEIGHT_DECAY).add_(
                    direction, alpha=-learning_rate * 0.2 * max(matrix.shape) ** 0.5
                )
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._module.zero_grad()


def _compute_loss(logits: Tensor, pdf_ids: Tensor, background_pdf: int) -> Tensor:
    """Cross entropy plus the weighted VAD loss. Each output step is scored against all frames of its stride."""
    log_posteriors = functional.log_softmax(logits[..., :-1], dim=-1)
    silence_log_probs = log_posteriors[..., :background_pdf].logsumexp(dim=-1, keepdim=True)
    target_log_probs = torch.where(
        pdf_ids == ANY_SILENCE, silence_log_probs, log_posteriors.gather(-1, pdf_ids.clamp(min=0))
    )
    vad_loss = functional.binary_cross_entropy_with_logits(
        logits[..., -1], (pdf_ids > background_pdf).float().mean(dim=-1)
    )
    return VAD_LOSS_WEIGHT * vad_loss - target_log_probs.mean()


def _sample_keep_mask(chunk_count: int, size: int, max_width: int, rng: Generator) -> Bools:
    """Sample SpecAugment masks along one axis. Shape (chunk_count, size); True where not masked."""
    offsets = np.arange(size) - rng.integers(size, size=(MASK_COUNT, chunk_count, 1))
    return np.asarray(
        ((offsets < 0) | (offsets >= rng.integers(1 + max_width, size=(MASK_COUNT, chunk_count, 1)))).all(axis=0)
    )


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Newton-Schulz orthogonalization of a batch of shape (matrix_count, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        grams = matrices @ matrices.mT
        matrices = matrices.baddbmm(grams.baddbmm(grams, grams, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
