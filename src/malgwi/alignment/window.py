"""Align one window of frames to a passage of the transcript."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from malgwi.acoustic.emissions import Emissions
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import BACKGROUND
from malgwi.acoustic.transforms import apply_affine
from malgwi.alignment.transcript_graph import TranscriptSpan, build_factor_graph, build_sequential_graph
from malgwi.confidence.features.likelihood import LikelihoodFeatures, compute_likelihood_features
from malgwi.core.types import Floats
from malgwi.decoder.beam_search import DecoderState, SearchSettings
from malgwi.decoder.decoded_utterance import DecodedUtterance, FrameReferenceScores
from malgwi.decoder.lattice import Lattice, LatticeSpan
from malgwi.features.front_end import Features
from malgwi.graph.lexicon import CompiledLexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import GARBAGE, WordGraph
from malgwi.model.model import Model
from malgwi.recognition.fmllr_pass import FmllrPass
from malgwi.recognition.online_decoder import Decoder

# Weights and beams are log likelihoods. The beam must keep a garbage path alive while a wrong word still scores well.
SEARCH_SETTINGS = SearchSettings(language_weight=1.0, beam=250.0, lattice_beam=1e-3, max_active=50_000)
PAUSES = PauseWeights(silence=-8.0)
# Bounds on GARBAGE's per-frame cost relative to the best pdf. A correct word costs about 4, and a wrong one about 14.
MIN_GARBAGE_COST, MAX_GARBAGE_COST = 8.0, 11.0
SILENCE_DISTANCE_FRAMES = 30  # frames this far from any speech frame are silence, even if a fricative fits the noise
STATIONARY_BLOCK_FRAMES = 60  # longer than the duration of one HMM state
SECOND_PASS_EXTRA_WORDS = 20  # words that the second pass may align beyond the last word of the first pass
# In n trials, spurious matches reach up to log n words, each with about this LLR. A match must exceed both bounds.
SPURIOUS_WORD_LLR = 100.0
FRAMES_PER_TRIAL = 100  # speech frames outside the transcript that count as one trial
INITIAL_UNALIGNED_FRAMES = 300  # assumed before a window that starts outside the transcript


class CompiledTranscript(NamedTuple):
    """A transcript with the pronunciations of its words in `model`."""

    model: Model
    words: tuple[str, ...]  # GARBAGE comes last
    lexicon: CompiledLexicon
    unpronounceable_words: frozenset[str] = frozenset()  # these have the pronunciation of GARBAGE


class AlignedSegment(NamedTuple):
    """An aligned transcript word, or a garbage segment."""

    word_index: int | None  # in the transcript; None for garbage
    start: int  # frames
    end: int
    llr: float  # log-likelihood ratio against GARBAGE
    evidence: LikelihoodFeatures
    phones: tuple[LatticeSpan, ...] = ()

    @property
    def speech_frame_count(self) -> float:
        return (self.end - self.start) * self.evidence.speech_fraction


class ScoredWindow:
    """A window whose frame scores are computed once and reused to search for several passages."""

    def __init__(self, transcript: CompiledTranscript, features: Features, emissions: Emissions) -> None:
        self.transcript, self.features, self.emissions = transcript, features, emissions
        self.frame_scores = frame_scores = emissions.score_frames(features.frames)
        background_pdf = transcript.model.acoustic.units.background_pdf
        self.reference_scores = FrameReferenceScores(
            frame_scores[:, background_pdf].copy(), frame_scores.max(axis=1), features.is_speech
        )
        # Unclipped, the background pdf would lose to any word sequence on music, and beat the correct words on an
        # atypical voice.
        best_scores = self.reference_scores.best
        self.garbage_scores = np.clip(
            self.reference_scores.background, best_scores - MAX_GARBAGE_COST, best_scores - MIN_GARBAGE_COST
        )
        self.garbage_scores = np.maximum(
            self.garbage_scores,
            best_scores - _compute_stationary_cost(frame_scores[:, background_pdf + 1 :], best_scores),
        )
        frame_scores[:, background_pdf] = self.garbage_scores
        is_silence = (
            np.convolve(features.is_speech, np.ones(2 * SILENCE_DISTANCE_FRAMES + 1))[
                SILENCE_DISTANCE_FRAMES:-SILENCE_DISTANCE_FRAMES
            ]
            == 0
        )
        frame_scores[is_silence, :background_pdf] = best_scores[is_silence, None]

    def align_passage(self, passage: TranscriptSpan, beam_scale: int = 1) -> WindowDecoding:
        decoder = self._build_decoder(build_sequential_graph(self.transcript.words, passage))
        return WindowDecoding(self, passage, beam_scale, decoder, self._decode_lattice(decoder, beam_scale))

    def find_anchor(self, word_indices: Sequence[int]) -> list[int]:
        """Return the longest consecutive sequence of `word_indices` on the best path."""
        lattice = self._decode_lattice(self._build_decoder(build_factor_graph(self.transcript.words, word_indices)), 1)
        groups = groupby(next(lattice.iterate_nbest()).words, lambda label: self.transcript.words[label] != GARBAGE)
        return max((list(labels) for is_text, labels in groups if is_text), key=len, default=[])

    def _decode_lattice(self, decoder: Decoder, beam_scale: int) -> Lattice:
        decoder_state = DecoderState(decoder.search, beam_scale)
        decoder_state.feed(self.frame_scores)
        if raw_lattice := decoder_state.finish():
            return Lattice(raw_lattice, decoder.search, len(self.frame_scores))
        return self._decode_lattice(decoder, 4 * beam_scale)  # the all-GARBAGE path is always final, so this terminates

    def _build_decoder(self, graph: WordGraph) -> Decoder:
        return Decoder(
            self.transcript.model, graph, self.transcript.lexicon, PAUSES, SEARCH_SETTINGS, keep_phone_ends=True
        )


@dataclass(frozen=True)
class WindowDecoding:
    """The lattice from aligning one passage in one window."""

    window: ScoredWindow
    passage: TranscriptSpan
    beam_scale: int
    decoder: Decoder
    lattice: Lattice

    @cached_property
    def segments(self) -> list[AlignedSegment]:
        """The non-silence segments of the best path, in time order."""
        path, garbage_label = next(self.lattice.iterate_nbest()), len(self.window.transcript.words) - 1
        phones = [phone for phone in self.lattice.get_phone_spans(path) if phone.label > BACKGROUND]
        segments = [
            AlignedSegment(
                None if span.label == garbage_label else span.label,
                span.start,
                span.end,
                span.acoustic_score - float(self.window.garbage_scores[span.start : span.end].sum()),
                compute_likelihood_features([span], self.window.reference_scores, is_whole_hypothesis=False),
                tuple(phone for phone in phones if span.start <= phone.start < span.end),
            )
            for span in self.lattice.get_word_spans(path)
        ]
        return _relabel_spurious_matches(segments, self.passage)

    @property
    def word_indices(self) -> list[int]:
        """Transcript indices of the aligned words."""
        return [segment.word_index for segment in self.segments if segment.word_index is not None]

    def rerun_with_fmllr(self) -> WindowDecoding:
        """Repeat the search on fMLLR-adapted features.

        Return `self` if the model has no adapted Gaussians or no word was aligned.
        """
        window, adapted_emissions = self.window, self.window.transcript.model.adapted_emissions
        if not isinstance(adapted_emissions, Gaussians) or not self.word_indices:
            return self
        first_pass = DecodedUtterance(self.lattice, window.reference_scores, window.features.frames, window.emissions)
        frames = apply_affine(
            FmllrPass(self.decoder, adapted_emissions).estimate_transform([first_pass]), first_pass.frames
        )
        adapted_window = ScoredWindow(window.transcript, Features(frames, window.features.is_speech), adapted_emissions)
        reachable_indices = [
            word_index
            for word_index in self.passage.word_indices
            if word_index <= self.word_indices[-1] + SECOND_PASS_EXTRA_WORDS
        ]
        return adapted_window.align_passage(self.passage._replace(word_indices=reachable_indices), self.beam_scale)


def _compute_stationary_cost(frame_scores: Floats, best_scores: Floats) -> Floats:
    """Per-frame cost, slightly below that of the best single pdf in each block of STATIONARY_BLOCK_FRAMES.

    GARBAGE must score at least this well, or one word would be stretched over an entire hum or hiss.
    """
    blocked_frame_count = len(best_scores) // STATIONARY_BLOCK_FRAMES * STATIONARY_BLOCK_FRAMES
    best_block_scores = (
        frame_scores[:blocked_frame_count]
        .reshape(-1, STATIONARY_BLOCK_FRAMES, frame_scores.shape[1])
        .mean(axis=1)
        .max(axis=1)
    )
    cost = np.maximum(
        best_scores[:blocked_frame_count].reshape(-1, STATIONARY_BLOCK_FRAMES).mean(axis=1) - best_block_scores - 0.5,
        0.1,
    )
    return np.pad(
        cost.repeat(STATIONARY_BLOCK_FRAMES), (0, len(best_scores) - blocked_frame_count), constant_values=np.inf
    )


def _relabel_spurious_matches(segments: list[AlignedSegment], passage: TranscriptSpan) -> list[AlignedSegment]:
    """Relabel a word sequence as garbage if it is too short or weak for the number of words and speech frames skipped
    before it.
    """
    relabeled: list[AlignedSegment] = []
    next_word_index = next(iter(passage.word_indices), 0)
    unaligned_frames = float(INITIAL_UNALIGNED_FRAMES * passage.starts_off_transcript)
    for _, group in groupby(segments, lambda segment: segment.word_index is None):
        sequence, is_significant = list(group), False
        if (first_index := sequence[0].word_index) is not None:
            trial_count = (1 + first_index - next_word_index) * (1 + unaligned_frames // FRAMES_PER_TRIAL)
            strength = min(len(sequence), sum(word.llr for word in sequence) / SPURIOUS_WORD_LLR)
            if is_significant := trial_count == 1 or strength >= math.log(trial_count):
                next_word_index, unaligned_frames = first_index + len(sequence), 0.0
        if not is_significant:
            sequence = [segment._replace(word_index=None, phones=()) for segment in sequence]
            unaligned_frames += sum(segment.speech_frame_count for segment in sequence)
        relabeled += sequence
    return relabeled
