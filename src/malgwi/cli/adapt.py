"""`malgwi adapt`."""

from typing import Any

import click

import malgwi
from malgwi.cli import options
from malgwi.cli.console import print_message
from malgwi.cli.saving import check_model_output, exit_with_skipped_status, format_skipped_count


@click.command(short_help="Adapt a model to one speaker.")
@options.model
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@options.output_model
@click.option(
    "--method", default="auto", show_default=True, metavar="NAME", help="auto, or for a GMM: fcm, map or fmllr."
)
@options.settings
@options.jobs
def adapt(model: str, data: tuple[str, ...], output: str, **adapt_options: Any) -> None:
    """Adapt a model to one speaker's transcribed recordings. Two recordings of each command are enough."""
    check_model_output(output, [model, *data])
    base_model = malgwi.load(model)
    adapted_model = malgwi.adapt(base_model, data, **adapt_options)
    adapted_model.save(output)
    metadata = adapted_model.about
    if "accuracy_after" in metadata:
        print(f"Held-out accuracy: {metadata['accuracy_before']:.1%} before, {metadata['accuracy_after']:.1%} after.")
    print_message(f"Wrote {output}, adapted {metadata['adapted']}{format_skipped_count(adapted_model)}.")
    if adapted_model.phrases != base_model.phrases:
        print_message(f"With no --grammar, it recognizes the recorded commands ({len(adapted_model.phrases)}).")
    exit_with_skipped_status(adapted_model)
