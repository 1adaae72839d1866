import asyncio
import json
from contextlib import asynccontextmanager

import numpy as np
import pytest
import soxr
from speech import RATE, concatenate_digits, encode_pcm16
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import Event, async_read_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect, Detection, NotDetected

import malgwi
from malgwi.serving.event_loop import serve_wyoming
from malgwi.serving.sockets import bind_tcp, format_address, parse_host_port
from malgwi.serving.wyoming_tasks import build_info, match_wake_words, select_transcript


@pytest.fixture
def service(service_factory, digits_model):
    return service_factory(spotter=malgwi.Spotter(digits_model, ["six", "nine"]))


@asynccontextmanager
async def run_server(service):
    async with asyncio.timeout(120), serve_wyoming(service, build_info(service, "digits"), listener := bind_tcp()):
        yield format_address(listener)


async def collect_replies(address, events):
    """Send `events` and then a ping. Returns every reply before the pong."""
    async with AsyncClient.from_uri(f"tcp://{address}") as client:
        for event in [*events, Ping("end")]:
            await client.write_event(event if isinstance(event, Event) else event.event())
        replies = []
        while (reply := await client.read_event()) and reply != Pong("end").event():
            replies.append(reply)
    return replies


def exchange_events(service, *events):
    async def run_scenario():
        async with run_server(service) as address:
            return await collect_replies(address, events)

    return asyncio.run(run_scenario())


def build_audio_events(samples, rate=16_000, width=2, channels=1):
    """Return audio events as Home Assistant sends them: 20 ms chunks whose timestamps do not start at zero."""
    interleaved = np.repeat(soxr.resample(samples, RATE, rate), channels)
    content = encode_pcm16(interleaved) if width == 2 else (interleaved * 2**31).astype("<i4").tobytes()
    chunk_bytes = rate // 50 * width * channels
    chunks = [
        AudioChunk(rate, width, channels, content[start : start + chunk_bytes], 70_000 + 20 * start // chunk_bytes)
        for start in range(0, len(content), chunk_bytes)
    ]
    return [AudioStart(rate, width, channels), *chunks, AudioStop()]


def test_describe_has_fields_required_by_home_assistant(service):
    info = Info.from_event(*exchange_events(service, Describe()))
    (asr,), (wake,) = info.asr, info.wake
    assert asr.installed and wake.installed
    assert [(model.name, model.installed, model.languages) for model in asr.models] == [("digits", True, ["en"])]
    assert [(model.name, model.phrase) for model in wake.models] == [("six", "six"), ("nine", "nine")]


@pytest.mark.parametrize("audio_format", [(16_000, 2, 1), (44_100, 4, 2)])
def test_one_connection_transcribes_consecutive_utterances(corpora, service, audio_format):
    first, second = (
        build_audio_events(concatenate_digits(corpora, 0.3, word, 0.3), *audio_format) for word in ("six", "one")
    )
    replies = exchange_events(
        service, Transcribe(language="en", context={"id": 1}), *first, Event("unheard-of"), *second[1:]
    )
    assert [Transcript.from_event(reply) for reply in replies] == [Transcript(w, {"id": 1}) for w in ("six", "one")]


def test_unaccepted_result_gives_empty_transcript(corpora, service_factory):
    service = service_factory(search_options={"grammar": ["two", "five"]})
    replies = exchange_events(
        service, Transcribe(), *build_audio_events(concatenate_digits(corpora, 0.3, "six", 0.3)), AudioStop()
    )
    assert [Transcript.from_event(reply).text for reply in replies] == ["", ""]


@pytest.mark.parametrize(
    ("names", "expected"), [(None, ["six", "nine"]), (["nine", "okay nabu"], ["nine"]), (["NINE"], ["NINE"])]
)
def test_each_requested_wake_word_is_detected_once(corpora, service, names, expected):
    samples = concatenate_digits(corpora, 1, "six", 1.5, "nine", 1.5)
    detections = [
        Detection.from_event(reply)
        for reply in exchange_events(service, Detect(names), *build_audio_events(samples)[:-1])
    ]
    assert [detection.name for detection in detections] == expected
    assert 0 < 70_000 + 1000 * len(samples) / RATE - detections[-1].timestamp < 1500


def test_wake_word_names_match_with_underscores_and_keep_client_spelling():
    assert match_wake_words(["Hey computer", "alexa"], ["hey_Computer"]) == {"Hey computer": "hey_Computer"}


@pytest.mark.parametrize(
    ("decision", "text", "transcript", "expected"),
    [("accept", "play <GARBAGE>", None, ""), ("accept", "play jazz", None, "play jazz"), ("confirm", "", "Hi.", "Hi.")],
)
def test_transcript_is_accepted_text_or_fallback_and_never_the_wildcard_marker(decision, text, transcript, expected):
    assert select_transcript(malgwi.Result(decision, 0.7, None, text, transcript=transcript)) == expected


def test_shutdown_waits_for_transcription_in_progress(corpora, service):
    *first_events, stop_event = build_audio_events(concatenate_digits(corpora, 0.3, "six", 0.3))

    async def finish_utterance(client):
        await asyncio.sleep(0.05)
        await client.write_event(stop_event.event())
        reply = await client.read_event()
        await client.disconnect()
        return reply

    async def run_scenario():
        async with run_server(service) as address:
            await (client := AsyncClient.from_uri(f"tcp://{address}")).connect()
            for event in [*first_events, Ping()]:
                await client.write_event(event.event())
            await client.read_event()
            reply_task = asyncio.create_task(finish_utterance(client))
        return await reply_task

    assert Transcript.from_event(asyncio.run(run_scenario())).text == "six"


def test_audio_without_wake_word_ends_with_not_detected(corpora, service):
    assert exchange_events(service, Detect(), *build_audio_events(concatenate_digits(corpora, 1))) == [
        NotDetected().event()
    ]


def test_bad_event_closes_only_its_connection_with_reason(corpora, service):
    one_second_chunk = AudioChunk(16_000, 2, 1, bytes(32_000))
    events_by_message = {
        "whole number of 2-byte samples": [AudioChunk(16_000, 2, 1, bytes(3))],
        "sample rate must": [AudioStart(0, 2, 1)],
        "not None": [Event("audio-chunk")],
        "width must": [AudioStart(16_000, 5, 1)],
        "cannot change": [AudioStart(8_000, 2, 1), one_second_chunk],
        "at most 60 seconds": [one_second_chunk] * 70,
        "no wake word ['okay nabu']": [Detect(["okay nabu"])],
    }

    async def run_scenario():
        async with run_server(service) as address:
            for expected_message, events in events_by_message.items():
                assert expected_message in Error.from_event(*await collect_replies(address, events)).text
            return await collect_replies(address, build_audio_events(concatenate_digits(corpora, 0.3, "six", 0.3)))

    assert Transcript.from_event(*asyncio.run(run_scenario())).text == "six"


def encode_header(**header):
    return json.dumps(header).encode() + b"\n"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"GET / HTTP/1.1\r\n", "not a Wyoming event"),
        (b"[1]\n", "not a Wyoming event"),
        (b"x" * 100_000, "not a Wyoming event"),
        (encode_header(data={}), "not a Wyoming event"),
        (encode_header(type="ping", data=[]), "not a Wyoming event"),
        (encode_header(type="ping", data_length="2"), "not a Wyoming event"),
        (encode_header(type="audio-chunk", payload_length=2**40), "at most 1,048,576 bytes"),
        (encode_header(type="ping", data={"text": "\ud800"}), "not valid Unicode"),
    ],
    ids=range(8),
)
def test_malformed_bytes_get_error_event(service, content, expected_message):
    assert expected_message in asyncio.run(get_error_text(service, content))


def test_client_stalled_mid_event_gets_error_and_is_disconnected(service_factory):
    assert "stalled" in asyncio.run(
        get_error_text(service_factory(idle=0.05), encode_header(type="audio-chunk", payload_length=10))
    )


async def get_error_text(service, content):
    async with run_server(service) as address:
        reader, writer = await asyncio.open_connection(*parse_host_port(address))
        writer.write(content)
        error = Error.from_event(await async_read_event(reader))
        assert await reader.read() == b""
        writer.close()
    return error.text


def test_connection_limit_is_enforced_and_disconnect_frees_slot(service_factory):
    service = service_factory(connections=1)

    async def run_scenario():
        async with run_server(service) as address:
            reader, writer = await asyncio.open_connection(*parse_host_port(address))
            writer.write(encode_header(type="ping") + encode_header(type="audio-chunk", payload_length=10))
            await async_read_event(reader)
            assert "limit of 1" in Error.from_event(*await collect_replies(address, [])).text
            writer.transport.abort()
            while service.connection_count:
                await asyncio.sleep(0.01)
            assert await collect_replies(address, []) == []

    asyncio.run(run_scenario())


def test_detect_without_keywords_gets_error(service_factory):
    assert "--keywords" in Error.from_event(*exchange_events(service_factory(), Detect())).text
