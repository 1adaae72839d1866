"""How often speech that is one word off a command is accepted. The phrases are edited, and the audio is not."""

from collections.abc import Sequence

import numpy as np

from malgwi.core.errors import DataError, UsageError
from malgwi.corpus.recording import Recording
from malgwi.evaluation.correctness import is_correct_result
from malgwi.evaluation.metrics import Proportion
from malgwi.evaluation.phrase_editor import EditKind, PhraseEditor
from malgwi.recognition.recognizer import Recognizer
from malgwi.recognition.result import Result
from malgwi.text.normalization import fold_case, split_words

EDIT_KINDS: tuple[EditKind, ...] = ("extra", "replaced", "missing")
MAX_RECORDINGS = 500  # evenly spaced, of a larger set


def measure_hard_negatives(
    recognizer: Recognizer, recordings: Sequence[Recording], jobs: int | None
) -> dict[str, Proportion]:
    """The accepted share of the recordings: as themselves against their own texts ("exact"), and as another text
    against a list in which each text has one kind of edit.
    """
    if (pronouncer := recognizer.pronouncer) is None:
        raise UsageError("Hard negatives need a model of phones, and this is a model of whole words.")
    texts = {recording: tuple(split_words(fold_case(recording.text or ""))) for recording in recordings}
    usable = [recording for recording, words in texts.items() if words and all(pronouncer.try_pronounce_all(words))]
    if not (usable := usable[:: 1 + (len(usable) - 1) // MAX_RECORDINGS or 1]):
        raise DataError("Hard negatives need recordings with a text that the model can pronounce, and there are none.")
    spoken = list(dict.fromkeys(texts[recording] for recording in usable))
    editor = PhraseEditor(
        sorted({word for text in spoken for word in text}), pronouncer.language, np.random.default_rng(0)
    )
    phrase_lists = {"exact": {text: text for text in spoken}}
    for kind in EDIT_KINDS:
        edits = ((text, editor.edit_phrase(text, kind, is_typical=True)) for text in spoken)
        phrase_lists[kind] = {text: phrase for text, phrase in edits if phrase and phrase not in phrase_lists["exact"]}
    rates = {}
    for name, phrases in phrase_lists.items():
        tried, accepted_count, total = [recording for recording in usable if texts[recording] in phrases], 0, 0
        if not tried:
            continue
        results = recognizer.sibling([" ".join(phrase) for phrase in phrases.values()]).recognize_all(tried, jobs)
        for recording, result in zip(tried, results, strict=True):
            if isinstance(result, Result):
                is_spoken_text = is_correct_result(" ".join(texts[recording]), result.text, comparison="characters")
                accepted_count += result.decision == "accept" and is_spoken_text == (name == "exact")
                total += 1
        rates[name] = Proportion(accepted_count, total)
    return rates
