"""Resource limits of the servers, and validation of client values."""

from typing import Any

from malgwi.core.errors import MalgwiError
from malgwi.core.types import Seconds

MAX_CONNECTIONS = 256  # concurrent, over both protocols
IDLE_TIMEOUT: Seconds = 300.0  # long, because a telephone client sends nothing while a prompt plays
MAX_MESSAGE_BYTES = 2**20
MAX_UPLOAD_BYTES = 64 * 2**20
MAX_TOTAL_UPLOAD_BYTES = 8 * MAX_UPLOAD_BYTES  # buffered concurrently, over all clients
MAX_UTTERANCE_SECONDS: Seconds = 60.0
MAX_RECORDING_SECONDS: Seconds = 600.0  # of an upload that is segmented at pauses
ERROR_SEND_TIMEOUT: Seconds = 5.0  # for delivering an error to its client
MIN_RATE, MAX_RATE = 8_000, 96_000
MAX_CHANNELS = 8
MAX_PHRASES, MAX_PHRASE_CHARACTERS, MAX_LIST_CHARACTERS = 10_000, 1_000, 250_000


class ClientError(MalgwiError):
    """A client violated its protocol or a limit. Closes only that client's connection."""


class ServerBusyError(ClientError):
    """The server is at capacity."""


def format_client_value(value: object) -> str:
    """Return `repr(value)` truncated to 40 characters, for an error message or a log."""
    text = repr(value)
    return text if len(text) <= 40 else text[:39] + "…"


def parse_integer(value: Any, name: str, minimum: int, maximum: int) -> int:
    """Parse an integer in [`minimum`, `maximum`], or raise `ClientError`. Accepts 16000, 16000.0 and "16000"."""
    try:
        if not isinstance(value, bool) and minimum <= (number := float(value)) <= maximum and number.is_integer():
            return int(number)
    except TypeError, ValueError, OverflowError:
        pass
    raise ClientError(f"{name} must be an integer from {minimum} to {maximum}, not {format_client_value(value)}.")


def parse_sample_rate(value: Any) -> int:
    return parse_integer(value, "The sample rate", MIN_RATE, MAX_RATE)
