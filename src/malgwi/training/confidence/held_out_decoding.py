"""Decode held-out recordings to collect training examples for the confidence model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from malgwi.confidence.classes import CORRECT, OUT_OF_VOCABULARY
from malgwi.core.progress import track_progress
from malgwi.corpus.recording import Recording
from malgwi.evaluation.correctness import has_same_semantics, is_correct_result
from malgwi.evaluation.phrase_editor import EditKind
from malgwi.grammar import SemanticParse
from malgwi.graph.lexicon import compile_lexicon
from malgwi.model.model import Model
from malgwi.parallel.executor import Executor
from malgwi.recognition.online_decoder import COMMAND_PAUSES, Decoder
from malgwi.recognition.pattern_rescoring import PatternRescorer
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Result
from malgwi.recognition.result_builder import ResultBuilder
from malgwi.recognition.search_space import SearchSpace
from malgwi.recognition.skip_words import load_skip_phrases
from malgwi.text.normalization import fold_case, split_words
from malgwi.text.pronouncer import Pronouncer
from malgwi.training.confidence.examples import (
    ConfidenceExample,
    Vocabulary,
    build_transcription_example,
    label_spans,
    label_words,
)
from malgwi.training.confidence.grammars import (
    GrammarSampler,
    SampledGrammar,
    build_phrase_grammar,
)
from malgwi.training.confidence.segments import ScoredSegment, Tokens, build_segments

BATCH_WORDS = 120  # words of the recordings that are scored together and use the same grammars
MAX_COMPETITOR_WORDS = 400  # per batch
# of a batch's texts, for each kind of edit
EDITED_FRACTIONS: dict[EditKind, float] = {"extra": 0.8, "replaced": 0.6, "missing": 0.4, "harmless": 0.15}
NOISE_SAMPLE_FRACTION = 0.25  # of a batch's to-reject segments, per grammar
WITHHELD_WORD_FRACTION = 0.25  # of a whole-word model's vocabulary
MASKED_SCORE = -1e4  # frame score of a withheld word's states

TokenizedRecording = tuple[Recording, Tokens]


def collect_sentence_examples(model: Model, recordings: list[Recording], executor: Executor) -> list[ConfidenceExample]:
    """Decode with the model's n-gram, as `recognize` does."""
    assert model.ngram
    vocabulary = Vocabulary(model.ngram.words)
    results = Recognizer(model, clues=True).recognize_batch(executor, recordings)
    return [
        build_transcription_example(result, recording.text or "", vocabulary)
        for result, recording in zip(results, recordings, strict=True)
        if isinstance(result, Result) and result.case
    ]


def collect_command_examples(
    model: Model, recordings: Sequence[Recording], seed: int, executor: Executor
) -> list[ConfidenceExample]:
    """Decode with sampled grammars. Recordings with out-of-vocabulary words are treated as audio to reject."""
    if model.pronouncer:  # a copy, which needs no Kiwi and leaves the model's pronouncer unmodified
        model = replace(model, pronouncer=Pronouncer.from_json(model.pronouncer.to_json()))
    # With classifiers, as after training, the voice activity detector runs for fewer results.
    classifiers = model.confidence_model.get_classifiers(for_commands=True)
    model = replace(model, confidence_model=replace(model.confidence_model, command_classifiers=classifiers))
    texts = [tuple(split_words(fold_case(recording.text or ""))) for recording in recordings]
    words = sorted({word for text in texts for word in text})
    if model.pronouncer:
        words = [
            word
            for word, pronunciations in zip(words, model.pronouncer.try_pronounce_all(words), strict=True)
            if pronunciations
        ]
    else:
        words = list(model.acoustic.units.names[2:])
    if not (vocabulary := set(words)):
        return []
    utterances = [
        (recording, text if vocabulary.issuperset(text) else ())
        for recording, text in zip(recordings, texts, strict=True)
    ]
    batches = list(
        enumerate(
            _split_batches([utterances[index] for index in np.random.default_rng(seed).permutation(len(utterances))])
        )
    )
    examples_by_batch = track_progress(
        executor.map(_decode_batch, batches, model, words, seed), "Trying grammars", len(batches)
    )
    return [example for batch_examples in examples_by_batch for example in batch_examples]


def _split_batches(utterances: list[TokenizedRecording]) -> Iterator[list[TokenizedRecording]]:
    batch, word_count = list[TokenizedRecording](), 0
    for utterance in utterances:
        batch.append(utterance)
        if (word_count := word_count + 1 + len(utterance[1])) >= BATCH_WORDS or utterance is utterances[-1]:
            yield batch
            batch, word_count = [], 0


def _decode_batch(
    batch: tuple[int, list[TokenizedRecording]], model: Model, words: list[str], seed: int
) -> list[ConfidenceExample]:
    rng = np.random.default_rng([seed, batch[0]])
    segments = build_segments(batch[1], model, rng)
    if not (texts := list(dict.fromkeys(segment.tokens for segment in segments if segment.tokens))):
        texts = [(word,) for word in words[:: 1 + len(words) // 8]]
    sampler = GrammarSampler(
        [words[index] for index in rng.permutation(len(words))[:MAX_COMPETITOR_WORDS]], model.pronouncer, rng
    )
    texts = [texts[index] for index in rng.permutation(len(texts))]
    if model.unit_type == "phone":
        return list(_generate_phone_examples(model, segments, texts, sampler, batch[0], rng))
    return list(_generate_whole_word_examples(model, segments, texts, sampler, batch[0], rng))


def _generate_phone_examples(
    model: Model,
    segments: list[ScoredSegment],
    texts: list[Tokens],
    sampler: GrammarSampler,
    batch_index: int,
    rng: Generator,
) -> Iterator[ConfidenceExample]:
    """Examples for a phone model: commands in the grammar, hard negatives that nearly are, and unrelated audio."""

    def decode_with_grammar(sampled_grammar: SampledGrammar) -> list[ConfidenceExample]:
        selected = [segment for segment in segments if segment.tokens or rng.random() < NOISE_SAMPLE_FRACTION]
        return _decode_segments(sampled_grammar, selected, model, sampler)

    def shuffle_texts() -> list[Tokens]:
        return [texts[index] for index in rng.permutation(len(texts))]

    samplers = (
        sampler.sample_phrase_list,
        sampler.sample_small_grammar,
        sampler.sample_slot_rules,
        sampler.sample_slot_rules,
    )
    for sample_grammar in (*samplers, sampler.sample_word_loop if batch_index % 2 else sampler.sample_small_grammar):
        yield from decode_with_grammar(sample_grammar(shuffle_texts()))
    for kind, fraction in EDITED_FRACTIONS.items():
        yield from decode_with_grammar(
            sampler.sample_edited_phrases(shuffle_texts()[: math.ceil(fraction * len(texts))], kind)
        )


def _generate_whole_word_examples(
    model: Model,
    segments: list[ScoredSegment],
    texts: list[Tokens],
    sampler: GrammarSampler,
    batch_index: int,
    rng: Generator,
) -> Iterator[ConfidenceExample]:
    """Examples for a whole-word model, mostly with its own phrases: all of them, and those that remain when some words
    are withheld.
    """
    phrases, words = [tuple(split_words(fold_case(phrase))) for phrase in model.phrases], model.acoustic.units.names[2:]
    yield from _decode_segments(_build_model_grammar(phrases, texts), segments, model, sampler)
    for _ in range(2):
        withheld = {
            words[index] for index in rng.permutation(len(words))[: max(1, int(WITHHELD_WORD_FRACTION * len(words)))]
        }
        if remaining_phrases := [phrase for phrase in phrases if withheld.isdisjoint(phrase)]:
            selected_segments = [segment for segment in segments if withheld.intersection(segment.tokens)]
            selected_segments += [
                segment for segment in segments[rng.integers(4) :: 4] if segment.tokens in remaining_phrases
            ]
            yield from _decode_segments(
                _build_model_grammar(remaining_phrases, texts),
                [_mask_words(withheld, segment, model) for segment in selected_segments],
                model,
                sampler,
            )
    yield from _decode_segments(sampler.sample_extended_phrases(texts), segments[::-3], model, sampler)
    sample_grammar = (
        sampler.sample_phrase_list,
        sampler.sample_slot_rules,
        sampler.sample_small_grammar,
        sampler.sample_word_loop,
    )[batch_index % 4]
    yield from _decode_segments(sample_grammar(texts), segments[::-2], model, sampler)


def _build_model_grammar(phrases: list[Tokens], texts: list[Tokens]) -> SampledGrammar:
    return SampledGrammar(build_phrase_grammar(phrases), dict.fromkeys(texts, "absent"), {})


def _mask_words(words: set[str], segment: ScoredSegment, model: Model) -> ScoredSegment:
    """Score `segment` as a model without `words` would. In a whole-word model, pdf ids equal state ids."""
    scores, units = segment.frame_scores.copy(), model.acoustic.units
    for unit in map(units.index.__getitem__, words):
        scores[:, units.first_state[unit] : units.first_state[unit + 1]] = MASKED_SCORE
    return segment._replace(frame_scores=scores)


def _decode_segments(
    sampled_grammar: SampledGrammar, segments: list[ScoredSegment], model: Model, sampler: GrammarSampler
) -> list[ConfidenceExample]:
    pronouncer = sampler.pronouncer
    search_space = SearchSpace.from_grammar(sampled_grammar.grammar).with_skip_phrases(
        load_skip_phrases(None, pronouncer), pronouncer
    )
    lexicon = compile_lexicon(search_space.graph.words, model.acoustic.units, pronouncer)
    decoder = Decoder(model, search_space.graph, lexicon, COMMAND_PAUSES, model.search.widen_for_grammar())
    result_builder = ResultBuilder(search_space, decoder, model.confidence_model.thresholds, 1, keep_features=True)
    rescorer, vocabulary = (
        PatternRescorer.from_model(model, search_space.graph, suppress_warning=True),
        Vocabulary(search_space.graph.words),
    )
    examples, harmless_words = [], sampler.editor.harmless_words if pronouncer else frozenset()
    for segment in segments:
        if (not segment.tokens or segment.tokens in sampled_grammar.roles) and (
            decoded := segment.decode_scores(decoder)
        ):
            result = result_builder.build_result(
                rescorer.rescore_lattice(decoded) if rescorer else decoded, segment.audio, 0.0
            )
            examples += (
                [_build_example(result, segment, sampled_grammar, vocabulary, harmless_words)] if result.case else []
            )
    return examples


def _build_example(
    result: Result,
    segment: ScoredSegment,
    sampled_grammar: SampledGrammar,
    vocabulary: Vocabulary,
    harmless_words: frozenset[str],
) -> ConfidenceExample:
    assert result.case
    text, best, role = " ".join(segment.tokens), result.alternatives[0], sampled_grammar.roles.get(segment.tokens)
    parsed = sampled_grammar.grammar.interpret(segment.tokens)
    reference_parse = parsed if parsed.intent else sampled_grammar.parses.get(segment.tokens, SemanticParse())
    is_in_grammar = bool(parsed.intent) or role == "held"
    spoken, recognized = (
        [word for word in words if word not in harmless_words] for words in (segment.tokens, best.text.split())
    )
    is_correct = is_correct_result(
        " ".join(spoken) or text,
        " ".join(recognized) or best.text,
        comparison="exact",
        is_semantic_match=is_in_grammar
        and bool(reference_parse.slots)
        and has_same_semantics(reference_parse, best, compare_by="slots"),
    )
    kind: str = "held" if is_in_grammar or is_correct else role or ("absent" if segment.is_speech else "noise")
    word_labels = label_words(result, text, vocabulary)
    if kind != "held":  # even if the grammar has the word at another position
        word_labels = [label if label == CORRECT else OUT_OF_VOCABULARY for label in word_labels]
    return ConfidenceExample(
        result.case, word_labels, label_spans(result, is_correct, is_in_grammar, reference_parse.slots), kind
    )
