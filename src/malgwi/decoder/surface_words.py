"""The words of a lattice path as they are printed."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from malgwi.decoder.lattice import LatticeSpan
from malgwi.graph.word_graph import GARBAGE
from malgwi.text.tokens import ATTACH_PREFIX, join_tokens


class SurfaceWord(NamedTuple):
    text: str
    spans: list[LatticeSpan]  # of its tokens
    kind: Literal["word", "wildcard", "skip"]

    @property
    def start(self) -> int:
        return self.spans[0].start

    @property
    def end(self) -> int:
        return self.spans[-1].end


def merge_surface_words(spans: list[LatticeSpan], tokens: Sequence[str], first_skip_label: int) -> list[SurfaceWord]:
    """Merge attached tokens into the preceding word, and consecutive GARBAGE into one word.

    Labels from `first_skip_label` on are skip words. One that lies inside a merged word is dropped.
    """
    words: list[SurfaceWord] = []
    last_index = -1  # of the last word that is not a skip word
    for span in spans:
        token = tokens[span.label]
        if span.label >= first_skip_label:
            words.append(SurfaceWord(token, [span], "skip"))
        elif last_index >= 0 and (token.startswith(ATTACH_PREFIX) or token == GARBAGE == words[last_index].text):
            text, word_spans, _ = words[last_index]
            text = text if token == GARBAGE else join_tokens([text, token])
            words[last_index:] = [SurfaceWord(text, [*word_spans, span], "wildcard" if text == GARBAGE else "word")]
        else:
            last_index = len(words)
            words.append(
                SurfaceWord(token.removeprefix(ATTACH_PREFIX), [span], "wildcard" if token == GARBAGE else "word")
            )
    return words


def widen_wildcards(words: Sequence[SurfaceWord], frame_count: int) -> list[SurfaceWord]:
    """Extend each wildcard to its neighbors, since the search gives a part of its speech to fillers and skip words."""
    words = list(words)
    for index in reversed(range(len(words))):
        if index < len(words) and words[index].kind == "wildcard":
            first, last = index, index + 1
            while first and words[first - 1].kind != "word":
                first -= 1
            while last < len(words) and words[last].kind != "word":
                last += 1
            start, end = words[first - 1].end if first else 0, words[last].start if last < len(words) else frame_count
            words[first:last] = [words[index]._replace(spans=[words[index].spans[0]._replace(start=start, end=end)])]
    return words
