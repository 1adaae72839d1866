"""Clients for everywhere.py that call the Python API or start their own server, whose CPU time counts as theirs.

python -m benchmarks.api_clients arrays|stream|post|websocket|wyoming MODEL TABLE
python -m benchmarks.api_clients pronounce FILE
"""

import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import malgwi

MALGWI = (sys.executable, "-m", "malgwi")
SAMPLE_RATE = 16_000
WAV_HEADER_BYTES, CHUNK_BYTES = 44, 640  # a chunk is 20 ms


def read_wav_files(manifest: str) -> Iterator[bytes]:
    return (Path(line.split("\t")[0]).read_bytes() for line in Path(manifest).read_text("utf-8").splitlines()[1:])


def split_chunks(wav_bytes: bytes) -> Iterator[bytes]:
    return (wav_bytes[start : start + CHUNK_BYTES] for start in range(WAV_HEADER_BYTES, len(wav_bytes), CHUNK_BYTES))


@contextmanager
def start_server(model: str, option: str) -> Iterator[str]:
    """Run `malgwi serve` on a free loopback port, and yield its address as `host:port`."""
    command = [*MALGWI, "serve", "-m", model, option, "0", "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(line for line in server.stderr if "://" in line).split("://")[-1].strip()
        finally:
            server.terminate()


def run_pronounce(path: str) -> None:
    with Path(path).open("rb") as lines:
        sys.exit(subprocess.run([*MALGWI, "pronounce"], stdin=lines, check=False).returncode)


def recognize_arrays(model: str, manifest: str) -> None:
    recognizer = malgwi.Recognizer(malgwi.load(model))
    for wav_bytes in read_wav_files(manifest):
        print(recognizer.recognize(wav_bytes[WAV_HEADER_BYTES:], SAMPLE_RATE).text)


def recognize_stream(model: str, manifest: str) -> None:
    stream = malgwi.Recognizer(malgwi.load(model)).stream(SAMPLE_RATE)
    for wav_bytes in read_wav_files(manifest):
        for chunk in split_chunks(wav_bytes):
            for result in stream.feed(chunk):
                print(result.text)


def recognize_over_http(model: str, manifest: str) -> None:
    from http.client import HTTPConnection

    with start_server(model, "--websocket") as address:
        connection = HTTPConnection(address)
        for wav_bytes in read_wav_files(manifest):
            connection.request("POST", "/recognize", wav_bytes)
            print(json.load(connection.getresponse())["text"])


def recognize_over_websocket(model: str, manifest: str) -> None:
    from websockets.sync.client import connect

    with start_server(model, "--websocket") as address, connect(f"ws://{address}", proxy=None) as connection:
        connection.send(json.dumps({"config": {"sample_rate": SAMPLE_RATE}}))
        for wav_bytes in read_wav_files(manifest):
            for chunk in split_chunks(wav_bytes):
                connection.send(chunk)
                print(connection.recv())


def recognize_over_wyoming(model: str, manifest: str) -> None:
    from wyoming.asr import Transcribe
    from wyoming.audio import AudioChunk, AudioStart, AudioStop
    from wyoming.client import AsyncClient

    async def transcribe_wav(address: str, wav_bytes: bytes) -> None:
        chunks = (AudioChunk(SAMPLE_RATE, 2, 1, chunk) for chunk in split_chunks(wav_bytes))
        async with AsyncClient.from_uri(f"tcp://{address}") as client:
            for message in (Transcribe(), AudioStart(SAMPLE_RATE, 2, 1), *chunks, AudioStop()):
                await client.write_event(message.event())
            print(await client.read_event())

    with start_server(model, "--wyoming") as address:
        for wav_bytes in read_wav_files(manifest):
            asyncio.run(transcribe_wav(address, wav_bytes))


if __name__ == "__main__":
    clients = {
        "pronounce": run_pronounce,
        "arrays": recognize_arrays,
        "stream": recognize_stream,
        "post": recognize_over_http,
        "websocket": recognize_over_websocket,
        "wyoming": recognize_over_wyoming,
    }
    clients[sys.argv[1]](*sys.argv[2:])
