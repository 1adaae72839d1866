import os
import time

import numpy as np
import pytest

from malgwi.acoustic.gaussians import Gaussians
from malgwi.core.errors import UsageError
from malgwi.parallel import disk_cache
from malgwi.parallel.disk_cache import (
    CacheError,
    compute_digest,
    get_cache_directory,
    prune_cache,
    read_mapped,
    write_mapped,
)

FRAMES = np.random.default_rng(0).normal(size=(5001, 13)).astype(np.float32)


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MALGWI_CACHE", str(tmp_path))


def test_mapped_file_round_trips_and_is_copy_on_write(tmp_path):
    write_mapped(tmp_path / "f", ("불", FRAMES, FRAMES[:, :3], FRAMES[:0], FRAMES.ravel() > 0))
    text, contiguous, strided, empty, mask = read_mapped(tmp_path / "f", verify=True)
    assert (text, empty.shape, contiguous.flags.aligned) == ("불", (0, 13), True)
    np.testing.assert_array_equal(strided, FRAMES[:, :3])
    np.testing.assert_array_equal(mask, FRAMES.ravel() > 0)
    contiguous[:] = 0
    np.testing.assert_array_equal(read_mapped(tmp_path / "f", verify=True)[1], FRAMES)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[:9],
        lambda data: data[:-1],
        lambda data: bytes(len(data)),
        lambda data: b"\xff" * len(data),
        lambda data: data[:8192] + bytes(4096) + data[12288:],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    ],
)
def test_corrupt_file_is_rejected(tmp_path, corrupt):
    write_mapped(file := tmp_path / "f", FRAMES)
    file.write_bytes(corrupt(file.read_bytes()))
    with pytest.raises(CacheError, match="f cannot be read"):
        read_mapped(file, verify=True)


def test_digest_depends_on_fields_and_ignores_cached_properties():
    def make_model(mean):
        return Gaussians(np.arange(2), np.ones(1), np.full((1, 3), mean), np.ones((1, 3)))

    cached = make_model(1.0)
    cached.coefficients  # noqa: B018
    assert compute_digest(cached, 2) == compute_digest(make_model(1.0), 2)
    assert (
        len(
            {
                compute_digest(cached, 2),
                compute_digest(make_model(1.5), 2),
                compute_digest(cached, 3),
                compute_digest(cached, "2"),
                compute_digest((cached,), 2),
            }
        )
        == 5
    )


def create_aged_file(name, days, size=1000):
    file = get_cache_directory() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(bytes(size))
    for path in (file, file.parent):
        os.utime(path, (time.time() - days * disk_cache.SECONDS_PER_DAY,) * 2)
    return file


def test_expired_entries_are_deleted():
    files = [
        create_aged_file("features/a", 15),
        create_aged_file("features/b", 13),
        create_aged_file("runs/a/x", 15),
        create_aged_file("runs/b/x", 13),
    ]
    prune_cache()
    assert [file.exists() for file in files] == [False, True, False, True]


def test_quota_evicts_oldest_features_and_keeps_checkpoints(monkeypatch):
    monkeypatch.setenv("MALGWI_CACHE_GB", "2.5e-6")
    files = [
        create_aged_file("features/a", 2),
        create_aged_file("features/b", 3),
        create_aged_file("features/c", 1),
        create_aged_file("runs/a/x", 4, size=9000),
    ]
    prune_cache()
    assert [file.exists() for file in files] == [True, False, True, True]


def test_non_numeric_quota_is_rejected(monkeypatch):
    monkeypatch.setenv("MALGWI_CACHE_GB", "plenty")
    with pytest.raises(UsageError, match="MALGWI_CACHE_GB"):
        prune_cache()


def test_world_writable_directory_is_rejected():
    get_cache_directory().chmod(0o777)
    with pytest.raises(CacheError, match="others can write"):
        get_cache_directory()


def test_cache_falls_back_to_temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("MALGWI_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert get_cache_directory().parent == tmp_path
