"""Whisper's decoder, with a key-value cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats, Longs
from malgwi.nn.layers import apply_layer_norm, compute_softmax
from malgwi.nn.whisper.blocks import (
    HEAD_DIM,
    KeyValues,
    Linear,
    MatrixType,
    TransformerLayer,
    compute_attention,
    pop_layer,
    pop_linear,
    split_heads,
)
from malgwi.nn.whisper.weights import count_layers

type Memory = Sequence[KeyValues]  # what each layer's cross-attention reads


class DecoderLayer(NamedTuple):
    common: TransformerLayer
    cross_query_projection: Linear
    cross_kv_projection: Linear
    cross_output_projection: Linear


@dataclass
class DecoderState:
    """The keys and values of a batch of token sequences. Lowering `length` discards the last tokens."""

    memory: Memory
    cache: Floats  # (layers, 2, batch, heads, capacity, HEAD_DIM)
    length: int = 0

    def select_sequences(self, indices: Sequence[int], free_capacity: int) -> DecoderState:
        """A new state with copies of the sequences `indices`, which can grow by `free_capacity` tokens."""
        layer_count, _, _, head_count, _, _ = self.cache.shape
        cache = np.empty((layer_count, 2, len(indices), head_count, self.length + free_capacity, HEAD_DIM), np.float32)
        cache[..., : self.length, :] = self.cache[:, :, list(indices), :, : self.length]
        return DecoderState(self.memory, cache, self.length)


class TextDecoder:
    def __init__(self, tensors: dict[str, Floats], matrix_type: MatrixType) -> None:
        """Consumes `tensors`, so that the weights are never in memory twice."""
        self._embeddings = matrix_type.from_matrix(tensors.pop("embed_tokens.weight").T)  # also the output projection
        self._positions = tensors.pop("embed_positions.weight")
        self._final_gain, self._final_bias = tensors.pop("layer_norm.weight"), tensors.pop("layer_norm.bias")
        self._layers = [
            DecoderLayer(
                pop_layer(tensors, matrix_type, prefix),
                pop_linear(tensors, matrix_type, prefix, "encoder_attn.q_proj", norm="encoder_attn_layer_norm"),
                pop_linear(tensors, matrix_type, prefix, "encoder_attn.k_proj", "encoder_attn.v_proj"),
                pop_linear(tensors, matrix_type, prefix, "encoder_attn.out_proj"),
            )
            for prefix in [f"layers.{layer_index}" for layer_index in range(count_layers(tensors))]
        ]

    @property
    def max_length(self) -> int:
        """In tokens, with the prompt."""
        return len(self._positions)

    def project_encoding(self, encoded: Floats) -> list[KeyValues]:
        """Each layer's cross-attention keys and values for the encoder's output, (positions, width)."""
        return [KeyValues(*split_heads(layer.cross_kv_projection(encoded), 2)) for layer in self._layers]

    def create_state(self, memory: Memory, capacity: int) -> DecoderState:
        """The state of one empty sequence that can grow to `capacity` tokens."""
        head_count = len(self._final_gain) // HEAD_DIM
        return DecoderState(memory, np.empty((len(self._layers), 2, 1, head_count, capacity, HEAD_DIM), np.float32))

    def append_tokens(self, state: DecoderState, tokens: Longs) -> Floats:
        """Extend `state` by `tokens`, (batch, count), and return their hidden vectors, (batch, count, width)."""
        batch_size, token_count = tokens.shape
        start, state.length = state.length, state.length + token_count
        rows = self._embeddings.get_columns(tokens.ravel())
        rows += np.tile(self._positions[start : state.length], (batch_size, 1))
        causal_mask = np.triu(np.full((token_count, state.length), -np.inf, np.float32), start + 1)
        for layer, cache, memory in zip(self._layers, state.cache, state.memory, strict=True):
            projected = layer.common.qkv_projection(apply_layer_norm(rows))
            qkv = projected.reshape(batch_size, token_count, 3, -1, HEAD_DIM).transpose(2, 0, 3, 1, 4)
            cache[..., start : state.length, :] = qkv[1:]
            keys, values = cache[..., : state.length, :]
            attended = compute_softmax(qkv[0] @ keys.mT + causal_mask) @ values
            rows += layer.common.output_projection(attended.swapaxes(1, 2).reshape(rows.shape))
            queries = split_heads(layer.cross_query_projection(apply_layer_norm(rows)), 1)[0]
            rows += layer.cross_output_projection(compute_attention(queries, memory))
            rows += layer.common.fc2(layer.common.fc1.forward_gelu(apply_layer_norm(rows)))
        hidden: Floats = apply_layer_norm(rows) * self._final_gain + self._final_bias
        return hidden.reshape(batch_size, token_count, -1)

    def compute_logits(self, hidden: Floats) -> Floats:
        """(rows, width) to (rows, vocabulary size)."""
        return self._embeddings.multiply_rows(hidden)
