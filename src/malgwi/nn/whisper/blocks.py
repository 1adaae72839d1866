"""The linear layers and the attention that Whisper's encoder and decoder share."""

from typing import NamedTuple

import numpy as np

from malgwi.core.types import Floats
from malgwi.nn.layers import add_gelu, exponentiate_rows
from malgwi.numerics.packed_matmul import CACHED_FLOATS, PackedMatrix
from malgwi.numerics.quantized_matmul import QuantizedMatrix

HEAD_DIM = 64  # in every model size

type MatrixType = type[PackedMatrix] | type[QuantizedMatrix]


class Linear(NamedTuple):
    weights: PackedMatrix | QuantizedMatrix
    bias: Floats

    def __call__(self, rows: Floats) -> Floats:
        outputs = self.weights.multiply_rows(rows)
        outputs += self.bias
        return outputs

    def forward_gelu(self, rows: Floats) -> Floats:
        outputs = self.weights.multiply_rows(rows)
        add_gelu(outputs, self.bias)
        return outputs


class TransformerLayer(NamedTuple):
    """The gain and bias of each layer norm are folded into the product that follows it."""

    qkv_projection: Linear  # to queries, keys and values
    output_projection: Linear
    fc1: Linear
    fc2: Linear


class KeyValues(NamedTuple):
    keys: Floats  # (heads, positions, HEAD_DIM)
    values: Floats
    log_counts: Floats | None = None  # (heads, 1, positions) of the positions that each key stands for; default 1


def split_heads(rows: Floats, part_count: int) -> Floats:
    """A view of (positions, part_count * width) as (part_count, heads, positions, HEAD_DIM)."""
    return rows.reshape(len(rows), part_count, -1, HEAD_DIM).transpose(1, 2, 0, 3)


def compute_attention(queries: Floats, memory: KeyValues) -> Floats:
    """Attention of scaled `queries`, (heads, rows, HEAD_DIM), over `memory`. Shape (rows, width)."""
    (head_count, row_count, _), position_count = queries.shape, memory.keys.shape[1]
    group_size = head_count if head_count * row_count * position_count <= CACHED_FLOATS else 1
    attended = np.empty((row_count, head_count, HEAD_DIM), np.float32)
    row_sums = np.empty((group_size, row_count, 1), np.float32)
    for first_head in range(0, head_count, group_size):
        heads = slice(first_head, first_head + group_size)
        weights = np.ascontiguousarray(queries[heads] @ memory.keys[heads].mT)
        if memory.log_counts is not None:
            weights += memory.log_counts[heads]
        weight_rows = weights.reshape(-1, position_count)
        exponentiate_rows(weight_rows, weight_rows.max(axis=1), row_sums.ravel())
        np.divide(weights @ memory.values[heads], row_sums, out=attended.swapaxes(0, 1)[heads])
    return attended.reshape(row_count, -1)


def pop_linear(tensors: dict[str, Floats], matrix_type: MatrixType, prefix: str, *names: str, norm: str = "") -> Linear:
    """Remove the layers `names` under `prefix` from `tensors`, and return one layer that concatenates their outputs.

    The layer norm `norm` and the scale of the queries are folded in.
    """
    weight_parts, bias_parts = [], []
    for name in names:
        weights = tensors.pop(f"{prefix}.{name}.weight")  # (outputs, inputs)
        bias = tensors.pop(f"{prefix}.{name}.bias", np.zeros(len(weights), np.float32))
        scale = np.float32(HEAD_DIM**-0.5 if name.endswith("q_proj") else 1)
        weight_parts.append(weights * scale)
        bias_parts.append(bias * scale)
    weights, bias = np.concatenate(weight_parts), np.concatenate(bias_parts)
    if norm:
        bias += weights @ tensors.pop(f"{prefix}.{norm}.bias")
        weights *= tensors.pop(f"{prefix}.{norm}.weight")
    return Linear(matrix_type.from_matrix(weights.T), bias)


def pop_layer(tensors: dict[str, Floats], matrix_type: MatrixType, prefix: str) -> TransformerLayer:
    """Remove the self-attention and feed-forward weights under `prefix` from `tensors`."""
    qkv_names = (f"self_attn.{name}_proj" for name in "qkv")
    return TransformerLayer(
        pop_linear(tensors, matrix_type, prefix, *qkv_names, norm="self_attn_layer_norm"),
        pop_linear(tensors, matrix_type, prefix, "self_attn.out_proj"),
        pop_linear(tensors, matrix_type, prefix, "fc1", norm="final_layer_norm"),
        pop_linear(tensors, matrix_type, prefix, "fc2"),
    )
