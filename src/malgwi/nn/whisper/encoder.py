"""Whisper's encoder, and its use as a streaming feature extractor without padding to 30 s."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from malgwi.core.errors import UsageError
from malgwi.core.types import Floats
from malgwi.nn.layers import apply_layer_norm
from malgwi.nn.whisper.blocks import KeyValues, Linear, MatrixType, compute_attention, pop_layer, split_heads
from malgwi.nn.whisper.download import check_download, find_checkpoint, is_directory, make_checkpoint_error
from malgwi.nn.whisper.padding import Padding
from malgwi.nn.whisper.weights import compute_checksum, read_dimensions, read_tensors
from malgwi.numerics.packed_matmul import PackedMatrix

STRIDE = 2  # input frames per encoder frame
LOG_RANGE, LOG_PEAK = 8.0, 1.0  # of a window's log10 energies: Whisper's dynamic range, and the value of the maximum
SILENCE_VALUE = (LOG_PEAK - LOG_RANGE + 4) / 4  # Whisper's input value for a band with zero energy
PADDING_FRAMES = 30  # of silence at each end of a recording; without it, tightly trimmed words are misrecognized
MIN_PEAK_ENERGY = 1e-9  # a window with a lower peak band energy is not amplified further


class WindowConfig(NamedTuple):
    """A fixed window grid, in frames. Each hop is encoded with its left and right context."""

    left_context: int
    hop: int
    right_context: int


OFFLINE_WINDOWS = WindowConfig(200, 1400, 200)  # most utterances fit in one window, and attention stays cheap
STREAMING_WINDOWS = WindowConfig(60, 300, 40)


@dataclass(frozen=True)
class Encoder:
    """A reference to Whisper encoder weights, which a model file stores instead of the weights."""

    source: str  # a hub name or a directory
    layers: tuple[int, ...]  # 1-based; their layer-normalized outputs are concatenated in each frame
    band_count: int
    dim: int
    checksum: int  # of the weights that the model was trained on

    @classmethod
    def from_source(cls, source: str, layers: tuple[int, ...] = ()) -> Encoder:
        source = str(Path(source).resolve()) if is_directory(source) else source
        path = find_checkpoint(source)
        check_download(path)
        depth, width, band_count = read_dimensions(path)
        default_layer = depth - depth // 6  # the last layers of a deep encoder are more lexical than phonetic
        layers = tuple(sorted(set(layers or (max(1, default_layer - 1), default_layer))))
        if not 1 <= layers[0] <= layers[-1] <= depth:
            raise UsageError(f"The encoder of {source} has layers 1 to {depth}, not {', '.join(map(str, layers))}.")
        return cls(
            source, layers, band_count, width * len(layers), compute_checksum(read_tensors(path, "encoder", layers[-1]))
        )

    def load_transformer(self) -> Transformer:
        with _LOAD_LOCK:
            return _load_transformer(self)


class Transformer:
    def __init__(
        self, tensors: dict[str, Floats], layers: tuple[int, ...], matrix_type: MatrixType = PackedMatrix
    ) -> None:
        """Consumes `tensors`, so that the weights are never in memory twice."""
        self._output_layers = layers
        self.convolutions = [
            Linear(
                PackedMatrix.from_matrix(np.concatenate(tensors.pop(f"{name}.weight").T)), tensors.pop(f"{name}.bias")
            )
            for name in ("conv1", "conv2")
        ]
        self.positions = tensors.pop("embed_positions.weight")
        self.layers = [pop_layer(tensors, matrix_type, f"layers.{layer_index}") for layer_index in range(layers[-1])]

    def encode_frames(self, log_mel: Floats) -> Floats:
        """(frames, bands) of Whisper's input, at most 30 s, to (frames / STRIDE, dim)."""
        outputs = enumerate(self.run_layers(log_mel), 1)
        return np.hstack([frames for layer_number, (frames, _) in outputs if layer_number in self._output_layers])

    def run_layers(self, log_mel: Floats, padding: Sequence[Padding] = ()) -> Iterator[tuple[Floats, KeyValues]]:
        """Yield each layer's normalized output, and its keys and values.

        With `padding` for each layer, the frames also attend to the rest of a 30 s window.
        """
        state = log_mel
        for convolution, stride in zip(self.convolutions, (1, STRIDE), strict=True):
            padded = np.pad(state, ((1, 1), (0, 0)))
            state = convolution.forward_gelu(np.hstack([padded[tap : tap + len(state) : stride] for tap in range(3)]))
        state += self.positions[: len(state)]
        normalized = apply_layer_norm(state)
        for layer_index, layer in enumerate(self.layers):
            queries, keys, values = split_heads(layer.qkv_projection(normalized), 3)
            key_values = KeyValues(keys, values)
            memory = padding[layer_index].pad_window(key_values) if padding else key_values
            state += layer.output_projection(compute_attention(queries, memory))
            state += layer.fc2(layer.fc1.forward_gelu(apply_layer_norm(state)))
            normalized = apply_layer_norm(state)
            yield normalized, key_values


class EncoderStream:
    """Converts band energies to encoded frames, one per input frame. Its buffer is replaced, never modified."""

    def __init__(self, encoder: Encoder, windows: WindowConfig) -> None:
        self._transformer, self._windows, self._dim = encoder.load_transformer(), windows, encoder.dim
        self._buffer = np.zeros((PADDING_FRAMES, encoder.band_count), np.float32)
        self._left_context_count = PADDING_FRAMES  # buffered frames that serve only as context

    def feed(self, energies: Floats, last: bool) -> Floats:
        left_context, hop, right_context = self._windows
        buffer, offset = np.concatenate([self._buffer, energies]), self._left_context_count
        parts = [np.empty((0, self._dim), np.float32)]
        while len(buffer) > offset + hop + right_context:
            parts.append(self._encode_window(buffer[: offset + hop + right_context])[offset : offset + hop])
            buffer, offset = buffer[offset + hop - left_context :], left_context
        if last and len(buffer) > offset:
            parts.append(self._encode_window(np.pad(buffer, ((0, PADDING_FRAMES), (0, 0))))[offset : len(buffer)])
        self._buffer, self._left_context_count = buffer, offset
        return np.concatenate(parts)

    def _encode_window(self, energies: Floats) -> Floats:
        return self._transformer.encode_frames(compute_whisper_input(energies)).repeat(STRIDE, axis=0)


def compute_whisper_input(energies: Floats) -> Floats:
    """Whisper's log mel scaling, relative to the window's maximum so that it is invariant to gain."""
    relative = np.maximum(energies / max(energies.max(), np.float32(MIN_PEAK_ENERGY)), np.float32(10**-LOG_RANGE))
    log_mel: Floats = (np.log10(relative) + np.float32(LOG_PEAK + 4)) / np.float32(4)
    return log_mel


_LOAD_LOCK = threading.Lock()


@lru_cache(maxsize=2)
def _load_transformer(encoder: Encoder) -> Transformer:
    path = find_checkpoint(encoder.source)
    (depth, width, band_count), tensors = read_dimensions(path), read_tensors(path, "encoder", encoder.layers[-1])
    shapes_match = encoder.layers[-1] <= depth and (encoder.dim, encoder.band_count) == (
        width * len(encoder.layers),
        band_count,
    )
    if not shapes_match or compute_checksum(tensors) != encoder.checksum:
        raise make_checkpoint_error(path, f"is damaged, or is not the {encoder.source} that this model was trained on")
    return Transformer(tensors, encoder.layers)
