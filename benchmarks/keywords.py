"""Keyword spotting: wake words in noise, a long keyword list, and CPU time compared with PocketSphinx.

python -m benchmarks.keywords [typed] [enrolled] [list] [speed] [korean] [--model MODEL] [--recordings N]
"""

import argparse
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import soundfile

import malgwi
from benchmarks.experiment_utils import load_recordings
from benchmarks.harness import (
    MALGWI_COMMAND,
    PEERS_DIRECTORY,
    WORK_DIRECTORY,
    load_rows,
    print_table,
    run_command,
    write_manifest,
)
from benchmarks.noise_mixing import mix_noise
from malgwi.evaluation.detection import compute_calibration_error

WAKE_WORDS = ("computer", "jarvis", "smart mirror")
# Three wake words in 1.5 hours of speech cannot resolve a rate of 0.2 false alarms an hour. These add exposure.
EXTRA_WAKE_WORDS = (
    *("alexa", "abracadabra", "blueberry", "bumblebee", "grasshopper", "hey barista", "hello robot", "hey mycroft"),
    *("okay nabu", "porcupine", "terminator", "snowboy", "view glass", "house keeper", "open sesame", "navigator"),
)
KOREAN_WAKE_WORDS = (
    *("자비스", "하이 빅스비", "헤이 카카오", "기가지니", "클로바", "아리아", "오케이 구글", "시리야", "알렉사"),
    *("안녕 로봇", "열려라 참깨", "거울아 거울아"),
)
NEGATIVE_SPLITS = ("librispeech/test", "coffee/test", "pansori/test")
SNR_DB, KEYWORD_COUNT, MIN_LETTER_COUNT = 10, 552, 6
LONG_HANGUL = re.compile("[가-힣]{3,}")


def benchmark_wake_words(
    model_name: str, modes: Sequence[str], max_recordings: int | None
) -> Iterator[Sequence[object]]:
    base_model, rng = malgwi.load(model_name), np.random.default_rng(0)
    positives = load_recordings("wakewords/test")
    positives = [
        (recording.text, recording.read())
        for recording in positives[:: len(positives) // (max_recordings or len(positives))]
    ]
    noisy_positives = [(text, mix_noise(audio, SNR_DB, rng)) for text, audio in positives]
    negative_paths = [row["path"] for split in NEGATIVE_SPLITS for row in load_rows(split)[:max_recordings]]
    hours = sum(soundfile.info(path).duration for path in negative_paths) / 3600
    for mode in modes:
        model = base_model if mode == "typed" else malgwi.enroll(base_model, load_recordings("wakewords/enroll"))
        spotter = malgwi.Spotter(model, WAKE_WORDS)
        detected = [(text, [detection.keyword for detection in spotter.spot(audio)]) for text, audio in noisy_positives]
        misses = [
            [text not in detected_keywords for text, detected_keywords in detected if text == word]
            for word in WAKE_WORDS
        ]
        extra_count = sum(len(detected_keywords) - (text in detected_keywords) for text, detected_keywords in detected)
        keywords = WAKE_WORDS + EXTRA_WAKE_WORDS * (mode == "typed")
        false_alarms = Counter(
            detection.keyword
            for detections in malgwi.Spotter(model, keywords).spot_all(negative_paths)
            for detection in detections
        )
        yield (
            f"`{model_name}`, {mode}",
            f"{np.concatenate(misses).mean():.1%}",
            " / ".join(f"{np.mean(is_missed):.0%}" for is_missed in misses),
            extra_count,
            f"{sum(false_alarms[word] for word in WAKE_WORDS)} in {hours:.2f} h",
            f"{false_alarms.total() / hours / len(keywords):.2f} of {len(keywords)} words",
        )


def benchmark_korean_false_alarms(model_name: str, max_recordings: int | None) -> str:
    """Count false alarms only: there are no recordings of Korean wake words."""
    negative_paths = [row["path"] for row in load_rows("pansori/test")[:max_recordings]]
    hours = sum(soundfile.info(path).duration for path in negative_paths) / 3600
    false_alarm_count = sum(
        map(len, malgwi.Spotter(malgwi.load(model_name), KOREAN_WAKE_WORDS).spot_all(negative_paths))
    )
    return f"{len(KOREAN_WAKE_WORDS)} Korean wake words raise {false_alarm_count} false alarms in {hours:.2f} h."


def sample_english_keywords() -> list[str]:
    """Sample words of the test sentences that are also in PocketSphinx's dictionary."""
    from pocketsphinx import Decoder

    words = sorted({word for row in load_rows("librispeech/test") for word in row["text"].split()})
    in_vocabulary = filter(Decoder(lm=None, loglevel="FATAL").lookup_word, words)
    return (
        np.random.default_rng(0)
        .permutation([word for word in in_vocabulary if len(word) >= MIN_LETTER_COUNT])[:KEYWORD_COUNT]
        .tolist()
    )


def sample_korean_keywords() -> list[str]:
    words = sorted({word for row in load_rows("pansori/test") for word in row["text"].split()})
    return np.random.default_rng(0).permutation(list(filter(LONG_HANGUL.fullmatch, words)))[:KEYWORD_COUNT].tolist()


def benchmark_keyword_list(model_name: str, max_recordings: int | None) -> Iterator[Sequence[object]]:
    """Yield detection metrics at several thresholds.

    Each exact occurrence of a keyword in the reference makes one detection correct. In Korean, particles may follow it.
    """
    model, trials, occurrence_count = malgwi.load(model_name), [], 0
    is_korean = model.pronouncer.language == "ko"
    keywords = sample_korean_keywords() if is_korean else sample_english_keywords()
    sentences = load_recordings("pansori/test" if is_korean else "librispeech/test")[:max_recordings]
    detection_lists = malgwi.Spotter(model, keywords, threshold=0.1).spot_all(sentences)
    for detections, sentence in zip(detection_lists, sentences, strict=True):
        words = sentence.text.split()
        occurrence_count += sum(word.startswith(tuple(keywords)) if is_korean else word in keywords for word in words)
        unmatched_counts = Counter(
            {keyword: sentence.text.count(keyword) for keyword in keywords} if is_korean else words
        )
        for detection in sorted(detections, key=lambda detection: -detection.confidence):
            trials.append((detection.confidence, unmatched_counts[detection.keyword] > 0))
            unmatched_counts[detection.keyword] -= 1
    confidence, is_correct = map(np.array, zip(*trials, strict=True))
    hours = sum(soundfile.info(recording.audio).duration for recording in sentences) / 3600
    for threshold in sorted({0.1, 0.3, 0.5, malgwi.Spotter(model, keywords[:1]).threshold}):
        is_accepted = confidence >= threshold
        rates = (
            is_correct[is_accepted].sum() / occurrence_count,
            is_correct[is_accepted].mean(),
            confidence[is_accepted].mean(),
        )
        false_alarm_rate = (~is_correct[is_accepted]).sum() / hours / len(keywords)
        error = compute_calibration_error(confidence[is_accepted], is_correct[is_accepted])
        yield threshold, *(f"{rate:.0%}" for rate in rates), f"{error:.2f}", f"{false_alarm_rate:.2f}"


def benchmark_speed(model_name: str, max_recordings: int | None) -> Iterator[Sequence[object]]:
    """Time whole processes on one thread, including start-up."""
    for keywords, count in ((WAKE_WORDS, max_recordings), (sample_english_keywords(), max_recordings or 80)):
        rows, keyword_file = load_rows("librispeech/test")[:count], WORK_DIRECTORY / "keywords.txt"
        keyword_file.write_text("\n".join(keywords) + "\n", "utf-8")
        manifest, seconds = write_manifest("spotted", rows), sum(soundfile.info(row["path"]).duration for row in rows)
        command = (*MALGWI_COMMAND, "spot", "-m", model_name, "--keywords", keyword_file, "--jobs", 1)
        run_command(*command, rows[0]["path"])  # compiles the kernels, if they are not in the cache
        malgwi_run = run_command(*command, manifest)
        peer_run = run_command(
            sys.executable, PEERS_DIRECTORY / "pocketsphinx_peer.py", manifest, "--keywords", keyword_file
        )
        times = (f"{result.seconds:.1f} s" for result in (malgwi_run, peer_run))
        yield (
            len(keywords),
            f"{seconds:.0f} s",
            *times,
            f"{peer_run.seconds / malgwi_run.seconds:.1f}",
            round(malgwi_run.megabytes),
        )


def measure_streaming_overhead(model_name: str) -> float:
    """Return the CPU time for 20 ms chunks divided by the CPU time for a single chunk."""
    samples = np.concatenate([recording.read().samples for recording in load_recordings("librispeech/test")[:8]])
    spotter, times = malgwi.Spotter(malgwi.load(model_name), WAKE_WORDS), []
    for chunk_size in (len(samples), len(samples), 320):
        stream, start_time = spotter.stream(16_000), time.process_time()
        for start in range(0, len(samples), chunk_size):
            stream.feed(samples[start : start + chunk_size])
        times.append(time.process_time() - start_time)
    return times[2] / times[1]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["typed", "enrolled", "list", "speed"])
    parser.add_argument("--model", default="en")
    parser.add_argument("--recordings", type=int, help="Maximum number of recordings from each set, for a quick run.")
    options = parser.parse_args()
    if modes := [part for part in options.parts if part in ("typed", "enrolled")]:
        header = ["", "Missed", " / ".join(WAKE_WORDS), "Extra detections", "False alarms", "For each word and hour"]
        print_table(header, benchmark_wake_words(options.model, modes, options.recordings))
    if "korean" in options.parts:
        print(benchmark_korean_false_alarms(options.model, options.recordings))
    if "list" in options.parts:
        header = ["Threshold", "Found", "Right", "Mean confidence", "Calibration error", "False alarms a word and hour"]
        print_table(header, benchmark_keyword_list(options.model, options.recordings))
    if "speed" in options.parts:
        header = ["Keywords", "Audio", "malgwi", "PocketSphinx", "Times as fast", "malgwi's MB"]
        print_table(header, benchmark_speed(options.model, options.recordings))
        print(
            f"\nIn chunks of 20 ms, a stream costs {measure_streaming_overhead(options.model):.1f} times the CPU of "
            "a file."
        )


if __name__ == "__main__":
    main()
