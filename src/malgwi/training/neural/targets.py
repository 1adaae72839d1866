"""Network training targets: the pdf of each frame, from forced alignment with an earlier model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.tree import POSITION, STATE, WORD_START
from malgwi.core.errors import AudioError, MalgwiError, UtteranceError
from malgwi.core.progress import track_progress
from malgwi.core.types import Ints
from malgwi.corpus.recording import Recording
from malgwi.decoder.forward_backward import compute_transcript_posteriors
from malgwi.graph.compiler import compile_untied_graph
from malgwi.graph.lexicon import CompiledLexicon, compile_lexicon
from malgwi.graph.word_graph import WordGraph
from malgwi.model.model import Model
from malgwi.parallel.executor import Executor
from malgwi.text.normalization import split_words
from malgwi.training.estimation.alignment import SPEECH_PAUSES

BEAM, ACOUSTIC_SCALE = 40.0, 0.5
RECORDINGS_PER_TASK = 50


class LabeledUtterance(NamedTuple):
    recording: Recording
    pdf_ids: Ints  # (frame_count,)
    boundary_frames: Ints  # frames at which a word or a pause starts


def compute_frame_targets(
    recordings: Sequence[Recording], model: Model, executor: Executor
) -> list[LabeledUtterance | MalgwiError]:
    """Return each recording's frame labels, or its error. `model` must have a pronunciation for every word."""
    words = sorted({word for recording in recordings for word in split_words(recording.text or "")})
    lexicon, word_ids = (
        compile_lexicon(words, model.acoustic.units, model.pronouncer),
        {word: word_id for word_id, word in enumerate(words)},
    )
    groups = [
        recordings[start : start + RECORDINGS_PER_TASK] for start in range(0, len(recordings), RECORDINGS_PER_TASK)
    ]
    results = track_progress(
        executor.map(_label_recordings, groups, model, lexicon, word_ids), "Labelling frames", len(groups)
    )
    return [result for group in results for result in group]


def _label_recordings(
    recordings: Sequence[Recording], model: Model, lexicon: CompiledLexicon, word_ids: Mapping[str, int]
) -> list[LabeledUtterance | MalgwiError]:
    results: list[LabeledUtterance | MalgwiError] = []
    for recording in recordings:
        word_graph = WordGraph.from_sentence((), [word_ids[word] for word in split_words(recording.text or "")])
        try:
            results.append(_label_recording(recording, word_graph, model, lexicon))
        except (AudioError, UtteranceError) as error:
            results.append(error.with_traceback(None))
    return results


def _label_recording(
    recording: Recording, word_graph: WordGraph, model: Model, lexicon: CompiledLexicon
) -> LabeledUtterance:
    acoustic, (frames, is_speech) = model.acoustic, model.front_end.compute_features(recording.read())
    if not is_speech.any():
        raise UtteranceError(f"{recording.name} holds no speech: it is silent, or only steady noise.")
    graph, contexts = compile_untied_graph(
        word_graph, lexicon, SPEECH_PAUSES, acoustic.units, is_context_dependent=True
    )
    pdf_ids, row_splits = acoustic.tree.look_up_pdfs(contexts), np.array([0, len(frames)], np.int32)
    occupancy, _, log_likelihoods = compute_transcript_posteriors(
        graph, pdf_ids, acoustic, frames, row_splits, BEAM, ACOUSTIC_SCALE
    )
    if not np.isfinite(log_likelihoods[0]):
        raise UtteranceError(f"{recording.name} does not fit its text, or is too short for it.")
    context_ids, ascending_order = np.zeros(len(frames), np.int32), occupancy.weight.argsort()
    context_ids[occupancy.frame[ascending_order]] = occupancy.column[ascending_order]

    states, word_positions = contexts[context_ids, STATE], contexts[context_ids, POSITION]
    is_silence = states < acoustic.units.background_pdf
    starts_word = np.isin(states, acoustic.units.first_state) & (word_positions & WORD_START > 0)
    boundary_frames = 1 + np.flatnonzero(
        (is_silence[1:] != is_silence[:-1]) | starts_word[1:] & (states[1:] != states[:-1])
    )
    return LabeledUtterance(recording, pdf_ids[context_ids], boundary_frames.astype(np.int32))
