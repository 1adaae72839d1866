import pytest

from malgwi.core.errors import PronunciationError
from malgwi.text.lexicon import read_lexicon


@pytest.mark.parametrize(
    "text",
    [
        ";;; a comment\nread  R IY1 D\nread(2)  R EH1 D # past\n",
        "\ufeffread\tR IY D\r\n\r\nread\tR EH D\r\nread\tR EH D\r\n",
        "read r iy1 d\nread(1) r eh1 d",
        "!SIL 1.0 SIL\n<UNK> 1.0 SPN\nread 1.0 R IY D\nread 0.25 R EH D\n",
        "SENT-START [] sil\nread [READ] 0.5 r iy d sp\nread r iy d sil\nread r eh d sp\n",
        '"read"\t"R IY D"\n"read"\t"R EH D"\n',
        "\ufeffread R IY D\n\ufeffread R EH D\n",
    ],
    ids=["cmu", "windows", "lower case", "kaldi", "htk", "quoted cells", "joined files"],
)
def test_lexicon_formats_parse_to_the_same_entries(tmp_path, text):
    (path := tmp_path / "lexicon.txt").write_bytes(text.encode())
    assert read_lexicon(path) == {"read": [("R", "IY", "D"), ("R", "EH", "D")]}


def test_other_phone_sets_keep_their_digits_and_case(tmp_path):
    (path := tmp_path / "lexicon.txt").write_text("妈 m a1\n马 m a3\n", encoding="utf-8")
    assert read_lexicon(path) == {"妈": [("m", "a1")], "马": [("m", "a3")]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("off", '"off" has no phones'),
        ("new york\tN UW Y AO R K", '"new york" is several words'),
        ("off,AO F", "put a space or a tab"),
        ("off AO F (rare)", '"\\(rare\\)" in the entry for "off"'),
    ],
)
def test_errors_give_file_line_and_cause(tmp_path, line, cause):
    (path := tmp_path / "lexicon.txt").write_text(f"on AA N\n{line}\n")
    with pytest.raises(PronunciationError, match=f"lexicon.txt, line 2: {cause}"):
        read_lexicon(path)


def test_an_empty_lexicon_is_an_error(tmp_path):
    (path := tmp_path / "lexicon.txt").write_text(";;; nothing\n")
    with pytest.raises(PronunciationError, match="no entries"):
        read_lexicon(path)
