"""Sample synthetic grammars around reference texts: phrase lists, rules with slots, and word loops.

Each grammar accepts some of the texts ("held"), differs from others by a phone ("near miss") or by a word ("extra",
"replaced", "missing"), and is unrelated to the rest ("absent").
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Literal, NamedTuple

import numpy as np

from malgwi.evaluation.phrase_editor import EditKind, PhraseEditor
from malgwi.grammar import Grammar, SemanticParse
from malgwi.grammar.syntax import (
    Alternation,
    Concatenation,
    Expansion,
    Repetition,
    Rule,
    Tag,
    Tagged,
    make_optional,
)
from malgwi.text.phones import Phones
from malgwi.text.pronouncer import Pronouncer
from malgwi.training.confidence.segments import Tokens

CoverageRole = Literal["held", "near miss", "extra", "replaced", "missing", "absent"]

ROLE_CYCLE: tuple[CoverageRole, ...] = ("held", "replaced", "held", "absent", "held", "held")
MAX_SHORT_PHRASE_WORDS = 3  # in a longer phrase, one changed phone does not make a different command
MAX_LOOP_TEXT_WORDS, MAX_LOOP_TEXTS = 8, 12
MAX_EXTENDED_TEXTS = 4
MIN_CONTENT_WORD_BYTES = 4  # slots are filled with content words, not with “a” or “to”


class SampledGrammar(NamedTuple):
    grammar: Grammar
    roles: dict[Tokens, CoverageRole]  # of the texts to decode with `grammar`
    # of texts that a slot rule was built for, even if the rule lacks their slot values
    parses: dict[Tokens, SemanticParse]


class GrammarSampler:
    """Samples grammars with `words` as competitors.

    With a `pronouncer`, it also uses pseudo-words one phone edit from real words.
    """

    def __init__(self, words: Sequence[str], pronouncer: Pronouncer | None, rng: np.random.Generator) -> None:
        self._words, self._pronouncer, self._rng = words, pronouncer, rng
        self.editor = PhraseEditor(words, pronouncer.language if pronouncer else "", rng)
        self._synthetic_lexicon: dict[str, list[Phones]] = {}
        # phones observed between each (left, right) pair
        self._phones_by_context: dict[Phones, list[Phones]] = defaultdict(list)
        self._content_words = [word for word in words if len(word.encode()) >= MIN_CONTENT_WORD_BYTES] or words
        self._pronunciations: dict[str, list[Phones]] = {}
        self._cache_pronunciations(words)
        for pronunciations in self._pronunciations.values():
            phones = ("", *pronunciations[0], "")
            for index in range(1, len(phones)):
                self._phones_by_context[phones[index - 1], phones[index]].append(())
                self._phones_by_context[phones[index - 1 : index + 2 : 2]].append(phones[index : index + 1])

    @property
    def pronouncer(self) -> Pronouncer | None:
        """The base pronouncer extended with the synthetic pronunciations created so far."""
        if (base_pronouncer := self._pronouncer) is None:
            return None
        return Pronouncer(
            base_pronouncer.language, base_pronouncer.lexicon | self._synthetic_lexicon, phones=base_pronouncer.phones
        )

    def _cache_pronunciations(self, words: Sequence[str]) -> None:
        if self._pronouncer and (new_words := [word for word in words if word not in self._pronunciations]):
            pronunciations_by_word = self._pronouncer.pronounce_all(new_words)
            self._pronunciations.update(
                zip(
                    new_words,
                    (
                        [pronunciation.phones for pronunciation in pronunciations]
                        for pronunciations in pronunciations_by_word
                    ),
                    strict=True,
                )
            )

    def sample_edited_phrases(self, texts: Sequence[Tokens], kind: EditKind) -> SampledGrammar:
        """A phrase list in which each of `texts` has a difference of `kind`."""
        phrases = {text: phrase for text in texts if (phrase := self.editor.edit_phrase(text, kind))}
        roles: dict[Tokens, CoverageRole] = dict.fromkeys(phrases, "held" if kind == "harmless" else kind)
        return SampledGrammar(build_phrase_grammar([*phrases.values(), self._sample_words(3)]), roles, {})

    def sample_phrase_list(self, texts: Sequence[Tokens]) -> SampledGrammar:
        roles = self._assign_roles(texts)
        phrases = [text for text, role in roles.items() if role == "held"]
        phrases += [self._perturb_phrase(text) for text in phrases if self._sample_bernoulli(0.25)]
        phrases += [self._perturb_phrase(text) for text, role in roles.items() if role == "replaced"]
        phrases += [self._sample_words(3) for _ in range(self._choose_item((1, 6, 30)))]
        return SampledGrammar(build_phrase_grammar(phrases), roles, {})

    def sample_small_grammar(self, texts: Sequence[Tokens]) -> SampledGrammar:
        """A small grammar, in which the best hypothesis has almost no competitors."""
        short_texts = [text for text in texts if len(text) <= MAX_SHORT_PHRASE_WORDS] or texts
        in_grammar, near_misses = ([self._choose_item(short_texts) for _ in range(count)] for count in (5, 4))
        roles: dict[Tokens, CoverageRole] = dict.fromkeys(texts[::5], "absent")
        roles |= dict.fromkeys(near_misses, "near miss")
        roles |= dict.fromkeys(in_grammar, "held")
        return SampledGrammar(build_phrase_grammar([*in_grammar, *map(self._perturb_phrase, near_misses)]), roles, {})

    def sample_extended_phrases(self, texts: Sequence[Tokens]) -> SampledGrammar:
        """A grammar whose phrases each extend a text by one word, so that only a part is spoken."""
        texts = texts[:MAX_EXTENDED_TEXTS]
        return SampledGrammar(
            build_phrase_grammar([*map(self._extend_phrase, texts)]), dict.fromkeys(texts, "missing"), {}
        )

    def sample_slot_rules(self, texts: Sequence[Tokens]) -> SampledGrammar:
        roles = self._assign_roles(_filter_shared_trigrams(texts))
        rules, parses = [], {}
        for rule_index, text in enumerate(text for text, role in roles.items() if role != "absent"):
            body, slots = self._sample_rule(text, roles[text] == "held")
            rules.append(Rule(f"intent{rule_index}", True, body, 1))
            parses[text] = SemanticParse(rules[-1].name, dict(slots), dict(slots))
        return SampledGrammar(Grammar(rules, "made-up rules"), roles, parses)

    def sample_word_loop(self, texts: Sequence[Tokens]) -> SampledGrammar:
        """A word loop, as for digit strings. It can match speech of any length."""
        texts = [text for text in texts if len(text) <= MAX_LOOP_TEXT_WORDS][:MAX_LOOP_TEXTS]
        words = dict.fromkeys([*(word for text in texts[::2] for word in text), *self._sample_words(3)])
        loop = Repetition(Alternation([(word,) for word in words]))
        return SampledGrammar(
            Grammar([Rule("loop", True, loop, 1)], "a made-up loop"), dict.fromkeys(texts, "absent"), {}
        )

    def _assign_roles(self, texts: Sequence[Tokens]) -> dict[Tokens, CoverageRole]:
        """Assign roles cyclically. `texts` must already be shuffled."""
        return dict(zip(texts, cycle(ROLE_CYCLE)))

    def _sample_rule(self, text: Tokens, accepts_text: bool) -> tuple[Concatenation, dict[str, str]]:
        """Return a rule body and its reference slots.

        Spans with longer words tend to become slots. Unless `accepts_text`, one slot lacks its reference value.
        """
        boundaries = [index for index in range(1, len(text)) if self._sample_bernoulli(0.65)]
        spans = [text[start:end] for start, end in pairwise([0, *boundaries, len(text)])]
        content_span_count = sum(len(max(span, key=len).encode()) >= MIN_CONTENT_WORD_BYTES for span in spans)
        slot_count = min(max(content_span_count, 1), self._choose_item((1, 1 + len(spans) // 3, 1 + len(spans) // 2)))
        slot_indices = np.argsort([-max(map(len, span)) * self._rng.uniform(0.7, 1) for span in spans])[
            :slot_count
        ].tolist()
        missing_slot_index = None if accepts_text else self._choose_item(slot_indices)
        items: list[Expansion] = []
        for index, span in enumerate(spans):
            if index in slot_indices:
                slot = Tagged(self._sample_slot_values(span, index != missing_slot_index), Tag(f"slot{index}", None))
                items.append(
                    make_optional(slot)
                    if accepts_text and index != slot_indices[0] and self._sample_bernoulli(0.3)
                    else slot
                )
            else:
                items += map(self._sample_carrier_word, span)
            if self._sample_bernoulli(0.12):
                unspoken_values = Alternation([self._sample_words(2, self._content_words) for _ in range(4)])
                items.append(make_optional(Tagged(unspoken_values, Tag(f"more{index}", None))))
        return Concatenation(items), {f"slot{index}": " ".join(spans[index]) for index in sorted(slot_indices)}

    def _sample_slot_values(self, reference: Tokens, includes_reference: bool) -> Alternation:
        """Sample a slot's values.

        Multi-word values may differ in only one word, like “dark roast” and “light roast”.
        """
        index = reference.index(max(reference, key=len))
        prefix, suffix = (reference[:index], reference[index + 1 :]) if self._sample_bernoulli(0.5) else ((), ())
        values = [
            (*prefix, *self._sample_words(2, self._content_words), *suffix)
            for _ in range(self._choose_item((1, 2, 4, 12)))
        ]
        # otherwise the two would be indistinguishable
        if self._sample_bernoulli(0.08) and reference[index] not in self._synthetic_lexicon:
            values.append((*reference[:index], self._sample_confusable_word(reference[index]), *reference[index + 1 :]))
        return Alternation(
            [value for value in values if value != reference] + [reference] * includes_reference
            or [reference + reference]
        )

    def _sample_carrier_word(self, word: str) -> Expansion:
        """Sample an expansion of a word outside the slots."""
        return (
            Alternation([(word,), self._sample_words(2), (self._sample_confusable_word(word),)])
            if self._sample_bernoulli(0.3)
            else (word,)
        )

    def _perturb_phrase(self, text: Tokens) -> Tokens:
        """Return `text` with one word substituted, inserted or deleted."""
        index, draw = int(self._rng.integers(len(text))), self._rng.random()
        if draw < 0.15:
            return self._extend_phrase(text)
        if draw < 0.3 and len(text) > 1:
            return text[1:] if self._sample_bernoulli(0.5) else text[:-1]
        substitute = (
            self._sample_confusable_word(text[index])
            if len(text) <= MAX_SHORT_PHRASE_WORDS
            else self._choose_item(self._words)
        )
        return (*text[:index], substitute, *text[index + 1 :])

    def _extend_phrase(self, text: Tokens) -> Tokens:
        return (
            (*text, self._choose_item(self._words))
            if self._sample_bernoulli(0.5)
            else (self._choose_item(self._words), *text)
        )

    def _sample_confusable_word(self, word: str) -> str:
        """A pseudo-word one phone edit from `word`, or a random word if there is none."""
        if not (phones := self._sample_phone_edit(word)):
            return self._choose_item(self._words)
        self._synthetic_lexicon[name := f"{word}~{len(self._synthetic_lexicon)}"] = [phones]
        return name

    def _sample_phone_edit(self, word: str) -> Phones:
        """The pronunciation of `word` with one phone substituted or deleted, in a phone context seen in a real word.

        Empty if there is none.
        """
        if self._pronouncer is None:
            return ()
        self._cache_pronunciations([word])
        pronunciations = self._pronunciations[word]
        padded = ("", *pronunciations[0], "")
        for index in self._rng.permutation(len(pronunciations[0])).tolist():
            replacements = dict.fromkeys(self._phones_by_context.get((padded[index], padded[index + 2]), ()))
            variants = [
                (*pronunciations[0][:index], *replacement, *pronunciations[0][index + 1 :])
                for replacement in replacements
            ]
            if variants := [phones for phones in variants if phones and phones not in pronunciations]:
                return self._choose_item(variants)
        return ()

    def _sample_words(self, max_count: int, candidates: Sequence[str] = ()) -> Tokens:
        return tuple(
            self._choose_item(candidates or self._words) for _ in range(1 + int(max_count * self._rng.random() ** 2))
        )

    def _choose_item[Item](self, items: Sequence[Item]) -> Item:
        return items[int(len(items) * self._rng.random())]

    def _sample_bernoulli(self, probability: float) -> bool:
        return self._rng.random() < probability


def _filter_shared_trigrams(texts: Sequence[Tokens]) -> list[Tokens]:
    """Keep the texts that have no word trigram in common with an earlier one.

    Otherwise a text could validly match another's rule.
    """
    selected, used_trigrams = [], set[Tokens]()
    for text in texts:
        if used_trigrams.isdisjoint(trigrams := [text[start : start + 3] for start in range(len(text) - 2)]):
            selected.append(text)
            used_trigrams.update(trigrams)
    return selected


def build_phrase_grammar(phrases: Sequence[Tokens]) -> Grammar:
    return Grammar([Rule("phrase", True, Alternation(list(dict.fromkeys(phrases))), 1)], "made-up phrases")
