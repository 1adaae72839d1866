"""Home Assistant's full English sentence set with 500 entities and 30 areas: compile time, memory and accuracy.

Speech is synthetic. It is Flite's, unless `--recordings` names a directory of VOICE/COMMAND.wav.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import malgwi
from benchmarks.assist_home import COMMANDS, make_lists
from benchmarks.harness import MALGWI_COMMAND, WORK_DIRECTORY, print_table, run_command

FLITE_VOICES = ("slt", "rms", "awb")
CLIP = Path(__file__).parents[1] / "examples/lights.wav"
REPLACEMENT_OPTION = "--time-replacement"


def time_replacement() -> float:
    """CPU seconds of `Recognizer.with_lists` for 500 names, each with a word that the grammar did not have."""
    recognizer = malgwi.Recognizer("en", "assist", lists=make_lists())
    names = [{**entry, "in": f"{entry['in']} {index % 20}"} for index, entry in enumerate(make_lists()["name"])]
    start = time.process_time()
    recognizer.with_lists({"name": names})
    return time.process_time() - start


def measure_compilation(repeat_count: int) -> None:
    lists_file, phrase_file = WORK_DIRECTORY / "assist-lists.yaml", WORK_DIRECTORY / "assist-phrase.txt"
    lists_file.write_text(
        json.dumps({"lists": {name: {"values": items} for name, items in make_lists().items()}}), "utf-8"
    )
    phrase_file.write_text("turn on the kitchen light\n", "utf-8")
    command = (*MALGWI_COMMAND, "recognize", CLIP, "--jobs", 1, "--grammar")
    run_command(*command, phrase_file)  # fills the kernel cache
    baseline = run_command(*command, phrase_file, repeats=repeat_count)
    full = run_command(*command, "assist", "--grammar", lists_file, repeats=repeat_count)
    replacement_command = (sys.executable, "-m", "benchmarks.assist", REPLACEMENT_OPTION)
    replacement_seconds = median(float(run_command(*replacement_command).output) for _ in range(repeat_count))
    print_table(
        ["Step", "CPU time", "Ratio to the first row", "Peak memory"],
        [
            (step, f"{seconds:.2f} s", f"{seconds / baseline.seconds:.2f}", f"{megabytes:.0f} MB" if megabytes else "")
            for step, seconds, megabytes in [
                ("Program, model and one phrase", baseline.seconds, baseline.megabytes),
                ("The full set, in addition", full.seconds - baseline.seconds, full.megabytes),
                ("Replacing 500 names", replacement_seconds, 0),
            ]
        ],
    )


def synthesize_commands(voices: tuple[str, ...]) -> Path:
    directory = WORK_DIRECTORY / "assist" / "-".join(voices)
    for voice in voices:
        (directory / voice).mkdir(parents=True, exist_ok=True)
        for text in COMMANDS:
            subprocess.run(["flite", "-voice", voice, "-t", text, "-o", directory / voice / f"{text}.wav"], check=True)
    return directory


def measure_accuracy(directory: Path, models: list[str]) -> None:
    grammar, rows = malgwi.load_grammar("assist", lists=make_lists()), []
    paths = [path for path in sorted(directory.glob("*/*.wav")) if path.stem in COMMANDS]
    for model in models:
        recognizer = malgwi.Recognizer(model, grammar)
        best_count = accepted_count = wrong_count = 0
        for path in paths:
            expected, result = grammar.interpret(grammar.tokens(path.stem) or ()), recognizer.recognize(path)
            is_correct = any(
                (best.intent, best.values) == (expected.intent, expected.values) for best in result.alternatives[:1]
            )
            best_count += is_correct
            accepted_count += is_correct and result.decision == "accept"
            wrong_count += not is_correct and result.decision == "accept"
        rows.append(
            (model, len(paths), *(f"{count / len(paths):.0%}" for count in (best_count, accepted_count)), wrong_count)
        )
    print_table(["Model", "Commands", "Best hypothesis correct", "Correct and accepted", "Wrong and accepted"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one repetition, one voice and only the model en")
    parser.add_argument("--recordings", type=Path, help="a directory of VOICE/COMMAND.wav")
    parser.add_argument(REPLACEMENT_OPTION, action="store_true", help="print only the seconds of one list replacement")
    arguments = parser.parse_args()
    if arguments.time_replacement:
        print(time_replacement())
        return
    measure_compilation(1 if arguments.quick else 5)
    directory = arguments.recordings or synthesize_commands(FLITE_VOICES[:1] if arguments.quick else FLITE_VOICES)
    measure_accuracy(directory, ["en"] if arguments.quick else ["en", "en-accurate"])


if __name__ == "__main__":
    main()
