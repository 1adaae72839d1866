import asyncio
import io
import json
import threading
import time

import numpy as np
import pytest
import soundfile
import soxr
from pages import ROOT
from speech import RATE, concatenate_digits, encode_pcm16
from vosk_client import (
    EOF,
    RESET,
    build_config_message,
    connect_client,
    extract_texts,
    send_and_receive,
    send_audio,
    send_request,
    stream_utterance,
)

import malgwi
from malgwi.serving.recognizer_cache import RecognizerCache, RecognizerKey
from malgwi.serving.replies import Outcome, encode_final_reply
from malgwi.serving.vosk_config import VoskConfig

SURNAMES = ("smith", "johnson", "garcia", "miller", "clark")


def encode_raw(samples, subtype):
    soundfile.write(file := io.BytesIO(), samples, RATE, subtype, format="RAW")
    return file.getvalue()


def read_example_as_mulaw(name):
    samples, rate = soundfile.read(ROOT / "examples" / name)
    return encode_raw(np.pad(soxr.resample(samples, rate, RATE), (RATE // 2, 2 * RATE)), "ULAW")


@pytest.mark.parametrize(("encoding", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW"), ("pcm16", "PCM_16")])
def test_each_channel_is_decoded_alone(corpora, address, encoding, subtype):
    channels = [concatenate_digits(corpora, 0.5, word, 1)[: 3 * RATE // 2] for word in ("six", "one")]
    content = encode_raw(np.stack(channels, axis=1), subtype)
    assert [
        extract_texts(stream_utterance(address, content, encoding=encoding, channels=2, channel=channel))
        for channel in (1, 2)
    ] == [["six"], ["one"]]


def test_rejected_speech_leaves_no_text_for_asterisk(corpora, server_factory, service_factory):
    """The connector returns the last non-empty "partial" or "text"."""
    content = encode_pcm16(concatenate_digits(corpora, 0.5, "one", 0.1, "nine", 3))
    texts = {}
    for partials in (False, True):
        service = service_factory(search_options={"grammar": ["one nine six"]}, partials=partials)
        with connect_client(server_factory(service)) as client:
            texts[partials] = {reply.get("partial") or reply.get("text") for reply in send_audio(client, content)}
    assert not any(texts[False])
    assert "one nine" in texts[True]


def test_reply_with_text_has_no_adjacent_quotes_or_wildcard_marker():
    slots = {"level": "", "title": 'the "end"', "path": "a\\", "query": "<GARBAGE>"}
    accepted, rejected = (
        malgwi.Result("accept", 1.0, None, "play <GARBAGE>", slots=slots),
        malgwi.Result("reject", 0, None),
    )
    reply = encode_final_reply([Outcome(rejected), Outcome(accepted)], VoskConfig(0.6))
    assert '""' not in reply
    assert json.loads(reply)["text"] == "play [unk]"
    assert json.loads(reply)["utterances"][1]["slots"] == slots | {"level": None, "query": "[unk]"}
    assert '""' in encode_final_reply([Outcome(rejected)], VoskConfig(0.6))  # so that FreeSWITCH drops it


def test_unknown_config_key_and_unknown_word_are_logged(address, caplog):
    assert stream_utterance(address, bytes(2), sample_rte=16_000, phrase_list=["one eleven"]) == [{"text": ""}]
    assert "'sample_rte'" in caplog.text and "'eleven'" in caplog.text


def test_lists_apply_only_to_their_connection(corpora, server_factory, service_factory):
    grammar = malgwi.parse_grammar("public <call> = <name> {name}; <name> = two | five;")
    address = server_factory(service_factory(search_options={"grammar": grammar}))
    content = encode_pcm16(concatenate_digits(corpora, 0.5, "six"))
    with connect_client(address) as client:
        client.send(build_config_message(lists={"name": [["six", 42], "one"]}))
        send_audio(client, content)
        assert "six" not in json.dumps(stream_utterance(address, content))
        assert send_and_receive(client, EOF)["utterances"][0]["values"] == {"name": 42}


def test_dialog_withholds_text_until_read_back_is_confirmed(server_factory, service_factory):
    address = server_factory(
        service_factory(malgwi.load("en"), search_options={"grammar": ROOT / "examples/bank.jsgf"})
    )
    transfer, yes = read_example_as_mulaw("transfer.wav"), read_example_as_mulaw("yes.wav")
    with connect_client(address) as client:

        def get_turns(content):
            replies = [*send_audio(client, content), send_and_receive(client, RESET)]
            return [(reply["dialog"]["kind"], reply["text"]) for reply in replies if "dialog" in reply]

        client.send(build_config_message(encoding="mulaw", dialog={"always_confirm": ["transfer"], "wait": 4}))
        assert get_turns(transfer) == [("confirm", "")]
        assert get_turns(yes) == [(None, "send two hundred and fifty dollars to my savings account")]
        assert get_turns(transfer + b"\xff" * 4 * RATE) == [("confirm", ""), ("no_answer", "")]
        assert not any(text for _, text in get_turns(yes))


def test_call_with_500_payees_executes_after_yes_and_not_after_no(corpora, server_factory, service_factory):
    grammar = malgwi.parse_grammar(
        "public <pay> = send <number:1-1000> {dollars} dollars to <payee> {payee}; <payee> = nobody;"
    )
    address = server_factory(service_factory(malgwi.load("en"), search_options={"grammar": grammar}))
    first_names = ("anna", "peter", "maria", "james", "linda", "robert", "susan", "david", "karen", "thomas")
    payees = [f"{name} {initial} {surname}" for name in first_names for initial in "abcdefghij" for surname in SURNAMES]
    transfer, yes = read_example_as_mulaw("transfer.wav"), read_example_as_mulaw("yes.wav")
    no = read_example_as_mulaw(corpora / "an4/audio/mmxg/an443-mmxg-b.opus")
    settings = {"encoding": "mulaw", "lists": {"payee": [*payees[1:], ["my savings account", 7]]}}
    settings["dialog"] = {"always_confirm": ["pay"]}
    assert extract_texts(stream_utterance(address, transfer + no, **settings)) == []
    replies = stream_utterance(address, transfer + yes, **settings)
    assert [reply["dialog"]["result"]["values"] for reply in replies if reply["text"]] == [{"dollars": 250, "payee": 7}]


def test_large_grammars_do_not_block_small_one_and_are_dropped_on_disconnect(
    service_factory, server_factory, monkeypatch
):
    compile_recognizer, started_keys, may_continue = RecognizerCache._compile_recognizer, [], threading.Event()

    def compile_when_allowed(cache, key):
        if key.character_count > 10_000:
            started_keys.append(key)
            assert may_continue.wait(60)
        return compile_recognizer(cache, key)

    monkeypatch.setattr(RecognizerCache, "_compile_recognizer", compile_when_allowed)
    address = server_factory(service := service_factory())
    for extra_count in range(4):
        with connect_client(address) as client:
            client.send(build_config_message(phrase_list=["one"] * (4_000 + extra_count)))
            client.send(bytes(320))
            assert stream_utterance(address, bytes(2), phrase_list=["six"]) == [{"text": ""}]
    while send_request("GET", address, "/health").json()["connections"]:
        time.sleep(0.01)
    may_continue.set()
    asyncio.run(service.recognizers.get_recognizer(last_key := RecognizerKey(("two",) * 4_000)))
    assert started_keys[1:] == [last_key]
