"""`malgwi transcribe` beside faster-whisper (base, int8, greedy): errors, CPU time with start-up, and memory.

Also measures wildcard commands. Needs `faster-whisper`, `rapidfuzz`, `transformers` and Flite.
`--quick` takes a few recordings of each set.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import (
    MALGWI_COMMAND,
    PEERS_DIRECTORY,
    WORK_DIRECTORY,
    load_rows,
    print_table,
    run_command,
    write_manifest,
)
from malgwi.text.edit_distance import EditCounts, align_words, count_character_edits, count_word_edits, normalize_words

WHISPER = "openai/whisper-base"
SHORT_SECONDS = 4
SPLITS = {"en": ("librispeech/test", "librispeech/dev", "librispeech/train"), "ko": ("pansori/test",)}
# The peer's script stops at 100 tokens for each window, which would truncate long recordings.
PEER_TOKEN_LIMIT = "max_new_tokens=100,"
WILDCARD_GRAMMAR = """#JSGF V1.0; grammar wildcards;
public <spliced> = go <GARBAGE> {words} stop;
public <play> = play <GARBAGE> {words};
public <add> = add <GARBAGE> {words} to my shopping list;"""
SYNTHETIC_FILLERS = {
    "play {}": ("some jazz", "yellow submarine", "the morning news", "classical music", "my favorite songs"),
    "add {} to my shopping list": ("oat milk", "paper towels", "olive oil", "fresh bread", "orange juice"),
}
FLITE_VOICES = ("slt", "rms", "awb")


def convert_peer_model():
    directory = WORK_DIRECTORY / "whisper-base-int8"
    if not directory.is_dir():
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(WHISPER, copy_files=["tokenizer.json"]).convert(str(directory), quantization="int8")
    return directory


def select_short_rows(language, row_count):
    rows = []
    for split in SPLITS[language]:
        if len(rows) < row_count:
            candidates = [row for row in load_rows(split) if soundfile.info(row["path"]).duration < SHORT_SECONDS]
            missing_count = row_count - len(rows)
            rows += candidates[:: max(1, len(candidates) // missing_count)][:missing_count]
    return rows


def build_long_row(sentence_count):
    rows, path = load_rows("librispeech/test")[:sentence_count], WORK_DIRECTORY / "transcribe-long.wav"
    soundfile.write(path, np.concatenate([soundfile.read(row["path"])[0] for row in rows]), 16000)
    return {"path": str(path), "text": " ".join(row["text"] for row in rows)}


def compute_error_rate(language, rows, outputs):
    """Of words in English, and of syllables in Korean."""
    counts = EditCounts()
    for row, output in zip(rows, outputs, strict=True):
        pair = normalize_words(row["text"]), normalize_words(output["text"])
        counts += count_character_edits(*pair) if language == "ko" else count_word_edits(align_words(*pair))
    return counts.rate


def run_malgwi(rows, cache_directory, *options):
    manifest = write_manifest("transcribe", rows)
    command = (*MALGWI_COMMAND, "transcribe", manifest, "--format", "json", "--jobs", 1, *options)
    return run_command(*command, cache_directory=cache_directory)


def compare_with_peer(name, language, rows, cache_directory, peer_script):
    ours = run_malgwi(rows, cache_directory, "--language", language)
    peer_options = ("--model", convert_peer_model(), "--language", language)
    peer = run_command(sys.executable, peer_script, write_manifest("transcribe", rows), *peer_options)
    return (
        f"{name} ({len(rows)})",
        *(f"{compute_error_rate(language, rows, result.parse_json_lines()):.1%}" for result in (ours, peer)),
        *(f"{result.seconds:.1f} s" for result in (ours, peer)),
        f"{ours.seconds / peer.seconds:.2f}",
        *(f"{result.megabytes:.0f} MB" for result in (ours, peer)),
    )


def build_spliced_rows(row_count):
    """Read sentences between a recorded "go" and "stop" by other speakers, all at one peak level."""
    commands, rows = load_rows("commands/dev"), []
    go_rows, stop_rows = ([row for row in commands if row["text"] == word][::2] for word in ("go", "stop"))
    for index, parts in enumerate(zip(go_rows, select_short_rows("en", row_count), stop_rows, strict=False)):
        clips, path = [soundfile.read(part["path"])[0] for part in parts], WORK_DIRECTORY / f"spliced-{index}.wav"
        soundfile.write(path, np.concatenate([clip / np.abs(clip).max() / 2 for clip in clips]), 16000)
        rows.append({"path": str(path), "text": " ".join(part["text"] for part in parts)})
    return rows


def build_synthetic_rows(voices):
    texts, rows = [template.format(text) for template, fillers in SYNTHETIC_FILLERS.items() for text in fillers], []
    for voice in voices:
        for index, text in enumerate(texts):
            path = WORK_DIRECTORY / f"wildcard-{voice}-{index}.wav"
            subprocess.run(["flite", "-voice", voice, "-t", text, "-o", path], check=True)
            rows.append({"path": str(path), "text": text})
    return rows


def measure_wildcards(name, rows, cache_directory):
    """The accept rate, and the word errors of the accepted commands beside those of `transcribe` on the same audio."""
    (grammar := WORK_DIRECTORY / "wildcards.jsgf").write_text(WILDCARD_GRAMMAR)
    options = ("-m", "en-accurate", "--grammar", grammar, "--format", "json", "--jobs", 1)
    command = (*MALGWI_COMMAND, "recognize", write_manifest("transcribe", rows), *options)
    outputs = run_command(*command, cache_directory=cache_directory).parse_json_lines()
    accepted_rows = [row for row, output in zip(rows, outputs, strict=True) if output["decision"] == "accept"]
    if not accepted_rows:
        return name, f"0 of {len(rows)}", "", ""
    transcripts = run_malgwi(accepted_rows, cache_directory, "--language", "en").parse_json_lines()
    accepted_outputs = [output for output in outputs if output["decision"] == "accept"]
    error_rates = (compute_error_rate("en", accepted_rows, group) for group in (accepted_outputs, transcripts))
    return name, f"{len(accepted_rows)} of {len(rows)}", *(f"{rate:.1%}" for rate in error_rates)


def run_benchmark(is_quick):
    peer_script = PEERS_DIRECTORY / "whisper_peer.py"
    with tempfile.TemporaryDirectory() as cache_directory:
        unlimited_script = Path(cache_directory, "peer.py")
        unlimited_script.write_text(peer_script.read_text("utf-8").replace(PEER_TOKEN_LIMIT, ""), "utf-8")
        noise_rows = load_rows("esc/dev")[:: 13 if is_quick else 1]
        first_run = run_malgwi(select_short_rows("en", 1), cache_directory)
        table = [
            compare_with_peer(
                f"`{language}`, under 4 s",
                language,
                select_short_rows(language, 3 if is_quick else 120),
                cache_directory,
                peer_script,
            )
            for language in SPLITS
        ]
        long_rows = [build_long_row(3 if is_quick else 40)]
        long_name = f"`en`, {soundfile.info(long_rows[0]['path']).duration:.0f} s"
        table.append(compare_with_peer(long_name, "en", long_rows, cache_directory, unlimited_script))
        noise_texts = [output["text"] for output in run_malgwi(noise_rows, cache_directory).parse_json_lines()]
        wildcard_table = [
            measure_wildcards("Spliced real speech", build_spliced_rows(4 if is_quick else 40), cache_directory),
            measure_wildcards(
                "Synthetic speech", build_synthetic_rows(FLITE_VOICES[: 1 if is_quick else None]), cache_directory
            ),
        ]
    print_table(["Wildcard commands", "Accepted", "Word errors", "Of `transcribe`"], wildcard_table)
    print_table(["Recordings", "Errors", "Peer", "CPU", "Peer", "Ratio", "Memory", "Peer"], table)
    print(f"\n`esc/dev` clips with any text: {sum(map(bool, noise_texts))} of {len(noise_texts)}")
    print(f"First run, which builds the cache: {first_run.seconds:.1f} s, {first_run.megabytes:.0f} MB")


if __name__ == "__main__":
    run_benchmark("--quick" in sys.argv)
