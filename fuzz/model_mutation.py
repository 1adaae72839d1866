"""Mutated model files: a valid checksum over invalid contents."""

import copy
import json
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from malgwi.model.container import ModelFileContents, read_model_file, write_model_file

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures" / "format-1"
MODEL_KINDS = sorted(file.stem for file in FIXTURES.glob("*.malgwi"))
MUTATION_STRUCT = struct.Struct("<HBH")  # JSON path index, mutation index, element index

EDGE_NUMBERS = (
    0,
    -1,
    1,
    2,
    3,
    7,
    -2,
    255,
    999,
    -999,
    10**5,
    -(10**5),
    2**31 - 1,
    2**63,
    0.5,
    1e-9,
    1e-30,
    1e30,
    np.inf,
    np.nan,
)
EDGE_VALUES = (*EDGE_NUMBERS, None, True, "", "x", "<GARBAGE>", "\N{UNDERTIE}", [], [[]], ["x"], {}, {"type": "Tree"})
ARRAY_TRANSFORMS = (
    *(lambda array: array[:-1], lambda array: array[..., 1:], lambda array: array[:0], lambda array: array[None]),
    *(np.ravel, np.transpose, np.flip, lambda array: np.concatenate([array, array]), lambda array: np.roll(array, 1)),
    *(lambda array, dtype=dtype: array.astype(dtype) for dtype in (np.uint8, np.int64, np.float16, np.float64)),
)
ARRAY_MUTATION_COUNT = 2 * len(EDGE_NUMBERS) + len(ARRAY_TRANSFORMS)

JsonPath = tuple[str | int, ...]


@cache
def load_fixture(kind: str) -> tuple[ModelFileContents, list[JsonPath]]:
    contents = read_model_file(FIXTURES / f"{kind}.malgwi")
    return contents, list(_iterate_json_paths(contents.description, ()))[1:]


def write_mutated_model(data: bytes, path: Path) -> str:
    """Write a mutated model to `path` and return its kind.

    The first byte of `data` selects a fixture model. Each following five bytes encode one mutation, up to four.
    """
    kind = MODEL_KINDS[int.from_bytes(data[:1]) % len(MODEL_KINDS)]
    json_paths, mutation_bytes = load_fixture(kind)[1], (len(data) - 1) // MUTATION_STRUCT.size * MUTATION_STRUCT.size
    mutations = [
        (json_paths[path_index % len(json_paths)], *rest)
        for path_index, *rest in MUTATION_STRUCT.iter_unpack(data[1 : 1 + max(mutation_bytes, 0)])
    ]
    write_model_file(path, apply_mutations(kind, mutations[:4]))
    return kind


def apply_mutations(kind: str, mutations: list[tuple[JsonPath, int, int]]) -> ModelFileContents:
    contents = load_fixture(kind)[0]
    description, arrays = json.loads(json.dumps(contents.description)), dict(contents.arrays)
    # children before their parents
    for (*parent_path, key), mutation_index, element_index in sorted(mutations, key=lambda mutation: -len(mutation[0])):
        parent: Any = description
        for parent_key in parent_path:
            parent = parent[parent_key]
        match parent[key]:
            case {"type": "array", "name": name}:
                arrays[name] = _mutate_array(arrays[name], mutation_index % ARRAY_MUTATION_COUNT, element_index)
            case list(items) if mutation_index >= len(EDGE_VALUES):
                parent[key] = (items[:-1], items[::-1], items * 2)[mutation_index % 3]
            case _:
                parent[key] = copy.deepcopy(EDGE_VALUES[mutation_index % len(EDGE_VALUES)])
    return ModelFileContents(description, arrays)


def _mutate_array(array: np.ndarray, mutation_index: int, element_index: int) -> np.ndarray:
    """Set one element or all elements to an edge value, or change the array's shape, order or dtype."""
    with np.errstate(all="ignore"):
        if mutation_index >= 2 * len(EDGE_NUMBERS):
            return ARRAY_TRANSFORMS[mutation_index - 2 * len(EDGE_NUMBERS)](array)
        array = array.copy()
        index = slice(None) if mutation_index % 2 or not array.size else element_index % array.size
        array.reshape(-1)[index] = np.float64(EDGE_NUMBERS[mutation_index // 2]).astype(array.dtype)
    return array


def _iterate_json_paths(node: Any, json_path: JsonPath) -> Iterator[JsonPath]:
    """Yield the path of `node` and of its descendants. In a list, visit only the first and last items."""
    yield json_path
    if isinstance(node, dict) and node.get("type") != "array":
        for key, item in node.items():
            yield from _iterate_json_paths(item, (*json_path, key))
    elif isinstance(node, list) and node:
        for index in sorted({0, len(node) - 1}):
            yield from _iterate_json_paths(node[index], (*json_path, index))
