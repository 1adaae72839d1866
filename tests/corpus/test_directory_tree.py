import ntpath
import os
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malgwi.core.errors import AudioError, DataError
from malgwi.corpus.directory_tree import decode_directory_name, encode_directory_name
from malgwi.corpus.loader import read_data, read_inputs
from malgwi.corpus.recording import normalize_label


def list_labels(recordings):
    return [(Path(recording.path).name, recording.text) for recording in recordings]


def test_directory_name_is_phrase_label(write_tree):
    phrase = unicodedata.normalize("NFD", "불  켜")
    audio_names = [
        f"{phrase}/10.wav",
        f"{phrase}/2.WAV",
        f"{phrase}/kim/3.m4a",
        f"{phrase}/_bad/4.wav",
        "_noise/home/5.flac",
    ]
    ignored_names = [
        f"{phrase}/._2.wav",
        f"{phrase}/notes.txt",
        "__MACOSX/a/1.wav",
        ".trash/1.wav",
        "README.txt",
        "list.csv",
    ]
    write_tree({f"r/{name}": "" for name in audio_names + ignored_names})
    expected = [("5.flac", ""), ("2.WAV", "불 켜"), ("10.wav", "불 켜"), ("4.wav", ""), ("3.m4a", "불 켜")]
    assert list_labels(read_data(["r"])) == expected


def test_any_phrase_round_trips_through_directory_name(write_tree):
    phrases = ["../x", "..", "<script>", "_a", "CON", "nul. x", ".5", "a%2Fb", "wav.scp", "@eaDir", "불 켜?", "C:\\x"]
    write_tree({f"r/{encode_directory_name(phrase)}/1.wav": "" for phrase in phrases})
    assert sorted(recording.text for recording in read_data(["r"])) == sorted(phrases)
    assert not any(ntpath.isreserved(directory.name) for directory in Path("r").iterdir())


@given(st.text("%2Ff5._/ ?a불", min_size=1, max_size=8))
def test_decode_inverts_encode(phrase):
    assert decode_directory_name(encode_directory_name(phrase)) == normalize_label(phrase)


@pytest.mark.parametrize("name", ["10%20%", "100%", "PM2.5", "50%25", "a%FFb", "Dr. Kim", "console"])
def test_names_that_need_no_escape_are_unchanged(name):
    assert decode_directory_name(name) == name


def test_symlinks_are_followed_except_in_cycles(write_tree):
    write_tree({"r/yes/1.wav": "", "elsewhere/2.wav": ""})
    Path("r/no").symlink_to("../elsewhere")
    Path("r/yes/again").symlink_to("..")
    assert list_labels(read_data(["r"])) == [("2.wav", "no"), ("1.wav", "yes")]


def test_sidecar_text_overrides_directory_name(write_tree):
    write_tree(
        {"r/kim/a.wav": "", "r/kim/a.txt": "\ufeff불\r\n켜\r\n", "r/b.1.wav": "", "r/b.1.LAB": "off", "r/_x/c.wav": ""}
    )
    assert list_labels(read_data(["r", "r/kim/a.wav"])) == [
        ("b.1.wav", "off"),
        ("c.wav", ""),
        ("a.wav", "불 켜"),
        ("a.wav", "불 켜"),
    ]


def test_missing_sidecar_does_not_fall_back_to_directory_name(write_tree):
    write_tree({"r/kim/a.wav": "", "r/kim/a.txt": "on", "r/kim/b.wav": ""})
    with pytest.raises(DataError, match=r"b\.wav has no text\. Write b\.txt"):
        read_data(["r"])


def test_unreadable_text_fails_read_data_but_not_read_inputs(write_tree):
    write_tree({"r/a.wav": "", "r/a.txt": b"\x81\x00\xff\x8d"})
    assert list_labels(read_inputs(["r"])) == [("a.wav", None)]
    with pytest.raises(DataError, match="UTF-8"):
        read_data(["r"])


def test_librispeech_and_zeroth_trees_give_text_and_speaker(write_tree):
    write_tree({"r/84/12/84-12.trans.txt": "84-12-0000 GO ON\n84-12-0001 LOST\n", "r/84/12/84-12-0000.flac": ""})
    write_tree({"r/003/104/104_003.trans.txt": "104_003_0019 불 켜\n", "r/003/104/104_003_0019.flac": ""})
    recordings = read_data(["r"])
    assert [(recording.text, recording.speaker) for recording in recordings] == [
        ("불 켜", "104"),
        ("GO ON", "84"),
        ("LOST", "84"),
    ]
    with pytest.raises(AudioError, match=r"trans\.txt, line 2: .*0001\.flac does not exist"):
        recordings[2].read()


def test_audio_subdirectory_of_table_corpus_is_not_a_label(write_tree):
    write_tree({"r/train.tsv": "path\ttext\n", "r/audio/a.wav": ""})
    with pytest.raises(DataError, match=r"Name one, such as r.train\.tsv"):
        read_data(["r"])
    assert len(read_inputs(["r"])) == 1


def test_inputs_keep_their_order_and_a_missing_one_fails_only_when_read(write_tree, wav_bytes):
    write_tree({"z.wav": wav_bytes, "clips/a.wav": wav_bytes})
    recordings = read_inputs(["./z.wav", "gone.wav", Path("clips")])
    assert [recording.path for recording in recordings] == ["./z.wav", "gone.wav", str(Path("clips/a.wav"))]
    with pytest.raises(AudioError, match=r"^gone\.wav does not exist\.$"):
        recordings[1].read()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gone", "does not exist"),
        ("empty", "no audio files"),
        ("loose", "1 more of 2"),
        ("t.xlsx", "cannot be read as a workbook"),
    ],
)
def test_invalid_source_is_rejected_with_cause(source, cause, write_tree):
    write_tree({"empty/notes.txt": "", "loose/1.wav": "", "loose/2.wav": "", "t.xlsx": ""})
    with pytest.raises(DataError, match=f"^{source}.*{cause}"):
        read_data([source])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_non_utf8_directory_name_is_rejected_by_read_data(write_tree, wav_bytes):
    write_tree({os.fsdecode("불 켜/1.wav".encode("cp949")): wav_bytes})
    assert len(read_inputs(".")) == 1
    with pytest.raises(DataError, match="name is not UTF-8"):
        read_data(".")
