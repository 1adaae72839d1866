"""`malgwi adapt` on the pretrained models, for each speaker of the digit corpora, in noise.

python -m benchmarks.adaptation_ready [MODEL...]

Settings were tuned on other utterances: indices 25 to 36 of fsdd/train and 7 to 9 of kdigits.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import malgwi
from benchmarks.experiment_utils import load_recordings
from benchmarks.harness import print_table
from benchmarks.new_speakers import list_speakers, select_utterances
from malgwi.audio.io import Audio
from malgwi.features.front_end import Features, FrontEnd

CORPORA = {"en": "fsdd", "en-accurate": "fsdd", "ko": "kdigits"}
ADAPTATION_INDICES = (1, 2)
TEST_INDICES = {"fsdd": range(5, 15), "kdigits": range(3, 7)}
SENTENCE_SPLITS, SENTENCE_SECONDS = {"fsdd": "librispeech/test", "kdigits": "pansori/test"}, 2
SENTENCES_PER_SPEAKER = 15
ROW_LABELS = {
    "all": "All ten recorded: errors",
    "said": "Five recorded: errors on those",
    "unsaid": "Errors on the other five",
    "accepted": "With those five as the grammar: accepted, and right",
    "other words": "The speaker's other five words accepted",
    "sentences": "Other people's sentences accepted",
}

LabeledClips = list[tuple[str, Audio]]
RowFlags = dict[str, list[bool]]  # for each key of ROW_LABELS that applies, whether each clip counts toward that row


@dataclass(frozen=True)
class CachingFrontEnd(FrontEnd):
    """Caches the features of each clip, which is valid because adaptation does not change the network."""

    feature_cache: dict[bytes, Features] = field(default_factory=dict)

    def compute_features(self, audio: Audio) -> Features:
        if (key := audio.samples.tobytes()) not in self.feature_cache:
            self.feature_cache[key] = super().compute_features(audio)
        return self.feature_cache[key]


def find_errors(model: malgwi.Model, words: list[str], clips: LabeledClips) -> list[bool]:
    """Return whether each clip is misrecognized, with `words` as the grammar."""
    recognizer = malgwi.Recognizer(model, words, nbest=1)
    return [
        [hypothesis.text for hypothesis in recognizer.recognize(audio).alternatives] != [reference]
        for reference, audio in clips
    ]


def evaluate_word_subset(
    model: malgwi.Model, words: list[str], adapted_words: list[str], clips: LabeledClips, sentences: LabeledClips
) -> RowFlags:
    adapted_clips, unadapted_clips = (
        [clip for clip in clips if (clip[0] in adapted_words) == is_adapted] for is_adapted in (True, False)
    )
    recognize = malgwi.Recognizer(model, adapted_words, nbest=1).recognize
    return {
        "said": find_errors(model, words, adapted_clips),
        "unsaid": find_errors(model, words, unadapted_clips),
        "accepted": [recognize(audio).text == reference for reference, audio in adapted_clips],
        "other words": [bool(recognize(audio).text) for _, audio in unadapted_clips],
        "sentences": [bool(recognize(audio).text) for _, audio in sentences],
    }


def run_trials(model: malgwi.Model, corpus: str, speaker: str) -> Iterator[tuple[RowFlags, RowFlags]]:
    """Yield results before and after adaptation: on all words, then on each half of the vocabulary."""
    base_model = replace(model, front_end=CachingFrontEnd(**vars(model.front_end)))
    utterances, test_set = (
        select_utterances(corpus, [speaker], indices, True, held_out_noise=True)
        for indices in (ADAPTATION_INDICES, TEST_INDICES[corpus])
    )
    clips = [(utterance.text or "", utterance.read()) for utterance in test_set]
    words = sorted({text for text, _ in clips})
    sentence_recordings = load_recordings(SENTENCE_SPLITS[corpus])[list_speakers(corpus).index(speaker) :: 20][
        :SENTENCES_PER_SPEAKER
    ]
    sentence_audio = (recording.read() for recording in sentence_recordings)
    sentences = [("", Audio(audio.samples[: SENTENCE_SECONDS * audio.rate], audio.rate)) for audio in sentence_audio]

    def adapt_to_words(adapted_words: list[str]) -> malgwi.Model:
        return malgwi.adapt(
            base_model,
            [utterance for utterance in utterances if utterance.text in adapted_words],
            settings={"check": False},
            jobs=1,
        )

    yield {"all": find_errors(base_model, words, clips)}, {"all": find_errors(adapt_to_words(words), words, clips)}
    for adapted_words in (words[::2], words[1::2]):
        yield (
            evaluate_word_subset(base_model, words, adapted_words, clips, sentences),
            evaluate_word_subset(adapt_to_words(adapted_words), words, adapted_words, clips, sentences),
        )


def evaluate_model(model_name: str) -> list[str]:
    corpus, model = CORPORA[model_name], malgwi.load(model_name)
    pairs = [pair for speaker in list_speakers(corpus) for pair in run_trials(model, corpus, speaker)]
    pooled_flags = [
        [[flag for pair in pairs for flag in pair[stage_index].get(row, ())] for stage_index in (0, 1)]
        for row in ROW_LABELS
    ]
    return [
        f"{sum(flags_before)} → {sum(flags_after)} of {len(flags_before)}" for flags_before, flags_after in pooled_flags
    ]


if __name__ == "__main__":
    model_names = sys.argv[1:] or list(CORPORA)
    header = ("Before → after", *(f"`{name}` on `{CORPORA[name]}`" for name in model_names))
    print_table(header, zip(ROW_LABELS.values(), *map(evaluate_model, model_names), strict=True))
