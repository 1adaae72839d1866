"""`malgwi align`."""

from typing import TYPE_CHECKING

import click

import malgwi
from malgwi.cli import batch_options, options
from malgwi.cli.console import print_message
from malgwi.core.errors import MalgwiError

if TYPE_CHECKING:
    from malgwi.alignment.result import Alignment, MismatchSpan

SUFFIXES = {"json": ".json", "ctm": ".ctm", "textgrid": ".TextGrid", "srt": ".srt", "vtt": ".vtt"}


@click.command(short_help="Force-align transcripts to recordings.")
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@options.model
@options.lexicon
@options.make_format_option(*SUFFIXES)
@options.output_directory
@batch_options.overwrite
@options.jobs
@options.scheduler
def align(
    data: tuple[str, ...],
    model: str,
    lexicon: str | None,
    output_format: str,
    output_directory: str | None,
    overwrite: bool,
    jobs: int | None,
) -> None:
    """Force-align transcripts: output word and phone times, and mark where speech and transcript disagree."""
    from malgwi.cli.batch import iter_outcomes, open_batch

    options.require_companion_option("overwrite", "-o DIRECTORY", output_directory)
    recordings = malgwi.read_data(data)
    with open_batch(
        recordings, output_format, output_directory, overwrite=overwrite, other_inputs=[*data, model, lexicon]
    ) as writer:
        aligner = malgwi.Aligner(malgwi.load(model), lexicon)
        for outcome, recording in iter_outcomes(lambda batch: aligner.align_all(batch, jobs), recordings):
            if isinstance(outcome, MalgwiError):
                writer.report_failure(recording, outcome)
                continue
            if doubtful_spans := outcome.doubtful:
                count_text = (
                    "1 doubtful span,"
                    if len(doubtful_spans) == 1
                    else f"{len(doubtful_spans)} doubtful spans, the first"
                )
                print_message(f"{recording.path}: {count_text} at {doubtful_spans[0].start:.2f} s.")
            name = writer.assign_name(recording)
            writer.write_output(
                recording, name, SUFFIXES[output_format], _format_alignment(output_format, name, recording, outcome)
            )


def _format_alignment(output_format: str, name: str, recording: malgwi.Recording, alignment: Alignment) -> str:
    from malgwi.cli.batch import format_json_line
    from malgwi.text.subtitles import format_srt, format_vtt

    if output_format == "json":
        return format_json_line(recording, alignment.to_json())
    if output_format in ("srt", "vtt"):
        return format_srt(alignment.cues) if output_format == "srt" else format_vtt(alignment.cues)
    from malgwi.alignment.formats import to_ctm, to_textgrid

    if output_format == "ctm":
        return to_ctm(recording.audio_id or name, alignment.words, recording.channel)
    tiers = {
        "words": [(word.start, word.end, word.word) for word in alignment.words if word.spoken],
        "phones": [(phone.start, phone.end, phone.phone) for phone in alignment.phones],
        "doubtful": [(span.start, span.end, _format_span_label(span)) for span in alignment.doubtful],
    }
    return to_textgrid(tiers, alignment.end)


def _format_span_label(span: MismatchSpan) -> str:
    return f"{span.reason}: {span.text}" if span.text else span.reason
