"""Simulate dialogs with real repeated recordings in noise, and compare them with acting on the first hypothesis.

python -m benchmarks.dialog [commands] [kdigits] [--dev] [--model FILE]
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

import malgwi
from benchmarks.experiment_utils import Recordings, load_recordings
from benchmarks.harness import print_table
from benchmarks.noise_mixing import mix_noise

SNR_LEVELS_DB = {"commands": (None, 10.0, 5.0), "kdigits": (10.0,)}  # None adds no noise
HEADER = [
    *("Speech", "Noise", "Dialogs", "Wrong: first guess", "Wrong: only `accept`", "Wrong: dialog"),
    *("Ratio", "Turns", "Right", "Gave up"),
]

RecordingGroups = dict[tuple[str | None, str | None], list[malgwi.Recording]]  # keyed by (speaker, text)
# the int seeds the noise segment
RecognizeFunction = Callable[[malgwi.Recognizer, malgwi.Recording, int], malgwi.Result]


class DialogOutcome(NamedTuple):
    expected: str | None  # None if no command should be executed
    first_result: malgwi.Result
    executed_text: str | None
    turn_count: int


def group_recordings(recordings: Recordings) -> RecordingGroups:
    groups: RecordingGroups = defaultdict(list)
    for recording in recordings:
        groups[recording.speaker, recording.text].append(recording)
    return dict(groups)


def make_noisy_recognize(snr_db: float | None) -> RecognizeFunction:
    def recognize_recording(recognizer: malgwi.Recognizer, recording: malgwi.Recording, seed: int) -> malgwi.Result:
        audio = recording.read()
        return recognizer.recognize(audio if snr_db is None else mix_noise(audio, snr_db, np.random.default_rng(seed)))

    return recognize_recording


def simulate_dialogs(
    dialog: malgwi.Dialog, groups: RecordingGroups, recognize: RecognizeFunction, grammar_phrases: Sequence[str]
) -> Iterator[DialogOutcome]:
    """Start one dialog from each recording of a word that its speaker recorded at least twice.

    The simulated speaker answers a yes/no question truthfully, and any other question with their next recording. A
    speaker with no "yes" or "no" recording uses another speaker's. Recordings are reused cyclically. Each turn has
    different noise.
    """
    reply_groups = {word: [group for (_, text), group in groups.items() if text == word] for word in ("yes", "no")}
    starts = [
        (key, first_index) for key, group in groups.items() if len(group) > 1 for first_index in range(len(group))
    ]
    for dialog_index, ((speaker, word), first_index) in enumerate(starts):
        group = groups[speaker, word]
        recording_cycles = {
            reply: cycle(groups.get((speaker, reply)) or other_groups[dialog_index % len(other_groups)])
            for reply, other_groups in reply_groups.items()
            if other_groups
        } | {word: cycle(group[first_index:] + group[:first_index])}
        next_text, results = word, []
        while True:
            results.append(
                recognize(dialog.recognizer, next(recording_cycles[next_text]), 100 * dialog_index + len(results))
            )
            turn = dialog.respond(results[-1])
            if turn.state != "ask":
                break
            next_text = word if turn.kind != "confirm" else "yes" if turn.options == (word,) else "no"
        yield DialogOutcome(
            word if word in grammar_phrases else None, results[0], turn.result and turn.result.text, len(results)
        )


def format_row(name: str, snr_db: float | None, outcomes: Sequence[DialogOutcome]) -> list[object]:
    counts = Counter[str]()
    for expected, first_result, executed_text, _ in outcomes:
        is_wrong = bool(first_result.alternatives) and first_result.alternatives[0].text != expected
        counts.update(first=is_wrong, accepted=is_wrong and first_result.decision == "accept")
        counts.update(
            wrong=executed_text not in (None, expected),
            right=executed_text is not None and executed_text == expected,
            gave_up=executed_text is None,
        )
    first_hypothesis, accepted, wrong, correct, gave_up = (
        f"{counts[key] / len(outcomes):.1%}" for key in ("first", "accepted", "wrong", "right", "gave_up")
    )
    noise, mean_turns = (
        "none" if snr_db is None else f"{snr_db:g} dB",
        np.mean([outcome.turn_count for outcome in outcomes]),
    )
    ratio = f"{counts['wrong'] / max(counts['first'], 1):.2f} ({counts['wrong']} to {counts['first']})"
    return [name, noise, len(outcomes), first_hypothesis, accepted, wrong, ratio, f"{mean_turns:.2f}", correct, gave_up]


def benchmark_commands(split: str, model_file: str | None) -> Iterable[list[object]]:
    model = malgwi.load(model_file) if model_file else malgwi.train(load_recordings("commands/train"))
    groups, dialog = group_recordings(load_recordings(f"commands/{split}")), malgwi.Dialog(malgwi.Recognizer(model))
    for snr_db in SNR_LEVELS_DB["commands"]:
        yield format_row(
            "`commands`", snr_db, list(simulate_dialogs(dialog, groups, make_noisy_recognize(snr_db), model.phrases))
        )
    # An out-of-grammar word should end with no command executed.
    grammar_phrases = [phrase for phrase in model.phrases if phrase not in ("down", "left")]
    out_of_grammar_groups = {
        key: group for key, group in groups.items() if key[1] not in grammar_phrases or key[1] in ("yes", "no")
    }
    outcomes = simulate_dialogs(
        malgwi.Dialog(malgwi.Recognizer(model, grammar_phrases)),
        out_of_grammar_groups,
        make_noisy_recognize(10.0),
        grammar_phrases,
    )
    yield format_row(
        "`commands`, words outside the grammar", 10.0, [outcome for outcome in outcomes if outcome.expected is None]
    )


def benchmark_kdigits() -> Iterable[list[object]]:
    """Whole-word models without "yes" or "no". Each pair of speakers is tested on a model trained on the other six."""
    recordings = load_recordings("kdigits/all")
    speakers = sorted({recording.speaker or "" for recording in recordings})
    outcomes: dict[float | None, list[DialogOutcome]] = defaultdict(list)
    for held_out_speakers in zip(speakers[::2], speakers[1::2], strict=True):
        model = malgwi.train([recording for recording in recordings if recording.speaker not in held_out_speakers])
        groups = group_recordings([recording for recording in recordings if recording.speaker in held_out_speakers])
        for snr_db in SNR_LEVELS_DB["kdigits"]:
            dialog = malgwi.Dialog(malgwi.Recognizer(model))
            outcomes[snr_db] += simulate_dialogs(dialog, groups, make_noisy_recognize(snr_db), model.phrases)
    return [format_row("`kdigits`, unseen speakers", snr_db, snr_outcomes) for snr_db, snr_outcomes in outcomes.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SNR_LEVELS_DB), help="commands, kdigits")
    parser.add_argument("--dev", action="store_true", help="use commands/dev, on which the policy was tuned")
    parser.add_argument("--model", help="a model trained on commands/train, to skip training")
    options = parser.parse_args()
    benchmarks = {
        "commands": lambda: benchmark_commands("dev" if options.dev else "test", options.model),
        "kdigits": benchmark_kdigits,
    }
    print_table(HEADER, (row for name in options.sets for row in benchmarks[name]()))


if __name__ == "__main__":
    main()
