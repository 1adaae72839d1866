"""Lists that fill JSGF rules, and grammars merged from several sources."""

import json
from pathlib import Path

import pytest
from word_graphs import enumerate_sentences

import malgwi
from malgwi.core.errors import GrammarError, UsageError
from malgwi.grammar import load_grammar, parse_grammar
from malgwi.grammar.loader import read_grammar

EXAMPLES = Path(__file__).parents[2] / "examples"
PAY = "public <pay> = pay <payee>{to};"


def test_list_file_fills_an_undefined_rule(tmp_path):
    (path := tmp_path / "payees.txt").write_text("anna\n\nDr. Lee\npeter pan\tp-17\n", "utf-8")
    grammar = parse_grammar(PAY, lists={"payee": path})
    values = {text: grammar.interpret(text.split()).values["to"] for text in enumerate_sentences(grammar.graph)}
    assert values == {"pay anna": "anna", "pay Dr Lee": "Dr. Lee", "pay peter pan": "p-17"}


def test_replacing_a_rule_leaves_the_original_grammar_unchanged():
    grammar = parse_grammar(f"{PAY} public <call> = call <payee>; <payee> = anna;")
    replaced = grammar.with_lists({"payee": [("bo", 2)]})
    assert set(enumerate_sentences(replaced.graph)) == {"pay bo", "call bo"}
    assert replaced.interpret(["pay", "bo"]).values == {"to": 2}
    assert set(enumerate_sentences(grammar.with_lists({"call": ["hello"]}).graph)) == {"pay anna", "hello"}


def test_particle_agrees_with_each_entry():
    grammar = parse_grammar("public <order> = <item>(을/를) 줘;", lists={"item": ["우유", "라면"]})
    assert set(enumerate_sentences(grammar.graph)) == {"우유를 줘", "라면을 줘"}


def test_list_has_priority_over_a_builtin_rule():
    grammar = parse_grammar("public <go> = go <month>;", lists={"month": ["now"]})
    assert set(enumerate_sentences(grammar.graph)) == {"go now"}


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"payee": ["a"], "payer": ["b"]}, 'no rule or list named "payer" to fill. It has: pay, payee'),
        ({"payee": [3]}, 'list "payee", entry 1: expected text'),
        ({"payee": None}, "expected a list of entries"),
        ({"payee": [("a", [1])]}, "must be text or a number"),
        ({"payee": ["a" * 1001]}, "at most 1,000 characters"),
        ({"payee": []}, "an empty list"),
        ({"payee": "missing.txt"}, "missing.txt"),
    ],
)
def test_invalid_lists_are_errors(lists, message):
    with pytest.raises(GrammarError, match=message):
        parse_grammar(PAY, lists=lists)


def test_sources_of_every_format_merge(tmp_path):
    files = {
        "pay.jsgf": PAY,
        "phrases.txt": "Good night!",
        "sentences.yaml": "intents: {Call: {data: [{sentences: ['call {payee}']}]}}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    grammar = load_grammar(tuple(tmp_path / name for name in files), lists={"payee": ["ann"]}).with_lists(
        {"payee": ["bo"]}
    )
    sentences = enumerate_sentences(grammar.graph)
    assert sentences == pytest.approx(dict.fromkeys(["pay bo", "Good night", "call bo"], 1 / 3))
    assert {grammar.format_text(text.split()): grammar.interpret(text.split()).intent for text in sentences} == {
        "pay bo": "pay",
        "Good night!": None,
        "call bo": "Call",
    }


def test_yaml_with_only_lists_fills_jsgf(tmp_path):
    (tmp_path / "pay.jsgf").write_text(PAY, "utf-8")
    (tmp_path / "lists.yaml").write_text("lists: {payee: {values: [ann]}}", "utf-8")
    assert set(enumerate_sentences(load_grammar((tmp_path / "pay.jsgf", tmp_path / "lists.yaml")).graph)) == {"pay ann"}


@pytest.mark.parametrize(
    ("source", "message"), [([1, 2], "item 1 is 1, not text"), (5, "not 5"), ([Path("a.jsgf")], "as a tuple")]
)
def test_source_of_another_type_is_an_error(source, message):
    with pytest.raises(GrammarError, match=message):
        load_grammar(source)


def test_tuple_that_names_no_source_is_a_phrase_list():
    assert load_grammar(("lights on", "lights off")).phrases == ("lights on", "lights off")


@pytest.mark.parametrize(
    "line",
    ["pubic <a> = stop;", "public <a> stop;", "public a = stop;", "<a> := stop;", "grammar home;", "import <x.*>;"],
)
def test_misspelled_jsgf_is_not_a_phrase(line):
    with pytest.raises(GrammarError, match=r"^commands\.txt"):
        read_grammar(line, "commands.txt")


def test_phrases_that_resemble_jsgf_stay_phrases():
    phrases = ("public library", "x = 5", "import <GARBAGE>", "grammar school")
    assert read_grammar("\n".join(phrases), "commands.txt").phrases == phrases


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lights.jsgf", "public <on> = turn on the <area>{area} light;"),
        ("lights.yaml", "intents: {lights: {data: [{sentences: ['turn on the {area} light']}]}}"),
    ],
)
def test_unpronounceable_entries_are_named_and_left_out(name, text, tmp_path, caplog):
    (path := tmp_path / name).write_text(text, "utf-8")
    recognizer = malgwi.Recognizer(malgwi.load("en"), path, lists={"area": ["garage"]})
    recognizer = recognizer.with_lists({"area": ["💡", "書房", "hall", "🍳 kitchen"]})
    assert '"💡"' in caplog.text and '"書房"' in caplog.text
    assert recognizer.recognize(EXAMPLES / "lights.wav").alternatives[0].values == {"area": "🍳 kitchen"}


def test_lists_need_a_grammar():
    with pytest.raises(UsageError, match="--grammar"):
        malgwi.Recognizer(malgwi.load("en"), lists={"area": ["hall"]})


def test_command_line_merges_grammars_and_fills_lists(cli, tmp_path):
    (tmp_path / "rooms.txt").write_text("hall\nkitchen\tk1\n", "utf-8")
    (tmp_path / "lights.jsgf").write_text("public <on> = turn on the <room>{room} light;", "utf-8")
    (tmp_path / "stop.txt").write_text("stop", "utf-8")
    arguments = ["--grammar", tmp_path / "stop.txt", "--grammar", tmp_path / "lights.jsgf", EXAMPLES / "lights.wav"]
    _, output, _ = cli("recognize", "--list", f"room={tmp_path / 'rooms.txt'}", "--format", "json", *arguments)
    assert json.loads(output)["alternatives"][0]["values"] == {"room": "k1"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--list", "rooms.txt"], "--list takes NAME=FILE"),
        (["--list", "a=x.txt", "--list", "a=y.txt"], "the same NAME twice"),
        (["--grammar", "first", "--grammar", "second"], "first: No such file"),
    ],
)
def test_invalid_command_line_is_an_error(cli, arguments, message):
    status, _, error_output = cli("recognize", *arguments, EXAMPLES / "lights.wav")
    assert status != 0 and message in error_output


def test_calibrate_does_not_overwrite_a_list(cli, tmp_path):
    (path := tmp_path / "rooms.txt").write_text("hall", "utf-8")
    _, _, error_output = cli("calibrate", "data.tsv", "--grammar", "assist", "--list", f"area={path}", "-o", path)
    assert "never overwritten" in error_output
