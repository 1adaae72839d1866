"""Model files with a valid checksum and invalid contents."""

import copy
import random

import numpy as np
import pytest

import malgwi
from fuzz.model_mutation import FIXTURES, MODEL_KINDS, MUTATION_STRUCT
from fuzz.targets import run_target
from malgwi.core.errors import ModelError
from malgwi.model.container import read_model_file, read_model_summary, write_model_file


def make_element_setter(index, value):
    def set_element(array):
        array = array.copy()
        array.reshape(-1)[index] = value
        return array

    return set_element


def write_mutated_model(path, kind, location, mutation):
    """`mutation` is a function of the array at `location`, or else the value to store there in the description."""
    contents = copy.deepcopy(read_model_file(FIXTURES / f"{kind}.malgwi"))
    if callable(mutation):
        contents.arrays[f"model.{location}"] = mutation(contents.arrays[f"model.{location}"])
    else:
        *parent_keys, key = location.split(".")
        parent = contents.description
        for parent_key in parent_keys:
            parent = parent[parent_key]
        parent[key] = mutation
    write_model_file(path, contents)
    return path


@pytest.mark.parametrize(
    ("kind", "location", "mutation", "expected_message"),
    [
        ("words", "acoustic.emissions.first", make_element_setter(-1, 10**9), "mixture"),
        ("words", "acoustic.emissions.first", make_element_setter(1, 0), "mixtures"),
        ("words", "acoustic.emissions.variances", make_element_setter(5, 0), "variances"),
        ("words", "acoustic.emissions.means", make_element_setter(5, np.nan), "means"),
        ("words", "acoustic.emissions.means", lambda means: means[:, 1:], "means"),
        ("words", "acoustic.tree.link", lambda links: links.astype(np.float32), "link is not an array of int32"),
        ("words", "acoustic.stay", make_element_setter(0, 1), "transitions"),
        ("words", "acoustic.units.first_state", make_element_setter(-1, 2**31 - 1), "states"),
        ("words", "front_end.projection", lambda matrix: matrix * np.float32(1e20), "projection"),
        ("words", "front_end.sample_rate", 10**9, "sample rate"),
        ("words", "search.beam", 0, "search"),
        ("words", "search.beam", "wide", "beam is of the wrong type"),
        ("words", "acoustic.emissions.type", "Tree", "emissions is of the wrong type"),
        ("words", "acoustic.stay", {"type": "array", "name": "model.acoustic.emissions.weights"}, "not an array"),
        ("words", "credence.weights", {"margin": 1.0}, "confidence"),
        ("words", "credence.thresholds.accept", 7, "thresholds is out of range"),
        ("calibrated", "credence.commands.words.weights", lambda weights: weights[1:], "confidence"),
        ("phones", "acoustic.tree.link", lambda links: np.minimum(links, 120), "tree"),
        ("phones", "acoustic.tree.members", lambda members: members[:, :4], "tree"),
        ("phones", "ngram.target", make_element_setter(0, 10**6), "n-gram"),
        ("phones", "ngram.word", lambda words: np.append(words[:1], np.full_like(words[1:], -1)), "back-off"),
        ("phones", "voices", np.zeros_like, "speaker transforms"),
        ("phones", "pronouncer.lexicon", {"a": [[]]}, "pronouncer is malformed"),
        ("phones", "pronouncer.seams", {"안고": "t t"}, "pronouncer is malformed"),
        ("neural", "front_end.network.blocks.0.taps", make_element_setter(0, -(10**9)), "taps"),
        ("neural", "front_end.network.blocks.0.inner", make_element_setter(3, np.nan), "block"),
        ("neural", "acoustic.emissions.background", -1, "softmax"),
        ("discrete", "acoustic.emissions.tables.logs", lambda logs: logs[:, :2], "symbols"),
        ("semicontinuous", "acoustic.emissions.weights", np.zeros_like, "weights"),
        ("similarity", "patterns.metric", lambda metric: metric[1:], "patterns"),
        ("encoder", "outlines.directions", lambda directions: directions[1:], "word centroids"),
    ],
)
def test_error_names_the_invalid_component(tmp_path, kind, location, mutation, expected_message):
    with pytest.raises(ModelError, match=f"m is damaged: .*{expected_message}"):
        malgwi.load(write_mutated_model(tmp_path / "m", kind, location, mutation))


@pytest.mark.parametrize(("location", "value"), [("search.later", 1), ("acoustic.emissions.type", "Later")])
def test_unknown_field_or_type_suggests_an_upgrade(tmp_path, location, value):
    with pytest.raises(ModelError, match=r"'[Ll]ater'.* Upgrade malgwi"):
        malgwi.load(write_mutated_model(tmp_path / "m", "words", location, value))


def test_info_rejects_a_file_that_describes_no_model(tmp_path):
    with pytest.raises(ModelError, match="damaged"):
        read_model_summary(write_mutated_model(tmp_path / "m", "words", "about", None))


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_random_mutation_gives_results_or_a_malgwi_error(kind):
    rng = random.Random(kind)
    for _ in range(25):
        run_target("model", bytes([MODEL_KINDS.index(kind)]) + rng.randbytes(MUTATION_STRUCT.size))
