"""Fuzz targets. Each parses bytes as one kind of input and exercises the result. Does not require atheris."""

import io
import json
import random
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

import malgwi
from fuzz import servers
from fuzz.model_mutation import FIXTURES, write_mutated_model
from malgwi.alignment.cues import build_cues
from malgwi.alignment.layout import parse_layout
from malgwi.audio.io import Audio, read_audio, read_audio_bytes
from malgwi.audio.limits import limit_duration
from malgwi.audio.pipes import read_pipe
from malgwi.corpus.loader import read_inputs
from malgwi.grammar.lists import read_lists
from malgwi.graph.word_graph import EPSILON, WordGraph
from malgwi.lm.arpa import read_arpa
from malgwi.lm.ngram_graph import build_ngram_graph
from malgwi.model.container import read_model_summary
from malgwi.text.normalization import split_words
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subtitles import format_vtt
from malgwi.text.subword import split_syllables, transcribe_line
from malgwi.text.transcript_files import ANNOTATION_SUFFIXES, read_transcript_file

FILE_SEPARATOR = b"\n---\n"  # separates the files of a multi-file input
MAX_DECODED_ARC_COUNT = 300  # a larger graph is only compiled, since decoding with it would slow the fuzzer

_TEMP_DIRECTORY = tempfile.TemporaryDirectory()
WORK_DIRECTORY = Path(_TEMP_DIRECTORY.name)


def run_target(name: str, data: bytes) -> None:
    """Run the target `name` on `data`. Suppresses MalgwiError; any other exception or a RuntimeWarning is raised."""
    with suppress(malgwi.MalgwiError), warnings.catch_warnings(action="error", category=RuntimeWarning):
        TARGETS[name](data)


def fuzz_jsgf(data: bytes) -> None:
    _exercise_grammar(malgwi.load_grammar(_write_files(data, "main.jsgf", "other.jsgf")))


def fuzz_phrases(data: bytes) -> None:
    _exercise_grammar(malgwi.load_grammar(_write_files(data, "phrases.txt")))


def fuzz_templates(data: bytes) -> None:
    _exercise_grammar(malgwi.load_grammar(_write_files(data, "sentences.yaml")))


def fuzz_list(data: bytes) -> None:
    lists = read_lists({"name": _write_files(data, "list.txt")})
    _exercise_grammar(malgwi.parse_grammar("public <call> = <name> {name};", lists=lists))


def fuzz_keywords(data: bytes) -> None:
    malgwi.Spotter(_load_model(), _write_files(data, "keywords.txt"), near_misses=True).spot(_load_clip())


def fuzz_arpa(data: bytes) -> None:
    build_ngram_graph(read_arpa(path := _write_files(data, "model.arpa")))
    malgwi.Recognizer(_load_model(), lm=path).recognize(_load_clip())


def fuzz_sentences(data: bytes) -> None:
    malgwi.Recognizer(malgwi.load(FIXTURES / "words.malgwi"), lm=_write_files(data, "sentences.txt")).recognize(
        _load_clip()
    )


def fuzz_lexicon(data: bytes) -> None:
    path = _write_files(data, "lexicon.txt")
    for text in ("yes", "네"):
        pronouncer = Pronouncer.from_texts([text], path, morphemes=False)
        Pronouncer.from_json(pronouncer.to_json()).pronounce_all(list(pronouncer.lexicon))


def fuzz_pronouncer(data: bytes) -> None:
    line = data.decode(errors="ignore")
    for pronouncer in (Pronouncer("en"), Pronouncer("ko")):
        for pronunciations in pronouncer.try_pronounce_all([line, *split_words(line), *split_syllables(line)]):
            assert all(
                pronunciation.phones and set(pronunciation.phones).issubset(pronouncer.phones)
                for pronunciation in pronunciations
            )
    transcribe_line(line, morphemes=False)


def fuzz_table(data: bytes) -> None:
    for name in ("table.tsv", "table.csv"):
        with suppress(malgwi.MalgwiError):
            _assert_serializable(
                [
                    (recording.name, recording.text, recording.slots)
                    for recording in read_inputs([_write_files(data, name)])
                ]
            )


def fuzz_workbook(data: bytes) -> None:
    """`data` is the first sheet's XML, since a mutated ZIP file would rarely pass its checksums."""
    from openpyxl import Workbook

    Workbook().save(template := io.BytesIO())
    with zipfile.ZipFile(template) as source, zipfile.ZipFile(path := WORK_DIRECTORY / "table.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, data if name.endswith("sheet1.xml") else source.read(name))
    with suppress(malgwi.MalgwiError):
        malgwi.load_grammar(path)
    _assert_serializable([(recording.name, recording.text) for recording in read_inputs([path])])


def fuzz_kspon(data: bytes) -> None:
    recordings = read_inputs([_write_files(data, "script.trn")])
    _assert_serializable([(recording.name, recording.text) for recording in recordings])


def fuzz_kaldi(data: bytes) -> None:
    _assert_serializable(
        [recording.name for recording in read_inputs([_write_files(data, "wav.scp", "text", "utt2spk", "segments")])]
    )


def fuzz_transcript(data: bytes) -> None:
    for suffix in (".txt", *ANNOTATION_SUFFIXES):
        with suppress(malgwi.MalgwiError):
            layout = parse_layout(read_transcript_file(_write_files(data, f"transcript{suffix}")))
            word_times = {index: (index / 2, index / 2 + 0.25) for index in range(len(layout.words)) if index % 5}
            format_vtt(build_cues(layout, word_times, len(layout.words))).encode()


def fuzz_audio(data: bytes) -> None:
    with limit_duration(60):  # the default duration limit would exceed the fuzzer's memory limit
        with suppress(malgwi.MalgwiError):
            assert np.isfinite(read_audio_bytes(data, "audio").samples).all()
        for chunk in read_pipe(io.BytesIO(data), "audio"):
            assert np.isfinite(chunk.samples).all()


def fuzz_model_file(data: bytes) -> None:
    """Fuzz the container format. `fuzz_model` covers contents that pass the checksum."""
    read_model_summary(path := _write_files(data, "model.malgwi"))
    malgwi.load(path)


def fuzz_model(data: bytes) -> None:
    write_mutated_model(data, path := WORK_DIRECTORY / "forged.malgwi")
    exercise_model(path)


def exercise_model(path: Path) -> None:
    read_model_summary(path)
    model, clip = malgwi.load(path), _load_clip()
    repr(model)
    with suppress(malgwi.MalgwiError):
        recognizer = malgwi.Recognizer(model, phones=True, lattice=True)
        _assert_serializable(
            [recognizer.recognize(audio).to_json() for audio in (clip, Audio(clip.samples[::2].copy(), 8_000))]
        )
    with suppress(malgwi.MalgwiError):
        stream = malgwi.Recognizer(model, ["일", "삼"]).stream(clip.rate)
        _assert_serializable([result.to_json() for result in stream.feed(clip.samples) + stream.finish()])
    with suppress(malgwi.MalgwiError):
        _assert_serializable(
            [detection.to_json() for detection in malgwi.Spotter(model, ["삼"], near_misses=True).spot(clip)]
        )
    malgwi.Aligner(model).align(clip, "삼")


TARGETS: dict[str, Callable[[bytes], None]] = {
    target.__name__.removeprefix("fuzz_"): target
    for target in (
        *(
            fuzz_jsgf,
            fuzz_phrases,
            fuzz_templates,
            fuzz_list,
            fuzz_keywords,
            fuzz_arpa,
            fuzz_sentences,
            fuzz_lexicon,
            fuzz_pronouncer,
            fuzz_table,
            fuzz_workbook,
            fuzz_kspon,
            fuzz_kaldi,
            fuzz_transcript,
            fuzz_audio,
            fuzz_model_file,
            fuzz_model,
        ),
        *(servers.fuzz_wyoming, servers.fuzz_websocket, servers.fuzz_http),
    )
}


def _exercise_grammar(grammar: malgwi.Grammar) -> None:
    if tokens := _sample_sentence(grammar.graph):
        _assert_serializable(vars(grammar.interpret(tokens)))
        grammar.tokens(grammar.format_text(tokens))
    if len(grammar.graph.word) <= MAX_DECODED_ARC_COUNT:
        _assert_serializable(malgwi.Recognizer(_load_model(), grammar).recognize(_load_clip()).to_json())


def _sample_sentence(graph: WordGraph) -> list[str] | None:
    rng, state, tokens = random.Random(0), 0, []
    for _ in range(50):
        arcs = np.flatnonzero(graph.source == state).tolist()
        if graph.final[state] > -np.inf and (not arcs or rng.random() < 0.5):
            return tokens
        arc = rng.choice(arcs)
        state = graph.target[arc]
        tokens += [graph.words[graph.word[arc]]] if graph.word[arc] != EPSILON else []
    return None


def _write_files(data: bytes, *names: str) -> Path:
    """Split `data` at FILE_SEPARATOR into the files `names`, and return the path of the first."""
    for name, content in zip(names, [*data.split(FILE_SEPARATOR, len(names) - 1), *[b""] * len(names)], strict=False):
        (WORK_DIRECTORY / name).write_bytes(content)
    return WORK_DIRECTORY / names[0]


def _assert_serializable(value: object) -> None:
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


@cache
def _load_model() -> malgwi.Model:
    return malgwi.load(FIXTURES / "phones.malgwi")


@cache
def _load_clip() -> Audio:
    return read_audio(FIXTURES / "f3_3.opus")
