"""The E step: forward-backward alignment of shards to their transcripts."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.core.types import Ints
from malgwi.decoder.forward_backward import compute_transcript_posteriors, run_forward_backward
from malgwi.graph.compiler import compile_untied_graph
from malgwi.graph.decoding_graph import DecodingGraph, concatenate_graphs, extract_subgraph
from malgwi.graph.lexicon import CompiledLexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import WordGraph
from malgwi.numerics.ragged import lengths_to_row_splits
from malgwi.training.data.shards import Shard, ShardAlignment

SPEECH_PAUSES = PauseWeights(silence=-1.0)
REJECT_PAUSES = PauseWeights(silence=-1.0, filler=-1.0)
BLOCK_FRAMES = 20_000  # bounds the score matrix held in memory


def compile_transcripts(
    shard: Shard, word_ids: Mapping[str, int], lexicon: CompiledLexicon, units: Units, use_phones: bool
) -> Shard:
    """Compile each transcript's graph, once for all of training. `word_ids` maps a token to its index in `lexicon`."""
    if not shard.utterances:
        return shard
    graphs, contexts, utterance_counts = [], [], []
    for tokens, group in groupby(utterance.tokens for utterance in shard.utterances):
        word_graph = WordGraph.from_sentence((), [word_ids[token] for token in tokens])
        graph, graph_contexts = compile_untied_graph(
            word_graph, lexicon, SPEECH_PAUSES if tokens else REJECT_PAUSES, units, use_phones
        )
        graphs.append(graph)
        contexts.append(graph_contexts)
        utterance_counts.append(len(list(group)))
    node_splits = lengths_to_row_splits([len(graph.pdf) for graph in graphs])
    context_splits = lengths_to_row_splits([len(graph_contexts) for graph_contexts in contexts])
    graph_ranges = np.column_stack([node_splits[:-1], node_splits[1:], context_splits[:-1], context_splits[1:]]).repeat(
        utterance_counts, axis=0
    )
    return replace(
        shard, graph=concatenate_graphs(graphs), graph_ranges=graph_ranges, contexts=np.concatenate(contexts)
    )


def align_shard(shard: Shard, model: AcousticModel, beam: float, acoustic_scale: float) -> Shard:
    """Return `shard` with the forward-backward alignment of its utterances under `model`."""
    if not shard.utterances:
        return replace(
            shard, alignment=ShardAlignment(Occupancy.allocate_entries(0), np.zeros(len(shard.contexts)), np.empty(0))
        )
    assert shard.graph
    pdf_ids = model.tree.look_up_pdfs(shard.contexts)
    if not isinstance(model.emissions, Gaussians):
        return replace(shard, alignment=_align_per_transcript(shard, shard.graph, pdf_ids, model, beam, acoustic_scale))
    search_arguments = (np.ascontiguousarray(shard.frames), shard.row_splits, beam, acoustic_scale)
    occupancy, self_loop_counts, log_likelihoods = run_forward_backward(
        shard.graph,
        pdf_ids,
        model.self_loop_probs,
        *search_arguments,
        scorer=model.emissions.create_scorer(),
        node_ranges=shard.graph_ranges[:, :2],
    )
    # the copy drops unused capacity
    return replace(
        shard, alignment=ShardAlignment(Occupancy.from_parts([occupancy]), self_loop_counts, log_likelihoods)
    )


def compute_pdf_occupancy(shard: Shard, model: AcousticModel) -> Occupancy:
    """Return the shard's occupancy with pdf ids as columns."""
    return shard.aligned.occupancy.map_columns(model.tree.look_up_pdfs(shard.contexts))


def _align_per_transcript(
    shard: Shard, graph: DecodingGraph, pdf_ids: Ints, model: AcousticModel, beam: float, acoustic_scale: float
) -> ShardAlignment:
    """Align one transcript at a time, so that emissions that score dense matrices compute only its pdfs."""
    occupancies, self_loop_counts, log_likelihoods, utterance_index = [], np.zeros(len(pdf_ids)), [], 0
    block_ids = (shard.row_splits[:-1] // BLOCK_FRAMES).tolist()
    for ((start_node, end_node, start_context, end_context), _), group in groupby(
        zip(shard.graph_ranges.tolist(), block_ids, strict=True)
    ):
        row_splits = shard.row_splits[utterance_index : (utterance_index := utterance_index + len(list(group))) + 1]
        subgraph = extract_subgraph(graph, slice(start_node, end_node), start_context)
        frames = shard.frames[row_splits[0] : row_splits[-1]]
        alignment = compute_transcript_posteriors(
            subgraph,
            pdf_ids[start_context:end_context],
            model,
            frames,
            row_splits - row_splits[0],
            beam,
            acoustic_scale,
        )
        frame, column, weight = alignment.occupancy
        occupancies.append(Occupancy(frame + row_splits[0], column + start_context, weight.copy()))
        self_loop_counts[start_context:end_context] += alignment.self_loop_counts
        log_likelihoods.append(alignment.log_likelihoods)
    return ShardAlignment(Occupancy.from_parts(occupancies), self_loop_counts, np.concatenate(log_likelihoods))
