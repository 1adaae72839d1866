"""Finds the words that were said in the wildcards of a recognized command."""

import re
from collections.abc import Sequence
from itertools import accumulate

from malgwi.audio.io import Audio
from malgwi.audio.resampling import WIDEBAND_RATE
from malgwi.core.types import Seconds
from malgwi.graph.word_graph import GARBAGE
from malgwi.nn.whisper.vocabulary import ScoredWord
from malgwi.recognition.result import Word
from malgwi.recognition.segmentation import MAX_SEGMENT_SECONDS, iter_speech_segments
from malgwi.recognition.transcriber import WINDOW_SECONDS, Transcriber
from malgwi.text.normalization import fold_case, split_words
from malgwi.text.particles import PARTICLE_PAIRS, select_particle_form

MARGIN_SECONDS = 0.2  # of audio, kept around the fixed words at the ends of a command
MAX_CLIP_SECONDS = WINDOW_SECONDS - 1

type Filler = list[ScoredWord]  # the words of one wildcard


def transcribe_wildcards(
    transcriber: Transcriber, words: Sequence[Word], audio: Audio, offset: Seconds
) -> list[Filler]:
    """The filler of each wildcard among `words`. `audio` starts at the time `offset`.

    If the free transcript of the command has its fixed words, the fillers are read from it, with context on both sides.
    Otherwise each wildcard is decoded up to the next fixed word, with the words before it as a forced prefix.
    """
    start = offset if GARBAGE in words[0].word else words[0].start - MARGIN_SECONDS
    end = offset + audio.duration if GARBAGE in words[-1].word else words[-1].end + MARGIN_SECONDS
    texts = [word.word for word in words]

    def clip_audio(clip_start: Seconds, clip_end: Seconds) -> Audio:
        first, stop = (max(0, round((time - offset) * audio.rate)) for time in (clip_start, clip_end))
        return Audio(audio.samples[first:stop], audio.rate)

    if end - start <= MAX_CLIP_SECONDS:
        transcript = transcriber.decode_words(clip_audio(start, end), draft=" ".join(texts).replace(GARBAGE, ""))
        if fillers := match_fillers(texts, _strip_punctuation(transcript)):
            return fillers
    fillers = []
    for index, word in enumerate(words):
        if GARBAGE not in word.word:
            continue
        stop = words[index + 1].start if index + 1 < len(words) else end
        filler = []
        for clip, clip_start in _split_long_audio(clip_audio(start, stop), max(start, offset)):
            if index and clip_start + clip.duration < words[index - 1].end:
                continue
            prefix = (texts[before] for before in range(index) if words[before].end > clip_start)
            filler += transcriber.decode_words(clip, " ".join(prefix))
        filler = _strip_punctuation(filler)
        if word.word != GARBAGE:  # the audio includes the attached particle
            filler = (match_fillers([word.word], filler) or [filler])[0]
        fillers.append(filler)
        texts[index] = insert_filler(word.word, join_filler(filler))
    return fillers


def match_fillers(texts: Sequence[str], transcript: Sequence[ScoredWord]) -> list[Filler] | None:
    """The fillers with which the words `texts` spell `transcript`, ignoring case, spacing and punctuation; or None."""
    spelling = " ".join(word.text for word in transcript)
    pattern = ""
    for index, text in enumerate(texts):
        separator = "" if not index else " " if GARBAGE in text or texts[index - 1] == GARBAGE else " ?"
        pattern += separator + "(.+?)".join(map(_build_fixed_pattern, text.split(GARBAGE)))
    if not (match := re.fullmatch(pattern, spelling, re.IGNORECASE)):
        return None
    starts = list(accumulate((len(word.text) + 1 for word in transcript), initial=0))
    return [
        [
            ScoredWord(text, word.confidence)
            for word, start in zip(transcript, starts, strict=False)
            if (text := spelling[max(start, first) : min(start + len(word.text), stop)])
        ]
        for first, stop in map(match.span, range(1, match.re.groups + 1))
    ]


def join_filler(filler: Filler) -> str:
    return " ".join(word.text for word in filler)


def insert_filler(word: str, text: str) -> str:
    """`word` with `text` in place of its wildcard. An attached particle takes the form that agrees with `text`."""
    prefix, _, suffix = word.partition(GARBAGE)
    if suffix and text not in ("", GARBAGE):
        suffix = select_particle_form(text.split()[-1], suffix) or suffix
    return prefix + text + suffix


def _split_long_audio(audio: Audio, offset: Seconds) -> list[tuple[Audio, Seconds]]:
    """Clips that fit in Whisper's window, each with its start time."""
    if audio.duration <= MAX_CLIP_SECONDS:
        return [(audio, offset)]
    segments = iter_speech_segments([audio], MAX_SEGMENT_SECONDS)
    return [(Audio(segment.samples, WIDEBAND_RATE), offset + segment.start) for segment in segments]


def _build_fixed_pattern(text: str) -> str:
    """Matches either form of a particle, since the first pass does not know the word that it follows."""
    forms = next((pair for pair in PARTICLE_PAIRS if text in pair), (text,))
    letters = (filter(str.isalnum, fold_case(form)) for form in forms)
    return "(?:" + "|".join(r"\W?".join(form_letters) for form_letters in letters) + ")"


def _strip_punctuation(words: Sequence[ScoredWord]) -> Filler:
    return [ScoredWord(text, word.confidence) for word in words for text in split_words(word.text)]
