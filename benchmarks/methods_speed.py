"""CPU time of discrete HMM training against hmmlearn, and of adaptation against cold-start recognition.

python -m benchmarks.methods_speed
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from typing import TypeVar

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import malgwi
from benchmarks.experiment_utils import Recordings, load_recordings, score_best_hypotheses
from benchmarks.harness import MALGWI_COMMAND, WORK_DIRECTORY, load_rows, print_table, run_command, write_manifest
from malgwi.features.front_end import find_speech_span
from malgwi.parallel.executor import create_executor
from malgwi.training.data.shards import Shard
from malgwi.training.job import TrainingJob
from malgwi.training.recipes.discrete import (
    DiscreteSettings,
    SymbolData,
    build_discrete_model,
    load_word_data,
    quantize_features,
    run_baum_welch,
)
from malgwi.training.recipes.streams import build_feature_streams

ITERATION_COUNT, REPEAT_COUNT = 10, 5

ResultT = TypeVar("ResultT")


def extract_sequences(shard: Shard) -> list[tuple[str, np.ndarray]]:
    spans = pairwise(shard.row_splits)
    return [
        (utterance.tokens[0], shard.frames[start:end].astype(int))
        for utterance, (start, end) in zip(shard.utterances, spans, strict=True)
    ]


def train_peer(data: SymbolData, implementation: str) -> dict[str, CategoricalHMM]:
    """Train left-to-right hmmlearn models with malgwi's state counts, initialized by uniform segmentation."""
    models, symbol_count = {}, data.quantizer.codes.shape[1]
    for word, word_sequences in groupby(data.shards.map_reduce(extract_sequences), lambda pair: pair[0]):
        sequences = [sequence for _, sequence in word_sequences]
        state_count = int(np.diff(data.units.first_state)[data.units.index[word]])
        model = CategoricalHMM(
            state_count, n_features=symbol_count, n_iter=ITERATION_COUNT, tol=-np.inf, init_params="", params="te",
            emissionprob_prior=1.05, implementation=implementation,
        )  # fmt: skip
        model.startprob_ = np.eye(state_count)[0]
        model.transmat_ = 0.85 * np.eye(state_count) + 0.15 * np.eye(state_count, k=1)
        model.transmat_[-1, -1] = 1
        counts = np.ones((state_count, symbol_count))
        states = np.concatenate([np.arange(len(sequence)) * state_count // len(sequence) for sequence in sequences])
        np.add.at(counts, (states, np.concatenate(sequences).ravel()), 1)
        model.emissionprob_ = counts / counts.sum(axis=1, keepdims=True)
        models[word] = model.fit(np.concatenate(sequences), [len(sequence) for sequence in sequences])
    return models


def compute_peer_accuracy(models: dict[str, CategoricalHMM], data: SymbolData, recordings: Recordings) -> float:
    correct_count = 0
    for recording in recordings:
        frames, is_speech = data.front_end.compute_features(recording.read())
        symbols = data.quantizer.quantize_frames(frames[find_speech_span(is_speech)]).astype(int)
        correct_count += max(models, key=lambda word: models[word].score_frames(symbols)) == recording.text
    return correct_count / len(recordings)


def benchmark_discrete_training(state_count: int | None) -> None:
    settings, test = DiscreteSettings(states=state_count), load_recordings("commands/test")
    with create_executor(1) as executor:
        job = TrainingJob(load_recordings("commands/train"), None, None, 0, executor)
        words = load_word_data(job, settings, "mel-lpcc")
        data = quantize_features(job, words, build_feature_streams(words, settings.deltas, settings.energy), settings)
        rows = []
        for name, implementation in (("hmmlearn", "log"), ('hmmlearn, `implementation="scaling"`', "scaling")):
            seconds, models = measure_cpu_time(partial(train_peer, data, implementation), repeats=1)
            rows.append((name, seconds, compute_peer_accuracy(models, data, test)))
        for name, iterations in (
            ("malgwi, default", None),
            (f"malgwi, `--iterations {ITERATION_COUNT}`", ITERATION_COUNT),
        ):
            seconds, acoustic = measure_cpu_time(
                partial(run_baum_welch, data, replace(settings, iterations=iterations)), REPEAT_COUNT
            )
            model = build_discrete_model("discrete", data, acoustic, job.collect_aligned_utterances(data.shards))
            rows.append((name, seconds, score_best_hypotheses(model, test).mean()))
    state_count_label = state_count or f"the recipe's {np.diff(data.units.first_state)[2:].mean():.0f}"
    print_table(
        (
            f"Baum-Welch on the symbols of `commands`, {state_count_label} states",
            "CPU s",
            "Times as fast",
            "Test accuracy",
        ),
        [
            (name, f"{seconds:.2f}", f"{rows[0][1] / seconds:.0f}", f"{accuracy:.1%}")
            for name, seconds, accuracy in rows
        ],
    )


def measure_cpu_time[ResultT](function: Callable[[], ResultT], repeats: int) -> tuple[float, ResultT]:
    times = []
    for _ in range(repeats):
        start_time = time.process_time()
        result = function()
        times.append(time.process_time() - start_time)
    return float(np.median(times)), result


def benchmark_adaptation() -> None:
    """Adapt to two utterances of each digit by a speaker who is held out from training."""
    speaker_rows = [row for row in load_rows("fsdd/test") if row["speaker"] == "george"]
    manifest = write_manifest("adaptation-takes", [row for index, row in enumerate(speaker_rows) if index % 5 < 2])
    model_path = WORK_DIRECTORY / "unadapted.malgwi"
    train_set = [recording for recording in load_recordings("fsdd/train")[::3] if recording.speaker != "george"]
    malgwi.train(train_set, recipe="words", jobs=1).save(model_path)
    recognition_seconds = run_command(
        *MALGWI_COMMAND, "recognize", "-m", model_path, speaker_rows[0]["path"], "--jobs", 1, repeats=REPEAT_COUNT
    ).seconds
    rows = [("`recognize`, one recording", f"{recognition_seconds:.2f}", "")]
    for method in ("auto", "fcm"):
        command = (
            "adapt",
            "-m",
            model_path,
            manifest,
            "-o",
            WORK_DIRECTORY / "adapted.malgwi",
            "--method",
            method,
            "--jobs",
            1,
        )
        seconds = run_command(*MALGWI_COMMAND, *command, repeats=REPEAT_COUNT).seconds
        rows.append(
            (f"`adapt --method {method}`, 20 recordings", f"{seconds:.2f}", f"{seconds / recognition_seconds:.2f}")
        )
    print_table(("From a cold start", "CPU s", "Times recognizing"), rows)


if __name__ == "__main__":
    benchmark_discrete_training(None)
    benchmark_discrete_training(8)
    benchmark_adaptation()
