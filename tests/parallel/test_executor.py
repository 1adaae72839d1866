from collections import Counter
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.core.errors import ClusterError
from malgwi.parallel.dask_executor import rebalance_assignments
from malgwi.parallel.executor import WorkerLostError, create_executor, retry_on_worker_loss

WEIGHTS = st.lists(st.integers(50, 100), min_size=1, max_size=60)


@given(st.integers(1, 90), st.integers(1, 3))
def test_map_sum_adds_every_result_once_in_order(count, jobs):
    with create_executor(jobs) as executor:
        assert executor.map_sum(lambda item: [item], range(count)) == list(range(count))


@given(WEIGHTS, st.lists(st.integers(1, 4), min_size=1, max_size=5))
def test_workers_get_contiguous_items_in_proportion_to_thread_count(weights, counts):
    thread_counts = {f"worker {index}": count for index, count in enumerate(counts)}
    assignments, load = rebalance_assignments([""] * len(weights), weights, thread_counts), Counter()
    for worker, weight in zip(assignments, weights, strict=True):
        load[worker] += weight
    assert len(list(groupby(assignments))) == len(set(assignments))
    assert all(abs(load[worker] - sum(weights) * count / sum(counts)) <= 100 for worker, count in thread_counts.items())


@given(WEIGHTS)
def test_only_the_items_of_a_lost_worker_move(weights):
    old_assignments = rebalance_assignments([""] * len(weights), weights, dict.fromkeys("abc", 1))
    new_assignments = rebalance_assignments(old_assignments, weights, dict.fromkeys("ac", 1))
    assert all(
        new == old or (old == "b" and new in "ac") for old, new in zip(old_assignments, new_assignments, strict=True)
    )
    assert "b" not in new_assignments


def test_new_worker_receives_its_fraction_and_no_other_items_move():
    old_assignments = rebalance_assignments([""] * 12, [1] * 12, dict.fromkeys("ab", 1))
    assert "".join(rebalance_assignments(old_assignments, [1] * 12, dict.fromkeys("abc", 1))) == "aaaaccbbbbcc"


def test_retries_stop_after_max_worker_losses():
    def lose_worker():
        raise WorkerLostError("Lost one.")

    with pytest.raises(ClusterError, match="memory"):
        retry_on_worker_loss(lose_worker)
