"""In Chromium: what the page shows agrees with what is stored, also across tabs, restarts and versions."""

import hashlib
import json
import re
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import pytest
from playwright.sync_api import expect
from studio_browser import download_model, get_button, upload_files

FIXTURES = Path(__file__).parents[2] / "fixtures"
BLOCK_ADAPTATION_CODE = """
import threading
from malgwi.serving.studio import trainer
trainer.adapt = lambda *_, **__: threading.Event().wait()
"""
ADAPT_AND_WAIT_SCRIPT = """async () => {
  const { store } = await import("./store.js"), previousKey = store.state.model_key;
  document.getElementById("start-job").click();
  while (store.state.model_key === previousKey && store.state.job.status !== "failed")
    await new Promise((resolve) => setTimeout(resolve, 50));
}"""


def write_recordings(directory, read_digit_wav, counts):
    for word, count in counts.items():
        (directory / word).mkdir(parents=True)
        for index in range(count):
            (directory / word / f"{index + 1}.wav").write_bytes(read_digit_wav(word, index))


def download_threshold(page):
    file_name, model = download_model(page)
    return file_name, model.confidence_model.thresholds.accept


def test_download_is_what_the_page_shows(server, open_page, directory, read_digit_wav):
    write_recordings(directory, read_digit_wav, {"one": 2, "two": 2})
    server.start(BLOCK_ADAPTATION_CODE)
    page = open_page(server.origin)
    expect(page.locator("#banner")).to_contain_text("with its token")
    assert page.locator("#rows li").count() == 0
    other_page = open_page(server.url)
    expect(page.locator("#recording-count")).to_have_text("4 recordings")
    assert other_page.url == server.origin

    # Another tab changes the threshold and the phrases.
    with page.expect_response("**/threshold*"):
        page.locator("#threshold").fill("0.98")
    with other_page.expect_response("**/threshold*"):
        other_page.locator("#threshold").fill("0.5")
    with other_page.expect_response("**/grammar"):
        other_page.fill("#grammar", "one\ntwo\nthree")
    expect(page.locator("#threshold-value")).to_have_text("98%")
    _, model = download_model(page)
    assert (model.confidence_model.thresholds.accept, model.phrases) == (0.98, ("one", "two"))

    # The server dies during a job, and the slider moves while it is down.
    other_page.close()
    with page.expect_response("**/job/adapt"):
        get_button(page, "Adapt the model").click()
    server.crash()
    page.locator("#threshold").fill("0.97")
    expect(page.locator("#banner")).to_contain_text("does not answer")
    old_url = server.url
    server.start()
    expect(page.locator("#banner")).to_contain_text("with its token")
    other_page = open_page(server.url)
    expect(page.locator("#job-status")).to_contain_text("stopped before the last training")
    expect(page.locator("#grammar-status")).to_have_text("Ready to listen")
    assert download_threshold(page)[1] == 0.97
    other_page.goto(old_url)  # an expired token does not replace the valid one
    expect(other_page.locator("#threshold-value")).to_have_text("97%")

    for percent in (97, 91):
        page.locator("#threshold").fill(str(percent / 100))
        page.evaluate(ADAPT_AND_WAIT_SCRIPT)
        expect(page.locator("#job-status")).to_contain_text(f"Your threshold of {percent}% applies")
        expect(page.locator("#download")).to_have_text("Download the model: Trained here")
        assert download_threshold(page) == ("trained.malgwi", percent / 100)

    page.get_by_label("Only check").check()
    get_button(page, "Check the model").click()
    expect(page.locator("#download")).to_have_text(f"Download the model: {server.model.name}")
    expect(page.locator("#download-hint")).to_contain_text("has not been trained")
    assert download_threshold(page) == (f"{server.model.stem}-studio.malgwi", 0.97)


def test_editing_recordings_loses_none(server, open_page, directory, read_digit_wav):
    write_recordings(directory, read_digit_wav, {"one": 4, "two": 1})
    server.start()
    page = open_page(server.url)
    get_button(page, "Delete: one, recording 1").hover()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#deleted-title")).to_have_text("Deleted recordings (1)")
    assert page.locator("#rows button:hover").get_attribute("aria-label") == "Delete: one, recording 2"
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    page.fill("#grammar", "two\nnine")
    expect(page.get_by_label("New phrase for the recordings of: one")).to_have_value("nine")
    assert [path.name for path in directory.glob(".deleted/*/*")] == ["1.wav"]
    page.get_by_label("New phrase for the recordings of: one").select_option("two")
    get_button(page, "Move the recordings").click()
    expect(page.locator("#toast")).to_contain_text("Moved 3 recordings to: two")
    expected_contents = [read_digit_wav("two"), *(read_digit_wav("one", index) for index in (1, 2, 3))]
    assert [path.read_bytes() for path in sorted(directory.glob("two/*"))] == expected_contents
    get_button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Moved 3 recordings to: one")
    assert [path.read_bytes() for path in sorted(directory.glob("one/*"))] == expected_contents[1:]

    # The browser refuses the first file, and the server the third.
    upload_files(page, "Add audio files: nine", b"text", read_digit_wav("nine"), read_digit_wav("nine")[:-100])
    expect(page.locator("#toast span").filter(has_text=".wav")).to_have_text(
        [f"{index}.wav: That file cannot be read as audio." for index in (0, 2)]
    )
    expect(get_button(page, "Play: nine, recording 1")).to_be_visible()


def test_directory_of_the_released_version_opens_whole(server, open_page, directory, read_digit_wav):
    """The layout, the keys and the ID formulas are those of the first release."""

    def compute_id(path):
        return hashlib.sha256(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}".encode()).hexdigest()[:20]

    directory.mkdir(parents=True)
    server.directory = root = directory / ".." / directory.name  # IDs derive from the path as it was given
    paths = [root / name for name in ("_other/1.wav", "일/1.wav", "일/2.wav", ".deleted/오/1.wav")]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(read_digit_wav("one", index))
    (root / "grammar.txt").write_text("일\n오", "utf-8")
    (root / ".studio").mkdir()
    shutil.copy(FIXTURES / "format-1/words.malgwi", model_file := root / ".studio/model.malgwi")
    ids = [compute_id(path) for path in paths[:3]]
    report = {
        "trials": [
            {"take": recording_id, "said": reference, "heard": "일", "confidence": confidence}
            for recording_id, reference, confidence in zip(ids, ("", "일", "일"), (0.1, 0.99, 0.6), strict=True)
        ],
        "phrases": ["일"],
        "withheld": 0,
        "curve": [[0.1, 0.0, 1.0], [0.6, 0.0, 0.0], [0.99, 0.5, 0.0], [2.0, 1.0, 0.0]],
        "notes": [],
        "of": hashlib.sha256(repr(("일\n오", ids)).encode()).hexdigest(),
        "method": "train",
        "start": "en",
    }
    metadata = {compute_id(model_file): {"report": report, "threshold": 0.93}, "start": "en", "chosen": "trained"}
    (root / ".studio/studio.json").write_text(json.dumps(metadata))

    server.model = None
    server.start()
    page = open_page(server.url)
    expect(page.locator("#grammar-status")).to_have_text("Ready to listen")
    expect(page.locator("#recording-count, #deleted-title, #threshold-value, #misses")).to_have_text(
        ["3 recordings", "Deleted recordings (1)", "93%", "50%"]
    )
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("#errors b")).to_have_text(["일, recording 2"])
    file_name, model = download_model(page)
    assert (file_name, model.phrases, model.confidence_model.thresholds.accept) == (
        "trained.malgwi",
        ("일", "오"),
        0.93,
    )

    # That version queued recordings in the browser under the same unresolved path.
    page.evaluate(
        """async ([folder, bytes]) => {
          const awaitRequest = (request) => new Promise((done) => (request.onsuccess = () => done(request.result)));
          const database = await awaitRequest(indexedDB.open("malgwi-studio"));
          const recordings = database.transaction("takes", "readwrite").objectStore("takes");
          const entry = { phrase: "오", wav: new Blob([new Uint8Array(bytes)]), whole: true };
          recordings.put({ ...entry, id: "1", folder: `${folder}-other`, phrase: "일" });
          await awaitRequest(recordings.put({ ...entry, id: "2", folder }));
          dispatchEvent(new Event("focus"));
        }""",
        [str(root), list(read_digit_wav("five"))],
    )
    expect(get_button(page, "Play: 오, recording 2")).to_be_visible()
    expect(page.locator("#recording-count")).to_have_text("4 recordings")


@pytest.fixture
def stalling_hub():
    """A mock hub that sends 10 MiB of a 290 MB file, waits for the event, and from then on refuses every request."""
    fail_event = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(403 if fail_event.is_set() else 200)
            self.send_header("X-Repo-Commit", self.path.split("/")[-2])
            self.send_header("ETag", "0" * 64)
            self.send_header("Content-Length", "0" if fail_event.is_set() else "290000000")
            self.end_headers()

        def do_GET(self):
            if "/resolve/" not in self.path:
                return self.send_error(404)
            self.do_HEAD()
            if not fail_event.is_set():
                self.wfile.write(bytes(10 * 2**20))
                fail_event.wait()
            return None

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        Thread(target=hub.serve_forever).start()
        yield f"http://127.0.0.1:{hub.server_port}", fail_event
        fail_event.set()
        hub.shutdown()


def test_encoder_download_shows_progress_and_failure(server, open_page, stalling_hub, tmp_path):
    hub_url, fail_event = stalling_hub
    server.model = "ko"
    server.environment = {
        "HF_ENDPOINT": hub_url,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DOWNLOAD_TIMEOUT": "600",
        "MALGWI_ENCODER": "",
        "no_proxy": "*",
    }
    server.start()
    page = open_page(server.url)
    page.fill("#grammar", "불 켜")
    expect(page.locator("#grammar-status")).to_have_text("Downloading the encoder: 10 of 290 MB")
    expect(page.locator("#download-progress")).to_have_js_property("value", 10 * 2**20 / 290e6)
    fail_event.set()
    expect(page.locator("#grammar-status")).to_contain_text("could not be downloaded")
    get_button(page, "한국어").click()
    expect(page.locator("#grammar-status")).to_contain_text("내려받지 못했습니다")
    with page.expect_response(re.compile("prepare")) as response_info:
        get_button(page, "다시 시도").click()
    assert response_info.value.json()["download"]
