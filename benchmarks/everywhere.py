"""Cost of start-up, of the first demo run, and of every command on a small input and on ten times that input.

python -m benchmarks.everywhere [start] [first] [tenfold] [WORD]...

All parts run if none is named. Any other WORD selects the rows whose names contain it. `start` also measures the models
written by sentences.py, if they exist.
"""

import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import soundfile

from benchmarks.harness import (
    CORPORA_DIRECTORY,
    MALGWI_COMMAND,
    WORK_DIRECTORY,
    ProcessResult,
    Row,
    load_rows,
    print_table,
    run_command,
    write_manifest,
)

OUTPUT_DIRECTORY = WORK_DIRECTORY / "everywhere"
IMPORT_LIBRARIES_COMMAND = (sys.executable, "-c", "import numba, scipy.fft, soundfile")
CLIENT_COMMAND = (sys.executable, "-m", "benchmarks.api_clients")
ORDERS_GRAMMAR = ("--grammar", CORPORA_DIRECTORY / "coffee/orders.jsgf")
AN4_LEXICON = ("--lexicon", CORPORA_DIRECTORY / "an4/lexicon.txt")
SINGLE_JOB = ("--jobs", 1)
REPEAT_COUNT = 5
SAMPLE_RATE = 16_000

Command = Sequence[object]


class ScalingCase(NamedTuple):
    name: str
    size: int  # size of the small input, in `unit`
    unit: str
    build_command: Callable[[int], Command]


@cache
def load_shuffled_rows(split: str) -> list[Row]:
    rows = load_rows(split)
    return random.Random(0).sample(rows, len(rows))


def write_sample_manifest(split: str, count: int) -> Path:
    return write_manifest(
        f"{OUTPUT_DIRECTORY.name}/{split.replace('/', '-')}-{count}", load_shuffled_rows(split)[:count]
    )


def find_median_clip(split: str) -> str:
    """Return the path of the recording with the median file size."""
    paths = sorted((row["path"] for row in load_rows(split)), key=os.path.getsize)
    return paths[len(paths) // 2]


def build_long_recording(split: str, minutes: int) -> Path:
    """Concatenate a split's recordings to `minutes`, repeated if needed, and write the transcript beside the WAV."""
    path = OUTPUT_DIRECTORY / f"{split.replace('/', '-')}-{minutes}" / "long.wav"
    if not path.with_suffix(".txt").exists():
        path.parent.mkdir(exist_ok=True)
        rows, texts = cycle(load_rows(split)), []
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
            while file.frames < 60 * SAMPLE_RATE * minutes:
                file.write(soundfile.read((row := next(rows))["path"], dtype="int16")[0])
                texts.append(row.get("text", ""))
        path.with_suffix(".txt").write_text(" ".join(texts), "utf-8")
    return path


def write_text_file(name: str, lines: Iterator[str], count: int) -> Path:
    (path := OUTPUT_DIRECTORY / f"{name}-{count}.txt").write_text("\n".join(islice(lines, count)) + "\n", "utf-8")
    return path


def generate_random_lines(split: str, length: int) -> Iterator[str]:
    """Yield lines of `length` words sampled from a split, so that duplicate lines are rare."""
    words, rng = [word for row in load_rows(split) for word in row["text"].split() if word.isalpha()], random.Random(0)
    while True:
        yield " ".join(rng.choices(words, k=length))


def build_train_command(split: str, count: int, name: str, *options: object) -> Command:
    return (
        *MALGWI_COMMAND,
        "train",
        write_sample_manifest(split, count),
        "-o",
        OUTPUT_DIRECTORY / f"{name}-{count}.malgwi",
        *options,
        *SINGLE_JOB,
    )


@cache
def train_word_model() -> Path:
    run_command(
        *build_train_command("commands/dev", 400, "given", "--recipe", "words", "--iterations", 6), allowed_status=1
    )
    return OUTPUT_DIRECTORY / "given-400.malgwi"


@cache
def train_phone_model() -> Path:
    run_command(
        *build_train_command("an4/train", 200, "given", *AN4_LEXICON, "--set", "confidence=false"), allowed_status=1
    )
    return OUTPUT_DIRECTORY / "given-200.malgwi"


def build_recognize_command(*arguments: object) -> Command:
    return *MALGWI_COMMAND, "recognize", *arguments, "--format", "json", *SINGLE_JOB


def make_manifest_factory(command: str, *options: object) -> Callable[[int], Command]:
    return lambda size: (
        *MALGWI_COMMAND,
        command,
        "-m",
        train_word_model(),
        write_sample_manifest("commands/train", size),
        *options,
        *SINGLE_JOB,
    )


def make_pronounce_factory(split: str) -> Callable[[int], Command]:
    return lambda size: (*CLIENT_COMMAND, "pronounce", write_text_file("lines", generate_random_lines(split, 5), size))


def make_client_factory(client_name: str) -> Callable[[int], Command]:
    return lambda size: (
        *CLIENT_COMMAND,
        client_name,
        train_word_model(),
        write_sample_manifest("commands/train", size),
    )


def make_recipe_factory(name: str) -> Callable[[int], Command]:
    return lambda size: build_train_command("commands/dev", size, name, "--recipe", name)


def make_search_factory(option: str, length: int) -> Callable[[int], Command]:
    line_args = ("librispeech/extra", length)
    return lambda size: build_recognize_command(
        option, write_text_file(option[2:], generate_random_lines(*line_args), size), find_median_clip("coffee/test")
    )


def make_long_audio_factory(split: str, *command: object) -> Callable[[int], Command]:
    return lambda size: (*MALGWI_COMMAND, *command, build_long_recording(split, size))


CASES = [
    ScalingCase("`recognize --grammar`, one clip", 2000, "phrases", make_search_factory("--grammar", 3)),
    ScalingCase("`recognize --lm`, one clip", 1000, "sentences", make_search_factory("--lm", 10)),
    ScalingCase(
        "`recognize`, one file",
        6,
        "minutes",
        lambda size: build_recognize_command("-m", train_phone_model(), build_long_recording("an4/test", size)),
    ),
    ScalingCase(
        "`recognize --segment`",
        6,
        "minutes",
        make_long_audio_factory("coffee/test", "recognize", "--segment", *ORDERS_GRAMMAR, *SINGLE_JOB),
    ),
    ScalingCase("`listen`", 3, "minutes", make_long_audio_factory("coffee/test", "listen", *ORDERS_GRAMMAR, "--input")),
    ScalingCase(
        "`spot`",
        6,
        "minutes",
        make_long_audio_factory("librispeech/extra", "spot", "--keyword", "little girl", *SINGLE_JOB),
    ),
    ScalingCase(
        "`align`",
        6,
        "minutes",
        lambda size: (*MALGWI_COMMAND, "align", build_long_recording("librispeech/extra", size).parent, *SINGLE_JOB),
    ),
    ScalingCase("`pronounce`, English", 2000, "lines", make_pronounce_factory("librispeech/extra")),
    ScalingCase("`pronounce`, Korean", 1000, "lines", make_pronounce_factory("pansori/dev")),
    ScalingCase("`features`", 300, "takes", make_manifest_factory("features", "-o", OUTPUT_DIRECTORY / "features")),
    ScalingCase(
        "`evaluate --report`",
        300,
        "takes",
        make_manifest_factory("evaluate", "--report", OUTPUT_DIRECTORY / "report.html"),
    ),
    ScalingCase("`adapt`", 40, "takes", make_manifest_factory("adapt", "-o", OUTPUT_DIRECTORY / "adapted.malgwi")),
    ScalingCase(
        "`calibrate`", 200, "takes", make_manifest_factory("calibrate", "-o", OUTPUT_DIRECTORY / "calibrated.malgwi")
    ),
    *(
        ScalingCase(f"`train --recipe {name}`", 80, "takes", make_recipe_factory(name))
        for name in ("words", "discrete", "similarity", "semicontinuous")
    ),
    ScalingCase(
        "`train --recipe phones`",
        90,
        "sentences",
        lambda size: build_train_command("an4/train", size, "phones", *AN4_LEXICON),
    ),
    ScalingCase(
        "`train --recipe neural --iterations 1`",
        20,
        "sentences",
        lambda size: build_train_command(
            "an4/train", size, "neural", "--recipe", "neural", "--iterations", 1, *AN4_LEXICON
        ),
    ),
    ScalingCase("`Recognizer.recognize`, on arrays", 200, "takes", make_client_factory("arrays")),
    ScalingCase("`Stream`, in chunks of 20 ms", 100, "takes", make_client_factory("stream")),
    ScalingCase("`serve`, posted files", 100, "takes", make_client_factory("post")),
    ScalingCase("`serve`, WebSocket", 50, "takes", make_client_factory("websocket")),
    ScalingCase("`serve`, Wyoming", 50, "takes", make_client_factory("wyoming")),
]


def benchmark_startup(is_selected: Callable[[str], bool]) -> None:
    commands = {
        "`en`, with a grammar": lambda: build_recognize_command(*ORDERS_GRAMMAR, find_median_clip("coffee/test")),
        "`en`, with its n-gram": lambda: build_recognize_command(find_median_clip("librispeech/dev")),
        "`words`, with its phrases": lambda: build_recognize_command(
            "-m", train_word_model(), find_median_clip("commands/dev")
        ),
        **{
            f"`phones` on `{name}`, with its n-gram": lambda name=name, model=model: build_recognize_command(
                "-m", model, find_median_clip(f"{name}/test")
            )
            for name in ("an4", "pansori", "librispeech")
            if (model := WORK_DIRECTORY / f"{name}.malgwi").exists()
        },
        "`info`": lambda: (*MALGWI_COMMAND, "info", "en"),
    }
    import_run = run_command(*IMPORT_LIBRARIES_COMMAND, repeats=REPEAT_COUNT)
    runs = {"Importing Numba, SciPy's FFT and soundfile": import_run}
    runs |= {name: run_command(*commands[name](), repeats=REPEAT_COUNT) for name in filter(is_selected, commands)}
    rows = [
        (name, *_format_cost(result), f"{result.seconds / import_run.seconds:.1f}") for name, result in runs.items()
    ]
    print_table(["One clip from a warm start", "CPU", "Memory", "Times the imports"], rows)


def benchmark_first_run(_: Callable[[str], bool]) -> None:
    """Run the demo with no cached bytecode and no compiled kernels, then again with both."""
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ):
        os.environ.update(PYTHONPYCACHEPREFIX=directory, NUMBA_CACHE_DIR=directory, PYTHONDONTWRITEBYTECODE="")
        rows = [
            (name, *_format_cost(run_command(*MALGWI_COMMAND, "demo")))
            for name in ("The first, with compiling", "The second")
        ]
    print_table(["`demo`", "CPU", "Memory"], rows)


def benchmark_scaling(is_selected: Callable[[str], bool]) -> None:
    def measure_case(case: ScalingCase) -> Sequence[object]:
        commands = [case.build_command(size) for size in (case.size, 10 * case.size)]
        cached_kernels = set(Path(__file__).parents[1].glob("src/**/*.nbc"))
        small_run = run_command(*commands[0], allowed_status=1)
        if cached_kernels != set(Path(__file__).parents[1].glob("src/**/*.nbc")):  # that run compiled some kernels
            small_run = run_command(*commands[0], allowed_status=1)
        large_run = run_command(*commands[1], allowed_status=1)
        costs = (", ".join(_format_cost(result)) for result in (small_run, large_run))
        return case.name, f"{case.size:,} {case.unit}", *costs, f"{large_run.seconds / small_run.seconds:.1f}"

    header = ["", "Small input", "Its cost", "Ten times as much", "Times as long"]
    print_table(header, (measure_case(case) for case in CASES if is_selected(case.name)))


def _format_cost(result: ProcessResult) -> tuple[str, str]:
    return f"{result.seconds:.{2 if result.seconds < 10 else 1}f} s", f"{result.megabytes:.0f} MB"


if __name__ == "__main__":
    parts = {"start": benchmark_startup, "first": benchmark_first_run, "tenfold": benchmark_scaling}
    name_filters = [word for word in sys.argv[1:] if word not in parts]
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for part in [name for name in sys.argv[1:] if name in parts] or parts:
        parts[part](lambda name: not name_filters or any(word in name for word in name_filters))
