"""Build the grammar of answers to a question, and interpret results decoded with it."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from malgwi.core.errors import GrammarError, PronunciationError
from malgwi.dialog.slots import (
    SlotFocus,
    build_slot_grammar,
    collect_slot_expansions,
    list_spellable_names,
    parse_command,
)
from malgwi.dialog.turn import QuestionKind
from malgwi.grammar import Grammar
from malgwi.grammar.syntax import (
    Alternation,
    Attached,
    Concatenation,
    Expansion,
    Rule,
    Tag,
    Tagged,
    Words,
    make_optional,
)
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.word_graph import WordGraph
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Alternative, Result
from malgwi.text.edit_distance import normalize_words
from malgwi.text.normalization import split_words
from malgwi.text.spelling_alphabet import spell_out_name
from malgwi.text.tokens import ATTACH_PREFIX

COMMAND_WEIGHT = 0.05  # "yes" and "no" have weight 1, so that a "no" is not recognized as the "go" that it rejects
ANSWER_NBEST = 8  # large enough that some hypotheses remain after removing the rejected ones
SELECTING_REPLIES = ("yes", "first", "second")  # replies that select an offered candidate
# Slots of the answer grammar. A user's tag cannot start with a space.
REPLY_SLOT, COMMAND_SLOT, FILLER_SLOT, FORM_SLOT = " reply", " command", " filler", " form"

# Compilation is slow, and a server creates one dialog per caller.
_recognizer_cache: WeakKeyDictionary[Recognizer, dict[Hashable, Recognizer]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Question:
    kind: QuestionKind
    prompt_key: str  # key in PROMPTS
    replies: tuple[str, ...] = ()  # valid replies among "yes", "no", "first", "second" and "neither"
    candidates: tuple[Alternative, ...] = ()
    focus: SlotFocus | None = None

    @property
    def slot(self) -> str | None:
        return self.focus.slot if self.focus else None

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(hypothesis.slots[self.slot] if self.slot else hypothesis.text for hypothesis in self.candidates)


class AnswerInterpretation(NamedTuple):
    """One interpretation of an answer. A correction, such as "no, the kitchen", has both `reply` and `hypothesis`."""

    reply: str | None
    hypothesis: Alternative | None
    confidence: float
    is_whole_command: bool = False  # the answer is a full command with no reply word


@dataclass(frozen=True)
class AnswerInterpreter:
    """Builds the recognizer for each question and interprets its results.

    Cancelling or a full command is always a valid answer.
    """

    recognizer: Recognizer
    replies: dict[str, tuple[Words, ...]]  # only phrases that the model can pronounce
    _spelled_names_by_slot: dict[str | None, Sequence[tuple[Words, str]]] = field(default_factory=dict)

    @classmethod
    def from_answers(cls, recognizer: Recognizer, answers: Mapping[str, Sequence[str]]) -> AnswerInterpreter:
        phrases = {
            reply: [tuple(split_words(phrase)) for phrase in reply_phrases] for reply, reply_phrases in answers.items()
        }
        pronounceable = {
            reply: [words for words in reply_phrases if _is_pronounceable(recognizer, words)]
            for reply, reply_phrases in phrases.items()
        }
        return cls(
            recognizer, {reply: tuple(reply_phrases) for reply, reply_phrases in pronounceable.items() if reply_phrases}
        )

    @property
    def has_slots(self) -> bool:
        return self.recognizer.grammar is not None and self.recognizer.grammar.has_slots

    def can_distinguish(self, replies: Sequence[str], options: Sequence[str]) -> bool:
        """Whether the model can recognize all `replies`, and no text in `options` equals one of their phrases."""
        if not all(reply in self.replies for reply in replies):
            return False
        phrases = {normalize_words(" ".join(words)) for reply in replies for words in self.replies[reply]}
        return phrases.isdisjoint(map(normalize_words, options))

    def has_ordinal_conflict(self, slot: str | None) -> bool:
        """Whether "first" or "second" is also a value of `slot` or a command, and so cannot select an option."""
        grammar = self.recognizer.grammar
        ordinals = [" ".join(words) for reply in ("first", "second") for words in self.replies[reply]]
        return any(
            any(map(build_slot_grammar(grammar, slot_name).tokens, ordinals)) for slot_name in {None, slot} if grammar
        )

    def get_spelled_names(self, slot: str | None) -> Sequence[tuple[Words, str]]:
        """(letter sequence, name) pairs that the model can recognize.

        Empty unless `slot` (if None, the grammar) is a list of names.
        """
        if slot not in self._spelled_names_by_slot:
            names = (
                list_spellable_names(build_slot_grammar(self.recognizer.grammar, slot))
                if self.recognizer.grammar
                else ()
            )
            spelled_names = [(letters, name) for name in names for letters in spell_out_name(name)]
            pronounceable = {
                word
                for word in {word for letters, _ in spelled_names for word in letters}
                if _is_pronounceable(self.recognizer, (word,))
            }
            spelled_names = [(letters, name) for letters, name in spelled_names if pronounceable.issuperset(letters)]
            self._spelled_names_by_slot[slot] = (
                spelled_names if 2 * len({name for _, name in spelled_names}) > len(names) else ()
            )
        return self._spelled_names_by_slot[slot]

    def get_recognizer(self, question: Question) -> Recognizer:
        """Return the cached recognizer for answers to `question`, compiling it on first use."""
        cache = _recognizer_cache.setdefault(self.recognizer, {})
        key = question.replies, question.slot, question.kind == "spell", tuple(self.replies.items())
        if key not in cache:
            grammar = None if self._uses_base_search(question) else self._build_grammar(question)
            cache[key] = self.recognizer.sibling(grammar, nbest=ANSWER_NBEST)
        return cache[key]

    def interpret_result(self, question: Question | None, result: Result) -> list[AnswerInterpretation]:
        """Interpret each distinct hypothesis of `result`, most probable first."""
        distinct: dict[Hashable, Alternative] = {}
        for hypothesis in result.alternatives:  # each wording of a parse already has the parse's total confidence
            distinct.setdefault(
                (hypothesis.intent, repr(hypothesis.slots)) if hypothesis.slots or self.has_slots else hypothesis.text,
                hypothesis,
            )
        return [self._interpret_hypothesis(question, hypothesis) for hypothesis in distinct.values()]

    def _interpret_hypothesis(self, question: Question | None, answer: Alternative) -> AnswerInterpretation:
        grammar, values = self.recognizer.grammar, answer.values
        if question is None or {REPLY_SLOT, COMMAND_SLOT, FILLER_SLOT}.isdisjoint(values):
            return AnswerInterpretation(None, answer, answer.confidence, is_whole_command=True)
        reply, focus = values.get(REPLY_SLOT), question.focus
        hypothesis = None
        if grammar and (COMMAND_SLOT in values or FILLER_SLOT in values):
            slot_name = COMMAND_SLOT if COMMAND_SLOT in values else FILLER_SLOT
            text = values[slot_name] if values[FORM_SLOT] == "spelled" else answer.slots[slot_name]
            if focus and slot_name == FILLER_SLOT:
                hypothesis = focus.replace_filler(grammar, text, answer.confidence)
            else:
                hypothesis = parse_command(grammar, text, answer.confidence)
        elif reply in SELECTING_REPLIES:
            context_confidence = focus.confidence if focus else 1.0
            hypothesis = replace(
                question.candidates[reply == "second"], confidence=answer.confidence * context_confidence
            )
        return AnswerInterpretation(
            reply, hypothesis, answer.confidence, is_whole_command=values[FORM_SLOT] == "command" and reply is None
        )

    def _uses_base_search(self, question: Question) -> bool:
        """Whether the base recognizer's search graph suffices for `question`, or cannot be extended."""
        can_cancel = "cancel" in self.replies and self.recognizer.grammar is not None
        return not (question.replies or question.focus or question.kind == "spell" or can_cancel)

    def _build_grammar(self, question: Question) -> Grammar:
        """Build the answer grammar. The first matching rule wins, so "no" is a reply but "cancel" may be a command."""
        rules = {reply: self._build_reply_expansion(reply) for reply in question.replies if reply in self.replies}
        no_prefix = [make_optional(rules["no"])] if "no" in rules else []
        if question.kind == "spell":
            slot_name = FILLER_SLOT if question.focus else COMMAND_SLOT
            rules["spelled"] = Alternation(
                [Tagged(letters, Tag(slot_name, name)) for letters, name in self.get_spelled_names(question.slot)]
            )
        if grammar := self.recognizer.grammar:
            if question.slot:
                filler = Tagged(collect_slot_expansions(grammar, question.slot), Tag(FILLER_SLOT, None))
                ending = make_optional(
                    Attached(Alternation(self._select_endings(build_slot_grammar(grammar, question.slot).graph)))
                )
                rules["filler"] = Concatenation([*no_prefix, filler, ending])
            command = Tagged(Alternation([rule.body for rule in grammar.rules]), Tag(COMMAND_SLOT, None))
            rules["command"] = Concatenation([*no_prefix, command])
        if "cancel" in self.replies:
            rules["cancel"] = self._build_reply_expansion("cancel")
        with suppress(GrammarError):  # a grammar near the size limit cannot be combined with the answer rules
            return _build_answer_grammar(rules)
        return _build_answer_grammar({name: body for name, body in rules.items() if name != "command"})

    def _select_endings(self, filler_graph: WordGraph) -> list[Words]:
        """Endings that cannot be parsed as part of the slot value: 십이요 would be both 10 and 12."""
        final_words = {
            filler_graph.words[word]
            for word in filler_graph.word[filler_graph.final[filler_graph.target] > -np.inf].tolist()
        }
        return [words for words in self.replies.get("ending", ()) if ATTACH_PREFIX + words[0][0] not in final_words]

    def _build_reply_expansion(self, reply: str) -> Expansion:
        return Tagged(Alternation(self.replies[reply]), Tag(REPLY_SLOT, reply))


def _build_answer_grammar(rules: Mapping[str, Expansion]) -> Grammar:
    forms = [Tagged(body, Tag(FORM_SLOT, name)) for name, body in rules.items()]
    weights = [COMMAND_WEIGHT if name == "command" and "yes" in rules else 1.0 for name in rules]
    return Grammar([Rule("", True, Alternation(forms, weights), 1)], "the answers of the dialog")


def _is_pronounceable(recognizer: Recognizer, words: Words) -> bool:
    try:
        compile_lexicon(words, recognizer.model.acoustic.units, recognizer.pronouncer)
    except PronunciationError:
        return False
    return bool(words)
