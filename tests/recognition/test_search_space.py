import os
import sys

import pytest

import malgwi
from malgwi.graph.lexicon import get_unit_name
from malgwi.recognition.search_space import build_search_space

SENTENCES = "<s> lights on </s>\n<s> <UNK> off </s>\n"


@pytest.fixture(scope="module")
def model():
    return malgwi.load()


def test_sentence_and_unknown_markers_are_not_words(model):
    assert build_search_space(model, None, SENTENCES.splitlines()).graph.words == ("lights", "on", "off")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/fd")
def test_language_model_can_be_read_from_a_pipe(model):
    read_fd, write_fd = os.pipe()
    with os.fdopen(read_fd):
        with os.fdopen(write_fd, "w") as pipe:
            pipe.write(SENTENCES)
        assert build_search_space(model, None, f"/dev/fd/{read_fd}").graph.words == ("lights", "on", "off")


def test_unit_name_normalizes_apostrophes():
    assert get_unit_name("It’s") == get_unit_name("it's")
