"""Write the frequent words that compete with a command, to src/malgwi/rescoring/data.

    python -m scripts.build_competitors COMMON_VOICE_DIRECTORY

English words are in the order of Whisper's vocabulary, whose merges follow their frequency in transcribed speech. Only
tokens that are words of Common Voice or LibriSpeech count, which leaves out word pieces. Korean has too many word
forms, so its competitors are the syllables of the Korean training texts, by frequency.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from huggingface_hub import hf_hub_download

import malgwi
from benchmarks.harness import CORPORA_DIRECTORY
from malgwi.core.files import write_file
from malgwi.rescoring.word_lists import DATA_DIRECTORY, load_word_list
from malgwi.text.english.dictionary import look_up_word

ENGLISH_WORD_COUNT, KOREAN_SYLLABLE_COUNT = 2000, 600
MIN_OCCURRENCES = 2
SHORT_WORDS = "i it is to of in we he be so do at as if or my me go us by"  # other tokens of two letters are pieces


def list_english_words(common_voice_directory):
    texts = [recording.text for recording in malgwi.read_data([CORPORA_DIRECTORY / "librispeech/train.tsv"])]
    texts += [
        line.split("\t")[2] for line in (common_voice_directory / "validated.tsv").read_text("utf-8").splitlines()
    ]
    counts = Counter(word for text in set(texts) for word in re.findall(r"(?<![\w'’-])[a-z]+(?![\w'’-])", text))
    token_ids = json.loads(Path(hf_hub_download("openai/whisper-base", "vocab.json")).read_bytes())
    tokens = [
        token[1:].lower() for token in sorted(token_ids, key=token_ids.get) if re.fullmatch("Ġ[A-Za-z]{3,}", token)
    ]
    words = dict.fromkeys([*SHORT_WORDS.split(), *(token for token in tokens if counts[token] >= MIN_OCCURRENCES)])
    harmless = {*load_word_list("function", "en"), *load_word_list("skip", "en")}
    return [word for word in words if word not in harmless and look_up_word(word)][:ENGLISH_WORD_COUNT]


def list_korean_syllables():
    texts = dict.fromkeys(recording.text for recording in malgwi.read_data([CORPORA_DIRECTORY / "korean/train.tsv"]))
    counts = Counter(re.findall("[가-힣]", "".join(texts)))
    return [syllable for syllable, _ in counts.most_common(KOREAN_SYLLABLE_COUNT)]


if __name__ == "__main__":
    for language, words in (("en", list_english_words(Path(sys.argv[1]))), ("ko", list_korean_syllables())):
        write_file(DATA_DIRECTORY / f"frequent_{language}.txt", "".join(f"{word}\n" for word in words))
