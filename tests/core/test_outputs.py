import os
import stat

import pytest

from malgwi.core.errors import MalgwiError, UsageError
from malgwi.core.files import write_file
from malgwi.core.outputs import ALIGNMENT_REPORT, HTML_REPORT, MODEL, OutputGuard, escape_spreadsheet_cell


@pytest.mark.parametrize("file_type", [MODEL, ALIGNMENT_REPORT, HTML_REPORT])
@pytest.mark.parametrize("content", [b"path\ttext\na.wav\tyes\n", b"RIFF\0\0\0\0WAVE"])
def test_existing_file_of_another_type_is_refused(tmp_path, file_type, content):
    (path := tmp_path / "output").write_bytes(content)
    with pytest.raises(UsageError, match="exists and is not"):
        OutputGuard([]).reserve_path(path, file_type)


def test_hard_link_to_input_is_refused_even_with_overwrite(tmp_path):
    (source := tmp_path / "a.srt").write_text("corrected")
    (link := tmp_path / "b.srt").hardlink_to(source)
    with pytest.raises(UsageError, match="is an input"):
        OutputGuard([source], overwrite=True).write_file(link, "new")


def test_one_path_for_two_outputs_is_refused(tmp_path):
    guard = OutputGuard([])
    guard.reserve_path(tmp_path / "x", MODEL)
    with pytest.raises(UsageError, match="two outputs"):
        guard.reserve_path(tmp_path / "directory/../x", ALIGNMENT_REPORT)


@pytest.mark.parametrize("name", ["a.TextGrid", "a.srt", "a.vtt"])
def test_annotation_with_other_content_requires_overwrite(tmp_path, name):
    (path := tmp_path / name).write_text("cue, corrected")
    OutputGuard([]).write_file(path, "cue, corrected")
    with pytest.raises(MalgwiError, match="--overwrite"):
        OutputGuard([]).write_file(path, "cue")
    assert path.read_text() == "cue, corrected"
    OutputGuard([], overwrite=True).write_file(path, "cue")
    assert path.read_text() == "cue"


def test_fifo_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        OutputGuard([]).reserve_path(path, MODEL)
        write_file(path, "content")
        assert reader.read() == b"content"
    assert path.is_fifo()


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "a").write_text("old")
    path.chmod(mode)
    write_file(path, "new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


@pytest.mark.parametrize(
    ("cell", "expected"), [("=1+1", "'=1+1"), ("@a", "'@a"), ("-5", "'-5"), ("a=b", "a=b"), ("a\tb\n", r"a\tb\n")]
)
def test_spreadsheet_cell_is_escaped(cell, expected):
    assert escape_spreadsheet_cell(cell) == expected
