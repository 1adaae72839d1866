import unicodedata

import pytest

from malgwi.core.errors import AudioError, DataError
from malgwi.corpus.loader import read_data, read_inputs


def normalize_nfd(text):
    return unicodedata.normalize("NFD", text)


EQUIVALENT_TABLES = {
    "plain.tsv": "path\ttext\tspeaker\na.wav\t불 켜, 줘\tkim\nb.wav\t\t\n",
    "windows.TSV": "\ufeffPath\t Text \tSPEAKER\r\na.wav \t 불\u200b  켜,\u00a0줘\tkim\r\n\t\t\r\n\r\nb.wav",
    "mac.tsv": normalize_nfd("speaker\ttext\tnote\tpath\nkim\t불 켜, 줘\tx\ta.wav\n\t\t\tb.wav\n"),
    "excel.txt": 'path\ttext\tspeaker\t\na.wav\t"불 켜, 줘"\tkim\t\nb.wav\t\t\t\n',
    "joined.tsv": "path\ttext\tspeaker\na.wav\t불 켜, 줘\tkim\npath\ttext\tspeaker\nb.wav\t\t\n",
    "plain.csv": 'path,text,speaker\na.wav,"불 켜, 줘",kim\nb.wav,,\n',
    "quoted.csv": '"path", "text", "speaker"\n"a.wav", "불 켜,\n줘", "kim"\n"b.wav", "", ""\n',
    "european.csv": "sep=;\nRecordings, June;;\n\npath;text;speaker\na.wav;불 켜, 줘;kim\n;;\nb.wav;;\n",
}


@pytest.mark.parametrize("name", EQUIVALENT_TABLES)
def test_table_dialects_parse_identically(name, write_tree):
    write_tree({name: EQUIVALENT_TABLES[name]})
    rows = [(recording.path, recording.text, recording.speaker) for recording in read_data([name])]
    assert rows == [("a.wav", "불 켜, 줘", "kim"), ("b.wav", "", None)]


def test_unmatched_quote_in_tsv_does_not_consume_rows(write_tree):
    write_tree({"t.tsv": 'path\ttext\na.wav\t"Go, he said\nb.wav\t"up" or "down"\n'})
    assert [recording.text for recording in read_data(["t.tsv"])] == ['"Go, he said', '"up" or "down"']


def test_paths_resolve_relative_to_table_and_are_preserved(write_tree, wav_bytes, tmp_path):
    paths = ["audio\\a.wav", str(tmp_path / "set/audio/a.wav"), "거실/불.wav", normalize_nfd("안방.wav")]
    write_tree(
        {"set/audio/a.wav": wav_bytes, f"set/{normalize_nfd('거실')}/불.wav": wav_bytes, "set/안방.wav": wav_bytes}
    )
    write_tree({"set/t.tsv": "\n".join(["path", *paths])})
    assert [(recording.path, recording.read().duration) for recording in read_inputs(["set/t.tsv"])] == [
        (path, 2) for path in paths
    ]


def test_common_voice_audio_resolves_in_clips_directory(write_tree, wav_bytes):
    write_tree(
        {"ko/clips/1.mp3": wav_bytes, "ko/dev.tsv": "client_id\tpath\tsentence\tup_votes\nf00\t1.mp3\t안녕.\t2\n"}
    )
    [recording] = read_data(["ko/dev.tsv"])
    assert (recording.path, recording.text, recording.speaker, recording.read_sample_rate()) == (
        "1.mp3",
        "안녕.",
        "f00",
        8000,
    )


def test_slots_substitute_for_text(write_tree):
    write_tree({"a.tsv": 'path\tslots\na.wav\t{"room": "거실"}\nb.wav\t\n'})
    write_tree({"b.csv": 'path,text,slots\nc.wav,,"{""n"": [""1"", ""2""]}"\nd.wav,,\n'})
    rows = [(recording.text, recording.slots) for recording in read_data(["a.tsv", "b.csv"])]
    assert rows == [(None, {"room": "거실"}), (None, {}), (None, {"n": ["1", "2"]}), ("", None)]


def test_a_bad_row_fails_only_when_read_and_names_its_line(write_tree):
    write_tree({"set/train.tsv": "Title\npath\ttext\n\naudio/7.wav\tx\nempty.wav\tx\n\tx\n", "set/empty.wav": ""})
    messages = []
    for recording in read_data(["set/train.tsv"]):
        with pytest.raises(AudioError) as error:
            recording.read()
        messages.append(str(error.value))
    assert messages == [
        "set/train.tsv, line 4: audio/7.wav does not exist. Paths are relative to the table's directory.",
        "set/train.tsv, line 5: set/empty.wav: is empty.",
        "set/train.tsv, line 6: the path is empty.",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv: .*path and text.*empty"),
        ("file,label\na.wav,x\n", "t.csv: .*path and text.*'file,label'"),
        ("path,label\na.wav,x\n", "t.csv: .*column named text"),
        ("path,text\n", "t.csv: .*no rows"),
        ("path,text,Text\na.wav,x,y\n", "t.csv, line 1: two columns"),
        ("path,text\na.wav,yes, please\n", "t.csv, line 2: .*3 cells"),
        ('path,text\na.wav,"x\ny"\nb.wav,"open\nc.wav,z\n', "t.csv, line 4: .*not CSV"),
        ('path\ttext\tspeaker\na.wav\t"two\nlines"\tkim\n', "t.csv, line 3: .*no file name"),
        ("path,text\na.wav yes\n", "t.csv, line 2: .*separator"),
        ("path,slots\na.wav,[1]\n", "t.csv, line 2: slots must be a JSON object"),
        (b"path,text\na.wav,\x81\x00\xff\x8d\n", "t.csv: this is not text in UTF-8"),
    ],
)
def test_invalid_table_raises_one_line_error(content, message, write_tree):
    write_tree({"t.csv": content})
    with pytest.raises(DataError, match=f"^{message}[^\n]*$"):
        read_data(["t.csv"])


def test_real_corpus_is_read_completely(corpora):
    recordings = read_data([corpora / "commands" / "train.tsv"])
    assert (len(recordings), len({recording.speaker for recording in recordings})) == (6265, 1398)
    assert recordings[-1].read().rate == 16_000
