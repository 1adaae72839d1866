"""The terminal status line of `malgwi listen`: a peak level meter and the partial result."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from malgwi.audio.io import Audio

METER_WIDTH, MIN_LEVEL_DB, CLIPPING_DB = 20, -60.0, -1.0
DECAY_DB_PER_SECOND = 40.0  # slow enough for a peak to remain visible
REDRAW_INTERVAL_SECONDS = 0.08


class StatusLine:
    def __init__(self, live: Live, wake_prompt: str) -> None:
        self._live, self._wake_prompt = live, wake_prompt
        self._level_db, self._last_draw_time = MIN_LEVEL_DB, -math.inf

    def update_display(self, chunk: Audio, partial: str | None) -> None:
        """Update the meter from `chunk`, and redraw if due. `partial` is None while waiting for a wake word."""
        peak_db = 20 * math.log10(float(abs(chunk.samples).max(initial=1e-6)))
        self._level_db = max(peak_db, self._level_db - DECAY_DB_PER_SECOND * chunk.duration, MIN_LEVEL_DB)
        if time.monotonic() - self._last_draw_time >= REDRAW_INTERVAL_SECONDS:
            self._last_draw_time = time.monotonic()
            text = Text(partial) if partial else Text(self._wake_prompt if partial is None else "Listening", "dim")
            self._live.update(_render_line(self._level_db, text, self._live.console.width), refresh=True)


@contextmanager
def open_status_line(wake_prompt: str) -> Iterator[StatusLine]:
    """Yield a status line on standard error.

    Results are printed above it if stdout is a terminal; piped stdout is not redirected.
    """
    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()) as live:
        yield StatusLine(live, wake_prompt)


def _render_line(level_db: float, text: Text, width: int) -> Text:
    filled_cell_count = min(METER_WIDTH, round(METER_WIDTH * (1 - level_db / MIN_LEVEL_DB)))
    color = "red" if level_db > CLIPPING_DB else "green"
    meter = Text.assemble(
        ("█" * filled_cell_count, color),
        ("░" * (METER_WIDTH - filled_cell_count), "dim"),
        f" {level_db:3.0f} dB  ",
        no_wrap=True,
    )
    while text and meter.cell_len + text.cell_len >= width:  # truncate on the left to keep the latest words
        text = text[1:]
    return meter + text
