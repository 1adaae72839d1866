"""Tests with a real Dask scheduler and workers. Each worker has a separate cache, so killing it loses its shards."""

import shutil
import socket
import sys
from pathlib import Path

import pytest
from dask_cluster import LoopbackCluster
from interrupting import call_at_step, raise_keyboard_interrupt
from speech import copy_digit_recordings

import malgwi
from malgwi.core.errors import ClusterError
from malgwi.parallel.executor import create_executor
from malgwi.training.data import loading

PHONE_RECIPE_ARGUMENTS = ("--recipe", "phones", "--iterations", 3)


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    cluster = LoopbackCluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(module_cluster):
    """A cluster with two workers: "one" has one thread and "two" has two."""
    for name, threads in (("one", 1), ("two", 2)):
        if name not in module_cluster.workers:
            module_cluster.start_workers(name, threads=threads)
    return module_cluster


@pytest.fixture(autouse=True)
def training_data(corpora, tmp_path, monkeypatch):
    """Copies recordings to a working directory other than the workers', so that relative paths do not resolve there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MALGWI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "SHARD_TOKENS", 20)
    copy_digit_recordings(corpora, Path("takes"))


@pytest.fixture
def train(cli):
    def run_train(*arguments):
        Path("m").unlink(missing_ok=True)
        exit_code, _, stderr = cli("train", "takes", "-o", "m", *arguments)
        return Path("m").read_bytes() if exit_code == 0 else exit_code, stderr

    return run_train


@pytest.mark.parametrize(
    "recipe", [("--set", "copies=1", "--set", "mmi=1"), ("--recipe", "similarity", "--iterations", 2)], ids=str
)
def test_cluster_training_matches_threads_and_leaves_no_files(cluster, train, recipe):
    model, _ = train(*recipe, "--scheduler", cluster.address)
    assert model == train(*recipe)[0] != 1
    assert not list(cluster.directory.glob("*/*/runs/*/*"))


def test_neural_recipe_on_cluster_matches_threads(cluster, train, monkeypatch):
    for constant_name in ("RIR_COUNT", "NOISE_COUNT", "BABBLE_COUNT"):
        monkeypatch.setattr(f"malgwi.augmentation.pipeline.{constant_name}", 2)
    neural_arguments = ("--recipe", "neural", "--iterations", 1, "--set", "width=128", "--set", "hidden=16")
    assert train(*neural_arguments, "--scheduler", cluster.address)[0] == train(*neural_arguments)[0] != 1


def test_shards_are_stored_only_on_their_workers(cluster, train):
    def record_shard_ids():
        shard_ids_by_cache.extend(
            {file.stem.rpartition("-")[2] for file in directory.glob("*/runs/*/*.statics")}
            for directory in (cluster.directory / "one", cluster.directory / "two", Path("cache"))
        )

    shard_ids_by_cache = []
    with call_at_step("Training", 1, record_shard_ids):
        train("--iterations", 2, "--scheduler", cluster.address)
    assert [len(shard_ids) for shard_ids in shard_ids_by_cache] == [2, 4, 0]
    assert shard_ids_by_cache[0].isdisjoint(shard_ids_by_cache[1])


@pytest.mark.parametrize("command", ["recognize", "align"])
def test_batch_on_cluster_matches_threads_including_errors(cluster, cli, train, command):
    train("--iterations", 2)
    Path("takes/one/12.flac").write_text("not audio")
    Path("t.tsv").write_text("path\ttext\ntakes/gone.flac\tone\n")
    arguments = (command, "-m", "m", "takes", "t.tsv", "--format", "json")
    exit_code, stdout, stderr = cli(*arguments, "--scheduler", cluster.address)
    assert (exit_code, stdout, stderr) == cli(*arguments)
    assert (exit_code, stdout.count("\n"), stdout.count('"error"')) == (1, 19, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_error_names_worker_that_cannot_read_audio(cluster):
    # /proc/self/cwd resolves to a different directory in each process.
    unreachable_recordings = [
        malgwi.Recording("a", f"/proc/self/cwd/{file}", file.parent.name) for file in Path("takes").glob("*/*")
    ]
    with malgwi.cluster(cluster.address), pytest.raises(ClusterError, match=r"worker tcp://.* cannot see .*\.flac"):
        malgwi.train(unreachable_recordings)


def test_worker_with_different_code_version_is_reported(cluster, train, tmp_path):
    package = shutil.copytree(
        Path(malgwi.__file__).parent,
        tmp_path / "other/malgwi",
        ignore=shutil.ignore_patterns("__pycache__", "*.malgwi"),
    )
    with (package / "training/estimation/em.py").open("a") as file:
        file.write("ADDED_CONSTANT = 0.8\n")
    cluster.start_workers("other", PYTHONPATH=str(package.parent))
    exit_code, stderr = train("--scheduler", cluster.address)
    cluster.remove_worker("other")
    assert (exit_code, stderr.count("\n"), "same version" in stderr) == (1, 1, True)


def test_model_is_bit_identical_after_worker_is_killed(cluster, train):
    with call_at_step("LDA and MLLT", 1, lambda: cluster.kill_worker("one")):
        model, stderr = train(*PHONE_RECIPE_ARGUMENTS, "--scheduler", cluster.address)
    assert "Lost the worker" in stderr
    assert model == train(*PHONE_RECIPE_ARGUMENTS)[0] != 1


def test_interrupted_training_resumes_and_new_worker_gets_shards(cluster, train):
    with call_at_step("Training", 1, raise_keyboard_interrupt):
        assert train("--iterations", 3, "--scheduler", cluster.address)[0] == 130
    with call_at_step("Training", 2, lambda: cluster.start_workers("late", threads=3)):
        model, stderr = train("--iterations", 3, "--scheduler", cluster.address)
    cluster.remove_worker("late")
    assert "Resuming" in stderr
    assert list((cluster.directory / "late").glob("*/runs"))
    assert model == train("--iterations", 3)[0] != 1


def test_worker_crash_in_task_loses_no_batch_item(cluster):
    def negate_or_crash(item, crash_pid):
        import os

        if os.getpid() == crash_pid:
            os.kill(crash_pid, 9)
        return -item

    with malgwi.cluster(cluster.address), create_executor(None) as executor:
        assert list(executor.map(negate_or_crash, range(30), cluster.workers["one"].pid)) == [
            -item for item in range(30)
        ]
    cluster.remove_worker("one")


def test_training_resumes_on_threads_after_scheduler_dies(cluster, train):
    """Closes the cluster, so it must run after every other test that uses it."""
    with call_at_step("Triphones", 1, cluster.close):
        exit_code, stderr = train(*PHONE_RECIPE_ARGUMENTS, "--scheduler", cluster.address)
    assert (exit_code, "stopped answering" in stderr) == (1, True)
    model, stderr = train(*PHONE_RECIPE_ARGUMENTS)
    assert "Resuming" in stderr
    assert model == train(*PHONE_RECIPE_ARGUMENTS)[0] != 1


def test_scheduler_without_workers_times_out(tmp_path):
    empty_cluster = LoopbackCluster(tmp_path)
    with pytest.raises(ClusterError, match="no worker"), malgwi.cluster(empty_cluster.address, patience=0):
        pass
    empty_cluster.close()


@pytest.mark.parametrize("port_is_open", [False, True])
def test_unreachable_scheduler_prints_one_error_line(train, monkeypatch, port_is_open):
    monkeypatch.setattr("malgwi.parallel.dask_client.CONNECT_TIMEOUT", 0.5)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        if port_is_open:
            unresponsive_socket.listen()
        address = f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        exit_code, stderr = train("--scheduler", address)
    assert (exit_code, stderr.count("\n"), f"No Dask scheduler answers at {address}" in stderr) == (1, 1, True)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:0", "127.0.0.1:port"])
def test_invalid_scheduler_address_is_usage_error(train, address):
    exit_code, stderr = train("--scheduler", address)
    assert (exit_code, "tcp://host:8786" in stderr) == (2, True)
