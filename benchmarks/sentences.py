"""malgwi's `phones` recipe with its defaults, against Kaldi's speaker-adaptive recipe. Requires $KALDI_BIN."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import kaldialign
import soundfile

from benchmarks.harness import (
    CORPORA_DIRECTORY,
    MALGWI_COMMAND,
    PEERS_DIRECTORY,
    WORK_DIRECTORY,
    ProcessResult,
    Row,
    load_rows,
    parse_best_hypotheses,
    print_table,
    run_command,
    write_manifest,
)

KALDI_COMMAND = (sys.executable, PEERS_DIRECTORY / "kaldi_peer.py")


class SentenceTask(NamedTuple):
    kaldi_size_options: str
    kaldi_lm_weight: int
    lexicon: tuple[object, ...] = ()
    lm: tuple[object, ...] = ()


TASKS = {
    "an4": SentenceTask(
        "--leaves 200 --gaussians 1600",
        10,
        ("--lexicon", CORPORA_DIRECTORY / "an4/lexicon.txt"),
        ("--lm", CORPORA_DIRECTORY / "an4/bigram.arpa"),
    ),
    "pansori": SentenceTask("--leaves 1500 --gaussians 10000", 11),
    "librispeech": SentenceTask("--leaves 2000 2500 --gaussians 10000 15000 --mono-utterances 500", 12),
}


def format_error_rate(result: ProcessResult, test: Sequence[Row]) -> str:
    """Format the word error rate, or the syllable error rate for Korean."""

    def split_units(text: str) -> list[str]:
        return re.findall("[가-힣]", text) or text.split()

    pairs = [
        (split_units(row["text"]), split_units(hypothesis))
        for row, hypothesis in zip(test, parse_best_hypotheses(result), strict=True)
    ]
    error_count = sum(kaldialign.edit_distance(*pair)["total"] for pair in pairs)
    return f"{error_count / sum(len(reference) for reference, _ in pairs):.1%}"


def compare_with_kaldi(name: str) -> Iterator[Sequence[object]]:
    task = TASKS[name]
    train, test = load_rows(f"{name}/train"), load_rows(f"{name}/test")
    if name == "pansori":  # the Kaldi recipe has no pronunciations for digits or Latin letters
        train, test = ([row for row in rows if not re.search(r"[\dA-Za-z]", row["text"])] for rows in (train, test))
    seconds = sum(soundfile.info(row["path"]).duration for row in test)
    train_manifest, test_manifest = write_manifest("train", train), write_manifest("test", test)
    model, kaldi_directory = WORK_DIRECTORY / f"{name}.malgwi", WORK_DIRECTORY / f"kaldi-{name}"
    recognize_command = (*MALGWI_COMMAND, "recognize", "-m", model, *task.lm, "--format", "json", "--jobs", 1)
    peer_recognize_command = (
        *KALDI_COMMAND,
        "recognize",
        "-m",
        kaldi_directory,
        "--lm-weight",
        task.kaldi_lm_weight,
        test_manifest,
    )

    train_run = run_command(*MALGWI_COMMAND, "train", train_manifest, "-o", model, *task.lexicon, "--jobs", 1)
    recognize_run = run_command(*recognize_command, test_manifest)
    peer_train_run = run_command(
        *KALDI_COMMAND, "train", train_manifest, "-o", kaldi_directory, *task.lexicon, *task.kaldi_size_options.split()
    )
    run_command(*KALDI_COMMAND, "graph", "-m", kaldi_directory, *task.lm)
    peer_recognize_run = run_command(*peer_recognize_command)

    yield (
        f"`{name}`, errors",
        format_error_rate(peer_recognize_run, test),
        f"**{format_error_rate(recognize_run, test)}**",
    )
    if name == "an4":
        unlabeled_run = run_command(
            *recognize_command, write_manifest("alone", [{"path": row["path"]} for row in test])
        )
        yield (
            "errors without speaker labels",
            format_error_rate(run_command(*peer_recognize_command, "--per-utterance"), test),
            format_error_rate(unlabeled_run, test),
        )
    ratio = peer_train_run.seconds / train_run.seconds
    yield "training", f"{peer_train_run.seconds:.0f} s", f"{train_run.seconds:.0f} s, **{ratio:.1f} times as fast**"
    ratio = peer_recognize_run.seconds / recognize_run.seconds
    yield (
        "real-time factor",
        f"{peer_recognize_run.seconds / seconds:.3f}",
        f"{recognize_run.seconds / seconds:.3f}, **{ratio:.1f} times as fast**",
    )
    run_pairs = ((peer_train_run, peer_recognize_run), (train_run, recognize_run))
    yield (
        "peak memory in training and recognition",
        *(
            f"{training_result.megabytes:.0f} and {recognition_result.megabytes:.0f} MB"
            for training_result, recognition_result in run_pairs
        ),
    )


def compile_kernels() -> None:
    manifest = write_manifest("train", load_rows("an4/train")[:60])
    run_command(
        *MALGWI_COMMAND,
        "train",
        manifest,
        "-o",
        WORK_DIRECTORY / "small.malgwi",
        "--recipe",
        "phones",
        "--iterations",
        3,
    )
    run_command(*MALGWI_COMMAND, "recognize", "-m", WORK_DIRECTORY / "small.malgwi", manifest)


def main() -> None:
    compile_kernels()
    print_table(["", "Kaldi", "malgwi"], (row for name in sys.argv[1:] or TASKS for row in compare_with_kaldi(name)))


if __name__ == "__main__":
    main()
