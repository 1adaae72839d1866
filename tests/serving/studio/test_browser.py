"""End-to-end tests of `malgwi studio` in Chromium, with a file as the fake microphone.

Live capture drops samples under load, so results are compared with the audio that the page uploaded.
"""

import io
import re

import numpy as np
import soundfile
from playwright.sync_api import expect
from studio_browser import download_model, get_button, upload_files

import malgwi
from malgwi.audio.io import read_audio_bytes

# Saves the last audio that the page uploads for recognition.
CAPTURE_UPLOADS_SCRIPT = """{
  const originalFetch = fetch;
  window.fetch = (path, options) =>
    (path === "api/recognize" && (window.upload = options.body), originalFetch(path, options));
}"""
READ_UPLOAD_SCRIPT = "async () => [...new Uint8Array(await upload.arrayBuffer())]"


def format_percent(fraction):
    return f"{int(100 * fraction + 1e-6)}%"


def get_operating_point_box(page):
    """Measured in one evaluation, since the page may replace the element between two calls."""
    return page.evaluate("document.querySelector('#curve circle').getBoundingClientRect().toJSON()")


def test_from_typed_phrases_to_a_downloaded_model(page, directory, read_digit_wav, digits_model):
    words = ["one", "two", "three"]
    page.evaluate(CAPTURE_UPLOADS_SCRIPT + "null")
    page.get_by_label("What can be said").and_(page.locator("textarea")).fill("\n".join(words))
    expect(page.locator("#grammar-status")).to_have_text("Ready to listen")

    assert page.evaluate("speak.querySelector('svg').getBBox().width") > 0  # the icon is drawn
    get_button(page, "Speak").click()
    expect(page.locator("#decision")).not_to_be_empty()
    uploaded_audio = read_audio_bytes(bytes(page.evaluate(READ_UPLOAD_SCRIPT)), "the upload")
    result = malgwi.Recognizer(digits_model, words).recognize(uploaded_audio)
    assert np.abs(uploaded_audio.samples).max() > 0.05
    expect(page.locator("#decision")).to_contain_text(format_percent(result.confidence))
    expect(page.locator("#words li")).to_have_text(
        [f"{word.word} {format_percent(word.confidence)}" for word in result.words]
    )
    expect(page.locator("#alternatives li").first).to_contain_text(result.alternatives[0].text)
    assert page.evaluate("new Set(spectrogram.getContext('2d').getImageData(0, 0, 800, 160).data).size") > 100

    soundfile.write(flac := io.BytesIO(), *soundfile.read(io.BytesIO(read_digit_wav("seven"))), format="FLAC")
    upload_files(page, "Try an audio file", flac.getvalue(), suffix="flac")
    expect(page.locator("#explanation")).to_contain_text(re.compile("does not sound like|Another phrase fits|not sure"))
    expect(page.locator("#nearest")).to_be_visible()
    page.fill("#grammar", "\n".join([*words, "seven"]))  # the same audio is decoded again
    expect(page.locator("#hypothesis")).to_have_text("seven")
    page.fill("#grammar", "\n".join(words))

    get_button(page, "Record: one").click()
    with page.expect_response(re.compile(r"/audio\?token=")) as response_info:
        get_button(page, "Play: one, recording 1").click()
    assert response_info.value.ok
    samples, rate = soundfile.read(directory / "one/1.wav")
    assert (rate, np.abs(samples).max() > 0.05) == (16_000, True)
    get_button(page, "Delete: one, recording 1").click()
    get_button(page, "Undo").click()
    get_button(page, "Delete: one, recording 1").click()
    expect(page.locator("#deleted-title")).to_have_text("Deleted recordings (1)")
    for word in words:
        upload_files(page, f"Add audio files: {word}", *(read_digit_wav(word, index) for index in range(3)))
    upload_files(page, "Add audio files: Anything else", read_digit_wav("seven"), read_digit_wav("eight"))
    expect(page.locator("#recording-count")).to_have_text("11 recordings")

    page.get_by_label("Train from your recordings").check()
    with page.expect_response("**/job/train"):
        get_button(page, "Train a model").click()
    page.reload()
    expect(page.locator("#job-status")).to_contain_text("Done")
    expect(page.locator("#progress")).to_have_js_property("value", 1)
    expect(get_button(page, "Trained here")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#grammar-status")).to_have_text("Ready to listen")

    page.locator("#threshold").press("Home")
    expect(page.locator("#matrix td.success")).to_have_text(["3", "3", "3"])
    expect(page.locator("#misses, #false-accepts")).to_have_text(["0%", "100%"])
    zero_threshold_box = get_operating_point_box(page)
    page.locator("#threshold").press("End")
    expect(page.locator("#false-accepts")).to_have_text("0%")
    assert get_operating_point_box(page)["x"] < zero_threshold_box["x"] - 100
    page.mouse.click(
        zero_threshold_box["x"] + zero_threshold_box["width"] / 2, page.locator("#curve").bounding_box()["y"] + 180
    )
    expect(page.locator("#misses")).to_have_text("0%")
    page.locator("#threshold").fill("0.63")
    _, model = download_model(page)
    assert (model.phrases, model.confidence_model.thresholds.accept) == (tuple(words), 0.63)
    result = malgwi.Recognizer(model).recognize(read_audio_bytes(read_digit_wav("two", 4), "a new recording"))
    assert result.alternatives[0].text == "two"


def test_neither_a_crash_nor_a_closed_tab_loses_recordings_or_phrases(page, open_page, server, directory):
    page.fill("#grammar", "one")
    expect(page.locator("#grammar-status")).to_have_text("Ready to listen")
    server.crash()
    get_button(page, "Record: one").click()
    expect(page.locator("#banner")).to_contain_text("keeps 1 recording")
    page.fill("#grammar", "one\ntwo")
    expect(page.locator("#grammar-status")).to_contain_text("This browser keeps what you typed")
    page.close()
    server.directory = directory.with_name("link")  # another path to the same directory
    server.directory.symlink_to(directory)
    server.start()
    page = open_page(server.url)
    expect(page.locator("#toast")).to_contain_text("They are restored")
    expect(get_button(page, "Play: one, recording 1")).to_be_visible()
    expect(get_button(page, "Record: two")).to_be_visible()

    get_button(page, "Record: Anything else").click()
    page.evaluate("""async () => {
      const awaitRequest = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
      const database = await awaitRequest(indexedDB.open("malgwi-studio"));
      while (!(await awaitRequest(database.transaction("takes").objectStore("takes").count())));
    }""")
    page.reload()
    page.get_by_text("Deleted recordings (1)").click()
    get_button(page, "Restore: Anything else, recording 1").click()
    expect(page.locator("#recording-count")).to_have_text("2 recordings")
    assert [recording.text for recording in malgwi.read_data([directory]) if recording.read().duration > 0.2] == [
        "",
        "one",
    ]


def test_korean_markup_and_the_keyboard_in_a_narrow_window(page, directory, read_digit_wav):
    page.set_viewport_size({"width": 320, "height": 600})
    phrases = ["<img src=x onerror=alert(1)>", "<script>", "../x", "불 켜", "a" * 120]
    page.fill("#grammar", "\n".join(phrases))
    get_button(page, "한국어").press("Enter")
    page.reload()
    expect(page.locator("html")).to_have_attribute("lang", "ko")
    expect(page.locator(".phrase b")).to_have_text([*phrases, "그 밖의 소리"])

    upload_files(page, "오디오 파일 추가: <script>", read_digit_wav("one"))
    get_button(page, "재생: <script>, 녹음 1").press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("삭제했습니다: <script>")
    expect(get_button(page, "녹음: <script>")).to_be_focused()
    page.keyboard.press("Space")
    expect(get_button(page, "재생: <script>, 녹음 2")).to_be_visible()
    expect(get_button(page, "녹음: <script>")).to_be_focused()
    get_button(page, "녹음: 그 밖의 소리").press("Enter")
    expect(page.locator(".row .live")).to_be_focused()
    page.keyboard.press("Escape")
    expect(get_button(page, "재생: 그 밖의 소리, 녹음 1")).to_be_visible()
    assert soundfile.info(directory / "_other/1.wav").duration < 29  # stopped before the duration limit
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    english, korean = page.evaluate("""() => Promise.all(["en", "ko"].map(async (name) =>
      Object.keys((await import(`./${name}.js`)).default).filter((key) => !key.startsWith("step "))))""")
    assert english == korean
    assert page.locator("[data-text]:empty").count() == 0


def test_endpointing_and_error_reporting(page):
    def has_ended(*segments):
        levels = [level for level, seconds in segments for _ in range(round(seconds / 0.02))]
        return page.evaluate("async (levels) => (await import('./microphone.js')).hasSpeechEnded(levels, 0.02)", levels)

    assert has_ended((-60, 0.5), (-20, 0.4), (-60, 1.1))
    assert has_ended((-100, 0.5), (-55, 0.2), (-20, 0.4), (-55, 1.1))  # a microphone with a slow start
    assert has_ended((-42, 0.5), (-25, 0.4), (-42, 1.1))  # a noisy room
    assert not has_ended((-60, 0.5), (-20, 0.4), (-60, 0.7))
    assert not has_ended((-60, 0.5), (-10, 0.06), (-60, 3))  # a click

    page.fill("#grammar", "public <a> = one;" + 100 * "\n" + "public <b> = (two;" + 99 * "\n")
    page.evaluate("grammar.scrollTop = 0")
    get_button(page, "Go to line 101").click()
    scroll_top, height, scroll_height = page.evaluate("[grammar.scrollTop, grammar.clientHeight, grammar.scrollHeight]")
    assert scroll_top < scroll_height / 2 < scroll_top + height  # the line is in the middle of the text
    assert page.evaluate("grammar.value.slice(grammar.selectionStart, grammar.selectionEnd)") == "public <b> = (two;"
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject({name: 'NotAllowedError'}); }")
    get_button(page, "Speak").click()
    expect(page.locator("#explanation")).to_contain_text("may not use the microphone")
    page.evaluate("""() => {
      const originalSetTimeout = setTimeout;
      window.setTimeout = (action, ms) => originalSetTimeout(action, ms / 10);
      navigator.mediaDevices.getUserMedia = async () => new AudioContext().createMediaStreamDestination().stream;
    }""")
    get_button(page, "Speak").click()
    expect(page.locator("#explanation")).to_contain_text("not muted")
    expect(get_button(page, "Speak")).to_be_visible()
