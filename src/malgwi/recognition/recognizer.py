"""The recognizer: a model and a search space."""

import logging
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from os import PathLike, fspath

from malgwi.acoustic.gaussians import Gaussians
from malgwi.audio.io import Audio, as_audio
from malgwi.core.errors import AudioError, UsageError
from malgwi.core.progress import track_progress
from malgwi.core.types import Floats, PathName, Seconds
from malgwi.corpus.recording import Recording
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.slf import to_slf
from malgwi.features.front_end import Features
from malgwi.features.spectrum import FRAME_RATE
from malgwi.grammar import Grammar, GrammarSource, Lists
from malgwi.graph.lexicon import compile_lexicon
from malgwi.model.model import Model, ensure_model
from malgwi.parallel.executor import Executor, create_executor
from malgwi.recognition.endpointing import DEFAULT_PAUSE
from malgwi.recognition.fmllr_pass import FmllrPass
from malgwi.recognition.grammar_binding import bind_grammar
from malgwi.recognition.inputs import Inputs, Source, to_recordings
from malgwi.recognition.long_recording import iter_chunks, read_head, recognize_any_length
from malgwi.recognition.online_decoder import COMMAND_PAUSES, SENTENCE_PAUSES, Decoder
from malgwi.recognition.pattern_rescoring import PatternRescorer
from malgwi.recognition.phone_times import align_phones
from malgwi.recognition.result import Result
from malgwi.recognition.result_builder import NO_SPEECH, ResultBuilder
from malgwi.recognition.result_completer import create_completer
from malgwi.recognition.search_space import SearchSpace, build_search_space
from malgwi.recognition.skip_words import SkipWordSource, load_skip_phrases
from malgwi.recognition.stream import Stream, trim_to_speech
from malgwi.recognition.utterance import Engine

DEFAULT_NBEST, MAX_NBEST = 3, 50
NBEST_BEAM = 80.0  # in graph weight units; keeps most of a short command list

log = logging.getLogger(__name__)


class Recognizer:
    """Recognizes the sentences of `grammar` or `lm`, or else of the model's default search space. Thread-safe.

    `grammar` is a Grammar or any source of `load_grammar`, and `lists` fills its lists; `lm` is an ARPA file, or a file
    or list of sentences. `skip_words`, a file or a list, replaces the built-in harmless extras such as "please".
    `accept` and `reject` are confidence thresholds. `phones` and `lattice` add those fields to each result, and `clues`
    adds the confidence features as its `case`. `fallback` adds Whisper's `transcript` to results not accepted.
    """

    def __init__(
        self,
        model: Model | PathName,
        grammar: GrammarSource | None = None,
        lm: PathName | Sequence[str] | None = None,
        *,
        lexicon: PathName | None = None,
        lists: Lists | None = None,
        skip_words: SkipWordSource | None = None,
        nbest: int = DEFAULT_NBEST,
        accept: float | None = None,
        reject: float | None = None,
        fallback: bool = False,
        phones: bool = False,
        lattice: bool = False,
        clues: bool = False,
    ) -> None:
        model = ensure_model(model)
        self.model, self.thresholds = model, model.confidence_model.thresholds.override_thresholds(accept, reject)
        self.pronouncer = model.get_pronouncer(lexicon)
        self._include_phones, self._include_lattice, self._include_features = phones, lattice, clues
        self._fallback = fallback
        self._skip_phrases = load_skip_phrases(skip_words, self.pronouncer)
        self._build_pipeline(build_search_space(model, bind_grammar(grammar, self.pronouncer, lists), lm), nbest)

    @property
    def grammar(self) -> Grammar | None:
        """None if the search space is an n-gram."""
        return self._result_builder.search_space.grammar

    def sibling(self, grammar: GrammarSource | None = None, *, nbest: int | None = None) -> Recognizer:
        """A recognizer with the same settings, but another `grammar` or `nbest`."""
        recognizer, nbest = copy(self), self._result_builder.nbest if nbest is None else nbest
        if grammar is None:
            recognizer._build_pipeline(self._result_builder.search_space, nbest, self._decoder)
        else:
            recognizer._build_pipeline(
                build_search_space(self.model, bind_grammar(grammar, self.pronouncer), None), nbest
            )
        return recognizer

    def with_lists(self, lists: Lists) -> Recognizer:
        """A recognizer with the same settings, in whose grammar `lists` replace the lists of the same names."""
        return self.sibling(bind_grammar(self.grammar, self.pronouncer, lists))

    def _build_pipeline(self, search_space: SearchSpace, nbest: int, compiled_decoder: Decoder | None = None) -> None:
        if not 1 <= nbest <= MAX_NBEST:
            raise UsageError(f"The number of alternatives must be from 1 to {MAX_NBEST}, not {nbest}.")
        model = self.model
        settings = model.search.widen_for_grammar() if search_space.grammar else model.search
        if nbest > DEFAULT_NBEST:  # a longer n-best list needs wider beams
            beam, lattice_beam = (
                (NBEST_BEAM, NBEST_BEAM) if search_space.grammar else (settings.beam, 2 / 3 * settings.beam)
            )
            settings = replace(settings, beam=beam, lattice_beam=lattice_beam)
        if compiled_decoder:
            self._decoder: Decoder = compiled_decoder.with_settings(settings)
        else:
            search_space = search_space.with_skip_phrases(self._skip_phrases, self.pronouncer)
            lexicon = compile_lexicon(search_space.graph.words, model.acoustic.units, self.pronouncer)
            pauses = COMMAND_PAUSES if search_space.grammar else SENTENCE_PAUSES
            self._decoder = Decoder(model, search_space.graph, lexicon, pauses, settings)
        self._fmllr_pass = (
            FmllrPass(self._decoder, model.adapted_emissions)
            if isinstance(model.adapted_emissions, Gaussians)
            else None
        )
        self._rescorer = PatternRescorer.from_model(model, search_space.graph)
        self._result_builder: ResultBuilder = ResultBuilder(
            search_space, self._decoder, self.thresholds, nbest, keep_features=self._include_features
        )
        self._completer = create_completer(model, search_space.grammar, fallback=self._fallback)

    def recognize(self, source: Source, sample_rate: int | None = None) -> Result:
        """Recognize one utterance: an audio file, or samples with their `sample_rate`."""
        if isinstance(source, str | PathLike):
            return self._recognize_source(Recording(fspath(source), fspath(source)), fspath(source))[0]
        return self._recognize_source(source if isinstance(source, Audio) else as_audio(source, sample_rate))[0]

    def recognize_all(self, recordings: Inputs, jobs: int | None = None) -> Generator[Result | AudioError]:
        """Yields a result or an AudioError for each recording, in order.

        Recordings of one speaker share an fMLLR transform.
        """
        recording_list = to_recordings(recordings)
        with create_executor(jobs) as executor:
            yield from self.recognize_batch(executor, recording_list)

    def recognize_batch(self, executor: Executor, recording_list: list[Recording]) -> Iterator[Result | AudioError]:
        """Like `recognize_all`, on an existing `executor`."""
        by_speaker = defaultdict(list)
        for recording in recording_list if self._fmllr_pass else ():
            by_speaker[recording.speaker].append(recording)
        groups = {speaker: group for speaker, group in by_speaker.items() if speaker and len(group) > 1}
        estimates = track_progress(
            executor.map(self._estimate_speaker_transform, groups.values()), "Fitting speakers", len(groups)
        )
        transforms = dict(zip(groups, estimates, strict=True)) if groups else {}
        yield from track_progress(
            executor.map(self._try_recognize, recording_list, transforms), "Recognizing", len(recording_list)
        )

    def segment_all(
        self, recordings: Inputs, pause: Seconds = DEFAULT_PAUSE, jobs: int | None = None
    ) -> Iterator[list[Result] | AudioError]:
        """Like `recognize_all`, but splits each recording into utterances at its pauses, as a stream does."""
        recording_list = to_recordings(recordings)
        with create_executor(jobs) as executor:
            yield from track_progress(
                executor.map(self._try_recognize_segments, recording_list, pause), "Recognizing", len(recording_list)
            )

    @property
    def engine(self) -> Engine:
        """The components that a stream uses. A stream may switch recognizers between utterances."""
        return Engine(self._decoder, self._result_builder, self._finish_utterance)

    def stream(self, sample_rate: int, pause: Seconds = DEFAULT_PAUSE, offset: Seconds = 0.0) -> Stream:
        """A Stream whose times start at `offset`. An utterance ends after `pause` seconds of silence."""
        return Stream(self.engine, sample_rate, pause, offset)

    def _try_recognize(self, recording: Recording, transforms: dict[str | None, Floats]) -> Result | AudioError:
        start, transform = recording.start, transforms.get(recording.speaker)
        try:
            result, duration = self._recognize_source(recording, recording.path, start or 0.0, transform)
        except AudioError as error:
            return error
        return result if start is None else replace(result, start=start, end=round(start + duration, 3))

    def _try_recognize_segments(self, recording: Recording, pause: Seconds) -> list[Result] | AudioError:
        """Reads `recording` in chunks, so that memory use is independent of its length."""
        start, duration, stream, results = recording.start or 0.0, 0.0, None, []
        try:
            for chunk in recording.read_chunks():
                stream = stream or self.stream(chunk.rate, pause, start)
                results += stream.feed(chunk.samples)
                duration += chunk.duration
        except AudioError as error:
            return error
        results += stream.finish() if stream else []
        return results or [replace(NO_SPEECH, start=start, end=round(start + duration, 3))]

    def _recognize_source(
        self, source: Recording | Audio, name: str = "audio", offset: Seconds = 0.0, transform: Floats | None = None
    ) -> tuple[Result, Seconds]:
        """The result and the duration of `source`."""
        recognize_whole = partial(self._recognize_audio, name=name, offset=offset, transform=transform)
        if self._include_lattice:  # a lattice needs a single search over all frames
            audio = source if isinstance(source, Audio) else source.read()
            return recognize_whole(audio), audio.duration
        return recognize_any_length(source, recognize_whole, partial(self.stream, offset=offset), self.grammar)

    def _recognize_audio(self, audio: Audio, name: str, offset: Seconds, transform: Floats | None) -> Result:
        features, start_frame = trim_to_speech(self.model.front_end.compute_features(audio))
        offset += start_frame / FRAME_RATE
        audio = Audio(audio.samples[start_frame * audio.rate // FRAME_RATE :], audio.rate)
        if self._fmllr_pass and transform is not None:
            return self._build_result(self._fmllr_pass.decode_adapted(features, transform), audio, offset, name)
        return self._finish_utterance(self._run_first_pass(features), audio, offset, name)

    def _run_first_pass(self, features: Features) -> DecodedUtterance | None:
        online_decoder = self._decoder.start_utterance()
        online_decoder.feed(features)
        return online_decoder.finish()

    def _finish_utterance(
        self, decoded: DecodedUtterance | None, audio: Audio, offset: Seconds, name: str = "stream"
    ) -> Result:
        """The result of one utterance, after a second pass with its own fMLLR transform if the model has one."""
        if self._fmllr_pass and decoded:
            features = Features(decoded.frames, decoded.reference_scores.is_speech)
            decoded = self._fmllr_pass.decode_adapted(features, self._fmllr_pass.estimate_transform([decoded]))
        return self._build_result(decoded, audio, offset, name)

    def _build_result(self, decoded: DecodedUtterance | None, audio: Audio, offset: Seconds, name: str) -> Result:
        if audio.rate < self.model.front_end.sample_rate and not self.model.front_end.supports_narrowband:
            _warn_narrowband(audio.rate, self.model.front_end.sample_rate)
        if self._rescorer and decoded:
            decoded = self._rescorer.rescore_lattice(decoded)
        result = self._result_builder.build_result(decoded, audio, offset)
        path = result.hypotheses[0].path if result.hypotheses else None
        if self._include_phones:
            result = replace(
                result, phones=align_phones(self._decoder, decoded, path, offset) if decoded and path else ()
            )
        if self._include_lattice and decoded:
            result = replace(result, lattice=to_slf(decoded.lattice, self._decoder.word_graph.words, name, offset))
        return self._completer.complete_result(result, audio, offset) if self._completer else result

    def _estimate_speaker_transform(self, recordings: list[Recording]) -> Floats:
        def iter_features() -> Iterator[Features]:
            for recording in recordings:
                with suppress(AudioError):  # reported when the recording is recognized
                    audio = read_head(iter_chunks(recording))
                    yield trim_to_speech(self.model.front_end.compute_features(audio))[0]

        assert self._fmllr_pass
        return self._fmllr_pass.estimate_speaker_transform(iter_features())


@cache  # warns once per pair of rates
def _warn_narrowband(rate: int, model_rate: int) -> None:
    log.warning(
        "This audio has %d samples a second, and this model's LPC features need %d, so expect errors. "
        "Train with --set sample_rate=%d.",
        *(rate, model_rate, rate),
    )
