"""Maps real English and synthetic Korean speech onto the tied phone states that `ko` is trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.tree import DecisionTree
from malgwi.audio.io import Audio
from malgwi.confidence.features.gop import map_pdfs_to_states
from malgwi.corpus.recording import Recording
from malgwi.features.spectrum import FRAME_RATE
from malgwi.text.phones import ENGLISH_VOWELS, KOREAN_PHONES
from malgwi.training.neural.targets import LabeledUtterance

STATES_PER_PHONE = 3
UNITS = Units.from_state_counts(dict.fromkeys(KOREAN_PHONES, STATES_PER_PHONE), silence_state_count=STATES_PER_PHONE)

# Korean candidates for each English phone. Each occurrence gets one at random, so that every Korean phone is trained on
# real speech. "a+i" is a diphthong, and y and w are the glides that start 야 and 와.
PREVOCALIC_PHONES = {
    "AA": "a a a eo", "AE": "a e", "AH": "eo eo eu eu a", "AO": "eo eo o", "EH": "e", "ER": "eo eu",
    "IH": "i i eu e", "IY": "i", "OW": "o o o eo", "UH": "eu eu u o", "UW": "u u u eu",
    "AW": "a+o", "AY": "a+i", "EY": "e e+i", "OY": "o+i", "Y": "y", "W": "w",
    "K": "k k g", "T": "t t d tt", "P": "p p b", "G": "g kk", "D": "d d tt tt r n", "B": "b b pp pp m",
    "CH": "ch ch j", "JH": "j jj", "S": "s ss", "SH": "s s ss ch", "Z": "s j", "ZH": "j", "HH": "h",
    "F": "p h", "V": "b", "TH": "s tt", "DH": "d tt", "M": "m", "N": "n", "NG": "ng", "L": "r r lf", "R": "r w",
}  # fmt: skip
DEFAULT_PHONES = PREVOCALIC_PHONES | {
    "K": "kf kf k", "G": "kf g", "T": "tf tf t", "D": "tf d", "P": "pf pf p", "B": "pf b", "V": "pf b",
    "M": "mf", "N": "nf", "L": "lf lf lf o eo", "R": "eo eo lf",
}  # fmt: skip
POST_S_PHONES = {"K": "kk", "T": "tt", "P": "pp"}  # stops are unaspirated after S
# the probability that a final stop's burst is muted, as in Korean
FINAL_STOPS, UNRELEASED_PROBABILITY = ("kf", "tf", "pf"), 0.85
BURST_FRAMES = 10  # max frames that a burst extends into the following pause


@dataclass(frozen=True, slots=True)
class MutedBurstRecording(Recording):
    muted_spans: tuple[tuple[int, int], ...] = ()  # (start, end) in frames

    def read(self) -> Audio:
        audio = Recording.read(self)
        gains = np.ones(len(audio.samples) * FRAME_RATE // audio.rate + 1)
        for start, end in self.muted_spans:
            gains[start:end] = 0.02
        frames = np.arange(len(audio.samples)) * FRAME_RATE / audio.rate - 1
        return Audio(audio.samples * np.interp(frames, np.arange(len(gains)), gains).astype(np.float32), audio.rate)


def get_vowel_after_glide(phone: str) -> str:
    """Return the vowel of a glide-vowel phone. ㅝ is written wo, but its vowel is ㅓ."""
    return "eo" if phone == "wo" else phone[1:]


def _get_state_names(phone: str) -> list[str]:
    """Return the tied state names of `phone`. A diphthong or glide-vowel phone reuses its components' states."""
    if "+" in phone or phone == "ui":
        first, second = phone.replace("ui", "eu+i").split("+")
        return [f"{first} 0", f"{first} 1", f"{second} 2"]
    if phone[0] in "yw":
        return [phone[0], *(f"{get_vowel_after_glide(phone)} {state}" if phone[1:] else phone for state in (1, 2))]
    return [f"{phone} {state}" for state in range(STATES_PER_PHONE)]


_STATE_NAMES = [name for phone in KOREAN_PHONES for name in _get_state_names(phone)]
_PDFS = {name: UNITS.background_pdf + 1 + index for index, name in enumerate(dict.fromkeys(_STATE_NAMES))}


def build_tied_model(synthetic_model: AcousticModel) -> AcousticModel:
    """Return a model with tied states. Its emissions are placeholders that training replaces."""
    filler_pdf_count = UNITS.background_pdf + 1
    state_pdfs = np.array([*range(filler_pdf_count), *map(_PDFS.get, _STATE_NAMES)], np.int32)
    self_loop_probs = np.append(
        synthetic_model.self_loop_probs[:filler_pdf_count], np.full(len(_PDFS), 0.7, np.float32)
    )
    return AcousticModel(
        UNITS,
        replace(DecisionTree.create_untied(UNITS.state_count), link=state_pdfs),
        synthetic_model.emissions,
        self_loop_probs,
    )


def untie_model(model: AcousticModel) -> AcousticModel:
    """Return an equivalent model with one pdf per state, which confidence scoring and the spotter require."""
    softmax, state_pdfs = model.emissions, model.tree.link
    log_tie_counts = np.log(np.bincount(state_pdfs)[state_pdfs], dtype=np.float32)
    emissions = replace(softmax, weights=softmax.weights[:, state_pdfs], bias=softmax.bias[state_pdfs] - log_tie_counts)
    emissions = replace(emissions, log_prior=softmax.log_prior[state_pdfs] - log_tie_counts)
    return AcousticModel(
        UNITS, DecisionTree.create_untied(UNITS.state_count), emissions, model.self_loop_probs[state_pdfs]
    )


def relabel_utterances(
    utterances: Sequence[LabeledUtterance], model: AcousticModel, rng: np.random.Generator
) -> Iterator[LabeledUtterance]:
    """Convert the pdf labels from `model`, English or Korean, to the tied pdfs."""
    pdf_to_state = map_pdfs_to_states(model.tree, model.units.state_count)
    for utterance in utterances:
        states = pdf_to_state[utterance.pdf_ids]
        units = model.units.first_state.searchsorted(states, "right") - 1
        segments = [(model.units.names[unit], len(list(unit_frames))) for unit, unit_frames in groupby(units.tolist())]
        pdfs, start, muted_spans = utterance.pdf_ids.copy(), 0, []
        for phone, (_, frame_count) in zip(
            map_to_korean_phones([name for name, _ in segments], rng), segments, strict=True
        ):
            if phone in FINAL_STOPS and rng.random() < UNRELEASED_PROBABILITY:
                is_pause = utterance.pdf_ids[start + frame_count :][:BURST_FRAMES] <= model.units.background_pdf
                muted_spans.append(
                    (start + max(1, frame_count // 3), start + frame_count + int(is_pause.cumprod().sum()))
                )
            if not phone.startswith("<"):
                phone_pdfs = np.array([_PDFS[name] for name in _get_state_names(phone)])
                pdfs[start : start + frame_count] = phone_pdfs[
                    states[start : start + frame_count] - model.units.first_state[units[start]]
                ]
            start += frame_count
        source = utterance.recording
        recording = MutedBurstRecording(
            source.path, source.audio, source.text, start=source.start, end=source.end, muted_spans=(*muted_spans,)
        )
        yield LabeledUtterance(recording, pdfs, utterance.boundary_frames)


def map_to_korean_phones(phones: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Sample one Korean phone for each of `phones`. Korean phones and pauses are unchanged."""
    korean_phones = []
    for previous_phone, phone, next_phone in zip(["", *phones], phones, [*phones[1:], ""], strict=False):
        mapping = PREVOCALIC_PHONES if next_phone in (*ENGLISH_VOWELS, "Y", "W", "R") else DEFAULT_PHONES
        after_s = POST_S_PHONES.get(phone) if previous_phone == "S" and mapping is PREVOCALIC_PHONES else None
        candidates = (after_s or mapping.get(phone, phone)).split()
        korean_phones.append(candidates[rng.integers(len(candidates))])
    return korean_phones
