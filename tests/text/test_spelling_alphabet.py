import pytest

from malgwi.text.spelling_alphabet import spell_out_name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("O'Neil", ["O N E I L"]),
        ("Zoë Lee 2", ["Z O E L E E 2", "Z O E L double E 2"]),
        ("까닭", ["까 닭", "쌍기역 아 디귿 아 리을 기역"]),
        ("의왕 A", ["의 왕 A", "이응 의 이응 와 이응 A"]),
        ("!", []),
    ],
)
def test_names_are_spelled_out_by_letter_syllable_and_jamo(text, expected):
    assert [" ".join(variant) for variant in spell_out_name(text)] == expected
