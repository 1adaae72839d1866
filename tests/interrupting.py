"""Runs a callback at a fixed progress step of a long job, so that no test depends on timing."""

from contextlib import contextmanager

from malgwi.core.progress import progress_callback


@contextmanager
def call_at_step(stage, completed_steps, action):
    """Call `action` once, when `stage` reports `completed_steps`. Fails if the block ends before that."""
    pending_actions = [action]

    def handle_progress(*progress):
        if progress[:2] == (stage, completed_steps) and pending_actions:
            pending_actions.pop()()

    context_token = progress_callback.set(handle_progress)
    try:
        yield
    finally:
        progress_callback.reset(context_token)
    assert not pending_actions, f"there was no step {completed_steps} of {stage}"


def raise_keyboard_interrupt():
    raise KeyboardInterrupt
