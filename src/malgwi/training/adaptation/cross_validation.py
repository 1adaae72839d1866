"""Two-fold cross-validation of adaptation, and detection of mislabeled utterances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from kaldialign import edit_distance

from malgwi.core.types import Doubles
from malgwi.corpus.recording import Recording
from malgwi.graph.lexicon import compile_lexicon, get_unit_name
from malgwi.model.model import Model
from malgwi.parallel.executor import Executor
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.search_space import estimate_ngram_graph
from malgwi.text.normalization import split_words
from malgwi.training.data.shards import Shard, Shards, TrainingUtterance, project_shard
from malgwi.training.estimation.alignment import align_shard, compile_transcripts
from malgwi.training.estimation.folds import assign_folds_by_utterance, exclude_fold, filter_shards, list_utterances

MAX_COMMAND_WORDS = 6  # longer transcripts are decoded with a word loop, since a phrase list is too easy
# Nats per speech frame by which the hypothesis must outscore the transcript after adaptation.
MISLABEL_MARGIN, GMM_MISLABEL_MARGIN = 3.5, 7.0  # per-state GMMs give far more peaked scores
WIDE_BEAM = 400.0

Tokens = tuple[str, ...]
HypothesisMap = dict[Recording, Tokens]


class CrossValidationResult(NamedTuple):
    hypotheses: HypothesisMap  # each from the model adapted on the other fold
    mislabeled: list[TrainingUtterance]


def tokenize_text(text: str, model: Model) -> Tokens:
    words = split_words(text)
    return tuple(words if model.unit_type == "phone" else map(get_unit_name, words))


def compile_shard_graphs(shard: Shard, model: Model) -> Shard:
    """Project the shard's features for `model`, and compile an alignment graph for each transcript."""
    units, words = model.acoustic.units, sorted({token for utterance in shard.utterances for token in utterance.tokens})
    word_ids = {word: word_id for word_id, word in enumerate(words)}
    lexicon = compile_lexicon(words, units, model.pronouncer)
    shard = project_shard(shard, model.front_end.projection)
    return compile_transcripts(shard, word_ids, lexicon, units, use_phones=model.unit_type == "phone")


def compute_word_accuracy(hypotheses: HypothesisMap, utterances: Sequence[TrainingUtterance]) -> float:
    """Return 1 - WER, clipped at 0."""
    error_count = sum(
        int(edit_distance(utterance.tokens, hypotheses[utterance.recording])["total"]) for utterance in utterances
    )
    return max(0.0, 1 - error_count / sum(len(utterance.tokens) for utterance in utterances))


@dataclass(frozen=True)
class AdaptationValidator:
    texts: Sequence[str]  # transcripts of the utterances
    executor: Executor

    def recognize_utterances(self, model: Model, utterances: Sequence[TrainingUtterance]) -> HypothesisMap:
        recognizer = self._build_recognizer(model)

        def recognize_utterance(utterance: TrainingUtterance) -> Tokens:
            result = recognizer.recognize(utterance.recording.read())
            return tokenize_text(result.alternatives[0].text, model) if result.alternatives else ()

        return dict(
            zip(
                (utterance.recording for utterance in utterances),
                self.executor.map(recognize_utterance, utterances),
                strict=True,
            )
        )

    def cross_validate(self, shards: Shards, adapt: Callable[[Shards], Model]) -> CrossValidationResult:
        """Adapt on each of two folds and recognize the other. Requires at least two speech utterances."""
        utterances = [utterance for utterance in list_utterances(shards) if utterance.tokens]
        fold_ids = assign_folds_by_utterance(utterances, 2, staggered=True)
        result = CrossValidationResult({}, [])
        for fold_id in (0, 1):
            held_out = [utterance for utterance in utterances if fold_ids[utterance] == fold_id]
            adapted = adapt(exclude_fold(shards, fold_ids, fold_id))
            result.hypotheses.update(self.recognize_utterances(adapted, held_out))
            misrecognized = {
                utterance
                for utterance in held_out
                if result.hypotheses[utterance.recording] not in ((), utterance.tokens)
            }
            result.mislabeled.extend(
                filter_shards(shards, misrecognized.__contains__).map_reduce(
                    _find_mislabeled, adapted, result.hypotheses
                )
            )
        return result

    def _build_recognizer(self, model: Model) -> Recognizer:
        phrases = {tokenize_text(text, model): text for text in (*self.texts, *model.phrases)}
        if model.phrases or max(map(len, phrases)) <= MAX_COMMAND_WORDS:
            return Recognizer(model, list(phrases.values()), nbest=1)
        return Recognizer(replace(model, ngram=estimate_ngram_graph(phrases, order=1)), nbest=1)


def _find_mislabeled(shard: Shard, model: Model, hypotheses: HypothesisMap) -> list[TrainingUtterance]:
    if not shard.utterances:
        return []
    hypothesis_shard = replace(
        shard,
        utterances=tuple(utterance._replace(tokens=hypotheses[utterance.recording]) for utterance in shard.utterances),
    )
    speech_frame_counts = np.add.reduceat(shard.is_speech.astype(np.int32), shard.row_splits[:-1])
    margin = GMM_MISLABEL_MARGIN if (model.emission_type == "gaussian") else MISLABEL_MARGIN
    is_mislabeled = (
        _compute_log_likelihoods(hypothesis_shard, model)
        > _compute_log_likelihoods(shard, model) + margin * speech_frame_counts
    )
    return [utterance for utterance, flagged in zip(shard.utterances, is_mislabeled, strict=True) if flagged]


def _compute_log_likelihoods(shard: Shard, model: Model) -> Doubles:
    return align_shard(compile_shard_graphs(shard, model), model.acoustic, WIDE_BEAM, 1.0).aligned.log_likelihoods
