"""Shared benchmark utilities: WAV copies of the corpora, timed subprocesses, and Markdown tables."""

import compileall
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import soundfile

ROOT = Path(__file__).resolve().parents[1]
CORPORA_DIRECTORY = Path(os.environ.get("MALGWI_CORPORA", ROOT.parent / "shared" / "corpora")).resolve()
PEERS_DIRECTORY = Path(os.environ.get("MALGWI_PEERS", CORPORA_DIRECTORY.parent / "peers")).resolve()
WORK_DIRECTORY = Path(os.environ.get("MALGWI_WORK", ROOT / ".benchmarks")).resolve()
MALGWI_COMMAND = (sys.executable, "-m", "malgwi")
SINGLE_THREAD_ENV = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

Row = dict[str, str]

# Precompile bytecode: an installed package has it, as the peers do, but a checkout may not.
compileall.compile_dir(ROOT / "src", quiet=1)


class ProcessResult(NamedTuple):
    output: str
    seconds: float  # user and system CPU time of the process and its children
    megabytes: float  # peak RSS of the largest of those processes

    def parse_json_lines(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.output.splitlines()]


def run_command(
    *command: object, repeats: int = 1, allowed_status: int = 0, cache_directory: str | None = None
) -> ProcessResult:
    """Run `command` on one thread `repeats` times, and return the result with the median CPU time."""
    argv = [str(word) for word in command]
    results = sorted(
        (_run_once(argv, allowed_status, cache_directory) for _ in range(repeats)), key=lambda result: result.seconds
    )
    return results[len(results) // 2]


def _run_once(command: list[str], allowed_status: int, cache_directory: str | None) -> ProcessResult:
    with (
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
        tempfile.TemporaryDirectory() as empty_cache,  # so that no run reuses the cached features of an earlier one
    ):
        environment = os.environ | SINGLE_THREAD_ENV | {"MALGWI_CACHE": cache_directory or empty_cache}
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode not in (0, allowed_status):
            sys.exit(f"failed: {' '.join(command)}\n{stderr.read().decode()[-2000:]}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return ProcessResult(stdout.read().decode(), usage.ru_utime + usage.ru_stime, megabytes)


def load_rows(split: str) -> list[Row]:
    """Load the rows of a split such as `fsdd/test`. Paths are absolute and point to cached 16-bit WAV copies."""
    manifest = CORPORA_DIRECTORY / f"{split}.tsv"
    with manifest.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for row in rows:
        wav_path = (WORK_DIRECTORY / "wav" / manifest.parent.name / row["path"]).with_suffix(".wav")
        if not wav_path.exists():
            samples, rate = soundfile.read(manifest.parent / row["path"])
            wav_path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(wav_path.with_suffix(".part"), samples.clip(-1, 1), rate, "PCM_16", format="WAV")
            wav_path.with_suffix(".part").replace(wav_path)
        row["path"] = str(wav_path)
    return rows


def write_manifest(name: str, rows: Sequence[Row]) -> Path:
    """Write `rows` as a TSV manifest that both malgwi and its peers read."""
    path = WORK_DIRECTORY / f"{name}.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in [rows[0], *(row.values() for row in rows)]), "utf-8")
    return path


def parse_best_hypotheses(process_result: ProcessResult) -> list[str]:
    """Return the 1-best text of each result, regardless of the decision. Peers' results have no `alternatives`."""
    return [(result.get("alternatives") or [result])[0]["text"] for result in process_result.parse_json_lines()]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, in the form that the docs quote."""
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
