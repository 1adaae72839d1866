from itertools import pairwise

import numpy as np
import pytest
from scipy.special import log_softmax

from malgwi.acoustic.model import Units
from malgwi.corpus.recording import Recording
from malgwi.decoder.forward_backward import run_forward_backward
from malgwi.graph.compiler import compile_graph
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.word_graph import WordGraph
from malgwi.parallel.executor import Executor
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance
from malgwi.training.estimation.alignment import SPEECH_PAUSES, compile_transcripts
from malgwi.training.estimation.em import EmStep, accumulate_stats, run_em_step
from malgwi.training.estimation.mixtures import MixtureSplittingUpdate, create_flat_start_model
from malgwi.training.estimation.mmi import MmiConfig, train_mmi

WORDS = ("up", "down")
UNITS = Units.from_state_counts(dict.fromkeys(WORDS, 3), silence_state_count=1)
LEXICON = compile_lexicon(WORDS, UNITS, None)
MEANS = np.array([[-9, 0], [0, 0], [2, -4], [3, 0], [2, 4], [2, 4], [3, 0], [2, -4]])  # per state
SELF_LOOP_PROB, BEAM = 0.8, 200.0


def sample_shard(rng, utterance_count, noise_std=1.0):
    word_ids = [index * 2 // utterance_count for index in range(utterance_count)]
    paths = [
        np.repeat([0, *range(2 + 3 * word, 5 + 3 * word), 0], rng.geometric(1 - SELF_LOOP_PROB, 5)) for word in word_ids
    ]
    states = np.concatenate(paths)
    frames = np.float32(MEANS[states] + noise_std * rng.normal(size=(len(states), 2)))
    row_splits = np.cumsum([0, *map(len, paths)], dtype=np.int32)
    utterances = tuple(TrainingUtterance(Recording("", ""), (WORDS[word],)) for word in word_ids)
    shard = Shard(utterances, row_splits, frames, states > 0, frames=frames)
    return compile_transcripts(shard, {"up": 0, "down": 1}, LEXICON, UNITS, use_phones=False)


def train_model(shards, step_count):
    """Return the final model, and the data's log likelihood before each step."""
    model, log_likelihoods = create_flat_start_model(UNITS, shards), []
    update = MixtureSplittingUpdate(np.ones_like, 0.0, np.random.default_rng(0))
    for _ in range(step_count):
        model = run_em_step(model, shards, EmStep(BEAM), update)
        log_likelihoods.append(shards.map_reduce(lambda shard: shard.aligned.log_likelihoods.sum()))
    return model, log_likelihoods


@pytest.fixture(scope="module")
def training_result():
    rng = np.random.default_rng(0)
    shards = Shards([sample_shard(rng, 200), sample_shard(rng, 100)], Executor(1, None))
    return shards, *train_model(shards, 20)


def test_em_never_lowers_the_likelihood(training_result):
    *_, log_likelihoods = training_result
    assert all(later > earlier - 1e-5 * abs(earlier) for earlier, later in pairwise(log_likelihoods))


def test_flat_start_recovers_true_means(training_result):
    np.testing.assert_allclose(training_result[1].emissions.means[2:], MEANS[2:], atol=0.15)


def test_flat_start_recovers_true_self_loop_probs(training_result):
    np.testing.assert_allclose(training_result[1].self_loop_probs[2:], SELF_LOOP_PROB, atol=0.04)


def test_the_statistics_of_all_shards_count_each_frame_once(training_result):
    shards, model, _ = training_result
    counted = np.delete(shards.map_reduce(accumulate_stats, model).frame_counts, UNITS.background_pdf).sum()
    assert counted == pytest.approx(shards.map_reduce(lambda shard: len(shard.frames)), rel=0.005)


def test_mmi_raises_reference_posterior():
    shard = sample_shard(np.random.default_rng(0), 200, noise_std=4.0)
    shards = Shards([shard], Executor(1, None))
    model, _ = train_model(shards, 8)

    def build_word_graph(*words):
        return WordGraph.from_arcs(WORDS, [(0, 1, word, 0.0) for word in words], [-np.inf, 0.0])

    graphs = [compile_graph(build_word_graph(word), LEXICON, SPEECH_PAUSES, model) for word in (0, 1)]

    def compute_mmi_objective(model):
        search_arguments = (
            np.arange(UNITS.state_count),
            model.self_loop_probs,
            model.emissions.score_frames(shard.frames),
            shard.row_splits,
            BEAM,
            0.3,
        )
        log_posteriors = log_softmax(
            [run_forward_backward(graph, *search_arguments).log_likelihoods for graph in graphs], axis=0
        )
        return log_posteriors[0, :100].sum() + log_posteriors[1, 100:].sum()

    config = MmiConfig(acoustic_scale=0.3, boost=0.0, inertia=0.5, prior_frames=20.0)
    assert compute_mmi_objective(
        train_mmi(model, shards, build_word_graph(0, 1), config, 4)
    ) > 0.97 * compute_mmi_objective(model)
