"""Boosted maximum mutual information (MMI) training of Gaussians over n-best lists."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.gaussians import Gaussians, GaussianStats
from malgwi.acoustic.model import AcousticModel
from malgwi.acoustic.updates import update_mmi
from malgwi.core.progress import track_progress
from malgwi.core.types import Floats, Ints
from malgwi.decoder.beam_search import BeamSearch, DecoderState, SearchSettings
from malgwi.decoder.forward_backward import run_forward_backward
from malgwi.decoder.lattice import Lattice
from malgwi.graph.compiler import compile_graph
from malgwi.graph.decoding_graph import DecodingGraph
from malgwi.graph.lexicon import CompiledLexicon, compile_lexicon, get_unit_name
from malgwi.graph.word_graph import WordGraph
from malgwi.training.data.shards import Shard, Shards
from malgwi.training.estimation.alignment import SPEECH_PAUSES
from malgwi.training.estimation.em import accumulate_stats

NBEST_SIZE = 4  # including the reference
MIN_COMPETITOR_POSTERIOR = 0.02  # most utterances have no such competitor, and cost only their decoding
ALIGNMENT_BEAM = 200.0


@dataclass(frozen=True)
class MmiConfig:
    """Hyperparameters of boosted MMI."""

    acoustic_scale: float  # scales log likelihoods, which overstate the evidence of correlated frames
    boost: float  # added to every competitor's log score, so that close competitors count too
    inertia: float  # smoothing per frame of a Gaussian's occupancy; larger values give smaller steps
    prior_frames: float


@dataclass(frozen=True)
class _PhraseGraphCache:
    word_graph: WordGraph
    lexicon: CompiledLexicon
    model: AcousticModel
    _graphs: dict[tuple[int, ...], DecodingGraph] = field(default_factory=dict)

    def get_graph(self, phrase: tuple[int, ...]) -> DecodingGraph:
        if phrase not in self._graphs:
            self._graphs[phrase] = compile_graph(
                WordGraph.from_sentence((), phrase), self.lexicon, SPEECH_PAUSES, self.model
            )
        return self._graphs[phrase]


@dataclass(frozen=True)
class _MmiStats:
    numerator: GaussianStats
    denominator: GaussianStats

    def __add__(self, other: _MmiStats) -> _MmiStats:
        return _MmiStats(self.numerator + other.numerator, self.denominator + other.denominator)


def train_mmi(
    model: AcousticModel, shards: Shards, word_graph: WordGraph, config: MmiConfig, iteration_count: int
) -> AcousticModel:
    """Run `iteration_count` MMI updates. `word_graph` must accept every transcript in `shards`."""
    phrase_graphs = _PhraseGraphCache(word_graph, compile_lexicon(word_graph.words, model.units, None), model)
    graph = compile_graph(word_graph.add_pause_states(), phrase_graphs.lexicon, SPEECH_PAUSES, model)
    lattice_beam = config.boost - np.log(MIN_COMPETITOR_POSTERIOR)
    search = BeamSearch(
        graph,
        model.self_loop_probs,
        SearchSettings(1 / config.acoustic_scale, lattice_beam + 3, lattice_beam, max_active=2000),
    )
    prior_frames = config.prior_frames + config.inertia * shards.map_reduce(accumulate_stats, model).emissions.counts
    for _ in track_progress(range(iteration_count), "MMI training", iteration_count):
        assert isinstance(model.emissions, Gaussians)
        stats = shards.map_reduce(_accumulate_mmi_stats, model, search, phrase_graphs, config.boost)
        updated = update_mmi(model.emissions, stats.numerator, stats.denominator, prior_frames)
        model = replace(model, emissions=updated)
    return model


def _accumulate_mmi_stats(
    shard: Shard, model: AcousticModel, search: BeamSearch, phrase_graphs: _PhraseGraphCache, boost: float
) -> _MmiStats:
    pdf_ids: Ints = np.arange(model.emissions.pdf_count, dtype=np.int32)
    occupancies = []
    for utterance, (start, end) in zip(shard.utterances, pairwise(shard.row_splits.tolist()), strict=True):
        if not utterance.tokens:
            continue
        frame_scores = model.emissions.score_frames(shard.frames[start:end])
        row_splits = np.array([0, end - start], np.int32)
        for phrase, weight in _compute_hypothesis_weights(
            utterance.tokens, frame_scores, search, phrase_graphs.word_graph, boost
        ):
            occupancy = run_forward_backward(
                phrase_graphs.get_graph(phrase),
                pdf_ids,
                model.self_loop_probs,
                frame_scores,
                row_splits,
                ALIGNMENT_BEAM,
            ).occupancy
            occupancies.append(
                Occupancy(occupancy.frame + start, occupancy.column, occupancy.weight * np.float32(weight))
            )
    signed_occupancy = Occupancy.from_parts(occupancies)
    signed_occupancy = signed_occupancy.select_entries(signed_occupancy.column > model.units.background_pdf)
    denominator = signed_occupancy.select_entries(signed_occupancy.weight < 0)
    return _MmiStats(
        model.emissions.accumulate_stats(shard.frames, signed_occupancy.select_entries(signed_occupancy.weight > 0)),
        model.emissions.accumulate_stats(shard.frames, denominator._replace(weight=-denominator.weight)),
    )


def _compute_hypothesis_weights(
    reference: tuple[str, ...], frame_scores: Floats, search: BeamSearch, word_graph: WordGraph, boost: float
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Yield each competitor with its negated posterior, and the reference with the sum of those posteriors.

    Yields nothing if the reference is not in the n-best list: such an utterance is more likely mislabeled than hard.
    """
    decoder_state = DecoderState(search)
    decoder_state.feed(frame_scores)
    if (raw_lattice := decoder_state.finish()) is None:
        return
    nbest = list(islice(Lattice(raw_lattice, search, len(frame_scores)).iterate_nbest(), NBEST_SIZE))
    is_competitor = np.array(
        [tuple(get_unit_name(word_graph.words[word]) for word in path.words) != reference for path in nbest]
    )
    if is_competitor.all() or not is_competitor.any():
        return
    unnormalized_posteriors = np.exp(boost * is_competitor - [path.relative_cost for path in nbest])
    weights = np.where(
        is_competitor & (unnormalized_posteriors > MIN_COMPETITOR_POSTERIOR * unnormalized_posteriors.sum()),
        -unnormalized_posteriors / unnormalized_posteriors.sum(),
        0,
    )
    weights[is_competitor.argmin()] = -weights.sum()
    yield from ((path.words, weight) for path, weight in zip(nbest, weights.tolist(), strict=True) if weight)
