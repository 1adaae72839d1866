"""`malgwi recognize`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

import malgwi
from malgwi.cli import batch_options, options
from malgwi.cli.console import format_rejection, print_message, warn_if_no_grammar
from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.outputs import escape_row_field

if TYPE_CHECKING:
    from malgwi import Recording, Result

SUFFIXES = {"text": ".out", "json": ".json", "ctm": ".ctm", "textgrid": ".TextGrid", "kaldi": ".text", "slf": ".slf"}


@click.command(short_help="Recognize recordings.")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@options.model
@options.add_search_options
@options.fallback
@click.option("--nbest", type=int, default=3, show_default=True, metavar="N", help="N-best size in JSON, up to 50.")
@click.option("--phones", is_flag=True, help="Add phone times to JSON.")
@click.option("--segment", is_flag=True, help="Split each recording into utterances at pauses.")
@options.pause
@options.rate
@batch_options.channel
@options.make_format_option(*SUFFIXES)
@options.output_directory
@batch_options.overwrite
@options.jobs
@options.scheduler
def recognize(
    inputs: tuple[str, ...],
    model: str,
    phones: bool,
    segment: bool,
    pause: float,
    rate: int | None,
    channel: int | None,
    output_format: str,
    output_directory: str | None,
    overwrite: bool,
    jobs: int | None,
    **search_options: Any,
) -> None:
    """Recognize audio files, directories, tables, or - for standard input."""
    from malgwi.cli.batch import iter_outcomes, list_inputs, open_batch

    options.require_companion_option("pause", "--segment", segment)
    options.require_companion_option("overwrite", "-o DIRECTORY", output_directory)
    if segment and output_format == "slf":
        raise UsageError("A lattice file holds one utterance, so --format slf cannot be combined with --segment.")
    phones = phones or output_format == "textgrid"
    recognizer = malgwi.Recognizer(malgwi.load(model), phones=phones, lattice=output_format == "slf", **search_options)
    warn_if_no_grammar(recognizer.model, search_options)
    recordings = list_inputs(inputs, rate, channel)
    other_inputs = [*inputs, model, *options.list_search_files(search_options)]

    def recognize_batch(batch: Sequence[Recording]) -> Iterator[Result | list[Result] | MalgwiError]:
        return recognizer.segment_all(batch, pause, jobs) if segment else recognizer.recognize_all(batch, jobs)

    with open_batch(
        recordings, output_format, output_directory, overwrite=overwrite, other_inputs=other_inputs
    ) as writer:
        for outcome, recording in iter_outcomes(recognize_batch, recordings):
            if isinstance(outcome, MalgwiError):
                writer.report_failure(recording, outcome)
                continue
            results = outcome if isinstance(outcome, list) else [outcome]
            name = (
                writer.assign_name(recording)
                if output_directory or output_format in ("ctm", "kaldi")
                else recording.path
            )
            if output_format != "json":
                _report_empty_results(recording, results)
            if output_format == "text":
                content = "".join(
                    _format_text_line(recording, result, omit_path=len(recordings) == 1) for result in results
                )
            else:
                content = _format_results(output_format, name, recording, results)
            writer.write_output(recording, name, SUFFIXES[output_format], content)


def _report_empty_results(recording: Recording, results: list[Result]) -> None:
    """Print to standard error why each result without text has none. Standard output has only actionable text."""
    for result in results:
        if not result.text:
            time_suffix = "" if result.start is None else f" at {result.start:.2f} s"
            print_message(f"{recording.path}{time_suffix}: {format_rejection(result)}")


def _format_text_line(recording: Recording, result: Result, omit_path: bool) -> str:
    times = [] if result.start is None else [f"{result.start:.2f}", f"{result.end:.2f}"]
    return "\t".join([*([] if omit_path else [escape_row_field(recording.path)]), *times, result.text]) + "\n"


def _format_results(output_format: str, name: str, recording: Recording, results: list[Result]) -> str:
    from malgwi.cli.batch import format_json_line

    if output_format == "json":
        return "".join(format_json_line(recording, result.to_json()) for result in results)
    if output_format == "slf":
        return results[0].lattice or ""
    results_with_text = [result for result in results if result.text]
    if output_format == "kaldi":
        return " ".join(["_".join(name.split()), *(result.text for result in results_with_text)]) + "\n"
    from malgwi.alignment.formats import to_ctm, to_textgrid

    words = [word for result in results_with_text for word in result.words]
    if output_format == "ctm":
        # a segment's times are relative to the start of its audio file
        return to_ctm(recording.audio_id or name, words, recording.channel)
    tiers = {
        "words": [(word.start, word.end, word.word) for word in words],
        "phones": [
            (phone.start, phone.end, phone.phone) for result in results_with_text for phone in result.phones or ()
        ],
    }
    return to_textgrid(tiers, (recording.start or 0) + sum(chunk.duration for chunk in recording.read_chunks()))
