"""Dialog policy tests on synthetic results. Each text is a sentence of the dialog's current grammar."""

import json
from itertools import product

import pytest
from dialogs import simulate_utterance
from hypothesis import given
from hypothesis import strategies as st

import malgwi
from malgwi.core.errors import UsageError
from malgwi.grammar import parse_grammar

NAMES = ["".join(parts) for parts in product(("Ann", "Bell", "Cart", "Dunn", "Ed"), ("a", "er", "son", "ton"))]
HOME_GRAMMAR = f"""
public <lights> = turn (on | off) {{power}} the <room> {{room}} light;
public <timer> = wait <number:1-60> {{minutes}} minutes;
public <floor> = floor <ordinal:1-9> {{floor}};
public <call> = call ({" | ".join(NAMES)}) {{contactName}};
public <play> = play <GARBAGE> {{title}};
public <quiet> = be quiet [please];
<room> = kitchen | hall | garage | (lounge | living room) {{=living_room}};
"""
KOREAN_NAMES = ["".join(parts) for parts in product("김이박최", ("철수", "영희", "민정", "지훈", "수아"))]
KOREAN_HOME_GRAMMAR = f"""
public <clean> = <room>{{room}}을/를 청소해 줘;
public <call> = ({" | ".join(KOREAN_NAMES)}){{name}}에게 전화해 줘;
public <volume> = 소리 <number:1-20>{{level}}(으)로 해 줘;
<room> = 거실 | 로비 | 안방;
"""


def make_recognizer(model, grammar=None):
    return malgwi.Recognizer(model, grammar and parse_grammar(grammar), accept=0.8, reject=0.4)


@pytest.fixture(scope="module")
def home_recognizer(an4_model):
    return make_recognizer(an4_model, HOME_GRAMMAR)


@pytest.fixture(scope="module")
def korean_recognizer(korean_model):
    return make_recognizer(korean_model, KOREAN_HOME_GRAMMAR)


@pytest.fixture
def dialog(home_recognizer):
    return malgwi.Dialog(home_recognizer)


@pytest.fixture
def korean_dialog(korean_recognizer):
    return malgwi.Dialog(korean_recognizer)


def test_confident_command_is_done_on_first_turn(dialog):
    turn = simulate_utterance(dialog, {"wait ten minutes": 0.9})
    assert (turn.state, turn.prompt, turn.result.values, dialog.is_asking) == ("done", None, {"minutes": 10}, False)


def test_always_confirm_intent_is_read_back_until_a_confident_yes(home_recognizer):
    dialog = malgwi.Dialog(home_recognizer, always_confirm=["timer"])
    assert simulate_utterance(dialog, {"be quiet": 0.9}).state == "done"
    for answer in ({"wait ten minutes": 0.99}, {"wait ten minutes": 0.99}, {"yes": 0.6}):
        assert simulate_utterance(dialog, answer).options == ("wait ten minutes",)
    assert simulate_utterance(dialog, {"yes": 0.9}).result.values == {"minutes": 10}


def test_always_confirm_intent_is_read_back_after_choice_or_correction(home_recognizer):
    dialog = malgwi.Dialog(home_recognizer, always_confirm="timer", most_turns=3)
    assert simulate_utterance(dialog, {"wait ten minutes": 0.5, "wait two minutes": 0.45}).kind == "choose"
    assert simulate_utterance(dialog, {"second": 0.99}).options == ("wait two minutes",)
    assert simulate_utterance(dialog, {"no wait twelve minutes": 0.99}).options == ("wait twelve minutes",)
    assert simulate_utterance(dialog, {"yes": 0.9}).result.values == {"minutes": 12}


def test_invalid_recognizer_or_always_confirm_raises_usage_error(home_recognizer, digits_model):
    with pytest.raises(UsageError, match="lights, timer"):
        malgwi.Dialog(home_recognizer, always_confirm=["room"])
    with pytest.raises(UsageError, match="must know"):
        malgwi.Dialog(make_recognizer(digits_model, "public <pay> = one two;"), always_confirm=["pay"])
    with pytest.raises(UsageError, match="takes a Recognizer"):
        malgwi.Dialog(digits_model)


def test_yes_accepts_uncertain_command_and_resets_the_dialog(dialog, home_recognizer):
    turn = simulate_utterance(dialog, {"turn on the hall light": 0.6})
    assert turn.to_json() == {
        **{"state": "ask", "prompt": 'Did you say "turn on the hall light"?', "kind": "confirm"},
        **{"options": ["turn on the hall light"], "slot": None, "result": None},
    }
    result = json.loads(json.dumps(simulate_utterance(dialog, {"yes": 0.6, "yeah": 0.3}).to_json()))["result"]
    assert (result["decision"], result["intent"], result["slots"]) == (
        "accept",
        "lights",
        {"power": "on", "room": "hall"},
    )
    assert result["confidence"] == pytest.approx(1 - 0.4 * 0.1)
    assert [word["word"] for word in result["words"]] == ["turn", "on", "the", "hall", "light"]
    assert dialog.recognizer is home_recognizer


def test_low_confidence_yes_does_not_accept(dialog):
    simulate_utterance(dialog, {"call Anna": 0.78})
    assert simulate_utterance(dialog, {"yes": 0.3, "no": 0.2}).options == ("call Anna",)


def test_only_the_uncertain_slot_is_confirmed_and_can_be_corrected(dialog):
    assert (
        simulate_utterance(dialog, {"turn off the hall light": 0.6}, uncertain_words="hall").prompt
        == 'Was that "hall"?'
    )
    result = simulate_utterance(dialog, {"no living room please": 0.95}).result
    assert (result.text, result.values) == ("turn off the living room light", {"power": "off", "room": "living_room"})


def test_rejected_value_is_excluded_in_other_wordings_and_commands(home_recognizer):
    dialog = malgwi.Dialog(home_recognizer, most_turns=4)
    simulate_utterance(dialog, {"turn off the lounge light": 0.6}, uncertain_words="lounge")
    assert simulate_utterance(dialog, {"no": 0.9}).prompt == "Please say just the room."
    turn = simulate_utterance(dialog, {"living room": 0.9, "turn on the lounge light": 0.09})
    assert (turn.state, turn.options) == ("ask", ())


@pytest.mark.parametrize("answer", ["turn on the hall light", "no turn on the hall light"])
def test_correcting_another_slot_does_not_exclude_the_confirmed_value(dialog, answer):
    simulate_utterance(dialog, {"turn off the hall light": 0.6}, uncertain_words="hall")
    assert simulate_utterance(dialog, {answer: 0.95}).result.values == {"power": "on", "room": "hall"}


def test_wordings_of_one_intent_merge_into_one_hypothesis(dialog):
    assert simulate_utterance(dialog, {"be quiet": 0.45, "be quiet please": 0.45}).options == ("be quiet",)
    simulate_utterance(dialog, {"no": 0.9})
    assert simulate_utterance(dialog, {"be quiet please": 0.7}).options == ()


def test_remaining_hypothesis_after_no_is_confirmed_before_acceptance(dialog):
    simulate_utterance(dialog, {"wait two minutes": 0.7, "floor second": 0.29})
    assert simulate_utterance(dialog, {"no": 0.95}).options == ("floor second",)


@pytest.mark.parametrize(("answer", "minutes"), [("the second one", 2), ("first", 12), ("two", 2), ("no ten", 10)])
def test_two_close_hypotheses_are_offered_together(dialog, answer, minutes):
    turn = simulate_utterance(dialog, {"wait twelve minutes": 0.55, "wait two minutes": 0.42})
    assert (turn.kind, turn.options, turn.slot) == ("choose", ("twelve", "two"), "minutes")
    assert simulate_utterance(dialog, {answer: 0.95}).result.values == {"minutes": minutes}


def test_ordinal_slot_value_does_not_select_an_option(dialog):
    assert (
        simulate_utterance(dialog, {"floor fifth": 0.5, "floor sixth": 0.48}).prompt
        == 'Did you say "fifth" or "sixth"?'
    )
    assert simulate_utterance(dialog, {"second": 0.99}).result.values == {"floor": 2}


def test_only_agreeing_utterances_accumulate_belief(dialog):
    assert simulate_utterance(dialog, {"call Anna": 0.3}).state == "ask"
    assert simulate_utterance(dialog, {"call Anna": 0.78}).result.confidence == pytest.approx(1 - (1 - 0.3 / 2) * 0.22)
    simulate_utterance(dialog, {"call Anna": 0.3})
    assert simulate_utterance(dialog, {"wait one minutes": 0.78}).state == "ask"


@pytest.mark.parametrize(
    ("reason", "kind", "word"),
    [("too_quiet", "speak_up", "louder"), ("too_noisy", "speak_up", "noisy"), ("clipped", "repeat", "too loud")],
)
def test_prompt_names_the_signal_fault(dialog, reason, kind, word):
    turn = simulate_utterance(dialog, {"call Anna": 0.05 if reason == "too_noisy" else 0.3}, reason)
    assert turn.kind == kind
    assert word in turn.prompt


@pytest.mark.parametrize("spelled", ["B E L L E R", "B E double L E R"])
def test_name_is_spelled_after_a_rejection(dialog, spelled):
    simulate_utterance(dialog, {"call Bella": 0.6}, uncertain_words="Bella")
    assert simulate_utterance(dialog, {"no": 0.9}).prompt == "Please spell the contact name."
    assert simulate_utterance(dialog, {spelled: 0.95}).result.text == "call Beller"


@pytest.mark.parametrize(("carrier", "kind"), [("", "spell"), ("call ", "repeat")])
def test_a_whole_phrase_is_spelled_only_if_it_is_a_name(an4_model, carrier, kind):
    dialog = malgwi.Dialog(malgwi.Recognizer(an4_model, [carrier + name for name in NAMES], accept=0.8, reject=0.4))
    assert [simulate_utterance(dialog, {f"{carrier}Anna": 0.03}).kind for _ in range(2)] == ["repeat", kind]
    assert (
        simulate_utterance(dialog, {"E D T O N" if kind == "spell" else "call Edton": 0.9}).result.text
        == f"{carrier}Edton"
    )


def test_numbers_are_not_spelled(dialog):
    simulate_utterance(dialog, {"wait nine minutes": 0.6}, uncertain_words="nine")
    assert simulate_utterance(dialog, {"no": 0.9}).kind == "repeat"


def test_garbage_slot_is_not_read_back(dialog):
    assert (
        simulate_utterance(dialog, {"play <GARBAGE>": 0.6}, uncertain_words="<GARBAGE>").prompt
        == 'Did you say "play …"?'
    )


def test_dialog_gives_up_on_turn_limit_cancel_and_timeout(dialog, home_recognizer):
    assert [simulate_utterance(dialog, {}).kind for _ in range(4)] == ["repeat"] * 2 + ["not_understood", "repeat"]
    assert simulate_utterance(dialog, {"never mind": 0.9}).kind == "cancelled"
    simulate_utterance(dialog, {"call Anna": 0.6})
    assert (dialog.lapse().state, dialog.recognizer) == ("gave_up", home_recognizer)
    assert simulate_utterance(malgwi.Dialog(home_recognizer, most_turns=1), {"call Anna": 0.6}).state == "gave_up"


COMMANDS = st.sampled_from(["call Anna", "call Bella", "wait two minutes", "turn on the hall light"])


@given(st.lists(st.tuples(COMMANDS, COMMANDS, st.floats(0, 1), st.floats(0, 1)), min_size=8, max_size=8))
def test_rejected_hypothesis_is_never_offered_again_or_accepted(home_recognizer, attempts):
    dialog, rejected = malgwi.Dialog(home_recognizer, most_turns=20), set()
    for first, second, total_confidence, fraction in attempts:
        turn = simulate_utterance(
            dialog,
            {first: total_confidence * max(fraction, 1 - fraction)}
            | {second: total_confidence * min(fraction, 1 - fraction)},
        )
        while turn.options:
            assert not any(
                rejected_text in option or option in rejected_text
                for option in turn.options
                for rejected_text in rejected
            )
            rejected.update(turn.options)
            turn = simulate_utterance(dialog, {"no": 0.9})
        if turn.state != "ask":
            assert not turn.result or not any(rejected_text in turn.result.text for rejected_text in rejected)
            return


def test_korean_particles_agree_in_prompts_and_in_a_corrected_command(korean_dialog):
    assert simulate_utterance(korean_dialog, {"거실을 청소해 줘": 0.6}).prompt == "'거실을 청소해 줘'라고 하셨나요?"
    korean_dialog.reset()
    assert (
        simulate_utterance(korean_dialog, {"로비를 청소해 줘": 0.6}, uncertain_words="로비를").prompt
        == "'로비'가 맞나요?"
    )
    korean_dialog.reset()
    assert (
        simulate_utterance(korean_dialog, {"거실을 청소해 줘": 0.6}, uncertain_words="거실을").prompt
        == "'거실'이 맞나요?"
    )
    assert simulate_utterance(korean_dialog, {"아니요 로비요": 0.95}).result.text == "로비를 청소해 줘"


@pytest.mark.parametrize("spelled", ["박 민 정", "비읍 아 기역 미음 이 니은 지읒 어 이응"])
def test_korean_names_are_spelled_by_syllables_or_jamo(korean_dialog, spelled):
    simulate_utterance(korean_dialog, {"김민정에게 전화해 줘": 0.6}, uncertain_words="김민정에게")
    assert simulate_utterance(korean_dialog, {"아니": 0.9}).prompt == "이름을 한 글자씩 또박또박 말씀해 주세요."
    assert simulate_utterance(korean_dialog, {spelled: 0.95}).result.slots == {"name": "박민정"}


def test_a_polite_ending_is_never_part_of_a_number(korean_dialog):
    simulate_utterance(korean_dialog, {"소리 오로 해 줘": 0.6}, uncertain_words="오로")
    assert simulate_utterance(korean_dialog, {"아니 십이요": 0.95}).result.text == "소리 십이로 해 줘"


def test_prompts_labels_and_answers_are_replaceable(korean_recognizer):
    prompts = {"confirm_slot": "{slot}은/는 「{guess}」(으)로 할까요? {}", "slot.room": "청소할 {곳}"}
    dialog = malgwi.Dialog(korean_recognizer, prompts=prompts, answers={"yes": ["좋아"]})
    assert (
        simulate_utterance(dialog, {"안방을 청소해 줘": 0.6}, uncertain_words="안방을").prompt
        == "청소할 {곳}은 「안방」으로 할까요? {}"
    )
    assert dialog.recognizer.grammar.tokens("네") is None
    assert simulate_utterance(dialog, {"좋아": 0.9}).result.slots == {"room": "안방"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "fr"}, "Choose from en, ko"),
        ({"prompts": {"again": "Again?"}}, "It has: confirm, "),
        ({"prompts": {"confirm": "{text}?"}}, "cannot fill {text}. It has {guess}"),
        ({"answers": {"maybe": ["maybe"]}}, "It has: yes, "),
        ({"most_turns": 0}, "at least 1 turn"),
    ],
)
def test_invalid_options_raise_at_construction(home_recognizer, options, message):
    with pytest.raises(UsageError, match=message):
        malgwi.Dialog(home_recognizer, **options)


def test_a_model_without_yes_and_no_confirms_by_repeating(digits_model):
    dialog = malgwi.Dialog(make_recognizer(digits_model))
    assert simulate_utterance(dialog, {"five": 0.7}).prompt == 'I think you said "five". Please say it once more.'
    assert simulate_utterance(dialog, {"nine": 0.45}).prompt == 'Did you say "nine" or "five"?'
    assert simulate_utterance(dialog, {"nine": 0.9}).result.text == "nine"


def test_a_command_that_is_also_a_reply_is_not_asked_about_with_yes_or_no(an4_model):
    dialog = malgwi.Dialog(malgwi.Recognizer(an4_model, ["Yes!", "No!", "cancel"], accept=0.8, reject=0.4))
    assert "once more" in simulate_utterance(dialog, {"No!": 0.6}).prompt
    assert simulate_utterance(dialog, {"No": 0.9}).result.text == "No!"


def test_dialogs_reuse_cached_answer_recognizers(home_recognizer):
    dialogs = [malgwi.Dialog(home_recognizer), malgwi.Dialog(home_recognizer)]
    for dialog, name in zip(dialogs, NAMES, strict=False):
        simulate_utterance(dialog, {f"call {name}": 0.6})
    assert dialogs[0].recognizer is dialogs[1].recognizer is not home_recognizer
