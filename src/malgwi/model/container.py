"""The model file: safetensors, with a format version, a checksum and a JSON description in its metadata.

This module imports no model class, so that `malgwi info` can read a file without loading the engine.
"""

import json
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from malgwi.core.errors import ModelError
from malgwi.core.files import MEGABYTE, write_file
from malgwi.core.types import PathName

FORMAT_VERSION = 2
METADATA_KEY = "malgwi"  # a single key, since safetensors writes several in nondeterministic order
PRETRAINED_MODELS = ("en", "en-accurate", "ko")  # these names take precedence over files; ./en is a file
MAX_MODEL_BYTES = 2048 * MEGABYTE


class ModelFileContents(NamedTuple):
    description: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    format_version: int = FORMAT_VERSION


def write_model_file(path: PathName, contents: ModelFileContents) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    checksum = _compute_checksum(ModelFileContents(contents.description, arrays))
    header = {"format": FORMAT_VERSION, "checksum": checksum, "description": contents.description}
    write_file(path, save(arrays, {METADATA_KEY: json.dumps(header, ensure_ascii=False)}))


def read_model_file(path: PathName) -> ModelFileContents:
    """Reads the file and verifies its checksum.

    A checksum can be forged, so the caller must still validate the contents.
    """
    if path in PRETRAINED_MODELS:
        path = Path(__file__).with_name("pretrained") / f"{path}.malgwi"
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, this never raises)
        cause = "is a directory" if os.path.isdir(path) else "does not exist"  # noqa: PTH112
        raise ModelError(
            f"{path} {cause}. A model is a file that `malgwi train` wrote, or one of {', '.join(PRETRAINED_MODELS)}."
        )
    try:
        if Path(path).stat().st_size > MAX_MODEL_BYTES:
            raise ModelError(f"{path} is larger than the {MAX_MODEL_BYTES // MEGABYTE:,} MB that a model may have.")
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()[METADATA_KEY])
            if header["format"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path} has model format {header['format']}, and this malgwi reads up to format {FORMAT_VERSION}. "
                    "Upgrade malgwi."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            contents = ModelFileContents(header["description"], arrays, header["format"])
        # raises on a lone surrogate, which JSON allows but UTF-8 cannot encode
        json.dumps(header, ensure_ascii=False).encode()
        checksum_matches = _compute_checksum(contents) == header["checksum"]
    except OSError as cause:
        raise ModelError(f"{path} cannot be read: {cause}.") from None
    except SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError:
        raise ModelError(f"{path} is not a malgwi model, or is truncated. Copy or train it again.") from None
    if not checksum_matches:
        raise make_corrupt_model_error(path, "its checksum is wrong")
    return contents


def read_model_summary(path: PathName) -> dict[str, Any]:
    """The metadata that `malgwi info` prints."""
    contents = read_model_file(path)
    match contents.description:
        case {
            "about": dict(about),
            "phrases": list(phrases),
            "ngram": ngram,
            "credence": {"fitted_on": str(fitted_on)},
        }:
            fallback = "an n-gram of the training text" if ngram else "none: it needs a grammar"
            search = {"phrases": phrases} if phrases else {"search": fallback}
            return {"format": contents.format_version, **about, **search, "confidence": fitted_on}
    raise make_corrupt_model_error(path, "it does not describe a model")


def make_corrupt_model_error(path: PathName, cause: object) -> ModelError:
    return ModelError(f"{path} is damaged: {cause}. Copy or train it again.")


def _compute_checksum(contents: ModelFileContents) -> int:
    checksum = zlib.crc32(json.dumps(contents.description).encode())
    for name, array in sorted(contents.arrays.items()):
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum))
    return checksum
