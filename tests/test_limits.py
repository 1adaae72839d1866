"""docs/limits.md matches the constants in the source, and input that exceeds a limit is rejected."""

import gzip
import re
from io import RawIOBase
from pathlib import Path
from pkgutil import resolve_name

import pytest

import malgwi
from malgwi.audio import io as audio_io
from malgwi.core.files import MAX_TEXT_BYTES
from malgwi.grammar.jsgf.parser import MAX_NESTING
from malgwi.grammar.source_file import MAX_CHARACTERS
from malgwi.lm import arpa
from malgwi.model.container import MAX_MODEL_BYTES
from malgwi.text import lexicon
from malgwi.text.normalization import MAX_WORD_CHARACTERS
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import transcribe_line

PAGE = Path(__file__).parents[1] / "docs/limits.md"
UNITS = {"": 1, "Hz": 1, "s": 1, "bytes": 1, "MB": 2**20, "hours": 3600}

# The constant for each number in the page's tables, by module, in page order.
CONSTANTS = """
    audio.limits MIN_RATE MAX_RATE MAX_CHANNELS MAX_SECONDS MAX_SAMPLES MAX_PIPED_BYTES
    training.data.loading MAX_UTTERANCE_SECONDS
    recognition.long_recording MAX_WHOLE_DURATION
    recognition.endpointing MAX_UTTERANCE_FRAMES/100
    recognition.transcriber WINDOW_SECONDS
    core.files MAX_TEXT_BYTES
    corpus.manifest MAX_TITLE_LINES
    core.workbooks MAX_WORKBOOK_BYTES MAX_WORKBOOK_CELLS
    text.normalization MAX_WORD_CHARACTERS
    text.lexicon MAX_BYTES MAX_PRONUNCIATIONS MAX_PHONES
    text.subword MAX_LINE_PRONUNCIATIONS
    grammar.source_file MAX_CHARACTERS
    grammar.jsgf.parser MAX_NESTING
    grammar.automaton MAX_ARCS MAX_NODES
    grammar.determinize MAX_STEPS
    grammar.builtin_numbers MAX_DIGITS MAX_DECIMAL_PLACES
    grammar.builtin_duration MAX_AMOUNT
    grammar.builtin_date MAX_RELATIVE_DAYS MAX_RELATIVE_WEEKS
    recognition.skip_words MAX_SKIP_PHRASES MAX_SKIP_FILE_BYTES
    lm.arpa MAX_BYTES MAX_NGRAMS MAX_ORDER
    graph.triphones MAX_ARCS
    kws.keyword_graph MAX_KEYWORDS MAX_KEYWORD_PHONES
    recognition.recognizer MAX_NBEST
    recognition.transcriber MAX_BEAM_SIZE
    grammar.lists MAX_LIST_ENTRIES MAX_ENTRY_CHARACTERS
    graph.replace MAX_WORD_ARCS
    grammar.templates.documents MAX_YAML_NODES MAX_YAML_DEPTH MAX_DIRECTORY_FILES
    grammar.templates.expressions MAX_TEMPLATE_CHARACTERS MAX_INLINED_CHARACTERS MAX_NESTING MAX_PERMUTATION_ITEMS
    grammar.templates.converter MAX_CLUSTER_VARIANTS
    grammar.templates.template_set MAX_ENTRY_EXPANSIONS
    grammar.templates.fillers MAX_RANGE_STEPS
    model.container MAX_MODEL_BYTES
    model.validation.acoustic MAX_UNITS MAX_UNIT_STATES MAX_CODES
    model.validation.front_end MAX_DIM
    training.recipes.similarity MAX_PHRASES
    serving.limits MAX_CONNECTIONS IDLE_TIMEOUT
    serving.web HEADER_TIMEOUT_SECONDS
    serving.limits MAX_MESSAGE_BYTES MIN_RATE MAX_RATE MAX_CHANNELS MAX_UTTERANCE_SECONDS
    serving.limits MAX_RECORDING_SECONDS MAX_UPLOAD_BYTES MAX_TOTAL_UPLOAD_BYTES
    serving.limits MAX_PHRASES MAX_PHRASE_CHARACTERS MAX_LIST_CHARACTERS
    serving.limits MAX_PHRASES MAX_LIST_CHARACTERS IDLE_TIMEOUT
    serving.web SHUTDOWN_TIMEOUT_SECONDS
    serving.home_assistant.client MAX_RESPONSE_BYTES RESPONSE_TIMEOUT_SECONDS
    serving.studio.limits MAX_RECORDING_SECONDS MAX_AUDIO_BYTES MAX_RECORDINGS MAX_GRAMMAR_BYTES MAX_NAME_BYTES
"""


def test_documented_limits_match_constants():
    documented_limits = [
        (line, int(number.replace(",", "")) * UNITS[unit])
        for line in PAGE.read_text("utf-8").splitlines()
        for number, unit in re.findall(r"(?:\| |from )(\d[\d,]*) ?(\w*) (?=\|)", line)
    ]
    constant_names = [
        (module, name) for module, *names in map(str.split, CONSTANTS.strip().splitlines()) for name in names
    ]
    for (line, number), (module, name) in zip(documented_limits, constant_names, strict=True):
        constant, _, divisor = name.partition("/")
        assert number == resolve_name(f"malgwi.{module}:{constant}") / int(divisor or 1), line


@pytest.mark.parametrize(
    ("name", "max_bytes", "read"),
    [
        ("table.tsv", MAX_TEXT_BYTES, lambda path: malgwi.read_data([path])),
        ("phrases.txt", 4 * MAX_CHARACTERS, malgwi.load_grammar),
        ("model.arpa", arpa.MAX_BYTES, arpa.read_arpa),
        ("lexicon.txt", lexicon.MAX_BYTES, lexicon.read_lexicon),
        ("model.malgwi", MAX_MODEL_BYTES, malgwi.load),
    ],
)
def test_oversized_file_is_rejected_by_size(tmp_path, name, max_bytes, read):
    with (tmp_path / name).open("wb") as sparse_file:
        sparse_file.truncate(max_bytes + 1)
    with pytest.raises(malgwi.MalgwiError, match=rf"{name}.*large.* {max_bytes / 2**20:,.0f} MB"):
        read(tmp_path / name)


class EndlessStream(RawIOBase):
    def readinto(self, buffer):
        return len(buffer)


def test_endless_pipe_is_rejected_at_limit(monkeypatch):
    monkeypatch.setattr(audio_io, "MAX_PIPED_BYTES", 2**20)
    with pytest.raises(malgwi.MalgwiError, match="stdin: is over the 1 MB"):
        audio_io.read_pipe_bytes(EndlessStream(), "stdin")


def test_gzip_limit_applies_to_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr(arpa, "MAX_BYTES", 2**20)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(2**20 + 1)))
    with pytest.raises(malgwi.MalgwiError, match="1 MB, unzipped"):
        arpa.read_arpa(tmp_path / "bomb.gz")


@pytest.mark.parametrize(
    ("counts", "message"),
    [([9, arpa.MAX_NGRAMS], "line 3: the model is too large"), ([1] * (arpa.MAX_ORDER + 1), "order is too high")],
)
def test_arpa_file_is_rejected_by_header_counts(counts, message):
    with pytest.raises(malgwi.MalgwiError, match=message):
        arpa.parse_arpa("\\data\\\n" + "".join(f"ngram {n}={count}\n" for n, count in enumerate(counts, 1)), "lm")


@pytest.mark.parametrize("read", [malgwi.parse_grammar, lambda text: malgwi.load_grammar([text])])
def test_oversized_grammar_is_rejected(read):
    with pytest.raises(malgwi.MalgwiError, match="too large"):
        read("(" * (MAX_CHARACTERS + 1))


def test_brackets_nest_up_to_limit():
    def parse_nested_grammar(depth):
        return malgwi.parse_grammar(f"public <a> = [b] {'(' * depth}a{')' * depth} (c);")

    assert set(parse_nested_grammar(MAX_NESTING).graph.words) == {"a", "b", "c"}
    with pytest.raises(malgwi.MalgwiError, match="line 1: brackets are nested"):
        parse_nested_grammar(MAX_NESTING + 1)


@pytest.mark.parametrize(
    ("pronouncer", "letter"),
    [(Pronouncer("en"), "7"), (Pronouncer("ko"), "가"), (Pronouncer("letters", phones="ж"), "ж")],
)
def test_word_is_pronounced_up_to_length_limit(pronouncer, letter):
    assert pronouncer.pronounce_all([letter * MAX_WORD_CHARACTERS])
    for pronounce in (lambda word: pronouncer.pronounce_all([word]), transcribe_line):
        with pytest.raises(malgwi.MalgwiError, match=r"^.{,100}at most 1,000 characters"):
            pronounce(letter * (MAX_WORD_CHARACTERS + 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" + " AH" * (lexicon.MAX_PHONES + 1), "line 1: .* phones"),
        ("".join(f"a {'AH ' * count}B\n" for count in range(lexicon.MAX_PRONUNCIATIONS + 1)), "line 101: .* pronunc"),
    ],
    ids=["phones", "pronunciations"],
)
def test_lexicon_entry_limits_are_enforced(tmp_path, text, message):
    (tmp_path / "lexicon.txt").write_text(text)
    with pytest.raises(malgwi.MalgwiError, match=message):
        lexicon.read_lexicon(tmp_path / "lexicon.txt")
