from malgwi.core.progress import ProgressEstimator


def run_round(estimator, step_count):
    fractions = []
    for step in range(step_count):
        for done in range(5):
            estimator.update_progress(f"step {step}", done, 4)
            fractions.append(estimator.fraction_done)
    estimator.end_round()
    return fractions


def test_progress_is_monotonic_and_uses_previous_round_length():
    estimator = ProgressEstimator(rounds=4)
    first, second, longer, shorter = (run_round(estimator, step_count) for step_count in (2, 2, 3, 1))
    fractions = [*first, *second, *longer, *shorter]
    assert fractions == sorted(fractions)
    assert 0 < first[-1] < 0.25
    assert (second[4], max(longer), estimator.fraction_done) == (0.375, 0.75, 1)
