"""Progress reporting. The library only emits updates; to display them, set `progress_callback`."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

# Called with a description, the completed step count and the total step count.
progress_callback: ContextVar[Callable[[str, int, int], None]] = ContextVar(
    "progress_callback", default=lambda *_: None
)


def track_progress[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield `items`, reporting to `progress_callback` at the start and after each item."""
    callback = progress_callback.get()
    callback(description, 0, total)
    for done_count, item in enumerate(items, 1):
        yield item
        callback(description, done_count, total)


class ProgressEstimator:
    """Estimates a non-decreasing completed fraction in [0, 1] for equal rounds with an unknown number of steps.

    Each step of the first round adds `STEP_FRACTION` of what remains of it. Later rounds assume the previous round's
    step count.
    """

    STEP_FRACTION = 0.3

    def __init__(self, rounds: int) -> None:
        self.rounds, self.round, self.fraction_done = rounds, 0, 0.0
        self.step, self.done, self.total = "", 0, 0
        self._step_count = self._previous_step_count = 0  # steps started in this round and in the previous one

    def update_progress(self, description: str, done: int, total: int) -> None:
        self._step_count += done == 0
        self.step, self.done, self.total = description, done, total
        completed_steps = self._step_count - 1 + (done / total if total else 1)
        round_fraction = (
            min(1, completed_steps / self._previous_step_count)
            if self._previous_step_count
            else 1 - (1 - self.STEP_FRACTION) ** completed_steps
        )
        self.fraction_done = max(self.fraction_done, (self.round + round_fraction) / self.rounds)

    def end_round(self) -> None:
        self._previous_step_count, self._step_count = self._step_count, 0
        self.round += 1
        self.fraction_done = self.round / self.rounds
