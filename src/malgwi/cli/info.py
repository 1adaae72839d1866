"""`malgwi info`."""

import json

import click

from malgwi.cli import options

MAX_LIST_ITEMS = 20


@click.command()
@click.argument("model")
@options.make_format_option("text", "json")
def info(model: str, output_format: str) -> None:
    """Print a model's properties and a summary of its training data."""
    from malgwi.model.container import read_model_summary

    summary = read_model_summary(model)
    if output_format == "json":
        print(json.dumps(summary, ensure_ascii=False))
        return
    for key, value in summary.items():
        print(f"{key.replace('_', ' '):<15} {_format_truncated_list(value) if isinstance(value, list) else value}")


def _format_truncated_list(items: list[object]) -> str:
    return ", ".join(map(str, items[:MAX_LIST_ITEMS])) + (f", … ({len(items)})" if len(items) > MAX_LIST_ITEMS else "")
