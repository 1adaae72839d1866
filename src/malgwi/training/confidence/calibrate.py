"""`calibrate`: refit a model's confidence on recordings from its deployment."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from malgwi.confidence.classes import CORRECT
from malgwi.confidence.maxent_training import RidgePenalties
from malgwi.confidence.model import ConfidenceClassifiers
from malgwi.core.errors import DataError, MalgwiError, UsageError
from malgwi.core.types import PathName
from malgwi.corpus.loader import Data, load_recordings, require_transcripts
from malgwi.corpus.recording import Recording
from malgwi.evaluation.correctness import has_same_semantics, is_correct_result
from malgwi.grammar import Grammar, GrammarSource, Lists, SemanticParse
from malgwi.model.model import Model, ensure_model
from malgwi.parallel.executor import create_executor
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Result
from malgwi.recognition.search_space import match_reference
from malgwi.text.edit_distance import compare_slots, normalize_words
from malgwi.training.confidence.examples import (
    ConfidenceExample,
    Vocabulary,
    build_transcription_example,
    label_spans,
    label_words,
    train_classifiers,
)
from malgwi.training.confidence.held_out_decoding import collect_command_examples

MIN_RECORDING_COUNT = 20  # with detected speech
CALIBRATION_REGULARIZATION = RidgePenalties(features=3.0, smoothness=20.0, bias=0.5)
# of the command examples' weight; a fit with nothing to reject would accept everything
MIN_OUT_OF_GRAMMAR_FRACTION = 0.1
MIN_SYNTHETIC_FRACTION = 0.05  # real traffic has too few hard negatives to keep the weights that reject them
MAX_SYNTHETIC_RECORDINGS = 200  # decoded with synthetic grammars to reach that fraction
FOLD_COUNT = 5

MIN_ACCEPT_THRESHOLD = 0.5  # below this, a result is more likely incorrect than correct

log = logging.getLogger(__name__)


def calibrate(
    model: Model | PathName,
    data: Data,
    *,
    grammar: GrammarSource | None = None,
    lm: PathName | Sequence[str] | None = None,
    lexicon: PathName | None = None,
    lists: Lists | None = None,
    false_accepts: float | None = None,
    jobs: int | None = None,
) -> Model:
    """Return a new model whose confidence is fitted on `data`. The model must not have been trained on `data`.

    With `false_accepts`, the accept threshold is set so that at most this fraction of the misrecognized or
    out-of-grammar recordings is accepted. Unreadable recordings are logged, and listed in `Model.skipped`.
    """
    if false_accepts is not None and not 0 < false_accepts < 1:
        raise UsageError(f"The false-accept rate must be between 0 and 1, such as 0.02, not {false_accepts}.")
    model = ensure_model(model)
    recordings = list(dict.fromkeys(require_transcripts(load_recordings(data), "calibration", allow_slots=True)))
    recognizer = Recognizer(model, grammar, lm, lexicon=lexicon, lists=lists, clues=True)
    with create_executor(jobs) as executor:
        examples_by_recording, no_speech_count, skipped = _collect_examples(
            recognizer, recordings, list(recognizer.recognize_batch(executor, recordings))
        )
        examples, synthetic_examples = list(examples_by_recording.values()), list[ConfidenceExample]()
        if recognizer.grammar:
            subset = [recording for recording in examples_by_recording if recording.text][
                :: 1 + len(examples_by_recording) // MAX_SYNTHETIC_RECORDINGS
            ]
            decoded_examples = (
                collect_command_examples(replace(model, pronouncer=recognizer.pronouncer), subset, 0, executor)
                if subset
                else []
            )
            synthetic_examples = [example for example in decoded_examples if example.kind != "held"]
        initial_classifiers = model.confidence_model.get_classifiers(for_commands=bool(recognizer.grammar))
        confidence_model = model.confidence_model
        classifiers = _refit_classifiers(initial_classifiers, examples, synthetic_examples)
        confidence_model = (
            replace(confidence_model, command_classifiers=classifiers)
            if recognizer.grammar
            else replace(confidence_model, sentence_classifiers=classifiers)
        )
        search_description = "a grammar" if recognizer.grammar else "an n-gram"
        description = (
            f"calibrated on {len(examples_by_recording) + no_speech_count} recordings, with {search_description}"
        )
        if false_accepts is not None:
            accept_threshold = _estimate_accept_threshold(
                initial_classifiers, examples_by_recording, synthetic_examples, no_speech_count, false_accepts
            )
            confidence_model = replace(
                confidence_model, thresholds=confidence_model.thresholds.override_thresholds(accept_threshold, None)
            )
            description += f"; it accepts from {accept_threshold:g} on, for {100 * false_accepts:g}% false accepts"
    return replace(model, confidence_model=replace(confidence_model, fitted_on=description), skipped=tuple(skipped))


def _collect_examples(
    recognizer: Recognizer, recordings: list[Recording], results: Sequence[Result | MalgwiError]
) -> tuple[dict[Recording, ConfidenceExample], int, list[MalgwiError]]:
    """Return each recording's example, the count of to-reject recordings with no detected speech, and the errors."""
    vocabulary, grammar = Vocabulary(recognizer.engine.decoder.word_graph.words), recognizer.grammar
    examples_by_recording, no_speech_count, skipped = {}, 0, []
    for recording, result in zip(recordings, results, strict=True):
        if isinstance(result, MalgwiError):
            log.warning("%s", result)
            skipped.append(result)
        elif result.case is None:
            no_speech_count += not (recording.text or recording.slots or result.alternatives)
        elif recording.text is None and not (grammar and grammar.has_slots):
            raise DataError(f"{recording.name} has slots but no text, so it needs a --grammar with slots.")
        elif grammar:
            examples_by_recording[recording] = _build_command_example(result, recording, grammar, vocabulary)
        else:
            examples_by_recording[recording] = build_transcription_example(result, recording.text or "", vocabulary)
    if len(examples_by_recording) < MIN_RECORDING_COUNT:
        raise DataError(
            f"Calibration needs at least {MIN_RECORDING_COUNT} recordings with speech, "
            f"and there are {len(examples_by_recording)}. "
            "A few hundred are better, including some to reject."
        )
    if not any(CORRECT in (*example.span_labels, *example.word_labels) for example in examples_by_recording.values()):
        raise DataError("No result is right. Check the texts, and give the --grammar or --lm that they follow.")
    return examples_by_recording, no_speech_count, skipped


def _build_command_example(
    result: Result, recording: Recording, grammar: Grammar, vocabulary: Vocabulary
) -> ConfidenceExample:
    """Label a command result. Correctness is by intent and slots if the grammar has slots, otherwise by text."""
    assert result.case
    best, reference_words = result.alternatives[0], normalize_words(recording.text or "")
    tokens = match_reference(grammar, recording.text or "")
    reference_parse = grammar.interpret(tokens) if tokens else SemanticParse()
    reference_slots = recording.slots if grammar.has_slots else None
    slots = reference_slots or reference_parse.slots
    is_correct = is_correct_result(
        recording.text or "",
        best.text,
        comparison="characters",
        is_semantic_match=grammar.has_slots and has_same_semantics(reference_parse, best),
        slot_matches=compare_slots(reference_slots, best.slots, best.values) if reference_slots else None,
    )
    is_in_grammar = bool(is_correct or tokens or slots)
    word_labels = label_words(result, recording.text or "", vocabulary) if reference_words or not slots else []
    return ConfidenceExample(
        result.case,
        word_labels,
        label_spans(result, is_correct, is_in_grammar, slots),
        "held" if is_in_grammar else "absent",
    )


def _compute_out_of_grammar_deficit(examples: Sequence[ConfidenceExample]) -> float:
    return MIN_OUT_OF_GRAMMAR_FRACTION * len(examples) - sum(example.kind == "absent" for example in examples)


def _refit_classifiers(
    initial_classifiers: ConfidenceClassifiers,
    examples: list[ConfidenceExample],
    synthetic_examples: list[ConfidenceExample],
) -> ConfidenceClassifiers:
    total_weight = max(MIN_SYNTHETIC_FRACTION * len(examples), _compute_out_of_grammar_deficit(examples))
    weight = total_weight / max(1, len(synthetic_examples))
    return train_classifiers(
        initial_classifiers,
        [*examples, *synthetic_examples],
        [1.0] * len(examples) + [weight] * len(synthetic_examples),
        CALIBRATION_REGULARIZATION,
    )


def _estimate_accept_threshold(
    initial_classifiers: ConfidenceClassifiers,
    examples_by_recording: dict[Recording, ConfidenceExample],
    synthetic_examples: list[ConfidenceExample],
    no_speech_count: int,
    false_accept_rate: float,
) -> float:
    """Estimate the threshold from cross-validated confidences, split by speaker if possible, so that
    `false_accept_rate` holds on new recordings.
    """
    negative_count = (
        sum(example.span_labels[0] != CORRECT for example in examples_by_recording.values()) + no_speech_count
    )
    # a new negative has a uniformly distributed rank among these
    max_false_accepts = math.floor(false_accept_rate * (negative_count + 1) + 1e-9) - 1
    if max_false_accepts < 0:
        raise DataError(
            f"A false-accept rate of {100 * false_accept_rate:g}% needs {math.ceil(1 / false_accept_rate) - 1} "
            "recordings that "
            f"are wrong or to be rejected, and there are {negative_count}. Add recordings to reject, "
            "or ask for a higher rate."
        )
    speakers = [recording.speaker or index for index, recording in enumerate(examples_by_recording)]
    speaker_ids = {speaker: index for index, speaker in enumerate(dict.fromkeys(speakers))}
    group_ids = [
        speaker_ids[speaker] if len(speaker_ids) >= FOLD_COUNT else index for index, speaker in enumerate(speakers)
    ]
    confidences = [0.0] * no_speech_count
    for fold in range(FOLD_COUNT):
        fold_membership = [
            (example, group_id % FOLD_COUNT == fold)
            for example, group_id in zip(examples_by_recording.values(), group_ids, strict=True)
        ]
        classifiers = _refit_classifiers(
            initial_classifiers,
            [example for example, is_held_out in fold_membership if not is_held_out],
            synthetic_examples,
        )
        held_out_negatives = (
            example for example, is_held_out in fold_membership if is_held_out and example.span_labels[0] != CORRECT
        )
        confidences += [
            classifiers.predict_posteriors(example.features)[1][0][CORRECT] for example in held_out_negatives
        ]
    max_rejected_confidence = float(np.sort(confidences)[::-1][max_false_accepts])
    return min(1.0, max(MIN_ACCEPT_THRESHOLD, round(max_rejected_confidence + 1e-4, 4)))
