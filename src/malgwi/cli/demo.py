"""`malgwi demo`."""

import time
from itertools import groupby
from pathlib import Path

import click

import malgwi
from malgwi.cli.console import print_message, suppress_warnings
from malgwi.cli.saving import check_model_output

DEMO_AUDIO_DIRECTORY = Path(__file__).with_name("demo_audio")
GRAMMAR = """\
public <lights> = turn (on | off) {power} the (kitchen | bedroom | living room) {room} light;
public <timer> = set a timer for <number:1-120> {minutes} minutes;
"""
DECISION_STYLES = {"accept": "green", "confirm": "yellow", "reject": "red"}


@click.command(short_help="Run a demonstration on synthetic speech.")
@click.option("-o", "--output", metavar="MODEL", help="Save the trained Korean model here.")
def demo(output: str | None) -> None:
    """Recognize commands from a grammar with no training, then train on Korean numerals. Needs no network."""
    check_model_output(output, [])
    _run_grammar_demo()
    _run_training_demo(output)
    print("Next, type your own commands into a file, one on each line, and run: malgwi listen --grammar commands.txt")


def _run_grammar_demo() -> None:
    from rich.console import Console

    console = Console(highlight=False)
    console.print("A typed grammar, and the ready model en:\n", style="bold")
    console.print(GRAMMAR, markup=False)
    recognizer = malgwi.Recognizer(malgwi.load("en"), malgwi.parse_grammar(f"#JSGF V1.0;\ngrammar demo;\n{GRAMMAR}"))
    for recording in malgwi.read_data([DEMO_AUDIO_DIRECTORY / "typed.tsv"]):
        result = recognizer.recognize(recording.audio)
        decision_markup = f"[{DECISION_STYLES[result.decision]}]{result.decision}[/] {result.confidence:.2f}"
        console.print(f"A synthetic voice says “{recording.text}”")
        console.print(f"  {decision_markup}  {result.reason or f'{result.intent} {result.values}'}\n")


def _run_training_demo(output: str | None) -> None:
    from rich.console import Console
    from rich.table import Table

    start_time = time.monotonic()
    print_message("Now training on synthetic speech: Korean numerals in eSpeak NG's voices.")
    with suppress_warnings("malgwi.training"):  # warnings about the bundled data are not actionable for the user
        model = malgwi.train(DEMO_AUDIO_DIRECTORY / "train.tsv")
    metadata, elapsed_seconds = model.about, time.monotonic() - start_time
    print_message(
        f"Trained on {metadata['recordings']} recordings of {metadata['speakers']} voices in {elapsed_seconds:.1f} s."
    )
    if output:
        model.save(output)

    recognizer = malgwi.Recognizer(model)
    recordings = malgwi.read_data([DEMO_AUDIO_DIRECTORY / "test.tsv"])
    speakers = sorted({recording.speaker or "" for recording in recordings})
    table = Table(
        "said", *(f"heard from {speaker}" for speaker in speakers), title="Synthetic voices that it has not heard"
    )
    correct_count = 0
    recordings.sort(key=lambda recording: (model.phrases.index(recording.text), recording.speaker))
    for reference, phrase_recordings in groupby(recordings, lambda recording: recording.text):
        results = [recognizer.recognize(phrase_recording.audio) for phrase_recording in phrase_recordings]
        hypotheses = [result.alternatives[0].text if result.alternatives else "-" for result in results]
        correct_count += hypotheses.count(reference or "")
        cells = (
            f"{hypothesis} {result.confidence:.2f} [{DECISION_STYLES[result.decision]}]{result.decision}"
            for hypothesis, result in zip(hypotheses, results, strict=True)
        )
        table.add_row(reference, *cells)
    Console().print(table)
    print(f"{correct_count} of {len(recordings)} right.")
