"""The phrase list front end: one phrase per line, parsed into one rule of alternatives."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from malgwi.core.errors import GrammarError, format_location
from malgwi.core.files import unquote_cell
from malgwi.grammar.syntax import Alternation, Rule, Words
from malgwi.graph.word_graph import GARBAGE
from malgwi.text.normalization import fold_case, split_words

_COMMENT = re.compile(r"\s*(//|#(?!\d))")
_WEIGHT = re.compile(r"(?<!\S)/[\d.]+(e[-+]?\d+)?/(?!\S)")  # a JSGF weight or a PocketSphinx keyword threshold
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")


class PhraseList(NamedTuple):
    rule: Rule  # public and unnamed; one alternative per phrase
    phrases: dict[Words, str]  # tokens -> the phrase as written


def iter_phrase_lines(text: str, name: str) -> Iterator[tuple[int, str]]:
    """Yield (line number, phrase).

    Rejects JSGF and keyword syntax, which would be dropped as punctuation or pronounced.
    """
    for line_number, line in enumerate(text.split("\n"), 1):
        if _COMMENT.match(line):
            continue
        if "|" in line or "]" in line.partition("[")[2]:
            raise GrammarError(
                f"{format_location(name, line_number)}: a phrase list has no alternatives or optional parts. "
                "Write each phrase on its own line, or use JSGF: public <name> = (this | that) [please];"
            )
        if weight := _WEIGHT.search(line):
            raise GrammarError(
                f"{format_location(name, line_number)}: phrases have no weights or thresholds. Remove {weight[0]}."
            )
        yield line_number, unquote_cell(line)


def tokenize_phrase(phrase: str) -> Words:
    return tuple(token for part in phrase.split(GARBAGE) for token in (GARBAGE, *split_words(part)))[1:]


def make_phrase_key(tokens: Words) -> str:
    return fold_case(" ".join(tokens))


def parse_phrase_list(lines: Iterable[tuple[int, str]], name: str) -> PhraseList:
    """Parse (line number, phrase) pairs. `name` is used in error messages."""
    # duplicates with the same pronunciation would split the posterior
    unique_phrases: dict[str, tuple[Words, str]] = {}
    for line_number, line in lines:
        if _CONTROL.search(line):
            raise GrammarError(
                f"{format_location(name, line_number)}: this is not plain text. Save the file as UTF-8 text."
            )
        phrase = " ".join(unicodedata.normalize("NFC", line).split())
        if tokens := tokenize_phrase(phrase):
            unique_phrases.setdefault(make_phrase_key(tokens), (tokens, phrase))
        elif phrase:
            raise GrammarError(
                f"{format_location(name, line_number)}: {phrase[:40]!r} has no words to say. Remove the line."
            )
    if not (phrases := dict(unique_phrases.values())):
        raise GrammarError(f"{name}: there are no phrases. Write one on each line.")
    return PhraseList(Rule("", True, Alternation(list(phrases)), 1), phrases)
