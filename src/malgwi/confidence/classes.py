"""The three classes of a recognized word, slot or result."""

from collections.abc import Sequence

CORRECT, MISRECOGNIZED, OUT_OF_VOCABULARY = range(3)

type ClassPosteriors = Sequence[float]  # indexed by those classes
