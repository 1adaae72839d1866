"""Similarity patterns: an utterance's scores under every phrase, compared with each phrase's reference pattern."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.discrete import SymbolTables
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.core.types import Doubles, Floats, Ints
from malgwi.decoder.forward_backward import ForwardBackwardResult, run_forward_backward
from malgwi.graph.compiler import UntiedGraph, compile_untied_graph
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import WordGraph
from malgwi.numerics.ragged import row_splits_to_row_ids

SUBSPACE_COUNT = 3  # for the rule `states`: codebooks per stream, each on a subset of its features
MAX_PATTERN_DIM = 1200  # above this, adjacent states are pooled
BEAM = 40.0
UNALIGNABLE_PENALTY = 20.0  # a phrase with more states than frames scores this far below the worst other phrase

Sentence = tuple[str, ...]


class PatternBatch(NamedTuple):
    patterns: Doubles  # (recording_count, pattern_dim)
    likelihoods: Doubles  # (recording_count, stream_count, phrase_count) log likelihoods


@dataclass(frozen=True)
class SimilarityPatterns:
    """The reference pattern of each phrase, the distance metric, and the weights for score fusion."""

    sentences: tuple[Sentence, ...]
    # the published rule's HMMs; empty for the rule `states`, which uses the decoder's
    streams: tuple[AcousticModel, ...]
    metric: Floats | None  # (pattern_dim, projected_dim) projection after which distances are Euclidean
    references: Floats  # (phrase_count, projected_dim)
    mean_squared_distance: float  # of held-out utterances from their own reference
    distance_weight: float = 0.0
    likelihood_weight: float = 1.0

    def compute_distances(self, patterns: Doubles) -> Doubles:
        """Squared distances divided by `mean_squared_distance`. Shape (recording_count, phrase_count)."""
        points = patterns if self.metric is None else patterns @ self.metric
        references = self.references.astype(np.float64)
        squares: Doubles = (points**2).sum(axis=1)[:, None] - 2 * points @ references.T + (references**2).sum(axis=1)
        return np.maximum(squares, 0) / self.mean_squared_distance

    def fuse_scores(self, distances: Doubles, likelihoods: Doubles) -> Doubles:
        """Unnormalized log posteriors. Shape (recording_count, phrase_count)."""
        scores: Doubles = self.likelihood_weight * likelihoods.mean(axis=1) - self.distance_weight * distances
        return scores


def compute_ratio_patterns(likelihoods: Doubles) -> Doubles:
    """The published pattern: R[n, h] = log P(X | h) / Σ_k log P(X | k), flattened over streams and phrases."""
    ratios: Doubles = likelihoods / likelihoods.sum(axis=2, keepdims=True)
    return ratios.reshape(len(ratios), -1)


class PatternExtractor:
    """Computes patterns by aligning recordings with every phrase. Thread-safe."""

    def __init__(self, sentences: Sequence[Sentence], units: Units) -> None:
        words = units.names[2:]
        lexicon = compile_lexicon(words, units, None)
        word_graphs = (
            WordGraph.from_sentence(words, [units.index[word] - 2 for word in sentence]) for sentence in sentences
        )
        self._graphs = [
            compile_untied_graph(word_graph, lexicon, PauseWeights(silence=-1.0), units, is_context_dependent=False)
            for word_graph in word_graphs
        ]
        self._states_per_column = -(
            -(SUBSPACE_COUNT + 1) * sum(len(graph.contexts) for graph in self._graphs) // MAX_PATTERN_DIM
        )

    def extract_stream_patterns(
        self, streams: Sequence[AcousticModel], symbols: Floats, row_splits: Ints
    ) -> PatternBatch:
        likelihoods = np.empty((len(row_splits) - 1, len(streams), len(self._graphs)))
        for stream, model in enumerate(streams):
            stream_symbols = np.ascontiguousarray(symbols[:, stream : stream + 1])
            for phrase, graph in enumerate(self._graphs):
                pdfs = model.tree.look_up_pdfs(graph.contexts)
                aligned = _run_forward_backward(
                    graph, model.self_loop_probs[pdfs], model.emissions.score_frames(stream_symbols, pdfs), row_splits
                )
                likelihoods[:, stream, phrase] = aligned.log_likelihoods
        likelihoods = _floor_likelihoods(likelihoods)
        return PatternBatch(compute_ratio_patterns(likelihoods), likelihoods)

    def extract_state_patterns(self, model: AcousticModel, symbols: Floats, row_splits: Ints) -> PatternBatch:
        """For each state of each phrase: its log occupancy, and its mean LLR against the background per subspace."""
        assert isinstance(model.emissions, SymbolTables)
        tables = map(SymbolTables, np.split(model.emissions.log_probs, SUBSPACE_COUNT))
        subspaces = list(zip(tables, map(np.ascontiguousarray, np.split(symbols, SUBSPACE_COUNT, axis=1)), strict=True))
        background_pdf = np.array([model.units.background_pdf], np.int32)
        background = np.stack(
            [table.score_frames(subspace_symbols, background_pdf) for table, subspace_symbols in subspaces]
        )
        recording_count, row_ids = len(row_splits) - 1, row_splits_to_row_ids(row_splits)
        blocks, likelihoods = [], np.empty((recording_count, 1, len(self._graphs)))
        for phrase, graph in enumerate(self._graphs):
            pdfs = model.tree.look_up_pdfs(graph.contexts)
            scores = np.stack([table.score_frames(subspace_symbols, pdfs) for table, subspace_symbols in subspaces])
            aligned = _run_forward_backward(graph, model.self_loop_probs[pdfs], scores.mean(axis=0), row_splits)
            likelihoods[:, 0, phrase] = aligned.log_likelihoods
            frame, state, weight = aligned.occupancy
            column_count = -(-len(pdfs) // self._states_per_column)
            bin_ids = row_ids[frame] * column_count + state // self._states_per_column
            llrs = scores[:, frame, state] - background[:, frame, 0]
            counts, *sums = (
                np.bincount(bin_ids, values, recording_count * column_count).reshape(recording_count, column_count)
                for values in (weight, *(weight * llrs))
            )
            blocks += [np.log1p(counts), *(total / (counts + 1) for total in sums)]
        return PatternBatch(np.hstack(blocks), _floor_likelihoods(likelihoods))


def _run_forward_backward(
    graph: UntiedGraph, self_loop_probs: Floats, scores: Floats, row_splits: Ints
) -> ForwardBackwardResult:
    return run_forward_backward(
        graph.graph, np.arange(len(self_loop_probs), dtype=np.int32), self_loop_probs, scores, row_splits, BEAM
    )


def _floor_likelihoods(likelihoods: Doubles) -> Doubles:
    is_finite = np.isfinite(likelihoods)
    worst = np.where(is_finite, likelihoods, 0).min(axis=2, keepdims=True)
    return np.where(is_finite, likelihoods, worst - UNALIGNABLE_PENALTY)
