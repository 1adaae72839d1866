"""Regenerate the options, settings and Python signatures in docs/reference.md.

Run it after changing any of them: python -m scripts.write_reference
"""

import inspect
import math
import re
from collections import Counter
from dataclasses import Field, fields
from functools import reduce
from pathlib import Path

import click

import malgwi
from malgwi.cli.commands import malgwi as program
from malgwi.kws.spotter import SpotSettings
from malgwi.training.adaptation.methods import AdaptSettings
from malgwi.training.train import RECIPES

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
MIN_SHARED_COMMAND_COUNT = 3  # an option of this many commands is listed under "Shared options"


def format_table(*rows: list[str]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def build_option_row(option: click.Option) -> tuple[str, str, str]:
    value = "|".join(option.type.choices) if isinstance(option.type, click.Choice) else option.metavar
    names = ", ".join([*option.opts, *option.secondary_opts])
    help_text, _, default = (option.help or "").removesuffix("]").partition("  [default: ")
    default = "required" if option.required else f"`{option.default}`" if option.show_default else default
    return f"`{names} {value}`" if value else f"`{names}`", default, help_text


def format_commands() -> str:
    rows = {
        name: [build_option_row(parameter) for parameter in command.params if isinstance(parameter, click.Option)]
        for name, command in program.commands.items()
    }
    usage_counts = Counter(row for command_rows in rows.values() for row in command_rows)
    shared_rows = [
        row for row, count in usage_counts.items() if count >= MIN_SHARED_COMMAND_COUNT and "--format" not in row[0]
    ]
    header = ["Option", "Default", "Meaning"]
    parts = ["### Shared options", format_table(header, *map(list, shared_rows))]
    for name, command in program.commands.items():
        arguments = [
            parameter.make_metavar(click.Context(command))
            for parameter in command.params
            if parameter.param_type_name == "argument"
        ]
        shared_flags = [f"`{re.search('--[a-z-]+', row[0])[0]}`" for row in rows[name] if row in shared_rows]
        summary = " ".join(inspect.cleandoc(command.help).split())
        parts += [f"### {name}", f"`{' '.join(['malgwi', name, *arguments])}`: {summary}"]
        parts += [format_table(header, *(list(row) for row in rows[name] if row not in shared_rows))]
        parts += [f"Shared options: {', '.join(shared_flags)}."] if shared_flags else []
    return "\n\n".join(parts)


def format_allowed_values(setting: Field) -> str:
    kind, min_value, max_value, choices = (
        setting.metadata[key] for key in ("kind", "min_value", "max_value", "choices")
    )
    if choices or kind is bool:
        return ", ".join(choices or ("true", "false"))
    return (
        "text"
        if kind is str
        else f"{min_value:g} or more"
        if max_value == math.inf
        else f"{min_value:g} to {max_value:g}"
    )


def format_default(setting: Field) -> str:
    value = setting.default
    return "auto" if value in (None, "") else f"{value:g}" if isinstance(value, float) else str(value).lower()


def format_settings_table(settings_by_column: dict[str, object]) -> str:
    """Format one row for each key and its range, and one column of defaults for each entry of `settings_by_column`."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for column, settings in settings_by_column.items():
        for setting in fields(settings):
            rows.setdefault((setting.name, format_allowed_values(setting)), {})[column] = format_default(setting)
    body = (
        [f"`{key}`", allowed_values, *(defaults.get(name, "") for name in settings_by_column)]
        for (key, allowed_values), defaults in sorted(rows.items())
    )
    return format_table(["Key", "Values", *settings_by_column], *body)


def format_signature(name: str) -> str:
    """Format the signature of a function, class or method of `malgwi`, without annotations."""
    target = reduce(getattr, name.split("."), malgwi)
    parameters = [parameter for parameter in inspect.signature(target).parameters.values() if parameter.name != "self"]
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])).replace(
        "'", '"'
    )


def regenerate_page(page: str) -> str:
    sections = {
        "commands": format_commands(),
        "train": format_settings_table({f"`{name}`": defaults for name, (_, defaults) in RECIPES.items()}),
        "adapt": format_settings_table({"Default": AdaptSettings}),
        "spot": format_settings_table({"Default": SpotSettings}),
    }
    page = re.sub(
        r"(<!-- generated: (\w+) -->).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n\n{sections[match[2]]}\n\n{match[3]}",
        page,
        flags=re.DOTALL,
    )
    return re.sub(r"(?m)^\| `([\w.]+)\(.*?\)` \|", lambda match: f"| `{match[1]}{format_signature(match[1])}` |", page)


if __name__ == "__main__":
    PAGE.write_text(regenerate_page(PAGE.read_text("utf-8")), "utf-8", newline="\n")
