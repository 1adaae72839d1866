"""docs/reference.md matches the program: nothing is missing and nothing is stale."""

import json
import re

import pytest
import soundfile
from pages import PAGES, ROOT, read_page
from speech import RATE, concatenate_digits

import malgwi
from malgwi.recognition.transcriber import Segment
from scripts.write_reference import regenerate_page

PAGE = "docs/reference.md"
FIELDS_WITH_USER_KEYS = ("slots", "values", "slot_confidences", "guessed_slots", "speakers", "each_slot")
FIELDS_OF_PRETRAINED_MODELS = {"transcript", "hard_negatives"}  # need Whisper or phones, so each has its own test


def read_section(title):
    return re.search(rf"(?ms)^#+ {title}\n(.*?)(?=^#|\Z)", read_page(PAGE))[1]


def extract_code_names(text):
    return set(re.findall(r"`([\w.]+)[`(]", text))


def extract_first_column_names(text):
    return extract_code_names(" ".join(re.findall(r"(?m)^\| (.*?) \|", text)))


def test_options_settings_and_signatures_are_up_to_date():
    assert regenerate_page(read_page(PAGE)) == read_page(PAGE), "Run: python -m scripts.write_reference"


def test_every_option_has_help_text():
    assert re.findall(r"(?m)^\| `-.* \|  \|$", read_page(PAGE)) == []


def test_every_setting_is_documented_on_another_page():
    documented_names = extract_code_names("".join(read_page(page) for page in PAGES if page != PAGE))
    settings = extract_first_column_names(
        "".join(read_section(f"Of {command}") for command in ("train", "adapt", "spot"))
    )
    assert len(settings) > 50
    assert settings - documented_names == set()


def test_every_public_name_has_a_row():
    assert {name.partition(".")[0] for name in extract_first_column_names(read_section("Python"))} == set(
        malgwi.__all__
    )
    assert malgwi.__version__ in read_page("CHANGELOG.md")


def test_every_environment_variable_has_a_row():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    used_variables = set(re.findall(r'"(MALGWI_\w+)"', source)) | set(
        re.findall(r'environ(?:\.\w+)?[(\[]"(\w+)"', source)
    )
    documented_variables = extract_first_column_names(read_section("Environment"))
    assert used_variables <= documented_variables
    assert {name for name in documented_variables if name.startswith("MALGWI_")} <= used_variables


def collect_json_keys(value, has_user_keys=False):
    if isinstance(value, list):
        return {key for item in value for key in collect_json_keys(item)}
    if not isinstance(value, dict):
        return set()
    nested_keys = {
        key for name, item in value.items() for key in collect_json_keys(item, name in FIELDS_WITH_USER_KEYS)
    }
    return nested_keys if has_user_keys else nested_keys | set(value)


@pytest.fixture
def json_keys_of_command(cli, corpora, digits_model_file, tmp_path, monkeypatch):
    """Runs a command and returns the keys of its JSON output, on data that exercises every field."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("said.wav", concatenate_digits(corpora, 0.5, "six", 1.2, "one", 1.2, "six", 3), RATE)
    files = {
        "wav.scp": "tape said.wav\nlost lost.wav\n",
        "segments": "a tape 0 2\nb tape 2 3.2\nc lost 0 1\nd tape 0 3.2\n",
        "text": "a six\nb two\nc one\nd six nine two one\n",
        "slots.tsv": 'path\tslots\nsaid.wav\t{"n": "six"}\n',
        "keys.jsgf": "public <key> = (one | two | six) {n};",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    def collect_output_keys(command):
        result = cli(*command.split(), "-m", digits_model_file, "--format", "json")
        return collect_json_keys([json.loads(line) for line in result.stdout.splitlines()])

    return collect_output_keys


@pytest.mark.parametrize(
    ("command", "title", "other_titles"),
    [
        ("recognize wav.scp --phones --grammar keys.jsgf", "A result", ["JSON"]),
        ("spot wav.scp --keyword six --near-misses", "From spot", ["JSON"]),
        ("align wav.scp", "From align", ["JSON"]),
        ("evaluate wav.scp slots.tsv --grammar keys.jsgf", "From evaluate", []),
        ("listen --input said.wav --wake six --dialog --events", "What listen adds", ["JSON", "A result", "From spot"]),
    ],
)
def test_json_fields_match_reference(json_keys_of_command, command, title, other_titles):
    keys = json_keys_of_command(command)
    assert keys - extract_code_names("".join(map(read_section, [title, *other_titles]))) == set()
    assert extract_first_column_names(read_section(title)) - keys <= FIELDS_OF_PRETRAINED_MODELS


def test_transcript_fields_match_reference():
    transcript = malgwi.Transcript((Segment(0.0, 1.0, "Hello.", 0.9, "en"),))
    assert collect_json_keys(transcript.to_json()) == extract_code_names(read_section("From transcribe"))


def test_fallback_field_matches_reference():
    keys = malgwi.Result("reject", 0.0, "no_speech", transcript="").to_json().keys()
    assert "transcript" in keys & extract_first_column_names(read_section("A result"))


def test_hard_negative_fields_match_reference():
    recording = malgwi.Recording("", str(ROOT / "examples/lights.wav"), "turn on the kitchen light")
    evaluation = malgwi.evaluate(malgwi.Recognizer("en", [recording.text]), [recording], hard_negatives=True)
    row = re.search(r"(?m)^\| `hard_negatives` \|(.*)", read_section("From evaluate"))[1]
    assert collect_json_keys(evaluation.to_json()["hard_negatives"]) == extract_code_names(row)


def test_info_prints_only_documented_fields(cli, digits_model_file):
    for model in ("en", "en-accurate", "ko", digits_model_file):
        assert (
            set(json.loads(cli("info", model, "--format", "json").stdout))
            - extract_code_names(read_section("From info"))
            == set()
        )
