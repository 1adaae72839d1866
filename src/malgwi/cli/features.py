"""`malgwi features`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

import malgwi
from malgwi.cli import batch_options, options
from malgwi.core.errors import AudioError, UsageError
from malgwi.core.files import encode_text
from malgwi.core.progress import track_progress

if TYPE_CHECKING:
    from malgwi.core.types import Floats


@click.command(short_help="Extract features from each recording.")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--features", "feature_name", metavar="NAME", help=options.FEATURES_HELP)
@click.option("-m", "--model", metavar="MODEL", help="Use this model's front end.")
@click.option("--raw", is_flag=True, help="Static features only, at the file's sample rate, not normalized.")
@options.rate
@batch_options.channel
@options.make_format_option("npy", "htk", "kaldi")
@click.option(
    "-o",
    "--output",
    "output_directory",
    required=True,
    metavar="DIRECTORY",
    help="Write a file for each recording here.",
)
@options.jobs
def features(
    inputs: tuple[str, ...],
    feature_name: str | None,
    model: str | None,
    raw: bool,
    rate: int | None,
    channel: int | None,
    output_format: str,
    output_directory: str,
    jobs: int | None,
) -> None:
    """Write each recording's features: 100 frames a second, level-normalized, with deltas."""
    from malgwi.cli.batch import list_inputs, open_batch
    from malgwi.features.export import SUFFIXES, encode_frames
    from malgwi.features.front_end import WIDEBAND_RATE, FrontEnd, compute_raw_statics
    from malgwi.parallel.executor import create_executor

    if model and (feature_name or raw):
        raise UsageError("A model defines its front end, so -m cannot be combined with --features or --raw.")
    front_end = (
        malgwi.load(model).front_end if model else FrontEnd.create_untrained(feature_name or "mfcc", WIDEBAND_RATE)
    )

    def compute_features(recording: malgwi.Recording) -> Floats | AudioError:
        try:
            audio = recording.read()
            return compute_raw_statics(front_end.name, audio) if raw else front_end.compute_features(audio).frames
        except AudioError as error:
            return error
        except MemoryError:
            return AudioError(f"{recording.name}: out of memory. Split the recording, or lower --jobs.")

    recordings, output_paths = list_inputs(inputs, rate, channel), {}
    with (
        open_batch(recordings, output_format, output_directory, other_inputs=[*inputs, model]) as writer,
        create_executor(jobs) as executor,
    ):
        outcomes = track_progress(executor.map(compute_features, recordings), "Computing", len(recordings))
        for frames, recording in zip(outcomes, recordings, strict=True):
            if isinstance(frames, AudioError):
                writer.report_failure(recording, frames)
            else:
                name = writer.assign_name(recording)
                path, key = (
                    writer.assign_output_path(recording, name, SUFFIXES[output_format]),
                    encode_text(name).decode(),
                )
                if writer.write_file(path, encode_frames(frames, output_format, key)):
                    output_paths[key] = path
        if output_format == "kaldi":
            writer.write_file(
                Path(output_directory, "feats.scp"),
                b"".join(sorted(map(_format_scp_line, output_paths, output_paths.values(), strict=True))),
            )


def _format_scp_line(name: str, archive: Path) -> bytes:
    """One line of a Kaldi script file. The matrix's byte offset in `archive` is after its key and a space."""
    key = "_".join(name.split())
    return b"%s %s:%d\n" % (key.encode(), os.fsencode(archive.absolute()), len(key.encode()) + 1)
