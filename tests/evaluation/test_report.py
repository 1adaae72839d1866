import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from malgwi.corpus.recording import Recording
from malgwi.evaluation.report import build_confusion_matrix, write_report
from malgwi.evaluation.scoring import Trial, score_trials


def make_trial(text, hypothesis, decision="accept", path="a.wav", **recording_fields):
    return Trial(Recording(path, path, text, **recording_fields), hypothesis, {}, decision, 0.9)


@pytest.fixture
def render_page(tmp_path):
    def render_report(trials, failures=(), title="Test"):
        write_report(score_trials(trials, failures), tmp_path / "out" / "report.html", title)
        return (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    return render_report


def test_confusion_matrix_has_one_row_per_reference():
    pairs = [("no", "no"), ("no", "yes"), ("no", "yes"), ("yes", "yes"), ("yes", ""), ("yes", "stop")]
    matrix = build_confusion_matrix(score_trials([make_trial(*pair) for pair in pairs]))
    assert (matrix.phrases, matrix.rows) == (["no", "yes"], [[1, 2, 0], [0, 1, 2]])


def test_large_report_keeps_confused_phrases_and_worst_speaker_first(render_page):
    trials = [make_trial(f"p{n}", f"p{n}", speaker=f"s{n}") for n in range(1000)] + [
        make_trial("p900", "p950", speaker="s900")
    ]
    matrix = build_confusion_matrix(score_trials(trials))
    assert (len(matrix.phrases), matrix.omitted_count) == (20, 980)
    assert matrix.rows[matrix.phrases.index("p900")][matrix.phrases.index("p950")] == 1
    html = render_page(trials)
    speakers = re.findall(r'title="(s\d+)"', html)
    assert (speakers[0], len(speakers)) == ("s900", 1000)
    assert len(html) < 500_000


def test_sentences_list_word_confusions_instead_of_a_matrix(render_page):
    html = render_page([make_trial("turn the light on", "turn the night on")])
    assert "Confusion matrix" not in html
    assert 'light → <span class="guessed">night' in html


def test_audio_players_link_to_errors_with_accepted_ones_first(render_page, tmp_path):
    audio = tmp_path / "불 켜 #1.wav"
    trials = [
        make_trial("a b", "c d", "reject", str(tmp_path / "rejected.wav")),
        make_trial("a", "a", "accept", str(tmp_path / "right.wav")),
        make_trial("", "a", "accept", str(audio), start=1.5, end=2.0),
    ]
    first, second = re.findall(r'<audio [^>]*src="([^"]*)"', render_page(trials))
    link, span = first.split("#")
    assert ((tmp_path / "out" / unquote(link)).resolve(), span) == (audio.resolve(), "t=1.500,2.000")
    assert second == "../rejected.wav"


def test_user_text_is_escaped_and_no_external_resource_is_loaded(render_page):
    tag = "<q>"
    html = render_page(
        [make_trial(tag, tag + "x", path=tag, speaker=tag, slots={tag: [tag]})], [(tag, "bad \udcff")], tag
    )
    assert "&lt;q&gt;" in html
    assert not re.search(r"<q>|<script|https?:|&amp;lt", html)


def test_report_without_trials_lists_the_failures(render_page):
    assert "a.wav: is empty." in render_page([], [("a.wav", "a.wav: is empty.")])


def test_plot_points_align_with_axis_ticks(render_page):
    def make_trial_at(confidence, hypothesis):
        return Trial(Recording("a.wav", "a.wav", "a"), hypothesis, {}, "accept", confidence)

    # At threshold 0.8, the false-reject rate is 20% and the false-accept rate is 50%. Accuracy in the 0.8 bin is 80%.
    html = render_page(
        [make_trial_at(0.8, "a")] * 4 + [make_trial_at(0.2, "a"), make_trial_at(0.8, "b"), make_trial_at(0.1, "b")]
    )
    det, reliability = (ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", html))

    def get_tick_position(plot, x_label, y_label):
        texts = {(text.text, text.get("text-anchor")): text for text in plot.iter("text")}
        return f"{texts[x_label, 'middle'].get('x')},{int(texts[y_label, 'end'].get('y')) - 4}"

    assert get_tick_position(det, "50%", "20%") in next(det.iter("polyline")).get("points").split()
    assert get_tick_position(reliability, "80%", "80%") in [
        f"{dot.get('cx')},{dot.get('cy')}" for dot in reliability.iter("circle")
    ]
