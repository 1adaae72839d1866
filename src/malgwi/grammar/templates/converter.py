"""Converts hassil expressions, which match characters, to grammar rules, which match words.

Each list reference becomes a nonterminal, so the rules do not depend on the entries of any list.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from hassil import expression as hassil
from hassil.intents import RangeSlotList

from malgwi.grammar.syntax import NULL, Expansion, Rule, RuleReference, Tag, Tagged
from malgwi.grammar.templates.expressions import RuleScope, TemplateError, make_template_error
from malgwi.grammar.templates.node_pool import NodePool
from malgwi.grammar.templates.template_set import Block, SlotList, TemplateSet
from malgwi.text.korean.hangul import HANGUL
from malgwi.text.korean.verbalizer import verbalize_word
from malgwi.text.normalization import split_words
from malgwi.text.tokens import ATTACH_PREFIX

MAX_CLUSTER_VARIANTS = 10_000  # expansions of adjacent parts with no space between them, as in light[s]

_LEADING_PUNCTUATION = re.compile(r"[-:/.]*")


class Nonterminal(NamedTuple):
    """One way in which templates use a list."""

    list_name: str
    owner: Block | None  # the block of a local list
    conditions: str  # JSON of [required context, excluded context]
    prefix: str  # text that precedes each entry without a space
    suffix: str
    has_native_numerals: bool  # a Korean range that may be read as 한, 두, 세


class _Bounded(NamedTuple):
    """A converted part with a word boundary on each side."""

    node: Expansion


type _Cluster = list[str | hassil.Expression]  # adjacent parts with no space between them
type _Variant = tuple[tuple[str | hassil.ListReference | _Bounded, ...], float]  # pieces and their probability


class TemplateConverter:
    """With `adds_tags`, each list reference is tagged with its slot."""

    def __init__(self, templates: TemplateSet, *, adds_tags: bool = False) -> None:
        self.nonterminals: dict[Nonterminal, Rule] = {}  # the name and the only token of each rule is its label
        self._pool = NodePool()
        self._templates, self._adds_tags = templates, adds_tags
        self._context_keys = {name: find_context_keys(name, slot_list) for name, slot_list in templates.lists.items()}
        self._global_scope = RuleScope(templates.rules)
        self._references: dict[tuple[Nonterminal, str], Expansion] = {}
        self._rule_nodes: dict[object, dict[str, Expansion]] = {}

    def convert_block(self, block: Block) -> Expansion:
        """Return the alternation of the sentences of `block`, which are equally probable."""
        self._block = block
        self._scope = RuleScope(self._templates.rules | block.rules) if block.rules else self._global_scope
        scope_key = (
            block if block.rules or block.lists else json.dumps([block.requires_context, block.excludes_context])
        )
        self._rule_cache = self._rule_nodes.setdefault(scope_key, {})
        nodes = []
        for sentence in block.sentences:
            try:
                self._scope.measure_expression(sentence.expression)
                nodes.append(self._convert(sentence.expression))
            except TemplateError as cause:
                raise make_template_error(block.location, sentence.text, cause) from None
        return self._pool.alternate((node, 1.0) for node in nodes)

    def _convert(self, expression: hassil.Expression) -> Expansion:
        """Convert an expression that has a word boundary on each side."""
        match expression:
            case hassil.RuleReference(rule_name=name):
                if name not in self._rule_cache:
                    self._rule_cache[name] = self._convert(self._scope.rules[name].expression)
                return self._rule_cache[name]
            case hassil.Alternative(items=items):
                return self._pool.alternate(zip(map(self._convert, items), _get_option_probs(expression), strict=True))
            case hassil.Permutation(items=items):
                return self._pool.permute(list(map(self._convert, items)))
            case hassil.Sequence(items=items):
                return self._convert_clusters(_split_clusters(items))
        return self._join_pieces(self._flatten(expression)[0][0])

    def _convert_clusters(self, clusters: Iterable[_Cluster]) -> Expansion:
        return self._pool.concatenate(
            self._convert(cluster[0])
            if len(cluster) == 1 and not isinstance(cluster[0], str)
            else self._pool.alternate(
                (self._join_pieces(pieces), prob) for pieces, prob in self._flatten_cluster(cluster)
            )
            for cluster in clusters
            if cluster
        )

    def _flatten(self, part: str | hassil.Expression) -> list[_Variant]:
        """Enumerate the variants of `part` as far as its neighbors can attach to them."""
        match part:
            case str() | hassil.ListReference():
                return [((part,), 1.0)]
            case hassil.TextChunk(text=text):
                return [((text,), 1.0)]
            case hassil.RuleReference(rule_name=name):
                return self._flatten(self._scope.rules[name].expression)
            case hassil.Alternative(items=items):
                variants: list[_Variant] = []
                for item, option_prob in zip(items, _get_option_probs(part), strict=True):
                    variants += [(pieces, prob * option_prob) for pieces, prob in self._flatten(item)]
                    _check_variant_count(len(variants))
                return variants
            case hassil.Sequence(items=items):
                first, *others = _split_clusters(items)
                if not others:
                    return self._flatten_cluster(first)
                middle = [((" ", _Bounded(self._convert_clusters(others[:-1])), " "), 1.0)]
                return _multiply_variants([self._flatten_cluster(first), middle, self._flatten_cluster(others[-1])])
        return [((" ", _Bounded(self._convert(part)), " "), 1.0)]

    def _flatten_cluster(self, cluster: _Cluster) -> list[_Variant]:
        return _multiply_variants(map(self._flatten, cluster))

    def _join_pieces(self, pieces: Sequence[str | hassil.ListReference | _Bounded]) -> Expansion:
        """Join adjacent text into words, and attach it to adjacent list references."""
        words: list[list[str | hassil.ListReference | _Bounded]] = [[]]
        for is_text, group in groupby(pieces, key=lambda piece: isinstance(piece, str)):
            if is_text:
                first, *others = "".join(map(str, group)).split(" ")
                words[-1] += filter(None, [first])
                words += [[text] if text else [] for text in others]
            else:
                words[-1] += group
        nodes: list[Expansion] = []
        for word in words:
            for index, piece in enumerate(word):
                if isinstance(piece, _Bounded):
                    nodes.append(piece.node)
                elif isinstance(piece, hassil.ListReference):
                    prefix = "" if index == 0 else word[0] if index == 1 and isinstance(word[0], str) else ATTACH_PREFIX
                    suffix = next((text for text in word[index + 1 : index + 2] if isinstance(text, str)), "")
                    nodes.append(self._convert_list_reference(piece, prefix, suffix))
                elif len(word) == 1 and split_words(piece):
                    nodes.append((piece,))
        return self._pool.concatenate(nodes)

    def _convert_list_reference(self, reference: hassil.ListReference, prefix: str, suffix: str) -> Expansion:
        """A particle or a unit in `suffix` becomes an attached token. Other suffixes, such as 's, join each entry."""
        block, name = self._block, reference.list_name
        is_range = isinstance(self._find_list(reference), RangeSlotList)
        ending: Expansion = NULL
        has_native_numerals = is_range and self._templates.language == "ko" and _takes_native_numerals(suffix)
        if (is_range or HANGUL.match(suffix)) and split_words(suffix):
            unit = _LEADING_PUNCTUATION.sub("", suffix, count=1)
            suffix, ending = suffix.removesuffix(unit), (ATTACH_PREFIX + unit,)
        keys = frozenset[str]() if is_range else None if name in block.lists else self._context_keys[name]
        conditions = [
            {key: value for key, value in context.items() if keys is None or key in keys}
            for context in (block.requires_context, block.excludes_context)
        ]
        owner = block if name in block.lists else None
        nonterminal = Nonterminal(name, owner, json.dumps(conditions), prefix, suffix, has_native_numerals)
        slot = "" if reference.is_capture else reference.slot_name
        if (nonterminal, slot) not in self._references:
            label = f"{{{name} {len(self.nonterminals)}}}"  # no word has a space
            rule = self.nonterminals.setdefault(nonterminal, Rule(label, False, (label,), 1))
            node: Expansion = RuleReference(rule.name, 1, rule)
            if self._adds_tags and slot:
                node = Tagged(node, Tag(slot, None))
            self._pool.set_spelling(node, f"{prefix}{{{name}:{slot}}}{suffix}")
            self._references[nonterminal, slot] = node
        return self._pool.concatenate([self._references[nonterminal, slot], ending])

    def _find_list(self, reference: hassil.ListReference) -> SlotList:
        name = reference.list_name
        if (slot_list := get_slot_list(self._templates, self._block, name)) is None:
            raise TemplateError(f'the list {{{name}}} is not defined. Add it under "lists", or give --list {name}=FILE')
        return slot_list


def get_slot_list(templates: TemplateSet, block: Block | None, name: str) -> SlotList | None:
    """Resolve `name` to a list of `block`, a global list or an inline range such as ``1..10``."""
    for lists in (block.lists if block else {}, templates.lists):
        if name in lists:
            return lists[name]
    if bounds := hassil.ListReference(f"{name}:_").get_inline_range():
        if bounds[0] > bounds[1] or bounds[2] < 1:
            raise TemplateError(f"the range {{{name}}} must be ascending, with a positive step")
        return RangeSlotList(name, *bounds)
    return None


def find_context_keys(name: str, slot_list: SlotList) -> frozenset[str] | None:
    """The keys of the context conditions that can exclude entries of a list; None for all keys.

    Other conditions are dropped, so that more templates share one nonterminal. Names may gain context at run time.
    """
    if name == "name":
        return None
    return (
        frozenset(key for entry in slot_list for key in entry.context) if isinstance(slot_list, tuple) else frozenset()
    )


def _takes_native_numerals(counter: str) -> bool:
    """Whether 2 before `counter` can be read as 두. True if no counter is attached, since one may follow."""
    return not counter or any(reading.startswith("두") for reading in verbalize_word(f"2{counter}"))


def _get_option_probs(alternative: hassil.Alternative) -> list[float]:
    """Options are equally probable, except that an optional part is omitted half of the time."""
    count = len(alternative.items)
    return [0.5 / (count - 1)] * (count - 1) + [0.5] if alternative.is_optional and count > 1 else [1 / count] * count


def _split_clusters(items: Iterable[hassil.Expression]) -> list[_Cluster]:
    """Split at the spaces in text chunks. A leading or trailing space gives an empty first or last cluster."""
    clusters: list[_Cluster] = [[]]
    for item in items:
        if isinstance(item, hassil.TextChunk):
            first, *others = item.text.split(" ")
            clusters[-1] += filter(None, [first])
            clusters += [[text] if text else [] for text in others]
        else:
            clusters[-1].append(item)
    return clusters


def _multiply_variants(factors: Iterable[Sequence[_Variant]]) -> list[_Variant]:
    variants: list[_Variant] = [((), 1.0)]
    for factor in factors:
        _check_variant_count(len(variants) * len(factor))
        variants = [(left + right, prob * right_prob) for left, prob in variants for right, right_prob in factor]
    return variants


def _check_variant_count(count: int) -> None:
    if count > MAX_CLUSTER_VARIANTS:
        raise TemplateError(
            f"parts with no space between them have over {MAX_CLUSTER_VARIANTS:,} combinations. "
            "Write the spaces outside the brackets"
        )
