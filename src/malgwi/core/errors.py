"""Errors caused by user input. Each message is one line: location, cause and remedy."""

from os import PathLike


class MalgwiError(Exception):
    """Base class of errors caused by an input rather than by a bug."""


class UsageError(MalgwiError):
    """An option or argument is unknown, out of range, or conflicts with another."""


class AudioError(MalgwiError):
    """A recording cannot be used."""


class DataError(MalgwiError):
    """A table or directory of recordings cannot be used."""


class UtteranceError(MalgwiError):
    """A recording was decoded, but its audio does not match its transcript."""


class GrammarError(MalgwiError):
    """A grammar, phrase list or language model cannot be used."""


class PronunciationError(MalgwiError):
    """A lexicon is malformed, or a word cannot be pronounced."""


class ModelError(MalgwiError):
    """A model file cannot be used."""


class ClusterError(MalgwiError):
    """A Dask scheduler, or one of its workers, cannot be used."""


def format_location(path: str | PathLike[str], line: int | None = None) -> str:
    """The location prefix of an error message: ``train.tsv, line 14``."""
    return f"{path}" if line is None else f"{path}, line {line}"
