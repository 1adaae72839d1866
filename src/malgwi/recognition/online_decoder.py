"""Online decoding of feature frames to a lattice."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from malgwi.acoustic.emissions import Emissions
from malgwi.core.types import Bools, Floats
from malgwi.decoder.beam_search import BeamSearch, DecoderState, SearchSettings
from malgwi.decoder.decoded_utterance import DecodedUtterance, FrameReferenceScores
from malgwi.decoder.lattice import Lattice
from malgwi.features.front_end import Features
from malgwi.graph.compiler import compile_graph
from malgwi.graph.lexicon import CompiledLexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import WordGraph
from malgwi.model.model import Model

BLOCK_FRAMES = 256  # frames scored per batch when the scores are not cached
MAX_CACHED_SCORES = 12_000_000  # per utterance; above this, consumers rescore the frames
RETRY_BEAM_SCALES = (4, 1000)  # tried in turn while no path reaches a final state

SENTENCE_PAUSES = PauseWeights(silence=0.0)
COMMAND_PAUSES = PauseWeights(silence=0.0, filler=-3.0)


class Decoder:
    """The compiled decoding graph and beam search for one model and one word graph."""

    def __init__(
        self,
        model: Model,
        word_graph: WordGraph,
        lexicon: CompiledLexicon,
        pauses: PauseWeights,
        settings: SearchSettings,
        *,
        keep_phone_ends: bool = False,
    ) -> None:
        self.model, self.word_graph, self.lexicon, self.pauses = model, word_graph, lexicon, pauses
        graph = compile_graph(word_graph, lexicon, pauses, model.acoustic, keep_phone_ends=keep_phone_ends)
        self.search = BeamSearch(graph, model.acoustic.self_loop_probs, settings)

    @cached_property
    def first_pass_search(self) -> BeamSearch:
        """A search with a narrower beam, for a pass that only provides alignments for fMLLR."""
        full = self.search.settings
        if self.model.adapted_emissions is None:
            return self.search
        narrow = replace(full, beam=0.7 * full.beam, lattice_beam=0.0, max_active=full.max_active // 3)
        return BeamSearch(self.search.graph, self.model.acoustic.self_loop_probs, narrow)

    def with_settings(self, settings: SearchSettings) -> Decoder:
        """A decoder with other search settings that shares the compiled graph."""
        decoder = copy(self)
        decoder.search = BeamSearch(self.search.graph, self.model.acoustic.self_loop_probs, settings)
        vars(decoder).pop("first_pass_search", None)
        return decoder

    def start_utterance(self) -> OnlineDecoder:
        """Start the first pass over one utterance. It is the only pass for a model without `adapted_emissions`."""
        acoustic, is_last_pass = self.model.acoustic, self.model.adapted_emissions is None
        return OnlineDecoder(
            self.first_pass_search, acoustic.emissions, acoustic.units.background_pdf, cache_scores=is_last_pass
        )

    def decode(self, features: Features, emissions: Emissions, *, fast: bool = False) -> DecodedUtterance | None:
        """Decode one utterance. `fast` is for fMLLR estimation: it narrows the beam and scores every second frame."""
        search, stride = (self.first_pass_search, 2) if fast else (self.search, 1)
        online_decoder = OnlineDecoder(
            search, emissions, self.model.acoustic.units.background_pdf, stride, cache_scores=not fast
        )
        online_decoder.feed(features)
        return online_decoder.finish()


class OnlineDecoder:
    """One decoding pass over one utterance, fed incrementally."""

    def __init__(
        self,
        search: BeamSearch,
        emissions: Emissions,
        background_pdf: int,
        stride: int = 1,
        *,
        cache_scores: bool = True,
    ) -> None:
        self._search, self._emissions, self._background_pdf, self._stride = search, emissions, background_pdf, stride
        self.state, self._score_count = DecoderState(search), 0
        self._blocks: list[tuple[Floats, Floats, Floats, Bools]] = []
        self._scores: list[Floats] | None = [] if cache_scores else None  # per block

    def feed(self, features: Features) -> None:
        """Score and decode `features`.

        Scores that will be cached are computed in one block, to avoid a concatenation.
        """
        is_cached = self._scores is not None and len(features.frames) * self._emissions.pdf_count <= MAX_CACHED_SCORES
        block_size = max(BLOCK_FRAMES, len(features.frames) * is_cached)
        for start in range(0, len(features.frames), block_size):
            frames = features.frames[start : start + block_size]
            is_speech = features.is_speech[start : start + block_size]
            scores = self._emissions.score_frames(np.ascontiguousarray(frames[:: self._stride]))
            if self._stride > 1:
                scores = scores.repeat(self._stride, axis=0)[: len(frames)]
            self.feed_scored(Features(frames, is_speech), scores)

    def feed_scored(self, features: Features, scores: Floats) -> None:
        """Decode frames whose `scores` are already computed."""
        self.state.feed(scores)
        self._blocks.append(
            (features.frames, scores[:, self._background_pdf].copy(), scores.max(axis=1), features.is_speech)
        )
        self._score_count += scores.size
        if self._scores is not None and self._score_count <= MAX_CACHED_SCORES:
            self._scores.append(scores)
        else:
            self._scores = None

    def finish(self) -> DecodedUtterance | None:
        """None if no frame is speech, or if the utterance is too short for any sentence."""
        if not any(is_speech.any() for *_, is_speech in self._blocks):
            return None
        frames, *reference_scores = map(_concatenate_blocks, zip(*self._blocks, strict=True))
        raw_lattice = self.state.finish()
        for beam_scale in RETRY_BEAM_SCALES:
            if raw_lattice is None:
                retry_state = DecoderState(self._search, beam_scale)
                for scores in self._scores or (self._emissions.score_frames(block) for block, *_ in self._blocks):
                    retry_state.feed(scores)
                raw_lattice = retry_state.finish()
        if raw_lattice is None:
            return None
        lattice = Lattice(raw_lattice, self._search, len(frames))
        cached_scores = _concatenate_blocks(self._scores) if self._scores else None
        return DecodedUtterance(
            lattice, FrameReferenceScores(*reference_scores), frames, self._emissions, scores=cached_scores
        )


def _concatenate_blocks(blocks: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
