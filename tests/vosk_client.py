"""A client of vosk-server's protocol, and of the HTTP routes."""

import io
import json

import httpx
import soundfile
from speech import RATE
from websockets.sync.client import connect as connect_sync

EOF, RESET = '{"eof" : 1}', '{"reset" : 1}'  # formatted as vosk-server's clients send them


def connect_client(address, path="", **options):
    return connect_sync(f"ws://{address}{path}", proxy=None, **options)


def send_request(method, address, path, **options):
    return httpx.request(method, f"http://{address}{path}", trust_env=False, timeout=60, **options)


def build_config_message(**settings):
    return json.dumps({"config": settings})


def send_audio(client, content, chunk_bytes=3200):
    replies = []
    for start in range(0, len(content), chunk_bytes):
        client.send(content[start : start + chunk_bytes])
        replies.append(json.loads(client.recv()))
    return replies


def send_and_receive(client, message):
    client.send(message)
    return json.loads(client.recv())


def stream_utterance(address, content, chunk_bytes=3200, **settings):
    """Send a config, `content` in chunks, and EOF. Returns the replies that are not partial results."""
    with connect_client(address) as client:
        client.send(build_config_message(**settings))
        return [
            reply
            for reply in [*send_audio(client, content, chunk_bytes), send_and_receive(client, EOF)]
            if "partial" not in reply
        ]


def extract_texts(replies):
    return [reply["text"] for reply in replies if reply.get("text")]


def encode_audio(samples, rate=RATE, file_format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, format=file_format)
    return file.getvalue()
