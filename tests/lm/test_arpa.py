import gzip
import math

import numpy as np
import pytest

from malgwi.core.errors import GrammarError
from malgwi.lm.arpa import is_arpa, read_arpa, read_lm_text, write_arpa
from malgwi.lm.ngram import estimate_ngram

# As after pruning: "b b a" has neither its history nor its suffix among the 2-grams.
ARPA = """\\data\\
ngram 1=5
ngram 2=2
ngram 3=2

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-0.4\ta\t-0.25
-0.6\tb
-2\t<unk>

\\2-grams:
-0.2\t<s> a\t-0.125
-0.3\ta b

\\3-grams:
-0.1\t<s> a b
-0.05\tb b a

\\end\\
"""
LOG10_SCORES = {
    "a b": -0.2 - 0.1 - 0.7,
    "a a": -0.2 - (0.125 + 0.25 + 0.4) - (0.25 + 0.7),
    "b b a": -(0.5 + 0.6) - 0.6 - 0.05 - (0.25 + 0.7),
    "zebra": -(0.5 + 2) - 0.7,
}
DIALECTS = {
    "srilm": "\n" + ARPA,
    "kenlm": ARPA.replace("-99\t<s>", "0\t<s>").replace("\tb\n", "\tb\t0\n"),
    "irstlm": ARPA.replace("ngram 2=2", "ngram  2=     3").replace("-0.3\ta b", "-0.3\ta b\n1e-7\t<s> <s>\t-0.1"),
    "cmu": "Beginning of data mark: \\data\\\n\n" + ARPA.replace("\t", " ").replace("<unk>", "<UNK>"),
    "windows": "\ufeff" + ARPA.replace("\n", " \r\n"),
    "back-off at the top order": ARPA.replace("<s> a b", "<s> a b\t-3"),
    "empty top order": ARPA.replace("ngram 3=2", "ngram 3=2\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_scores_follow_the_back_off_rule(tmp_path, dialect):
    path = tmp_path / "model.lm"
    path.write_bytes(DIALECTS[dialect].encode())
    assert is_arpa(read_lm_text(path), path)
    model = read_arpa(path)
    assert {text: model.score_sentence(text.split()) / math.log(10) for text in LOG10_SCORES} == pytest.approx(
        LOG10_SCORES
    )


@pytest.mark.parametrize("name", ["model.arpa", "model.arpa.gz"])
def test_write_then_read_round_trips(tmp_path, name):
    model = estimate_ngram([line.split() for line in ["불 켜 줘", "거실 불 꺼 줘", "불 꺼"]], 4)
    write_arpa(model, tmp_path / name)
    reloaded = read_arpa(tmp_path / name)
    assert reloaded.words == model.words
    for column in ("history", "word", "suffix", "log_probability", "backoff"):
        np.testing.assert_allclose(getattr(reloaded, column), getattr(model, column), atol=1e-5)


def test_an4_scores_equal_sums_of_its_lines(corpora):
    path = corpora / "an4" / "bigram.arpa"
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    probability = {row[1]: float(row[0]) for row in rows}
    backoff = {row[1]: float(row[2]) for row in rows if len(row) == 3}
    model = read_arpa(path)
    for line in (corpora / "an4" / "test.tsv").read_text().splitlines()[1:]:
        words = line.split("\t")[1].split()
        pairs = zip(["<s>", *words], [*words, "</s>"], strict=True)
        expected = sum(
            probability.get(f"{history} {word}", backoff[history] + probability[word]) for history, word in pairs
        )
        assert model.score_sentence(words) == pytest.approx(expected * math.log(10))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.3\ta b", "-0.3\ta c", "line 15: the word 'c' is not among"),
        ("-0.3\ta b", "-0.3\t<s> a", "line 15: '<s> a' is listed twice"),
        ("-0.3\ta b", "-0.3\ta", "line 15: expected a log probability, 2 word"),
        ("-0.3\ta b", "-0.3\ta b a", "line 15: expected a back-off weight"),
        ("-0.3\t", "-0,3\t", "line 15: .*'-0,3' is not a number"),
        ("-0.3\t", "0.3\t", "line 15: 0.3 is impossible"),
        ("-0.3\t", "nan\t", "line 15: nan is impossible"),
        ("ngram 2=2", "ngram 2=3", "line 3: 3 2-grams are declared, but 2 follow"),
        ("ngram 2=2", "ngram two", "line 3: expected 'ngram 2=COUNT'"),
        ("\\3-grams:", "\\4-grams:", "line 17: .*no count"),
        ("\\end\\\n", "", "line 21: .*truncated"),
        ("\\data\\", "", "not an ARPA file"),
        ("\\data\\", "iARPA\n\\data\\", "line 1: .*IRSTLM"),
        ("</s>", "c", "no sentence could end"),
    ],
)
def test_parse_errors_report_line_and_cause(tmp_path, old, new, message):
    (tmp_path / "bad.arpa").write_text(ARPA.replace(old, new))
    with pytest.raises(GrammarError, match=f"bad.arpa.*{message}"):
        read_arpa(tmp_path / "bad.arpa")


def test_truncated_gzip_file_is_rejected(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(ARPA.encode())[:-20])
    with pytest.raises(GrammarError, match=r"cut\.gz: cannot be read"):
        read_arpa(tmp_path / "cut.gz")


def test_sentences_are_not_arpa_even_if_they_are_gzipped(tmp_path):
    (path := tmp_path / "text.gz").write_bytes(gzip.compress(b"open the \\data\\ folder\n"))
    assert not is_arpa(read_lm_text(path), path)
