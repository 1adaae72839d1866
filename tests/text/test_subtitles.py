from malgwi.text.subtitles import Cue, format_srt, format_vtt

CUES = [Cue(0.5, 59.9996, "a\n\nb"), Cue(3661.25, 3662, "<i> & c")]


def test_srt_numbers_cues_and_uses_a_decimal_comma():
    assert format_srt(CUES) == "1\n00:00:00,500 --> 00:01:00,000\na b\n\n2\n01:01:01,250 --> 01:01:02,000\n<i> & c\n\n"


def test_vtt_escapes_markup():
    assert format_vtt(CUES[1:]) == "WEBVTT\n\n01:01:01.250 --> 01:01:02.000\n&lt;i&gt; &amp; c\n\n"


def test_wide_text_is_wrapped_into_two_balanced_lines():
    text = format_srt([Cue(0, 1, "가나다라 마바사아 자차카타 파하가나 다라마바 사아자차")])
    assert text.splitlines()[2:4] == ["가나다라 마바사아 자차카타", "파하가나 다라마바 사아자차"]
