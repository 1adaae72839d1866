from itertools import groupby

import numpy as np
import pytest
from speech import DIGITS, RATE, concatenate_digits

import malgwi
from malgwi.confidence.features.gop import map_pdfs_to_states
from malgwi.confidence.features.schema import ConfidenceFeatures
from malgwi.decoder import state_alignment
from malgwi.numerics.ragged import row_splits_to_row_ids
from malgwi.recognition import online_decoder
from malgwi.text.pos_tags import estimate_korean_tags, is_content_tag

ORDER_GRAMMAR = f"""#JSGF V1.0; grammar order;
public <order> = (one | won) (two {{kind=a}} | too {{kind=b}} | six {{kind=c}}) ({" | ".join(DIGITS)}) {{count}};"""


@pytest.fixture(scope="module")
def sentence(corpora):
    return next(
        recording for recording in malgwi.read_data([corpora / "an4/test.tsv"]) if len(recording.text.split()) > 4
    ).read()


@pytest.fixture(scope="module")
def decoded(an4_model, sentence):
    decoder = malgwi.Recognizer(an4_model).engine.decoder
    return decoder, decoder.decode(an4_model.front_end.compute_features(sentence), an4_model.acoustic.emissions)


@pytest.mark.parametrize("capacity", [1, 64])
def test_state_alignment_matches_decoder_scores_and_pronunciations(decoded, an4_model, monkeypatch, capacity):
    monkeypatch.setattr(state_alignment, "INITIAL_STATE_CAPACITY", capacity)
    (decoder, utterance), acoustic = decoded, an4_model.acoustic
    path = utterance.lattice.find_mbr_path()
    pdf, age = state_alignment.StateAligner(decoder.search).align_path(utterance.lattice, path, utterance.scores)
    self_loop_probs, is_exit = acoustic.self_loop_probs[pdf], np.append(age[1:] == 0, True)
    frame_scores = utterance.scores[np.arange(len(pdf)), pdf] + np.log(
        np.where(is_exit, 1 - self_loop_probs, self_loop_probs)
    )
    units = row_splits_to_row_ids(acoustic.units.first_state)[
        map_pdfs_to_states(acoustic.tree, acoustic.units.state_count)[pdf]
    ]
    words = utterance.lattice.get_word_spans(path)
    assert len(words) > 2
    for word in words:
        assert frame_scores[word.start : word.end].sum() == pytest.approx(word.acoustic_score, rel=1e-4)
        phones = tuple(acoustic.units.names[unit] for unit, _ in groupby(units[word.start : word.end]))
        assert phones in [
            pronunciation.phones
            for pronunciation in an4_model.pronouncer.pronounce_all([decoder.word_graph.words[word.label]])[0]
        ]


def test_margin_is_the_score_gap_to_the_best_competitor(corpora, an4_model):
    decoder = malgwi.Recognizer(an4_model, DIGITS, nbest=10).engine.decoder
    audio = malgwi.read_data([corpora / "fsdd/test.tsv"])[0].read()
    lattice = decoder.decode(an4_model.front_end.compute_features(audio), an4_model.acoustic.emissions).lattice
    paths = list(lattice.iterate_nbest())
    word = lattice.get_word_spans(paths[0])[0]
    assert 0 < lattice.compute_word_stats(word, 1e3).margin <= paths[1].relative_cost + 1e-4
    assert lattice.compute_word_stats(word, 1e-3).margin == pytest.approx(1e-3)


def test_features_are_equal_without_cached_scores(an4_model, sentence, monkeypatch):
    recognizer = malgwi.Recognizer(an4_model, clues=True)
    expected = recognizer.recognize(sentence)
    monkeypatch.setattr(online_decoder, "MAX_CACHED_SCORES", 1000)
    assert recognizer.recognize(sentence).case.word_features == pytest.approx(expected.case.word_features, abs=1e-3)


def test_paper_features_match_the_word_fields(an4_model, sentence):
    result = malgwi.Recognizer(an4_model, clues=True).recognize(sentence)
    search = an4_model.search
    for word, features in zip(result.words, map(ConfidenceFeatures._make, result.case.word_features), strict=True):
        frame_count = round(100 * (word.end - word.start))
        total = word.acoustic + search.language_weight * (word.language - search.word_penalty)
        expected = word.acoustic / frame_count, word.language, total / frame_count, np.log(frame_count)
        assert (
            features.acoustic_score,
            features.lm_log_prob,
            features.total_score,
            features.log_frame_count,
        ) == pytest.approx(expected, abs=0.01)


def test_only_the_ambiguous_slot_has_low_confidence_and_non_slot_words_do_not_count(corpora, an4_model):
    samples = concatenate_digits(corpora, 0.3, "one", 0.1, "two", 0.1, "five", 0.3)
    result = malgwi.Recognizer(an4_model, malgwi.parse_grammar(ORDER_GRAMMAR), nbest=8, clues=True).recognize(
        samples, RATE
    )
    assert result.alternatives[0].slots["count"] == "five"
    assert [list(span.key_word_indices) for span in result.case.spans] == [[1, 2], [1], [2]]
    assert result.case.spans[0].features.posterior_logit == pytest.approx(0, abs=0.1)  # posterior 1/2, not 1/4
    assert result.confidence <= result.slot_confidences["kind"] <= 0.5
    assert result.slot_confidences["count"] > result.slot_confidences["kind"]
    parse_confidences = {str(alternative.values): alternative.confidence for alternative in result.alternatives}
    assert sum(parse_confidences.values()) <= 1


def test_kiwi_tags_the_tokens_and_nouns_are_the_content_words():
    tags = estimate_korean_tags(["서울에서 통장을 만들었어요"])
    assert [token for token, tag in tags.items() if is_content_tag(tag)] == ["서울", "통장"]
    assert tags["‿을"] == "JKO"
