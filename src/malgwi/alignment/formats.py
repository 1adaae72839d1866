"""Export word and phone times as CTM and as Praat TextGrid."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from malgwi.alignment.result import AlignedWord
from malgwi.core.types import Seconds
from malgwi.recognition.result import Word

Interval = tuple[Seconds, Seconds, str]


def to_ctm(name: str, words: Iterable[Word | AlignedWord], channel: int | None = None) -> str:
    """Format NIST CTM lines: recording, channel, start, duration, word and confidence. CTM counts channels from 1."""
    prefix = f"{'_'.join(name.split())} {(channel or 0) + 1}"
    return "".join(
        f"{prefix} {word.start:.2f} {word.end - word.start:.2f} {'_'.join(word.word.split())} {word.confidence:.3f}\n"
        for word in words
    )


def to_textgrid(tiers: Mapping[str, Sequence[Interval]], end: Seconds) -> str:
    from praatio.textgrid import IntervalTier, Textgrid

    end = max([end, 0.01, *(interval[1] for intervals in tiers.values() for interval in intervals)])
    grid = Textgrid(0, end)
    for name, intervals in tiers.items():
        grid.addTier(IntervalTier(name, intervals, 0, end))
    with tempfile.TemporaryDirectory() as directory:  # praatio writes only to files
        path = Path(directory, "grid")
        grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
        return path.read_text(encoding="utf-8")
