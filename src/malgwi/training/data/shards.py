"""Sharded training data. Each step processes one shard at a time, and only statistics leave it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.core.errors import MalgwiError
from malgwi.core.types import Bools, Doubles, Floats, Ints
from malgwi.corpus.recording import Recording
from malgwi.features.splicing import splice_frames
from malgwi.graph.decoding_graph import DecodingGraph, extract_subgraph
from malgwi.parallel.executor import Executor


class TrainingUtterance(NamedTuple):
    """A recording, or a perturbed copy of one."""

    recording: Recording
    tokens: tuple[str, ...]  # empty for a recording to reject
    copy_index: int = 0  # 0 is the original


class ShardAlignment(NamedTuple):
    occupancy: Occupancy  # columns index the shard's `contexts`
    self_loop_counts: Doubles  # (context_count,) expected self-loop counts
    log_likelihoods: Doubles  # (utterance_count,) -inf where alignment failed


@dataclass(frozen=True)
class Shard:
    utterances: tuple[TrainingUtterance, ...]
    row_splits: Ints  # (utterance_count + 1,) utterance i has frames row_splits[i]:row_splits[i + 1]
    statics: Floats  # (frame_count, static_dim)
    is_speech: Bools  # (frame_count,) energy VAD decisions
    errors: tuple[MalgwiError, ...] = ()  # one per skipped recording
    frames: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (frame_count, dim) model input
    graph: DecodingGraph | None = None  # disjoint union of the transcript graphs; its pdfs index `contexts`
    # (utterance_count, 4) start node, end node, start context and end context of each graph; ends are exclusive
    graph_ranges: Ints = field(default_factory=lambda: np.empty((0, 4), np.int32))
    contexts: Ints = field(default_factory=lambda: np.empty((0, 4), np.int32))
    alignment: ShardAlignment | None = None
    speaker_transforms: tuple[Floats, ...] = ()  # per-speaker fMLLR transforms applied to `frames`
    from_cache: bool = False  # whether an earlier run computed its statics

    @property
    def aligned(self) -> ShardAlignment:
        assert self.alignment is not None
        return self.alignment

    def iter_spliced(self) -> Iterator[tuple[slice, Floats]]:
        """Yield each utterance's frame slice and its spliced statics."""
        for start, end in pairwise(self.row_splits.tolist()):
            yield slice(start, end), splice_frames(self.statics[start:end])


def project_shard(shard: Shard, projection: Floats) -> Shard:
    """Recompute `frames` by splicing and projecting the statics."""
    if not projection.size:
        return replace(shard, frames=shard.statics)
    frames = np.empty((len(shard.statics), projection.shape[1]), np.float32)
    for frame_slice, spliced in shard.iter_spliced():
        np.matmul(spliced, projection, out=frames[frame_slice])
    return replace(shard, frames=frames)


class Shards:
    """Runs steps on every shard, in memory. `train` passes `ResumableShards` to its recipes instead.

    A step may run in another process, run twice, or be skipped on resume. It must therefore have no side effects, and
    its arguments and result must not be mutated afterwards.
    """

    def __init__(self, shards: list[Shard], executor: Executor) -> None:
        self._shards, self._executor = shards, executor

    def apply_step(self, step: Callable[..., Shard], *arguments: Any) -> None:
        """Replace each shard by `step(shard, *arguments)`."""
        for index, shard in enumerate(self._executor.map(step, self._shards, *arguments)):
            self._shards[index] = shard

    def map_reduce[StepResult](self, step: Callable[..., StepResult], *arguments: Any) -> StepResult:
        """Return the sum of `step(shard, *arguments)` over all shards."""
        return self._executor.map_sum(step, self._shards, *arguments)

    def derive_shards(self, step: Callable[..., Shard], *arguments: Any) -> Shards:
        """Return new shards, each `step(shard, *arguments)`. Updating either set does not affect the other."""
        return Shards(list(self._executor.map(step, self._shards, *arguments)), self._executor)

    def select_subset(self, frame_count: int) -> Shards:
        """Return the leading utterances of every shard, about `frame_count` frames in total."""
        return self.derive_shards(_truncate_shard, frame_count / self.map_reduce(lambda shard: len(shard.statics)))


def _truncate_shard(shard: Shard, fraction: float) -> Shard:
    utterance_count = int(shard.row_splits[:-1].searchsorted(fraction * len(shard.statics)))
    if utterance_count == len(shard.utterances):
        return shard
    assert shard.graph
    frame_count, alignment = shard.row_splits[utterance_count], shard.alignment
    _, node_count, _, context_count = shard.graph_ranges[utterance_count - 1].tolist()
    if alignment:
        occupancy, self_loop_counts, log_likelihoods = alignment
        alignment = ShardAlignment(
            occupancy.select_entries(occupancy.frame < frame_count),
            self_loop_counts[:context_count],
            log_likelihoods[:utterance_count],
        )
    return Shard(
        shard.utterances[:utterance_count],
        shard.row_splits[: utterance_count + 1],
        shard.statics[:frame_count],
        shard.is_speech[:frame_count],
        (),
        shard.frames[:frame_count],
        extract_subgraph(shard.graph, slice(0, node_count), 0),
        shard.graph_ranges[:utterance_count],
        shard.contexts[:context_count],
        alignment,
    )
