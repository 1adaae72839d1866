"""Subtitle cues from word times. A cue never crosses a sentence boundary or a long pause."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise

from malgwi.alignment.layout import TextLayout
from malgwi.core.types import Seconds
from malgwi.text.subtitles import MAX_LINE_WIDTH, Cue, measure_width

MAX_CUE_WIDTH = 2 * MAX_LINE_WIDTH - 8  # columns; the margin lets two lines break at a space
MIN_CUE_DURATION, MAX_CUE_DURATION = 1.0, 7.0  # seconds
MAX_CUE_PAUSE: Seconds = 1.0
MAX_UNSPOKEN_WORDS = 3  # consecutive; a short run is more likely a mispronounced name than an omission
# The score of a split point is its pause in seconds, plus these weights.
PUNCTUATION_WEIGHT, BALANCE_WEIGHT = 0.4, 1.5

_CLAUSE_END = re.compile(r"[,;:—–…)，、][\"'”’]?\s*$")


def build_cues(layout: TextLayout, word_times: Mapping[int, tuple[Seconds, Seconds]], end: Seconds) -> tuple[Cue, ...]:
    """`word_times` has the start and end of each spoken word, by index. `end` is that of the recording."""
    cues = [
        cue
        for sentence in layout.sentences
        for phrase in _split_at_pauses(_build_word_cues(layout, sentence, word_times))
        for cue in _split_to_fit(phrase)
    ]
    end_limits = [*(cue.start for cue in cues), end][1:]
    return tuple(
        cue._replace(end=max(cue.end, min(round(cue.start + MIN_CUE_DURATION, 3), end_limit)))
        for cue, end_limit in zip(cues, end_limits, strict=True)
    )


def _build_word_cues(
    layout: TextLayout, sentence: range, word_times: Mapping[int, tuple[Seconds, Seconds]]
) -> list[Cue]:
    """One cue for each spoken word. A short run of unspoken words joins its neighbor, and a long run is omitted."""
    word_cues: list[Cue] = []
    prefix = ""
    for is_spoken, group in groupby(sentence, word_times.__contains__):
        indices = list(group)
        if is_spoken:
            word_cues += [Cue(*word_times[index], layout.written_words[index]) for index in indices]
        elif len(indices) <= MAX_UNSPOKEN_WORDS:
            text = "".join(layout.written_words[index] for index in indices)
            if word_cues:
                word_cues[-1] = word_cues[-1]._replace(text=word_cues[-1].text + text)
            else:
                prefix = text
    return [cue._replace(text=prefix + cue.text) for cue in word_cues[:1]] + word_cues[1:]


def _split_at_pauses(words: Sequence[Cue]) -> Iterator[Sequence[Cue]]:
    starts = [i for i, word in enumerate(words) if i == 0 or word.start - words[i - 1].end >= MAX_CUE_PAUSE]
    return (words[start:stop] for start, stop in pairwise([*starts, len(words)]))


def _split_to_fit(words: Sequence[Cue]) -> Iterator[Cue]:
    """Split recursively at the best point, until each cue is within MAX_CUE_WIDTH and MAX_CUE_DURATION."""
    cue = Cue(words[0].start, words[-1].end, "".join(word.text for word in words).strip())
    if len(words) == 1 or (measure_width(cue.text) <= MAX_CUE_WIDTH and cue.end - cue.start <= MAX_CUE_DURATION):
        yield cue
        return
    offsets = list(accumulate((measure_width(word.text) for word in words), initial=0))

    def score_split(index: int) -> float:
        pause, imbalance = words[index].start - words[index - 1].end, abs(offsets[index] / offsets[-1] - 0.5)
        return pause + PUNCTUATION_WEIGHT * bool(_CLAUSE_END.search(words[index - 1].text)) - BALANCE_WEIGHT * imbalance

    split_index = max(range(1, len(words)), key=score_split)
    yield from _split_to_fit(words[:split_index])
    yield from _split_to_fit(words[split_index:])
