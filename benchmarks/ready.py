"""The pretrained models on typed grammars, against PocketSphinx. Arguments select parts: english, korean, speed."""

import json
import sys

import numpy as np
import soundfile

from benchmarks.harness import (
    CORPORA_DIRECTORY,
    MALGWI_COMMAND,
    PEERS_DIRECTORY,
    WORK_DIRECTORY,
    load_rows,
    print_table,
    run_command,
    write_manifest,
)
from benchmarks.noise_mixing import mix_noise
from malgwi import load_grammar
from malgwi.audio.io import read_audio

POCKETSPHINX_COMMAND = (sys.executable, PEERS_DIRECTORY / "pocketsphinx_peer.py")
ORDERS_GRAMMAR = CORPORA_DIRECTORY / "coffee" / "orders.jsgf"
SNR_DB = 6
MODELS = ("en", "en-accurate")


def run_malgwi(model, rows, grammar, repeats=1):
    options = ("--grammar", grammar, "--format", "json", "--jobs", 1)
    return run_command(
        *MALGWI_COMMAND, "recognize", "-m", model, write_manifest("ready", rows), *options, repeats=repeats
    )


def run_pocketsphinx(rows):
    return run_command(*POCKETSPHINX_COMMAND, write_manifest("ready", rows), "--grammar", ORDERS_GRAMMAR)


def write_noisy_copies(rows):
    (directory := WORK_DIRECTORY / "ready-noisy").mkdir(exist_ok=True)
    rng, copies = (
        np.random.default_rng(0),
        [row | {"path": str(directory / f"{index}.wav")} for index, row in enumerate(rows)],
    )
    for row, copy in zip(rows, copies, strict=True):
        mixed = mix_noise(read_audio(row["path"]), SNR_DB, rng)
        soundfile.write(copy["path"], mixed.samples / max(1, np.abs(mixed.samples).max()), mixed.rate, "PCM_16")
    return copies


def format_rate(flags):
    flags = list(flags)
    return f"{sum(flags) / len(flags):.1%}"


def get_best_field(result, key):
    return result["alternatives"][0][key] if result["alternatives"] else None


def score_decisions(results, references, key):
    """Return three rates: accepted and correct, 1-best correct, and accepted but incorrect."""
    pairs = [
        (result["decision"] == "accept", get_best_field(result, key) == reference)
        for result, reference in zip(results, references, strict=True)
    ]
    return (
        format_rate(map(all, pairs)),
        format_rate(is_correct for _, is_correct in pairs),
        format_rate(is_accepted and not is_correct for is_accepted, is_correct in pairs),
    )


def parse_peer_slots(text, grammar):
    """Return the slots of `text`; empty if PocketSphinx output nothing or an incomplete sentence."""
    return grammar.interpret(text.split()).slots


def benchmark_english():
    orders, out_of_grammar_rows, grammar = (
        load_rows("coffee/test"),
        load_rows("librispeech/test"),
        load_grammar(ORDERS_GRAMMAR),
    )
    references, table = [json.loads(row["slots"]) for row in orders], []
    for title, rows in (("`coffee`", orders), (f"at {SNR_DB} dB", write_noisy_copies(orders))):
        hypotheses = [parse_peer_slots(result["text"], grammar) for result in run_pocketsphinx(rows).parse_json_lines()]
        correct_flags = [slots == reference for slots, reference in zip(hypotheses, references, strict=True)]
        false_accept_rate = format_rate(
            bool(slots) and not is_correct for slots, is_correct in zip(hypotheses, correct_flags, strict=True)
        )
        table.append((title, "PocketSphinx", format_rate(correct_flags), format_rate(correct_flags), false_accept_rate))
        table += [
            (
                "",
                f"`{name}`",
                *score_decisions(run_malgwi(name, rows, ORDERS_GRAMMAR).parse_json_lines(), references, "slots"),
            )
            for name in MODELS
        ]
    out_of_grammar_accept_rate = format_rate(
        bool(parse_peer_slots(result["text"], grammar))
        for result in run_pocketsphinx(out_of_grammar_rows).parse_json_lines()
    )
    table.append(("`librispeech` sentences", "PocketSphinx", "", "", out_of_grammar_accept_rate))
    for name in MODELS:
        table.append(
            (
                "",
                f"`{name}`",
                "",
                "",
                format_rate(
                    bool(result["text"])
                    for result in run_malgwi(name, out_of_grammar_rows, ORDERS_GRAMMAR).parse_json_lines()
                ),
            )
        )
    digits = load_rows("fsdd/test")
    table += [("`fsdd`, 8 kHz" * (name == "en"), f"`{name}`", *score_phrase_list(name, digits)) for name in MODELS]
    return table


def benchmark_korean():
    return [("`kdigits`", "`ko`", *score_phrase_list("ko", load_rows("kdigits/all")))]


def score_phrase_list(model, rows):
    (phrases := WORK_DIRECTORY / "phrases.txt").write_text("\n".join(sorted({row["text"] for row in rows})), "utf-8")
    return score_decisions(run_malgwi(model, rows, phrases).parse_json_lines(), [row["text"] for row in rows], "text")


def benchmark_speed():
    orders, numerals = load_rows("coffee/test"), load_rows("kdigits/all")
    (phrases := WORK_DIRECTORY / "phrases.txt").write_text(
        "\n".join(sorted({row["text"] for row in numerals})), "utf-8"
    )
    # compiles the kernels
    run_malgwi("en", orders[:1], ORDERS_GRAMMAR), run_malgwi("en-accurate", orders[:1], ORDERS_GRAMMAR)
    peer_run, table = run_pocketsphinx(orders), []
    for name, rows, result in (
        ("PocketSphinx", orders, peer_run),
        ("`en`", orders, run_malgwi("en", orders, ORDERS_GRAMMAR, repeats=3)),
        ("`en-accurate`", orders, run_malgwi("en-accurate", orders, ORDERS_GRAMMAR)),
        ("`ko`, on `kdigits`", numerals, run_malgwi("ko", numerals, phrases)),
    ):
        seconds = sum(soundfile.info(row["path"]).duration for row in rows)
        ratio = f"{peer_run.seconds / result.seconds:.1f}" if rows is orders else ""
        table.append(
            (name, f"{result.seconds:.1f}", ratio, f"{seconds / result.seconds:.0f}", f"{result.megabytes:.0f}")
        )
    print_table(["`coffee`", "CPU s", "Times as fast", "Times real time", "MB"], table)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["english", "korean", "speed"]
    if rows := [
        row
        for name, part in (("english", benchmark_english), ("korean", benchmark_korean))
        if name in parts
        for row in part()
    ]:
        print_table(["", "", "Accepted and right", "Best guess right", "Accepted but wrong"], rows)
    if "speed" in parts:
        benchmark_speed()
