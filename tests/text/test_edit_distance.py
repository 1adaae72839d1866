from malgwi.text.edit_distance import compare_slots


def test_slot_matches_by_words_or_by_value():
    hypothesis, values = {"amount": "오만", "to": "엄마"}, {"amount": 50_000, "to": "mother"}
    assert compare_slots({"amount": 50_000, "to": "엄마"}, hypothesis, values) == {"amount": True, "to": True}
    assert compare_slots({"amount": 5_000}, hypothesis, values) == {"amount": False, "to": False}
