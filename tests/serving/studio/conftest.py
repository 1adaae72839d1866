import io
import os
import shutil

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from speech import DIGITS, RATE, concatenate_digits
from studio_browser import Server

from malgwi.audio.io import read_audio

TIMEOUT_MS = int(os.environ.get("BROWSER_TIMEOUT_MS", 600_000))  # the first run compiles the kernels
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --use-fake-device-for-media-stream --use-fake-ui-for-media-stream"
)
DISABLE_TOAST_TIMEOUT_SCRIPT = """{
  const originalSetTimeout = setTimeout;
  window.setTimeout = (action, ms) => ms > 5000 || originalSetTimeout(action, ms);
}"""


@pytest.fixture(scope="session")
def read_digit_wav(corpora):
    """`read_digit_wav("one", 2)` returns the WAV bytes of that digit's recording 2. The speaker is fixed."""

    def read_wav(word, index=0):
        audio, file = read_audio(corpora / f"fsdd/audio/jackson/{DIGITS.index(word)}_{index}.flac"), io.BytesIO()
        soundfile.write(file, audio.samples, audio.rate, "PCM_16", format="WAV")
        return file.getvalue()

    return read_wav


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "home" / "recordings"


@pytest.fixture(scope="module")
def browser(corpora, tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    microphone = tmp_path_factory.mktemp("microphone") / "one.wav"
    soundfile.write(microphone, concatenate_digits(corpora, 0.4, "one", 4.0), RATE, "PCM_16")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        flags = [*CHROMIUM_FLAGS.split(), f"--use-file-for-fake-audio-capture={microphone}"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags, timeout=TIMEOUT_MS)


@pytest.fixture
def server(directory, digits_model_file):
    """Not started yet."""
    server = Server(directory, digits_model_file)
    yield server
    server.crash()


@pytest.fixture
def open_page(browser):
    """`open_page(url)` opens a tab. A page error, a dialog, a CSP violation or a request to another server fails."""
    errors = []

    def open_tab(url):
        page, origin = context.new_page(), url.partition("?")[0]
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: origin in request.url or errors.append(request.url))
        page.goto(url)
        return page

    with browser.new_context(locale="en-GB", reduced_motion="reduce") as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.add_init_script(DISABLE_TOAST_TIMEOUT_SCRIPT)
        yield open_tab
        assert not errors


@pytest.fixture
def page(server, open_page):
    server.start()
    return open_page(server.url)
