"""Dialog tests with real spoken answers from unseen speakers."""

from dataclasses import replace

import numpy as np
import pytest
from dialogs import simulate_utterance

import malgwi
from malgwi.audio.io import read_audio
from malgwi.grammar import parse_grammar

RATE = 16_000
RECORDING_IDS = {"yes": "mmxg/an442-mmxg-b", "no": "mmxg/an443-mmxg-b", "stop": "mjgm/an440-mjgm-b"}


@pytest.fixture(scope="module")
def spelled_names(corpora):
    """Recordings in which the test speakers spell their first and last names, keyed by name."""
    recordings = malgwi.read_data([corpora / "an4/test.tsv"])
    return {
        recording.text.replace(" ", "").title(): recording
        for recording in recordings
        if "cen1" in recording.path or "cen2" in recording.path
    }


@pytest.fixture(scope="module")
def name_recognizer(an4_model, spelled_names):
    grammar = f"public <call> = call ({' | '.join(spelled_names)} | Nobody) {{name}}; public <stop> = stop | go | help;"
    return malgwi.Recognizer(an4_model, parse_grammar(grammar), accept=0.8, reject=0.4)


@pytest.fixture
def confirming_dialog(name_recognizer):
    dialog = malgwi.Dialog(name_recognizer)
    assert simulate_utterance(dialog, {"call Nobody": 0.7}, uncertain_words="Nobody").kind == "confirm"
    return dialog


@pytest.fixture(scope="module")
def build_audio(corpora):
    def concatenate_parts(*parts):
        """Each part is a word, or a pause in seconds."""
        waveforms = [
            read_audio(corpora / f"an4/audio/{RECORDING_IDS[part]}.opus").samples
            if part in RECORDING_IDS
            else np.zeros(part * RATE)
            for part in parts
        ]
        return np.float32(np.concatenate(waveforms))

    return concatenate_parts


def test_yes_accepts_and_no_does_not(confirming_dialog, build_audio):
    assert confirming_dialog.hear(build_audio("yes"), RATE).result.slots == {"name": "Nobody"}
    simulate_utterance(confirming_dialog, {"call Nobody": 0.7}, uncertain_words="Nobody")
    assert confirming_dialog.hear(build_audio("no"), RATE).kind == "spell"


def test_spelled_letters_identify_the_name(name_recognizer, spelled_names):
    candidates_by_name = {}
    for name, recording in list(spelled_names.items())[::2]:
        dialog = malgwi.Dialog(name_recognizer)
        simulate_utterance(dialog, {"call Nobody": 0.7}, uncertain_words="Nobody")
        simulate_utterance(dialog, {"no": 0.9})
        turn = dialog.hear(recording.read())
        candidates_by_name[name] = (turn.result.slots["name"],) if turn.result else turn.options
    assert all(candidates in [(name,), ()] for name, candidates in candidates_by_name.items())
    assert sum(map(bool, candidates_by_name.values())) >= 8


def test_a_transcription_is_confirmed_as_a_whole(an4_model, corpora, build_audio):
    dialog = malgwi.Dialog(malgwi.Recognizer(an4_model, nbest=1, accept=0.8, reject=0.4))
    result = dialog.recognizer.recognize(corpora / "an4/audio/fcaw/cen2-fcaw-b.opus")
    uncertain_result = replace(
        result, decision="confirm", alternatives=(replace(result.alternatives[0], confidence=0.7),)
    )
    assert dialog.respond(uncertain_result).options == ("c i n d y",)
    assert dialog.hear(build_audio("yes"), RATE).result.text == "c i n d y"


@pytest.mark.parametrize("chunk_size", [1_000, 10**6])
def test_stream_switches_recognizer_between_turns(confirming_dialog, build_audio, chunk_size):
    samples, stream = build_audio(1, "yes", 2, "stop", 2), confirming_dialog.stream(RATE)
    turns = [
        turn
        for start in range(0, len(samples), chunk_size)
        for turn in stream.feed(samples[start : start + chunk_size])
    ]
    assert [turn.result.text if turn.result else turn.options[0] for turn in turns] == ["call Nobody", "stop"]


@pytest.mark.parametrize("chunk_size", [1_000, 10**6])
def test_yes_after_timeout_accepts_nothing(confirming_dialog, build_audio, chunk_size):
    samples, stream = build_audio(3, "yes", 1), confirming_dialog.stream(RATE, wait=2)
    turns = [
        turn
        for start in range(0, len(samples), chunk_size)
        for turn in stream.feed(samples[start : start + chunk_size])
    ]
    assert turns[0].kind == "no_answer"
    assert not any(turn.result for turn in turns + stream.finish())


def test_open_question_times_out_at_end_of_audio(confirming_dialog):
    assert [turn.kind for turn in confirming_dialog.stream(RATE).finish()] == ["no_answer"]
