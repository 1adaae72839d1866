"""`malgwi evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

import malgwi
from malgwi.cli import options
from malgwi.cli.console import print_message
from malgwi.core.outputs import HTML_REPORT, OutputGuard


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@options.model
@options.add_search_options
@click.option(
    "--report", metavar="FILE.html", help="Also write an HTML report of speakers, confusions and worst cases."
)
@click.option("--hard-negatives", is_flag=True, help="Also try phrases that are one word off each transcript.")
@options.make_format_option("text", "json")
@options.jobs
@options.scheduler
def evaluate(
    data: tuple[str, ...],
    model: str,
    report: str | None,
    hard_negatives: bool,
    output_format: str,
    jobs: int | None,
    **search_options: Any,
) -> None:
    """Evaluate a model on transcribed recordings."""
    OutputGuard([*data, model, *options.list_search_files(search_options)]).reserve_path(report, HTML_REPORT)
    recordings = malgwi.read_data(data)
    # the default model's metrics could be mistaken for those of the intended model
    if not options.is_on_command_line("model"):
        print_message(f"With no -m, this evaluates the pretrained model {model}.")
    recognizer = malgwi.Recognizer(malgwi.load(model), nbest=1, **search_options)
    evaluation = malgwi.evaluate(recognizer, recordings, jobs, hard_negatives=hard_negatives)
    for _, error in evaluation.failures:
        print_message(error)
    print(json.dumps(evaluation.to_json(), ensure_ascii=False) if output_format == "json" else evaluation.summary())
    if report:
        from malgwi.evaluation.report import write_report

        write_report(evaluation, report, f"{Path(model).name} on {', '.join(Path(source).name for source in data)}")
        print_message(f"Wrote {report}.")
    click.get_current_context().exit(1 if evaluation.failures else 0)
