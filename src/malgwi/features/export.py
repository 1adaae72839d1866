"""Feature export in the NumPy, HTK and Kaldi file formats."""

import io
import struct

import numpy as np

from malgwi.core.types import Floats
from malgwi.features.spectrum import FRAME_RATE

SUFFIXES = {"npy": ".npy", "htk": ".htk", "kaldi": ".ark"}
HTK_USER_KIND = 9
HTK_TICKS_PER_SECOND = 10_000_000


def encode_frames(frames: Floats, file_format: str, key: str) -> bytes:
    """The content of a feature file. `key` names the matrix in a Kaldi archive."""
    frame_count, dim = frames.shape
    if file_format == "htk":
        header = struct.pack(">iihh", frame_count, HTK_TICKS_PER_SECOND // FRAME_RATE, 4 * dim, HTK_USER_KIND)
        return header + frames.astype(">f4").tobytes()
    if file_format == "kaldi":
        header = (
            "_".join(key.split()).encode()
            + b" \0BFM "
            + struct.pack("<bibi", 4, frame_count, 4, dim if frame_count else 0)
        )
        return header + frames.astype("<f4").tobytes()
    content = io.BytesIO()
    np.save(content, frames)
    return content.getvalue()
