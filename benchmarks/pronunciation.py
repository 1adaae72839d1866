"""Pronunciation accuracy: Korean G2P on the standard's examples and on Wiktionary, and written forms in both languages.

    python -m benchmarks.pronunciation [--errors] [--quick] [--written-forms FILE]

The corpora are in $MALGWI_CORPORA (default ../shared/corpora).
"""

import argparse
import csv
import os
import re
from collections import Counter
from pathlib import Path
from timeit import repeat

from kaldialign import edit_distance

from malgwi.core.errors import PronunciationError
from malgwi.text.english.dictionary import load_dictionary, look_up_word
from malgwi.text.korean.kiwi import is_kiwi_installed
from malgwi.text.phones import Phones
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import list_transcriptions, transcribe_line

CORPORA_DIRECTORY = Path(os.environ.get("MALGWI_CORPORA", Path(__file__).parents[2] / "shared" / "corpora"))
WRITTEN_FORMS_FILE = Path(__file__).with_name("written_forms.tsv")  # model-labelled


def parse_mapping(text: str) -> dict[str, str]:
    return dict(entry.split(":") for entry in text.split())


# Wiktionary's IPA is narrow. malgwi's phone set has no vowel length, voicing or other allophones.
VOWELS = parse_mapping("a̠:a ʌ̹:eo ɘ:eo o̞:o o:o u:u ɯ:eu i:i e̞:e ɛ:e")
GLIDES = parse_mapping("j:y w:w ɥ:w ɰ:u")
ONSETS = parse_mapping(
    "k:g ɡ:g k͈:kk kʰ:k t:d d:d t͈:tt tʰ:t p:b b:b p͈:pp pʰ:p t͡ɕ:j d͡ʑ:j t͡ɕ͈:jj t͡ɕʰ:ch sʰ:s ɕʰ:s ʃʰ:s s͈:ss ɕ͈:ss "
    "h:h ɦ:h x:h ɣ:h ɸ:h ɸʷ:h β:h ʝ:h n:n ɲ:n m:m ɾ:r ɭ:r ʎ:r"
)
CODAS = parse_mapping("k̚:kf k:kf t̚:tf p̚:pf p:pf ɾ:lf ŋ:ng n:nf ɲ:nf m:mf ɭ:lf ʎ:lf")


def convert_ipa_to_phones(ipa: str) -> Phones:
    ipa = re.sub("k [xç]", "kʰ", ipa.replace("ː", ""))
    symbols = re.sub("(ɕʰ|ɕ͈)(?<!t͡ɕʰ)(?<!t͡ɕ͈) (?![iɥj])", r"\1 j ", ipa).split()  # the glide of 샤 is inside its ɕ
    phones, glide = [], ""
    for symbol, following in zip(symbols, [*symbols[1:], ""], strict=True):
        if symbol in GLIDES:
            glide = GLIDES[symbol]
        elif symbol in VOWELS:
            phones.append(re.sub("^weo$", "wo", glide + VOWELS[symbol]))
            glide = ""
        else:
            is_onset = symbol in ONSETS and (following in VOWELS or following in GLIDES or symbol not in CODAS)
            phones.append(ONSETS[symbol] if is_onset else CODAS[symbol])
    return tuple(phones)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def score_standard(morphemes: bool, show_errors: bool) -> str:
    """A row is correct if it lists malgwi's first pronunciation, ignoring spaces."""
    rows, correct_count = read_rows(CORPORA_DIRECTORY / "g2p" / "standard.tsv"), 0
    for row in rows:
        spoken = transcribe_line(row["text"], morphemes=morphemes).surface_form
        if spoken.replace(" ", "") in row["spoken"].replace(" ", "").split("/"):
            correct_count += 1
        elif show_errors:
            print(f"  article {row['rule']}: {row['text']} [{spoken}], listed as [{row['spoken']}]")
    return f"{correct_count} of {len(rows)} right ({correct_count / len(rows):.1%})"


def score_wiktionary(rows: list[dict[str, str]], morphemes: bool) -> str:
    """Report the first pronunciation's error rates, and the fraction of words with no matching variant."""
    pronouncer = Pronouncer("ko", morphemes=morphemes)
    references = [convert_ipa_to_phones(row["ipa"]) for row in rows]
    pronunciations = pronouncer.try_pronounce_all([row["text"] for row in rows])
    # no pronunciation: every phone is an error
    hypotheses = [[variant.phones for variant in variants] or [()] for variants in pronunciations]
    errors = [
        edit_distance(phones, variants[0])["total"] for phones, variants in zip(references, hypotheses, strict=True)
    ]
    missed_count = sum(phones not in variants for phones, variants in zip(references, hypotheses, strict=True))
    return (
        f"{sum(errors) / sum(map(len, references)):.2%} of phones and {sum(map(bool, errors)) / len(rows):.2%} of "
        "words "
        f"wrong; {missed_count / len(rows):.2%} of words in no variant"
    )


def score_written_forms(path: Path, show_errors: bool) -> None:
    """Print, by kind, how many forms have an expected reading among their pronunciations, and as the first."""
    totals, listed_counts, first_counts = Counter[str](), Counter[str](), Counter[str]()
    for row in read_rows(path):
        if "::" in row["input"]:  # a grammar and a sentence
            continue
        expected = {transcribe_line(reading, morphemes=False).phones for reading in row["expected"].split(" | ")}
        try:
            transcriptions = list_transcriptions(row["input"], morphemes=False, language=row["language"])
            actual = [transcription.phones for transcription in transcriptions]
        except PronunciationError:
            actual = []
        for key in (f"{row['language']} {row['kind']}", "total"):
            totals[key] += 1
            listed_counts[key] += not expected.isdisjoint(actual)
            first_counts[key] += not expected.isdisjoint(actual[:1])
        if show_errors and expected.isdisjoint(actual):
            print(f"  {row['input']} lacks: {row['expected']}")
    for key in sorted(totals):
        print(f"  {key}: {listed_counts[key]} of {totals[key]} listed, {first_counts[key]} first")


def measure_lookup_ratio() -> float:
    """Return the time to pronounce English dictionary words, relative to the binary search alone."""
    entries = load_dictionary().decode().split("\n")[1:-1:25]
    words, pronouncer = [word for entry in entries if (word := entry.split()[0]).isalpha()], Pronouncer("en")
    search_time = min(repeat(lambda: list(map(look_up_word, words)), number=1))
    return min(repeat(lambda: pronouncer.pronounce_all(words), number=1)) / search_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--errors", action="store_true", help="list the examples that are mispronounced")
    parser.add_argument("--quick", action="store_true", help="skip Kiwi")
    parser.add_argument("--written-forms", type=Path, default=WRITTEN_FORMS_FILE, help="a table of written forms")
    arguments = parser.parse_args()
    show_errors = arguments.errors
    print("Written forms")
    score_written_forms(arguments.written_forms, show_errors)
    print(f"A dictionary word takes {measure_lookup_ratio():.2f} times its binary search")
    words = read_rows(CORPORA_DIRECTORY / "g2p" / "wiktionary.tsv")
    for morphemes in (True, False) if is_kiwi_installed() and not arguments.quick else (False,):
        print("With Kiwi" if morphemes else "Without Kiwi")
        print(f"  standard: {score_standard(morphemes, show_errors)}")
        print(f"  wiktionary, all {len(words)} words: {score_wiktionary(words, morphemes)}")
        # The rules were developed on the other half.
        print(f"  wiktionary, held-out half: {score_wiktionary(words[1::2], morphemes)}")


if __name__ == "__main__":
    main()
