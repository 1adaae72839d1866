import asyncio
import json
import socket
import time
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from speech import RATE, concatenate_digits, encode_pcm16, get_digit_path
from vosk_client import (
    EOF,
    RESET,
    build_config_message,
    connect_client,
    encode_audio,
    extract_texts,
    send_and_receive,
    send_audio,
    send_request,
    stream_utterance,
)
from websockets.asyncio.client import connect as connect_async
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK, InvalidStatus

import malgwi
from malgwi.serving import limits
from malgwi.serving.recognizer_cache import RecognizerKey
from malgwi.serving.sockets import parse_host_port


def test_each_audio_message_gets_one_reply_and_eof_gets_final_result(corpora, address):
    with connect_client(address) as client:
        replies = send_audio(client, encode_pcm16(concatenate_digits(corpora, 0.5, "six", 1.2, "one")))
        assert all(("partial" in reply) != ("text" in reply) for reply in replies)
        assert extract_texts(replies) == ["six"]
        final_reply = send_and_receive(client, EOF)
        with pytest.raises(ConnectionClosedOK):
            client.recv()
    assert final_reply["text"] == "one"
    assert [set(word) for word in final_reply["result"]] == [{"conf", "start", "end", "word"}]
    assert final_reply["utterances"][0]["decision"] == "accept"


def test_partial_reply_has_words_decoded_so_far(corpora, address):
    with connect_client(address) as client:
        client.send(build_config_message(phrase_list=["one nine six", "two nine six"], partials=True))
        assert send_audio(client, encode_pcm16(concatenate_digits(corpora, 0.5, "one", 0.1, "nine", 1)))[-1] == {
            "partial": "one nine"
        }


@pytest.mark.parametrize("rate", [16_000, 48_000.0, "44100"])
def test_config_sets_sample_rate_and_omits_word_times(corpora, address, rate):
    content = encode_pcm16(soxr.resample(concatenate_digits(corpora, 0.5, "six"), RATE, float(rate)))
    (reply,) = stream_utterance(address, content, sample_rate=rate, words=0)
    assert reply["text"] == "six"
    assert "result" not in reply


def test_reset_ends_utterance_and_timestamps_continue(corpora, address):
    samples = concatenate_digits(corpora, 0.5, "six")
    with connect_client(address) as client:
        assert send_and_receive(client, RESET) == {"text": ""}
        starts = []
        for _ in range(2):
            send_audio(client, encode_pcm16(samples))
            starts.append(send_and_receive(client, RESET)["result"][0]["start"])
    assert starts[1] - starts[0] == pytest.approx(len(samples) / RATE, abs=0.002)


def test_utterances_ending_in_one_message_are_merged_into_one_reply(corpora, address):
    reply, _ = stream_utterance(
        address, encode_pcm16(concatenate_digits(corpora, 0.5, "six", 1, "one", 1)), chunk_bytes=10**6
    )
    assert (reply["text"], len(reply["result"]), len(reply["utterances"])) == ("six one", 2, 2)


def test_max_alternatives_returns_nbest_list(corpora, address):
    (reply,) = stream_utterance(address, encode_pcm16(concatenate_digits(corpora, 0.5, "six")), max_alternatives=5)
    best, *others = reply["alternatives"]
    assert (best["text"], best["result"][0]["word"], len(others)) == ("six", "six", 4)
    assert best["confidence"] > max(other["confidence"] for other in others)


def test_unaccepted_result_has_no_text_in_vosk_fields(corpora, server_factory, service_factory):
    address = server_factory(service_factory(search_options={"grammar": ["two", "five"]}))
    content = encode_pcm16(concatenate_digits(corpora, 0.5, "six"))
    (plain_reply,), (nbest_reply,) = (
        stream_utterance(address, content),
        stream_utterance(address, content, max_alternatives=3),
    )
    assert plain_reply["utterances"][0]["decision"] != "accept"
    assert (plain_reply["text"], "result" in plain_reply) == ("", False)
    assert nbest_reply["alternatives"] == [{"text": "", "confidence": 0.0}]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"phrase_list": ["one two three", "six nine", "[unk]"]}, "nine one"),
        ({"phrase_list": ["one", "nine"]}, "nine one"),
        ({"phrase_list": ["one nine two", "nine six"]}, "nine one"),
        ({"phrase_list": ["one eleven nine"]}, "nine one"),
        ({"phrase_list": ["one", "nine"], "whole_phrases": True}, None),
    ],
)
def test_phrase_list_acts_as_vocabulary_unless_whole_phrases_is_set(corpora, address, settings, expected):
    (reply,) = stream_utterance(address, encode_pcm16(concatenate_digits(corpora, 0.5, "nine", 0.1, "one")), **settings)
    assert reply["utterances"][0]["alternatives"][0]["text"] in ([expected] if expected else settings["phrase_list"])


def test_new_phrase_list_applies_from_next_utterance(corpora, address):
    with connect_client(address) as client:
        hypotheses = []
        for word in ("six", "one"):
            client.send(build_config_message(phrase_list=[word]))
            hypotheses += extract_texts(send_audio(client, encode_pcm16(concatenate_digits(corpora, 0.5, word, 1))))
    assert hypotheses == ["six", "one"]


def test_compiled_phrase_list_is_cached_until_evicted(service_factory, monkeypatch):
    monkeypatch.setattr("malgwi.serving.recognizer_cache.MAX_CACHED_CHARACTERS", 7)
    service = service_factory()

    async def get_recognizers(*words):
        return await asyncio.gather(*(service.recognizers.get_recognizer(RecognizerKey((word,))) for word in words))

    first, cached, _, _, recompiled = asyncio.run(get_recognizers("one", "one", "two", "six", "one"))
    assert cached is first and recompiled is not first


def test_wav_header_is_stripped(corpora, address):
    samples = concatenate_digits(corpora, 0.5, "six")
    assert (
        stream_utterance(address, encode_audio(samples))[0]["result"]
        == stream_utterance(address, encode_audio(samples)[44:])[0]["result"]
    )


def test_asterisk_handshake_and_frames_get_result(corpora, address):
    """Asterisk's connector offers the subprotocol "ws", sends no config, and supports no extensions."""
    with socket.create_connection(parse_host_port(address), timeout=60) as client, client.makefile("rb") as reader:
        client.sendall(
            f"GET / HTTP/1.1\r\nSec-WebSocket-Version: 13\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            f"Host: {address}\r\nSec-WebSocket-Key: {'A' * 22}==\r\nSec-WebSocket-Protocol: ws\r\n\r\n".encode()
        )
        response_headers = b"".join(iter(reader.readline, b"\r\n")).lower()
        assert response_headers.startswith(b"http/1.1 101") and b"extensions" not in response_headers
        content, replies = encode_pcm16(concatenate_digits(corpora, 0.5, "six", 1.2)), []
        for start in range(0, len(content) - 3200, 3200):
            client.sendall(b"\x82\xfe\x0c\x80" + bytes(4) + content[start : start + 3200])
            first_byte, length = reader.read(2)
            assert first_byte == 0x81  # an unfragmented text frame
            replies.append(json.loads(reader.read(length if length < 126 else int.from_bytes(reader.read(2)))))
    assert extract_texts(replies) == ["six"]
    assert {reply.get("partial", "") for reply in replies} == {""}


def test_fifty_concurrent_clients_match_cli_results(corpora, cli, digits_model_file, address, tmp_path):
    recordings = malgwi.read_data([corpora / "fsdd/test.tsv"])[::6]
    paths = [tmp_path / f"{index}.wav" for index in range(len(recordings))]
    for path, recording in zip(paths, recordings, strict=True):
        soundfile.write(path, recording.read().samples, RATE)
    lines = cli("recognize", "-m", digits_model_file, *paths, "--segment", "--format", "json").stdout.splitlines()
    expected = [[(word["word"], word["start"], word["end"]) for word in json.loads(line)["words"]] for line in lines]

    async def run_client(path, barrier):
        async with connect_async(f"ws://{address}", proxy=None, open_timeout=60) as connection:
            await barrier.wait()
            content = path.read_bytes()[44:]
            for message in [*(content[offset : offset + 640] for offset in range(0, len(content), 640)), EOF]:
                await connection.send(message)
                reply = json.loads(await connection.recv())
        return [
            (w["word"], w["start"], w["end"]) for utterance in reply.get("utterances", ()) for w in utterance["words"]
        ]

    async def run_all_clients():
        barrier = asyncio.Barrier(len(paths))
        return await asyncio.gather(*(run_client(path, barrier) for path in paths))

    assert len(paths) == 50
    assert asyncio.run(run_all_clients()) == expected


BAD_MESSAGES = {
    "must be {": ["hello"],
    "not '[[[[": ["[" * 100_000],
    "config must be an object": ['{"config": 3}'],
    "16-bit samples": [bytes(3)],
    "from 8000 to 96000, not 0": [build_config_message(sample_rate=0)],
    "not nan": ['{"config": {"sample_rate": NaN}}'],
    "not 16000.5": [build_config_message(sample_rate=16000.5)],
    "cannot change": [bytes(2), build_config_message(sample_rate=16_000)],
    "sample rate of 16000 Hz": [encode_audio(np.zeros(9), 16_000)],
    "not 16-bit mono": [encode_audio(np.zeros((9, 2)))],
    "max_alternatives must": [build_config_message(max_alternatives=-1)],
    "pause must": [build_config_message(pause=0)],
    "cannot choose the model": [build_config_message(model="other.malgwi")],
    "list of strings": [build_config_message(phrase_list="phrases.txt")],
    "contains no words": [build_config_message(phrase_list=["[unk]"])],
    "too large": [build_config_message(phrase_list=["one"] * (limits.MAX_PHRASES + 1))],
    "can pronounce: 'eleven'": [build_config_message(phrase_list=["eleven"])],
    "and not: eleven": [build_config_message(phrase_list=["one eleven"], whole_phrases=True)],
    "one of pcm16, mulaw, alaw, not 'opus'": [build_config_message(encoding="opus")],
    'select one with "channel"': [build_config_message(channels=2)],
    '"channel" is 3': [build_config_message(channels=2, channel=3)],
    "partials must be true or false": [build_config_message(partials="no")],
    "array of entries": [build_config_message(lists={"payee": "names.txt"})],
    "lists is too large": [build_config_message(lists={"payee": ["one"] * (limits.MAX_PHRASES + 1)})],
    'no rule or list named "payee"': [build_config_message(lists={"payee": ["one"]})],
    "Send only one": [build_config_message(lists={"payee": ["one"]}, phrase_list=["one"])],
    "dialog must be": [build_config_message(dialog={"confirm": ["pay"]})],
    'Unknown intent "pay"': [build_config_message(dialog={"always_confirm": ["pay"]})],
    "dialog and its grammar cannot change": [bytes(2), build_config_message(dialog={})],
    "not valid Unicode": [build_config_message(phrase_list=["one \ud800"])],
}


def test_internal_error_is_logged_but_not_sent_to_client(address, monkeypatch, caplog):
    monkeypatch.setattr(malgwi.Stream, "gather", lambda *_: {}["/a/private/path"])
    with connect_client(address) as client:
        assert send_and_receive(client, bytes(2)) == {"error": "The server failed. Its log has the cause."}
    assert "/a/private/path" in caplog.text


def test_bad_message_closes_only_its_connection_with_reason(corpora, address):
    with connect_client(address) as other_client:
        send_audio(other_client, encode_pcm16(concatenate_digits(corpora, 0.5, "six")))
        for expected_message, messages in BAD_MESSAGES.items():
            with connect_client(address) as client, pytest.raises(ConnectionClosedError) as exception_info:
                for message in messages:
                    client.send(message)
                for reply in client:
                    error = json.loads(reply).get("error")
            assert expected_message in error
            assert exception_info.value.rcvd.code == 1008 and error.startswith(exception_info.value.rcvd.reason)
        assert send_and_receive(other_client, EOF)["text"] == "six"


def test_oversized_message_is_rejected(address):
    with connect_client(address) as client, pytest.raises(ConnectionClosedError):
        send_and_receive(client, bytes(limits.MAX_MESSAGE_BYTES + 2))
    with connect_client(address) as client:
        assert send_and_receive(client, bytes(limits.MAX_MESSAGE_BYTES)) == {"partial": ""}


def test_idle_client_gets_error_and_is_disconnected(server_factory, service_factory):
    with connect_client(server_factory(service_factory(idle=0.05))) as client:
        assert "stalled" in json.loads(client.recv())["error"]


def test_connection_limit_is_enforced_and_disconnect_frees_slot(server_factory, service_factory):
    address = server_factory(service_factory(connections=1))
    with connect_client(address) as first:
        send_and_receive(first, bytes(2))
        with connect_client(address) as second:
            assert "limit of 1 connections" in json.loads(second.recv())["error"]
        assert send_request("POST", address, "/recognize").status_code == 503
        first.send(bytes(100_000))
        first.socket.shutdown(socket.SHUT_RDWR)
    while send_request("GET", address, "/health").json()["connections"]:
        time.sleep(0.01)
    with connect_client(address) as third:
        assert send_and_receive(third, EOF) == {"text": ""}


def test_server_without_grammar_requires_phrase_list(an4_model, server_factory, service_factory):
    address = server_factory(service_factory(replace(an4_model, ngram=None)))
    assert stream_utterance(address, bytes(2), phrase_list=["yes"]) == [{"text": ""}]
    with connect_client(address) as client:
        assert "no grammar" in send_and_receive(client, bytes(2))["error"]


def test_server_checks_origin_and_token(server_factory, caplog):
    address = server_factory(token="sesame", origins=["https://kiosk.example"])
    for path, origin, expected_status in [
        ("/", None, 401),
        ("/health", None, 401),
        ("/?token=sesame", "http://a.example", 403),
    ]:
        with pytest.raises(InvalidStatus) as exception_info:
            connect_client(address, path, origin=origin)
        assert exception_info.value.response.status_code == expected_status
    assert "'http://a.example'" in caplog.text and "--allow-origin" in caplog.text
    with connect_client(address, "/?token=sesame", origin="https://kiosk.example") as client:
        assert send_and_receive(client, EOF) == {"text": ""}
    assert send_request("GET", address, "/health").json()["status"] == "ok"
    response = send_request("POST", address, "/recognize", headers={"origin": "https://kiosk.example"})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (401, "https://kiosk.example")


def test_upload_result_matches_library(corpora, digits_model, address):
    path = get_digit_path(corpora, "six")
    expected = malgwi.Recognizer(digits_model).recognize(path).to_json()
    assert send_request("POST", address, "/recognize", content=path.read_bytes()).json() == expected


def test_upload_supports_raw_pcm_segmentation_and_phrases(corpora, address):
    content = encode_pcm16(concatenate_digits(corpora, 0.5, "six", 1, "one", 0.1, "nine"))
    response = send_request(
        "POST", address, "/recognize?rate=8000&segment=1&phrase=six&phrase=one+nine", content=content
    )
    assert extract_texts(response.json()["utterances"]) == ["six", "one nine"]


def test_bad_upload_gets_status_and_error_message(address, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 50_000)
    for expected_status, expected_message, request_options in [
        (400, "is empty", {}),
        (400, "not audio", {"content": b"plain text, and no sound"}),
        (400, "longer than the 60 seconds", {"content": encode_audio(np.zeros(61 * RATE), file_format="FLAC")}),
        (400, "not a form", {"files": {"audio": b""}}),
        (413, "at most", {"content": bytes(50_001)}),
        (413, "at most", {"content": iter([bytes(50_001)])}),
    ]:
        response = send_request("POST", address, "/recognize", **request_options)
        assert response.status_code == expected_status and expected_message in response.json()["error"]
