"""Accuracy of the built-in number rules with the model `en` on AN4, beside rules that have only the plain forms."""

import argparse
import calendar
from collections.abc import Callable

import malgwi
from benchmarks.experiment_utils import load_recordings
from benchmarks.harness import print_table
from malgwi.grammar import Grammar, parse_grammar
from malgwi.grammar.builtin_numbers import expand_cardinal
from malgwi.grammar.numerals import MAX_NUMBER
from malgwi.grammar.syntax import Concatenation, Expansion, Repetition, Rule, make_optional

QUICK_RECORDING_COUNT = 20  # for each row
PLAIN_DIGIT = "(oh | zero | one | two | three | four | five | six | seven | eight | nine)"


def build_plain_grammar(body: Expansion) -> Grammar:
    return Grammar([Rule("a", True, Concatenation([make_optional(("enter",)), body]), 1)], "the plain forms")


def build_grammar(body: str) -> Grammar:
    return parse_grammar(f"public <a> = [enter] {body};")


def count_results(grammar: Grammar, recordings: list[malgwi.Recording]) -> str:
    """Return the counts of correct 1-best hypotheses, correct accepts and wrong accepts."""
    recognizer = malgwi.Recognizer("en", grammar)
    correct_count = correct_accept_count = wrong_accept_count = 0
    for recording in recordings:
        result = recognizer.recognize(recording.read())
        is_correct = bool(result.alternatives) and result.alternatives[0].text.lower() == recording.text
        correct_count += is_correct
        correct_accept_count += is_correct and result.decision == "accept"
        wrong_accept_count += not is_correct and result.decision == "accept"
    return f"{correct_count} / {correct_accept_count} / {wrong_accept_count}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"use {QUICK_RECORDING_COUNT} recordings for each row")
    max_count = QUICK_RECORDING_COUNT if parser.parse_args().quick else None
    recordings = load_recordings("an4/test") + load_recordings("an4/train")

    def select_recordings(predicate: Callable[[str], object]) -> list[malgwi.Recording]:
        return [recording for recording in recordings if predicate(recording.text or "")][:max_count]

    integer = expand_cardinal("en", 0, MAX_NUMBER)
    plain_number, plain_digits = build_plain_grammar(integer), build_grammar(f"{PLAIN_DIGIT}+")
    plain_numbers = build_plain_grammar(Repetition(integer))
    number, dates = build_grammar("<number>"), build_grammar("<date>")
    month_names = tuple(name.lower() for name in calendar.month_name[1:])
    conditions: list[tuple[str, Callable[[str], object], Grammar | None, Grammar]] = [
        ("One number", plain_number.tokens, plain_number, number),
        ("Short hundreds", lambda text: number.tokens(text) and not plain_number.tokens(text), plain_number, number),
        ("Digits", plain_digits.tokens, plain_digits, build_grammar("<digits>")),
        (
            "Several numbers",
            lambda text: plain_numbers.tokens(text) and not plain_digits.tokens(text) and not plain_number.tokens(text),
            plain_numbers,
            build_grammar("<number>+"),
        ),
        ("Dates", lambda text: dates.tokens(text) and any(name in text for name in month_names), None, dates),
    ]
    rows = []
    for name, predicate, plain_grammar, grammar in conditions:
        selected = select_recordings(predicate)
        baseline = count_results(plain_grammar, selected) if plain_grammar else ""
        rows.append((name, len(selected), baseline, count_results(grammar, selected)))
    print("Correct 1-best / correct and accepted / wrong and accepted")
    print_table(("Speech", "Recordings", "Plain forms only", "Built-in rule"), rows)


if __name__ == "__main__":
    main()
