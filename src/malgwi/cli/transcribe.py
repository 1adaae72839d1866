"""`malgwi transcribe`."""

from typing import TYPE_CHECKING

import click

import malgwi
from malgwi.cli import options
from malgwi.core.errors import MalgwiError, UsageError

if TYPE_CHECKING:
    from malgwi import Recording, Transcript

SUFFIXES = {"text": ".out", "json": ".json", "srt": ".srt", "vtt": ".vtt"}
SUBTITLE_FORMATS = ("srt", "vtt")
CUE_SECONDS = 7.0  # the usual maximum for one subtitle


@click.command(short_help="Transcribe any speech with Whisper.")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "-m",
    "--model",
    default="openai/whisper-base",
    show_default=True,
    metavar="MODEL",
    help="A Whisper model by hub name or directory, or en-accurate, ko or a model file that has a Whisper encoder.",
)
@click.option(
    "--language",
    metavar="CODE",
    help="en, ko or another of Whisper's.  [default: the model's, or en or ko as detected]",
)
@click.option("--beam-size", type=int, default=1, show_default=True, metavar="N", help="1 is greedy search. Up to 10.")
@options.rate
@options.make_format_option(*SUFFIXES)
@options.output_directory
@options.jobs
def transcribe(
    inputs: tuple[str, ...],
    model: str,
    language: str | None,
    beam_size: int,
    rate: int | None,
    output_format: str,
    output_directory: str | None,
    jobs: int | None,
) -> None:
    """Transcribe audio files, directories, tables, or - for standard input, with no grammar."""
    from malgwi.cli.batch import list_inputs, open_batch

    recordings, is_subtitles = list_inputs(inputs, rate), output_format in SUBTITLE_FORMATS
    if is_subtitles and len(recordings) > 1 and not output_directory:
        raise UsageError(
            f"With --format {output_format}, a file holds one recording. Give -o DIRECTORY to write one for each."
        )
    with open_batch(recordings, output_format, output_directory) as writer:
        segment_options = {"segment_duration": CUE_SECONDS} if is_subtitles else {}
        transcriber = malgwi.Transcriber(model, language, beam_size=beam_size, **segment_options)
        for outcome, recording in zip(transcriber.transcribe_all(recordings, jobs), recordings, strict=True):
            if isinstance(outcome, MalgwiError):
                writer.report_failure(recording, outcome)
                continue
            content = _format_transcript(output_format, recording, outcome, omit_path=len(recordings) == 1)
            name = writer.assign_name(recording) if output_directory else recording.path
            writer.write_output(recording, name, SUFFIXES[output_format], content)


def _format_transcript(output_format: str, recording: Recording, transcript: Transcript, omit_path: bool) -> str:
    from malgwi.cli.batch import format_json_line
    from malgwi.text.subtitles import Cue, format_srt, format_vtt

    if output_format == "json":
        return format_json_line(recording, transcript.to_json())
    if output_format == "text":
        return f"{transcript.text}\n" if omit_path else f"{recording.path}\t{transcript.text}\n"
    cues = [Cue(segment.start, segment.end, segment.text) for segment in transcript.segments]
    return format_srt(cues) if output_format == "srt" else format_vtt(cues)
