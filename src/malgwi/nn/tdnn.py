"""Inference for a residual TDNN, whose last hidden layer provides the feature frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from malgwi.core.types import Bools, Floats, Halves, Ints
from malgwi.nn.layers import add_relu, apply_layer_norm, splice_normalized
from malgwi.numerics.packed_matmul import PackedMatrix


@dataclass(frozen=True)
class TdnnBlock:
    """x[t] + relu([layer_norm(x[t + tap]) for each tap] @ hidden_weights + bias) @ output_weights. x is zero-padded at
    the edges.
    """

    taps: Ints  # ascending time offsets, including 0
    hidden_weights: Halves  # (taps * width, hidden)
    bias: Floats  # (hidden,)
    output_weights: Halves  # (hidden, width)

    @cached_property
    def packed_weights(self) -> tuple[PackedMatrix, PackedMatrix]:
        return PackedMatrix.from_matrix(self.hidden_weights), PackedMatrix.from_matrix(self.output_weights)


@dataclass(frozen=True)
class Tdnn:
    """Computes one output per `stride` input frames, and repeats it `stride` times."""

    stride: int
    taps: Ints  # ascending input offsets of output k from frame k * stride, including 0
    mean: Floats  # (input dim,) also the padding value at the edges
    input_weights: Floats  # (taps * input dim, width)
    bias: Floats  # (width,)
    blocks: tuple[TdnnBlock, ...]
    vad_weights: Floats  # (width + 1,) weights and bias of the speech logit

    @cached_property
    def packed_weights(self) -> PackedMatrix:
        return PackedMatrix.from_matrix(self.input_weights)

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def parameter_count(self) -> int:
        return self.input_weights.size + sum(
            block.hidden_weights.size + block.output_weights.size for block in self.blocks
        )


class TdnnStream:
    """Streaming inference: emits each frame once its right context is available.

    Its arrays are replaced, never modified.
    """

    def __init__(self, network: Tdnn) -> None:
        self._network = network
        self._input_buffer = np.zeros((-network.taps[0], len(network.mean)), np.float32)
        self._block_buffers = tuple(np.zeros((-block.taps[0], network.width), np.float32) for block in network.blocks)
        self._pending_count = 0  # frames received but not yet emitted

    def feed(self, inputs: Floats, last: bool) -> tuple[Floats, Bools]:
        """Return the output frames and their speech mask."""
        network = self._network
        self._pending_count += len(inputs)
        activations, block_buffers = self._apply_input_layer(inputs, last), []
        for block, previous_buffer in zip(network.blocks, self._block_buffers, strict=True):
            left_context, right_context = -int(block.taps[0]), int(block.taps[-1])
            buffer = np.concatenate(
                [previous_buffer, activations, np.zeros((right_context * last, network.width), np.float32)]
            )
            ready_count = max(0, len(buffer) - left_context - right_context)
            hidden_weights, output_weights = block.packed_weights
            hidden = hidden_weights.multiply_rows(splice_normalized(buffer, block.taps + left_context, ready_count))
            add_relu(hidden, block.bias)
            activations = output_weights.multiply_rows(hidden)
            activations += buffer[left_context : left_context + ready_count]
            block_buffers.append(buffer[ready_count:].copy())
        self._block_buffers = tuple(block_buffers)
        frames = apply_layer_norm(activations)
        is_speech = frames @ network.vad_weights[:-1] > -network.vad_weights[-1]
        output_count = min(self._pending_count, network.stride * len(frames))
        self._pending_count -= output_count
        return frames.repeat(network.stride, axis=0)[:output_count], is_speech.repeat(network.stride)[:output_count]

    def _apply_input_layer(self, inputs: Floats, last: bool) -> Floats:
        network = self._network
        taps, stride = network.taps - network.taps[0], network.stride
        # Wait for a full stride, so that no frame is emitted before it is received.
        right_context = max(int(network.taps[-1]), stride - 1)
        padding = np.zeros((right_context * last, len(network.mean)), np.float32)
        buffer = np.concatenate([self._input_buffer, inputs - network.mean, padding])
        starts = np.arange(0, len(buffer) + network.taps[0] - right_context, stride)
        self._input_buffer = buffer[stride * len(starts) :].copy()
        activations = network.packed_weights.multiply_rows(
            buffer[starts[:, None] + taps].reshape(len(starts), len(network.input_weights))
        )
        activations += network.bias
        return activations
