import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.corpus.recording import Recording
from malgwi.evaluation.scoring import Trial, score_trials


def make_trial(text, hypothesis, decision="accept", speaker=None, slots=None, hypothesis_slots=None):
    return Trial(Recording("a.wav", "a.wav", text, speaker, slots), hypothesis, hypothesis_slots or {}, decision, 0.9)


def compute_edit_distance(reference, hypothesis):
    row = list(range(len(hypothesis) + 1))
    for row_index, reference_token in enumerate(reference, 1):
        previous_row, row = row, [row_index]
        for column, hypothesis_token in enumerate(hypothesis):
            row.append(
                min(
                    previous_row[column] + (reference_token != hypothesis_token),
                    previous_row[column + 1] + 1,
                    row[column] + 1,
                )
            )
    return row[-1]


WORDS = st.sampled_from(["불", "켜", "불켜", "거실", "on", "no"])


@given(st.lists(st.tuples(st.lists(WORDS, min_size=1, max_size=7), st.lists(WORDS, max_size=7)), min_size=1))
def test_error_rates_match_reference_edit_distance(pairs):
    result = score_trials(
        [make_trial(" ".join(reference), " ".join(hypothesis)) for reference, hypothesis in pairs], []
    ).to_json()
    characters = [("".join(reference), "".join(hypothesis)) for reference, hypothesis in pairs]
    for name, sequences in [("word", pairs), ("character", characters)]:
        errors = sum(compute_edit_distance(*pair) for pair in sequences)
        assert result[f"{name}_error_rate"] == errors / sum(len(reference) for reference, _ in sequences)
        counts = result[f"{name}s"]
        assert counts["insertions"] - counts["deletions"] == sum(
            len(hypothesis) - len(reference) for reference, hypothesis in sequences
        )
    assert result["accuracy"] == sum(reference == hypothesis for reference, hypothesis in pairs) / len(pairs)


def test_substitutions_deletions_and_insertions_are_counted_and_aligned():
    result = score_trials([make_trial("please turn the light on now", "turn the night on now too")], []).to_json()
    assert result["words"] == {"total": 6, "substitutions": 1, "deletions": 1, "insertions": 1}
    differences = [pair for pair in result["results"][0]["alignment"] if pair[0] != pair[1]]
    assert differences == [["please", None], ["light", "night"], [None, "too"]]
    assert result["confusions"] == [{"expected": "light", "guessed": "night", "count": 1}]


def test_korean_character_error_rate_counts_syllables_and_ignores_spaces():
    result = score_trials([make_trial("거실 불 켜 줘", unicodedata.normalize("NFD", "거실불 꺼줘"))], []).to_json()
    assert (result["character_error_rate"], result["word_error_rate"]) == (1 / 5, 1)


@pytest.mark.parametrize(
    ("text", "hypothesis", "is_correct"),
    [
        ("“Don’t STOP,” — he said.", "don't stop he said", True),
        ("PM2.5", "pm25", False),
        ("we'll", "well", False),
        ("50%", "50", False),
        ("-5도", "5도", False),
    ],
)
def test_only_case_and_punctuation_around_words_are_ignored(text, hypothesis, is_correct):
    assert score_trials([make_trial(text, hypothesis)], []).overall.texts.rate == is_correct


def test_decisions_speakers_and_rejections_are_counted_separately():
    trials = [
        make_trial("yes", "yes", "reject", "kim"),
        make_trial("yes", "no", "accept", "kim"),
        make_trial("no", "no", "confirm", "lee"),
        make_trial("no", "", "reject"),
        make_trial("", "yes", "accept", "lee"),
        make_trial("", "no", "reject"),
    ]
    evaluation = score_trials(trials, [("b.wav", "b.wav: is empty.")])
    result = json.loads(json.dumps(evaluation.to_json()))
    assert {name: metrics["accuracy"] for name, metrics in result["speakers"].items()} == {"kim": 0.5, "lee": 1.0}
    assert result["failures"] == [{"path": "b.wav", "error": "b.wav: is empty."}]
    assert evaluation.summary().splitlines() == [
        "Recordings            6 (and 1 that could not be read)",
        "Accuracy              50.0% (2 of 4)",
        "Word error rate       50.0% (1 substituted, 1 deleted, 0 inserted, of 4)",
        "Character error rate  50.0% (2 substituted, 3 deleted, 0 inserted, of 10)",
        "Correct accepts, CA   0.0% (0 of 4)",
        "Wrong accepts, FAI    25.0% (1 of 4)",
        "False rejects, FR     75.0% (3 of 4)",
        "Correct rejects, CR   50.0% (1 of 2)",
        "False accepts, FAO    50.0% (1 of 2)",
        "Right guesses         0 accept, 1 confirm, 1 reject",
        "Wrong guesses         1 accept, 0 confirm, 1 reject",
        "To be rejected        1 accept, 0 confirm, 1 reject",
        "Confidence, results   AUROC 0.500, NCE -1.115, calibration error 0.500",
        "Most confused         yes -> no (1), no -> (nothing) (1)",
    ]


def test_slots_are_correct_only_if_none_is_wrong_missing_or_extra():
    expected = {"drink": "Latte", "shots": 2}
    hypotheses = [
        {"drink": ["latte"], "shots": "2"},
        {"drink": "mocha", "shots": "2"},
        {"drink": "latte"},
        {"drink": "latte", "shots": "2", "size": "small"},
    ]
    result = score_trials(
        [make_trial(None, "…", slots=expected, hypothesis_slots=hypothesis) for hypothesis in hypotheses], []
    ).to_json()
    assert (result["slot_accuracy"], result["accuracy"], result["word_error_rate"]) == (0.25, None, None)
    slot_counts = {name: (proportion["count"], proportion["total"]) for name, proportion in result["each_slot"].items()}
    assert slot_counts == {"drink": (3, 4), "shots": (3, 4), "size": (0, 1)}


def test_reference_slots_determine_the_outcome():
    slots = {"room": "거실"}
    trials = [
        make_trial("거실 불 켜", "거실 불 켜 줘", slots=slots, hypothesis_slots=slots),
        make_trial("멈춰", "시작", slots={}),
    ]
    assert [scored.outcome for scored in score_trials(trials, []).scored_trials] == ["right", "wrong"]


def test_no_trials_give_no_rates():
    evaluation = score_trials([], [("a.wav", "missing")])
    assert evaluation.to_json()["accuracy"] is None
    assert evaluation.summary() == "Recordings            0 (and 1 that could not be read)"


def test_verification_rates_count_confirm_as_not_accepted():
    in_grammar = [("a", "accept")] * 4 + [("b", "accept"), ("a", "confirm"), ("b", "confirm"), ("", "reject")]
    to_reject = [("a", "accept"), ("a", "confirm"), ("a", "reject"), ("", "reject")]
    evaluation = score_trials(
        [make_trial("a", *arguments) for arguments in in_grammar]
        + [make_trial("", *arguments) for arguments in to_reject]
    )
    result = evaluation.to_json()
    assert [result[name] for name in ("ca", "fai", "fr", "cr", "fao")] == [4 / 8, 1 / 8, 3 / 8, 3 / 4, 1 / 4]
    assert "Wrong accepts, FAI    12.5% (1 of 8)" in evaluation.summary()


def test_word_confidence_labels_follow_the_alignment():
    def make_word_trial(text, confidence, slots=None, **words):
        recording = Recording("a.wav", "a.wav", text, None, slots)
        return Trial(recording, " ".join(words), {}, "accept", confidence, tuple(words.items()))

    evaluation = score_trials(
        [
            make_word_trial("Turn the light on now.", 0.4, uh=0.1, turn=0.9, the=0.8, night=0.85, ON=0.7),
            make_word_trial("", 0.6, stop=0.2),
            make_word_trial("go", 0.5, go=0.6),
            make_word_trial("go", 0.0),
            make_word_trial(None, 0.3, {"room": "hall"}, kitchen=0.3),
        ]
    )
    words = evaluation.word_confidence
    assert (list(words.confidence[words.is_correct]), list(words.confidence[~words.is_correct])) == (
        [0.9, 0.8, 0.7, 0.6],
        [0.1, 0.85, 0.2],
    )
    metrics = json.loads(json.dumps(evaluation.to_json(), allow_nan=False))["confidence"]
    assert (metrics["words"]["auroc"], metrics["results"]["auroc"]) == pytest.approx((9 / 12, 2 / 3))
    assert metrics["results"]["det"]["thresholds"] == [0.3, 0.4, 0.5, 0.6]
