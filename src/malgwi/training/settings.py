"""Recipe settings, as exposed by `--set KEY=VALUE`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from malgwi.core.settings import apply_settings, setting

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

__all__ = ["RecipeSettings", "apply_recipe_settings", "setting"]


@dataclass(frozen=True)
class RecipeSettings:
    """Settings common to the recipes."""

    sample_rate: int | None = setting(None, kind=int, choices=("8000", "11000", "16000", "32000", "48000"))
    mean_prior: float = setting(100.0, 1)
    floor_db: float = setting(0.0, -60, 30)
    layers: str = setting("")
    components: int = setting(24, 2, 4096)
    confidence: bool = setting(True)


def apply_recipe_settings[SettingsType: DataclassInstance](
    defaults: SettingsType, recipe: str, overrides: Mapping[str, Any]
) -> SettingsType:
    return apply_settings(defaults, f"The {recipe} recipe", overrides)
