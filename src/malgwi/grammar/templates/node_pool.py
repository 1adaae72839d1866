"""Builds AST nodes so that equal subtrees are one object, whose automaton states can then be shared."""

import re
from collections.abc import Iterable, Sequence

from malgwi.grammar.syntax import NULL, Alternation, Concatenation, Expansion
from malgwi.text.normalization import fold_case
from malgwi.text.tokens import ATTACH_PREFIX

_SYMBOL_READINGS = {"%": "percent", "퍼센트": "percent", "°": "degrees"}
_SYMBOL = re.compile("|".join(_SYMBOL_READINGS))
_SILENT_CHARACTER = re.compile(rf"[\s'{ATTACH_PREFIX}]|-(?!\d)")


def make_spoken_key(text: str) -> str:
    """A key that is equal for spellings of the same speech: "5-hour" and "5 hour", "5%" and "5 percent"."""
    return _SYMBOL.sub(lambda match: _SYMBOL_READINGS[match[0]], _SILENT_CHARACTER.sub("", fold_case(text)))


class NodePool:
    def __init__(self) -> None:
        self._nodes: dict[object, Expansion] = {}
        self._spellings: dict[Expansion, str] = {}

    def set_spelling(self, node: Expansion, spelling: str) -> None:
        self._spellings[node] = spelling

    def concatenate(self, nodes: Iterable[Expansion]) -> Expansion:
        items: list[Expansion] = []
        for item in nodes:
            if isinstance(item, tuple) and items and isinstance(last := items[-1], tuple):
                items[-1] = last + item
            elif item != NULL:
                items.append(item)
        if len(items) < 2:
            return items[0] if items else NULL
        key = ("concatenation", *items)
        if key not in self._nodes:
            node = self._nodes[key] = Concatenation(items)
            self._spellings[node] = " ".join(map(self._get_spelling, items))
        return self._nodes[key]

    def alternate(self, options: Iterable[tuple[Expansion, float]]) -> Expansion:
        """The alternation of (node, weight) `options`.

        Homophones would fill the n-best list, so one spelling gets their total weight: that with the fewest symbols,
        then with the most words, between which a speaker may pause.
        """
        groups: dict[str, list[tuple[Expansion, float]]] = {}
        for option in options:
            groups.setdefault(make_spoken_key(self._get_spelling(option[0])), []).append(option)
        nodes = [min((node for node, _ in group), key=self._rank_spelling) for group in groups.values()]
        if len(nodes) == 1:
            return nodes[0]
        weights = [sum(weight for _, weight in group) for group in groups.values()]
        key = ("alternation", *nodes, *weights)
        if key not in self._nodes:
            node = self._nodes[key] = Alternation(nodes, weights)
            self._spellings[node] = f"<{len(self._nodes)}>"
        return self._nodes[key]

    def permute(self, nodes: Sequence[Expansion]) -> Expansion:
        """All orders of `nodes`. Orders with the same remaining items share a subtree."""
        if len(nodes) < 2:
            return self.concatenate(nodes)
        return self.alternate(
            (self.concatenate([node, self.permute([*nodes[:index], *nodes[index + 1 :]])]), 1.0)
            for index, node in enumerate(nodes)
        )

    def _get_spelling(self, node: Expansion) -> str:
        return " ".join(node) if isinstance(node, tuple) else self._spellings[node]

    def _rank_spelling(self, node: Expansion) -> tuple[int, int]:
        spelling = self._get_spelling(node)
        return sum(map(spelling.count, f"%°-{ATTACH_PREFIX}")), -spelling.count(" ")
