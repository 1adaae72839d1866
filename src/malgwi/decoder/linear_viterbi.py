"""Viterbi alignment to one left-to-right HMM. It needs no graph, so verifying a word costs microseconds.

The one recursion, `step_viterbi`, runs backward in time. A caller that needs it to run forward passes the frames in
order and the time-reversed HMM, whose state 0 is the original's last.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.core.types import Doubles, Floats, Ints
from malgwi.numerics.jit import inlined

# `self_loop` and `forward` are log probabilities. An optional state can be skipped; it must not be first, last or
# adjacent to another optional state.
LINEAR_STATE = np.dtype([("column", "i4"), ("self_loop", "f4"), ("forward", "f4"), ("optional", "?")], align=True)
NO_COLUMN = -1  # the column of a state that emits the `default_score` of `step_viterbi`


class ViterbiBuffers(NamedTuple):
    backward_scores: Doubles  # (states + 2,) the best score from each state at the current frame to the end
    steps: NDArray[np.int8]  # (frames, states) the best transition's state increment: 0, 1 or 2
    path: Ints  # (frames,) output: the state at each frame

    @classmethod
    def from_shape(cls, frame_count: int, state_count: int) -> ViterbiBuffers:
        return cls(
            np.empty(state_count + 2), np.empty((frame_count, state_count), np.int8), np.empty(frame_count, np.int32)
        )


def build_linear_hmm(columns: Ints, self_loop_probs: Floats) -> NDArray[np.void]:
    """One state per entry of `columns`, which selects its score column."""
    hmm = np.zeros(len(columns), LINEAR_STATE)
    hmm["column"], hmm["self_loop"], hmm["forward"] = columns, np.log(self_loop_probs), np.log1p(-self_loop_probs)
    return hmm


def reverse_linear_hmms(hmms: NDArray[np.void]) -> NDArray[np.void]:
    """The time-reversed HMMs, whose states are on the last axis. Their scores omit the original's exit transition."""
    reversed_hmms = hmms[..., ::-1].copy()
    reversed_hmms["forward"][..., :-1], reversed_hmms["forward"][..., -1] = reversed_hmms["forward"][..., 1:], 0.0
    return reversed_hmms


@inlined
def fill_reversed_hmm(
    hmm: NDArray[np.void], reversed_pdfs: Ints, self_loop_log_probs: Floats, forward_log_probs: Floats
) -> None:
    """Like `reverse_linear_hmms`, inside a kernel. `reversed_pdfs` goes from the last state to the first.

    Transitions out of a NO_COLUMN state have log probability 0.
    """
    for state in range(len(hmm)):
        pdf, previous_pdf = reversed_pdfs[state], reversed_pdfs[state + 1] if state + 1 < len(hmm) else NO_COLUMN
        hmm_state = hmm[state]
        hmm_state["column"], hmm_state["optional"] = pdf, False
        hmm_state["self_loop"] = 0.0 if pdf == NO_COLUMN else self_loop_log_probs[pdf]
        hmm_state["forward"] = 0.0 if previous_pdf == NO_COLUMN else forward_log_probs[previous_pdf]


@inlined
def align_all_frames(hmm: NDArray[np.void], scores: Floats, buffers: ViterbiBuffers) -> float:
    """Return the best path's score over all frames, or -inf if there are too few frames. Fills `buffers.path`."""
    _init_last_frame(hmm, scores, buffers)
    for t in range(len(scores) - 2, -1, -1):
        step_viterbi(hmm, scores[t], buffers.backward_scores, buffers.steps[t], None)
    if buffers.backward_scores[0] > -np.inf:
        trace_path(0, len(scores), buffers)
    return float(buffers.backward_scores[0])


@inlined
def align_free_start(hmm: NDArray[np.void], scores: Floats, beam: float, buffers: ViterbiBuffers) -> tuple[float, int]:
    """Return the score and start frame of the best path that ends at the last frame. Fills `buffers.path`.

    The backward search stops when all partial paths are `beam` below the best complete path, so that no path spans two
    occurrences of a word.
    """
    _init_last_frame(hmm, scores, buffers)
    best_score, start = buffers.backward_scores[0], len(scores) - 1
    for t in range(len(scores) - 2, -1, -1):
        if step_viterbi(hmm, scores[t], buffers.backward_scores, buffers.steps[t], None) < best_score - beam:
            break
        if buffers.backward_scores[0] > best_score:
            best_score, start = buffers.backward_scores[0], t
    if best_score > -np.inf:
        trace_path(start, len(scores), buffers)
    return best_score, start


@inlined
def _init_last_frame(hmm: NDArray[np.void], scores: Floats, buffers: ViterbiBuffers) -> None:
    last_state = len(hmm) - 1
    for state in range(last_state + 3):
        buffers.backward_scores[state] = -np.inf
    buffers.backward_scores[last_state] = (
        scores[len(scores) - 1, hmm[last_state]["column"]] + hmm[last_state]["forward"]
    )


@inlined
def step_viterbi(
    hmm: NDArray[np.void],
    scores: Floats,
    backward_scores: Doubles,
    steps: NDArray[np.int8] | None,
    default_score: float | None,
) -> float:
    """Extend `backward_scores` by the frame `scores`, and return the maximum score over the states.

    `backward_scores[len(hmm)]` is only read: it is the score that follows the last state's forward transition. A tie
    goes to the smaller step. `steps` is None if no traceback is needed, and `default_score` is None if no state has
    NO_COLUMN; Numba then compiles those branches out.
    """
    max_score = -np.inf
    for state in range(len(hmm)):
        hmm_state = hmm[state]
        best_score, step = backward_scores[state] + hmm_state["self_loop"], 0
        if backward_scores[state + 1] + hmm_state["forward"] > best_score:
            best_score, step = backward_scores[state + 1] + hmm_state["forward"], 1
        if (
            state + 2 < len(hmm)
            and hmm[state + 1]["optional"]
            and backward_scores[state + 2] + hmm_state["forward"] > best_score
        ):
            best_score, step = backward_scores[state + 2] + hmm_state["forward"], 2
        if default_score is None:
            emission_score = scores[hmm_state["column"]]
        else:
            emission_score = default_score if hmm_state["column"] == NO_COLUMN else scores[hmm_state["column"]]
        backward_scores[state] = best_score + emission_score
        if steps is not None:
            steps[state] = step
        max_score = max(max_score, backward_scores[state])
    return max_score


@inlined
def trace_path(start: int, end: int, buffers: ViterbiBuffers) -> None:
    """Fill `buffers.path[start:end]` from `buffers.steps`, starting in state 0."""
    buffers.path[start] = 0
    for t in range(start, end - 1):
        buffers.path[t + 1] = buffers.path[t] + buffers.steps[t, buffers.path[t]]
