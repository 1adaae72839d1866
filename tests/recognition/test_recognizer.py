from itertools import groupby, pairwise

import pytest
from speech import DIGITS, RATE, concatenate_digits, get_digit_path, get_top_hypothesis_text

import malgwi
from malgwi.core.errors import AudioError, UsageError

SENTENCE_FILE = "an4/audio/fcaw/an407-fcaw-b.opus"  # erase c q q f seven


def make_recognizer(model, rules, **options):
    """A recognizer for the JSGF `rules` that accepts every hypothesis."""
    grammar = malgwi.parse_grammar(f"#JSGF V1.0;\ngrammar test;\n{rules}")
    return malgwi.Recognizer(model, grammar=grammar, accept=0, **options)


def test_slots_hold_words_and_values_hold_tag_values(corpora, digits_model):
    rules = "public <other> = zero; public <dial> = one (two{key=b} | three{key=c}) <number:1-9>{count};"
    result = make_recognizer(digits_model, rules).recognize(
        concatenate_digits(corpora, 0.3, "one", 0.1, "three", 0.1, "six", 0.3), RATE
    )
    assert (result.text, result.intent) == ("one three six", "dial")
    assert (result.slots, result.values) == ({"key": "three", "count": "six"}, {"key": "c", "count": 6})


def test_a_slot_that_repeats_is_a_list(corpora, digits_model):
    recognizer = make_recognizer(digits_model, f"public <pin> = (({' | '.join(DIGITS)}){{digit}})+;")
    result = recognizer.recognize(concatenate_digits(corpora, 0.3, "four", 0.2, "four", 0.2, "nine", 0.3), RATE)
    assert result.slots == {"digit": ["four", "four", "nine"]}


def test_repetition_stays_inside_its_alternative(corpora, digits_model):
    recognizer = make_recognizer(digits_model, "public <a> = (one+ | two);", nbest=50)
    result = recognizer.recognize(concatenate_digits(corpora, 0.3, "one", 0.1, "two", 0.3), RATE)
    assert result.alternatives
    assert all(
        alternative.text == "two" or set(alternative.text.split()) == {"one"} for alternative in result.alternatives
    )


def test_garbage_matches_free_speech_and_reports_its_times(corpora, digits_model):
    recognizer = make_recognizer(digits_model, "public <call> = one <GARBAGE>{name} six;")
    script = (0.3, "one", 0.2, "eight", 0.3, "three", 0.2, "six", 0.3)
    one, garbage, six = recognizer.recognize(concatenate_digits(corpora, *script), RATE).words
    assert (one.word, garbage.word, six.word) == ("one", "<GARBAGE>", "six")
    expected = [len(concatenate_digits(corpora, *script[:count])) / RATE for count in (3, 6)]
    assert [garbage.start, garbage.end] == pytest.approx(expected, abs=0.25)


def test_result_text_keeps_the_grammar_orthography(corpora, an4_model):
    recognizer = malgwi.Recognizer(an4_model, grammar=["Erase CQQF 7", "PM2.5", "Wi-Fi", "TV", "call Zbignieva"])
    assert get_top_hypothesis_text(recognizer.recognize(corpora / SENTENCE_FILE)) == "Erase CQQF 7"


def test_lexicon_supplies_a_pronunciation(corpora, an4_model, tmp_path):
    (tmp_path / "lexicon.txt").write_text("жук Y EH S\n", encoding="utf-8")
    recognizer = malgwi.Recognizer(an4_model, grammar=["жук", "no", "go"], lexicon=tmp_path / "lexicon.txt")
    assert get_top_hypothesis_text(recognizer.recognize(corpora / "an4/audio/fash/an251-fash-b.opus")) == "жук"


def test_short_command_is_not_pruned_among_thousands_of_names(corpora, an4_model):
    syllables = [onset + vowel for onset in "bdgklmnrst" for vowel in "aeiou"]
    names = " | ".join(f"{first}{second}n" for first in syllables for second in syllables)
    recognizer = make_recognizer(an4_model, f"public <answer> = yes | no; public <call> = call ({names}){{name}};")
    assert recognizer.recognize(corpora / "an4/audio/fash/an251-fash-b.opus").text == "yes"


def test_coffee_orders_stay_inside_their_grammar(corpora, an4_model):
    recognizer = malgwi.Recognizer(an4_model, grammar=corpora / "coffee/orders.jsgf")
    for result in recognizer.recognize_all(malgwi.read_data([corpora / "coffee/test.tsv"])[:3], jobs=1):
        assert {(alternative.intent, "coffeeDrink" in alternative.slots) for alternative in result.alternatives} == {
            ("order", True)
        }


def test_a_korean_particle_is_printed_and_timed_with_its_word(corpora, korean_model):
    rules = "public <greet> = <how>{how}하세요 | 3번 TV; <how> = 안녕 | 건강;"
    result = make_recognizer(korean_model, rules).recognize(corpora / "pansori/audio/p02/0000.opus")
    assert (result.text, result.slots) == ("안녕하세요", {"how": "안녕"})
    assert [word.word for word in result.words] == ["안녕하세요"]


def test_korean_ngram_tokens_are_joined_into_words(corpora, korean_model):
    text = "저희가 어떤 주제로 여러분께 이야기를 해드릴까 굉장히 고민을 하다가"
    recognizer = malgwi.Recognizer(korean_model, lm=50 * [text, "안녕하세요", "어떤 고민을 해드릴까"])
    result = recognizer.recognize(corpora / "pansori/audio/p02/0001.opus")
    assert get_top_hypothesis_text(result).endswith(" 고민을 하다가")
    assert [word.word for word in result.words] == get_top_hypothesis_text(result).split()


def test_phones_match_pronunciations_and_lie_within_their_words(corpora, an4_model):
    result = malgwi.Recognizer(an4_model, grammar=["erase c q q f seven"], phones=True).recognize(
        corpora / SENTENCE_FILE
    )
    phones_by_word = groupby(
        result.phones, lambda phone: next(word for word in result.words if word.end > (phone.start + phone.end) / 2)
    )
    pronunciations = [" ".join(phone.phone for phone in phones) for _, phones in phones_by_word]
    assert pronunciations[1:] == ["S IY", "K Y UW", "K Y UW", "EH F", "S EH V AH N"]


def test_alternatives_are_distinct_and_sorted_by_confidence(corpora, an4_model):
    recognizer = malgwi.Recognizer(an4_model, nbest=50)
    results = list(recognizer.recognize_all(malgwi.read_data([corpora / "an4/test.tsv"])[:10], jobs=1))
    assert max(len(result.alternatives) for result in results) > 3
    for result in results:
        assert len({alternative.text for alternative in result.alternatives}) == len(result.alternatives)
        assert all(previous.confidence >= current.confidence for previous, current in pairwise(result.alternatives))


def test_confirmed_transcription_keeps_its_text(corpora, an4_model):
    result = malgwi.Recognizer(an4_model, accept=1, reject=0).recognize(corpora / "pansori/audio/p02/0001.opus")
    assert (result.decision, result.text) == ("confirm", result.alternatives[0].text)


def test_unreadable_file_yields_an_error_at_its_batch_index(corpora, digits_model, tmp_path):
    paths = [get_digit_path(corpora, "one"), tmp_path / "lost.wav", get_digit_path(corpora, "two")]
    one, missing, two = malgwi.Recognizer(digits_model).recognize_all(paths, jobs=1)
    assert (get_top_hypothesis_text(one), isinstance(missing, AudioError), get_top_hypothesis_text(two)) == (
        "one",
        True,
        "two",
    )


def test_results_are_independent_of_thread_count(corpora, an4_model):
    recognizer, recordings = malgwi.Recognizer(an4_model), malgwi.read_data([corpora / "an4/test.tsv"])[8:18]
    assert list(recognizer.recognize_all(recordings, jobs=3)) == list(recognizer.recognize_all(recordings, jobs=1))


@pytest.mark.parametrize(
    "options", [{"nbest": 0}, {"nbest": 51}, {"grammar": ["one"], "lm": ["one"]}, {"lexicon": "lexicon.txt"}]
)
def test_invalid_or_conflicting_options_raise(digits_model, options):
    with pytest.raises(UsageError):
        malgwi.Recognizer(digits_model, **options)


def test_larger_nbest_adds_alternatives_with_the_same_confidence(corpora, digits_model):
    default_result, long_result = (
        malgwi.Recognizer(digits_model, nbest=nbest).recognize(concatenate_digits(corpora, "nine"), RATE)
        for nbest in (3, 10)
    )
    assert len(long_result.alternatives) > max(2, len(default_result.alternatives))
    assert long_result.confidence == pytest.approx(default_result.confidence, abs=0.01)


def test_grammar_with_empty_sentence_gives_a_nonempty_hypothesis(corpora, digits_model):
    result = make_recognizer(digits_model, "public <a> = one*;").recognize(
        concatenate_digits(corpora, 0.3, "six", 0.3), RATE
    )
    assert set(get_top_hypothesis_text(result).split()) == {"one"}


def test_model_and_manifest_can_be_given_by_name(corpora, tmp_path):
    recordings = malgwi.read_data([corpora / "fsdd/test.tsv"])[:2]
    (manifest := tmp_path / "takes.tsv").write_text(
        "path\n" + "".join(f"{recording.audio}\n" for recording in recordings)
    )
    recognizer = malgwi.Recognizer("en", ["zero", "one"])
    assert list(recognizer.recognize_all(str(manifest), jobs=1)) == [
        recognizer.recognize(recording.audio) for recording in recordings
    ]
