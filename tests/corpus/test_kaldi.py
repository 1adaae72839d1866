from pathlib import Path

import pytest

from malgwi.core.errors import DataError
from malgwi.corpus.loader import read_data, read_inputs


def test_segments_are_cut_from_their_recording(write_tree, wav_bytes):
    files = {
        "wav.scp": "call my audio/call.wav\n",
        "segments": "u1 call 0 0.5\nu2\tcall 1.0 -1\n",
        "text": "u2\nu1 불  켜\n",
        "utt2spk": "u1 kim\nu2 lee\n",
    }
    write_tree(
        {f"recipe/data/train/{name}": content for name, content in files.items()}
        | {"recipe/my audio/call.wav": wav_bytes}
    )
    first, second = read_data(["recipe/data/train"])
    assert (first.path, first.text, first.speaker, first.start, first.end) == (
        "my audio/call.wav",
        "불 켜",
        "kim",
        0,
        0.5,
    )
    assert (second.text, second.speaker) == ("", "lee")
    assert first.read().samples.tolist() == [0.25] * 4000
    assert second.read().samples.tolist() == [0.5] * 8000


def test_wav_scp_alone_is_valid_input(write_tree, wav_bytes):
    write_tree({"d/wav.scp": "a a.wav\nb b.wav\n", "d/a.wav": wav_bytes, "b.wav": wav_bytes})
    assert [(recording.text, recording.read().duration) for recording in read_inputs(["d"])] == [(None, 2), (None, 2)]


def test_wav_scp_command_is_rejected_and_not_executed(write_tree):
    write_tree({"d/wav.scp": "a a.wav\nb touch ran | \n", "d/text": "a x\nb y\n"})
    with pytest.raises(DataError, match=r"wav\.scp, line 2: commands in wav\.scp are never run"):
        read_data(["d"])
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": ""}, "lists no recordings"),
        ({"wav.scp": "a all.ark:17\n"}, "line 1: Kaldi archives"),
        ({"wav.scp": "a a.wav\nb b.wav\n"}, "line 2: b.wav has no text"),
        ({"text": "a x\na y\n"}, "text, line 2: a is listed twice"),
        ({"text": "a x\nb y\n"}, "text, line 2: b is not in wav.scp"),
        ({"segments": "a b 0 1\n"}, "segments, line 1: b is not in wav.scp"),
        ({"segments": "a a 2 1\n"}, "segments, line 1: .*from 2 to 1"),
        ({"segments": "a a 0,5 1\n"}, "segments, line 1: expected"),
    ],
)
def test_inconsistent_files_are_rejected_with_line_number(files, message, write_tree):
    write_tree({"wav.scp": "a a.wav\n", "text": "a x\n"} | files)
    with pytest.raises(DataError, match=message):
        read_data(["."])


def test_utterances_and_recordings_keep_their_ids(write_tree):
    write_tree({"train/wav.scp": "call a.wav\n", "train/segments": "u1 call 0 1\n", "test/wav.scp": "u2 b.wav\n"})
    assert [(recording.id, recording.audio_id) for recording in read_inputs(["train", "test"])] == [
        ("u1", "call"),
        ("u2", "u2"),
    ]


def test_parent_of_data_directories_is_rejected_with_example(write_tree, wav_bytes):
    write_tree({"data/train/wav.scp": "u a.wav\n", "data/train/a.wav": wav_bytes})
    with pytest.raises(DataError, match=r"Name one, such as data.train"):
        read_data("data")
