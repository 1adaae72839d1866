import random

import pytest
from word_graphs import enumerate_sentences

from malgwi.core.errors import GrammarError
from malgwi.grammar import load_grammar, parse_grammar

ALL_SYNTAX_GRAMMAR = r"""#JSGF V1.0 UTF-8 en-US;
/** A comment; with <things> | in it
 * @author nobody */
grammar com.example.all;
public <a-1> = /2.5e1/ "New  York" | / 70f / "say \"hi\" // now" // the rest
    | /.5e1/ <all.b> /* here too */ {a \} b};
<b> = public import km/h;
"""


def test_header_comments_quotes_and_weights():
    grammar = parse_grammar(ALL_SYNTAX_GRAMMAR)
    expected = {"New York": 0.25, 'say "hi" // now': 0.7, "public import km/h": 0.05}
    assert enumerate_sentences(grammar.graph) == pytest.approx(expected)
    assert grammar.interpret(["public", "import", "km/h"]).slots == {"a } b": "public import km/h"}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("[please]stop{a}now(and)here", {"please stop now and here": 0.5, "stop now and here": 0.5}),
        ("go {} [on] { }", {"go": 0.5, "go on": 0.5}),
        (r"go { {braces\} } < NULL >", {"go": 1.0}),
        ("/2/ a | b | /0/ c | d", {"a": 0.5, "b": 0.25, "d": 0.25}),
        ("/3d/ a | /1F/ b", {"a": 0.75, "b": 0.25}),
        ("a\u200b | // the line ends in CR\r b", {"a": 0.5, "b": 0.5}),
    ],
)
def test_syntax_variants_of_other_tools_are_accepted(rule, expected):
    assert enumerate_sentences(parse_grammar(f"public <a> = {rule};").graph) == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["euc-kr", "utf-8"])
def test_header_encoding_may_differ_from_file_encoding(tmp_path, encoding):
    (tmp_path / "g.jsgf").write_text("#JSGF V1.0 EUC-KR ko;\r\npublic <a> = 불 켜;", encoding)
    assert list(enumerate_sentences(load_grammar(tmp_path / "g.jsgf").graph)) == ["불 켜"]
    (tmp_path / "g.jsgf").write_text("#JSGF V1.0 UTF-8 ko;\npublic <a> = 불 켜;", "euc-kr")
    assert list(enumerate_sentences(load_grammar(tmp_path / "g.jsgf").graph)) == ["불 켜"]


def test_tokens_keep_their_orthography():
    words = ["PM2.5", "3번", "TV", "Wi-Fi", "i'd", "15,000원", "50%", "#1"]
    assert set(parse_grammar(f"public <a> = {'|'.join(words)};").graph.words) == set(words)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("public <a> = (x | y;\n<b> = z;", r"this \( is not closed"),
        ("public <a> = [x\n y);", r"this \[ is not closed"),
        ("public <a> = x);", r"this \) closes nothing"),
        ('public <a> = "x;\n<b> = "y";', "quotation mark is not closed"),
        ("public <a> = x {t;\n<b> = y {u};", "this { is not closed"),
        ("public <a> = <b c>;", "this < is not closed"),
        ("public <a> = x; /* never\nends", "a comment"),
        ("public <a> = x", "ends before the closing ;"),
        ("public <a> = (x | y)", "ends before the closing ;"),
        ("public <a> = x [(y) z]", "ends before the closing ;"),
        ("public <a> = [x (y)", r"this \[ is not closed"),
        ("public <a> = x <b> = y;", "a ; is missing"),
        ("public <a> = x | | y;", r"nothing stands before this \|"),
        ("public <a> = ;", "nothing stands before this ;"),
        ("public <a> = * x;", "must follow a word"),
        ('public <a> = "";', "quotation marks are empty"),
        ("public <a> = x {=};", "a tag is written"),
        ("public <a> = /0/ x | /0/ y;", "every weight here is zero"),
        ("public <a> = /-1/ x | /2/ y;", "weight /-1/ is not"),
        ("public <a> = /1e999/ x | /2/ y;", "weight /1e999/ is not"),
        ("public <a> = /0,5/ x | /2/ y;", "weight /0,5/ is not"),
        ("public <a> = x /2/ y;", "at the start of an alternative"),
        ("# a note", "a comment starts with //"),
        ("turn on the light", "'turn' is not expected"),
        ("public <a> = x\0;", "is not expected"),
        ("<NULL> = x;", "reserved"),
        ("<a> = x; <a> = y;", "<a> is already defined on line 2"),
        ("public <a> = x <VOID>;", "matches no words"),
        ("public <a> = <NULL>;", "matches no words"),
        ("public <a> = <a>;", "matches no words"),
    ],
)
def test_syntax_errors_report_line_and_cause(line, message):
    with pytest.raises(GrammarError, match=f"^g.jsgf, line 2: .*{message}"):
        parse_grammar(f"#JSGF V1.0;\n{line}", "g.jsgf")


def test_mutated_grammars_parse_or_raise_error_with_file_name():
    rng = random.Random(5)
    fragments = [
        *'()[]{}<>|*+/;="\\.\n #\0',
        "<a-1>",
        "<number:1-30>",
        "을/를",
        "import",
        "{x}",
        "/0/",
        "<VOID>",
        "<x.y>",
    ]
    for _ in range(600):
        text = list(ALL_SYNTAX_GRAMMAR)
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(fragments)
        try:
            assert parse_grammar("".join(text), "g.jsgf").graph.words
        except GrammarError as error:
            assert str(error).startswith("g.jsgf")
            assert "\n" not in str(error)
