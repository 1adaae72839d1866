"""Runs the `malgwi` command for scale.py, and writes each stage's CPU time and the peak cache size to $STAGES."""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from malgwi.cli import main
from malgwi.core.progress import progress_callback

KILL_POINT = ("LDA and MLLT", 2)  # (stage title, completed count) at which process $KILL is killed, if it is set
CONFIDENCE_STAGES = ("Trying grammars", "Fitting speakers", "Recognizing")

stage_seconds: Counter[str] = Counter()
stage, stage_start_time, peak_cache_bytes = "Starting", 0.0, 0


def record_progress(title: str, completed_count: int, total_count: int) -> None:
    """Progress callback. A stage lasts until the next one begins."""
    global stage, stage_start_time, peak_cache_bytes
    now = time.process_time()
    stage_seconds[stage] += now - stage_start_time
    stage, stage_start_time = "Fitting confidence" if "train" in sys.argv and title in CONFIDENCE_STAGES else title, now
    if completed_count == total_count:
        peak_cache_bytes = max(
            peak_cache_bytes,
            sum(file.stat().st_size for file in Path(os.environ["MALGWI_CACHE"]).glob("malgwi-*/**/*")),
        )
    if (title, completed_count) == KILL_POINT and (kill_pid := os.environ.pop("KILL", "")):
        os.kill(int(kill_pid) or os.getpid(), 9)


if __name__ == "__main__":
    progress_callback.set(record_progress)
    try:
        main()
    finally:
        record_progress("", 0, 1)
        Path(os.environ["STAGES"]).write_text(json.dumps({"stages": stage_seconds, "disk": peak_cache_bytes / 1e6}))
