"""Synthesize the recordings of ``malgwi demo``. Requires the espeak-ng program and the onnxruntime package.

python -m scripts.make_demo_audio
"""

import io
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.piper import synthesize
from malgwi.audio.io import read_audio_bytes
from malgwi.audio.resampling import Resampler
from malgwi.core.files import write_file
from malgwi.core.types import Floats

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "src" / "malgwi" / "cli" / "demo_audio"
SAMPLE_RATE = 16_000
MARGIN_SAMPLES = SAMPLE_RATE // 10  # silence on each side of the word
NOISE_LEVEL = 3e-4  # A real microphone never produces digital silence.
COMPRESSION = 0.972  # libsndfile maps 0 to 1 onto Opus bit rates from 256 to 6 kbit/s.

NUMERALS = dict(zip("영일이삼사오육칠팔구십백천", [*range(11), 100, 1000], strict=True))
SENTENCES = {"command": "Turn on the kitchen light.", "stray": "I wonder whether it will rain tomorrow."}


class EspeakVoice(NamedTuple):
    variant: str
    pitch: int  # 0 to 99
    words_per_minute: int


VOICES = {
    "train": [
        EspeakVoice("m1", 40, 150),
        EspeakVoice("m2", 55, 125),
        EspeakVoice("m4", 35, 165),
        EspeakVoice("m6", 60, 140),
        EspeakVoice("f1", 50, 135),
        EspeakVoice("f2", 60, 160),
        EspeakVoice("f4", 45, 120),
        EspeakVoice("f5", 55, 145),
    ],
    "test": [EspeakVoice("m3", 45, 135), EspeakVoice("m7", 50, 155), EspeakVoice("f3", 50, 140)],
}


def synthesize_korean(word: str, voice: EspeakVoice, rng: np.random.Generator) -> Floats:
    options = ["-v", f"ko+{voice.variant}", "-p", str(voice.pitch), "-s", str(voice.words_per_minute)]
    wav = subprocess.run(["espeak-ng", *options, "--stdout", word], check=True, capture_output=True).stdout
    audio = read_audio_bytes(wav, "espeak-ng")
    samples = Resampler(audio.rate, SAMPLE_RATE).feed(audio.samples, last=True)
    audible = np.flatnonzero(np.abs(samples) > 3 * NOISE_LEVEL)
    padded: Floats = np.pad(0.7 * samples[audible[0] : audible[-1]], MARGIN_SAMPLES)
    padded += NOISE_LEVEL * rng.standard_normal(len(padded), dtype=np.float32)
    return padded


def encode_opus(samples: Floats, compression: float = COMPRESSION) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, format="OGG", subtype="OPUS", compression_level=compression)
    return file.getvalue()


def main() -> None:
    for name, sentence in SENTENCES.items():
        write_file(OUTPUT_DIRECTORY / f"{name}.opus", encode_opus(synthesize(sentence), 0.9))
    write_file(
        OUTPUT_DIRECTORY / "typed.tsv",
        "path\ttext\n" + "".join(f"{name}.opus\t{text}\n" for name, text in SENTENCES.items()),
    )
    rng = np.random.default_rng(0)
    for split, voices in VOICES.items():
        rows = ["path\ttext\tspeaker\n"]
        for voice in voices:
            for word, number in NUMERALS.items():
                name = f"{voice.variant}_{number}.opus"
                write_file(OUTPUT_DIRECTORY / name, encode_opus(synthesize_korean(word, voice, rng)))
                rows.append(f"{name}\t{word}\t{voice.variant}\n")
        write_file(OUTPUT_DIRECTORY / f"{split}.tsv", "".join(rows))


if __name__ == "__main__":
    main()
