import json
import shutil

import pytest

import malgwi


@pytest.fixture(scope="module")
def sentence_path(corpora):
    """A recording of "Nor is mister Quilter's manner less interesting than his matter"."""
    return malgwi.read_data([corpora / "librispeech/dev.tsv"])[1].audio


def test_json_has_one_line_per_recording(cli, sentence_path, tmp_path):
    (tmp_path / "k.txt").write_text("Less Interesting\nbanner\n")
    result = cli("spot", tmp_path / "none.wav", sentence_path, "--keywords", tmp_path / "k.txt", "--format", "json")
    failure, output = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, list(failure), list(output)) == (1, ["path", "error"], ["path", "detections"])
    assert [list(detection) for detection in output["detections"]] == [["keyword", "start", "end", "confidence"]]
    assert output["detections"][0]["keyword"] == "Less Interesting"


def test_near_misses_are_listed_separately(cli, sentence_path):
    arguments = ("spot", sentence_path, "--keyword", "less interesting", "--keyword", "interested", "--near-misses")
    output = json.loads(cli(*arguments, "--format", "json").stdout)
    assert [output[name][0]["keyword"] for name in ("detections", "near_misses")] == ["less interesting", "interested"]
    near_miss_flags = {
        (line.split("\t")[3], line.endswith("\tnear miss")) for line in cli(*arguments).stdout.splitlines()
    }
    assert {("less interesting", False), ("interested", True)} <= near_miss_flags


def test_enrolled_keyword_can_be_saved(cli, corpora, tmp_path):
    audio_paths = sorted((corpora / "wakewords/audio/computer").iterdir())[:3]
    (tmp_path / "takes/컴퓨터").mkdir(parents=True)
    for audio_path in audio_paths:
        shutil.copy(audio_path, tmp_path / "takes/컴퓨터")
    assert cli("spot", "--enroll", tmp_path / "takes", "--save", tmp_path / "m.malgwi").exit_code == 0
    assert "\t컴퓨터\t" in cli("spot", "-m", tmp_path / "m.malgwi", *audio_paths, "--keyword", "컴퓨터").stdout


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ((), "--keyword"),
        (("--keyword", "yes", "--threshold", "80"), "from 0 to 1"),
        (("--keyword", "yes", "--save", "m"), "--enroll"),
        (("--keyword", "yes", "--set", "cut=1"), "anti_cut"),
    ],
)
def test_usage_error_exits_with_2(cli, sentence_path, options, expected_message):
    result = cli("spot", sentence_path, *options)
    assert (result.exit_code, expected_message in result.stderr) == (2, True)
