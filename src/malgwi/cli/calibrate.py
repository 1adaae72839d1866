"""`malgwi calibrate`."""

from typing import Any

import click

import malgwi
from malgwi.cli import options
from malgwi.cli.console import print_message
from malgwi.cli.saving import check_model_output, exit_with_skipped_status, format_skipped_count


@click.command(short_help="Calibrate a model's confidence on your recordings.")
@options.model
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@options.output_model
@options.grammar
@options.lists
@click.option("--lm", metavar="FILE", help="Instead, an ARPA n-gram, or sentences to estimate one from.")
@options.lexicon
@click.option(
    "--false-accepts",
    type=float,
    metavar="FRACTION",
    help="Store the threshold that accepts this fraction of wrong results.",
)
@options.jobs
def calibrate(model: str, data: tuple[str, ...], output: str, **calibration_options: Any) -> None:
    """Calibrate a model's confidence on your recordings, including those that should be rejected."""
    check_model_output(output, [*data, *options.list_search_files(calibration_options)])
    calibrated_model = malgwi.calibrate(malgwi.load(model), data, **calibration_options)
    calibrated_model.save(output)
    print_message(
        f"Wrote {output}, {calibrated_model.confidence_model.fitted_on}{format_skipped_count(calibrated_model)}."
    )
    exit_with_skipped_status(calibrated_model)
