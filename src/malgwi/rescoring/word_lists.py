"""The built-in word lists of verification, one entry on each line of data/KIND_LANGUAGE.txt."""

from functools import cache
from pathlib import Path
from typing import Literal

# frequent: competitors, by descending frequency; scripts/build_competitors.py writes them.
# critical: competitors that reverse or qualify a command: negations, question words, numbers and units.
# skip: phrases that may be said around a command without changing it.
# function: words that a speaker may add, drop or exchange without changing a command.
type WordListKind = Literal["frequent", "critical", "skip", "function"]

DATA_DIRECTORY = Path(__file__).with_name("data")


@cache
def load_word_list(kind: WordListKind, language: str) -> tuple[str, ...]:
    """For a `language` other than `ko`, this is the English list; callers leave out what they cannot pronounce."""
    path = DATA_DIRECTORY / f"{kind}_{'ko' if language == 'ko' else 'en'}.txt"
    return tuple(path.read_text("utf-8").splitlines())
