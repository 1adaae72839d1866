import unicodedata

import numba
import numpy as np
import pytest

from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.pdf_sets import PdfSetLookup
from malgwi.acoustic.tree import POSITION_COUNT, DecisionTree
from malgwi.core.errors import GrammarError, PronunciationError
from malgwi.decoder.beam_search import BeamSearch, KeywordDecoderState, SearchSettings
from malgwi.decoder.linear_viterbi import ViterbiBuffers, align_free_start, build_linear_hmm
from malgwi.kws.keyword_graph import FILLER, FILLER_SELF_LOOP_PROB, compile_keywords, pronounce_keywords, read_keywords
from malgwi.text.pronouncer import Pronouncer


def make_monophone_model(pronouncer, state_count=1):
    units = Units.from_state_counts(dict.fromkeys(pronouncer.phones, state_count), silence_state_count=1)
    return AcousticModel(
        units, DecisionTree.create_untied(units.state_count), None, np.linspace(0.3, 0.8, units.state_count, dtype="f4")
    )


def get_phone_strings(keyword, pronouncer):
    units = make_monophone_model(pronouncer).units
    return {
        " | ".join(" ".join(units.names[phone // POSITION_COUNT] for phone in word) for word in pronunciation)
        for pronunciation in pronounce_keywords([keyword], units, pronouncer)[0]
    }


def test_keyword_file_is_normalized_and_deduplicated(tmp_path):
    text = "\ufeff# wake words\r\n\r\n  Smart  Mirror \r\n자비스\r\nsmart mirror!\r\n"
    (tmp_path / "k.txt").write_bytes(unicodedata.normalize("NFD", text).encode())
    assert read_keywords(tmp_path / "k.txt") == ("Smart Mirror", "자비스")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no phrases"),
        ("#JSGF V1.0;\ngrammar g;\npublic <a> = yes;", "is a grammar"),
        ("call <GARBAGE>", "cannot contain"),
        ("word " * 101, "over 100 phones"),
    ],
)
def test_invalid_keyword_file_reports_cause(tmp_path, text, cause):
    (tmp_path / "k.txt").write_text(text)
    with pytest.raises(GrammarError, match=cause):
        read_keywords(tmp_path / "k.txt")


def test_korean_phones_change_across_words_and_before_particle():
    korean = Pronouncer("ko")
    assert {"b a pf | m eo g eo", "b a mf | m eo g eo"} <= get_phone_strings("밥 먹어", korean)
    assert get_phone_strings("서울", korean) == {"s eo u lf", "s eo u r"}


def test_english_keyword_has_tense_variant_after_first_vowel():
    english = Pronouncer("en", {"visit": [("V", "IH", "Z", "IH", "T")], "vizeet": [("V", "IH", "Z", "IY", "T")]})
    assert get_phone_strings("visit", english) == {"V IH Z IH T", "V IH Z IY T"}
    assert get_phone_strings("ship", english) == {"SH IH P"}
    assert [
        len(pronunciations)
        for pronunciations in pronounce_keywords(["visit", "vizeet"], make_monophone_model(english).units, english)
    ] == [1, 1]


def test_long_english_keyword_has_nonrhotic_variant():
    english = Pronouncer("en", {})
    assert get_phone_strings("red quarter", english) >= {"R EH D | K W AO R T ER", "R EH D | K W AO T AH"}
    assert get_phone_strings("star carry", english) >= {"S T AA | K AE R IY"}
    assert get_phone_strings("start", english) == {"S T AA R T"}


def test_enrolled_phrase_adds_lexicon_pronunciation_when_available():
    english = Pronouncer("en", {"hey you": [("EY", "UW")], "안녕 친구": [("AA", "N")]})
    assert get_phone_strings("Hey, you", english) == {"EY UW", "HH EY | Y UW"}
    assert get_phone_strings("안녕 친구", english) == {"AA N"}
    with pytest.raises(PronunciationError, match="친구"):
        get_phone_strings("친구", english)


def test_unknown_context_gives_pdfs_of_all_contexts(an4_model):
    tree, units = an4_model.acoustic.tree, an4_model.acoustic.units
    pdf_lookup, right, sizes = PdfSetLookup(tree), units.index["N"], set()
    for state in range(units.state_count):
        contexts = np.array([(left, right, 1, state) for left in range(len(units.names))], np.int32)
        assert set(pdf_lookup.find_pdfs(state, (None, (right,), (1,)))) == set(tree.look_up_pdfs(contexts).tolist())
        sizes.add(len(set(tree.look_up_pdfs(contexts).tolist())))
    assert max(sizes) > 1


def test_search_matches_viterbi_score_of_each_keyword_hmm_at_every_frame():
    english = Pronouncer("en")
    keywords = compile_keywords(["to", "two", "two do", "tool", "do"], make_monophone_model(english, 2), english)
    scores = np.random.default_rng(0).normal(0, 2, (700, len(keywords.self_loop_probs))).astype(np.float32)
    scores[:, FILLER] = -np.log(FILLER_SELF_LOOP_PROB)
    decoder = KeywordDecoderState(
        BeamSearch(keywords.graph, keywords.self_loop_probs, SearchSettings(1.0, 1e6, np.inf, 10**6))
    )
    decoder.find_word_ends(scores[:77], np.empty(77))
    word_ends = decoder.find_word_ends(scores[77:], np.empty(623))
    actual = {(label, 77 + end_frame): score for label, end_frame, score in zip(*word_ends, strict=True)}

    align_hmm, (first_state, column, phone_index, _) = numba.njit(lambda *args: align_free_start(*args)), keywords.hmms
    for label in range(len(first_state) - 1):
        states = slice(first_state[label], first_state[label + 1])
        hmm = build_linear_hmm(column[states], keywords.self_loop_probs[column[states]])
        hmm["optional"] = phone_index[states] < 0
        for end in range(78, 701, 31):
            expected = align_hmm(hmm, scores[:end], np.inf, ViterbiBuffers.from_shape(end, len(hmm)))[0]
            assert actual[label, end] == pytest.approx(expected, abs=1e-3)
