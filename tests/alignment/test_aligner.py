"""Aligner tests on concatenated recordings, whose boundaries give the expected time range of each word."""

import random
import tracemalloc
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

import malgwi
from malgwi.alignment.long_audio import NEAR_WORD_COUNT
from malgwi.audio.io import Audio
from malgwi.core.errors import DataError, PronunciationError, UtteranceError

RAIN = Path(__file__).parents[2] / "examples/rain.wav"
ERROR_TOLERANCE = 2  # misaligned words or mismatch spans allowed for the small test models


class AlignmentClip(NamedTuple):
    """Audio, a transcript, or both."""

    samples: np.ndarray = np.zeros(0, np.float32)
    text: str = ""


def load_clip(recording):
    return AlignmentClip(recording.read().samples, recording.text)


def align_clips(model, clips, rate=16_000):
    """Return the alignment of the concatenated clips, and the (start, end) of each clip."""
    samples, text = np.concatenate([clip.samples for clip in clips]), " ".join(clip.text for clip in clips)
    boundaries = accumulate((len(clip.samples) / rate for clip in clips), initial=0.0)
    return malgwi.Aligner(model).align(Audio(samples, rate), text), list(pairwise(boundaries))


def find_misaligned_words(alignment, clips, spans):
    """Words that lie outside their clip, or whose `spoken` flag is wrong."""
    expected_words = [
        (word, span, len(clip.samples) > 0)
        for clip, span in zip(clips, spans, strict=True)
        for word in clip.text.split()
    ]
    assert [word.word for word in alignment.words] == [word for word, *_ in expected_words]
    return [
        word
        for word, (_, (start, end), is_spoken) in zip(alignment.words, expected_words, strict=True)
        if word.spoken != is_spoken or (is_spoken and not start - 0.1 <= word.start < word.end <= end + 0.1)
    ]


@pytest.fixture(scope="module")
def sentences(corpora):
    """About 90 seconds (several windows) from unseen speakers."""
    return [load_clip(recording) for recording in malgwi.read_data([corpora / "an4/test.tsv"])[1:31]]


@pytest.fixture(scope="module")
def digits(corpora):
    recordings = [
        recording for recording in malgwi.read_data([corpora / "fsdd/test.tsv"]) if recording.speaker == "jackson"
    ]
    random.Random(0).shuffle(recordings)
    return [load_clip(recording) for recording in recordings]


def test_matching_transcript_is_aligned_across_windows(an4_model, sentences):
    alignment, spans = align_clips(an4_model, sentences)
    assert alignment.end == pytest.approx(spans[-1][1], abs=1e-3)
    assert alignment.end > 60
    assert len(find_misaligned_words(alignment, sentences, spans)) <= ERROR_TOLERANCE
    assert len(alignment.doubtful) <= ERROR_TOLERANCE


def test_short_matching_recordings_have_no_mismatch_spans(an4_model, sentences):
    alignments = [align_clips(an4_model, [clip])[0] for clip in sentences]
    assert sum(len(alignment.doubtful) for alignment in alignments) <= ERROR_TOLERANCE


def test_phones_match_a_pronunciation_and_cover_the_word(an4_model, sentences):
    alignment, _ = align_clips(an4_model, sentences[:14])
    spoken_words = [word for word in alignment.words if word.spoken]
    assert len(spoken_words) >= len(alignment.words) - ERROR_TOLERANCE
    for word in spoken_words:
        phones = [phone for phone in alignment.phones if word.start <= phone.start < word.end]
        assert tuple(phone.phone for phone in phones) in [
            pronunciation.phones for pronunciation in an4_model.pronouncer.pronounce_all([word.word])[0]
        ]
        assert [word.start, *(phone.end for phone in phones)] == [*(phone.start for phone in phones), word.end]


@pytest.mark.parametrize("count", [2, 14], ids=["sentences", "paragraph"])
def test_untranscribed_speech_is_marked(an4_model, sentences, count):
    clips = [*sentences[:3], *(AlignmentClip(clip.samples) for clip in sentences[3 : 3 + count]), *sentences[20:24]]
    alignment, spans = align_clips(an4_model, clips)
    assert len(find_misaligned_words(alignment, clips, spans)) <= ERROR_TOLERANCE
    mismatch = max(alignment.doubtful, key=lambda mismatch: mismatch.end - mismatch.start)
    assert mismatch.word_count <= ERROR_TOLERANCE
    assert (mismatch.start, mismatch.end) == pytest.approx((spans[3][0], spans[2 + count][1]), abs=1.5)


@pytest.mark.parametrize("count", [6, 3 * NEAR_WORD_COUNT], ids=["sentence", "page"])
def test_words_that_were_not_spoken_are_reported(an4_model, sentences, count):
    added = " ".join(random.Random(0).choices(["january", "august", "repeat", "erase", "hundred", "help"], k=count))
    clips = [*sentences[:3], AlignmentClip(text=added), *sentences[3:9]]
    alignment, spans = align_clips(an4_model, clips)
    assert len(find_misaligned_words(alignment, clips, spans)) <= ERROR_TOLERANCE
    mismatch = max(alignment.doubtful, key=lambda mismatch: mismatch.word_count)
    assert (mismatch.reason, mismatch.text) == ("not_spoken", added)
    assert mismatch.start <= spans[3][0] <= mismatch.end
    unspoken = alignment.words[mismatch.first_word : mismatch.first_word + mismatch.word_count]
    assert {(word.spoken, word.end - word.start, word.confidence) for word in unspoken} == {(False, 0, 0)}


def test_words_after_a_truncated_recording_are_unspoken(an4_model, sentences):
    clips = [*sentences[:3], AlignmentClip(text="august nineteenth nineteen seventy")]
    alignment, spans = align_clips(an4_model, clips)
    assert len(find_misaligned_words(alignment, clips, spans)) <= ERROR_TOLERANCE
    assert alignment.doubtful[-1].text == clips[-1].text


@pytest.mark.parametrize(("written", "reason"), [("six", "differs"), ("", "not_in_text")])
def test_substituted_or_missing_word_is_marked_at_its_time(digits_model, digits, written, reason):
    spoken_clip = next(clip for clip in digits if clip.text == "nine")
    other_clips = [clip for clip in digits if clip.text not in ("nine", "six")]
    clips = [*other_clips[:5], AlignmentClip(spoken_clip.samples), AlignmentClip(text=written), *other_clips[5:10]]
    alignment, spans = align_clips(digits_model, clips, 8_000)
    assert find_misaligned_words(alignment, clips, spans) == []
    [mismatch] = alignment.doubtful
    assert (mismatch.reason, mismatch.text, mismatch.first_word) == (reason, written, 5)
    assert (mismatch.start, mismatch.end) == pytest.approx(spans[5], abs=0.2)
    assert alignment.phones == ()


@pytest.mark.parametrize("index", [0, 5, 10], ids=["first", "middle", "last"])
def test_word_unknown_to_a_whole_word_model_is_marked_at_its_time(digits_model, digits, index):
    clips = digits[:11]
    expected = align_clips(digits_model, clips, 8_000)[0].words[index]
    clips[index] = clips[index]._replace(text="eleven")
    alignment, spans = align_clips(digits_model, clips, 8_000)
    assert find_misaligned_words(alignment, clips, spans) == []
    [mismatch] = alignment.doubtful
    assert (mismatch.reason, mismatch.text, mismatch.first_word) == ("unpronounceable", "eleven", index)
    assert (mismatch.start, mismatch.end) == pytest.approx((expected.start, expected.end), abs=0.25)
    assert alignment.words[index].confidence == 0


def test_unpronounceable_word_does_not_shift_its_neighbors():
    aligner, words = malgwi.Aligner("en"), ["I", "wonder", "whether", "it", "will", "rain", "tomorrow"]
    expected = aligner.align(RAIN, " ".join(words))
    alignment = aligner.align(RAIN, " ".join(words).replace("whether", "漢字"))
    assert [(span.reason, span.text) for span in alignment.doubtful] == [("unpronounceable", "漢字")]
    assert [word.start for word in alignment.words] == pytest.approx([word.start for word in expected.words], abs=0.1)


def test_leading_noise_and_long_silence_do_not_shift_words(an4_model, sentences, corpora):
    cat_noise = soundfile.read(corpora / "noise/audio/dude_miaowing.opus", frames=35 * 16_000, dtype="float32")[0]
    clips = [
        AlignmentClip(cat_noise),
        *sentences[:4],
        AlignmentClip(np.zeros(70 * 16_000, np.float32)),
        *sentences[4:8],
    ]
    alignment, spans = align_clips(an4_model, clips)
    assert len(find_misaligned_words(alignment, clips, spans)) <= ERROR_TOLERANCE
    assert alignment.doubtful[0].start < 5 and alignment.doubtful[0].end > 25
    assert all(mismatch.end - mismatch.start < 3 for mismatch in alignment.doubtful[1:])


def test_korean_keeps_written_form_and_marks_an_unspoken_sentence(korean_model, corpora):
    spoken_clips = [load_clip(recording) for recording in malgwi.read_data([corpora / "pansori/dev.tsv"])[10:16]]
    clips = [*spoken_clips[:3], AlignmentClip(text="사과 3개를 15,000원에 샀습니다"), *spoken_clips[3:]]
    alignment, spans = align_clips(korean_model, clips)
    assert len(find_misaligned_words(alignment, clips, spans)) <= ERROR_TOLERANCE
    assert "사과 3개를 15,000원에 샀습니다" in [mismatch.text for mismatch in alignment.doubtful]


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_memory_does_not_grow_with_the_file(digits_model, digits, tmp_path, suffix):
    aligner, peaks = malgwi.Aligner(digits_model), []
    samples, text = np.concatenate([clip.samples for clip in digits[:5]]), " ".join(clip.text for clip in digits[:5])
    aligner.align(samples, text, sample_rate=8_000)  # loads the kernels
    for minutes in (2, 12):
        path = tmp_path / f"{minutes}.{suffix}"
        soundfile.write(path, np.tile(np.pad(samples, (0, 60 * 8_000 - len(samples))), minutes), 8_000)
        tracemalloc.start()
        alignment = aligner.align(path, f"{text} " * minutes)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert [round(word.start / 60) for word in alignment.words] == np.repeat(range(minutes), 5).tolist()
    ten_minutes = 10 * 60 * 8_000 * 4  # bytes
    assert peaks[1] - peaks[0] < ten_minutes / 2


def test_a_segment_is_timed_within_its_recording(digits_model, digits, tmp_path):
    path = str(tmp_path / "a.wav")
    soundfile.write(path, np.pad(digits[0].samples, (5 * 8_000, 8_000)), 8_000)
    [alignment] = malgwi.Aligner(digits_model).align_all([malgwi.Recording(path, path, digits[0].text, start=4, end=6)])
    assert (alignment.start, alignment.end) == (4, 6)
    assert alignment.words[0].start == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("yes 漢字 漢字", PronunciationError, "漢字"),
        ("... !", DataError, "no words"),
        ("august nineteenth nineteen seventy", UtteranceError, "does not fit"),
    ],
)
def test_unalignable_text_raises_error(an4_model, sentences, text, error, message):
    with pytest.raises(error, match=message):
        malgwi.Aligner(an4_model).align(sentences[0].samples, text, sample_rate=16_000)


@pytest.mark.parametrize("length", [0, 10, 16_000])
def test_silence_raises_no_speech_error(an4_model, length):
    with pytest.raises(UtteranceError, match="no speech"):
        malgwi.Aligner(an4_model).align(np.zeros(length, np.float32), "yes", sample_rate=16_000)
