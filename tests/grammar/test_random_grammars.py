"""Compares random grammars with Python's `re`, and with the probabilities of their enumerated parses."""

import itertools
import random
import re
from typing import NamedTuple

import pytest
from word_graphs import enumerate_word_paths

from malgwi.grammar import determinize, parse_grammar

SENTENCES = [words for length in range(6) for words in itertools.product("abc", repeat=length)]


class RandomExpansion(NamedTuple):
    jsgf: str
    pattern: str
    parses: list  # (words, probability); valid only without loops


def sample_expansion(rng, depth, rules, tag_ids, loop_kinds):
    kind = rng.choice(
        ["word"] if depth == 0 else ["series", "series", "choice", "choice", "optional", "tag", *loop_kinds]
    )
    if kind == "word":
        word = rng.choice([*"aaabbbcc", ""])
        return RandomExpansion(word, word, [((word,), 1.0)]) if word else RandomExpansion("<NULL>", "", [((), 1.0)])
    children = [
        sample_expansion(rng, rng.randrange(depth), rules, tag_ids, loop_kinds) for _ in range(rng.randint(2, 3))
    ]
    first_child = children[0]
    if kind == "series":
        rules.append(f"<r{len(rules)}> = {' '.join(expansion.jsgf for expansion in children)};")
        parses = [((), 1.0)]
        for expansion in children:
            parses = [(prefix + words, p * q) for prefix, p in parses for words, q in expansion.parses]
        return RandomExpansion(f"<r{len(rules) - 1}>", "".join(expansion.pattern for expansion in children), parses)
    if kind == "choice":
        weighted = [(rng.randint(1, 3), expansion) for expansion in children]
        total = sum(weight for weight, _ in weighted)
        return RandomExpansion(
            f"({' | '.join(f'/{weight}/ {expansion.jsgf}' for weight, expansion in weighted)})",
            f"(?:{'|'.join(expansion.pattern for expansion in children)})",
            [(words, p * weight / total) for weight, expansion in weighted for words, p in expansion.parses],
        )
    if kind == "optional":
        return RandomExpansion(
            f"[{first_child.jsgf}]",
            f"(?:{first_child.pattern}|)",
            [((), 0.5), *((w, p / 2) for w, p in first_child.parses)],
        )
    if kind == "tag":
        name = f"t{next(tag_ids)}"
        return RandomExpansion(
            f"{first_child.jsgf} {{{name}}}", f"(?P<{name}>{first_child.pattern})", first_child.parses
        )
    if kind in "*+":
        return RandomExpansion(first_child.jsgf + kind, f"(?:{first_child.pattern}){kind}", [])
    name = f"<r{len(rules)}>"
    recursive_option = f"{first_child.jsgf} {name}" if kind == "right" else f"{name} {first_child.jsgf}"
    rules.append(f"{name} = {recursive_option} | {children[1].jsgf};")
    loop, end = f"(?:{first_child.pattern})*", children[1].pattern
    return RandomExpansion(name, loop + end if kind == "right" else end + loop, [])


def sample_grammar(seed, loop_kinds=()):
    rng, rules, tag_ids = random.Random(seed), [], itertools.count()
    public_rules = {name: sample_expansion(rng, 4, rules, tag_ids, loop_kinds) for name in ("one", "two")}
    public_rules["three"] = RandomExpansion("a b", "ab", [(("a", "b"), 1.0)])
    text = "\n".join([*(f"public <{name}> = {expansion.jsgf};" for name, expansion in public_rules.items()), *rules])
    return parse_grammar(text), public_rules


def find_first_match(public_rules, words):
    matches = ((name, re.fullmatch(expansion.pattern, "".join(words))) for name, expansion in public_rules.items())
    return next(((name, match) for name, match in matches if match), (None, None))


@pytest.mark.parametrize("max_copied_arcs", [1, 200])
def test_cyclic_graphs_have_one_path_per_sentence_that_re_matches(monkeypatch, max_copied_arcs):
    monkeypatch.setattr(determinize, "MAX_COPIED_ARCS", max_copied_arcs)
    for seed in range(100):
        grammar, public_rules = sample_grammar(seed, ["*", "+", "right", "left"])
        intents = {words: find_first_match(public_rules, words)[0] for words in SENTENCES}
        assert sorted(words for words, _ in enumerate_word_paths(grammar.graph, 5)) == sorted(
            filter(intents.get, SENTENCES)
        ), seed
        assert {words: grammar.interpret(words).intent for words in SENTENCES} == intents, seed


@pytest.mark.parametrize("base_step_budget", [-(10**9), 300_000], ids=["a path for each parse", "determinized"])
def test_sentence_weight_equals_its_most_probable_parse(monkeypatch, base_step_budget):
    monkeypatch.setattr(determinize, "BASE_STEP_BUDGET", base_step_budget)
    for seed in range(150):
        grammar, public_rules = sample_grammar(seed)
        expected = dict(sorted((words, p / 3) for expansion in public_rules.values() for words, p in expansion.parses))
        assert dict(sorted(enumerate_word_paths(grammar.graph, 100))) == pytest.approx(expected, rel=1e-3), seed


def test_slots_equal_the_groups_of_re():
    for seed in range(200):
        grammar, public_rules = sample_grammar(seed)
        for words in {words for expansion in public_rules.values() for words, _ in expansion.parses}:
            groups = find_first_match(public_rules, words)[1].groupdict()
            slots = {name: text for name, text in grammar.interpret(words).slots.items() if text}
            assert slots == {name: " ".join(text) for name, text in groups.items() if text}, seed
