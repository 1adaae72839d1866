"""Phone times for a recognized word sequence."""

from dataclasses import replace

from malgwi.acoustic.model import BACKGROUND
from malgwi.core.types import Seconds
from malgwi.decoder.decoded_utterance import DecodedUtterance
from malgwi.decoder.lattice import LatticePath
from malgwi.features.front_end import Features
from malgwi.graph.word_graph import WordGraph
from malgwi.recognition.online_decoder import Decoder
from malgwi.recognition.result import Phone, frame_to_seconds


def align_phones(decoder: Decoder, decoded: DecodedUtterance, path: LatticePath, offset: Seconds) -> tuple[Phone, ...]:
    """Force-align the words of `path`, in a graph that keeps every phone boundary."""
    word_graph = WordGraph.from_sentence(decoder.word_graph.words, path.words)
    settings = replace(decoder.search.settings, beam=2 * decoder.search.settings.beam, lattice_beam=0.0)
    aligner = Decoder(decoder.model, word_graph, decoder.lexicon, decoder.pauses, settings, keep_phone_ends=True)
    aligned = aligner.decode(Features(decoded.frames, decoded.reference_scores.is_speech), decoded.emissions)
    assert aligned is not None
    names = decoder.model.acoustic.units.names
    spans = aligned.lattice.get_phone_spans(next(aligned.lattice.iterate_nbest()))
    return tuple(
        Phone(names[span.label], frame_to_seconds(span.start, offset), frame_to_seconds(span.end, offset))
        for span in spans
        if span.label > BACKGROUND
    )
