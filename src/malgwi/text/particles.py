"""Korean particles whose allomorph depends on the last phone of the preceding word."""

from malgwi.text.korean.hangul import decompose_syllable
from malgwi.text.korean.verbalizer import verbalize_word
from malgwi.text.tokens import ATTACH_PREFIX

# The form after a consonant, and the form after a vowel.
PARTICLE_PAIRS: tuple[tuple[str, str], ...] = (
    ("을", "를"),
    ("이", "가"),
    ("은", "는"),
    ("아", "야"),
    ("이에요", "예요"),
    ("이었어", "였어"),
    ("이었어요", "였어요"),
    ("이었다", "였다"),
    *((f"과{rest}", f"와{rest}") for rest in ("", "는", "도", "의")),
    *((f"으로{rest}", f"로{rest}") for rest in ("", "는", "도", "만", "서", "써", "부터", "요", "의")),
    *(
        (f"이{rest}", rest)
        for rest in ("나", "랑", "야", "요", "며", "고", "든", "든지", "란", "라고", "라는", "라도", "라면")
    ),
)
# 야 pairs with both 아 and 이야; by itself it resolves to the first pair, the vocative.
_PAIR_BY_FORM = {form: pair for pair in reversed(PARTICLE_PAIRS) for form in pair}


def select_particle_form(word: str, particle: str) -> str | None:
    """Return the allomorph of `particle` that agrees with the pronunciation of `word`: 3 and 를 give 을.

    Returns None if `particle` has only one form, and `particle` unchanged if `word` has no Korean reading.
    """
    if particle not in _PAIR_BY_FORM:
        return None
    readings = verbalize_word(word.removeprefix(ATTACH_PREFIX).replace(" ", "-"))
    if not readings:
        return particle
    after_consonant, after_vowel = _PAIR_BY_FORM[particle]
    coda = decompose_syllable(readings[0][-1]).coda
    return after_consonant if coda and not (coda == "ㄹ" and after_consonant.startswith("으로")) else after_vowel
