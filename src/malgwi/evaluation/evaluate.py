"""Evaluate a recognizer on labeled recordings."""

from dataclasses import replace

from malgwi.core.errors import MalgwiError
from malgwi.corpus.loader import Data, load_recordings, require_transcripts
from malgwi.corpus.recording import Recording
from malgwi.evaluation.correctness import has_same_semantics
from malgwi.evaluation.hard_negatives import measure_hard_negatives
from malgwi.evaluation.scoring import Evaluation, score_trials
from malgwi.evaluation.trials import Trial
from malgwi.grammar import Grammar
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Alternative, Result
from malgwi.recognition.search_space import match_reference
from malgwi.text.edit_distance import normalize_words

EMPTY_HYPOTHESIS = Alternative("", 0.0, None, {}, {})


def evaluate(
    recognizer: Recognizer, data: Data, jobs: int | None = None, *, hard_negatives: bool = False
) -> Evaluation:
    """Recognize each recording, and compare the best hypothesis with its reference text or slots.

    With `hard_negatives`, also try the recordings against phrases that are one word off their texts.
    """
    recordings, trials, failures = require_transcripts(load_recordings(data), "evaluating", allow_slots=True), [], []
    for result, recording in zip(recognizer.recognize_all(recordings, jobs), recordings, strict=True):
        if isinstance(result, MalgwiError):
            failures.append((recording.path, str(result)))
        else:
            trials.append(build_trial(recording, result, recognizer.grammar))
    evaluation = score_trials(trials, failures)
    if not hard_negatives:
        return evaluation
    readable = [trial.recording for trial in trials]
    return replace(evaluation, hard_negatives=measure_hard_negatives(recognizer, readable, jobs))


def build_trial(recording: Recording, result: Result, grammar: Grammar | None) -> Trial:
    """Pair a recording with its result.

    If the grammar has slots, any wording with the same intent and values is correct.
    """
    best = result.alternatives[0] if result.alternatives else EMPTY_HYPOTHESIS
    is_out_of_grammar = is_semantic_match = False
    if grammar and recording.text:
        reference_words, hypothesis_words = normalize_words(recording.text), normalize_words(best.text)
        # spacing comes from the grammar and is not an error
        if reference_words != hypothesis_words and "".join(reference_words) == "".join(hypothesis_words):
            recording = replace(recording, text=best.text)
        tokens = match_reference(grammar, recording.text or "")
        reference_parse = grammar.interpret(tokens) if tokens and grammar.has_slots else None
        is_semantic_match = reference_parse is not None and has_same_semantics(reference_parse, best)
        is_out_of_grammar = not tokens
    words = tuple((word.word, word.confidence) for word in result.words if word.word != GARBAGE)
    decision_and_confidence = result.decision, result.confidence
    return Trial(
        recording,
        best.text,
        best.slots,
        *decision_and_confidence,
        words,
        is_out_of_grammar,
        is_semantic_match,
        best.values,
    )
