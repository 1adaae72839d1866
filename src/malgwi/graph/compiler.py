"""Compiles a word graph to HMM states in four steps: pronunciations, phones, triphone contexts, HMM expansion."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import LEFT, POSITION, POSITION_COUNT, RIGHT, STATE
from malgwi.core.types import Ints
from malgwi.graph.decoding_graph import DecodingGraph
from malgwi.graph.hmm_expansion import build_decoding_graph, expand_hmm_states
from malgwi.graph.lexicon import CompiledLexicon
from malgwi.graph.phone_graph import PhoneGraph, build_phone_graph
from malgwi.graph.pronunciation_graph import PauseWeights, build_pronunciation_graph
from malgwi.graph.triphones import add_contexts
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.numerics.jit import kernel

CONTEXT_BATCH_ARCS = 50_000  # bounds the memory of the pdf lookup


class UntiedGraph(NamedTuple):
    """A graph whose nodes hold row indices of `contexts` instead of pdfs, so that it works with any decision tree."""

    graph: DecodingGraph
    contexts: Ints  # (emitting nodes, 4)


def compile_graph(
    word_graph: WordGraph,
    lexicon: CompiledLexicon,
    pause_weights: PauseWeights,
    model: AcousticModel,
    *,
    keep_phone_ends: bool = False,
) -> DecodingGraph:
    """Compile a graph for beam search. With `keep_phone_ends`, its lattices have phone times as well as word times."""
    phone_graph = build_phone_graph(build_pronunciation_graph(word_graph, lexicon, pause_weights), lexicon)
    triphone_graph = add_contexts(phone_graph, len(model.units.names) if model.tree.is_context_dependent else 0)
    hmm_nodes = expand_hmm_states(
        triphone_graph, phone_graph, model.units, _look_up_arc_pdfs(triphone_graph.arcs, phone_graph, model)
    )
    return build_decoding_graph(hmm_nodes, triphone_graph, phone_graph, keep_phone_ends)


def compile_untied_graph(
    word_graph: WordGraph,
    lexicon: CompiledLexicon,
    pause_weights: PauseWeights,
    units: Units,
    is_context_dependent: bool,
) -> UntiedGraph:
    """Compile a training graph. Units get left and right contexts only if `is_context_dependent`."""
    phone_graph = build_phone_graph(build_pronunciation_graph(word_graph, lexicon, pause_weights), lexicon)
    triphone_graph = add_contexts(phone_graph, len(units.names) if is_context_dependent else 0)
    contexts = _build_contexts(triphone_graph.arcs, phone_graph, units)
    hmm_nodes = expand_hmm_states(triphone_graph, phone_graph, units, np.arange(len(contexts), dtype=np.int32))
    return UntiedGraph(build_decoding_graph(hmm_nodes, triphone_graph, phone_graph, keep_phone_ends=False), contexts)


def _look_up_arc_pdfs(arcs: NDArray[np.void], phone_graph: PhoneGraph, model: AcousticModel) -> Ints:
    batches = np.split(arcs, range(CONTEXT_BATCH_ARCS, len(arcs), CONTEXT_BATCH_ARCS))
    return np.concatenate(
        [model.tree.look_up_pdfs(_build_contexts(batch, phone_graph, model.units)) for batch in batches]
    )


def _build_contexts(arcs: NDArray[np.void], phone_graph: PhoneGraph, units: Units) -> Ints:
    """One context row per HMM state of each non-epsilon arc."""
    phone_ids = phone_graph.arcs["phone"][arcs["origin"]]
    contexts = np.empty(
        (np.diff(units.first_state)[phone_ids[phone_ids != EPSILON] // POSITION_COUNT].sum(), 4), np.int32
    )
    _fill_contexts(arcs, phone_ids, units.first_state, contexts)
    return contexts


@kernel
def _fill_contexts(arcs: NDArray[np.void], phone_ids: Ints, first_state: Ints, contexts: Ints) -> None:
    row = 0
    for index in range(len(arcs)):
        if phone_ids[index] != EPSILON:
            unit = phone_ids[index] // POSITION_COUNT
            for state in range(first_state[unit], first_state[unit + 1]):
                contexts[row, LEFT], contexts[row, RIGHT] = arcs[index]["left"], arcs[index]["right"]
                contexts[row, POSITION], contexts[row, STATE] = phone_ids[index] % POSITION_COUNT, state
                row += 1
