"""Single-slot clarification: find the one uncertain slot of a command, list its fillers, and replace its value."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from malgwi.grammar import Grammar
from malgwi.grammar.jsgf.recursion import iter_reachable_nodes
from malgwi.grammar.syntax import Alternation, Expansion, Rule, Tagged
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.result import Alternative, Result
from malgwi.text.particles import select_particle_form
from malgwi.text.tokens import join_tokens

# a shorter list is faster to offer than to spell; a longer one compiles slowly
MIN_NAME_COUNT, MAX_NAME_COUNT = 20, 20_000
MAX_NAME_WORDS = 20
MAX_MEDIAN_NAME_WORDS, MAX_MEDIAN_NAME_LETTERS = 2, 16  # lists with longer names are impractical to spell


@dataclass(frozen=True)
class SlotFocus:
    """A command that is confident except for one slot."""

    slot: str
    command: Alternative
    confidence: float  # of the command apart from `slot`

    def matches_command(self, hypothesis: Alternative) -> bool:
        """Whether `hypothesis` equals the command except for the value of `slot`."""
        expected_values = self.command.values | {self.slot: hypothesis.values.get(self.slot, ())}
        return (
            hypothesis.intent == self.command.intent
            and hypothesis.values == expected_values
            and _is_plain_text(hypothesis.slots[self.slot])
        )

    def replace_filler(self, grammar: Grammar, filler: str, confidence: float) -> Alternative | None:
        """The command with `filler` in the slot, or None if the grammar does not accept it."""
        spoken_text = join_tokens(grammar.tokens(self.command.text) or [self.command.text])  # a template prints digits
        for sentence in _generate_substitutions(spoken_text, self.command.slots[self.slot], filler):
            hypothesis = parse_command(grammar, sentence, confidence * self.confidence)
            if hypothesis and self.matches_command(hypothesis) and hypothesis.slots[self.slot] == filler:
                return hypothesis
        return None


def parse_command(grammar: Grammar, text: str, confidence: float) -> Alternative | None:
    tokens = grammar.tokens(text)
    return Alternative(grammar.format_text(tokens), confidence, **vars(grammar.interpret(tokens))) if tokens else None


def find_uncertain_slot(result: Result, hypotheses: Sequence[Alternative], min_confidence: float) -> SlotFocus | None:
    """The least confident slot of the best hypothesis, if the rest of the command reaches `min_confidence`."""
    best = hypotheses[0]
    slots = {slot: filler for slot, filler in best.slots.items() if _is_plain_text(filler)}
    candidates = []
    for slot, filler in slots.items():
        slot_words = [word for word in result.words if word.word.startswith(tuple(filler.split()))]
        slot_confidence = result.slot_confidences.get(slot, min((word.confidence for word in slot_words), default=1.0))
        # The quotient assumes that the slot is correct. Otherwise only the other words are evidence for the rest.
        other_confidences = [word.confidence for word in result.words if word not in slot_words]
        word_estimate = min([best.confidence / max(slot_confidence, best.confidence, 1e-6), *other_confidences])
        nbest_estimate = sum(
            hypothesis.confidence for hypothesis in hypotheses if SlotFocus(slot, best, 0).matches_command(hypothesis)
        )
        candidates.append((min(max(word_estimate, nbest_estimate), 1.0), -slot_confidence, slot))
    context_confidence, _, slot = max(candidates, default=(-1.0, 0.0, ""))
    return SlotFocus(slot, best, context_confidence) if context_confidence >= min_confidence else None


def collect_slot_expansions(grammar: Grammar, slot: str) -> Expansion:
    return Alternation(
        [node for node in iter_reachable_nodes(grammar.rules) if isinstance(node, Tagged) and node.tag.slot == slot]
    )


def build_slot_grammar(grammar: Grammar, slot: str | None) -> Grammar:
    """The grammar of the fillers of `slot`, or `grammar` itself if `slot` is None."""
    return (
        grammar
        if slot is None
        else Grammar([Rule("", True, collect_slot_expansions(grammar, slot), 1)], f"the slot {slot}")
    )


def list_spellable_names(grammar: Grammar) -> Sequence[str]:
    """The grammar's sentences if they form a list of names that a speaker could spell, otherwise empty."""
    if any(isinstance(node, Tagged) and callable(node.tag.value) for node in iter_reachable_nodes(grammar.rules)):
        return ()  # a number rule
    graph = grammar.graph
    paths = graph.enumerate_sentences(lambda labels: len(labels) <= MAX_NAME_WORDS, max_count=MAX_NAME_COUNT) or []
    all_sentences = ([graph.words[label] for label in labels] for labels, _ in paths)
    sentences = [tokens for tokens in all_sentences if tokens and GARBAGE not in tokens]
    token_counts = Counter(token for tokens in sentences for token in tokens)
    # a carrier word, as in "call Ann", is not spelled
    if len(sentences) < MIN_NAME_COUNT or 2 * max(token_counts.values()) > len(sentences):
        return ()
    names = list(map(grammar.format_text, sentences))
    is_short = (
        median(len(name.split()) for name in names) <= MAX_MEDIAN_NAME_WORDS
        and median(map(len, names)) <= MAX_MEDIAN_NAME_LETTERS
    )
    return names if is_short else ()


def _is_plain_text(filler: object) -> bool:
    """Whether a slot's filler can be read back: a non-empty string without GARBAGE."""
    return isinstance(filler, str) and bool(filler) and GARBAGE not in filler


def _generate_substitutions(text: str, old: str, new: str) -> Iterator[str]:
    """Yield `text` with each occurrence of `old` in turn replaced by `new`: with the following particle made to agree,
    then unchanged.
    """
    for match in re.finditer(re.escape(old), text):
        particle, space, suffix = text[match.end() :].partition(" ")
        for ending in (select_particle_form(new.split()[-1], particle) or particle, particle):
            yield text[: match.start()] + new + ending + space + suffix
