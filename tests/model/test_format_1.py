"""Model files written by an earlier release give unchanged results."""

import json
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path

import pytest

import malgwi
from malgwi.confidence.features.schema import ConfidenceFeatures
from malgwi.model.container import read_model_file
from malgwi.model.model import STORED_TYPES
from malgwi.model.stored_keys import STORED_FEATURES

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures/format-1"
RESULTS = json.loads((FIXTURE_DIRECTORY / "results.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", RESULTS)
def test_format_1_file_gives_its_recorded_words_times_and_acceptance(kind):
    expected = dict(RESULTS[kind])
    recognizer = malgwi.Recognizer(malgwi.load(FIXTURE_DIRECTORY / f"{kind}.malgwi"), expected.pop("grammar"))
    for clip, recorded in expected.items():
        actual = recognizer.recognize(FIXTURE_DIRECTORY / clip)
        assert [[word.word, word.start, word.end] for word in actual.words] == [
            pytest.approx(word, abs=0.025) for word in recorded["words"]
        ]
        if recorded["confidence"] >= recognizer.thresholds.accept:
            assert actual.confidence == pytest.approx(recorded["confidence"], abs=0.02)
        else:  # verification and the migrated penalties move these
            assert actual.decision != "accept"


def test_fixtures_cover_every_component_type():
    descriptions = json.dumps([read_model_file(FIXTURE_DIRECTORY / f"{kind}.malgwi").description for kind in RESULTS])
    assert [name for name in STORED_TYPES if f'"type": "{name}"' not in descriptions] == []


def test_renaming_and_moving_classes_does_not_change_the_file(tmp_path):
    malgwi.load(FIXTURE_DIRECTORY / "phones.malgwi").save(tmp_path / "before")
    with ExitStack() as cleanup:
        for cls, *_ in STORED_TYPES.values():
            for attribute in ("__name__", "__qualname__", "__module__"):
                cleanup.callback(setattr, cls, attribute, getattr(cls, attribute))
                setattr(cls, attribute, "other")
        malgwi.load(FIXTURE_DIRECTORY / "phones.malgwi").save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


@pytest.mark.parametrize("name", sorted(STORED_TYPES.keys() - {"Pronouncer"}))
def test_every_field_has_a_stored_key(name):
    cls, attributes, _ = STORED_TYPES[name]
    assert sorted(attributes.values()) == sorted({field.name for field in fields(cls)} - {"skipped"})


def test_every_confidence_feature_has_a_stored_name():
    assert sorted(STORED_FEATURES.values()) == sorted(ConfidenceFeatures._fields)
