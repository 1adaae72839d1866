"""Scaling of training and batch jobs with cores, workers and data. Arguments select parts; the default is all.

Times are wall-clock, so the machine must be idle. Each run starts with an empty cache. Parts reuse each other's
measurements through files, which are valid until the code changes. `--small` tests the script on a few minutes of
speech.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.harness import (
    SINGLE_THREAD_ENV,
    WORK_DIRECTORY,
    ProcessResult,
    Row,
    load_rows,
    print_table,
    write_manifest,
)
from benchmarks.sentences import format_error_rate
from malgwi.audio.io import read_audio
from malgwi.augmentation.perturbation import perturb_audio
from malgwi.parallel.code_version import CODE_VERSION

SMALL = "--small" in sys.argv
RECORDING_STRIDE = 100 if SMALL else 1
TRAIN_OPTIONS = ("--recipe", "phones", *(("--iterations", 3) if SMALL else ()))
OUTPUT_DIRECTORY = WORK_DIRECTORY / ("scale-small" if SMALL else "scale")
STAGE_TIMER_COMMAND = (sys.executable, "-m", "benchmarks.stage_timer")

Measurement = dict[str, Any]


@cache
def build_corpus(scale: float) -> tuple[Path, float]:
    """Return a manifest and its duration in hours, `scale` times the size of `librispeech/train`.

    Below 1 it is a subset. Above 1 it adds perturbed copies, each under new speaker IDs.
    """
    originals = load_rows("librispeech/train")[:: RECORDING_STRIDE * max(1, round(1 / scale))]
    rows = [
        *originals,
        *(_write_perturbed_copy(row, copy_index) for copy_index in range(1, int(scale)) for row in originals),
    ]
    return write_manifest(f"{OUTPUT_DIRECTORY.name}-{scale}", rows), sum(
        soundfile.info(row["path"]).duration for row in rows
    ) / 3600


def _write_perturbed_copy(row: Row, copy_index: int) -> Row:
    path = WORK_DIRECTORY / "perturbed" / str(copy_index) / Path(row["path"]).name
    if not path.exists():
        rng = np.random.default_rng([copy_index, *path.name.encode()])
        audio = perturb_audio(read_audio(row["path"]), rng, color_db=2.0, snr_db=(20.0, 60.0), max_pause_seconds=0.2)
        path.parent.mkdir(parents=True, exist_ok=True)
        samples = audio.samples / max(1, np.abs(audio.samples).max())
        soundfile.write(path.with_suffix(".part"), samples, audio.rate, "PCM_16", format="WAV")
        path.with_suffix(".part").replace(path)
    return row | {"path": str(path), "speaker": f"{row['speaker']}-{copy_index}"}


def measure_command(*command: object, cache_directory: str, kill_pid: int | None = None) -> Measurement:
    """Run a malgwi command. Halfway through training, process `kill_pid` is killed; 0 means the command itself."""
    stages_path = Path(cache_directory, "stages.json")
    environment = {
        "MALGWI_CACHE": cache_directory,
        "STAGES": str(stages_path),
        "KILL": "" if kill_pid is None else str(kill_pid),
    }
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time, argv = time.monotonic(), [str(word) for word in (*STAGE_TIMER_COMMAND, *command)]
        process = subprocess.Popen(argv, stdout=stdout, stderr=stderr, env=os.environ | SINGLE_THREAD_ENV | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - start_time, os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != (-9 if kill_pid == 0 else 0):
            sys.exit(f"failed: {' '.join(argv)}\n{stderr.read()[-2000:]}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        captured = {"output": stdout.read(), "messages": stderr.read()}
    return (
        {"seconds": seconds, "megabytes": megabytes}
        | captured
        | ({} if kill_pid == 0 else json.loads(stages_path.read_text()))
    )


def load_or_measure(name: str, measure: Callable[[str], Measurement]) -> Measurement:
    """Return the stored measurement `name` for this code version, or call `measure` with an empty directory."""
    file = OUTPUT_DIRECTORY / f"{name}.json"
    if not file.exists() or json.loads(file.read_text())["release"] != CODE_VERSION:
        with tempfile.TemporaryDirectory(dir=OUTPUT_DIRECTORY) as directory:
            file.write_text(json.dumps(measure(directory) | {"release": CODE_VERSION}))
    return json.loads(file.read_text())


def measure_training(scale: float, jobs: int) -> Measurement:
    name = f"train-{scale}-{jobs}"
    command = (
        "train",
        build_corpus(scale)[0],
        "-o",
        OUTPUT_DIRECTORY / f"{name}.malgwi",
        *TRAIN_OPTIONS,
        "--jobs",
        jobs,
    )
    return load_or_measure(name, lambda directory: measure_command(*command, cache_directory=directory))


def measure_batch(command: str, *options: object, cache_directory: str) -> Measurement:
    """Run `command` on the test set, with the model that was trained on two threads."""
    test = write_manifest(f"{OUTPUT_DIRECTORY.name}-test", load_rows("librispeech/test")[::RECORDING_STRIDE])
    return measure_command(
        command,
        "-m",
        OUTPUT_DIRECTORY / "train-1-2.malgwi",
        test,
        "--format",
        "json",
        *options,
        cache_directory=cache_directory,
    )


def measure_threaded_batch(command: str, jobs: int) -> Measurement:
    measure_training(1, 2)
    return load_or_measure(
        f"{command}-{jobs}", lambda directory: measure_batch(command, "--jobs", jobs, cache_directory=directory)
    )


@contextmanager
def start_two_workers(directory: str) -> Iterator[Any]:
    """Start two Dask workers on loopback, each with one thread and its own cache."""
    from tests.dask_cluster import LoopbackCluster

    with closing(LoopbackCluster(directory)) as cluster:
        cluster.start_workers("one", "two", **SINGLE_THREAD_ENV)
        yield cluster


def compare_files(first: Path, second: Path) -> str:
    return "the same bytes" if first.read_bytes() == second.read_bytes() else "DIFFERENT"


def print_comparison(
    header: list[str], pairs: dict[str, tuple[Measurement, Measurement]], transform_ratio: Callable[[float], float]
) -> None:
    times = {name: (first["seconds"], second["seconds"]) for name, (first, second) in pairs.items()}
    print_table(
        header,
        [
            (
                name,
                f"{first_seconds:.1f} s",
                f"{second_seconds:.1f} s",
                f"{transform_ratio(second_seconds / first_seconds):.2f}",
            )
            for name, (first_seconds, second_seconds) in times.items()
        ],
    )


def prepare_data() -> None:
    """Write the perturbed copies and compile the kernels. The machine need not be idle."""
    build_corpus(10)
    manifest = write_manifest("scale-first", load_rows("librispeech/train")[::100])
    with tempfile.TemporaryDirectory() as directory:
        measure_command(
            "train",
            manifest,
            "-o",
            f"{directory}/m",
            "--recipe",
            "phones",
            "--iterations",
            3,
            cache_directory=directory,
        )
        measure_command("recognize", "-m", f"{directory}/m", manifest, cache_directory=directory)


def benchmark_cores() -> None:
    pairs = {"`train`": (measure_training(1, 1), measure_training(1, 2))}
    pairs["`recognize`"] = measure_threaded_batch("recognize", 1), measure_threaded_batch("recognize", 2)
    print_comparison(["`librispeech`", "One thread", "Two threads", "Times as fast"], pairs, np.reciprocal)


def benchmark_dask() -> None:
    threaded, model = (measure_training(1, 2), measure_threaded_batch("recognize", 2)), OUTPUT_DIRECTORY / "dask.malgwi"
    with tempfile.TemporaryDirectory(dir=OUTPUT_DIRECTORY) as directory, start_two_workers(directory) as cluster:
        scheduler_options = ("--scheduler", cluster.address)
        training = measure_command(
            "train", build_corpus(1)[0], "-o", model, *TRAIN_OPTIONS, *scheduler_options, cache_directory=directory
        )
        recognition = measure_batch("recognize", *scheduler_options, cache_directory=directory)
    pairs = {"`train`": (threaded[0], training), "`recognize`": (threaded[1], recognition)}
    print_comparison(["`librispeech`", "Two threads", "Two workers", "Times as long"], pairs, float)
    print(f"\nThe models: {compare_files(model, OUTPUT_DIRECTORY / 'train-1-2.malgwi')}.")
    print(f"The results: {'the same' if recognition['output'] == threaded[1]['output'] else 'DIFFERENT'}.")


def benchmark_growth() -> None:
    rows, previous = [], None
    for scale in (0.1, 1, 10):
        measurement = measure_training(scale, 2)
        seconds, megabytes = (
            f" ({measurement[key] / previous[key]:.1f}×)" if previous else "" for key in ("seconds", "megabytes")
        )
        cells = (
            f"{measurement['seconds']:.0f} s{seconds}",
            f"{measurement['megabytes']:.0f} MB{megabytes}",
            f"{measurement['disk']:.0f} MB",
        )
        rows.append((f"{build_corpus(scale)[1]:.1f}", *cells))
        previous = measurement
    print_table(["Hours", "Two threads", "Peak memory", "Peak cache"], rows)


def benchmark_stages() -> None:
    """Print the CPU cost of each stage, and extrapolate linearly from the largest run to larger corpora."""
    costs = [
        Counter(
            {stage: seconds / build_corpus(scale)[1] for stage, seconds in measure_training(scale, 2)["stages"].items()}
        )
        for scale in (1, 10)
    ]
    rows = [(stage, *(f"{stage_costs[stage]:.2f}" for stage_costs in costs)) for stage in costs[1]]
    rows.append(("All of training", *(f"**{stage_costs.total():.1f}**" for stage_costs in costs)))
    hours = (
        sum(soundfile.info(row["path"]).duration for row in load_rows("librispeech/test")[::RECORDING_STRIDE]) / 3600
    )
    for command in ("recognize", "align"):
        rows.append((f"`{command}`", f"{sum(measure_threaded_batch(command, 2)['stages'].values()) / hours:.1f}", ""))
    print_table(
        ["CPU seconds for an hour of speech", *(f"In {build_corpus(scale)[1]:.0f} hours" for scale in (1, 10))], rows
    )
    cache_mb_per_hour = measure_training(10, 2)["disk"] / build_corpus(10)[1]
    core_hours = {hours: hours * costs[1].total() / 3600 for hours in (1_000, 10_000)}
    print_table(
        ["Estimate", "Core-hours", "Cache"],
        [
            (
                f"{corpus_hours:,} hours",
                f"{min_core_hours:.0f} to {2 * min_core_hours:.0f}",
                f"{corpus_hours * cache_mb_per_hour / 1000:,.0f} GB",
            )
            for corpus_hours, min_core_hours in core_hours.items()
        ],
    )


def benchmark_faults() -> None:
    """Kill and resume training, and kill a worker, on `an4`.

    The worker's cache is lost. The machine need not be idle.
    """
    training, test = load_rows("an4/train")[::RECORDING_STRIDE], load_rows("an4/test")[::RECORDING_STRIDE]
    command, rows = ("train", write_manifest("scale-an4", training), *TRAIN_OPTIONS, "-o"), []
    with tempfile.TemporaryDirectory(dir=OUTPUT_DIRECTORY) as directory:
        models = {
            name: Path(directory, name) for name in ("Unbroken", "Killed and resumed", "One of two workers killed")
        }
        baseline_model, resumed_model, failover_model = models.values()
        measure_command(*command, baseline_model, cache_directory=directory)
        measure_command(*command, resumed_model, cache_directory=directory, kill_pid=0)
        assert "Resuming" in measure_command(*command, resumed_model, cache_directory=directory)["messages"] or SMALL
        with start_two_workers(directory) as cluster:
            measurement = measure_command(
                *command,
                failover_model,
                "--scheduler",
                cluster.address,
                cache_directory=directory,
                kill_pid=cluster.workers["one"].pid,
            )
        assert "Lost the worker" in measurement["messages"]
        for name, model in models.items():
            measurement = measure_command(
                "recognize",
                "-m",
                model,
                write_manifest("scale-an4", test),
                "--format",
                "json",
                cache_directory=directory,
            )
            rows.append(
                (
                    name,
                    format_error_rate(ProcessResult(measurement["output"], 0, 0), test),
                    compare_files(model, baseline_model),
                )
            )
    print_table(["`an4`", "Errors", "Model"], rows)


def benchmark_mislabeling() -> None:
    """Mislabel ten recordings and check that the alignment report ranks them worst. The machine need not be idle."""
    rows = []
    phone_options, word_options = ("--iterations", 8), ("--set", "copies=0", "--set", "mmi=0")
    for name, stride, fast_options in (
        ("librispeech", 12, phone_options),
        ("an4", 3, phone_options),
        ("fsdd", 4, word_options),
        ("commands", 4, word_options),
    ):
        data, rng = load_rows(f"{name}/train")[::stride], np.random.default_rng(0)
        swapped = [data[index] for index in rng.choice(len(data), 10, replace=False)]
        for row in swapped:
            row["text"] = str(rng.choice([other["text"] for other in data if other["text"] != row["text"]]))
        with tempfile.TemporaryDirectory(dir=OUTPUT_DIRECTORY) as directory:
            options = (*fast_options, "--set", "confidence=false", "--report", report := Path(directory, "fits.tsv"))
            measure_command(
                "train",
                write_manifest("scale-swaps", data),
                "-o",
                f"{directory}/m",
                *options,
                cache_directory=directory,
            )
            ranked = [line.split("\t")[1] for line in report.read_text("utf-8").splitlines()[1:]]
        detected_counts = (sum(row["path"] in ranked[:top_k] for row in swapped) for top_k in (10, 50))
        rows.append((f"{len(data):,} recordings of `{name}`", *detected_counts))
    print_table(["Ten texts swapped at random, among", "In the worst 10", "In the worst 50"], rows)


if __name__ == "__main__":
    parts = {
        "prepare": prepare_data,
        "cores": benchmark_cores,
        "dask": benchmark_dask,
        "growth": benchmark_growth,
        "stages": benchmark_stages,
        "faults": benchmark_faults,
        "swaps": benchmark_mislabeling,
    }
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for part in [name for name in sys.argv[1:] if name != "--small"] or parts:
        parts[part]()
