"""Synthesize the recordings in examples/. Has the requirements of make_demo_audio.py and synthesis.py.

python -m scripts.make_example_audio
"""

from pathlib import Path

import soundfile
import soxr

from benchmarks.piper import synthesize
from malgwi.audio.resampling import TELEPHONE_RATE
from scripts.make_demo_audio import SAMPLE_RATE, SENTENCES
from scripts.synthesis import build_plain_line, synthesize_line

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "examples"
TELEPHONE_SENTENCES = {"transfer": "Send two hundred and fifty dollars to my savings account.", "yes": "Yes please."}


def main() -> None:
    soundfile.write(OUTPUT_DIRECTORY / "lights.wav", synthesize(SENTENCES["command"]), SAMPLE_RATE)
    soundfile.write(OUTPUT_DIRECTORY / "rain.wav", synthesize(SENTENCES["stray"]), SAMPLE_RATE)
    synthesize_line(
        build_plain_line("거실 불 켜 줘", "kɔɕil bul kʰjɔ ʥwo.", "jm_kumo"), OUTPUT_DIRECTORY / "lights-ko.wav"
    )
    for name, sentence in TELEPHONE_SENTENCES.items():
        samples = soxr.resample(synthesize(sentence), SAMPLE_RATE, TELEPHONE_RATE)
        soundfile.write(OUTPUT_DIRECTORY / f"{name}.wav", samples, TELEPHONE_RATE, "ULAW")


if __name__ == "__main__":
    main()
