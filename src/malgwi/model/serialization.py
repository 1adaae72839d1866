"""Serializes dataclasses to JSON and named arrays. Deserialization checks each value against its field's annotation."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields
from functools import cache
from types import MappingProxyType, NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from malgwi.core.errors import MalgwiError
from malgwi.core.types import Bools, Doubles, Floats, Halves, Ints, Longs

Arrays = dict[str, NDArray[Any]]

ARRAY_DTYPES: dict[Any, type] = {
    Halves: np.float16,
    Floats: np.float32,
    Doubles: np.float64,
    Ints: np.int32,
    Longs: np.int64,
    Bools: np.bool_,
}


class ModelValidationError(Exception):
    """A model file has invalid contents. The message names the component."""


class UnknownComponentError(ModelValidationError):
    """A model file has a component type or a field that a later release may have added."""


class StoredType(NamedTuple):
    """How one class appears in a file. A class with `to_json` and `from_json` has no `attributes`."""

    cls: type
    attributes: Mapping[str, str]  # by stored key, in the order of the file
    # For each stored key whose value lists names, or is keyed by them: the name in source for each stored name.
    value_names: Mapping[str, Mapping[str, str]] = MappingProxyType({})


type StoredTypes = Mapping[str, StoredType]  # by stored type name


def serialize_value(value: Any, location: str, types: StoredTypes, arrays: Arrays) -> Any:
    """The JSON for `value`.

    Its arrays are added to `arrays`, keyed by location.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray):
        arrays[location] = value
        return {"type": "array", "name": location}
    if isinstance(value, tuple):
        return [serialize_value(item, f"{location}.{index}", types, arrays) for index, item in enumerate(value)]
    type_name = next((name for name, stored_type in types.items() if stored_type.cls is type(value)), None)
    if type_name is None:
        return value
    if hasattr(value, "to_json"):
        return {"type": type_name, **value.to_json()}
    stored, (_, attributes, value_names) = {"type": type_name}, types[type_name]
    for key, attribute in attributes.items():
        field_value = getattr(value, attribute)
        if key in value_names:
            field_value = _translate_names(field_value, {name: stored for stored, name in value_names[key].items()})
        stored[key] = serialize_value(field_value, f"{location}.{key}", types, arrays)
    return stored


def deserialize_value(stored: Any, expected_type: Any, location: str, types: StoredTypes, arrays: Arrays) -> Any:
    """The inverse of `serialize_value`. Each array is popped from `arrays`, so that it cannot be referenced twice."""
    if expected_type in ARRAY_DTYPES:
        return _deserialize_array(stored, np.dtype(ARRAY_DTYPES[expected_type]), location, arrays)
    origin, arguments = get_origin(expected_type), get_args(expected_type)
    if origin in (Union, UnionType):
        (inner_type,) = set(arguments) - {NoneType}
        return None if stored is None else deserialize_value(stored, inner_type, location, types, arrays)
    if origin is tuple and isinstance(stored, list):
        if arguments[0] is str and set(map(type, stored)) <= {str}:  # fast path for a large vocabulary
            return tuple(stored)
        return tuple(
            deserialize_value(item, arguments[0], f"{location}.{index}", types, arrays)
            for index, item in enumerate(stored)
        )
    if origin is dict and isinstance(stored, dict):
        return {
            key: deserialize_value(item, arguments[1], f"{location}.{key!r}", types, arrays)
            for key, item in stored.items()
        }
    if expected_type is Any or _is_valid_scalar(stored, expected_type):
        return stored
    if origin is None and isinstance(stored, dict) and isinstance(name := stored.get("type"), str):
        if name not in types:
            raise UnknownComponentError(f"{location} of the kind {name[:40]!r}")
        if _matches_type(types[name].cls, expected_type):
            return _deserialize_dataclass(stored, types[name], location, types, arrays)
    raise ModelValidationError(f"{location} is of the wrong type")


def _is_valid_scalar(stored: Any, expected_type: Any) -> bool:
    """Whether `stored` has `expected_type`. A float must be finite, and an integer must fit the kernels' 64 bits."""
    if type(stored) is int:
        return expected_type in (int, float) and abs(stored) < 2**63
    return type(stored) is expected_type and (expected_type is not float or math.isfinite(stored))


def _matches_type(actual_type: type, expected_type: type) -> bool:
    """Whether `actual_type` is `expected_type`, or has all its members if that is a protocol."""
    if getattr(expected_type, "_is_protocol", False):
        return all(hasattr(actual_type, member) for member in vars(expected_type) if not member.startswith("_"))
    return actual_type is expected_type


def _deserialize_dataclass(
    stored: dict[str, Any], stored_type: StoredType, location: str, types: StoredTypes, arrays: Arrays
) -> Any:
    """A field missing from `stored` gets its default, so that fields can be added within one format version."""
    cls: Any = stored_type.cls
    stored_values = {key: value for key, value in stored.items() if key != "type"}
    if hasattr(cls, "from_json"):
        try:
            return cls.from_json(stored_values)
        except MalgwiError, AttributeError, KeyError, TypeError, ValueError:
            raise ModelValidationError(f"{location} is malformed") from None
    if unknown := stored_values.keys() - stored_type.attributes.keys():
        raise UnknownComponentError(f"{min(unknown)[:40]!r} in {location}")
    annotations, required_attributes = _inspect_fields(cls)
    values = {}
    for key, attribute in stored_type.attributes.items():
        if key in stored_values:
            value = deserialize_value(stored_values[key], annotations[attribute], f"{location}.{key}", types, arrays)
            names = stored_type.value_names.get(key)
            if names and (unknown := set(value) - names.keys()):
                raise UnknownComponentError(f"{min(unknown)[:40]!r} in {location}.{key}")
            values[attribute] = _translate_names(value, names) if names else value
        elif attribute in required_attributes:
            raise ModelValidationError(f"{location}.{key} is missing")
    try:
        return cls(**values)
    except MalgwiError:
        raise ModelValidationError(f"{location} is out of range") from None


def _deserialize_array(stored: Any, dtype: np.dtype[Any], location: str, arrays: Arrays) -> NDArray[Any]:
    match stored:
        case {"type": "array", "name": str(name)} if name in arrays and arrays[name].dtype.kind == dtype.kind:
            array = arrays.pop(name)
            if dtype.kind == "b":  # a file may store any nonzero byte as true, and kernels sum booleans
                return np.asarray(array.view(np.uint8) != 0)
            with np.errstate(over="ignore", invalid="ignore"):  # Validation rejects overflowed values later.
                return array.astype(dtype, copy=False)
    raise ModelValidationError(f"{location} is not an array of {dtype.name}")


def _translate_names(value: tuple[str, ...] | dict[str, Any], names: Mapping[str, str]) -> Any:
    """Replace the items of a tuple, or the keys of a dict."""
    if isinstance(value, dict):
        return {names[name]: item for name, item in value.items()}
    return tuple(names[name] for name in value)


@cache
def _inspect_fields(cls: Any) -> tuple[dict[str, Any], set[str]]:
    """The annotation of each field, and the fields that have no default."""
    required = {field.name for field in fields(cls) if field.default is MISSING and field.default_factory is MISSING}
    return get_type_hints(cls), required
