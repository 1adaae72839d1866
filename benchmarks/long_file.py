"""Peak memory of `malgwi recognize` without --segment, on concatenated recordings of librispeech/extra."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

import malgwi
from malgwi.recognition.long_recording import MAX_WHOLE_DURATION

SAMPLE_RATE = 16_000


def write_long_file(table: Path, audio_path: Path, sentences_path: Path, duration: float) -> None:
    """Write `duration` seconds of speech, and its sentences as the text of a language model."""
    remaining_count, sentences = round(duration * SAMPLE_RATE), []
    with soundfile.SoundFile(audio_path, "w", SAMPLE_RATE, 1) as file:
        for recording in malgwi.read_data([table]):
            samples = recording.read().samples[:remaining_count]
            file.write(samples)
            sentences.append(recording.text or "")
            if not (remaining_count := remaining_count - len(samples)):
                break
    sentences_path.write_text("\n".join(sentences))


def measure_recognition(model: str, audio_path: Path, sentences_path: Path) -> tuple[float, int]:
    """The peak resident memory of the command in MB, and the number of words in its result."""
    arguments = ["recognize", "-m", model, "--lm", str(sentences_path), "--format", "json", str(audio_path)]
    with subprocess.Popen([sys.executable, "-m", "malgwi", *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout
        word_count = len(json.load(process.stdout)["words"])
        return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6, word_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="A table of 16 kHz recordings, such as librispeech/extra.tsv.")
    parser.add_argument("-m", "--model", default="en")
    parser.add_argument("--quick", action="store_true", help="5 minutes of audio instead of 30.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "long.wav"), Path(directory, "sentences.txt")
        for duration in (MAX_WHOLE_DURATION, 300 if options.quick else 1800):
            write_long_file(options.table, *paths, duration)
            peak_megabytes, word_count = measure_recognition(options.model, *paths)
            print(f"{duration / 60:.0f} min: peak {peak_megabytes:.0f} MB, {word_count} words", flush=True)


if __name__ == "__main__":
    main()
