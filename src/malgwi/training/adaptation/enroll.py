"""`enroll`: learn keyword pronunciations from a few recordings of each keyword.

A phone loop decodes candidate pronunciations. A candidate is kept if it raises the keyword's logit on the other
recordings.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from malgwi.acoustic.model import BACKGROUND
from malgwi.acoustic.tree import POSITION_COUNT, WORD_END, WORD_START
from malgwi.core.errors import AudioError, DataError, MalgwiError, UsageError, UtteranceError
from malgwi.core.progress import track_progress
from malgwi.core.types import Doubles, PathName
from malgwi.corpus.loader import Data, load_recordings, require_transcripts
from malgwi.corpus.recording import Recording
from malgwi.features.front_end import Features
from malgwi.features.spectrum import FRAME_RATE
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.word_graph import WordGraph
from malgwi.kws.calibration import load_calibration
from malgwi.kws.candidates import CandidateFinder, KeywordSearch
from malgwi.kws.keyword_graph import MAX_KEYWORD_PHONES, compile_keywords, normalize_keyword
from malgwi.model.model import Model, ensure_model
from malgwi.recognition.online_decoder import SENTENCE_PAUSES, Decoder
from malgwi.recognition.stream import trim_to_speech
from malgwi.text.phones import Phones
from malgwi.text.pronouncer import Pronouncer

MAX_SPEECH_SECONDS = 6  # per recording
PHONE_WEIGHT = -1.5  # in graph weight units; a smaller penalty would overfit one recording
CANDIDATES_PER_RECORDING, MAX_CANDIDATES = 20, 400  # the second bounds the total over all recordings
MAX_LEARNED_PRONUNCIATIONS = 4  # per keyword
MIN_LOGIT, MAX_LOGIT = -10.0, 6.0  # logits are clipped to this range
MIN_LOGIT_GAIN = 0.2  # mean per recording; every added pronunciation causes some false alarms

log = logging.getLogger(__name__)


def enroll(model: Model | PathName, data: Data, *, lexicon: PathName | None = None) -> Model:
    """Return a model whose lexicon adds the pronunciations learned from `data` to the existing ones.

    The text may be in any language. Unusable recordings are logged and listed in `Model.skipped`.
    """
    model = ensure_model(model)
    if (pronouncer := model.get_pronouncer(lexicon)) is None:
        raise UsageError(
            "A whole-word model has no phones, so it cannot learn a pronunciation. Train it on the keyword."
        )
    recordings_by_keyword = defaultdict(list)
    for recording in require_transcripts(load_recordings(data), "enrolling"):
        if keyword := normalize_keyword(recording.text or ""):
            recordings_by_keyword[keyword].append(recording)
    if not recordings_by_keyword:
        raise DataError("There are only recordings to reject. Enrolling needs some with a text.")

    phone_loop, skipped, entries = _PhoneLoop(model, pronouncer), list[MalgwiError](), {}
    for keyword, recordings in track_progress(recordings_by_keyword.items(), "Enrolling", len(recordings_by_keyword)):
        samples = []
        for recording in recordings:
            try:
                samples.append(_decode_sample(recording, model, phone_loop))
            except (AudioError, UtteranceError) as error:
                log.warning("%s", error)
                skipped.append(error)
        if not samples:
            raise DataError(f"No recording of {keyword!r} can be used, so it cannot be enrolled.")
        if learned := _select_pronunciations(keyword, samples, model, pronouncer):
            entries[keyword] = list(dict.fromkeys([*_get_existing_pronunciations(keyword, pronouncer), *learned]))
        log.info("%s: %s", keyword, " | ".join(map(" ".join, learned)) or "the existing pronunciation is sufficient")
    return replace(model, pronouncer=pronouncer.with_entries(entries), skipped=tuple(skipped))


class _PhoneLoop:
    """Decodes any sequence of two or more phones. Each phone is three graph words: initial, medial and final."""

    def __init__(self, model: Model, pronouncer: Pronouncer) -> None:
        self._phones = phones = model.acoustic.units.names[BACKGROUND + 1 :]
        transitions = ((0, 1), (1, 1), (1, 2))
        arcs = [(*transitions[word // len(phones)], word, PHONE_WEIGHT) for word in range(3 * len(phones))]
        word_graph = WordGraph.from_arcs(3 * phones, arcs, [-np.inf, -np.inf, 0.0])
        lexicon = compile_lexicon(
            word_graph.words, model.acoustic.units, Pronouncer("lexicon", {phone: [(phone,)] for phone in phones})
        )
        positional_phones = lexicon.phones // POSITION_COUNT * POSITION_COUNT
        if pronouncer.language != "ko":
            positional_phones[: len(word_graph.words)] += np.repeat([WORD_START, 0, WORD_END], len(phones)).astype(
                np.int32
            )
        settings = replace(model.search, word_penalty=0.0)
        self._decoder = Decoder(
            model, word_graph, replace(lexicon, phones=positional_phones), SENTENCE_PAUSES, settings
        )

    def decode_candidates(self, features: Features) -> list[Phones]:
        if (decoded := self._decoder.decode(features, self._decoder.model.acoustic.emissions)) is None:
            return []
        paths = [
            path.words
            for path in islice(decoded.lattice.iterate_nbest(), CANDIDATES_PER_RECORDING)
            if len(path.words) <= MAX_KEYWORD_PHONES
        ]
        return [tuple(self._phones[word % len(self._phones)] for word in path) for path in paths]


_EnrollmentSample = tuple[Features, list[Phones]]


def _decode_sample(recording: Recording, model: Model, phone_loop: _PhoneLoop) -> _EnrollmentSample:
    features = trim_to_speech(model.front_end.compute_features(recording.read()))[0]
    if features.is_speech.sum() > MAX_SPEECH_SECONDS * FRAME_RATE:
        raise UtteranceError(
            f"{recording.name}: there are over {MAX_SPEECH_SECONDS} s of speech. Record the keyword alone."
        )
    if not (candidates := phone_loop.decode_candidates(features)):
        raise UtteranceError(f"{recording.name}: no speech was found.")
    return features, candidates


def _get_existing_pronunciations(keyword: str, pronouncer: Pronouncer) -> list[Phones]:
    """Return the pronunciations that a new lexicon entry for `keyword` must retain.

    A phrase is also pronounced word by word, whatever its entry, so only its explicit entry is retained.
    """
    if " " in keyword:
        return pronouncer.lexicon.get(keyword, [])
    pronunciations = pronouncer.try_pronounce_all([keyword])[0]
    return [
        pronunciation.phones
        for pronunciation in pronunciations
        if (pronunciation.head, pronunciation.tail) == (pronunciations[0].head, pronunciations[0].tail)
    ]


def _select_pronunciations(
    keyword: str, samples: Sequence[_EnrollmentSample], model: Model, pronouncer: Pronouncer
) -> list[Phones]:
    """Greedily select the candidates with the largest mean logit gain over `samples`."""
    candidates_per_sample = max(1, MAX_CANDIDATES // len(samples))
    candidates = list(
        dict.fromkeys(
            phones for _, sample_candidates in samples for phones in sample_candidates[:candidates_per_sample]
        )
    )
    entries = {f"proposal{index}": [phones] for index, phones in enumerate(candidates)}
    logits = _compute_keyword_logits(list(entries), samples, model, pronouncer.with_entries(entries))
    has_pronunciation = keyword in pronouncer.lexicon or all(pronouncer.try_pronounce_all(keyword.split()))
    best_logits = (
        _compute_keyword_logits([keyword], samples, model, pronouncer)[0]
        if has_pronunciation
        else np.full(len(samples), MIN_LOGIT)
    )

    # A candidate always matches its source sample, so that sample is masked out unless it is the only one.
    is_candidate_of = np.array(
        [[phones in sample_candidates for _, sample_candidates in samples] for phones in candidates]
    )
    vote_mask = np.ones_like(is_candidate_of)
    vote_mask[np.arange(len(candidates)), is_candidate_of.argmax(axis=1)] = len(samples) == 1
    learned: list[Phones] = []
    while len(learned) < MAX_LEARNED_PRONUNCIATIONS:
        gains = (np.maximum(logits - best_logits, 0) * vote_mask).sum(axis=1) / vote_mask.sum(axis=1)
        best_index = int((gains + 1e-3 * logits.mean(axis=1)).argmax())
        if gains[best_index] < MIN_LOGIT_GAIN and (learned or has_pronunciation):
            break
        learned.append(candidates[best_index])
        best_logits = np.maximum(best_logits, logits[best_index])
    return learned


def _compute_keyword_logits(
    keywords: Sequence[str], samples: Sequence[_EnrollmentSample], model: Model, pronouncer: Pronouncer
) -> Doubles:
    """Return the logit of each keyword's best detection in each sample. Shape (keyword_count, sample_count)."""
    graph = compile_keywords(keywords, model.acoustic, pronouncer)
    search = KeywordSearch(graph, model.acoustic, load_calibration(model), MIN_LOGIT)
    logits = np.full((len(keywords), len(samples)), MIN_LOGIT)
    for sample_index, (features, _) in enumerate(samples):
        for candidates in CandidateFinder(search).feed(features, is_last=True):
            for candidate in candidates:
                keyword_index = graph.hmms.keyword[candidate.hmm_index]
                logits[keyword_index, sample_index] = max(
                    logits[keyword_index, sample_index], min(candidate.logit, MAX_LOGIT)
                )
    return logits
