"""The whole Whisper network with cached padding, and its disk cache.

The decoder loops on an encoding that is not padded to 30 s, and encoding the padding is most of the work for a short
utterance. So the keys and values of a silent window are computed once. An utterance computes only its own positions,
and attends to the cached ones after them, both in the encoder and in the decoder's cross-attention.
"""

import logging
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from malgwi.core.errors import ModelError
from malgwi.core.types import Floats
from malgwi.nn.whisper.blocks import KeyValues, MatrixType
from malgwi.nn.whisper.decoder import Memory, TextDecoder
from malgwi.nn.whisper.download import check_download, list_shards
from malgwi.nn.whisper.encoder import SILENCE_VALUE, STRIDE, Transformer
from malgwi.nn.whisper.padding import Padding
from malgwi.nn.whisper.weights import read_dimensions, read_tensors
from malgwi.numerics.quantized_matmul import QuantizedMatrix
from malgwi.numerics.simd import LANES
from malgwi.parallel.disk_cache import (
    CacheError,
    compute_digest,
    get_cache_directory,
    get_file_stamp,
    read_mapped,
    write_mapped,
)

WINDOW_FRAMES = 3000  # 30 s
MARGIN_FRAMES = 40  # of padding that is encoded with the utterance, since it depends on the speech before it
CACHE_DIRECTORY = "whisper"
CACHE_VERSION = 1  # increment when the attributes of `Whisper` or of its parts change

log = logging.getLogger(__name__)


class Whisper:
    """Immutable, so threads can share it."""

    def __init__(self, path: Path, matrix_type: MatrixType = QuantizedMatrix) -> None:
        layer_count, _, self.band_count = read_dimensions(path)
        try:
            tensors = read_tensors(path, "encoder")
            self._final_gain, self._final_bias = tensors["layer_norm.weight"], tensors["layer_norm.bias"]
            self._encoder = Transformer(tensors, (layer_count,), matrix_type)
            self.decoder = TextDecoder(read_tensors(path, "decoder"), matrix_type)
        except KeyError as name:
            raise ModelError(f"{path} has no tensor {name}. Transcription needs the whole Whisper model.") from None
        silence = np.full((WINDOW_FRAMES, self.band_count), SILENCE_VALUE, np.float32)
        outputs = list(self._encoder.run_layers(silence))
        self._self_padding = [Padding.from_window(key_values) for _, key_values in outputs]
        self._cross_padding = [Padding.from_window(key_values) for key_values in self._project_output(outputs[-1][0])]

    def encode_window(self, log_mel: Floats) -> Memory:
        """Encode Whisper's input, (frames, bands), of at most WINDOW_FRAMES."""
        frame_count = min(WINDOW_FRAMES, (len(log_mel) + MARGIN_FRAMES) // STRIDE * STRIDE)
        padded = np.pad(log_mel, ((0, frame_count - len(log_mel)), (0, 0)), constant_values=SILENCE_VALUE)
        [(normalized, _)] = deque(self._encoder.run_layers(padded, self._self_padding), maxlen=1)
        return list(map(Padding.pad_window, self._cross_padding, self._project_output(normalized), strict=True))

    def _project_output(self, normalized: Floats) -> list[KeyValues]:
        """The decoder's cross-attention keys and values for the normalized output of the encoder's last layer."""
        return self.decoder.project_encoding(normalized * self._final_gain + self._final_bias)


def load_whisper(path: Path) -> Whisper:
    """Memory-map the int8 weights and the padding of the checkpoint `path`. A stale or damaged entry is rebuilt."""
    stamps = [get_file_stamp(shard) for shard in list_shards(path)]
    with suppress(CacheError):
        cached_stamps, model = read_mapped(get_cache_path(path), verify=True)
        if cached_stamps == stamps and isinstance(model, Whisper):
            return model
    log.info("Quantizing the Whisper model and encoding its padding, the first time only.")
    check_download(path)
    model = Whisper(path)
    try:
        write_mapped(get_cache_path(path), (stamps, model))
    except CacheError as error:
        log.warning("The Whisper model is not cached, so each start will be slow. %s", error)
    return model


def get_cache_path(path: Path) -> Path:
    return get_cache_directory() / CACHE_DIRECTORY / compute_digest(path.absolute(), CACHE_VERSION, LANES)
