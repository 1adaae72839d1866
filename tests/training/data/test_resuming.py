import logging
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from interrupting import call_at_step, raise_keyboard_interrupt
from speech import copy_digit_recordings

import malgwi
from malgwi.parallel.disk_cache import CacheError, get_cache_directory
from malgwi.training.data import checkpoint, loading
from malgwi.training.estimation import em

SELF_KILLING_SCRIPT = """
import os, sys, malgwi
from malgwi.core.progress import progress_callback
from malgwi.training.data import checkpoint
checkpoint.MIN_CPU_SECONDS = checkpoint.CPU_SECONDS_PER_FRAME = 0
progress_callback.set(lambda *progress: progress[:2] == ("Training", 3) and os.kill(os.getpid(), 9))
malgwi.train("takes", recipe="words", iterations=6, jobs=2, settings={"confidence": False})
"""


@pytest.fixture(autouse=True)
def corpus_directory(corpora, tmp_path, monkeypatch, caplog):
    """Create `takes/N` with six recordings per digit. Shards stay in memory however slow the machine is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MALGWI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(checkpoint, "MIN_CPU_SECONDS", float("inf"))
    caplog.set_level(logging.INFO, "malgwi")
    copy_digit_recordings(corpora, Path("takes"))


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(loading, "SHARD_TOKENS", 30)


@pytest.fixture
def on_disk(monkeypatch, small_shards):
    monkeypatch.setattr(loading, "MAX_FRAMES_IN_MEMORY", 0)


def train_model_bytes(data="takes", **options):
    options["settings"] = {"confidence": False} | options.get("settings", {})
    malgwi.train(data, output="m", **{"recipe": "words", "iterations": 6, "jobs": 1} | options)
    return Path("m").read_bytes()


def interrupt_training(title="Training", completed_count=3, **options):
    with call_at_step(title, completed_count, raise_keyboard_interrupt), pytest.raises(KeyboardInterrupt):
        train_model_bytes(**options)


def list_checkpoint_files(pattern="*"):
    return sorted(get_cache_directory().glob(f"runs/*/{pattern}"))


def record_calls(module, name, monkeypatch):
    calls, function = [], getattr(module, name)

    def record_call(*arguments):
        calls.append(arguments)
        return function(*arguments)

    record_call.__qualname__ = function.__qualname__
    monkeypatch.setattr(module, name, record_call)
    return calls


@contextmanager
def limit_file_size(size):
    """Yield a function that sets RLIMIT_FSIZE to `size`, so that writes fail as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.parametrize(
    ("recipe", "title", "completed_count"),
    [
        ("words", "Training", 3),
        ("discrete", "Training", 3),
        ("similarity", "Reference patterns", 1),
        ("semicontinuous", "Training", 3),
        ("phones", "Monophones", 2),
        ("phones", "Speaker-adaptive training", 3),
    ],
)
def test_resume_after_ctrl_c_is_logged_and_matches_uninterrupted_run(
    small_shards, caplog, recipe, title, completed_count
):
    expected = train_model_bytes(recipe=recipe)
    assert "Resuming" not in caplog.text
    interrupt_training(title, completed_count, recipe=recipe)
    assert train_model_bytes(recipe=recipe, jobs=2) == expected
    assert "Resuming" in caplog.text
    assert not list_checkpoint_files()


def test_a_killed_process_resumes(caplog):
    assert subprocess.run([sys.executable, "-c", SELF_KILLING_SCRIPT]).returncode == -signal.SIGKILL
    resumed = train_model_bytes()
    assert "Resuming" in caplog.text
    assert resumed == train_model_bytes()


@pytest.mark.parametrize("frames_in_memory", [0, 1e9])
def test_resume_repeats_no_step(small_shards, monkeypatch, frames_in_memory):
    monkeypatch.setattr(loading, "MAX_FRAMES_IN_MEMORY", frames_in_memory)
    alignments = record_calls(em, "align_shard", monkeypatch)
    train_model_bytes()
    alignments_per_run = len(alignments)
    interrupt_training(completed_count=2)
    interrupt_training(completed_count=4)
    train_model_bytes()
    assert len(alignments) == 2 * alignments_per_run


@pytest.mark.parametrize("pattern", ["*.frames", "*.statics", "*.graph", "*.step"])
def test_damaged_checkpoint_is_rebuilt(on_disk, pattern):
    expected = train_model_bytes()
    interrupt_training()
    for file in list_checkpoint_files(pattern)[1::2]:
        file.write_bytes(file.read_bytes()[:64].ljust(file.stat().st_size, b"\0"))
    assert train_model_bytes() == expected


def test_changed_recording_invalidates_checkpoint(caplog):
    interrupt_training()
    shutil.copy("takes/one/10.flac", "takes/one/11.flac")
    changed = train_model_bytes()
    assert ("training restarts" in caplog.text, "Resuming" in caplog.text) == (True, False)
    assert not list_checkpoint_files()
    assert changed == train_model_bytes()


def test_changed_transcript_replaces_checkpoint():
    interrupt_training()
    Path("takes/zero").rename("takes/oh")
    interrupt_training()
    assert len({file.parent for file in list_checkpoint_files()}) == 1


@pytest.mark.parametrize("options", [{"seed": 1}, {"mixtures": 2}, {"settings": {"floor_db": -10}}])
def test_different_command_preserves_checkpoint(caplog, options):
    interrupt_training()
    train_model_bytes(**options)
    assert "Resuming" not in caplog.text
    train_model_bytes()
    assert "Resuming" in caplog.text


def test_concurrent_identical_commands_use_separate_files(on_disk):
    second = []
    with call_at_step("Training", 3, lambda: second.append(train_model_bytes())):
        assert [train_model_bytes()] == second


def test_full_disk_is_reported_and_checkpoint_survives(on_disk, caplog):
    expected = train_model_bytes()
    with (
        limit_file_size(500) as apply_limit,
        call_at_step("Training", 3, apply_limit),
        pytest.raises(CacheError, match="MALGWI_CACHE"),
    ):
        train_model_bytes()
    assert not list_checkpoint_files("*.part")
    assert train_model_bytes() == expected
    assert "Resuming" in caplog.text


def test_insufficient_disk_space_fails_before_reading(on_disk, monkeypatch):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda directory, real=shutil.disk_usage: real(directory)._replace(free=1000)
    )
    reads = record_calls(loading, "_read_utterance", monkeypatch)
    with pytest.raises(CacheError, match="needs about"):
        train_model_bytes()
    assert not reads


def test_unwritable_output_fails_before_training(monkeypatch):
    reads = record_calls(loading, "_read_utterance", monkeypatch)
    with limit_file_size(500) as apply_limit, pytest.raises(malgwi.MalgwiError, match="m: cannot be written"):
        apply_limit()
        train_model_bytes()
    assert not reads


def test_checkpoint_survives_failure_to_save_model(monkeypatch):
    with call_at_step("Training", 3, Path("m").mkdir), pytest.raises(malgwi.MalgwiError, match="cannot be written"):
        train_model_bytes()
    Path("m").rmdir()
    alignments = record_calls(em, "align_shard", monkeypatch)
    train_model_bytes()
    assert not alignments


def test_a_small_job_writes_nothing():
    train_model_bytes()
    assert not list(get_cache_directory().iterdir())


def test_disk_and_memory_shards_give_identical_models(small_shards, monkeypatch):
    in_memory = train_model_bytes(recipe="phones")
    monkeypatch.setattr(loading, "MAX_FRAMES_IN_MEMORY", 0)
    assert train_model_bytes(recipe="phones") == in_memory


def test_alignments_that_have_been_replaced_are_deleted(on_disk):
    counts = []
    with call_at_step(
        "Training",
        5,
        lambda: counts.extend(len(list_checkpoint_files(f"*.{key}")) for key in ("alignment", "utterances")),
    ):
        train_model_bytes()
    assert counts[0] == counts[1] > 1


def test_peak_memory_of_disk_shards_is_independent_of_corpus_size(on_disk, corpora, monkeypatch):
    monkeypatch.setattr(loading, "SHARD_TOKENS", 300)
    monkeypatch.setattr(loading, "FRONT_END_SAMPLE_SIZE", 5)
    recordings, peaks = malgwi.read_data([corpora / "an4/test.tsv"])[:20], []
    for copies in (0, 0, 7):  # the first run loads the kernels
        tracemalloc.start()
        data = [replace(recording, text="word") for recording in recordings] * 2 * (1 + copies)
        train_model_bytes(data, iterations=2, states=5, mixtures=1, settings={"lda": 0})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


class TestCachedFeatures:
    @pytest.fixture
    def reads(self, on_disk, monkeypatch):
        """The utterance reads after a first run whose front end was estimated from the first recording only."""
        monkeypatch.setattr(loading, "FRONT_END_SAMPLE_SIZE", 1)
        train_model_bytes()
        return record_calls(loading, "_read_utterance", monkeypatch)

    def make_uncached_check(self, **options):
        model = train_model_bytes(**options)
        shutil.rmtree(get_cache_directory())
        return lambda: model == train_model_bytes(**options)

    def test_model_setting_reuses_cached_features(self, reads, caplog):
        matches_uncached = self.make_uncached_check(mixtures=2)
        assert not reads
        assert "18 recordings came from the cache" in caplog.text
        assert matches_uncached()

    def test_feature_setting_invalidates_cache(self, reads):
        matches_uncached = self.make_uncached_check(settings={"floor_db": -10})
        assert len(reads) == 18
        assert matches_uncached()

    def test_a_changed_recording_reads_only_its_shard(self, reads):
        shutil.copy2("takes/two/10.flac", "takes/two/13.flac")
        matches_uncached = self.make_uncached_check()
        assert len(reads) == 5
        assert "takes/two/13.flac" in [utterance.recording.path for utterance, _ in reads]
        assert matches_uncached()

    def test_unreadable_recording_is_reported_on_every_run(self, reads, caplog):
        Path("takes/two/13.flac").write_text("not audio")
        assert train_model_bytes() == train_model_bytes()
        assert len(reads) == 5 + 1
        assert caplog.text.count("two/13.flac") == 2


def test_front_end_of_large_corpus_is_stable_when_a_recording_is_removed(corpora, monkeypatch):
    monkeypatch.setattr(loading, "LARGE_CORPUS_UTTERANCES", 1000)
    monkeypatch.setattr(loading, "FRONT_END_SAMPLE_SIZE", 10)
    utterances = [
        loading.TrainingUtterance(recording, ("word",)) for recording in malgwi.read_data([corpora / "fsdd/train.tsv"])
    ]
    full, reduced = (
        loading.estimate_front_end("mfcc", subset, loading.RecipeSettings()) for subset in (utterances, utterances[1:])
    )
    assert full.prior_mean.tolist() == reduced.prior_mean.tolist()
