from itertools import product

import numba
import numpy as np
import pytest

from malgwi.decoder.linear_viterbi import ViterbiBuffers, align_free_start, build_linear_hmm


@numba.njit
def run_free_start_alignment(hmm, scores, beam, buffers):
    return align_free_start(hmm, scores, beam, buffers)


def enumerate_paths(hmm, scores):
    for start in range(len(scores)):
        for steps in product(range(3), repeat=len(scores) - start - 1):
            path = np.cumsum([0, *steps])
            if path[-1] == len(hmm) - 1 and hmm["optional"][path[:-1][np.array(steps) == 2] + 1].all():
                transition_log_probs = np.where([*steps, 1], hmm["forward"][path], hmm["self_loop"][path])
                yield (
                    scores[np.arange(start, len(scores)), hmm["column"][path]].sum() + transition_log_probs.sum(),
                    start,
                    path,
                )


@pytest.mark.parametrize("seed", range(5))
def test_free_start_alignment_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    hmm = build_linear_hmm(rng.integers(3, size=4), rng.uniform(0.2, 0.9, 4))
    hmm["optional"][2] = True
    scores, buffers = rng.normal(0.5, 2, (7, 3)).astype(np.float32), ViterbiBuffers.from_shape(7, 4)
    score, start, path = max(enumerate_paths(hmm, scores), key=lambda candidate: candidate[0])
    assert run_free_start_alignment(hmm, scores, np.inf, buffers) == (pytest.approx(score, abs=1e-4), start)
    assert buffers.path[start:].tolist() == path.tolist()


def test_beam_stops_path_at_low_scoring_frames():
    first, second, neither = [9, -9], [-9, 9], [-9, -9]
    scores = np.array([*[first] * 9, *[neither] * 4, first, second], np.float32)
    hmm, buffers = build_linear_hmm(np.arange(2), np.full(2, 0.5)), ViterbiBuffers.from_shape(15, 2)
    assert run_free_start_alignment(hmm, scores, np.inf, buffers)[1] == 0
    assert run_free_start_alignment(hmm, scores, 20.0, buffers)[1] == 13
