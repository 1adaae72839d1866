import pytest
from word_graphs import enumerate_sentences

from malgwi.core.errors import GrammarError
from malgwi.grammar import load_grammar, parse_grammar


@pytest.fixture
def grammar_loader(tmp_path):
    (tmp_path / "com" / "acme").mkdir(parents=True)
    (tmp_path / "com/acme/pants.gram").write_text("grammar com.acme.pants; public <color> = khaki | <x>; <x> = navy;")
    (tmp_path / "shirts.jsgf").write_text("grammar shirts; public <color> = white;")
    (tmp_path / "echo.jsgf").write_text("import <main.a>; public <b> = pong [<a>];")
    (tmp_path / "broken.jsgf").write_text("\n\npublic <b> = (;")

    def load_main_grammar(text):
        (tmp_path / "main.jsgf").write_text(text)
        return load_grammar(tmp_path / "main.jsgf")

    return load_main_grammar


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import <shirts.color>; public <a> = <color> tie;", {"white tie"}),
        ("import <com.acme.pants.*>; public <a> = <color>;", {"khaki", "navy"}),
        ("import <shirts.*>; import <com.acme.pants.*>; public <a> = <pants.color>;", {"khaki", "navy"}),
        ("import <shirts.*>; public <a> = <color> <shirts.color>; <color> = red;", {"red white"}),
        ("import <shirts.*>; import <shirts.color>; public <a> = <color>;", {"white"}),
        ("public <a> = <com.acme.pants.color>;", {"khaki", "navy"}),
        ("import <echo.b>; public <a> = ping <b>;", {"ping pong", "ping pong ping pong"}),
        ("public <a> = <number>; <number> = many;", {"many"}),
        ("public <a> = x | <a> and y;", {"x", "x and y"}),
    ],
)
def test_references_resolve_to_their_rules(grammar_loader, text, expected):
    assert set(enumerate_sentences(grammar_loader(text).graph, 4)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<room> = x;\npublic <a> = <Rooom>;", "main.jsgf, line 2: <Rooom> is not defined. The nearest name is <room>"),
        ("public <a> = <garbage>;", "nearest name is <GARBAGE>"),
        ("<a> = x;", "main.jsgf: no rule is public"),
        ("import <socks.*>; public <a> = x;", "line 1: .*socks.jsgf, which does not exist"),
        ("import <shirts>; public <a> = x;", "names no grammar"),
        ("import <../shirts.*>; public <a> = x;", "names no grammar"),
        (f"import <{'n' * 5000}.*>; public <a> = x;", "does not exist"),
        ("import <shirts.colour>; public <a> = x;", "no rule <colour>. The nearest name is <color>"),
        ("import <com.acme.pants.x>; public <a> = x;", "<x> is not public"),
        ("import <com.acme.pants.*>; public <a> = <x>;", "<x> is not defined"),
        ("import <shirts.*>; import <com.acme.pants.*>; public <a> = <color>;", "Write <shirts.color> or <com"),
        ("import <broken.*>; public <a> = x;", "broken.jsgf, line 3"),
        ("public <a> = x\n<a> y | z;", "line 2: <a> refers to itself with words"),
        ("public <a> = <b> y; <b> = x <c>; <c> = [<a>];", "<a> refers to itself through <b>"),
        ("public <a> = (x [<a>]) {t} y;", "<a> refers to itself"),
        ("import <echo.b>; public <a> = ping <b> pang;", "<a> refers to itself through <b>"),
    ],
    ids=lambda text: text[:40],
)
def test_link_errors_report_location_and_cause(grammar_loader, text, message):
    with pytest.raises(GrammarError, match=message):
        grammar_loader(text)


def test_import_without_directory_is_rejected(grammar_loader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GrammarError, match="no import directory"):
        parse_grammar("import <shirts.*>; public <a> = <color>;")
