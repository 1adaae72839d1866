"""Unsupervised fMLLR speaker adaptation from the hypotheses of an earlier pass."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from malgwi.acoustic.emissions import Occupancy
from malgwi.acoustic.fmllr_prior import FmllrPrior
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.transforms import accumulate_fmllr_stats, apply_affine
from malgwi.core.types import Floats
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.forward_backward import compute_transcript_posteriors
from malgwi.features.front_end import Features
from malgwi.graph.compiler import compile_untied_graph
from malgwi.graph.word_graph import WordGraph
from malgwi.model.model import Model
from malgwi.recognition.online_decoder import COMMAND_PAUSES, Decoder
from malgwi.recognition.utterance import slice_features

INITIAL_ESTIMATE_FRAMES, MAX_SPEAKER_FRAMES = 3_000, 30_000  # per speaker, for the initial and the final transform
MAX_ALIGNED_FRAMES = 6_000  # per utterance
BEAM, ACOUSTIC_SCALE = 30.0, 0.3

_PRIORS: WeakKeyDictionary[Model, FmllrPrior] = WeakKeyDictionary()


class FmllrPass:
    def __init__(self, decoder: Decoder, adapted_emissions: Gaussians) -> None:
        self._decoder, self._adapted_emissions, self._acoustic = decoder, adapted_emissions, decoder.model.acoustic
        self._model = decoder.model

    @property
    def _prior(self) -> FmllrPrior:
        """Cached per model, since building it takes longer than estimating a transform."""
        if self._model not in _PRIORS:
            _PRIORS[self._model] = FmllrPrior(
                self._adapted_emissions, self._acoustic.units.background_pdf + 1, self._model.speaker_transforms
            )
        return _PRIORS[self._model]

    def estimate_transform(self, first_passes: Iterable[DecodedUtterance]) -> Floats:
        """Estimate a transform from decoding passes over untransformed frames."""
        frames, speech_occupancy = self._concatenate_utterances(
            (decoded.frames, self._align_speech(decoded)) for decoded in first_passes
        )
        # Component posteriors come first from the speaker-independent model, then from the transformed frames.
        speaker_independent = self._acoustic.emissions
        assert isinstance(speaker_independent, Gaussians)
        return self._refine_transform(
            frames,
            speech_occupancy,
            self._solve_transform(frames, speaker_independent.compute_component_posteriors(frames, speech_occupancy)),
        )

    def estimate_speaker_transform(self, utterances: Iterable[Features]) -> Floats:
        """Estimate an initial transform from the first utterances, decode all utterances with it, and re-estimate."""
        selected = [
            slice_features(utterance, slice(MAX_ALIGNED_FRAMES))
            for utterance in _limit_frames(utterances, MAX_SPEAKER_FRAMES)
        ]
        first_passes = (
            self._decoder.decode(utterance, self._acoustic.emissions, fast=True)
            for utterance in _limit_frames(selected, INITIAL_ESTIMATE_FRAMES)
        )
        initial_transform = self.estimate_transform(filter(None, first_passes))
        passes = (
            (utterance.frames, self.decode_adapted(utterance, initial_transform, fast=True)) for utterance in selected
        )
        return self._refine_transform(
            *self._concatenate_utterances(
                (frames, self._align_speech(decoded)) for frames, decoded in passes if decoded
            ),
            initial_transform,
        )

    def decode_adapted(self, features: Features, transform: Floats, *, fast: bool = False) -> DecodedUtterance | None:
        transformed = Features(apply_affine(transform, features.frames), features.is_speech)
        return self._decoder.decode(transformed, self._adapted_emissions, fast=fast)

    def _refine_transform(self, frames: Floats, speech_occupancy: Occupancy, transform: Floats) -> Floats:
        return self._solve_transform(
            frames,
            self._adapted_emissions.compute_component_posteriors(apply_affine(transform, frames), speech_occupancy),
        )

    def _solve_transform(self, frames: Floats, component_posteriors: Occupancy) -> Floats:
        return self._prior.estimate_map_transform(
            accumulate_fmllr_stats(self._adapted_emissions, frames, component_posteriors)
        )

    def _concatenate_utterances(self, utterances: Iterable[tuple[Floats, Occupancy]]) -> tuple[Floats, Occupancy]:
        """Concatenate the frames and the occupancies of `utterances`."""
        frames, occupancies, start = [np.empty((0, self._adapted_emissions.means.shape[1]), np.float32)], [], 0
        for utterance_frames, occupancy in utterances:
            frames.append(utterance_frames[:MAX_ALIGNED_FRAMES])
            occupancies.append(occupancy._replace(frame=occupancy.frame + np.int32(start)))
            start += len(frames[-1])
        return np.concatenate(frames), Occupancy.from_parts(occupancies)

    def _align_speech(self, decoded: DecodedUtterance) -> Occupancy:
        """The pdf occupancy of the best path's words, excluding silence and fillers."""
        spans = [
            span
            for span in decoded.lattice.get_word_spans(next(decoded.lattice.iterate_nbest()))
            if span.end <= MAX_ALIGNED_FRAMES
        ]
        frames = decoded.frames[: spans[-1].end if spans else 0]
        word_graph = WordGraph.from_sentence((), [span.label for span in spans])
        model = replace(self._acoustic, emissions=decoded.emissions)
        graph, contexts = compile_untied_graph(
            word_graph, self._decoder.lexicon, COMMAND_PAUSES, model.units, is_context_dependent=True
        )
        pdf_ids, row_splits = model.tree.look_up_pdfs(contexts), np.array([0, len(frames)], np.int32)
        occupancy = compute_transcript_posteriors(
            graph, pdf_ids, model, frames, row_splits, BEAM, ACOUSTIC_SCALE
        ).occupancy.map_columns(pdf_ids)
        return occupancy.select_entries(occupancy.column > model.units.background_pdf)


def _limit_frames(utterances: Iterable[Features], frame_budget: int) -> Iterator[Features]:
    for utterance in utterances:
        yield utterance
        if (frame_budget := frame_budget - len(utterance.frames)) <= 0:
            return
