"""Rescores a phrase list with similarity patterns."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from malgwi.acoustic.discrete import DiscreteEmissions
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.lattice import Lattice, LatticePath, LatticeSpan, LatticeWordStats
from malgwi.features.front_end import Features, find_speech_span
from malgwi.graph.lexicon import get_unit_name
from malgwi.graph.word_graph import Labels, WordGraph
from malgwi.model.model import Model
from malgwi.rescoring.similarity_patterns import PatternBatch, PatternExtractor, Sentence, SimilarityPatterns

log = logging.getLogger(__name__)

PhraseTable = dict[tuple[int, ...], tuple[int, float]]  # label sequence -> (phrase index, log weight)


class PatternRescorer:
    def __init__(self, model: Model, patterns: SimilarityPatterns, phrase_table: PhraseTable) -> None:
        assert isinstance(model.acoustic.emissions, DiscreteEmissions)
        self._quantizer, self._patterns, self._phrase_table = model.acoustic.emissions.quantizer, patterns, phrase_table
        self._acoustic = replace(model.acoustic, emissions=model.acoustic.emissions.tables)
        self._extractor = PatternExtractor(patterns.sentences, model.acoustic.units)

    @classmethod
    def from_model(cls, model: Model, graph: WordGraph, *, suppress_warning: bool = False) -> PatternRescorer | None:
        """None if the model has no patterns, or lacks one for some sentence of `graph`."""
        if model.patterns is None:
            return None
        if (phrase_table := _enumerate_phrases(graph, model.patterns.sentences)) is None:
            log.log(
                logging.DEBUG if suppress_warning else logging.WARNING,
                "Similarity patterns exist only for the phrases that the model was trained on, and this search allows "
                "others. The plain sum of the streams decides instead.",
            )
            return None
        return cls(model, model.patterns, phrase_table)

    def extract_patterns(self, features: Features) -> PatternBatch:
        symbols = self._quantizer.quantize_frames(features.frames[find_speech_span(features.is_speech)])
        row_splits = np.array([0, len(symbols)], np.int32)
        if self._patterns.streams:
            return self._extractor.extract_stream_patterns(self._patterns.streams, symbols, row_splits)
        return self._extractor.extract_state_patterns(self._acoustic, symbols, row_splits)

    def rescore_lattice(self, decoded: DecodedUtterance) -> DecodedUtterance:
        pattern, likelihoods = self.extract_patterns(Features(decoded.frames, decoded.reference_scores.is_speech))
        distances = self._patterns.compute_distances(pattern)
        scores = self._patterns.fuse_scores(distances, likelihoods)[0].tolist()
        sentence_scores = {labels: scores[phrase] + weight for labels, (phrase, weight) in self._phrase_table.items()}
        lattice = _RescoredLattice(decoded.lattice, sentence_scores)
        distance = distances[0, self._phrase_table[next(lattice.iterate_nbest()).words][0]]
        return decoded._replace(lattice=lattice, pattern_distance=float(np.log1p(distance)))


class _RescoredLattice(Lattice):
    """A lattice whose sentences have new scores. Only the best path has edges."""

    def __init__(self, lattice: Lattice, scores: dict[tuple[int, ...], float]) -> None:
        vars(self).update(vars(lattice))
        order = sorted(scores, key=scores.__getitem__, reverse=True)
        lattice_paths: dict[tuple[int, ...], LatticePath] = {}
        for path in lattice.iterate_nbest():
            lattice_paths[path.words] = path
            if path.words == order[0]:
                break
        # A phrase that the search pruned, despite its wide beam, cannot be the best path.
        best_rank = next(rank for rank, labels in enumerate(order) if labels in lattice_paths)
        best = lattice_paths[order[best_rank]]
        competitors = (
            LatticePath(labels, (), scores[best.words] - scores[labels]) for labels in order[best_rank + 1 :]
        )
        self._paths = [best._replace(relative_cost=0.0), *competitors]

    def iterate_nbest(self) -> Iterator[LatticePath]:
        return iter(self._paths)

    def compute_word_stats(self, word: LatticeSpan, max_margin: float) -> LatticeWordStats:
        score_gaps = np.array([path.relative_cost for path in self._paths])
        contains_word, weights = np.array([word.label in path.words for path in self._paths]), np.exp(-score_gaps)
        posterior = float(weights[contains_word].sum() / weights.sum())
        return LatticeWordStats(
            posterior,
            posterior,
            score_gaps[~contains_word].min(initial=max_margin),
            float(np.sum(score_gaps <= max_margin)),
        )


def _enumerate_phrases(graph: WordGraph, phrases: tuple[Sentence, ...]) -> PhraseTable | None:
    """Every sentence of `graph`, or None if one is not in `phrases`."""
    phrase_ids = {sentence: index for index, sentence in enumerate(phrases)}
    prefixes = {sentence[:length] for sentence in phrases for length in range(len(sentence) + 1)}

    def convert_labels(labels: Labels) -> Sentence:
        return tuple(get_unit_name(graph.words[label]) for label in labels)

    sentences = graph.enumerate_sentences(lambda labels: convert_labels(labels) in prefixes, merge_paths=True)
    if sentences is None or any(convert_labels(labels) not in phrase_ids for labels, _ in sentences):
        return None
    return {labels: (phrase_ids[convert_labels(labels)], weight) for labels, weight in sentences}
