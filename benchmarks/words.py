"""malgwi's `words` recipe against hmmlearn: error rates on three corpora, and CPU time at equal model sizes."""

import sys
from collections.abc import Sequence

from benchmarks.harness import (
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

HMMLEARN_COMMAND = (sys.executable, PEERS_DIRECTORY / "hmmlearn_peer.py")
EQUAL_SIZES = ("--states", 8, "--mixtures", 4, "--iterations", 10)
REPEAT_COUNT = 5  # for malgwi's short runs


def run_malgwi(
    train: Sequence[Row], test: Sequence[Row], *options: object, repeats: int = 1
) -> tuple[ProcessResult, ProcessResult]:
    model, single_job = WORK_DIRECTORY / "words.malgwi", ("--jobs", 1)
    train_run = run_command(
        *MALGWI_COMMAND, "train", write_manifest("train", train), "-o", model, *single_job, *options, repeats=repeats
    )
    return train_run, run_command(
        *MALGWI_COMMAND,
        "recognize",
        "-m",
        model,
        write_manifest("test", test),
        "--format",
        "json",
        *single_job,
        repeats=repeats,
    )


def run_hmmlearn(train: Sequence[Row], test: Sequence[Row], *options: object) -> tuple[ProcessResult, ProcessResult]:
    model = WORK_DIRECTORY / "hmmlearn.pickle"
    train_run = run_command(*HMMLEARN_COMMAND, "train", write_manifest("train", train), "-o", model, *options)
    return train_run, run_command(*HMMLEARN_COMMAND, "recognize", "-m", model, write_manifest("test", test))


def count_errors(result: ProcessResult, test: Sequence[Row]) -> int:
    return sum(hypothesis != row["text"] for hypothesis, row in zip(parse_best_hypotheses(result), test, strict=True))


def format_error_rate(error_count: int, test: Sequence[Row]) -> str:
    return f"{error_count / len(test):.1%} ({error_count} of {len(test)})"


def benchmark_commands() -> list[Sequence[object]]:
    train, test = load_rows("commands/train"), load_rows("commands/test")
    default_runs = run_malgwi(train, test)  # also compiles the kernels
    equal_size_runs, peer_runs = (
        run_malgwi(train, test, *EQUAL_SIZES, repeats=REPEAT_COUNT),
        run_hmmlearn(train, test, *EQUAL_SIZES),
    )
    peer_errors = format_error_rate(count_errors(peer_runs[1], test), test)
    times = [
        (
            title,
            f"{peer_runs[index].seconds:.1f} s",
            f"{equal_size_runs[index].seconds:.2f} s, "
            f"**{peer_runs[index].seconds / equal_size_runs[index].seconds:.1f} times as fast**",
        )
        for index, title in enumerate(["Equal sizes: training", "Equal sizes: recognizing"])
    ]
    return [
        ("`commands`, errors", peer_errors, format_error_rate(count_errors(default_runs[1], test), test)),
        (
            "`commands`, training and recognizing with defaults",
            "",
            f"{default_runs[0].seconds:.1f} s and {default_runs[1].seconds:.2f} s",
        ),
        ("Equal sizes: errors", peer_errors, format_error_rate(count_errors(equal_size_runs[1], test), test)),
        *times,
        (
            "Equal sizes: peak memory in training",
            f"{peer_runs[0].megabytes:.0f} MB",
            f"{equal_size_runs[0].megabytes:.0f} MB",
        ),
    ]


def benchmark_kdigits() -> list[Sequence[object]]:
    rows = load_rows("kdigits/all")
    speakers = sorted({row["speaker"] for row in rows})
    peer_error_count = error_count = 0
    for test_speakers in zip(speakers[::2], speakers[1::2], strict=True):
        train, test = (
            [row for row in rows if (row["speaker"] in test_speakers) == is_test] for is_test in (False, True)
        )
        peer_error_count += count_errors(run_hmmlearn(train, test, "--mixtures", 1)[1], test)
        error_count += count_errors(run_malgwi(train, test)[1], test)
    return [
        (
            "`kdigits`, unseen speakers, errors",
            format_error_rate(peer_error_count, rows),
            format_error_rate(error_count, rows),
        )
    ]


def benchmark_fsdd() -> list[Sequence[object]]:
    train, test = load_rows("fsdd/train"), load_rows("fsdd/test")
    return [
        (
            "`fsdd`, errors",
            *(
                format_error_rate(count_errors(run_system(train, test)[1], test), test)
                for run_system in (run_hmmlearn, run_malgwi)
            ),
        )
    ]


def main() -> None:
    benchmarks = {"fsdd": benchmark_fsdd, "kdigits": benchmark_kdigits, "commands": benchmark_commands}
    print_table(["", "hmmlearn", "malgwi"], (row for name in sys.argv[1:] or benchmarks for row in benchmarks[name]()))


if __name__ == "__main__":
    main()
