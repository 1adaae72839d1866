"""Which word of a command is in doubt, and what it may have been."""

from collections.abc import Sequence

from malgwi.confidence.features.competitors import ScoredEdit
from malgwi.core.types import Seconds
from malgwi.recognition.result import Doubt, DoubtKind, Word, frame_to_seconds
from malgwi.text.edit_distance import align_words
from malgwi.text.korean.hangul import HANGUL

MIN_RELATIVE_LLR = 0.2  # competitors gain this much on many correct words


def describe_doubt(
    edits: Sequence[ScoredEdit], words: Sequence[Word], competitor_text: str | None, offset: Seconds
) -> Doubt:
    """From the best edit of the competitor search. Without a clear one, from the least confident of `words`.

    `competitor_text` is the closest sentence of the grammar that means something else, if there is one.
    """
    best = max(
        (edit for edit in edits if edit.competitors is not None), key=lambda edit: edit.relative_llr, default=None
    )
    if best and best.relative_llr >= MIN_RELATIVE_LLR:
        replaced = " ".join(word.text for word in best.replaced_words) or None
        competitors = best.competitors or ()
        spoken = ("" if all(map(HANGUL.search, competitors)) else " ").join(competitors) or None  # Korean has syllables
        kind: DoubtKind = "different" if replaced and spoken else "missing" if replaced else "extra"
        return Doubt(kind, replaced, spoken, frame_to_seconds(best.start, offset), frame_to_seconds(best.end, offset))
    index = min(range(len(words)), key=lambda index: words[index].confidence)
    pairs = align_words(tuple(word.word for word in words), tuple((competitor_text or "").split()))
    spoken = [competitor for word, competitor in pairs if word][index]
    word = words[index]
    return Doubt("unclear", word.word, spoken if spoken and spoken != word.word else None, word.start, word.end)
