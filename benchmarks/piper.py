"""English speech synthesis with Piper's voices. Needs onnxruntime and the program espeak-ng."""

import json
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from malgwi.audio.resampling import WIDEBAND_RATE, Resampler

REPOSITORY = "rhasspy/piper-voices"
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
MARGIN_SECONDS = 0.3


@cache
def load_voice(voice):
    config = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICES[voice]}.json")).read_text("utf-8"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return config, onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, VOICES[voice]), options)


def synthesize(text, voice="ljspeech"):
    """Samples at 16 kHz. Piper's input is eSpeak phonemes, each followed by a blank, between start and end symbols."""
    config, session = load_voice(voice)
    command = ["espeak-ng", "-v", config["espeak"]["voice"], "-q", "--ipa", text]
    phonemes = ", ".join(
        line.strip() for line in subprocess.check_output(command, encoding="utf-8").strip().splitlines()
    )
    ids = [config["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{phonemes}.$")]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.array([0.667, 1, 0.8], np.float32)}
    samples = session.run(None, inputs)[0].ravel()
    resampled = Resampler(config["audio"]["sample_rate"], WIDEBAND_RATE).feed(samples, last=True)
    return np.pad(resampled, round(MARGIN_SECONDS * WIDEBAND_RATE))
