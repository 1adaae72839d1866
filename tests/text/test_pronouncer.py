import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from malgwi.core.errors import PronunciationError
from malgwi.text.pronouncer import Pronouncer


def get_phone_strings(pronouncer, token):
    return [" ".join(variant.phones) for variant in pronouncer.pronounce_all([token])[0]]


@pytest.fixture
def lexicon_writer(tmp_path):
    def write_lexicon(text):
        (path := tmp_path / "lexicon.txt").write_text(text, encoding="utf-8")
        return path

    return write_lexicon


@pytest.mark.parametrize(
    ("text", "entries", "language"),
    [
        ("거실 TV 켜 줘", None, "ko"),
        ("Turn on 3 lights, Zorblax", None, "en"),
        ("kytke keittiön valot päälle", None, "letters"),
        ("거실 TV 켜 줘", "TV t e r e b i", "ko"),
        ("turn on", "on AA1 N", "en"),
        ("uno dos", "uno u n o\ndos d o s", "lexicon"),
    ],
)
def test_language_is_inferred_from_text_and_lexicon(lexicon_writer, text, entries, language):
    assert Pronouncer.from_texts([text], entries and lexicon_writer(entries)).language == language


def test_letters_are_phones():
    pronouncer = Pronouncer.from_texts(["Hyvää yötä"])
    assert get_phone_strings(pronouncer, "Työ") == ["t y ö"]
    with pytest.raises(PronunciationError, match='"talo", "3"'):
        pronouncer.pronounce_all(["talo", "yö", "3"])


def test_lexicon_with_custom_phone_set_must_list_every_word(lexicon_writer):
    pronouncer = Pronouncer.from_texts(["uno"], lexicon_writer("UNO u n o"))
    assert get_phone_strings(pronouncer, "Uno") == ["u n o"]
    with pytest.raises(PronunciationError, match='"dos", "tres"'):
        pronouncer.pronounce_all(["dos", "uno", "tres"])


def test_with_lexicon_overrides_entries_without_mutating_the_original(lexicon_writer):
    trained = Pronouncer("en", {"ROUTE": [("R", "UW", "T")]})
    extended = trained.with_lexicon(lexicon_writer("route r aw1 t"))
    assert (get_phone_strings(extended, "ROUTE"), get_phone_strings(trained, "route")) == (["R AW T"], ["R UW T"])
    assert get_phone_strings(extended, "go") == ["G OW"]


def test_added_entries_must_use_the_model_phone_set(lexicon_writer):
    with pytest.raises(PronunciationError, match=r'lexicon.txt, line 2: "loch" has the phone "KH"'):
        Pronouncer("en").with_lexicon(lexicon_writer("on AA N\nloch L AA KH"))


def test_ambiguous_word_has_both_pronunciations_without_kiwi():
    assert {"s i nf g o", "s i nf kk o"} <= set(get_phone_strings(Pronouncer("ko"), "신고"))


def test_serialization_preserves_kiwi_boundaries():
    trained = Pronouncer("ko", {"TV": [("t", "i", "b", "i")]}, morphemes=True)
    tokens = ["밤길", "안고", "TV", "‿에서"]
    expected = trained.pronounce_all(tokens)
    loaded = Pronouncer.from_json(json.loads(json.dumps(trained.to_json())))
    assert not loaded.uses_kiwi
    assert loaded.pronounce_all(tokens) == expected != Pronouncer("ko", trained.lexicon).pronounce_all(tokens)


@settings(max_examples=300)
@given(st.sampled_from(["ko", "en"]), st.text("0123456789,.:/-~$%°'&sStThHmMkKaAeyWgrlnx", min_size=1, max_size=9))
def test_alphanumeric_tokens_get_phones_from_the_inventory(language, token):
    pronouncer = Pronouncer(language)
    variants = pronouncer.try_pronounce_all([token])[0]
    assert variants or not any(map(str.isalnum, token))
    assert all(variant.phones and set(variant.phones) <= set(pronouncer.phones) for variant in variants)


def test_pronouncing_loads_neither_numba_nor_kiwi():
    code = (
        "import sys; from malgwi.text.subword import transcribe_line;"
        "transcribe_line('TV 켜', morphemes=False); transcribe_line('on');"
        "print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "kiwipiepy"} & set(modules)


def test_hangul_with_english_model_suggests_korean_model():
    with pytest.raises(PronunciationError, match=r'"거실".*-m ko'):
        Pronouncer("en").pronounce_all(["on", "거실"])
