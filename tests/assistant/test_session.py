import numpy as np
import pytest
from speech import RATE, concatenate_digits, get_top_hypothesis_text

import malgwi
from malgwi.assistant.session import AssistantSession, TimeoutEvent, UtteranceEvent


@pytest.fixture(scope="module")
def run_session(digits_model):
    recognizer = malgwi.Recognizer(digits_model, ["one", "two", "four", "one nine six"])
    spotter = malgwi.Spotter(digits_model, ["six"])

    def collect_events(samples, chunk_count=1):
        session = AssistantSession(recognizer, RATE, spotter=spotter, wait=3)
        return [
            event for chunk in np.array_split(samples, chunk_count) for event in session.feed(chunk)
        ] + session.finish()

    return collect_events


def summarize_events(events):
    return [
        get_top_hypothesis_text(event.result)
        if isinstance(event, UtteranceEvent)
        else "lapsed"
        if isinstance(event, TimeoutEvent)
        else "wake"
        for event in events
    ]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("one", 1.5, "six", 1, "two", 1.5, "four", 1.5), ["wake", "two"]),
        (("six", 0.05, "two", 1.5), ["wake", "two"]),
        (("six", 0.05, "two"), ["wake", "two"]),
        (("six", 5, "two", 1.5), ["wake", "lapsed"]),
        (("six", 2, "six", 2, "two", 1.5), ["wake", "wake", "two"]),
        (("six", 1, "one", 0.1, "nine", 0.1, "six", 2, "two", 1.5), ["wake", "one nine six"]),
        (("six", 1, "one", 1.5, "six", 1, "four", 1.5), ["wake", "one", "wake", "four"]),
    ],
    ids=["one command", "no pause", "at the end", "too late", "said again", "inside the command", "twice"],
)
def test_wake_word_enables_one_command(corpora, run_session, parts, expected):
    assert summarize_events(run_session(concatenate_digits(corpora, 0.5, *parts))) == expected


def test_session_stays_awake_after_a_rejected_utterance(corpora, run_session):
    _, first, second = run_session(concatenate_digits(corpora, 0.5, "six", 0.5, "seven", 1.9, "two", 1.5))
    assert (first.effective_result.text, second.effective_result.text, second.wake.keyword) == ("", "two", "six")


def test_times_are_stream_relative_and_independent_of_chunking(corpora, run_session):
    samples = concatenate_digits(corpora, 7, "six", 1, "two", 1.5)
    expected_start = len(concatenate_digits(corpora, 7, "six", 1)) / RATE
    unchunked, chunked = run_session(samples), run_session(samples, 777)
    assert unchunked[1].result.words[0].start == pytest.approx(expected_start, abs=0.1)
    assert (chunked[0].end, chunked[1].result.words) == (unchunked[0].end, unchunked[1].result.words)
