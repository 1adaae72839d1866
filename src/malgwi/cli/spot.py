"""`malgwi spot`."""

from typing import TYPE_CHECKING, Any

import click

import malgwi
from malgwi.cli import batch_options, options
from malgwi.cli.console import print_message
from malgwi.cli.saving import check_model_output
from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.outputs import escape_row_field

if TYPE_CHECKING:
    from malgwi.kws.spotter import Detection


@click.command(short_help="Find keywords in recordings.")
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@options.model
@click.option("--keyword", "phrases", multiple=True, metavar="PHRASE", help="A word or phrase to find. Repeatable.")
@click.option("--keywords", "keywords_file", metavar="FILE", help="One keyword on each line.")
@click.option("--enroll", multiple=True, metavar="DATA", help="Keywords to enroll, with a few recordings of each.")
@click.option("--save", metavar="MODEL", help="Write the model with the keywords from --enroll.")
@click.option("--threshold", type=float, metavar="P", help="Minimum confidence.  [default: the model's]")
@click.option("--near-misses", is_flag=True, help="Also print detections below the threshold.")
@options.lexicon
@options.settings
@options.rate
@batch_options.channel
@options.make_format_option("text", "json")
@options.jobs
def spot(
    inputs: tuple[str, ...],
    model: str,
    phrases: tuple[str, ...],
    keywords_file: str | None,
    enroll: tuple[str, ...],
    save: str | None,
    threshold: float | None,
    near_misses: bool,
    lexicon: str | None,
    settings: dict[str, str],
    rate: int | None,
    channel: int | None,
    output_format: str,
    jobs: int | None,
) -> None:
    """Find keywords in audio files, directories, tables, or - for standard input."""
    if not (phrases or keywords_file or enroll):
        raise UsageError("No keywords. Give --keyword PHRASE, --keywords FILE or --enroll DATA.")
    if save and not enroll:
        raise UsageError("--save writes the enrolled model, so it requires --enroll DATA.")
    if not (inputs or save):
        raise UsageError("Give the audio to search: files, directories, tables, or - for standard input.")
    check_model_output(save, [*inputs, *enroll, keywords_file, lexicon])
    from malgwi.cli.batch import format_json_line, iter_outcomes, list_inputs, open_batch
    from malgwi.kws.keyword_graph import read_keywords

    keywords = [*phrases, *(read_keywords(keywords_file) if keywords_file else ())]
    loaded_model = malgwi.load(model)
    if enroll:
        enrollment_recordings = malgwi.read_data(enroll)
        loaded_model, lexicon = malgwi.enroll(loaded_model, enrollment_recordings, lexicon=lexicon), None
        keywords += dict.fromkeys(enrollment.text for enrollment in enrollment_recordings if enrollment.text)
    spotter = malgwi.Spotter(
        loaded_model, keywords, threshold=threshold, lexicon=lexicon, near_misses=near_misses, settings=settings
    )
    if save:
        loaded_model.save(save)
        print_message(f"Wrote {save}.")
    recordings = list_inputs(inputs, rate, channel)
    with open_batch(recordings, output_format) as writer:
        writer.has_failures = bool(loaded_model.skipped)
        for outcome, recording in iter_outcomes(lambda batch: spotter.spot_all(batch, jobs), recordings):
            if isinstance(outcome, MalgwiError):
                writer.report_failure(recording, outcome)
            elif output_format == "json":
                print(format_json_line(recording, _detections_to_json(outcome, near_misses)), end="")
            else:
                for detection in outcome:
                    print(_format_text_line(escape_row_field(recording.path), detection))


def _detections_to_json(detections: list[Detection], near_misses: bool) -> dict[str, Any]:
    fields = {"detections": [detection.to_json() for detection in detections if not detection.near_miss]}
    if near_misses:
        fields["near_misses"] = [detection.to_json() for detection in detections if detection.near_miss]
    return fields


def _format_text_line(path: str, detection: Detection) -> str:
    line = f"{path}\t{detection.start:.2f}\t{detection.end:.2f}\t{detection.keyword}\t{detection.confidence:.4f}"
    return line + "\tnear miss" * detection.near_miss
