import base64
import io
import os
import sys
import time
import unicodedata
from functools import partial
from itertools import product
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import soundfile
from starlette.testclient import TestClient

import malgwi
from malgwi.core.progress import track_progress
from malgwi.serving.sockets import bind_tcp
from malgwi.serving.studio import recordings, session, trainer
from malgwi.serving.studio.app import ROUTES, create_studio_app
from malgwi.serving.studio.models import ModelStore

WORDS = ("one", "two", "three")
TOKEN = "test-token"


class StudioClient(TestClient):
    def __init__(self, directory, model=None):
        super().__init__(
            create_studio_app(session.Studio(directory, model and str(model), jobs=1), TOKEN),
            "http://localhost:8642/api/",
            headers={"Authorization": f"Bearer {TOKEN}"},
        )

    def request_json(self, method, path, content=None, **params):
        response = self.request(method, path, content=content, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def get_state(self):
        return self.request_json("GET", "state")

    def download_model(self, threshold):
        state = self.get_state()
        params = {"key": state["model_key"], "threshold": threshold}
        return self.post("download", content=state["grammar"]["text"], params=params).content

    def add_recording(self, phrase, wav):
        return self.request_json("POST", "recordings", wav, phrase=phrase)["id"]

    def wait_for_job(self):
        while (state := self.get_state())["job"]["status"] == "running":
            time.sleep(0.05)
        return state

    def run_job(self, method):
        self.request_json("POST", f"job/{method}")
        return self.wait_for_job()


@pytest.fixture
def client(directory, digits_model_file):
    return StudioClient(directory, digits_model_file)


@pytest.fixture
def populated_client(client, read_digit_wav):
    for word in WORDS:
        for index in range(3):
            client.add_recording(word, read_digit_wav(word, index))
    return client


def encode_wav(samples, rate, file_format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, format=file_format)
    return file.getvalue()


def list_wav_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*.wav"))


def test_unsafe_phrases_stay_inside_the_directory_and_round_trip_as_labels(
    client, directory, read_digit_wav, cli, tmp_path
):
    phrases = dict(zip(["../x", "<script>", "_a", "CON", "grammar.txt"], [*WORDS, "four", "six"], strict=True))
    client.request_json("PUT", "grammar", "\n".join(phrases))
    for phrase, word in phrases.items():
        for index in range(2):
            client.add_recording(phrase, read_digit_wav(word, index))
    assert [(row["phrase"], len(row["recordings"])) for row in client.get_state()["rows"]] == [
        *((phrase, 2) for phrase in phrases),
        ("", 0),
    ]
    assert {path.parent.parent for path in tmp_path.rglob("*.wav")} == {directory}
    assert cli("train", directory, "-o", tmp_path / "m", "--recipe", "words", "--jobs", 1).exit_code == 0
    assert sorted(malgwi.load(tmp_path / "m").phrases) == sorted(phrases)


def test_upload_is_stored_as_mono_pcm_and_is_idempotent(client, directory):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(48_000) / 48_000)
    upload = encode_wav(np.stack([tone, tone], axis=1), 48_000)
    assert client.add_recording("불 켜", upload) == client.add_recording(
        unicodedata.normalize("NFD", " 불  켜"), upload
    )
    assert list_wav_files(directory) == ["불 켜/1.wav"]
    samples, rate = soundfile.read(directory / "불 켜/1.wav")
    assert (rate, soundfile.info(directory / "불 켜/1.wav").subtype) == (16_000, "PCM_16")
    assert samples[200:-200] == pytest.approx(tone[::3][200:-200], abs=1e-3)


def test_deleted_recording_is_excluded_and_can_be_restored_after_a_restart(client, directory, read_digit_wav):
    client.add_recording("", read_digit_wav("nine"))
    recording_id = client.add_recording("one", read_digit_wav("one", 0))
    content = client.get(f"recordings/{recording_id}/audio").content
    client.request_json("DELETE", f"recordings/{recording_id}")
    assert client.get(f"recordings/{recording_id}/audio").status_code == 404
    client.add_recording("one", read_digit_wav("one", 1))
    assert [(Path(recording.path).name, recording.text) for recording in malgwi.read_data([directory])] == [
        ("1.wav", ""),
        ("2.wav", "one"),
    ]

    (directory / "one/1.wav").write_bytes(read_digit_wav("one", 2))  # another file now has the deleted recording's name
    restarted_client = StudioClient(directory)
    (deleted,) = restarted_client.get_state()["deleted"]
    restarted_client.request_json("POST", f"recordings/{deleted['id']}/restore")
    assert list_wav_files(directory) == ["_other/1.wav", "one/1.wav", "one/2.wav", "one/3.wav"]
    assert [(directory / f"one/{index}.wav").read_bytes() for index in (1, 3)] == [read_digit_wav("one", 2), content]


def test_existing_directory_opens_with_its_phrases(directory, read_digit_wav):
    for name in (unicodedata.normalize("NFD", "하나"), "_noise", "???", os.fsdecode(b"caf\xe9")):
        (directory / name).mkdir(parents=True)
        (directory / name / "a.wav").write_bytes(read_digit_wav("one"))
    client = StudioClient(directory)
    client.add_recording("하나", read_digit_wav("one", 1))
    assert [(row["phrase"], len(row["recordings"])) for row in client.get_state()["rows"][1:]] == [("하나", 2), ("", 2)]
    assert len(list(directory.iterdir())) == 4


def test_command_rejects_invalid_model_port_and_directory(cli, directory, read_digit_wav, tmp_path):
    assert "missing.malgwi" in cli("studio", directory, "-m", tmp_path / "missing.malgwi", "--port", 0).stderr
    with bind_tcp() as listener:
        assert "Cannot listen" in cli("studio", directory, "--port", listener.getsockname()[1]).stderr
    assert not directory.exists()
    (directory / "kim").mkdir(parents=True)
    (directory / "kim/a.wav").write_bytes(read_digit_wav("one"))
    (directory / "kim/a.txt").write_text("one")
    result = cli("studio", directory, "--port", 0)
    assert (result.exit_code, "one directory per phrase" in result.stderr) == (1, True)
    assert "cannot be used as a directory" in cli("studio", directory / "kim/a.txt", "--port", 0).stderr


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://example.test"}, {"Origin": "null"}, {"Host": "example.test"}, {"Sec-Fetch-Site": "cross-site"}],
)
def test_other_origins_and_hosts_are_refused(client, directory, read_digit_wav, headers):
    assert client.post("recordings?phrase=one", content=read_digit_wav("one"), headers=headers).status_code == 403
    assert client.get("http://localhost:8642/", headers=headers).status_code == 403
    assert not list_wav_files(directory)


@pytest.mark.parametrize("authorization", ["", "Bearer other-token"])
def test_every_api_route_requires_the_token(client, authorization):
    for method, path, *_ in ROUTES:
        assert client.request(method, path, headers={"Authorization": authorization}).status_code == 401


def test_invalid_requests_return_error_codes_and_write_nothing(client, directory, read_digit_wav, monkeypatch):
    one = read_digit_wav("one")
    for method, path, content, code in [
        ("POST", "recordings?phrase=a", b"", "bad_audio"),
        ("POST", "recordings?phrase=a", one[:-100], "bad_audio"),
        ("POST", "recordings?phrase=a", encode_wav(np.zeros(800), 8000, "FLAC"), "bad_audio"),
        ("POST", "recordings?phrase=a", encode_wav(np.zeros(8000 * 31), 8000), "long_audio"),
        ("POST", "recordings?phrase=..", one, "no_words"),
        ("POST", f"recordings?phrase={'가' * 86}", one, "long_phrase"),
        ("POST", "recordings", one, "bad_request"),
        ("POST", "recognize", one, "no_phrases"),
        ("PUT", "grammar", b"a\n" * 500_001, "too_large"),
        ("PUT", "grammar", b"\xff", "bad_request"),
        ("PUT", "model/other.malgwi", None, "model_not_found"),
        ("PUT", "threshold", b"nan", "bad_request"),
        ("PUT", "threshold", b"high", "bad_request"),
        ("DELETE", "recordings/grammar.txt", None, "recording_not_found"),
        ("PUT", "threshold?model=other", b"0.5", "model_not_found"),
        ("POST", "download?key=replaced&threshold=0.5", b"one", "model_changed"),
        ("POST", "download?key=en", b"one", "bad_request"),
        ("POST", "recordings/relabel?phrase=a", b"unknown", "recording_not_found"),
        ("POST", "job/train", None, "no_recordings"),
    ]:
        assert client.request(method, path, content=content).json()["code"] == code
    assert (
        client.put("grammar", content="a", headers={"Studio-Folder": "/elsewhere"}).json()["code"]
        == "directory_mismatch"
    )
    monkeypatch.setattr(recordings, "MAX_RECORDINGS", 0)
    assert client.post("recordings?phrase=a", content=one).json()["code"] == "too_many_recordings"
    assert not list(directory.iterdir())


def test_grammar_is_saved_even_if_invalid_and_applies_immediately(client, directory, read_digit_wav):
    invalid_grammar = client.request_json("PUT", "grammar", "#JSGF V1.0;\ngrammar g;\npublic <a> = (one;")["grammar"]
    assert invalid_grammar["error"].startswith("grammar.txt, line 3")
    assert (directory / "grammar.txt").read_text() == invalid_grammar["text"]
    client.request_json("PUT", "grammar", "one\nelephant")
    assert "elephant" in client.request_json("POST", "prepare")["error"]["message"]

    rows = client.request_json("PUT", "grammar", "public <pick> = (one | two) {n}; public <any> = nine <GARBAGE>;")[
        "rows"
    ]
    assert [row["phrase"] for row in rows] == ["one", "two", ""]
    best = client.request_json("POST", "recognize", read_digit_wav("two"))["result"]["alternatives"][0]
    assert (best["intent"], best["slots"]) == ("pick", {"n": "two"})


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(8000)])
def test_silence_is_rejected_with_its_reason(client, samples):
    client.request_json("PUT", "grammar", "one")
    assert client.request_json("POST", "recognize", encode_wav(samples, 8000))["result"]["reason"] == "no_speech"


def test_spectrogram_locates_a_tone_in_time_and_frequency(client):
    client.request_json("PUT", "grammar", "one")
    samples = np.pad(0.3 * np.sin(2 * np.pi * 2000 * np.arange(4410) / 44_100), 44_100)
    spectrogram = client.request_json("POST", "recognize", encode_wav(samples, 44_100))["spectrogram"]
    cells = np.frombuffer(base64.b64decode(spectrogram["levels"]), np.uint8).reshape(
        spectrogram["rows"], spectrogram["columns"]
    )
    row = cells.sum(axis=1).argmax()
    (tick,) = (tick for tick in spectrogram["frequency_ticks"] if tick["hertz"] == 2000)
    assert 1 - row / len(cells) == pytest.approx(tick["height"], abs=0.015)
    times = np.linspace(spectrogram["start"], spectrogram["end"], spectrogram["columns"])[cells[row] > 220]
    assert (times[0], times[-1]) == pytest.approx((1.0, 1.1), abs=0.01)


@pytest.mark.parametrize("method", ["train", "adapt"])
def test_each_recording_is_evaluated_once_by_a_held_out_model(populated_client, read_digit_wav, monkeypatch, method):
    populated_client.add_recording("", read_digit_wav("nine"))
    training_sets, test_sets = [], []

    def spy_on_training(original, *args, **options):
        training_sets.append({recording.path for recording in args[-1]})
        return original(*args, **options)

    def spy_on_evaluation(evaluator, model, fold, original=trainer.FoldEvaluator.evaluate_fold):
        test_sets.append({str(recording.path) for recording in fold})
        original(evaluator, model, fold)

    for name in ("train", "adapt"):
        monkeypatch.setattr(trainer, name, partial(spy_on_training, getattr(trainer, name)))
    monkeypatch.setattr(trainer.FoldEvaluator, "evaluate_fold", spy_on_evaluation)
    state = populated_client.run_job(method)
    assert (state["job"]["status"], state["job"]["fraction"], state["selected"]) == ("done", 1, "trained")
    assert len(training_sets[0]) == 10
    assert [training_sets[0] - fold for fold in test_sets] == training_sets[1:]
    trials = state["report"]["trials"]
    assert sorted(trial["take"] for trial in trials) == sorted(
        recording["id"] for row in state["rows"] for recording in row["recordings"]
    )
    assert all(trial["said"] in ("", trial["heard"]) for trial in trials)
    assert (state["report"]["withheld"], state["report"]["stale"]) == (0, False)
    populated_client.add_recording("one", read_digit_wav("one", 3))
    assert populated_client.get_state()["report"]["stale"]


def test_pretrained_model_recognizes_phrases_and_adapts_to_a_standalone_file(directory, read_digit_wav, tmp_path):
    client = StudioClient(directory)
    assert client.request_json("PUT", "grammar", "one\nseven\nopen the window")["selected"] == "en"
    assert (
        client.request_json("POST", "recognize", read_digit_wav("seven"))["result"]["alternatives"][0]["text"]
        == "seven"
    )
    for word in ("one", "seven"):
        client.add_recording(word, read_digit_wav(word))
    assert [trial["heard"] for trial in client.run_job("adapt")["report"]["trials"]] == ["one", "seven"]
    assert (StudioClient(directory).get_state()["selected"], StudioClient(directory, "ko").get_state()["selected"]) == (
        "trained",
        "ko",
    )
    (tmp_path / "m").write_bytes(client.download_model(0.8))
    (tmp_path / "new.wav").write_bytes(read_digit_wav("seven", 1))
    result = malgwi.Recognizer(malgwi.load(tmp_path / "m")).recognize(tmp_path / "new.wav")
    assert result.alternatives[0].text == "seven"


@pytest.mark.parametrize(("suits_en", "expected_recipe"), [(True, "neural"), (False, "words")])
def test_folds_use_the_recipe_of_the_final_model(client, read_digit_wav, monkeypatch, suits_en, expected_recipe):
    def load_en_if_suitable(training_set):  # `auto` would decide otherwise for every fold
        return malgwi.load("en") if (len(training_set) == 4) == suits_en else None

    for word, index in product(WORDS[:2], range(2)):
        client.add_recording(word, read_digit_wav(word, index))
    recipes = []
    monkeypatch.setattr(sys.modules["malgwi.training.train"], "load_en_if_suitable", load_en_if_suitable)
    monkeypatch.setattr(
        trainer.FoldEvaluator, "evaluate_fold", lambda _, model, __: recipes.append(model.about["recipe"])
    )
    assert client.run_job("train")["job"]["status"] == "done"
    assert recipes == [expected_recipe] * 3


def test_threshold_survives_opening_the_directory_by_another_path(directory, digits_model):
    models = ModelStore(directory, None)
    models.save_trained_model(digits_model, {"method": "train"})
    models.set_threshold("trained", 0.9)
    (link := directory.with_name("link")).symlink_to(directory)
    assert ModelStore(link, None).get_key("trained") == models.get_key("trained")
    moved_directory = directory.rename(directory.with_name("moved"))
    assert ModelStore(moved_directory, None).get_metadata("trained", "threshold") == 0.9


def test_one_recording_per_phrase_trains_without_metrics(client, read_digit_wav):
    for word in WORDS:
        client.add_recording(word, read_digit_wav(word))
    state = client.run_job("train")
    assert (state["selected"], state["report"]["trials"], state["report"]["curve"]) == ("trained", [], None)


def test_det_curve_matches_the_recognizer_at_that_threshold(populated_client, directory, digits_model):
    report = populated_client.run_job("check")["report"]
    assert report["withheld"] == 9
    threshold, misses, false_accepts = report["curve"][6]

    def compute_accept_rate(get_phrases):
        results = [
            malgwi.Recognizer(digits_model, get_phrases(recording.text)).recognize(recording.path)
            for recording in malgwi.read_data([directory])
        ]
        return np.mean([result.confidence >= threshold for result in results])

    assert misses == pytest.approx(1 - compute_accept_rate(lambda _: WORDS))
    assert false_accepts == pytest.approx(
        compute_accept_rate(lambda reference: [word for word in WORDS if word != reference])
    )


def test_recordings_of_a_removed_phrase_are_negative_examples(populated_client):
    populated_client.request_json("PUT", "grammar", "One!\ntwo")
    assert sorted(trial["said"] for trial in populated_client.run_job("check")["report"]["trials"]) == [
        reference for reference in ("", "One!", "two") for _ in range(3)
    ]


def test_hypothesis_with_equal_slots_is_correct(client, read_digit_wav):
    client.request_json("PUT", "grammar", "public <pick> = [zero] (one | two) {n};")
    client.add_recording("zero one", read_digit_wav("one"))
    client.add_recording("zero one", read_digit_wav("two"))
    assert [trial["heard"] for trial in client.run_job("check")["report"]["trials"]] == ["zero one", "two"]


def test_download_contains_phrases_and_threshold_after_a_restart(
    client, directory, digits_model_file, read_digit_wav, tmp_path
):
    client.request_json("PUT", "grammar", "one\ntwo")
    default_result = client.request_json("POST", "recognize", read_digit_wav("one"))["result"]
    assert default_result["decision"] == "accept"
    client.request_json("PUT", "threshold", "1")
    restarted_client = StudioClient(directory, digits_model_file)
    (tmp_path / "m").write_bytes(restarted_client.download_model(restarted_client.get_state()["threshold"]))
    (tmp_path / "one.wav").write_bytes(read_digit_wav("one"))
    model = malgwi.load(tmp_path / "m")
    result = malgwi.Recognizer(model).recognize(tmp_path / "one.wav")
    assert (model.phrases, result.decision, result.confidence) == (
        ("one", "two"),
        "confirm",
        default_result["confidence"],
    )
    restarted_client.request_json("PUT", "threshold")
    assert (
        restarted_client.request_json("POST", "prepare")["accept"]
        == malgwi.load(digits_model_file).confidence_model.thresholds.accept
    )


def test_cancelled_or_failed_job_leaves_the_model_unchanged(populated_client, directory, monkeypatch):
    resume_event = Event()

    def train_until_resumed(*_, **__):
        for _ in track_progress(range(2), "Training", 2):
            resume_event.wait()

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "train", train_until_resumed)
        populated_client.request_json("POST", "job/train")
        assert populated_client.post("job/adapt").json()["code"] == "busy"
        populated_client.request_json("DELETE", "job")
        resume_event.set()
        assert populated_client.wait_for_job()["job"]["status"] == "cancelled"
    for path in directory.rglob("*.wav"):
        path.write_bytes(b"damaged")
    state = populated_client.run_job("train")
    assert (state["job"]["status"], state["selected"], ".wav" in state["job"]["error"]) == ("failed", "own", True)
    assert not (directory / ".studio/model.malgwi").exists()


def test_failed_save_preserves_the_previous_threshold(directory, digits_model, monkeypatch):
    def raise_disk_full(*_):
        raise malgwi.MalgwiError("No space left.")

    models = ModelStore(directory, None)
    models.save_trained_model(digits_model, {})
    models.set_metadata(models.get_key("trained"), "threshold", 0.9)
    monkeypatch.setattr(malgwi.Model, "save", raise_disk_full)
    with pytest.raises(malgwi.MalgwiError):
        models.save_trained_model(digits_model, {})
    assert models.get_metadata("trained", "threshold") == 0.9
