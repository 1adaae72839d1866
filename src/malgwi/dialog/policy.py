"""Dialog policy: when to accept a command, which question to ask, and when to give up."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

from malgwi.core.errors import UsageError
from malgwi.core.types import Seconds
from malgwi.dialog.answers import SELECTING_REPLIES, AnswerInterpretation, AnswerInterpreter, Question
from malgwi.dialog.belief import BeliefState
from malgwi.dialog.prompts import PromptSet
from malgwi.dialog.slots import SlotFocus, find_uncertain_slot
from malgwi.dialog.stream import DEFAULT_ANSWER_TIMEOUT, DialogStream
from malgwi.dialog.turn import AbortReason, QuestionKind, Turn
from malgwi.recognition.endpointing import DEFAULT_PAUSE
from malgwi.recognition.inputs import Source
from malgwi.recognition.recognizer import DEFAULT_NBEST, Recognizer
from malgwi.recognition.result import Alternative, Result

DEFAULT_MAX_TURNS = 3
# times the reject threshold; a question costs one turn, like a repeat, and its answer is more reliable
CONFIRM_THRESHOLD_SCALE = 0.25
# scales earlier belief when a command is repeated, since a speaker's recognition errors are correlated
REPEAT_DISCOUNT = 0.5
MIN_COMPETITOR_RATIO = 0.5  # a competitor with this fraction of the best hypothesis's belief is offered with it
MIN_TURNS_TO_SPELL = 2


class Dialog:
    """Asks clarification questions about low-confidence results until one command reaches the accept threshold.

    It serves one speaker, and resets after each ``done`` or ``gave_up``. `language` is ``ko`` or ``en``, by default the
    model's. `prompts` and `answers` override prompt templates and answer phrases by key. `most_turns` limits the
    speaker's utterances, including the first. A command whose intent is in `always_confirm` is read back in full, and
    is done only after a "yes" that reaches the accept threshold.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        *,
        language: str | None = None,
        prompts: Mapping[str, str] | None = None,
        answers: Mapping[str, Sequence[str]] | None = None,
        most_turns: int = DEFAULT_MAX_TURNS,
        always_confirm: Collection[str] = (),
    ) -> None:
        if not isinstance(recognizer, Recognizer):
            raise UsageError(f"A dialog takes a Recognizer, as in Dialog(Recognizer(model)), not {recognizer!r}.")
        if most_turns < 1:
            raise UsageError(f"most_turns must allow at least 1 turn, not {most_turns}.")
        self._prompt_set = PromptSet(language or recognizer.model.language, prompts or {}, answers or {})
        self._interpreter = AnswerInterpreter.from_answers(recognizer, self._prompt_set.answers)
        self._thresholds, self._max_turns = recognizer.thresholds, most_turns
        self._always_confirm = _validate_intents(always_confirm, self._interpreter)
        self.reset()

    def reset(self) -> None:
        """Clear the open question, the belief state and the rejected hypotheses."""
        self._belief, self._turn_count = BeliefState(self._interpreter.has_slots), 0
        self._question: Question | None = None
        self._focus: SlotFocus | None = None
        # semantic key -> last result that contained the whole command
        self._source_results: dict[Hashable, Result] = {}

    @property
    def recognizer(self) -> Recognizer:
        """The recognizer to use for the next utterance."""
        return self._interpreter.get_recognizer(self._question) if self._question else self._interpreter.recognizer

    @property
    def is_asking(self) -> bool:
        return self._question is not None

    def hear(self, source: Source, sample_rate: int | None = None) -> Turn:
        """Recognize one utterance (an audio file, or samples at `sample_rate`) and return the next turn."""
        return self.respond(self.recognizer.recognize(source, sample_rate))

    def stream(
        self, sample_rate: int, pause: Seconds = DEFAULT_PAUSE, wait: Seconds = DEFAULT_ANSWER_TIMEOUT
    ) -> DialogStream:
        """Return a stream for chunked audio. A question times out if no answer starts within `wait` seconds."""
        return DialogStream(self, sample_rate, pause, wait)

    def lapse(self) -> Turn:
        """Time out the open question, so that a later "yes" executes nothing."""
        return self._abort_dialog("no_answer")

    def respond(self, result: Result) -> Turn:
        """Return the next turn for `result`, which must come from `self.recognizer`."""
        is_accepted = self._question is None and result.decision == "accept"
        if is_accepted and result.intent not in self._always_confirm:
            return Turn("done", result=result)
        self._turn_count += 1
        interpretations = self._interpreter.interpret_result(self._question, result)
        reply = self._select_reply(interpretations)
        if reply == "cancel":
            return self._abort_dialog("cancelled")
        if self._question and (
            reply in ("no", "neither") or self._is_implicit_rejection(self._question, interpretations)
        ):
            self._exclude_candidates(self._question, correction=interpretations[0].hypothesis)
        answer_key = self._update_belief(result, interpretations)
        ranked = self._belief.rank_hypotheses()
        # Accept only a command that this answer supports. One that merely remains after a "no" is confirmed first.
        is_clear = self._question is not None and answer_key is not None and reply == interpretations[0].reply
        if is_accepted or (
            is_clear and answer_key == self._belief.get_semantic_key(ranked[0]) and self._is_confident(ranked[0])
        ):
            if ranked[0].intent not in self._always_confirm or self._is_confirmed(interpretations):
                return self._accept_command(ranked, result)
            if self._turn_count <= self._max_turns:  # a command understood on the last turn is still read back
                return self._ask_question(Question("confirm", "confirm", ("yes", "no"), (ranked[0],)))
        if self._turn_count >= self._max_turns:
            return self._abort_dialog("not_understood")
        return self._ask_question(
            self._build_choice(ranked) or self._build_confirmation(ranked, result) or self._build_repeat_request(result)
        )

    def _exclude_candidates(self, question: Question, correction: Alternative | None) -> None:
        """Exclude the offered candidates.

        A `correction` that keeps the slot's value and changes another part does not exclude that value.
        """
        slot = question.slot
        for hypothesis in question.candidates:
            is_different = correction and self._belief.get_semantic_key(correction) != self._belief.get_semantic_key(
                hypothesis
            )
            keeps_value = (
                slot and correction and is_different and correction.values.get(slot) == hypothesis.values[slot]
            )
            self._belief.exclude_hypothesis(hypothesis, None if keeps_value else slot)

    def _update_belief(self, result: Result, interpretations: Sequence[AnswerInterpretation]) -> Hashable | None:
        """Add an utterance to the belief.

        Return the semantic key of its best interpretation, or None if that is excluded.
        """
        hypotheses = [
            interpretation.hypothesis
            for interpretation in interpretations
            if interpretation.hypothesis and self._belief.is_allowed(interpretation.hypothesis)
        ]
        if interpretations and interpretations[0].hypothesis and interpretations[0].reply not in SELECTING_REPLIES:
            self._belief.discount_evidence(REPEAT_DISCOUNT)
        self._belief.add_evidence(hypotheses)
        if not hypotheses or hypotheses[0] is not interpretations[0].hypothesis:
            return None
        if interpretations[0].is_whole_command:
            self._source_results[self._belief.get_semantic_key(hypotheses[0])] = result
            if not (self._focus and self._focus.matches_command(hypotheses[0])):
                # Confirming one slot executes the whole command, so the rest must exceed the accept threshold by a
                # margin.
                self._focus = find_uncertain_slot(result, hypotheses, min_confidence=(1 + self._thresholds.accept) / 2)
        return self._belief.get_semantic_key(hypotheses[0])

    def _select_reply(self, interpretations: Sequence[AnswerInterpretation]) -> str | None:
        """The best interpretation's reply, if its confidence summed over all wordings reaches the reject threshold."""
        reply = interpretations[0].reply if interpretations else None
        confidence = sum(
            interpretation.confidence for interpretation in interpretations if interpretation.reply == reply
        )
        return reply if confidence >= self._thresholds.reject else None

    def _is_confirmed(self, interpretations: Sequence[AnswerInterpretation]) -> bool:
        """Whether a whole command was read back, and the "yes" alone reaches the accept threshold."""
        was_read_back = self._question is not None and self._question.kind == "confirm" and not self._question.focus
        yes_confidence = sum(
            interpretation.confidence for interpretation in interpretations if interpretation.reply == "yes"
        )
        return was_read_back and interpretations[0].reply == "yes" and yes_confidence >= self._thresholds.accept

    def _is_implicit_rejection(self, question: Question, interpretations: Sequence[AnswerInterpretation]) -> bool:
        """Whether the answer is a confident command that was not offered, which rejects the offered candidates."""
        hypothesis = interpretations[0].hypothesis if interpretations else None
        return (
            hypothesis is not None
            and self._is_confident(hypothesis)
            and self._belief.get_semantic_key(hypothesis) not in map(self._belief.get_semantic_key, question.candidates)
        )

    def _is_confident(self, hypothesis: Alternative) -> bool:
        return hypothesis.confidence >= self._thresholds.accept

    def _build_choice(self, ranked: Sequence[Alternative]) -> Question | None:
        """Build a choice between the two best hypotheses, or return None if they are not close."""
        pair_confidence = sum(hypothesis.confidence for hypothesis in ranked[:2])
        if (
            len(ranked) < 2
            or ranked[1].confidence < MIN_COMPETITOR_RATIO * ranked[0].confidence
            or pair_confidence < self._thresholds.reject
        ):
            return None
        question, interpreter = self._build_question("choose", ranked[:2]), self._interpreter
        negative_replies = tuple(
            reply for reply in ("no", "neither") if interpreter.can_distinguish([reply], question.options)
        )
        if interpreter.can_distinguish(("first", "second"), question.options) and not interpreter.has_ordinal_conflict(
            question.slot
        ):
            return replace(question, prompt_key="choose_by_order", replies=("first", "second", *negative_replies))
        if pair_confidence < self._thresholds.accept and interpreter.can_distinguish(("yes", "no"), ()):
            return None  # a "yes" is more reliable than repeating a misrecognized phrase
        # An n-gram cannot be in one graph with the replies, and it is needed to recognize a repeated option.
        return replace(question, replies=negative_replies if interpreter.recognizer.grammar else ())

    def _build_confirmation(self, ranked: Sequence[Alternative], result: Result) -> Question | None:
        """Build a confirmation of the best hypothesis.

        The threshold is lowered unless the speaker can fix the signal level.
        """
        min_confidence = self._thresholds.reject * (
            1 if result.reason in ("too_quiet", "clipped") else CONFIRM_THRESHOLD_SCALE
        )
        if not ranked or ranked[0].confidence < min_confidence:
            return None
        question = self._build_question("confirm", ranked[:1])
        if self._interpreter.can_distinguish(["yes"], ()) and self._interpreter.can_distinguish(
            ["no"], question.options
        ):
            return replace(question, prompt_key="confirm_slot" if question.focus else "confirm", replies=("yes", "no"))
        if ranked[0].confidence < self._thresholds.reject:
            return None
        return replace(question, kind="repeat", prompt_key="confirm_by_repeating")

    def _build_question(self, kind: QuestionKind, candidates: Sequence[Alternative]) -> Question:
        focus = self._focus if self._focus and all(map(self._focus.matches_command, candidates)) else None
        is_read_back = kind == "confirm" and candidates[0].intent in self._always_confirm
        return Question(kind, kind, (), tuple(candidates), None if is_read_back else focus)

    def _build_repeat_request(self, result: Result) -> Question:
        """Build a request to repeat or spell the command, or its uncertain slot."""
        focus = self._focus
        if result.reason == "too_quiet" or result.reason == "too_noisy":
            return Question("speak_up", result.reason, focus=focus)
        if result.reason == "no_speech" or result.reason == "clipped":
            return Question("repeat", result.reason, focus=focus)
        if self._turn_count >= MIN_TURNS_TO_SPELL and self._interpreter.get_spelled_names(
            focus.slot if focus else None
        ):
            return Question("spell", "spell_slot" if focus else "spell", focus=focus)
        return Question("repeat", "repeat_slot" if focus else "repeat", focus=focus)

    def _ask_question(self, question: Question) -> Turn:
        self._question = question
        prompt = self._prompt_set.render_prompt(question.prompt_key, question.options, question.slot)
        return Turn("ask", prompt, kind=question.kind, options=question.options, slot=question.slot)

    def _accept_command(self, ranked: Sequence[Alternative], last_result: Result) -> Turn:
        # An answer about one slot is no evidence for the other slots.
        max_confidence = self._question.focus.confidence if self._question and self._question.focus else 1.0
        hypotheses = [
            replace(hypothesis, confidence=round(min(hypothesis.confidence, max_confidence), 4))
            for hypothesis in ranked[:DEFAULT_NBEST]
        ]
        best, source = hypotheses[0], self._source_results.get(self._belief.get_semantic_key(hypotheses[0]))
        result = Result(
            decision="accept",
            confidence=best.confidence,
            reason=None,
            text=best.text,
            intent=best.intent,
            slots=best.slots,
            values=best.values,
            slot_confidences=dict.fromkeys(best.slots, best.confidence),
            words=source.words if source else (),
            phones=source.phones if source else None,
            alternatives=tuple(hypotheses),
            start=(source or last_result).start,
            end=last_result.end,
        )
        self.reset()
        return Turn("done", result=result)

    def _abort_dialog(self, reason: AbortReason) -> Turn:
        self.reset()
        return Turn("gave_up", self._prompt_set.render_prompt(reason), kind=reason)


def _validate_intents(intents: Collection[str], interpreter: AnswerInterpreter) -> frozenset[str]:
    requested, grammar = frozenset([intents] if isinstance(intents, str) else intents), interpreter.recognizer.grammar
    grammar_intents = [rule.name for rule in grammar.rules if rule.name] if grammar else []
    if unknown := requested.difference(grammar_intents):
        raise UsageError(
            f'Unknown intent "{min(unknown)}" to confirm. Available: {", ".join(grammar_intents) or "none"}.'
        )
    if requested and not interpreter.can_distinguish(("yes", "no"), ()):
        raise UsageError('To confirm commands, this model must know "yes" and "no". Train it with recordings of both.')
    return requested
