"""Streaming on spoken coffee orders: latency, the cost of small chunks, a server under load, and 24 hours of audio."""

import argparse
import asyncio
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import numpy as np
import psutil
import soundfile
import soxr
from websockets.asyncio.client import connect

import malgwi
from benchmarks.harness import CORPORA_DIRECTORY, MALGWI_COMMAND, SINGLE_THREAD_ENV, load_rows, print_table, run_command

GRAMMAR = CORPORA_DIRECTORY / "coffee" / "orders.jsgf"
SAMPLE_RATE, PAUSE_SECONDS, CHUNK_SECONDS = 16_000, 0.6, 0.02
CLIENT_COUNT = 50  # concurrent clients whose results are compared with the CLI's
EOF = '{"eof" : 1}'


def read_pcm(path: str, rate: int = SAMPLE_RATE) -> bytes:
    samples, file_rate = soundfile.read(path)
    return np.round(32768 * soxr.resample(samples, file_rate, rate)).clip(-32768, 32767).astype("<i2").tobytes()


def split_chunks(pcm: bytes, rate: int, seconds: float) -> list[bytes]:
    size = 2 * round(seconds * rate)
    return [pcm[start : start + size] for start in range(0, len(pcm), size)]


def format_percentiles_ms(values: list[float], *percentiles: float) -> list[str]:
    return [f"{1000 * value:.0f} ms" for value in np.percentile(values, percentiles)]


def benchmark_latency(paths: list[str], options: argparse.Namespace) -> None:
    """Measure latency from the end of the last word in the whole-file result. It includes compute time."""
    recognizer, rows = malgwi.Recognizer(malgwi.load(options.model), GRAMMAR), []
    for rate in (SAMPLE_RATE, 8_000):
        recordings = [read_pcm(path, rate) for path in paths[: options.recordings]]
        recognizer.stream(rate).feed(recordings[0])
        latencies, accepted_count, matching_count, file_seconds, stream_seconds = [], 0, 0, 0.0, 0.0
        for pcm in recordings:
            start_time = time.process_time()
            file_result = recognizer.recognize(pcm, rate)
            file_seconds += time.process_time() - start_time
            chunks, stream, timed_results = (
                split_chunks(pcm, rate, CHUNK_SECONDS),
                recognizer.stream(rate, PAUSE_SECONDS),
                [],
            )
            start_time = time.process_time()
            for chunk_count, chunk in enumerate(chunks, 1):
                feed_time = time.perf_counter()
                timed_results += [
                    (result, chunk_count * CHUNK_SECONDS + time.perf_counter() - feed_time)
                    for result in stream.feed(chunk)
                ]
                _ = stream.partial
            timed_results += [(result, None) for result in stream.finish()]
            stream_seconds += time.process_time() - start_time
            if file_result.text:
                accepted_count += 1
                arrival_times = [
                    arrival_time for result, arrival_time in timed_results if result.slots == file_result.slots
                ]
                matching_count += bool(arrival_times)
                latencies += [
                    arrival_time - file_result.words[-1].end - PAUSE_SECONDS
                    for arrival_time in arrival_times
                    if arrival_time
                ]
        on_time_cell = f"{np.mean(np.less_equal(latencies, 0.1)):.0%} of {len(latencies)}"
        duration = sum(map(len, recordings)) / 2 / rate
        costs = (
            f"{file_seconds / duration:.4f}",
            f"{stream_seconds / duration:.4f}",
            f"{stream_seconds / file_seconds:.2f}",
        )
        rows.append(
            (
                rate,
                f"{matching_count} of {accepted_count}",
                *format_percentiles_ms(latencies, 50, 95, 100),
                on_time_cell,
                *costs,
            )
        )
    latency_header = ["After the pause: median", "95%", "most", "Within 100 ms"]
    print_table(["Rate", "Slots as the file's", *latency_header, "CPU a second: file", "20 ms chunks", "Ratio"], rows)


@contextmanager
def start_server(model: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [*MALGWI_COMMAND, "serve", "-m", model, "--grammar", str(GRAMMAR), "--websocket", "0", "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stderr if "ws://" in line).split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


async def stream_in_real_time(url: str, messages: list[bytes], rate: int, start_time: float) -> list[float]:
    """Send `messages` in real time without waiting for replies.

    Returns each result's latency in seconds, from the scheduled send time of its message.
    """
    clock, message_seconds = asyncio.get_running_loop().time, len(messages[0]) / 2 / rate

    async def send_messages() -> None:
        for index, message in enumerate(messages):
            await asyncio.sleep(start_time + index * message_seconds - clock())
            await connection.send(message)

    async with connect(url, proxy=None, compression=None, ping_interval=None) as connection:
        await connection.send(json.dumps({"config": {"sample_rate": rate}}))
        send_task, latencies = asyncio.create_task(send_messages()), []
        for index in range(len(messages)):
            if not (await connection.recv()).startswith('{"partial"'):
                latencies.append(clock() - start_time - index * message_seconds)
        await send_task
    return latencies


def benchmark_load(paths: list[str], options: argparse.Namespace) -> None:
    """Each client streams consecutive orders. The clients run on the same cores as the server."""

    async def run_clients(url: str, rate: int, message_seconds: float) -> list[float]:
        pcm, length = b"".join(read_pcm(path, rate) for path in paths), 2 * round(options.seconds * rate)
        offsets = np.linspace(0, len(pcm) - length, options.streams).astype(int) // 2 * 2
        streams = [split_chunks(pcm[offset : offset + length], rate, message_seconds) for offset in offsets]
        start_times = asyncio.get_running_loop().time() + 1 + np.random.default_rng(0).random(len(streams))
        latencies = await asyncio.gather(
            *(
                stream_in_real_time(url, messages, rate, start_time)
                for messages, start_time in zip(streams, start_times, strict=True)
            )
        )
        return [latency for client_latencies in latencies for latency in client_latencies]

    rows = []
    with start_server(options.model) as (url, process):
        # the first is what Asterisk sends
        for rate, message_seconds in ((8_000, 0.2), (SAMPLE_RATE, 0.1), (SAMPLE_RATE, 0.02)):
            start_cpu_seconds = sum(process.cpu_times()[:2])
            latencies = asyncio.run(run_clients(url, rate, message_seconds))
            cores = (sum(process.cpu_times()[:2]) - start_cpu_seconds) / options.seconds
            usage_cells = (f"{cores:.2f}", f"{process.memory_info().rss / 2**20:.0f} MB")
            message_cell = f"{1000 * message_seconds:.0f} ms at {rate} Hz"
            rows.append(
                (
                    options.streams,
                    message_cell,
                    len(latencies),
                    *format_percentiles_ms(latencies, 50, 95, 100),
                    *usage_cells,
                )
            )
    print_table(["Streams", "Messages", "Results", "Median", "95%", "Most", "Server's cores", "Memory"], rows)


def benchmark_agreement(paths: list[str], options: argparse.Namespace) -> None:
    paths = paths[: min(CLIENT_COUNT, options.recordings)]

    async def run_client(url: str, path: str) -> list[dict]:
        async with connect(url, proxy=None, open_timeout=None, ping_interval=None) as connection:
            await connection.send(json.dumps({"config": {"sample_rate": SAMPLE_RATE}}))
            results = []
            for message in [*split_chunks(read_pcm(path), SAMPLE_RATE, 0.1), EOF]:
                await connection.send(message)
                results += json.loads(await connection.recv()).get("utterances", [])
        return results

    async def run_clients(url: str) -> list[list[dict]]:
        return await asyncio.gather(*(run_client(url, path) for path in paths))

    def extract_word_times(results: list[dict]) -> list[tuple]:
        return [
            (result["text"], word["word"], word["start"], word["end"]) for result in results for word in result["words"]
        ]

    with start_server(options.model) as (url, _):
        server_results = asyncio.run(run_clients(url))
    command = (*MALGWI_COMMAND, "recognize", "-m", options.model, "--grammar", GRAMMAR, *paths, "--format", "json")
    segmented_results, file_results = (
        run_command(*command, "--segment").parse_json_lines(),
        run_command(*command).parse_json_lines(),
    )
    cases = list(zip(server_results, paths, file_results, strict=True))
    segmented_match_count = sum(
        extract_word_times(client_results)
        == extract_word_times([result for result in segmented_results if result["path"] == path])
        for client_results, path, _ in cases
    )
    file_match_count = sum(
        " ".join(result["text"] for result in client_results).strip() == file_result["text"]
        for client_results, _, file_result in cases
    )
    header = ["Clients at once", "Words and times of `recognize --segment`", "Text of `recognize`"]
    print_table(header, [(len(paths), segmented_match_count, file_match_count)])


def benchmark_memory(paths: list[str], options: argparse.Namespace) -> None:
    """Pipe the orders into `malgwi listen` in a loop, as fast as it reads them, and sample its RSS."""
    recordings, block_bytes = [read_pcm(path) for path in paths], 2 * SAMPLE_RATE * 3 // 5
    # pad so that every cycle has the same frame alignment
    recordings[-1] += bytes(-sum(map(len, recordings)) % block_bytes)
    command = [
        *MALGWI_COMMAND,
        "listen",
        "-m",
        options.model,
        "--grammar",
        str(GRAMMAR),
        "--input",
        "-",
        "--rate",
        str(SAMPLE_RATE),
    ]
    with tempfile.TemporaryFile() as stdout:
        with subprocess.Popen(
            [*command, "--format", "json"], stdin=subprocess.PIPE, stdout=stdout, env=os.environ | SINGLE_THREAD_ENV
        ) as process:
            monitored_process, fed_seconds, rss_samples = psutil.Process(process.pid), 0.0, []
            for pcm in cycle(recordings):
                process.stdin.write(pcm)
                if (fed_seconds := fed_seconds + len(pcm) / 2 / SAMPLE_RATE) >= 600:
                    rss_samples.append(monitored_process.memory_info().rss / 2**20)
                if rss_samples and fed_seconds >= 3600 * options.hours:
                    break
            seconds = sum(monitored_process.cpu_times()[:2])
        stdout.seek(0)
        starts = np.array([result["words"][0]["start"] for result in map(json.loads, stdout) if result["text"]])
    cycle_seconds = sum(map(len, recordings)) / 2 / SAMPLE_RATE
    first_cycle_starts, last_starts = starts[starts < cycle_seconds], starts[-20:] % cycle_seconds
    drift = np.median(np.abs(last_starts[:, None] - first_cycle_starts).min(axis=1))
    memory_cells = (
        f"{rss_samples[0]:.1f} MB",
        f"{rss_samples[-1]:.1f} MB",
        f"{max(rss_samples):.1f} MB",
        f"{rss_samples[-1] / rss_samples[0] - 1:+.1%}",
    )
    print_table(
        ["Hours", "Orders", "After ten minutes", "At the end", "Most", "Growth", "Drift of times", "CPU"],
        [(f"{fed_seconds / 3600:.1f}", len(starts), *memory_cells, f"{1000 * drift:.0f} ms", f"{seconds:.0f} s")],
    )


PARTS = {
    "delay": benchmark_latency,
    "load": benchmark_load,
    "agreement": benchmark_agreement,
    "memory": benchmark_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--model", default="en")
    parser.add_argument("--recordings", type=int, default=155, help="recording count for delay and agreement")
    parser.add_argument("--streams", type=int, default=100, help="concurrent stream count for load")
    parser.add_argument("--seconds", type=float, default=20, help="duration of each stream")
    parser.add_argument("--hours", type=float, default=24, help="audio duration for memory")
    options = parser.parse_args()
    paths = [row["path"] for row in load_rows("coffee/test")]
    for part in options.parts or PARTS:
        PARTS[part](paths, options)


if __name__ == "__main__":
    main()
