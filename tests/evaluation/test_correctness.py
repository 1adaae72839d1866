import pytest

from malgwi.evaluation.correctness import is_correct_result


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("turn on", [True, True, True]),
        ("Turn on.", [False, True, True]),
        ("turnon", [False, False, True]),
        ("turn off", [False, False, False]),
    ],
)
def test_comparison_selects_the_ignored_differences(hypothesis, expected):
    comparisons = ("exact", "words", "characters")
    assert [is_correct_result("turn on", hypothesis, comparison=name) for name in comparisons] == expected


def test_slot_matches_override_text_and_semantics():
    assert is_correct_result("turn on", "turn off", slot_matches={"room": True})
    assert not is_correct_result("turn on", "turn on", is_semantic_match=True, slot_matches={"room": False})
