"""Whisper's encoder in PyTorch. On a GPU or in bfloat16, it is fast enough to re-encode the data in every epoch."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from malgwi.core.types import Longs
from malgwi.nn.whisper.blocks import HEAD_DIM, Linear
from malgwi.nn.whisper.encoder import OFFLINE_WINDOWS, PADDING_FRAMES, SILENCE_VALUE, STRIDE, Encoder
from malgwi.training.neural.hardware import autocast_bfloat16
from malgwi.training.neural.module import apply_layer_norm

MAX_SEGMENT_FRAMES = sum(OFFLINE_WINDOWS)  # a longer example is split
BUCKET_FRAMES = 32  # segments in one length bucket are batched together


class BatchEncoder:
    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        self._encoder, self._device, transformer = encoder, device, encoder.load_transformer()
        self._convolutions = [self._to_device(linear) for linear in transformer.convolutions]
        self._positions = torch.tensor(transformer.positions, device=device)
        self._layers = [[self._to_device(linear) for linear in layer] for layer in transformer.layers]

    @torch.no_grad()
    def encode_examples(self, log_mels: Tensor, lengths: Longs) -> Tensor:
        """Encode concatenated examples of even `lengths`: (frames, bands) Whisper input to (frames / STRIDE, dim)."""
        buckets = defaultdict[int, list[tuple[int, int]]](list)
        for end, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True):
            for start in range(end - length, end, MAX_SEGMENT_FRAMES):
                frame_count = min(MAX_SEGMENT_FRAMES, end - start)
                buckets[frame_count // BUCKET_FRAMES].append((start, frame_count))
        encoded = torch.empty(len(log_mels) // STRIDE, self._encoder.dim, dtype=torch.float16, device=self._device)
        for segments in buckets.values():
            starts, sizes = torch.tensor(segments, device=self._device).T[:, :, None]
            offsets = torch.arange(
                -PADDING_FRAMES, max(size for _, size in segments) + PADDING_FRAMES, device=self._device
            )
            rows, in_segment = starts + offsets, (offsets >= 0) & (offsets < sizes)
            batch = torch.where(
                in_segment[..., None], log_mels[rows.clamp(0, len(log_mels) - 1)].float(), SILENCE_VALUE
            )
            with autocast_bfloat16(self._device):
                outputs = self._run_transformer(batch, offsets < sizes + PADDING_FRAMES)
            output_mask = in_segment[:, ::STRIDE]
            encoded[rows[:, ::STRIDE][output_mask] // STRIDE] = outputs[output_mask].half()
        return encoded

    def _run_transformer(self, state: Tensor, valid_mask: Tensor) -> Tensor:
        """`valid_mask` has shape (batch, frames), and is False for padding."""
        for convolution, stride in zip(self._convolutions, (1, STRIDE), strict=True):
            padded = functional.pad(state * valid_mask[..., None], (0, 0, 1, 1))
            taps = [padded[:, tap : tap + state.shape[1] : stride] for tap in range(3)]
            state = functional.gelu(functional.linear(torch.cat(taps, dim=2), *convolution))
        state = state + self._positions[: state.shape[1]]
        layer_outputs, normalized, attention_mask = (
            [],
            apply_layer_norm(state),
            valid_mask[:, None, None, ::STRIDE].contiguous(),
        )
        for layer_number, (qkv_projection, output_projection, mlp_up, mlp_down) in enumerate(self._layers, 1):
            heads = (
                functional.linear(normalized, *qkv_projection)
                .view(*state.shape[:2], 3, -1, HEAD_DIM)
                .permute(2, 0, 3, 1, 4)
            )
            attended = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2], attention_mask, scale=1.0)
            state = state + functional.linear(attended.transpose(1, 2).flatten(2), *output_projection)
            state = state + functional.linear(
                functional.gelu(functional.linear(apply_layer_norm(state), *mlp_up)), *mlp_down
            )
            normalized = apply_layer_norm(state)
            layer_outputs += [normalized] if layer_number in self._encoder.layers else []
        return torch.cat(layer_outputs, dim=2)

    def _to_device(self, linear: Linear) -> tuple[Tensor, Tensor]:
        weights = np.ascontiguousarray(linear.weights.to_matrix().T)
        return torch.tensor(weights, device=self._device), torch.tensor(linear.bias, device=self._device)
