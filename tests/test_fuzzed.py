"""Replays the fuzzer's seed inputs and every input on which it has found a bug."""

from pathlib import Path

import pytest

from fuzz.targets import TARGETS, run_target

INPUTS = Path(__file__).parents[1] / "fuzz/inputs"


@pytest.mark.parametrize("file", sorted(INPUTS.glob("*/*")), ids=lambda file: f"{file.parent.name}/{file.name}")
def test_fuzz_input_raises_only_malgwi_error(file):
    run_target(file.parent.name, file.read_bytes())


def test_every_target_has_inputs():
    assert {file.parent.name for file in INPUTS.glob("*/*")} == set(TARGETS)
