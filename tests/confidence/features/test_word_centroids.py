from dataclasses import replace

import numpy as np
import pytest

import malgwi
from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.model import Units
from malgwi.confidence.features.word_centroids import compute_word_embeddings, map_states_to_segments

UNSEEN_WORDS = ("go", "up")


def test_embedding_is_the_mean_frame_of_each_half_of_the_states():
    units = Units.from_state_counts({"a": 3, "b": 4}, silence_state_count=1)
    states = np.array([0, 2, 3, 3, 4, 1, 5, 6, 7, 8, 0, 2, 3, 4], np.int32)
    frames = np.random.default_rng(0).normal(size=(len(states), 2)).astype(np.float32)
    path = Occupancy(np.arange(len(states), dtype=np.int32), states, np.ones(len(states), np.float32))
    embeddings, word_ids, span_ids = compute_word_embeddings(
        frames, path.map_columns(map_states_to_segments(units)), np.repeat([0, 1], [10, 4])
    )
    halves = [[1, 2, 3], [4], [6, 7], [8, 9], [11, 12], [13]]
    assert (word_ids.tolist(), span_ids.tolist()) == ([0, 1, 0], [0, 0, 1])
    np.testing.assert_allclose(embeddings.reshape(6, 2), [frames[half].mean(axis=0) for half in halves], atol=1e-6)


@pytest.fixture(scope="module")
def model(corpora):
    recordings = [
        recording
        for recording in malgwi.read_data([corpora / "commands/train.tsv"])[::14]
        if recording.text not in UNSEEN_WORDS
    ]
    return malgwi.train(recordings, encoder="openai/whisper-tiny", settings={"copies": 0})


def compute_accept_rate(model, recordings):
    return np.mean([result.decision == "accept" for result in malgwi.Recognizer(model).recognize_all(recordings)])


def test_centroids_reject_unseen_words_and_accept_trained_ones(corpora, model):
    recordings = malgwi.read_data([corpora / "commands/dev.tsv"])
    unseen = [recording for recording in recordings if recording.text in UNSEEN_WORDS][::2]
    unchecked = replace(model, word_centroids=None)
    assert compute_accept_rate(model, unseen) < 0.1 < 0.2 < compute_accept_rate(unchecked, unseen)
    assert (
        compute_accept_rate(model, [recording for recording in recordings if recording.text not in UNSEEN_WORDS][::6])
        > 0.8
    )


def test_centroids_are_transformed_by_adaptation(corpora, model):
    recordings = [
        recording
        for recording in malgwi.read_data([corpora / "commands/dev.tsv"])
        if recording.text not in UNSEEN_WORDS
    ]
    adapted = malgwi.adapt(model, recordings[::20], method="fmllr", settings={"check": False})
    assert not np.allclose(adapted.word_centroids.global_mean, model.word_centroids.global_mean)
    assert compute_accept_rate(adapted, recordings[1::12]) > 0.8
