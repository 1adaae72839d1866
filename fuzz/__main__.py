"""Fuzz the parsers with atheris. A target may raise only MalgwiError, and must stay within the memory and time limits.

A failing input is saved in fuzz/inputs/TARGET with the seeds. The tests replay every file there, so name it after the
bug and commit it with the fix.
"""

import argparse
import gc
import logging
import os
import subprocess
import sys
from pathlib import Path
from types import FunctionType

INPUTS_DIRECTORY = Path(__file__).with_name("inputs")
CORPUS_DIRECTORY = Path(__file__).with_name(".corpus")  # the corpus from earlier runs, from which a new run resumes
MAX_RSS_MB, INPUT_TIMEOUT_SECONDS, MAX_INPUT_BYTES = 2048, 60, 4096
# Only modules without kernels: Numba cannot compile instrumented code.
INSTRUMENTED_MODULES = (
    *("malgwi.audio", "malgwi.corpus", "malgwi.text", "malgwi.grammar", "malgwi.lm.arpa", "malgwi.serving"),
    *("malgwi.model.container", "malgwi.model.serialization", "malgwi.model.validation", "malgwi.model.stored_keys"),
    *("malgwi.core.workbooks", "fuzz.model_mutation"),
)


def fuzz_target(name: str, seconds: int) -> None:
    """Fuzz the target `name` for `seconds`, then exit the process."""
    import atheris

    from fuzz.targets import run_target

    logging.disable(logging.WARNING)
    for seed in (INPUTS_DIRECTORY / name).iterdir():  # import and compile before the timeout applies
        run_target(name, seed.read_bytes())
    for function in [obj for obj in gc.get_objects() if type(obj) is FunctionType]:
        if (function.__module__ or "").startswith(INSTRUMENTED_MODULES):
            atheris.instrument_func(function)
    (CORPUS_DIRECTORY / name).mkdir(parents=True, exist_ok=True)
    limit_flags = [f"-rss_limit_mb={MAX_RSS_MB}", f"-timeout={INPUT_TIMEOUT_SECONDS}", f"-max_len={MAX_INPUT_BYTES}"]
    output_flags = [f"-artifact_prefix={INPUTS_DIRECTORY / name}{os.sep}", "-verbosity=0", "-print_final_stats=1"]
    directories = [str(CORPUS_DIRECTORY / name), str(INPUTS_DIRECTORY / name)]
    atheris.Setup(
        [name, f"-max_total_time={seconds}", *limit_flags, *output_flags, *directories],
        lambda data: run_target(name, data),
    )
    atheris.Fuzz()


def main() -> None:
    target_names = sorted(directory.name for directory in INPUTS_DIRECTORY.iterdir())
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(target_names)}; all by default"
    )
    parser.add_argument("--seconds", type=int, default=60, help="fuzzing time for each target")
    options = parser.parse_args()
    if unknown_targets := set(options.targets).difference(target_names):
        parser.error(f"unknown target: {min(unknown_targets)}")
    os.environ |= {"HF_HUB_OFFLINE": "1", "OPENBLAS_NUM_THREADS": "1"}  # a mutated model may name any encoder
    if len(options.targets) == 1:
        fuzz_target(options.targets[0], options.seconds)
    failed_targets = []
    for name in options.targets or target_names:
        print(f"== {name}", flush=True)
        if subprocess.call([sys.executable, "-m", "fuzz", name, f"--seconds={options.seconds}"]):
            failed_targets.append(name)
    sys.exit(f"Failed: {', '.join(failed_targets)}" if failed_targets else 0)


if __name__ == "__main__":
    main()
