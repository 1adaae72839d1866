"""Shards whose step results and data are stored in a checkpoint directory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from malgwi.core.progress import track_progress
from malgwi.parallel.executor import Executor, retry_on_worker_loss
from malgwi.training.data.checkpoint import Checkpoint
from malgwi.training.data.shard_files import (
    ShardHandle,
    StepCall,
    evaluate_step,
    find_damaged_files,
    rebuild_shard,
    save_fields,
    transform_shard,
)
from malgwi.training.data.shards import Shard, Shards


@dataclass(frozen=True)
class _ShardLineage:
    """Shards that were read together, and those derived from them. They have the same workers and reuse files."""

    sources: Sequence[Any]
    executor: Executor
    checkpoint: Checkpoint
    written_files: list[set[str]]  # per shard index, the files not yet deleted
    members: WeakSet[ResumableShards] = field(default_factory=WeakSet)

    def find_stale_files(self, shard_index: int) -> tuple[str, ...]:
        return tuple(
            self.written_files[shard_index].difference(
                *(member.handles[shard_index].files.values() for member in self.members)
            )
        )


class ResumableShards(Shards):
    """Checkpointed shards. A shard lost with a worker or in a crash is rebuilt by replaying its steps."""

    def __init__(
        self,
        lineage: _ShardLineage,
        handles: list[ShardHandle],
        history: tuple[StepCall, ...],
        worker_addresses: object,
    ) -> None:
        self.handles = handles
        self._lineage, self._history = lineage, history
        self._verified_addresses = worker_addresses  # the workers on which the files were last verified
        lineage.members.add(self)
        lineage.checkpoint.holders.add(self)

    @classmethod
    def from_sources(
        cls,
        call: StepCall,
        sources: Sequence[Any],
        weights: Sequence[float],
        executor: Executor,
        checkpoint: Checkpoint,
    ) -> Shards:
        """Build one shard per source with `call`. `weights` are the shards' relative costs, for load balancing."""
        lineage = _ShardLineage(sources, executor.pin_items(weights), checkpoint, [set() for _ in sources])
        shards = cls(
            lineage, [ShardHandle(shard_index, {}, source) for shard_index, source in enumerate(sources)], (), None
        )
        shards._apply_call(call, "Reading")
        return shards

    def apply_step(self, step: Callable[..., Shard], *arguments: Any) -> None:
        self._apply_call(StepCall(step, arguments))

    def derive_shards(self, step: Callable[..., Shard], *arguments: Any) -> Shards:
        derived = ResumableShards(self._lineage, list(self.handles), self._history, self._verified_addresses)
        derived.apply_step(step, *arguments)
        return derived

    def map_reduce[StepResult](self, step: Callable[..., StepResult], *arguments: Any) -> StepResult:
        executor, checkpoint = self._lineage.executor, self._lineage.checkpoint
        call = StepCall(step, arguments)
        result: StepResult = checkpoint.run_step(
            call,
            lambda _: self._run_with_recovery(
                lambda handles: executor.map_sum(evaluate_step, handles, checkpoint.run_name, call)
            ),
        )
        return result

    def move_to_disk(self, run_name: str) -> None:
        for shard_index, handle in enumerate(self.handles):
            if handle.files and handle.in_memory is not None:
                save_fields(handle.in_memory, handle.files, run_name)
                self.handles[shard_index] = handle._replace(in_memory=None)

    def _apply_call(self, call: StepCall, title: str = "") -> None:
        executor, checkpoint = self._lineage.executor, self._lineage.checkpoint

        def transform_all(handles: list[ShardHandle], step_name: str) -> list[ShardHandle]:
            new_handles = executor.map(transform_shard, handles, checkpoint.run_name, call, step_name)
            new_handles = track_progress(new_handles, title, len(handles)) if title else new_handles
            if checkpoint.run_name:
                return list(new_handles)
            # one at a time, so that memory never holds two copies of all shards
            for shard_index, handle in enumerate(new_handles):
                self.handles[shard_index] = handles[shard_index] = handle
            return [handle._replace(in_memory=None) for handle in handles]

        handles = checkpoint.run_step(
            call, lambda step_name: self._run_with_recovery(lambda handles: transform_all(handles, step_name))
        )
        if checkpoint.run_name:
            self.handles = handles
        for handle in handles:
            self._lineage.written_files[handle.shard_index].update(handle.files.values())
        if checkpoint.replaying:
            self._verified_addresses = None
        # Once the files are verified, only a cluster can lose a shard.
        self._history = (*self._history, call) if executor.is_remote or checkpoint.replaying else ()

    def _run_with_recovery[StepResult](self, compute: Callable[[list[ShardHandle]], StepResult]) -> StepResult:
        """Rebuild damaged shards, then run `compute`, which also deletes the files that the last step replaced."""
        lineage, run_name = self._lineage, self._lineage.checkpoint.run_name

        def run_attempt() -> StepResult:
            worker_addresses = lineage.executor.assign_workers()
            if run_name is None:
                self._verified_addresses = worker_addresses
                return compute(list(self.handles))
            if worker_addresses != self._verified_addresses and self._history:
                damaged = list(lineage.executor.map(find_damaged_files, self.handles, run_name))
                if any(damaged):
                    rebuild_tasks = [
                        (source, files) if files else (None, {})
                        for source, files in zip(lineage.sources, damaged, strict=True)
                    ]
                    list(
                        track_progress(
                            lineage.executor.map(rebuild_shard, rebuild_tasks, run_name, self._history),
                            "Recovering",
                            len(rebuild_tasks),
                        )
                    )
            self._verified_addresses = worker_addresses
            handles = [
                handle._replace(stale_files=lineage.find_stale_files(handle.shard_index)) for handle in self.handles
            ]
            result = compute(handles)
            for handle in handles:
                lineage.written_files[handle.shard_index].difference_update(handle.stale_files)
            return result

        return retry_on_worker_loss(run_attempt)
