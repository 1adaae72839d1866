"""Derive commands of many lengths from recordings.

Each recording is scored once, then cut and concatenated at the frame level, with its waveform.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import soxr

from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.transforms import apply_affine
from malgwi.audio.io import Audio
from malgwi.augmentation.nonspeech import synthesize_nonspeech
from malgwi.augmentation.perturbation import perturb_audio
from malgwi.core.errors import AudioError
from malgwi.core.types import Bools, Floats, Longs
from malgwi.corpus.recording import Recording
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.lattice import LatticeSpan
from malgwi.features.front_end import Features
from malgwi.features.spectrum import FRAME_RATE
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.word_graph import WordGraph
from malgwi.model.model import Model
from malgwi.recognition.fmllr_pass import FmllrPass
from malgwi.recognition.online_decoder import SENTENCE_PAUSES, Decoder, OnlineDecoder
from malgwi.recognition.stream import trim_to_speech

MAX_RECORDING_SECONDS = 40.0  # applies to recordings of speech
MAX_COMMAND_WORDS = 24
MIN_PAUSE_FRAMES, MARGIN_FRAMES = 10, 25
MIN_SEGMENT_FRAMES = 35  # in continuous speech, shorter words are too reduced to represent commands
CLIP_SECONDS_RANGE, MAX_CLIP_COUNT = (0.6, 3.0), 8  # per recording to reject
# (probability, SNR range in dB) of voice perturbation and added noise. Whole-word models need more, or every result in
# noise gets a low confidence; but with word centroids, that would loosen the distance threshold.
AUGMENTATION, WHOLE_WORD_AUGMENTATION = (0.2, (12.0, 40.0)), (0.4, (3.0, 40.0))
TRANSIENT_PROBABILITY, MAX_TRANSIENT_FRAMES = 0.12, 40
# per segment
REVERSE_PROBABILITY, NONSPEECH_PROBABILITY, CONCATENATE_PROBABILITY, SPLICE_PROBABILITY = 0.1, 0.08, 0.15, 0.3

Tokens = tuple[str, ...]


class ScoredSegment(NamedTuple):
    tokens: Tokens  # empty if the segment should be rejected
    frames: Floats
    speech_mask: Bools
    frame_scores: Floats  # (frame_count, pdf_count)
    samples: Floats  # (frame_count, samples per frame shift)
    is_speech: bool = True

    @property
    def audio(self) -> Audio:
        return Audio(self.samples.ravel(), self.samples.shape[1] * FRAME_RATE)

    def select_frames(self, tokens: Tokens, rows: Longs) -> ScoredSegment:
        return ScoredSegment(
            tokens, self.frames[rows], self.speech_mask[rows], self.frame_scores[rows], self.samples[rows]
        )

    def decode_scores(self, decoder: Decoder) -> DecodedUtterance | None:
        acoustic = decoder.model.acoustic
        online_decoder = OnlineDecoder(decoder.search, acoustic.emissions, acoustic.units.background_pdf)
        online_decoder.feed_scored(Features(self.frames, self.speech_mask), self.frame_scores)
        return online_decoder.finish()


def build_segments(
    utterances: Sequence[tuple[Recording, Tokens]], model: Model, rng: np.random.Generator
) -> list[ScoredSegment]:
    """Return whole recordings, spans of them, and synthetic non-words. Unreadable recordings are skipped."""
    segments: list[ScoredSegment] = []
    for recording, tokens in utterances:
        with suppress(AudioError):
            segments += _segment_recording(recording.read(), tokens, model, rng)
    rate = model.front_end.sample_rate
    nonspeech_clips = [
        synthesize_nonspeech(rng, rate) for _ in range(rng.binomial(len(segments), NONSPEECH_PROBABILITY))
    ]
    segments += [_score_audio(clip, (), model)._replace(is_speech=False) for clip in nonspeech_clips]
    segments = [segment for segment in segments if segment.speech_mask.any()]
    if transients := [
        segment for segment in segments if not segment.is_speech and segment.speech_mask.sum() <= MAX_TRANSIENT_FRAMES
    ]:
        # simulates a click or a breath
        for index in np.flatnonzero(rng.random(len(segments)) < TRANSIENT_PROBABILITY).tolist():
            if len(segments[index].tokens) > 1 or (segments[index].tokens and model.unit_type == "phone"):
                segments[index] = _concatenate_segments(
                    [transients[rng.integers(len(transients))], segments[index]][:: rng.choice([1, -1])]
                )
    if word_segments := [segment for segment in segments if len(segment.tokens) == 1 and model.unit_type == "word"]:
        for _ in range(rng.binomial(len(word_segments), CONCATENATE_PROBABILITY)):
            segments.append(
                _concatenate_segments(
                    [
                        word_segments[word_index]
                        for word_index in rng.integers(len(word_segments), size=rng.integers(2, 5))
                    ]
                )
            )
        for first_index, second_index in rng.integers(
            len(word_segments), size=(rng.binomial(len(word_segments), SPLICE_PROBABILITY), 2)
        ):
            if word_segments[first_index].tokens != word_segments[second_index].tokens:
                segments.append(
                    _splice_segments(word_segments[first_index], word_segments[second_index], rng.uniform(0.3, 0.7))
                )
    return segments


def _segment_recording(audio: Audio, tokens: Tokens, model: Model, rng: np.random.Generator) -> Iterator[ScoredSegment]:
    if not tokens:
        yield from (_score_audio(clip, (), model)._replace(is_speech=False) for clip in _sample_clips(audio, rng))
        return
    if not 0.05 < audio.duration <= MAX_RECORDING_SECONDS:
        return
    augment_probability, snr_db = (
        AUGMENTATION if model.unit_type == "phone" or model.word_centroids else WHOLE_WORD_AUGMENTATION
    )
    if rng.random() < augment_probability:
        audio = perturb_audio(audio, rng, color_db=3.0, snr_db=snr_db, max_pause_seconds=0.5)
    # reversed audio is speech-like but out of vocabulary
    if model.unit_type == "word" and rng.random() < REVERSE_PROBABILITY:
        yield _score_audio(Audio(audio.samples[::-1].copy(), audio.rate), (), model)
    full_segment = _score_audio(audio, tokens, model)
    if len(tokens) == 1:
        yield full_segment
        return
    lexicon = compile_lexicon(tokens, model.acoustic.units, model.pronouncer)
    word_graph = WordGraph.from_sentence(tokens, range(len(tokens)))
    aligner = Decoder(model, word_graph, lexicon, SENTENCE_PAUSES, model.search.widen_for_grammar())
    if (aligned := full_segment.decode_scores(aligner)) is None:
        return
    # fMLLR on a single command is worse than on the whole recording, but better than none, so use both cases.
    if isinstance(model.adapted_emissions, Gaussians) and rng.random() < 0.5:
        frames = apply_affine(
            FmllrPass(aligner, model.adapted_emissions).estimate_transform([aligned]), full_segment.frames
        )
        full_segment = full_segment._replace(frames=frames, frame_scores=model.adapted_emissions.score_frames(frames))
    if len(tokens) <= MAX_COMMAND_WORDS:
        yield full_segment
    yield from _cut_word_spans(full_segment, aligned.lattice.get_word_spans(next(aligned.lattice.iterate_nbest())), rng)


def _score_audio(audio: Audio, tokens: Tokens, model: Model) -> ScoredSegment:
    (frames, speech_mask), start_frame = trim_to_speech(model.front_end.compute_features(audio))
    rate = model.front_end.sample_rate
    shift, samples = (
        rate // FRAME_RATE,
        audio.samples if audio.rate == rate else soxr.resample(audio.samples, audio.rate, rate),
    )
    samples = np.pad(samples, (0, len(frames) * shift))[start_frame * shift :][: len(frames) * shift]
    scores = model.acoustic.emissions.score_frames(frames)
    return ScoredSegment(tokens, frames, speech_mask, scores, samples.reshape(len(frames), shift))


def _sample_clips(audio: Audio, rng: np.random.Generator) -> Iterator[Audio]:
    if audio.duration <= CLIP_SECONDS_RANGE[1]:
        yield audio
        return
    for _ in range(min(MAX_CLIP_COUNT, int(audio.duration / 2))):
        length = int(rng.uniform(*CLIP_SECONDS_RANGE) * audio.rate)
        start = rng.integers(len(audio.samples) - length + 1)
        yield Audio(audio.samples[start : start + length], audio.rate)


def _cut_word_spans(
    full_segment: ScoredSegment, words: list[LatticeSpan], rng: np.random.Generator
) -> Iterator[ScoredSegment]:
    """Yield the word spans between pauses, and some random spans, padded with the recording's own silence."""
    is_silence = ~full_segment.speech_mask
    for word in words:
        is_silence[word.start : word.end] = False
    margin_rows = np.flatnonzero(is_silence)[:MARGIN_FRAMES]
    pause_indices = [
        word_index
        for word_index in range(1, len(words))
        if words[word_index].start - words[word_index - 1].end >= MIN_PAUSE_FRAMES
    ]
    word_ranges = [*pairwise([0, *pause_indices, len(words)])]
    for first in rng.integers(len(words), size=1 + len(words) // 8).tolist():
        word_ranges.append((first, min(len(words), first + int(rng.choice([1, 1, 2, 3])))))
    for first in rng.integers(len(words), size=len(words) // 16).tolist():
        word_ranges.append((first, min(len(words), first + int(rng.integers(6, 18)))))
    for first, last in dict.fromkeys(word_ranges):
        start, end = words[first].start, words[last - 1].end
        if last - first < min(len(words), MAX_COMMAND_WORDS) and end - start >= MIN_SEGMENT_FRAMES:
            yield full_segment.select_frames(
                full_segment.tokens[first:last], np.concatenate([margin_rows, np.arange(start, end), margin_rows])
            )


def _splice_segments(first: ScoredSegment, second: ScoredSegment, split_fraction: float) -> ScoredSegment:
    """Concatenate the start of one word and the end of another, which gives a near miss of both."""
    first_end, second_start = (
        int(np.quantile(np.flatnonzero(segment.speech_mask), split_fraction)) for segment in (first, second)
    )
    return _concatenate_segments(
        [
            first.select_frames((), np.arange(first_end)),
            second.select_frames((), np.arange(second_start, len(second.speech_mask))),
        ]
    )


def _concatenate_segments(segments: list[ScoredSegment]) -> ScoredSegment:
    tokens, *arrays, _ = zip(*segments, strict=True)
    frames, speech_mask, frame_scores, samples = map(np.concatenate, arrays)
    return ScoredSegment(sum(tokens, ()), frames, speech_mask, frame_scores, samples)
