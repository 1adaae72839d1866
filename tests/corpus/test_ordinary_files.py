"""Files as Korean Windows, Excel, Kaldi, KsponSpeech and the Montreal Forced Aligner write them."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from openpyxl import Workbook

from malgwi.core.errors import DataError
from malgwi.corpus.loader import read_data, read_inputs
from malgwi.grammar import load_grammar
from malgwi.grammar.lists import read_lists
from malgwi.kws.keyword_graph import read_keywords
from malgwi.lm.arpa import parse_arpa
from malgwi.lm.ngram_graph import build_ngram_graph
from malgwi.text.lexicon import read_lexicon


def write_workbook(path, rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
def test_every_text_input_is_decoded(write_tree, encoding):
    files = {
        "t.csv": "path,text\r\na.wav,거실 불 켜\r\n",
        "p.txt": "불 켜\r\n똠방 꺼\r\n",
        "g.jsgf": "#JSGF V1.0;\r\npublic <a> = 불 켜;",
        "l.txt": "거실 k eo s i l\r\n",
    }
    write_tree({name: text.encode(encoding) for name, text in files.items()})
    assert read_data("t.csv")[0].text == "거실 불 켜"
    assert read_keywords("p.txt") == ("불 켜", "똠방 꺼")
    assert set(load_grammar("g.jsgf").graph.words) == {"불", "켜"}
    assert read_lexicon("l.txt") == {"거실": [("k", "eo", "s", "i", "l")]}


def test_workbook_is_a_table(tmp_path):
    rows = [
        [None, "녹음 목록"],
        [],
        [None, "Path", "Text", "Speaker"],
        [None, "a.wav", "불\n켜", 7],
        [],
        [None, "b.wav", 3],
    ]
    write_workbook(path := tmp_path / "t.xlsx", rows)
    assert [(row.path, row.text, row.speaker, row.origin) for row in read_data(path)] == [
        ("a.wav", "불 켜", "7", f"{path}, line 4"),
        ("b.wav", "3", None, f"{path}, line 6"),
    ]


def test_workbook_is_a_phrase_list_and_a_list(tmp_path):
    write_workbook(phrases := tmp_path / "p.xlsx", [["불 켜"], [], ["불 꺼"]])
    write_workbook(entries := tmp_path / "l.xlsx", [["안방", "room-1"], ["거실"]])
    assert read_keywords(phrases) == ("불 켜", "불 꺼")
    assert [(entry.text, entry.value) for entry in read_lists({"a": entries})["a"]] == [
        ("안방", "room-1"),
        ("거실", None),
    ]


@pytest.mark.parametrize("source", ["k", "k/KsponSpeech_000001.pcm", "t.tsv", "t.trn"])
def test_kspon_audio_and_notation_are_read(write_tree, source):
    text, audio = "b/ 아/ 커피 (3잔)/(세 잔) 주+ 주세요* l/", "k/KsponSpeech_000001.pcm"
    write_tree({audio: b"\0\x40" * 1600 + b"\0", audio.replace(".pcm", ".txt"): text.encode("cp949")})
    write_tree({"t.tsv": f"path\ttext\n{audio}\t{text}\n", "t.trn": f"{audio} :: {text}\n"})
    [recording] = read_data(source)
    assert recording.text == "아 커피 세 잔 주 주세요"
    assert (recording.read().rate, recording.read().samples.tolist()) == (16_000, [0.5] * 1600)


@pytest.mark.parametrize("text", ["1+1 행사", "on/off", "n/a 입니다", "시속 60 km/h"])
def test_ordinary_text_is_not_kspon_notation(write_tree, text):
    write_tree({"t.tsv": f"path\ttext\na.wav\t{text}\n"})
    assert read_data("t.tsv")[0].text == text


def test_kaldi_flac_command_and_segment_channel_are_read(write_tree):
    write_tree({"d/wav.scp": "call flac -c -d -s call.flac |\n", "d/segments": "a call 0 1 0\nb call 0 1 1\n"})
    soundfile.write("call.flac", np.tile([0.25, -0.5], (8000, 1)), 8000)
    assert [set(recording.read().samples.tolist()) for recording in read_inputs("d")] == [{0.25}, {-0.5}]


@pytest.mark.parametrize(
    "command", ["flac -cd a.flac | sox - -t wav - |", "flac -cd --skip=9 a.flac |", "flac -cd $A |"]
)
def test_other_kaldi_commands_are_refused(write_tree, command):
    write_tree({"d/wav.scp": f"a {command}\n"})
    with pytest.raises(DataError, match="never run"):
        read_inputs("d")


def test_unsupported_audio_in_directory_is_reported(write_tree, caplog):
    write_tree({"r/on/a.wav": "", "r/on/b.WMA": "", "r/off/c.amr": "", "r/notes.pdf": ""})
    assert len(read_inputs("r")) == 1
    assert "c.amr (and 1 more): skipped: unsupported audio type" in caplog.text


def test_subtitle_sidecar_keeps_its_lines(write_tree):
    write_tree(
        {"r/a.wav": "", "r/a.SRT": "1\n00:00:01,000 --> 00:00:02,000\nHi.\n\n2\n00:00:03,000 --> 00:00:04,000\nGo.\n"}
    )
    for source in ("r", "r/a.wav"):
        assert [(recording.text, recording.raw_text) for recording in read_data(source)] == [("Hi. Go.", "Hi.\nGo.")]


@pytest.mark.parametrize(
    "content", ["{NS}\tspn\nfan\tF AE1 N\n", "fan 0.5\tF AE1 N\n", "fan 2e-07 F AE1 N\n", "fan\t1.0\t1E-3\tF AE1 N\n"]
)
def test_lexicon_variants_give_the_same_entry(write_tree, content):
    write_tree({"l.dict": content})
    assert read_lexicon(Path("l.dict")) == {"fan": [("F", "AE", "N")]}


def test_arpa_punctuation_and_unknown_words_are_not_decoded():
    unigrams = "".join(f"-1\t{word}\n" for word in ("<s>", "</s>", "<unk>", "<UNK>", ".", "?", "it's"))
    text = f"\\data\\\nngram 1=7\n\n\\1-grams:\n{unigrams}\n\\end\\\n"
    assert build_ngram_graph(parse_arpa(text, "a.arpa")).words == ("it's",)
