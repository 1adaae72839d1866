"""Reads the tensors of a Whisper checkpoint in the safetensors layout of the transformers library."""

import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from malgwi.core.errors import ModelError
from malgwi.core.types import Floats
from malgwi.nn.whisper.download import list_shards, make_checkpoint_error

TENSOR_NAME = re.compile(r"(?:model\.)?(encoder|decoder)\.((?:layers\.(\d+)\.)?.+)")

type Stack = Literal["encoder", "decoder"]


class EncoderDimensions(NamedTuple):
    layer_count: int
    width: int
    band_count: int


class _TensorEntry(NamedTuple):
    shard: Path
    stored_name: str
    layer_index: int  # 0 for a tensor outside the layers
    shape: list[int]
    dtype: str


def read_dimensions(path: Path) -> EncoderDimensions:
    entries = _list_tensors(path, "encoder")
    if "layers.0.fc1.weight" not in entries or "conv1.weight" not in entries or len(entries["conv1.weight"].shape) != 3:
        raise ModelError(f"{path} is not a Whisper model in the layout of the transformers library.")
    width, band_count, _ = entries["conv1.weight"].shape
    return EncoderDimensions(count_layers(entries), width, band_count)


def count_layers(tensors: Mapping[str, object]) -> int:
    return sum(name.endswith("fc1.weight") for name in tensors)


def read_tensors(path: Path, stack: Stack, layer_count: int | None = None) -> dict[str, Floats]:
    """The float32 tensors needed for the first `layer_count` layers (default: all), keyed by name within `stack`."""
    tensors = {}
    for name, entry in _list_tensors(path, stack).items():
        if layer_count is None or entry.layer_index < layer_count:
            if entry.dtype == "BF16":
                import_module("ml_dtypes")  # registers bfloat16 with NumPy
            # reopened per tensor; otherwise its mapped pages double the resident memory
            with _open_shard(entry.shard) as file:
                tensors[name] = file.get_tensor(entry.stored_name).astype(np.float32, copy=False)
    return tensors


def compute_checksum(tensors: Mapping[str, Floats]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].data, checksum)
    return checksum


def _list_tensors(path: Path, stack: Stack) -> dict[str, _TensorEntry]:
    entries = {}
    for shard in list_shards(path):
        with _open_shard(shard) as file:
            for match in map(TENSOR_NAME.fullmatch, file.keys()):
                if match and match[1] == stack:
                    view = file.get_slice(match[0])
                    entries[match[2]] = _TensorEntry(
                        shard, match[0], int(match[3] or 0), view.get_shape(), view.get_dtype()
                    )
    return entries


@contextmanager
def _open_shard(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, OSError, TypeError) as cause:
        raise make_checkpoint_error(path, f"cannot be read ({cause})") from None
