import unicodedata

import pytest
from word_graphs import enumerate_sentences

from malgwi.core.errors import GrammarError
from malgwi.grammar import SemanticParse, load_grammar, parse_grammar


def test_phrases_are_equiprobable_and_keep_original_text(tmp_path):
    lines = ["# lights", "Hello,  Wi-Fi!", "", "Hello Wi-Fi", unicodedata.normalize("NFD", "불 켜"), "play <GARBAGE>."]
    (tmp_path / "phrases.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    grammar = load_grammar(tmp_path / "phrases.txt")
    assert enumerate_sentences(grammar.graph) == pytest.approx(
        dict.fromkeys(["Hello Wi-Fi", "불 켜", "play <GARBAGE>"], 1 / 3)
    )
    assert grammar.format_text(["Hello", "Wi-Fi"]) == "Hello, Wi-Fi!"
    assert grammar.format_text(["Hello"]) == "Hello"
    assert grammar.interpret(["불", "켜"]) == SemanticParse(None, {}, {})


def test_phrases_are_deduplicated_after_normalization(tmp_path):
    (tmp_path / "phrases.csv").write_text('What\'s up\nwhat’s up\n\ufeff"yes, please"\n', "utf-8")
    grammar = load_grammar(tmp_path / "phrases.csv")
    assert grammar.phrases == ("What's up", "yes, please")
    assert grammar.tokens("WHAT’S UP") == ("What's", "up")


@pytest.mark.parametrize(
    ("source", "advice"),
    [("public <a> = x;", "parse_grammar"), ("lights on", "into a list"), ("lost.jsgf", "lost.jsgf: No such file")],
)
def test_nonexistent_path_error_gives_advice(source, advice):
    with pytest.raises(GrammarError, match=advice):
        load_grammar(source)


def test_jsgf_is_detected_by_content(tmp_path):
    (tmp_path / "grammar.txt").write_text("// no header\npublic <a> = x | y;")
    assert set(enumerate_sentences(load_grammar(str(tmp_path / "grammar.txt")).graph)) == {"x", "y"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "no phrases"),
        (b"yes\n---\n", "line 2: '---' has no words"),
        ("yes".encode("utf-16-le"), "line 1: this is not plain text"),
        (b"yes\n\x1b[32mno\x1b[0m", "line 2: .* colour codes"),
        ("(거실|안방) 불".encode(), "line 1: a phrase list has no alternatives"),
        (b"# [a]\nlights on [please]", "line 2: .* or optional parts"),
        (b"1/2/2020\nsmart mirror /1e-20/\n", "line 2: .* Remove /1e-20/"),
        (b"\\data\\\nngram 1=3\n", "Give it as --lm"),
    ],
)
def test_invalid_phrase_files_are_rejected(tmp_path, content, message):
    (tmp_path / "phrases.txt").write_bytes(content)
    with pytest.raises(GrammarError, match=f"phrases.txt.*{message}"):
        load_grammar(tmp_path / "phrases.txt")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("거실에 불", "거실 ‿에 불"), ("거실에서 불", "거실에서 불"), ("거실 에 불", None), ("거실에", None), ("", None)],
)
def test_text_is_tokenized_with_grammar_tokens(text, tokens):
    grammar = parse_grammar("public <a> = (거실)에 불 | 거실에서 불;")
    assert grammar.tokens(text) == (tokens and tuple(tokens.split()))
    assert load_grammar(["Hello, Wi-Fi!"]).tokens("Hello, Wi-Fi!") == ("Hello", "Wi-Fi")
