"""Copies rules with some of their bodies replaced. The originals may be in use, so they are never changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from malgwi.grammar.syntax import Alternation, Concatenation, Expansion, Rule, RuleReference


class Substitution(NamedTuple):
    rules: list[Rule]
    reachable_names: frozenset[str]  # of `rules` and of the rules that they refer to, transitively


def substitute_rules(rules: Sequence[Rule], bodies: Mapping[str, Expansion]) -> Substitution:
    """Copy `rules`, giving each reachable rule whose name is a key of `bodies` that body.

    Subtrees without rule references are shared with the originals.
    """
    rule_copies: dict[Rule, Rule] = {}
    node_copies: dict[Expansion, Expansion] = {}
    pending: list[Rule] = []

    def copy_rule(rule: Rule) -> Rule:
        if rule not in rule_copies:
            rule_copies[rule] = replace(rule)
            pending.append(rule_copies[rule])
        return rule_copies[rule]

    def copy_node(node: Expansion) -> Expansion:
        if isinstance(node, tuple):
            return node
        if node not in node_copies:
            match node:
                case RuleReference():
                    copy: Expansion = replace(node, rule=node.rule and copy_rule(node.rule))
                case Concatenation():
                    items = list(map(copy_node, node.items))
                    copy = node if items == list(node.items) else replace(node, items=items)
                case Alternation():
                    options = list(map(copy_node, node.options))
                    copy = node if options == list(node.options) else replace(node, options=options)
                case _:
                    item = copy_node(node.item)
                    copy = node if item is node.item else replace(node, item=item)
            node_copies[node] = copy
        return node_copies[node]

    copies = list(map(copy_rule, rules))
    while pending:
        rule = pending.pop()
        rule.body = bodies[rule.name] if rule.name in bodies else copy_node(rule.body)
    return Substitution(copies, frozenset(rule.name for rule in rule_copies))
