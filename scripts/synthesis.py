"""Speech synthesis with Kokoro (hexgrad; Apache-2.0), from phonemes, in any blend of its 54 voices.

`KOKORO_FOLDER` may name a local copy of its hub repository.
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

import malgwi
from malgwi.features.spectrum import FRAME_RATE
from malgwi.training.neural.targets import LabeledUtterance

KOKORO_REPOSITORY, KOKORO_RATE, SAMPLE_RATE = "onnx-community/Kokoro-82M-v1.0-ONNX", 24_000, 16_000
# The first letter of a voice is its language: American, British, Spanish, French, Hindi, Italian, Japanese,
# Portuguese or Mandarin.
VOICES = """
    af_alloy af_aoede af_bella af_heart af_jessica af_kore af_nicole af_nova af_river af_sarah af_sky am_adam am_echo
    am_eric am_fenrir am_liam am_michael am_onyx am_puck am_santa bf_alice bf_emma bf_isabella bf_lily bm_daniel
    bm_fable bm_george bm_lewis ef_dora em_alex em_santa ff_siwis hf_alpha hf_beta hm_omega hm_psi if_sara im_nicola
    jf_alpha jf_gongitsune jf_nezumi jf_tebukuro jm_kumo pf_dora pm_alex pm_santa zf_xiaobei zf_xiaoni zf_xiaoxiao
    zf_xiaoyi zm_yunjian zm_yunxi zm_yunxia zm_yunyang
""".split()  # noqa: SIM905
MIN_PHONEMES_PER_LINE = 170  # Kokoro garbles isolated words, so phrases are synthesized together, then split
MIN_PAUSE_FRAMES = 14


class SynthesisLine(NamedTuple):
    text: str
    tokens: list[int]
    voice: str
    style: np.ndarray  # (256,) timbre, then prosody
    speed: float


def build_random_line(
    phrases: Iterator[tuple[str, str]], languages: str, speed: float, rng: np.random.Generator
) -> SynthesisLine:
    """Build a line from `phrases`, which yields (text, phonemes).

    The voice is from one of `languages`, blended with a random voice of any language.
    """
    texts, phonemes = [], ""
    while len(phonemes) < MIN_PHONEMES_PER_LINE:
        text, phrase_phonemes = next(phrases)
        texts.append(text)
        phonemes += phrase_phonemes + rng.choice([". ", ". ", ". ", "! ", "? ", ", ", "… "])
    tokens = [_load_vocabulary()[phoneme] for phoneme in phonemes.strip()]
    voice, other_voice = (
        str(rng.choice([voice_name for voice_name in VOICES if voice_name[0] in languages])),
        str(rng.choice(VOICES)),
    )
    base_style, other_style = (
        _load_styles(voice_name)[rng.integers(20, len(tokens))] for voice_name in (voice, other_voice)
    )
    style = base_style + (other_style - base_style) * rng.uniform(-0.15, [0.7, 0.45]).repeat(128)
    return SynthesisLine(" ".join(texts), [0, *tokens, 0], voice, style.astype(np.float32), speed)


def build_plain_line(text: str, phonemes: str, voice: str) -> SynthesisLine:
    tokens = [_load_vocabulary()[phoneme] for phoneme in phonemes]
    return SynthesisLine(text, [0, *tokens, 0], voice, _load_styles(voice)[len(tokens)], 1.0)


def synthesize_lines(lines: Sequence[SynthesisLine], directory: Path) -> list[malgwi.Recording]:
    """Synthesize each line into `directory`, skipping files that already exist."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{index}.wav" for index in range(len(lines))]
    for line, path in zip(lines, paths, strict=True):
        if not path.exists():
            synthesize_line(line, path)
    return [
        malgwi.Recording(str(path), str(path), line.text, line.voice) for line, path in zip(lines, paths, strict=True)
    ]


def synthesize_line(line: SynthesisLine, path: Path) -> None:
    inputs = {"input_ids": np.array([line.tokens]), "style": line.style[None], "speed": np.float32([line.speed])}
    samples = soxr.resample(_load_session().run(None, inputs)[0].ravel(), KOKORO_RATE, SAMPLE_RATE)
    soundfile.write(
        path.with_suffix(".part"), samples / max(1, np.abs(samples).max()), SAMPLE_RATE, "PCM_16", format="WAV"
    )
    path.with_suffix(".part").replace(path)


def cut_at_pauses(utterance: LabeledUtterance, background_pdf: int) -> Iterator[LabeledUtterance]:
    speech_frames = np.flatnonzero(utterance.pdf_ids > background_pdf)
    pause_midpoints = (speech_frames[1:] + speech_frames[:-1])[np.diff(speech_frames) > MIN_PAUSE_FRAMES] // 2
    for start, end in pairwise([0, *pause_midpoints.tolist(), len(utterance.pdf_ids)]):
        recording = replace(utterance.recording, start=start / FRAME_RATE, end=end / FRAME_RATE)
        yield LabeledUtterance(
            recording,
            utterance.pdf_ids[start:end],
            utterance.boundary_frames[(utterance.boundary_frames > start) & (utterance.boundary_frames < end)] - start,
        )


def load_whisper_subwords() -> list[str]:
    """Return Whisper's subword vocabulary, most frequent first. A word-initial subword starts with a space."""
    from transformers import WhisperTokenizer

    tokenizer = WhisperTokenizer.from_pretrained("openai/whisper-base")
    return [
        tokenizer.decode([token_id], clean_up_tokenization_spaces=False) for token_id in range(tokenizer.vocab_size)
    ]


def _get_kokoro_file(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return (
        Path(directory, name)
        if (directory := os.environ.get("KOKORO_FOLDER"))
        else Path(hf_hub_download(KOKORO_REPOSITORY, name))
    )


@cache
def _load_vocabulary() -> dict[str, int]:
    return json.loads(_get_kokoro_file("tokenizer.json").read_text("utf-8"))["model"]["vocab"]


@cache
def _load_styles(voice: str) -> np.ndarray:
    """Return the style vectors of `voice`, one per utterance length. Shape (length_count, 256)."""
    return np.fromfile(_get_kokoro_file(f"voices/{voice}.bin"), np.float32).reshape(-1, 256)


@cache
def _load_session():
    import onnxruntime

    return onnxruntime.InferenceSession(
        _get_kokoro_file("onnx/model.onnx"), providers=onnxruntime.get_available_providers()
    )
