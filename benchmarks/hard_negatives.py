"""Speech that is one word off a command, with the pretrained models at the default decision.

Arguments select parts (real, digits, korean, synthetic, noise) and models; the default is all. `synthetic` needs
espeak-ng and downloads three Piper voices. Its `dev` sentences were used to choose settings; it reports the others.
"""

import csv
import sys
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

import malgwi
from benchmarks import piper
from benchmarks.harness import CORPORA_DIRECTORY, WORK_DIRECTORY, print_table
from benchmarks.noise_mixing import mix_unseen_noise
from malgwi.audio.resampling import WIDEBAND_RATE
from malgwi.evaluation.hard_negatives import measure_hard_negatives

DATA_DIRECTORY = Path(__file__).with_name("data")
MIN_WORDS, MAX_WORDS = 3, 10
DIGITS = {"oh", "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
NOISE_SNRS_DB = (24, 6)


def read_corpus(*splits):
    return malgwi.read_data([CORPORA_DIRECTORY / f"{split}.tsv" for split in splits])


def format_rate(flags):
    flags = list(flags)
    return f"{sum(flags) / len(flags):.1%} of {len(flags)}"


def measure_real_speech(model):
    recordings = read_corpus("librispeech/test") if model.language == "en" else read_corpus("korean/dev", "wallpad/dev")
    recordings = [recording for recording in recordings if MIN_WORDS <= len(recording.text.split()) <= MAX_WORDS]
    rates = measure_hard_negatives(malgwi.Recognizer(model, [recordings[0].text]), recordings, jobs=1)
    return {f"Real speech: {kind}": f"{rate.rate:.1%} of {rate.total}" for kind, rate in rates.items()}


def measure_digit_counts(model):
    if model.language != "en":
        return {}
    recordings = [
        recording
        for recording in read_corpus("an4/test")
        if len(recording.text) > 15 and set(recording.text.split()) <= DIGITS
    ]

    @cache
    def build_recognizer(digit_count):
        return malgwi.Recognizer(model, malgwi.parse_grammar(f"public <code> = <digits:{digit_count}> {{code}};"))

    def recognize_all(*differences):
        for recording in recordings:
            audio, digit_count = recording.read(), len(recording.text.split())
            for difference in differences:
                yield recording.text, build_recognizer(digit_count + difference).recognize(audio).text

    return {
        "Digits: the expected count": format_rate(reference == text for reference, text in recognize_all(0)),
        "Digits: one too many or too few": format_rate(bool(text) for _, text in recognize_all(-1, 1)),
    }


def measure_korean_commands(model):
    if model.language != "ko":
        return {}

    def recognize_all(phrases, recordings):
        results = malgwi.Recognizer(model, phrases).recognize_all(recordings, jobs=1)
        return [
            (recording.text.replace(" ", ""), result.text.replace(" ", ""))
            for recording, result in zip(recordings, results, strict=True)
        ]

    numerals, phrases = read_corpus("kdigits/all"), (CORPORA_DIRECTORY / "wallpad/phrases.txt").read_text("utf-8")
    listed = phrases.splitlines()[::2]
    wallpad, keys = recognize_all(listed, read_corpus("wallpad/dev")), {phrase.replace(" ", "") for phrase in listed}
    fours = recognize_all(["네", "아니요"], [recording for recording in numerals if recording.text == "넷"])
    return {
        "넷 against 네, 아니요": format_rate(bool(text) for _, text in fours),
        "`wallpad`: listed phrases": format_rate(spoken == text for spoken, text in wallpad if spoken in keys),
        "`wallpad`: unlisted phrases": format_rate(bool(text) for spoken, text in wallpad if spoken not in keys),
    }


def list_synthetic_recordings(kind):
    """(text, path) for each test sentence of `kind` in each voice. Synthesis is random, so the files are kept."""
    with (DATA_DIRECTORY / "verification.tsv").open(encoding="utf-8") as file:
        texts = [
            row["text"] for row in csv.DictReader(file, delimiter="\t") if (row["split"], row["kind"]) == ("test", kind)
        ]
    (directory := WORK_DIRECTORY / "verification").mkdir(parents=True, exist_ok=True)
    for voice in piper.VOICES:
        for index, text in enumerate(texts):
            if not (path := directory / f"{kind}-{index}-{voice}.wav").exists():
                soundfile.write(path, piper.synthesize(text, voice), WIDEBAND_RATE)
            yield text, path


def measure_synthetic_speech(model):
    if model.language != "en":
        return {}
    recognizer = malgwi.Recognizer(model, DATA_DIRECTORY / "verification.jsgf")
    command = next(
        result
        for _, path in list_synthetic_recordings("plain")
        if (result := recognizer.recognize(path)).intent == "transfer"
    )

    def completes_read_back(path):
        dialog = malgwi.Dialog(recognizer, always_confirm=["transfer"])
        dialog.respond(command)
        return dialog.hear(path).state == "done"

    def is_accepted_as_spoken(text, path):
        return bool(recognized := recognizer.recognize(path).text) and recognized in text

    return {
        "Synthetic: plain commands": format_rate(
            is_accepted_as_spoken(text, path) for text, path in list_synthetic_recordings("plain")
        ),
        "Synthetic: with skip words": format_rate(
            is_accepted_as_spoken(text, path) for text, path in list_synthetic_recordings("polite")
        ),
        "Synthetic: negated, qualified or unlisted": format_rate(
            recognizer.recognize(path).decision == "accept" for _, path in list_synthetic_recordings("negative")
        ),
        "Synthetic: a refusal completes a read-back": format_rate(
            completes_read_back(path) for _, path in list_synthetic_recordings("refusal")
        ),
        "Synthetic: consent completes it": format_rate(
            completes_read_back(path) for _, path in list_synthetic_recordings("consent")
        ),
    }


def measure_orders_in_noise(model):
    """The second half of `coffee`; the first was used to choose settings."""
    if model.language != "en":
        return {}
    recognizer, orders = (
        malgwi.Recognizer(model, CORPORA_DIRECTORY / "coffee/orders.jsgf"),
        read_corpus("coffee/test")[1::2],
    )
    rates, rng = {}, np.random.default_rng(0)
    for snr_db in (None, *NOISE_SNRS_DB):
        audios = (order.read() if snr_db is None else mix_unseen_noise(order.read(), snr_db, rng) for order in orders)
        slots = [recognizer.recognize(audio).slots for audio in audios]
        name = "`coffee`" if snr_db is None else f"`coffee` at {snr_db} dB"
        rates[f"{name}: correct"] = format_rate(
            actual == order.slots for actual, order in zip(slots, orders, strict=True)
        )
        rates[f"{name}: wrong"] = format_rate(
            bool(actual) and actual != order.slots for actual, order in zip(slots, orders, strict=True)
        )
    return rates


PARTS = {
    "real": measure_real_speech,
    "digits": measure_digit_counts,
    "korean": measure_korean_commands,
    "synthetic": measure_synthetic_speech,
    "noise": measure_orders_in_noise,
}
MODELS = ("en", "en-accurate", "ko")

if __name__ == "__main__":
    names, parts = ([name for name in known if name in sys.argv] or list(known) for known in (MODELS, PARTS))
    columns = [{row: rate for part in parts for row, rate in PARTS[part](malgwi.load(name)).items()} for name in names]
    rows = dict.fromkeys(row for column in columns for row in column)
    print_table(["Accepted", *names], ([row, *(column.get(row, "") for column in columns)] for row in rows))
