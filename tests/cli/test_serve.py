import asyncio
import json
import signal
import socket
import subprocess
import sys

import pytest
from home_assistant_mock import TOKEN, MockHomeAssistant
from speech import RATE, concatenate_digits, encode_pcm16
from vosk_client import (
    RESET,
    connect_client,
    encode_audio,
    extract_texts,
    send_and_receive,
    send_audio,
    stream_utterance,
)
from websockets.sync.client import connect
from wyoming.client import AsyncClient
from wyoming.info import Describe, Info


async def fetch_info(uri):
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Describe().event())
        return Info.from_event(await client.read_event())


def test_one_process_serves_both_protocols_on_loopback_until_sigint(corpora, digits_model_file, tmp_path, monkeypatch):
    (keywords := tmp_path / "keywords.txt").write_text("nine\n")
    monkeypatch.setenv("MALGWI_TOKEN", "sesame")
    command = [sys.executable, "-m", "malgwi", "serve", "-m", digits_model_file, "--keywords", keywords]
    with subprocess.Popen(
        [*command, "--websocket", "0", "--wyoming", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            websocket_uri, wyoming_uri = (
                next(line for line in server.stderr if "://" in line).split()[-1] for _ in range(2)
            )
            assert websocket_uri.startswith("ws://127.0.0.1:") and wyoming_uri.startswith("tcp://127.0.0.1:")
            with connect(f"{websocket_uri}/?token=sesame", proxy=None) as client:
                client.send(encode_pcm16(concatenate_digits(corpora, 0.5, "six", 1))[: 4 * RATE])
                assert json.loads(client.recv())["text"] == "six"
            assert asyncio.run(fetch_info(wyoming_uri)).wake[0].models[0].name == "nine"
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stderr.read(), server.wait()) == ("", 0)


def test_server_reloads_on_edit_sighup_and_rename_and_exits_cleanly_on_sigterm(
    corpora, digits_model_file, tmp_path, monkeypatch
):
    (grammar := tmp_path / "digits.jsgf").write_text("public <a> = <name>; <name> = zero;")
    monkeypatch.setenv("MALGWI_HOME_ASSISTANT_TOKEN", TOKEN)
    six, one = (encode_pcm16(concatenate_digits(corpora, 0.5, word)) for word in ("six", "one"))
    command = [sys.executable, "-m", "malgwi", "serve", "-m", digits_model_file, "--grammar", grammar]
    with (
        MockHomeAssistant({"light.a": "two"}) as home,
        subprocess.Popen(
            [*command, "--websocket", "0", "--home-assistant", home.url], stderr=subprocess.PIPE, text=True
        ) as server,
    ):
        try:
            address = next(line for line in server.stderr if "://" in line).split("://")[-1].strip()
            with connect_client(address) as old_client:
                send_audio(old_client, six)
                grammar.write_text("public <a> = six | <name>; <name> = zero;")
                assert server.stderr.readline() == "Reloaded the grammar.\n"
                assert send_and_receive(old_client, RESET)["text"] == ""
            grammar.write_text("public <a> = (")
            assert "previous version stays" in (line := server.stderr.readline()) and "digits.jsgf" in line
            server.send_signal(signal.SIGHUP)
            assert "previous version stays" in server.stderr.readline()
            home.rename_entity("light.a", "one")
            assert server.stderr.readline() == "Reloaded Home Assistant's names.\n"
            assert extract_texts(stream_utterance(address, six) + stream_utterance(address, one)) == ["six", "one"]

            body, (host, port) = encode_audio(concatenate_digits(corpora, 0.5, "six")), address.split(":")
            with socket.create_connection((host, int(port))) as upload, connect_client(address) as client:
                upload.sendall(f"POST / HTTP/1.1\r\nHost: {address}\r\nContent-Length: {len(body)}\r\n\r\n".encode())
                send_audio(client, six)
                client.send(bytes(500_000))
                server.send_signal(signal.SIGTERM)
                client.recv_events_thread.join()  # ends when the shutdown closes the WebSocket
                upload.sendall(body)
                assert b'"text":"six"' in b"".join(iter(lambda: upload.recv(4096), b""))
            assert (server.stderr.read(), server.wait()) == ("", 0)
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--websocket", "nowhere"], "not an address"),
        (["--websocket", "0", "--keywords", "words.txt"], "needs it"),
        (["--websocket", "0", "--token", ""], "token is empty"),
        (["--websocket", "0", "--zeroconf"], "without --wyoming"),
        (["--wyoming", "0", "--zeroconf"], "address on the network"),
        (["--wyoming", "0", "--home-assistant", "http://127.0.0.1"], "Set MALGWI_HOME_ASSISTANT_TOKEN"),
        (["--wyoming", "0", "--token", "sesame"], "cannot carry a token"),
    ],
)
def test_usage_error_prints_one_line(cli, digits_model_file, arguments, expected_message, monkeypatch):
    monkeypatch.delenv("MALGWI_HOME_ASSISTANT_TOKEN", raising=False)
    result = cli("serve", "-m", digits_model_file, *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert expected_message in result.stderr
