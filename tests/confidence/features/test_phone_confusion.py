from dataclasses import replace

import numpy as np
import pytest
from speech import DIGITS

import malgwi
from malgwi.confidence.features.schema import ConfidenceFeatures
from malgwi.confidence.model import load_baseline
from malgwi.text.english.dictionary import look_up_word
from malgwi.text.english.packed import PHONE_BITS, pack_pronunciations
from malgwi.text.phones import ENGLISH_PHONES

CONFUSABLE_DIGITS = ["hero", "fun", "coo", "free", "more", "hive", "fix", "mine"]
CONFUSABLE_COMMANDS = ["less", "note", "cup", "town", "lift", "light", "step", "goat"]


@pytest.fixture(scope="module")
def en():
    return malgwi.load("en")


@pytest.fixture(scope="module")
def digits(corpora):
    return malgwi.read_data([corpora / "fsdd/test.tsv"])[::3]


@pytest.fixture(scope="module")
def commands(corpora):
    return malgwi.read_data([corpora / "commands/dev.tsv"])[::10]


def compute_accept_rate(model, grammar, recordings):
    results = malgwi.Recognizer(model, grammar).recognize_all(recordings, jobs=1)
    return np.mean([result.decision == "accept" for result in results])


def test_packed_pronunciations_match_the_dictionary():
    def pack_phones(phones):
        return sum(
            (ENGLISH_PHONES.index(phone) + 1) << PHONE_BITS * position for position, phone in enumerate(phones[::-1])
        )

    dictionary = set(pack_pronunciations().tolist())
    assert all(
        pack_phones(phones) in dictionary
        for word in ("a", "teeth", "either", "zywicki")
        for phones in look_up_word(word)
    )
    assert pack_phones(("NG", "IY", "TH")) not in dictionary


@pytest.mark.parametrize(("reference", "grammar_text"), [("nine", "mine"), ("zero", "hero"), ("seven", "heaven")])
def test_phone_edit_llr_matches_decoder_score_gap_to_reference(en, corpora, reference, grammar_text):
    pair_decoder = malgwi.Recognizer(en, [reference, grammar_text], nbest=9, skip_words=[]).engine.decoder
    single_recognizer = malgwi.Recognizer(en, [grammar_text], clues=True, skip_words=[])
    differences = []
    for recording in [
        candidate for candidate in malgwi.read_data([corpora / "fsdd/test.tsv"]) if candidate.text == reference
    ][::2]:
        best, second = list(
            pair_decoder.decode(
                en.front_end.compute_features(recording.read()), en.acoustic.emissions
            ).lattice.iterate_nbest()
        )[:2]
        if pair_decoder.word_graph.words[best.words[0]] == reference:
            differences.append(
                second.relative_cost
                - ConfidenceFeatures(
                    *single_recognizer.recognize(recording.read()).case.word_features[0]
                ).phone_edit_llr
            )
    assert len(differences) > 7
    assert np.median(differences) == pytest.approx(0, abs=1)  # only three phones are realigned


@pytest.mark.parametrize("fitted", [True, False])
def test_gmm_seldom_accepts_a_word_one_phone_from_a_command(an4_model, commands, digits, fitted):
    model = an4_model if fitted else replace(an4_model, confidence_model=load_baseline("phones"))
    assert compute_accept_rate(model, CONFUSABLE_COMMANDS, commands) <= 0.08
    # telephone bandwidth removes most of the contrast between "six" and "fix"
    assert compute_accept_rate(model, CONFUSABLE_DIGITS, digits) <= 0.1


def test_en_accepts_commands_but_not_words_one_phone_from_them(en, commands, digits):
    assert compute_accept_rate(en, sorted({recording.text for recording in commands}), commands) > 0.85
    assert compute_accept_rate(en, CONFUSABLE_COMMANDS, commands) == 0
    assert compute_accept_rate(en, CONFUSABLE_DIGITS, digits) <= 0.05


def test_korean_phrase_one_phone_from_a_command_is_not_accepted(korean_model, corpora):
    greeting = malgwi.read_data([corpora / "pansori/dev.tsv"])[:1]
    assert greeting[0].text == "반갑습니다"
    assert [
        compute_accept_rate(korean_model, [grammar_text], greeting) for grammar_text in ("맞습니다", "반깁습니다")
    ] == [0, 0]


def test_unspoken_word_prevents_acceptance_despite_correct_slots(en, corpora):
    order = malgwi.read_data([corpora / "coffee/test.tsv"])[0]
    reference = malgwi.Recognizer(en, corpora / "coffee/orders.jsgf").recognize(order.read()).text.split()
    for extra_word, expected_rate in (("", 1), ("also", 0), ("first", 0)):
        rule = f"public <order> = {' '.join(reference[:-1])} ({reference[-1]} | tea) {{drink}} {extra_word};"
        assert compute_accept_rate(en, malgwi.parse_grammar(rule), [order]) == expected_rate


def test_calibration_accepts_more_of_a_poorly_modeled_speaker(an4_model, corpora):
    recordings = [
        recording for recording in malgwi.read_data([corpora / "fsdd/train.tsv"]) if recording.speaker == "george"
    ]
    calibrated = malgwi.calibrate(an4_model, recordings[::5], grammar=DIGITS, jobs=1)
    before, after = (compute_accept_rate(model, DIGITS, recordings[2::10]) for model in (an4_model, calibrated))
    assert after > before
