import os
import subprocess
import sys
from enum import IntEnum
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numba
import numpy as np
import pytest

from malgwi.numerics import jit, kernel_cache

KERNEL_SOURCE = """
def compute(x):
    return {expression}
"""
INTRINSIC_SOURCE = """
import numba
from numba.extending import intrinsic

def get_constant():
    return {constant}

@intrinsic
def load_constant(_):
    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, get_constant())
"""
LANE_COUNT_SOURCE = """
import sys
from llvmlite import binding
import numba
import numpy as np
from malgwi.numerics.jit import kernel

# Only the SIMD module sees these CPU features, so Numba's description of the processor stays the same.
get_features = binding.get_host_cpu_features
binding.get_host_cpu_features = lambda: {"avx512f": sys.argv[1] == "32"}
from malgwi.numerics.simd import broadcast_scalar, store_vector
binding.get_host_cpu_features = get_features

@kernel
def fill_vector(array):
    store_vector(array, 0, broadcast_scalar(1.0))

array = np.zeros(64, np.float32)
fill_vector(array)
print(int(array.sum()), len(fill_vector.stats.cache_hits))
"""


class Pair(NamedTuple):
    first: int
    second: int


@pytest.fixture
def create_kernel(tmp_path, monkeypatch):
    """`create_kernel(expression, **globals)` returns a new dispatcher, as a new process would, on a shared cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def create(expression, **global_values):
        (path := tmp_path / "kernels.py").write_text(source := KERNEL_SOURCE.format(expression=expression))
        return jit.kernel(execute_module(source, path, **global_values).compute)

    return create


def execute_module(source, path, **global_values):
    module = ModuleType(__name__)  # Numba imports a cached kernel's module by name
    vars(module).update(global_values)
    exec(compile(source, str(path), "exec"), vars(module))
    return module


@pytest.fixture(autouse=True)
def _register_module(monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, sys.modules.get(__name__, ModuleType(__name__)))


def call_kernel(compiled, argument=1):
    """Return the result, and whether the kernel was loaded from the cache."""
    return compiled(argument), bool(compiled.stats.cache_hits)


def create_module(**attributes):
    return execute_module("", "constants.py", **attributes)


@pytest.mark.parametrize(
    ("expression", "old_value", "new_value", "expected"),
    [
        pytest.param("VALUE", 1, 2, 2, id="integer"),
        pytest.param("len(VALUE)", "a", "bc", 2, id="string"),
        pytest.param("VALUE[1][0]", (0, (1, 1)), (0, (2, 1)), 2, id="nested-tuple"),
        pytest.param("VALUE.second", Pair(0, 1), Pair(0, 2), 2, id="named-tuple"),
        pytest.param("VALUE[1000]", np.ones(2001), np.ones(2001) + (np.arange(2001) == 1000), 2, id="array"),
        pytest.param("VALUE.shape[0]", np.zeros((3, 2)), np.zeros((2, 3)), 2, id="array-shape"),
        pytest.param("VALUE(x + 257)", np.int16, np.int8, 2, id="scalar-type"),
        pytest.param("VALUE.type(x + 257)", np.dtype("int16"), np.dtype("int8"), 2, id="dtype"),
        pytest.param("VALUE(x + 257)", numba.int16, numba.int8, 2, id="numba-type"),
        pytest.param("VALUE(x + 0.5)", np.floor, np.ceil, 2, id="ufunc"),
        pytest.param("VALUE.A.value", IntEnum("Code", {"A": 1}), IntEnum("Code", {"A": 2}), 2, id="enum"),
        pytest.param("VALUE.SCALE", create_module(SCALE=1), create_module(SCALE=2), 2, id="module-attribute"),
        pytest.param("(lambda: VALUE)()", 1, 2, 2, id="nested-function"),
        pytest.param("VALUE()", jit.inlined(lambda a=1: a), jit.inlined(lambda a=2: a), 2, id="default-argument"),
    ],
)
def test_changed_global_invalidates_entry(create_kernel, expression, old_value, new_value, expected):
    assert create_kernel(expression, VALUE=old_value)(1) != expected
    assert call_kernel(create_kernel(expression, VALUE=new_value)) == (expected, False)
    assert call_kernel(create_kernel(expression, VALUE=new_value)) == (expected, True)


def test_changed_argument_field_order_invalidates_entry(create_kernel):
    class OldPair(NamedTuple):
        second: int
        first: int

    OldPair.__name__ = OldPair.__qualname__ = "Pair"
    assert create_kernel("x.first")(OldPair(first=1, second=2)) == 1
    assert create_kernel("x.first")(Pair(first=1, second=2)) == 1


def test_changed_compile_option_invalidates_entry(create_kernel, monkeypatch):
    assert create_kernel("1 / x")(0.0) == np.inf
    monkeypatch.setitem(jit._JIT_OPTIONS, "error_model", "python")
    with pytest.raises(ZeroDivisionError):
        create_kernel("1 / x")(0.0)


def test_changed_intrinsic_source_invalidates_entry(create_kernel, tmp_path):
    for constant in (1, 2):
        (path := tmp_path / "intrinsics.py").write_text(source := INTRINSIC_SOURCE.format(constant=constant))
        kernel_cache._hash_file.cache_clear()
        assert create_kernel("load()", load=execute_module(source, path).load_constant)(1) == constant


def test_changed_lane_count_invalidates_entry(tmp_path):
    def run_kernel(lane_count):
        command = [sys.executable, tmp_path / "main.py", str(lane_count)]
        return subprocess.check_output(command, text=True, env=os.environ | {"NUMBA_CACHE_DIR": ""}).split()

    (tmp_path / "main.py").write_text(LANE_COUNT_SOURCE)
    assert [run_kernel(16), run_kernel(32), run_kernel(32)] == [["16", "0"], ["32", "0"], ["32", "1"]]


def flip_machine_code_byte(content):
    index = content.find(b"\x7fELF") + 100 if b"\x7fELF" in content else len(content) // 2
    return content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :]


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:10], id="truncated-checksum"),
        pytest.param(lambda content: content[: len(content) // 2], id="truncated-payload"),
        pytest.param(lambda content: np.random.default_rng(0).bytes(len(content)), id="garbage"),
        pytest.param(flip_machine_code_byte, id="flipped-byte"),
    ],
)
def test_damaged_entry_is_recompiled_and_rewritten(create_kernel, tmp_path, corrupt):
    create_kernel("x + 1")(1)
    [path] = tmp_path.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    assert call_kernel(create_kernel("x + 1")) == (2, False)
    assert call_kernel(create_kernel("x + 1")) == (2, True)
    assert list(path.parent.iterdir()) == [path]


def test_each_signature_has_own_file_and_swapped_files_are_misses(create_kernel, tmp_path):
    create_kernel("x + 1")(1)
    create_kernel("x + 1")(0.5)
    assert [call_kernel(create_kernel("x + 1"), x) for x in (1, 0.5)] == [(2, True), (1.5, True)]
    paths = list(tmp_path.rglob("*.nbc"))
    for path, content in zip(paths, [path.read_bytes() for path in reversed(paths)], strict=True):
        path.write_bytes(content)
    assert [call_kernel(create_kernel("x + 1"), x) for x in (1, 0.5)] == [(2, False), (1.5, False)]


def test_kernel_runs_when_entry_cannot_be_written(create_kernel):
    compiled = create_kernel("x + 1")
    cache_directory = Path(compiled.stats.cache_path)
    cache_directory.rmdir()
    cache_directory.touch()
    assert call_kernel(compiled) == (2, False)
