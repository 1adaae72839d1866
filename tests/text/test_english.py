import gzip

import pytest

from malgwi.text.english import dictionary
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.letter_to_sound import load_g2p_network
from malgwi.text.english.words import pronounce_words


def look_up_phrase(words):
    return tuple(phone for word in words.split() for phone in look_up_word(word)[0])


def test_the_dictionary_has_variants_and_no_stress():
    assert set(look_up_word("either")) == {("IY", "DH", "ER"), ("AY", "DH", "ER")}
    assert look_up_word("eithe") == look_up_word("zzzzzz") == []


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("42", "forty two"),
        ("15,000", "fifteen thousand"),
        ("1905", "nineteen oh five"),
        ("2005", "two thousand five"),
        ("21st", "twenty first"),
        ("30th", "thirtieth"),
        ("1990s", "nineteen nineties"),
        ("3.14", "three point one four"),
        ("-3", "minus three"),
        ("$1", "one dollar"),
        ("$3.50", "three dollars and fifty cents"),
        ("50%", "fifty percent"),
        ("7:05pm", "seven oh five p. m."),
        ("3/4", "three quarters"),
        ("5km", "five kilometers"),
        ("555-0123", "five five five zero one two three"),
        ("PM2.5", "p. m. two point five"),
        ("TV", "t. v."),
        ("U.S.A", "u. s. a."),
        ("XKCD", "x. k. c. d."),
        ("AT&T", "a. t. and t."),
        ("Wi-Fi", "why phi"),
        ("lamp-post's", "lamp posts"),
        ("DON’T", "don't"),
        ("naïve", "naive"),
    ],
)
def test_most_common_reading_is_first(written, words):
    assert pronounce_words([written])[0][0] == look_up_phrase(words)


@pytest.mark.parametrize(
    ("written", "words"),
    [("101", "one oh one"), ("120", "a hundred and twenty"), ("7:30", "half past seven"), ("US", "u. s."), ("0", "oh")],
)
def test_alternative_readings_are_included(written, words):
    assert look_up_phrase(words) in pronounce_words([written])[0]


def test_oov_words_follow_english_letter_to_sound_rules():
    expected = {"glatch": "G L AE CH", "frape": "F R EY P", "phlink": "F L IH NG K", "knibbing": "N IH B IH NG"}
    assert not any(map(look_up_word, expected))
    assert [" ".join(phones) for phones in load_g2p_network().predict_phones(list(expected))] == list(expected.values())


def test_prediction_is_independent_of_batch():
    words = ["zorblax", "ib", "quindlethorpe", "o'vexley"]
    assert load_g2p_network().predict_phones(words) == [load_g2p_network().predict_phones([word])[0] for word in words]


def test_lookup_covers_first_to_last_dictionary_line():
    lines = gzip.decompress(dictionary.DICTIONARY_FILE.read_bytes()).decode().splitlines()
    for line in [*lines[::97], lines[-1]]:
        word = line.split()[0]
        assert dictionary.format_entry(word, dictionary.look_up_word(word)) == line
    assert [dictionary.look_up_word(word) for word in ("", "\0", "hell o", "zzzzz", "힣")] == [[]] * 5
