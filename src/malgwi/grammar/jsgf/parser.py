"""Parses one JSGF file (W3C note of 5 June 2000) into rules."""

import math
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from malgwi.core.errors import GrammarError, format_location
from malgwi.grammar.jsgf.attachment import PARTICLE_NOTATIONS, RuleItem, join_items
from malgwi.grammar.source_file import check_size
from malgwi.grammar.syntax import (
    NULL,
    VOID,
    Alternation,
    Attached,
    Expansion,
    Repetition,
    Rule,
    RuleReference,
    Tag,
    Tagged,
    make_optional,
)
from malgwi.graph.word_graph import GARBAGE

MAX_NESTING = 5_000  # bracket depth
DEFAULT_WEIGHT = 1.0  # JSGF requires a weight on every alternative or on none; PocketSphinx gives the others this one
SPECIAL_RULES: dict[str, Expansion] = {"NULL": NULL, "VOID": VOID, "GARBAGE": (GARBAGE,)}

_SYNTAX = r"""
start: HEADER? (_GRAMMAR WORD ";")? (imported | rule)*
imported: _IMPORT RULE ";"
rule: PUBLIC? RULE "=" choice ";"
choice: option ("|" option)*
option: WEIGHT? (WORD | QUOTED | PARTICLE | RULE | TAG | REPEAT | group)+
!group: "(" choice ")" | "[" choice "]"

HEADER.2: /#JSGF[^;\n]*;/i
_GRAMMAR: /grammar\b/
_IMPORT: /import\b/
PUBLIC: /public\b/
WORD: /[^\s;=|*+<>()\[\]{}"\/\x00-\x1f](?:[^\s;=|*+<>()\[\]{}"\/\x00-\x1f]|\/(?![\/*]))*/
QUOTED: /"(?:[^"\\\n]|\\.)*"/
PARTICLE.2: /(?=[가-힣]{0,4}[(\/])(?:PARTICLE_NOTATIONS)/
RULE: /<[ \t]*[^\s<>]+[ \t]*>/
TAG: /\{(?:[^{}\\]|\\[\s\S]|\{(?:[^{}\\]|\\[^}])*\\\})*\}/
WEIGHT: /\/(?![\/*])[^\/\n]*\//
REPEAT: /[*+]/
%ignore /\s+|\/\/[^\n]*|\/\*[\s\S]*?\*\//
"""
_UNEXPECTED_CHARACTER_MESSAGES = {
    '"': "this quotation mark is not closed on its line",
    "{": r"this { is not closed. Inside a tag, a brace is written \{",
    "<": "this < is not closed, or the rule's name is empty or holds a space",
    "/": "a weight is written /2/ at the start of an alternative, and a comment /* like this */",
    "#": "the header is written #JSGF V1.0; and a comment starts with //",
}
_DEPTH_CHANGES = {"LPAR": 1, "LSQB": 1, "RPAR": -1, "RSQB": -1}
_LINE_END = re.compile("\r\n?")
_ZERO_WIDTH_SPACES = str.maketrans("\u200b\ufeff", "  ")  # common in text pasted from web pages
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(eq=False)
class GrammarFile:
    path: str  # as shown in error messages
    name: str = ""  # from the grammar declaration
    language: str = ""  # from the header's locale
    imports: list[RuleReference] = field(default_factory=list)
    rules: dict[str, Rule] = field(default_factory=dict)

    def make_error(self, line: int | None, cause: str) -> GrammarError:
        return GrammarError(f"{format_location(self.path, line)}: {cause}.")


def parse_jsgf(text: str, path: str) -> GrammarFile:
    """Parse JSGF `text` into rules with unresolved references. Raises GrammarError with `path` and the line number."""
    file = GrammarFile(path)
    check_size(len(text), path)
    try:
        statements = _parse_statements(_LINE_END.sub("\n", text).translate(_ZERO_WIDTH_SPACES))
    except _JsgfSyntaxError as syntax_error:
        raise file.make_error(syntax_error.token.line, syntax_error.cause) from None
    except UnexpectedCharacters as character_error:
        raise file.make_error(
            character_error.line,
            _UNEXPECTED_CHARACTER_MESSAGES.get(character_error.char, f"{character_error.char!r} is not expected here"),
        ) from None
    except UnexpectedToken as token_error:
        raise file.make_error(*_describe_syntax_error(token_error)) from None
    for statement in statements:
        if isinstance(statement, RuleReference):
            file.imports.append(statement)
        elif isinstance(statement, Rule):
            if (existing := file.rules.setdefault(statement.name, statement)) is not statement:
                raise file.make_error(statement.line, f"<{existing.name}> is already defined on line {existing.line}")
        elif statement.type == "HEADER":
            file.language = "".join(statement.removesuffix(";").split()[3:])[:2].lower()
        else:
            file.name = str(statement)
    return file


def _parse_statements(text: str) -> Any:
    parser, depth, token = _build_parser().parse_interactive(text), 0, None
    for token in parser.iter_parse():
        depth += _DEPTH_CHANGES.get(token.type, 0)
        if depth > MAX_NESTING:
            raise _JsgfSyntaxError(token, f"brackets are nested over {MAX_NESTING:,} deep")
    return parser.feed_eof(token)  # type: ignore[no-untyped-call]


@cache
def _build_parser() -> Lark:
    notations = "|".join(re.escape(notation) for notation in sorted(PARTICLE_NOTATIONS, key=len, reverse=True))
    syntax = _SYNTAX.replace("PARTICLE_NOTATIONS", notations.replace("/", r"\/"))
    return Lark(syntax, parser="lalr", transformer=_TreeBuilder())


def _describe_syntax_error(error: UnexpectedToken) -> tuple[int | None, str]:
    token = error.token
    open_brackets: list[Token] = []
    for value in error.state.value_stack:  # a closed group stays on the stack until a valid token follows it
        depth_change = _DEPTH_CHANGES.get(value.type, 0) if isinstance(value, Token) else 0
        if depth_change > 0:
            open_brackets.append(value)
        elif depth_change < 0:
            open_brackets.pop()
    if token.type == "EQUAL" and not open_brackets:
        return token.line, "a ; is missing before this rule, or = needs quotation marks"
    if "WEIGHT" in error.expected and token.type in ("VBAR", "SEMICOLON", "RPAR", "RSQB"):
        return token.line, f"nothing stands before this {token}. Write <NULL> for no words"
    if token.startswith(("/", "#")):
        return token.line, _UNEXPECTED_CHARACTER_MESSAGES[token[0]]
    if open_brackets:
        return open_brackets[-1].line, f"this {open_brackets[-1]} is not closed"
    if token.type in ("RPAR", "RSQB"):
        return token.line, f"this {token} closes nothing"
    if token.type == "$END":
        return token.line, "the file ends before the closing ;"
    return token.line, f"{token[:40]!r} is not expected here. A rule is written <name> = words; and each line ends in ;"


class _JsgfSyntaxError(Exception):
    def __init__(self, token: Token, cause: str) -> None:
        self.token, self.cause = token, cause


class _WeightedOption(NamedTuple):
    body: Expansion
    weight: Token | None


class _TreeBuilder(Transformer[Token, Any]):
    """Lark callbacks, invoked at each reduction, so that deep nesting needs no recursion."""

    def start(self, statements: list[Any]) -> list[Any]:
        return statements

    def imported(self, parts: list[Token]) -> RuleReference:
        return RuleReference(_parse_rule_name(parts[0]), parts[0].line or 0)

    def rule(self, parts: list[Any]) -> Rule:
        *public, name, body = parts
        if _parse_rule_name(name) in SPECIAL_RULES:
            raise _JsgfSyntaxError(name, f"{name} is reserved and cannot be defined")
        return Rule(_parse_rule_name(name), bool(public), body, name.line)

    def choice(self, options: list[_WeightedOption]) -> Alternation:
        weight_tokens = [option.weight for option in options if option.weight]
        weights = [_parse_weight(option.weight) if option.weight else DEFAULT_WEIGHT for option in options]
        if not any(weights):
            raise _JsgfSyntaxError(weight_tokens[0], "every weight here is zero. One must be above it")
        return Alternation([option.body for option in options], weights if weight_tokens else None)

    def group(self, parts: list[Any]) -> RuleItem:
        opening, alternation, closing = parts
        is_optional = opening == "["
        return RuleItem(alternation, opening.start_pos, closing.end_pos, ends_in_bracket=True, is_optional=is_optional)

    def option(self, parts: list[Any]) -> _WeightedOption:
        weight = parts.pop(0) if isinstance(parts[0], Token) and parts[0].type == "WEIGHT" else None
        items: list[RuleItem] = []
        for part in parts:
            if isinstance(part, RuleItem):
                items.append(part)
            elif part.type not in ("TAG", "REPEAT"):
                items.append(
                    RuleItem(
                        _parse_atom(part),
                        part.start_pos,
                        part.end_pos,
                        ends_in_bracket=part.type in ("RULE", "PARTICLE"),
                    )
                )
            elif items:
                items[-1] = _apply_operator(items[-1], part)
            else:
                raise _JsgfSyntaxError(part, f"{part[:40]!r} must follow a word, a rule or a group")
        return _WeightedOption(join_items(items), weight)


def _parse_rule_name(token: Token) -> str:
    return token[1:-1].strip()


def _parse_atom(token: Token) -> Expansion:
    if token.type == "WORD":
        return (token.value,)
    if token.type == "RULE":
        return SPECIAL_RULES.get(name := _parse_rule_name(token), RuleReference(name, token.line or 0))
    if token.type == "PARTICLE":
        return Attached(Alternation([(form,) for form in PARTICLE_NOTATIONS[token]]))
    if words := _ESCAPE.sub(r"\1", token[1:-1]).split():
        return tuple(words)
    raise _JsgfSyntaxError(token, "these quotation marks are empty. Write <NULL> for no words")


def _apply_operator(item: RuleItem, operator: Token) -> RuleItem:
    """Apply a postfix operator (a tag, ``*`` or ``+``) to `item`."""
    operand = make_optional(item.body) if item.is_optional else item.body
    # unwrap, so that (kim lee) {id=7} is a tagged word sequence
    if isinstance(operand, Alternation) and len(operand.options) == 1:
        operand = operand.options[0]
    if operator.type == "TAG" and not operator[1:-1].strip():  # an empty tag is legal and defines no slot
        return item._replace(end=operator.end_pos or 0, ends_in_bracket=True)
    body = Tagged(operand, _parse_tag(operator)) if operator.type == "TAG" else Repetition(operand)
    return RuleItem(
        body, item.start, operator.end_pos or 0, ends_in_bracket=operator.type == "TAG", is_optional=operator == "*"
    )


def _parse_tag(token: Token) -> Tag:
    slot, equals, value = (part.strip() for part in _ESCAPE.sub(r"\1", token[1:-1]).partition("="))
    if not (value if equals else slot):
        raise _JsgfSyntaxError(token, "a tag is written {slot}, {slot=value} or {=value}")
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return Tag(slot, value[1:-1])
    return Tag(slot, int(value) if _INTEGER.fullmatch(value) else value or None)


def _parse_weight(token: Token) -> float:
    try:
        weight = float(token[1:-1].strip().rstrip("fFdD"))  # Java float suffixes
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise _JsgfSyntaxError(token, f"the weight {token[:40]} is not a number of zero or more")
    return weight
