"""The forms of input that `Recognizer` and `Transcriber` accept."""

from collections.abc import Iterable
from os import PathLike, fspath

from numpy.typing import ArrayLike

from malgwi.audio.io import Audio
from malgwi.core.types import PathName
from malgwi.corpus.loader import read_inputs
from malgwi.corpus.recording import Recording

Source = PathName | Audio | ArrayLike | bytes
Inputs = PathName | Iterable[Recording | PathName]


def to_recordings(inputs: Inputs) -> list[Recording]:
    """A single path is an INPUT: a manifest, a directory or a file. A path in a list is an audio file."""
    if isinstance(inputs, str | PathLike):
        return read_inputs(inputs)
    return [item if isinstance(item, Recording) else Recording(fspath(item), fspath(item)) for item in inputs]
