import numpy as np
import pytest
from pages import ROOT

import malgwi
from malgwi.audio.io import Audio, read_audio
from malgwi.nn.whisper import download
from malgwi.nn.whisper.vocabulary import ScoredWord
from malgwi.recognition import transcriber as transcriber_module
from malgwi.recognition.result import Alternative, Result, Word
from malgwi.recognition.result_completer import fill_wildcards
from malgwi.recognition.wildcards import join_filler, match_fillers, transcribe_wildcards

LIGHTS, RAIN = ROOT / "examples/lights.wav", ROOT / "examples/rain.wav"
GRAMMAR = "public <ask> = i wonder whether <GARBAGE> {question} tomorrow;"


def make_filler(text):
    return [ScoredWord(word, 0.5) for word in text.split()]


def make_result(grammar, text):
    parse = vars(grammar.interpret(grammar.tokens(text)))
    words = tuple(Word(word, index, index + 1, 1, 1, -10, 0) for index, word in enumerate(text.split()))
    return Result(
        *("accept", 0.9, None, text),
        **parse,
        words=words,
        alternatives=(Alternative(text, 0.9, **parse),),
        slot_confidences=dict.fromkeys(parse["slots"], 0.9),
    )


@pytest.mark.parametrize(
    ("command", "transcript", "expected"),
    [
        ("add <GARBAGE> to my list", "Add things to do to my list", ["things to do"]),
        ("tell <GARBAGE> that <GARBAGE>", "Tell Thatcher that that is fine", ["Thatcher", "that is fine"]),
        ("join wi-fi <GARBAGE>", "Join WiFi guest", ["guest"]),
        ("<GARBAGE>을 틀어 줘", "조용한 재즈를 틀어줘", ["조용한 재즈"]),
        ("play <GARBAGE>", "Player one", None),
        ("play <GARBAGE>", "Don't play jazz", None),
        ("play <GARBAGE>", "Play", None),
    ],
)
def test_fillers_are_matched_in_the_transcript(command, transcript, expected):
    fillers = match_fillers(command.split(), make_filler(transcript))
    assert (fillers and list(map(join_filler, fillers))) == expected


def test_each_slot_gets_its_own_filler():
    grammar = malgwi.parse_grammar("public <a> = <GARBAGE> play <GARBAGE> {song} by <GARBAGE> {artist} (now) {when};")
    result = make_result(grammar, "<GARBAGE> play <GARBAGE> by <GARBAGE> now")
    filled = fill_wildcards(result, list(map(make_filler, ["well", "Hey Jude", "them"])), grammar)
    assert filled.text == filled.alternatives[0].text == "well play Hey Jude by them now"
    assert filled.slots == filled.values == {"song": "Hey Jude", "artist": "them", "when": "now"}
    assert filled.slot_confidences == {"song": 0.25, "artist": 0.5, "when": 0.9}
    assert [(word.word, word.start, word.end) for word in filled.words[2:4]] == [("Hey", 2, 2.429), ("Jude", 2.429, 3)]


@pytest.mark.parametrize(
    ("wildcard", "expected"), [("<GARBAGE> {song}", ("reject", "")), ("[<GARBAGE> {song}]", ("accept", "play"))]
)
def test_empty_wildcard_is_rejected_unless_optional(wildcard, expected):
    grammar = malgwi.parse_grammar(f"public <a> = play {wildcard};")
    filled = fill_wildcards(make_result(grammar, "play <GARBAGE>"), [[]], grammar)
    assert (filled.decision, filled.text, filled.slots) == (*expected, {})


def test_particle_agrees_with_its_filler():
    grammar = malgwi.parse_grammar("public <a> = <GARBAGE> {song}을/를 틀어 줘;")
    filled = fill_wildcards(make_result(grammar, "<GARBAGE>을 틀어 줘"), [make_filler("재즈")], grammar)
    assert (filled.text, filled.slots) == ("재즈를 틀어 줘", {"song": "재즈"})


@pytest.fixture(scope="module")
def recognizer():
    return malgwi.Recognizer("en-accurate", malgwi.parse_grammar(GRAMMAR))


def test_encoder_model_returns_the_spoken_words(recognizer):
    audio = read_audio(RAIN)
    stream = recognizer.stream(audio.rate, offset=100)
    samples = np.pad(audio.samples, 2 * audio.rate)
    for result in (recognizer.recognize(samples, audio.rate), *stream.feed(samples), *stream.finish()):
        assert (result.decision, result.text) == ("accept", "i wonder whether it will rain tomorrow")
        assert result.values == {"question": "it will rain"}
        assert "GARBAGE" not in str(result.to_json()["words"])


@pytest.mark.parametrize("silence_seconds", [0, 30])
def test_wildcard_is_decoded_when_the_transcript_lacks_the_fixed_words(recognizer, silence_seconds):
    audio, (_, _, whether, *_) = read_audio(RAIN), recognizer.recognize(RAIN).words
    words = [
        Word("i wondered", 0, whether.start, 1, 1, 0, 0),
        whether,
        Word("<GARBAGE>", whether.end, audio.duration, 1, 1, 0, 0),
    ]
    padded = Audio(np.pad(audio.samples, (0, silence_seconds * audio.rate)), audio.rate)
    [filler] = transcribe_wildcards(malgwi.Transcriber("en-accurate"), words, padded, 0.0)
    assert join_filler(filler).lower() == "it will rain tomorrow"


def test_fallback_transcribes_only_what_is_not_accepted():
    recognizer = malgwi.Recognizer("en", ["turn on the kitchen light"], fallback=True)
    rejected = recognizer.recognize(RAIN).to_json()
    assert (rejected["decision"], rejected["text"]) == ("reject", "")
    assert rejected["transcript"] == "I wonder whether it will rain tomorrow."
    assert "transcript" not in recognizer.recognize(LIGHTS).to_json()
    assert recognizer.recognize(np.zeros(16000), 16000).transcript == ""


def test_encoder_without_tokenizer_keeps_the_marker(recognizer, tmp_path, monkeypatch, caplog):
    (tmp_path / download.FILE_NAME).symlink_to(download.find_checkpoint("openai/whisper-base"))
    monkeypatch.setenv(download.ENCODER_ENV_VARIABLE, str(tmp_path))
    transcriber_module._load_checkpoint.cache_clear()
    assert recognizer.sibling().recognize(RAIN).text == "i wonder whether <GARBAGE> tomorrow"
    assert "holds no tokenizer.json" in caplog.text
