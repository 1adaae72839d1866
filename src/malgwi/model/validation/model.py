"""Validation of a whole model: consistency of its components, search settings, confidence model and n-gram."""

import numpy as np

from malgwi.acoustic.discrete import DiscreteEmissions, SymbolTables
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import BACKGROUND, AcousticModel
from malgwi.confidence.features.likelihood import LikelihoodFeatures
from malgwi.confidence.features.word_centroids import FIRST_WORD_UNIT, SEGMENTS_PER_WORD
from malgwi.confidence.maxent import MaxEnt
from malgwi.confidence.model import ConfidenceModel
from malgwi.decoder.beam_search import SearchSettings
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.model.components import ModelComponents
from malgwi.model.validation.acoustic import check_acoustic, check_emissions, check_gaussians
from malgwi.model.validation.checks import MAX_MAGNITUDE, check_array, require
from malgwi.model.validation.front_end import check_front_end
from malgwi.rescoring.similarity_patterns import SUBSPACE_COUNT, PatternExtractor, SimilarityPatterns

MAX_BACKOFF_DEPTH = 100  # consecutive back-off arcs


def check_model(model: ModelComponents) -> None:
    """Raises ModelValidationError, naming the first invalid component."""
    acoustic, units = model.acoustic, model.acoustic.units
    dim = check_front_end(model.front_end)
    check_acoustic(acoustic, dim)
    require(not isinstance(acoustic.emissions, SymbolTables), "the emissions")
    _check_search(model.search)
    _check_confidence_model(model.confidence_model)
    require({"recipe", "units"} <= model.about.keys(), "the metadata")
    if model.ngram:
        _check_ngram(model.ngram)
    if model.pronouncer:
        require(sorted(model.pronouncer.phones) == sorted(units.names[BACKGROUND + 1 :]), "the phones")
        require(len(set(np.diff(units.first_state[BACKGROUND + 1 :]).tolist())) == 1, "the states of the phones")
    if model.adapted_emissions:
        require(
            isinstance(model.adapted_emissions, Gaussians) and isinstance(acoustic.emissions, Gaussians),
            "the second pass",
        )
        check_emissions(model.adapted_emissions, len(acoustic.self_loop_probs), dim, units)
    if model.speaker_transforms is not None:
        check_array(model.speaker_transforms, (None, dim, dim + 1), "the speaker transforms")
        require(
            np.linalg.cond(model.speaker_transforms.mean(axis=0, dtype=np.float64)[:, :-1]) < MAX_MAGNITUDE,
            "the speaker transforms",
        )
    if model.monophones:
        require(model.unit_type == "phone", "the monophones")
        check_gaussians(model.monophones, units.state_count, dim)
    if model.patterns:
        require(model.unit_type == "word", "the patterns")
        _check_patterns(model.patterns, acoustic)
    if model.word_centroids:
        require(model.unit_type == "word" and len(acoustic.self_loop_probs) == units.state_count, "the word centroids")
        check_array(model.word_centroids.global_mean, (SEGMENTS_PER_WORD * dim,), "the word centroids")
        check_array(
            model.word_centroids.whitening, (SEGMENTS_PER_WORD * dim, SEGMENTS_PER_WORD * dim), "the word centroids"
        )
        check_array(
            model.word_centroids.directions,
            (len(units.names) - FIRST_WORD_UNIT, SEGMENTS_PER_WORD * dim),
            "the word centroids",
        )


def _check_search(search: SearchSettings) -> None:
    require(0.01 <= search.language_weight <= MAX_MAGNITUDE and abs(search.word_penalty) <= 100, "the search")
    require(0.01 <= search.beam <= MAX_MAGNITUDE and 0 <= search.lattice_beam <= MAX_MAGNITUDE, "the search")
    require(3 <= search.max_active < 2**31 and 0 < search.word_end_beam_fraction <= 1, "the search")


def _check_confidence_model(confidence_model: ConfidenceModel) -> None:
    require(confidence_model.weights.keys() <= set(LikelihoodFeatures._fields), "the confidence")
    require(
        max(map(abs, [confidence_model.bias, confidence_model.mismatch_tolerance, *confidence_model.weights.values()]))
        <= MAX_MAGNITUDE,
        "the confidence",
    )
    for classifiers in filter(None, (confidence_model.command_classifiers, confidence_model.sentence_classifiers)):
        _check_classifier(classifiers.word_classifier)
        _check_classifier(classifiers.span_classifier)
        _check_classifier(classifiers.slot_classifier or classifiers.span_classifier)


def _check_classifier(classifier: MaxEnt) -> None:
    check_array(classifier.segments, (len(classifier.feature_names), 2), "the confidence", -np.inf, np.inf)
    require((classifier.segments[:, 0] <= MAX_MAGNITUDE).all(), "the confidence")
    require((classifier.segments[:, 1] >= -MAX_MAGNITUDE).all(), "the confidence")
    check_array(classifier.weights, (len(classifier.feature_names), 2), "the confidence")
    check_array(classifier.bias, (2,), "the confidence")
    check_array(classifier.indicator_weights, (len(classifier.indicators), 2), "the confidence")


def _check_ngram(graph: WordGraph) -> None:
    check_array(graph.final, (None,), "the n-gram", -np.inf)
    check_array(graph.weight, (None,), "the n-gram")
    state_count, arc_shape = len(graph.final), graph.weight.shape
    check_array(graph.source, arc_shape, "the n-gram", 0, state_count - 1)
    check_array(graph.target, arc_shape, "the n-gram", 0, state_count - 1)
    check_array(graph.word, arc_shape, "the n-gram", EPSILON, len(graph.words) - 1)
    backoff_arcs = np.flatnonzero(graph.word == EPSILON)
    require(graph.words and all(graph.words) and len(backoff_arcs) < len(graph.word), "the words of the n-gram")
    for _ in range(MAX_BACKOFF_DEPTH):  # Each iteration removes the first arc of every back-off path; a cycle has none.
        is_reached = np.zeros(state_count, np.bool_)
        is_reached[graph.target[backoff_arcs]] = True
        if not len(backoff_arcs := backoff_arcs[is_reached[graph.source[backoff_arcs]]]):
            return
    require(False, "the back-off arcs of the n-gram")


def _check_patterns(patterns: SimilarityPatterns, acoustic: AcousticModel) -> None:
    units, emissions, phrase_count = acoustic.units, acoustic.emissions, len(patterns.sentences)
    words = set(units.names[BACKGROUND + 1 :])
    require(
        phrase_count and all(sentence and words.issuperset(sentence) for sentence in patterns.sentences), "the patterns"
    )
    require(isinstance(emissions, DiscreteEmissions), "the patterns")
    assert isinstance(emissions, DiscreteEmissions)
    stream_count, symbol_count, _ = emissions.quantizer.codes.shape
    if patterns.streams:
        require(len(patterns.streams) <= stream_count, "the patterns")
        for stream in patterns.streams:
            require(isinstance(stream.emissions, SymbolTables), "the patterns")
            check_acoustic(stream, symbol_count)
            require(np.array_equal(stream.units.first_state, units.first_state), "the patterns")
        dim = len(patterns.streams) * phrase_count
    else:
        require(stream_count % SUBSPACE_COUNT == 0, "the patterns")
        symbol_model = AcousticModel(units, acoustic.tree, emissions.tables, acoustic.self_loop_probs)
        frame, row_splits = np.zeros((1, stream_count), np.float32), np.array([0, 1], np.int32)
        dim = (
            PatternExtractor(patterns.sentences, units)
            .extract_state_patterns(symbol_model, frame, row_splits)
            .patterns.shape[1]
        )
    if patterns.metric is not None:
        check_array(patterns.metric, (dim, None), "the patterns")
    check_array(
        patterns.references,
        (phrase_count, dim if patterns.metric is None else patterns.metric.shape[1]),
        "the patterns",
    )
    weights = patterns.distance_weight, patterns.likelihood_weight
    require(
        patterns.mean_squared_distance >= 1e-30 and min(weights) >= 0 and max(weights) <= MAX_MAGNITUDE, "the patterns"
    )
