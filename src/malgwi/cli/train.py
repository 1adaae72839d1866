"""`malgwi train`."""

import time
from typing import Any

import click

import malgwi
from malgwi.cli import options
from malgwi.cli.console import print_message
from malgwi.cli.saving import check_model_output, exit_with_skipped_status, format_skipped_count
from malgwi.core.errors import DataError, MalgwiError, UsageError


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@click.option("-o", "--output", metavar="MODEL", help="The model file to write. Required except with --check.")
@click.option(
    "--recipe",
    default="auto",
    show_default=True,
    metavar="NAME",
    help="auto, words, phones, neural, discrete, similarity or semicontinuous.",
)
@click.option("--features", metavar="NAME", help=options.FEATURES_HELP)
@click.option(
    "--encoder", metavar="NAME", help="Features from a Whisper model (hub name or directory), or a pretrained model."
)
@options.lexicon
@click.option("--states", type=int, metavar="N", help="HMM states for each word, or each phone.")
@click.option("--mixtures", type=int, metavar="N", help="Gaussians for each state.")
@click.option("--iterations", type=int, metavar="N", help="EM iterations.")
@options.settings
@options.jobs
@options.scheduler
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Random seed.")
@click.option("--check", is_flag=True, help="Only validate the data and list its problems.")
@click.option("--report", metavar="FILE.tsv", help="Also write each recording's alignment score, worst first.")
def train(data: tuple[str, ...], output: str | None, check: bool, **train_options: Any) -> None:
    """Train a model on transcribed recordings. Unspecified model sizes are chosen from the amount of data.

    After Ctrl-C or a kill, the same command resumes training.
    """
    if output is None and not check:
        raise UsageError("No output file. Give -o MODEL.")
    check_model_output(output, [*data, train_options["lexicon"], train_options["encoder"]], train_options["report"])
    start_time = time.monotonic()
    model = malgwi.train(data, output=output, after_check=_exit_after_check if check else None, **train_options)
    elapsed_seconds = time.monotonic() - start_time
    print_message(
        f"Wrote {output} in {elapsed_seconds:.1f} s, "
        f"from {model.about['recordings']} recordings{format_skipped_count(model)}."
    )
    exit_with_skipped_status(model)


def _exit_after_check(problems: list[MalgwiError]) -> None:
    if problems:
        raise DataError(f"The check found {len(problems)} problem{'s' * (len(problems) > 1)}.")
    print_message("The check found no problems.")
    click.get_current_context().exit()
