"""Tokens: the output symbols of word graphs.

A token is a word, or a subword that follows the previous token without a space, such as the particle in ``<room>에`` or
a syllable of open-vocabulary Korean. Such a subword starts with ATTACH_PREFIX.
"""

from collections.abc import Iterable

ATTACH_PREFIX = "\N{UNDERTIE}"


def join_tokens(tokens: Iterable[str]) -> str:
    """Detokenize: ``거실 ‿에 불`` gives ``거실에 불``."""
    return " ".join(tokens).replace(f" {ATTACH_PREFIX}", "").removeprefix(ATTACH_PREFIX)
