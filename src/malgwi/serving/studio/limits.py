"""The studio's input limits and its request error."""

from malgwi.core.errors import MalgwiError

MAX_RECORDING_SECONDS = 30
MAX_RECORDINGS = 20_000
MAX_AUDIO_BYTES = 24_000_000  # `MAX_RECORDING_SECONDS` of stereo float32 at 96 kHz
MAX_GRAMMAR_BYTES = 1_000_000
MAX_ID_LIST_BYTES = 32 * MAX_RECORDINGS
MAX_NAME_BYTES = 255  # of a phrase's directory; no common file system allows more
LIMITS = {
    "seconds": MAX_RECORDING_SECONDS,
    "recordings": MAX_RECORDINGS,
    "bytes": MAX_AUDIO_BYTES,
    "grammar": MAX_GRAMMAR_BYTES,
}


class RequestError(MalgwiError):
    """A rejected request. The page localizes the message by `code`; `status` is the HTTP status."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.status = code, status
