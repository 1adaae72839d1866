import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from malgwi.text.korean.boundaries import SPECIAL_INITIAL_SYLLABLES
from malgwi.text.korean.hangul import CODAS, ONSETS, VOWELS, compose_syllable
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import split_syllables, transcribe_line

KOREAN = Pronouncer("ko")


def enumerate_phone_paths(tokens, pronouncer=KOREAN):
    """Return every phone string that the junction table allows for `tokens` between two pauses."""
    allowed, (before_pause, after_pause) = pronouncer.get_allowed_junctions(), pronouncer.get_pause_edges()
    first_variants, *remaining_variants = pronouncer.pronounce_all(tokens)
    partial_paths = {(variant.phones, variant.tail) for variant in first_variants if after_pause[variant.head]}
    for variants in remaining_variants:
        partial_paths = {
            (phones + variant.phones, variant.tail)
            for phones, tail in partial_paths
            for variant in variants
            if allowed[tail, variant.head]
        }
    return {" ".join(phones) for phones, tail in partial_paths if before_pause[tail]}


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("거실 ‿에", {"g eo s i r e"}),
        ("국 ‿물", {"g u ng m u lf"}),
        ("국 ‿화", {"g u k wa"}),
        ("값 ‿을", {"g a pf ss eu lf"}),
        ("밭 ‿이", {"b a ch i"}),
        ("좋 ‿다", {"j o t a"}),
        ("협 ‿력", {"h yeo mf n yeo kf"}),
        ("옷", {"o tf"}),
        ("밥 먹어", {"b a mf m eo g eo", "b a pf m eo g eo"}),
        ("솔 ‿잎", {"s o lf r i pf", "s o r i pf"}),
        ("우리 ‿의", {"u r i ui", "u r i e", "u r i i"}),
    ],
)
def test_junctions_allow_exactly_the_expected_pronunciations(tokens, expected):
    assert enumerate_phone_paths(tokens.split()) == expected


def test_junction_rules_apply_to_user_lexicon_entries():
    pronouncer = Pronouncer("ko", {"LG몰": [("e", "lf", "j", "i", "m", "o", "lf")]})
    assert enumerate_phone_paths(["LG몰", "‿에"], pronouncer) == {"e lf j i m o r e"}


def test_junction_classes_are_distinct():
    allowed, (before_pause, after_pause) = KOREAN.get_allowed_junctions(), KOREAN.get_pause_edges()
    assert len({(*row, pause) for row, pause in zip(allowed, before_pause, strict=True)}) == len(allowed)
    assert len({(*column, pause) for column, pause in zip(allowed.T, after_pause, strict=True)}) == len(allowed.T)


syllable_strategy = st.one_of(
    st.builds(
        compose_syllable, st.sampled_from([*ONSETS, "", "", "ㅎ"]), st.sampled_from(VOWELS), st.sampled_from(CODAS)
    ),
    st.sampled_from([*SPECIAL_INITIAL_SYLLABLES, *"밟넓죽닭첫맛십육섯희귿붙닫할게신고권"]),
)


@settings(max_examples=500)
@given(st.lists(st.lists(syllable_strategy, min_size=1, max_size=3).map("".join), min_size=1, max_size=2).map(" ".join))
def test_syllable_paths_include_sentence_pronunciation(text):
    assert " ".join(transcribe_line(text, morphemes=False).phones) in enumerate_phone_paths(split_syllables(text))


def test_syllable_paths_include_pronunciations_of_corpus_words(corpora):
    lines = (corpora / "pansori" / "train.tsv").read_text(encoding="utf-8").splitlines()[1:]
    words = {word for line in lines for word in line.split("\t")[1].split() if "가" <= min(word) <= max(word) <= "힣"}
    missing = [
        word
        for word in words
        if " ".join(transcribe_line(word, morphemes=False).phones) not in enumerate_phone_paths(split_syllables(word))
    ]
    assert len(words) > 1000
    assert not missing
