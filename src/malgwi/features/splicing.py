"""Frame splicing and linear projection. Deltas, LDA and MLLT are each a projection of spliced frames."""

import numpy as np

from malgwi.core.types import Floats
from malgwi.numerics.jit import kernel

SPLICE_CONTEXT = 4  # frames on each side
SPLICE_WIDTH = 2 * SPLICE_CONTEXT + 1
MIN_EMBEDDING_DIM = 128  # static features of this dimension come from a network and already include context


def get_splice_width(dim: int) -> int:
    """The number of spliced frames for static features of dimension `dim`."""
    return 1 if dim >= MIN_EMBEDDING_DIM else SPLICE_WIDTH


def build_delta_projection(dim: int, order: int = 2) -> Floats:
    """(SPLICE_WIDTH * dim, (order + 1) * dim): computes statics, deltas and delta-deltas with Kaldi's regression."""
    delta_filter = np.arange(-2, 3) / 10
    filters = [np.eye(SPLICE_WIDTH)[SPLICE_CONTEXT], np.pad(delta_filter, 2), np.convolve(delta_filter, delta_filter)]
    return np.kron(np.stack(filters[: order + 1], axis=1), np.eye(dim)).astype(np.float32)


def splice_frames(statics: Floats, start: int = 0, stop: int | None = None) -> Floats:
    """(frames, splice_width * dim): frames `start` to `stop` (exclusive) with their context. Edge frames repeat."""
    stop = len(statics) if stop is None else stop
    spliced = np.empty((max(0, stop - start), get_splice_width(statics.shape[1]) * statics.shape[1]), np.float32)
    _splice_into(statics, start, spliced)
    return spliced


class SpliceProjector:
    """Splices and projects a stream of static features, emitting each frame once its right context is available."""

    def __init__(self, projection: Floats) -> None:
        self._projection = projection
        self._buffer = np.empty((0, 0), np.float32)
        self._left_context_count = 0  # buffered frames that were already emitted

    def feed(self, statics: Floats, last: bool) -> Floats:
        if not self._projection.size:
            return statics
        context = get_splice_width(statics.shape[1]) // 2
        if len(self._buffer):
            statics = np.concatenate([self._buffer, statics])
        ready_count = len(statics) if last else max(self._left_context_count, len(statics) - context)
        frames: Floats = splice_frames(statics, self._left_context_count, ready_count) @ self._projection
        self._left_context_count = min(ready_count, context)
        self._buffer = statics[ready_count - self._left_context_count :]
        return frames


@kernel
def _splice_into(statics: Floats, start: int, spliced: Floats) -> None:
    frame_count, dim = statics.shape
    splice_width = spliced.shape[1] // dim
    for t in range(len(spliced)):
        for offset in range(splice_width):
            source = statics[min(max(start + t + offset - splice_width // 2, 0), frame_count - 1)]
            destination = spliced[t, offset * dim :]
            for i in range(dim):
                destination[i] = source[i]
