import random
from itertools import pairwise

from malgwi.alignment.cues import MAX_CUE_DURATION, MAX_CUE_WIDTH, build_cues
from malgwi.alignment.layout import parse_layout


def build_test_cues(text, starts, end=1000.0):
    """Each word lasts 0.25 s. A start of None is an unspoken word."""
    times = {index: (start, start + 0.25) for index, start in enumerate(starts) if start is not None}
    return list(build_cues(parse_layout(text), times, end))


def test_cues_end_at_sentences_and_pauses_and_extend_into_silence():
    cues = build_test_cues('Go. "Now, or never!"', [0, 0.5, 3, 3.25], end=3.75)
    assert cues == [(0, 0.5, "Go."), (0.5, 1.5, '"Now,'), (3, 3.75, 'or never!"')]


def test_long_sentence_is_split_at_its_comma():
    clauses = ["When the last train had left the station,", "we walked home along the river in the pouring rain."]
    cues = build_test_cues(" ".join(clauses), [index / 4 for index in range(18)])
    assert [cue.text for cue in cues] == clauses


def test_only_short_unspoken_runs_in_a_spoken_sentence_are_kept():
    text = "Siobhan met Niamh. Skipped. Yes a b c d indeed."
    cues = build_test_cues(text, [None, 0, None, None, 2, None, None, None, None, 2.25])
    assert [cue.text for cue in cues] == ["Siobhan met Niamh.", "Yes indeed."]


def test_random_cues_keep_all_text_within_the_limits():
    rng, starts = random.Random(0), [0.0]
    words = rng.choices(["a", "longer", "extraordinarily", "yes,", "No."], [9, 9, 9, 2, 1], k=1000)
    for _ in words[1:]:
        starts.append(starts[-1] + rng.choices([0.25, 0.75, 2], [20, 20, 1])[0])
    cues = build_test_cues(" ".join(words), starts)
    assert " ".join(cue.text for cue in cues) == " ".join(words)
    assert all(len(cue.text) <= MAX_CUE_WIDTH and 0 < cue.end - cue.start <= MAX_CUE_DURATION for cue in cues)
    assert all(cue.end <= next_cue.start for cue, next_cue in pairwise(cues))
