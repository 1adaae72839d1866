"""The table from the names in a model file to classes and attributes.

The strings on the left define the file format, and never change within a format version. Those on the right follow
the source. A field that is added needs a key here, and a default that preserves the results of older files.
"""

from malgwi.acoustic.discrete import DiscreteEmissions, Quantizer, SymbolTables
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import AcousticModel, Units
from malgwi.acoustic.semicontinuous import SemiContinuous
from malgwi.acoustic.softmax import Softmax
from malgwi.acoustic.tree import DecisionTree
from malgwi.confidence.decision import Thresholds
from malgwi.confidence.features.word_centroids import WordCentroids
from malgwi.confidence.maxent import MaxEnt
from malgwi.confidence.model import ConfidenceClassifiers, ConfidenceModel
from malgwi.decoder.beam_search import SearchSettings
from malgwi.features.bandwidth import BandPrior
from malgwi.features.front_end import FrontEnd
from malgwi.graph.word_graph import WordGraph
from malgwi.model.serialization import (
    StoredType,
)
from malgwi.nn.tdnn import Tdnn, TdnnBlock
from malgwi.nn.whisper.encoder import Encoder
from malgwi.rescoring.similarity_patterns import SimilarityPatterns
from malgwi.text.pronouncer import Pronouncer

# The attribute of ConfidenceFeatures for each stored feature name.
STORED_FEATURES = {
    "posterior": "posterior_logit",
    "credence": "baseline_logit",
    "ratio": "background_llr",
    "shortfall": "gop_cost",
    "unexplained": "unaligned_speech_fraction",
    "loudness": "speech_fraction",
    "pattern": "pattern_distance",
    "standing": "normalized_llr",
    "weakest": "worst_word_gop_gap",
    "stray": "unaligned_speech",
    "drawn_out": "excess_silence",
    "sounds": "log_phone_count",
    "mean_sound": "mean_phone_gop_cost",
    "worst_sound": "max_phone_gop_cost",
    "worst_loss": "max_phone_sqrt_cost",
    "worst_ratio": "min_phone_llr",
    "mean_rival": "mean_competitor_llr",
    "worst_rival": "max_competitor_llr",
    "agreement": "frame_agreement",
    "hurried": "single_frame_state_fraction",
    "longest_state": "log_max_state_frames",
    "pace": "log_frames_per_state",
    "first_sound": "first_phone_gop_cost",
    "first_ratio": "first_phone_llr",
    "last_ratio": "last_phone_llr",
    "anti_mean": "antiphone_score",
    "anti_worst": "min_antiphone_margin",
    "near_miss": "phone_edit_llr",
    "unsaid": "word_deletion_llr",
    "askew": "centroid_cosine_distance",
    "overlap": "frame_posterior_logit",
    "margin": "margin",
    "density": "log_lattice_density",
    "acoustic": "acoustic_score",
    "language": "lm_log_prob",
    "search": "total_score",
    "frames": "log_frame_count",
    "near_posterior": "neighbor_posterior_logit",
    "near_shortfall": "neighbor_gop_cost",
    "next_language": "next_lm_log_prob",
    "pauses": "adjacent_pause_count",
    "all_posterior": "utterance_posterior",
    "all_shortfall": "utterance_gop_cost",
    "all_ratio": "utterance_llr",
    "missed": "gap_speech_llr",
    "noise": "snr_deficit_db",
    "faintness": "level_deficit_db",
    "unpatterned": "pattern_missing",
    "key_words": "key_words_logit",
    "weakest_word": "min_word_logit",
    "other_words": "other_words_logit",
    "known_words": "in_vocabulary_logit",
    "words": "log_key_word_count",
    "is_slot": "is_slot",
    # Since format 2.
    "insertion_llr": "insertion_llr",
    "insertion_relative_llr": "insertion_relative_llr",
    "insertion_explained_fraction": "insertion_explained_fraction",
    "foreground_insertion_llr": "foreground_insertion_llr",
    "substitution_llr": "substitution_llr",
    "substitution_relative_llr": "substitution_relative_llr",
    "substitution_explained_fraction": "substitution_explained_fraction",
    "critical_insertion_llr": "critical_insertion_llr",
    "critical_substitution_llr": "critical_substitution_llr",
    "critical_explained_fraction": "critical_explained_fraction",
    "phone_loop_llr": "phone_loop_llr",
    "phone_loop_explained_fraction": "phone_loop_explained_fraction",
    "deletion_llr": "deletion_llr",
    "deletion_relative_llr": "deletion_relative_llr",
    "key_edit_llr": "key_edit_llr",
    "word_level_deficit_db": "word_level_deficit_db",
    "mismatch_score": "mismatch_score",
    "nonspeech_cost": "nonspeech_cost",
    "nbest_ambiguity": "nbest_ambiguity",
    "result_logit": "result_logit",
}

# Of the root, whose stored type name is "Model".
MODEL_ATTRIBUTES = {
    "front_end": "front_end",
    "acoustic": "acoustic",
    "search": "search",
    "credence": "confidence_model",
    "about": "about",
    "phrases": "phrases",
    "ngram": "ngram",
    "pronouncer": "pronouncer",
    "adapted": "adapted_emissions",
    "voices": "speaker_transforms",
    "monophones": "monophones",
    "patterns": "patterns",
    "outlines": "word_centroids",
}

COMPONENT_TYPES = {
    "AcousticModel": StoredType(
        AcousticModel, {"units": "units", "tree": "tree", "emissions": "emissions", "stay": "self_loop_probs"}
    ),
    "BandPrior": StoredType(BandPrior, {"centres": "center_frequencies", "mean": "mean", "covariance": "covariance"}),
    "Block": StoredType(
        TdnnBlock, {"taps": "taps", "inner": "hidden_weights", "bias": "bias", "outer": "output_weights"}
    ),
    "Classifiers": StoredType(
        ConfidenceClassifiers, {"words": "word_classifier", "claims": "span_classifier", "slots": "slot_classifier"}
    ),
    "Credence": StoredType(
        ConfidenceModel,
        {
            "bias": "bias",
            "weights": "weights",
            "fitted_on": "fitted_on",
            "thresholds": "thresholds",
            "commands": "command_classifiers",
            "sentences": "sentence_classifiers",
            "tags": "pos_tags",
            "expects_speech": "expects_speech",
            "allowance": "mismatch_tolerance",
        },
        {"weights": STORED_FEATURES},
    ),
    "Discrete": StoredType(DiscreteEmissions, {"quantiser": "quantizer", "tables": "tables"}),
    "Encoder": StoredType(
        Encoder, {"source": "source", "layers": "layers", "bands": "band_count", "dim": "dim", "checksum": "checksum"}
    ),
    "FrontEnd": StoredType(
        FrontEnd,
        {
            "name": "name",
            "sample_rate": "sample_rate",
            "prior_mean": "prior_mean",
            "prior_frames": "prior_frames",
            "projection": "projection",
            "band_prior": "band_prior",
            "floor_db": "floor_db",
            "encoder": "encoder",
            "network": "network",
            "reduction": "reduction",
        },
    ),
    "Gaussians": StoredType(
        Gaussians, {"first": "row_splits", "weights": "weights", "means": "means", "variances": "variances"}
    ),
    "MaxEnt": StoredType(
        MaxEnt,
        {
            "clues": "feature_names",
            "stretches": "segments",
            "weights": "weights",
            "bias": "bias",
            "marks": "indicators",
            "mark_weights": "indicator_weights",
        },
        {"clues": STORED_FEATURES},
    ),
    "Network": StoredType(
        Tdnn,
        {
            "stride": "stride",
            "taps": "taps",
            "mean": "mean",
            "entry": "input_weights",
            "bias": "bias",
            "blocks": "blocks",
            "speech": "vad_weights",
        },
    ),
    "Outlines": StoredType(
        WordCentroids, {"centre": "global_mean", "whitening": "whitening", "directions": "directions"}
    ),
    "Patterns": StoredType(
        SimilarityPatterns,
        {
            "sentences": "sentences",
            "streams": "streams",
            "metric": "metric",
            "references": "references",
            "typical": "mean_squared_distance",
            "distance_weight": "distance_weight",
            "likelihood_weight": "likelihood_weight",
        },
    ),
    "Pronouncer": StoredType(Pronouncer, {}),
    "Quantiser": StoredType(Quantizer, {"codes": "codes"}),
    "SearchSettings": StoredType(
        SearchSettings,
        {
            "language_weight": "language_weight",
            "beam": "beam",
            "lattice_beam": "lattice_beam",
            "most_tokens": "max_active",
            "word_penalty": "word_penalty",
            "word_end_share": "word_end_beam_fraction",
        },
    ),
    "SemiContinuous": StoredType(SemiContinuous, {"codebook": "codebook", "weights": "weights"}),
    "Softmax": StoredType(
        Softmax, {"weights": "weights", "bias": "bias", "log_prior": "log_prior", "background": "background_pdf"}
    ),
    "SymbolTables": StoredType(SymbolTables, {"logs": "log_probs"}),
    "Thresholds": StoredType(Thresholds, {"accept": "accept", "reject": "reject"}),
    "Tree": StoredType(DecisionTree, {"column": "column", "members": "members", "link": "link"}),
    "Units": StoredType(Units, {"names": "names", "first_state": "first_state"}),
    "WordGraph": StoredType(
        WordGraph,
        {
            "words": "words",
            "source": "source",
            "target": "target",
            "word": "word",
            "weight": "weight",
            "final": "final",
        },
    ),
}
