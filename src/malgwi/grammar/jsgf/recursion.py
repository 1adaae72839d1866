"""Recursive rules. Left and tail recursion become loops; center embedding would need a stack and is rejected."""

from collections.abc import Iterable, Iterator, Mapping

from malgwi.grammar.jsgf.parser import GrammarFile
from malgwi.grammar.syntax import (
    Alternation,
    Attached,
    Concatenation,
    Expansion,
    Repetition,
    Rule,
    RuleReference,
    Tagged,
    make_optional,
)


def walk_expansion(body: Expansion) -> Iterator[tuple[Expansion, bool]]:
    """Yield each node of `body` in source order, and whether it is in tail position."""
    pending: list[tuple[Expansion, bool]] = [(body, True)]
    visited = set()
    while pending:
        entry = node, is_tail = pending.pop()
        if not isinstance(node, tuple):
            if entry in visited:
                continue
            visited.add(entry)
        yield entry
        match node:
            case Concatenation(items):
                pending += [(item, is_tail and not reverse_index) for reverse_index, item in enumerate(reversed(items))]
            case Alternation(options):
                pending += [(option, is_tail) for option in reversed(options)]
            case Attached(item) | Tagged(item):
                pending.append((item, is_tail))
            case Repetition(item):
                pending.append((item, False))


def iter_reachable_nodes(rules: Iterable[Rule]) -> Iterator[Expansion]:
    """Yield each node of `rules` and of the rules that they refer to, transitively."""
    pending = list(rules)
    visited = set(pending)
    for rule in pending:  # grows as references are followed
        for node, _ in walk_expansion(rule.body):
            yield node
            if isinstance(node, RuleReference) and node.rule and node.rule not in visited:
                visited.add(node.rule)
                pending.append(node.rule)


def unroll_left_recursion(rule: Rule) -> None:
    """Rewrite ``<a> = <a> x | y`` as ``<a> = y x*``."""
    if not isinstance(rule.body, Alternation):
        return
    base_options, base_weights, recursive_options, recursive_weights = [], [], [], []
    options = rule.body.options
    for option, weight in zip(options, rule.body.weights or [1.0] * len(options), strict=True):
        if (
            isinstance(option, Concatenation)
            and isinstance(first_item := option.items[0], RuleReference)
            and first_item.rule is rule
        ):
            recursive_options.append(Concatenation(option.items[1:]))
            recursive_weights.append(weight)
        else:
            base_options.append(option)
            base_weights.append(weight)
    if recursive_options:
        rule.body = Concatenation(
            [
                Alternation(base_options, base_weights),
                make_optional(Repetition(Alternation(recursive_options, recursive_weights))),
            ]
        )


def check_recursion(file_by_rule: Mapping[Rule, GrammarFile]) -> None:
    """Raise GrammarError if a rule is recursive through a reference that is not in tail position."""
    calls = {
        rule: [(node, is_tail) for node, is_tail in walk_expansion(rule.body) if isinstance(node, RuleReference)]
        for rule in file_by_rule
    }
    callees = {
        rule: [call.rule for call, _ in calls[rule] if call.rule and call.rule in file_by_rule] for rule in file_by_rule
    }
    component = _find_strong_components(callees)
    for rule, file in file_by_rule.items():
        for call, is_tail in calls[rule]:
            if not is_tail and call.rule and component.get(call.rule) is component[rule]:
                via_clause = "" if call.rule is rule else f" through <{call.name}>"
                raise file.make_error(
                    call.line,
                    f"<{rule.name}> refers to itself{via_clause} with words still to follow, which a finite graph "
                    "cannot represent. Put the reference last, or repeat with * or +",
                )


def _find_strong_components(callees: dict[Rule, list[Rule]]) -> dict[Rule, Rule]:
    """Map each rule to the root of its strongly connected component (Kosaraju)."""
    postorder: list[Rule] = []
    visited: set[Rule] = set()
    pending = [(rule, False) for rule in callees]
    while pending:
        rule, is_expanded = pending.pop()
        if is_expanded:
            postorder.append(rule)
        elif rule not in visited:
            visited.add(rule)
            pending += [(rule, True), *((callee, False) for callee in callees[rule])]
    callers: dict[Rule, list[Rule]] = {rule: [] for rule in callees}
    for rule, rule_callees in callees.items():
        for callee in rule_callees:
            callers[callee].append(rule)
    component: dict[Rule, Rule] = {}
    for root in reversed(postorder):
        members = [root]
        while members:
            if (rule := members.pop()) not in component:
                component[rule] = root
                members += callers[rule]
    return component
