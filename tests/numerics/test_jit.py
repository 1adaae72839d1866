import os
import subprocess
import sys

import numba
import numpy as np

from malgwi.numerics.jit import fast_exp
from malgwi.numerics.simd import LANES, allocate_vectors, load_vector, store_vector, vector_exp, vector_log

KERNEL_SOURCE = """
import sys
from malgwi.numerics.jit import kernel
from steps import SCALE, step

@kernel
def answer(x):
    return SCALE * step(x)

print(answer(1), "scipy.linalg" in sys.modules)
"""
HELPER_SOURCE = """
from malgwi.numerics.jit import inlined
SCALE = {scale}

@inlined
def step(x):
    return x + {added}
"""


@numba.njit
def compute_exps_and_logs(exponents, exps, scalar_exps, numbers):
    for row in range(len(exponents)):
        store_vector(exps, row, vector_exp(load_vector(exponents, row)))
        store_vector(numbers, row, vector_log(load_vector(numbers, row)))
        for lane in range(LANES):
            scalar_exps[row, lane] = fast_exp(exponents[row, lane])


def test_fast_exp_and_log_are_accurate_to_five_digits():
    exponents = np.linspace(-80, 0, 400 * LANES, dtype=np.float32).reshape(-1, LANES)
    numbers = np.geomspace(1e-6, 1e6, 400 * LANES, dtype=np.float32).reshape(-1, LANES)
    exps, scalar_exps, logs = allocate_vectors(400), allocate_vectors(400), numbers.copy()
    compute_exps_and_logs(exponents, exps, scalar_exps, logs)
    for actual in (exps, scalar_exps):
        np.testing.assert_allclose(actual, np.exp(exponents, dtype=float), rtol=2e-5)
    np.testing.assert_allclose(logs, np.log(numbers, dtype=float), atol=2e-5)


def test_cached_kernel_loads_without_compiler_until_dependency_changes(tmp_path):
    def run_kernel(**template_values):
        (tmp_path / "steps.py").write_text(HELPER_SOURCE.format(**template_values))
        command, environment = [sys.executable, "-B", tmp_path / "main.py"], os.environ | {"NUMBA_CACHE_DIR": ""}
        return subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout.split()

    (tmp_path / "main.py").write_text(KERNEL_SOURCE)
    assert run_kernel(scale=10, added=1)[0] == "20"
    assert run_kernel(scale=10, added=1) == ["20", "False"]
    assert run_kernel(scale=10, added=2)[0] == "30"
    assert run_kernel(scale=100, added=2)[0] == "300"
