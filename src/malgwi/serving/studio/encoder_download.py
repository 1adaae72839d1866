"""Downloads a pretrained model's encoder in the background, so that the page can poll its progress."""

import os
from functools import partial
from threading import Lock
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

from malgwi.core.errors import ModelError
from malgwi.core.progress import ProgressEstimator, progress_callback
from malgwi.nn.whisper.download import ENCODER_ENV_VARIABLE, FILE_NAME, PINNED_REVISIONS, is_directory
from malgwi.serving.studio.background_job import BackgroundJob
from malgwi.serving.studio.limits import RequestError


class EncoderDownloader:
    """Fills the hub's cache with a pinned checkpoint. Any other source is fetched when its encoder is loaded."""

    def __init__(self) -> None:
        self._jobs: dict[str, BackgroundJob] = {}
        self._lock = Lock()

    def poll_download(self, source: str) -> dict[str, int] | None:
        """Start the download if necessary. Return its `done` and `total` bytes, or None if nothing is left to download.

        A failure raises `RequestError` once, and the next call tries again.
        """
        if source not in PINNED_REVISIONS or is_directory(source) or os.environ.get(ENCODER_ENV_VARIABLE):
            return None
        with self._lock:
            if isinstance(try_to_load_from_cache(source, FILE_NAME, revision=PINNED_REVISIONS[source]), str):
                return None
            if source not in self._jobs:
                self._jobs[source] = BackgroundJob("download", 1, partial(_download_checkpoint, source))
            job = self._jobs[source].to_json()
            if job["status"] != "running":
                del self._jobs[source]
            if job["status"] == "failed":
                raise RequestError("download_failed", job["error"])
            return {"done": job["done"], "total": job["total"]}


def _download_checkpoint(source: str, _progress: ProgressEstimator) -> None:
    report_progress = progress_callback.get()  # read here, because the hub's client updates bars from other threads
    max_byte_count = 0

    class ProgressBar(tqdm):
        """A Xet download has two bars, for bytes received and bytes written. The one that is ahead is reported."""

        def __init__(self, **options: Any) -> None:
            self._byte_count, self._total_bytes = options.get("initial", 0), options.get("total") or 0
            super().__init__(**options)  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            nonlocal max_byte_count
            self._byte_count += n or 0  # a disabled bar does not count
            max_byte_count = max(max_byte_count, self._byte_count)
            report_progress("Downloading", min(max_byte_count, self._total_bytes), self._total_bytes)
            super().update(n)

    try:
        hf_hub_download(source, FILE_NAME, revision=PINNED_REVISIONS[source], tqdm_class=ProgressBar)
    except Exception as cause:  # the hub's client propagates the exceptions of whichever HTTP library it uses
        raise ModelError(f"The Whisper model {source} could not be downloaded ({type(cause).__name__}).") from None
