"""In Chromium: the wording of results and errors, in both languages."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from studio_browser import get_button, upload_files

import malgwi
from malgwi.grammar.loader import read_grammar
from malgwi.text.pronouncer import make_pronunciation_error

EXAMPLES = Path(__file__).parents[3] / "examples"
TEMPLATE = 'intents:\n  A:\n    data:\n      - sentences: ["{}"]\n'
# (grammar, text that its Korean error message must contain)
INVALID_GRAMMARS = [
    ("one\ntwo | three", "grammar.txt, 2번째 줄: 문구 목록에는"),
    ("one /2/", "/2/"),
    ("???", "'???'"),
    ("// one", "문구가 없습니다"),
    ("\\data\\\nngram 1=1\n", "ARPA"),
    ("public <a> = (one;", "( 괄호가 닫히지"),
    ("public <a> = one);", ") 괄호에"),
    ('public <a> = "one;', "따옴표"),
    ("public <a> = one", "; 기호가 없습니다"),
    ("public <a> = one\n<b> = two;", "; 기호가 빠졌"),
    ("public <a> = one | ;", "<NULL>"),
    ("public <a> = * one;", "뒤에만"),
    ("public <a> = /0/ one;", "모두 0"),
    ("<a> = one;", "공개 규칙"),
    ("public <a> = one;\n<a> = two;", "1번째 줄에 이미"),
    ("public <a> = <rom>; <room> = one;", "비슷한 이름: <room>"),
    ("public <a> = one <a> two | three;", "자신을 참조"),
    ("public <a> = <VOID>;", "맞는 말이 없습니다"),
    ("public <a> = <number:9-1>;", "작은 수부터"),
    ("public <a> = <b.c>;", "파일이 없습니다: b.jsgf"),
    ("intents:\n  - [", "YAML"),
    ("intents:\n  A: {}", '"data"'),
    ("lists:\n  a:\n    values: [b]", '"intents"'),
    (TEMPLATE.format("turn on {room}"), "{room} 목록"),
    (TEMPLATE.format("turn (on"), "( 괄호가 닫히지"),
    (TEMPLATE.format("turn <on>"), "<on> 규칙"),
    (TEMPLATE.format("{a}") + "lists:\n  a:\n    values: []", "빈 목록"),
    ("language: ko\n" + TEMPLATE.format("on"), "언어(ko)"),
]
LOCALIZE_SCRIPT = """async ([language, messages]) => {
  (await import("./language.js")).setLanguage(language);
  const { formatMessage } = await import("./store.js");
  return messages.map((message) => formatMessage(message, "grammar_invalid"));
}"""


def get_error_message(function, *args, **options):
    with pytest.raises(malgwi.MalgwiError) as error_info:
        function(*args, **options)
    return str(error_info.value)


def test_errors_are_localized_and_advise_no_flag(page, directory, digits_model):
    (directory / "one").mkdir()
    (directory / "one/1.wav").write_bytes(b"text")
    cases = [
        *(
            (get_error_message(read_grammar, text, "grammar.txt", directory, language="en"), part)
            for text, part in INVALID_GRAMMARS
        ),
        *((str(make_pronunciation_error(["Ж"], language)), '"Ж"') for language in ("en", "ko", "letters", "lexicon")),
        (str(make_pronunciation_error(["불"], "en")), "ko 모델"),
        (get_error_message(malgwi.Recognizer, digits_model, ["elephant"]), "elephant"),
        (get_error_message(malgwi.adapt, digits_model, directory, jobs=1), "one/1.wav"),
        ("grammar.txt, line 4: a message that has no translation.", "4번째 줄: 문법에 잘못된"),
    ]
    messages, expected_parts = zip(*cases, strict=True)
    page.fill("#grammar", "one\nelephant")
    expect(page.locator("#grammar-status")).to_have_text(re.compile(r"elephant.*Add recordings of them\.$"))
    for message in page.evaluate(LOCALIZE_SCRIPT, ["en", messages]):
        assert not re.search(r" --\w| -m\b", message)
    for message, part in zip(page.evaluate(LOCALIZE_SCRIPT, ["ko", messages]), expected_parts, strict=True):
        assert part in message
        assert not re.search(r"[a-z]+ [a-z]+| --\w| -m\b", message)
    page.fill("#grammar", "public <a> = (one;")
    expect(page.locator("#grammar-status")).to_have_text("grammar.txt, 1번째 줄: ( 괄호가 닫히지 않았습니다.")
    expect(get_button(page, "1번째 줄로 가기")).to_be_visible()


def test_results_in_a_narrow_window(server, open_page):
    def encode_wav(samples):
        soundfile.write(file := io.BytesIO(), samples, rate, format="WAV")
        return file.getvalue()

    def try_file(content):
        upload_files(page, page.get_attribute("#try-file", "aria-label"), content)

    samples, rate = soundfile.read(EXAMPLES / "lights.wav")
    server.model = "en"
    server.start()
    page = open_page(server.url)
    page.set_viewport_size({"width": 375, "height": 667})
    get_button(page, "Example templates").click()
    expect(page.locator("#grammar-kind")).to_have_text("Home Assistant")
    expect(get_button(page, "Record: turn on the kitchen light")).to_be_visible()
    try_file(encode_wav(samples))
    expect(page.locator("#meaning dd")).to_have_text(["HassTurnOn", "kitchen"])

    page.fill("#grammar", f"public <{'_'.join(['living_room_lights'] * 4)}> = turn on <GARBAGE> {{name}} [light];")
    expect(page.locator("#hypothesis")).to_contain_text("turn on …")
    assert "GARBAGE" not in page.locator(".recognition-panel").inner_text()
    assert page.locator("#meaning dt").first.bounding_box()["height"] < 30  # one line
    assert page.evaluate("scrollTo(0, 0), result.getBoundingClientRect().bottom") < 667
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.fill("#grammar", "turn off the kitchen light")
    expect(page.locator("#hypothesis")).to_have_text("turn off the kitchen light")
    expect(page.locator("#nearest")).to_be_visible()
    expect(page.locator("#doubt")).to_contain_text("“off”")

    try_file(b"text")
    expect(page.locator("#explanation")).to_have_text("0.wav: That file cannot be read as audio.")
    expect(page.locator("#decision, #doubt, #words, #nearest:visible")).to_have_text(["", "", ""])
    peak_index = np.abs(samples).argmax()
    try_file(encode_wav(samples[peak_index : peak_index + rate // 10]))
    expect(page.locator("#explanation")).to_contain_text("too short for any of the phrases")
    try_file(encode_wav(np.zeros(rate)))
    expect(page.locator("#explanation")).to_have_text("The recording is silent.")

    # No recording has a stable confidence near 72% or each kind of doubt, so a real response is edited.
    changes = {}

    def edit_response(route):
        response = route.fetch().json()
        response["result"] |= changes
        route.fulfill(json=response)

    page.route("**/api/recognize", edit_response)
    changes |= {"decision": "confirm", "confidence": 0.72, "reason": "out_of_vocabulary"}
    for kind, word, competitor, english, korean in [
        ("extra", None, "don't", "more may have been said: “don't”", "더 들린 것 같습니다: “don't”"),
        ("different", "off", "on", "“off” may have been “on”", "“off” 부분이 “on”처럼"),
        ("missing", "the", None, "“the” may not have been said", "“the” 부분이 들리지 않은"),
        ("unclear", "light", None, "“light” was unclear.", "“light” 부분이 분명하지"),
    ]:
        changes["doubt"] = {"kind": kind, "word": word, "competitor": competitor, "start": 0, "end": 1}
        try_file(encode_wav(samples))
        expect(page.locator("#doubt")).to_contain_text(english)
        expect(page.locator("#explanation")).to_contain_text("not sure enough")
        get_button(page, "한국어").click()
        expect(page.locator("#doubt")).to_contain_text(korean)
        get_button(page, "English").click()


def test_encoder_model_shows_the_words_of_a_wildcard(server, open_page):
    server.model = "en-accurate"
    server.start()
    page = open_page(server.url)
    page.fill("#grammar", "public <lights> = turn on the <GARBAGE> {room} light;")
    page.locator("#threshold").fill("0")  # a rejected result keeps its wildcard
    upload_files(page, "Try an audio file", (EXAMPLES / "lights.wav").read_bytes())
    expect(page.locator("#hypothesis")).to_have_text("turn on the kitchen light")
    expect(page.locator("#meaning dd")).to_have_text(["lights", "kitchen"])
