"""Recipe and method settings that `--set KEY=VALUE` can override."""

import math
from collections.abc import Mapping
from dataclasses import field, fields, replace
from typing import TYPE_CHECKING, Any

from malgwi.core.errors import UsageError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def setting(
    default: Any,
    min_value: float = 0,
    max_value: float = math.inf,
    *,
    kind: type | None = None,
    choices: tuple[str, ...] = (),
) -> Any:
    """A dataclass field with a range or choices.

    A `default` of None means derived from the data, and requires `kind`.
    """
    return field(
        default=default,
        metadata={"kind": kind or type(default), "min_value": min_value, "max_value": max_value, "choices": choices},
    )


def apply_settings[SettingsType: DataclassInstance](
    defaults: SettingsType, owner_name: str, overrides: Mapping[str, Any]
) -> SettingsType:
    """A copy of `defaults` with `overrides` parsed and validated. `owner_name` appears in error messages."""
    field_metadata = {setting_field.name: setting_field.metadata for setting_field in fields(defaults)}
    parsed = {}
    for raw_key, value in overrides.items():
        key = raw_key.replace("-", "_")
        if key not in field_metadata:
            raise UsageError(f"{owner_name} has no setting {raw_key!r}. It has: {', '.join(field_metadata)}.")
        parsed[key] = _parse_setting(key, str(value), **field_metadata[key])
    return replace(defaults, **parsed)


def _parse_setting(
    key: str, text: str, kind: type, min_value: float, max_value: float, choices: tuple[str, ...]
) -> Any:
    if kind is bool:
        choices, text = (
            ("false", "true"),
            {"0": "false", "no": "false", "1": "true", "yes": "true"}.get(text.lower(), text.lower()),
        )
    if choices:
        if text not in choices:
            raise UsageError(f"{key} must be one of {', '.join(choices)}, not {text!r}.")
        return text == "true" if kind is bool else kind(text)
    if kind is str:
        return text
    try:
        value = kind(text)
    except ValueError:
        value = math.nan
    if not (min_value <= value <= max_value and math.isfinite(value)):
        range_text = f"of {min_value:g} or more" if max_value == math.inf else f"from {min_value:g} to {max_value:g}"
        raise UsageError(f"{key} must be a {'whole ' if kind is int else ''}number {range_text}, not {text!r}.")
    return value
