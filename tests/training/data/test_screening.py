import csv
from pathlib import Path

import pytest

import malgwi

MISLABELED_ROWS = (7, 40, 77)


@pytest.fixture
def write_manifest(corpora, tmp_path, monkeypatch):
    """A function that writes `t.tsv`: the first recordings of `an4`, with some transcripts replaced."""
    monkeypatch.chdir(tmp_path)
    recordings = malgwi.read_data([corpora / "an4/train.tsv"])

    def write_rows(row_count, texts, *extra_rows):
        rows = [
            (recording.audio, texts.get(index, recording.text), recording.speaker)
            for index, recording in enumerate(recordings[:row_count])
        ]
        Path("t.tsv").write_text(
            "".join("\t".join(row) + "\n" for row in [("path", "text", "speaker"), *rows, *extra_rows])
        )

    write_rows.recordings = recordings
    return write_rows


def test_check_reports_every_kind_of_error_without_training(cli, write_manifest):
    longest = max(range(30), key=lambda index: len(write_manifest.recordings[index].text))
    texts = {0: "one two three four five six seven eight nine " * 3, 1: "жук", longest: "o"}
    write_manifest(30, texts, ("gone.wav", "yes", "x"))
    exit_code, _, stderr = cli("train", "t.tsv", "-o", "m", "--recipe", "phones", "--check")
    messages = {int(line.split()[2][:-1]) - 2: line for line in stderr.splitlines() if line.startswith("t.tsv, line")}
    assert (exit_code, sorted(messages), Path("m").exists()) == (1, [0, 1, longest, 30], False)
    assert ("s of speech" in messages[0], "pronounce" in messages[1], "not exist" in messages[30]) == (True, True, True)
    assert stderr.endswith("The check found 4 problems.\n")


def test_check_passes_valid_data(cli, write_manifest):
    write_manifest(30, {})
    assert cli("train", "t.tsv", "-o", "m", "--recipe", "phones", "--check") == (
        0,
        "",
        "The check found no problems.\n",
    )


def test_mislabeled_recordings_have_lowest_alignment_scores(cli, write_manifest):
    texts = {index: write_manifest.recordings[index + 200].text for index in MISLABELED_ROWS}
    write_manifest(160, texts)
    exit_code, _, stderr = cli(
        "train",
        "t.tsv",
        "-o",
        "m",
        "--recipe",
        "phones",
        "--iterations",
        8,
        "--set",
        "confidence=false",
        "--report",
        "fits.tsv",
    )
    with Path("fits.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert (exit_code, len(rows)) == (0, 160)
    assert [float(row["fit"]) for row in rows] == sorted(float(row["fit"]) for row in rows)
    assert sum(f"t.tsv, line {index + 2}:" in stderr.split("aligned worst")[1] for index in MISLABELED_ROWS) >= 2
    assert rows[0]["origin"] in [f"t.tsv, line {index + 2}" for index in MISLABELED_ROWS]
