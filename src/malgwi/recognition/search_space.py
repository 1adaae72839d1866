"""The search space: a grammar, an n-gram, or the model's default."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from malgwi.core.errors import GrammarError, UsageError
from malgwi.core.types import PathName
from malgwi.grammar import Grammar, GrammarSource, load_grammar
from malgwi.graph.word_graph import WordGraph
from malgwi.lm.arpa import is_arpa, parse_arpa, read_lm_text, strip_sentence_markers
from malgwi.lm.ngram import estimate_ngram
from malgwi.lm.ngram_graph import build_ngram_graph
from malgwi.model.model import Model
from malgwi.recognition.skip_words import SkipPhrase, add_skip_loops
from malgwi.text.edit_distance import normalize_words
from malgwi.text.korean.kiwi import is_kiwi_installed
from malgwi.text.normalization import split_words
from malgwi.text.pronouncer import Pronouncer
from malgwi.text.subword import split_morphemes, split_syllables

NGRAM_ORDER = 3
MIN_NGRAM_COUNTS = (1, 1, 2)  # singleton trigrams enlarge the graph and predict little


class SearchSpace(NamedTuple):
    graph: WordGraph
    grammar: Grammar | None  # None for an n-gram, whose results are transcriptions

    @classmethod
    def from_grammar(cls, grammar: Grammar) -> SearchSpace:
        return cls(grammar.graph.remove_empty_sentence().add_pause_states(), grammar)

    @property
    def first_skip_label(self) -> int:
        """The words of `graph` from this index on are skip words."""
        return len((self.grammar.graph if self.grammar else self.graph).words)

    def with_skip_phrases(self, phrases: Sequence[SkipPhrase], pronouncer: Pronouncer | None) -> SearchSpace:
        """An n-gram has none, since a transcription shows every word."""
        if not (self.grammar and pronouncer):
            return self
        return self._replace(graph=add_skip_loops(self.graph, phrases, self.grammar.skip_words, pronouncer))


def build_search_space(model: Model, grammar: GrammarSource | None, lm: PathName | Sequence[str] | None) -> SearchSpace:
    if grammar is not None and lm is not None:
        raise UsageError("Give a grammar or a language model, not both.")
    if lm is not None:
        return SearchSpace(_read_lm(lm, model.pronouncer), None)
    if grammar is None and model.ngram is not None:
        return SearchSpace(model.ngram, None)
    if grammar is None and not model.phrases:
        raise UsageError("This model has no default grammar. Specify --grammar or --lm.")
    if not isinstance(grammar, Grammar):
        grammar = load_grammar(list(model.phrases) if grammar is None else grammar)
    return SearchSpace.from_grammar(grammar)


def match_reference(grammar: Grammar, text: str) -> Sequence[str] | None:
    """The grammar's tokens for the reference `text`, as written or normalized.

    None if the grammar does not accept it.
    """
    normalized_words = normalize_words(text)
    return (
        next(filter(None, map(grammar.tokens, (text, " ".join(normalized_words)))), None) if normalized_words else None
    )


def tokenize_for_lm(texts: Iterable[str], pronouncer: Pronouncer | None) -> list[list[str]]:
    """The n-gram tokens of each text.

    Korean has too many word forms, so it uses morphemes, or syllables without Kiwi.
    """
    if pronouncer is None or pronouncer.language != "ko":
        return [split_words(text) for text in texts]
    return split_morphemes(texts) if is_kiwi_installed() else [split_syllables(text) for text in texts]


def estimate_ngram_graph(sentences: Iterable[Sequence[str]], order: int = NGRAM_ORDER) -> WordGraph:
    return build_ngram_graph(estimate_ngram(sentences, order, MIN_NGRAM_COUNTS))


def _read_lm(lm: PathName | Sequence[str], pronouncer: Pronouncer | None) -> WordGraph:
    if isinstance(lm, Sequence) and not isinstance(lm, str):
        name, lines = "the list of sentences", lm
    elif is_arpa(text := read_lm_text(lm), lm):
        return build_ngram_graph(parse_arpa(text, lm))
    else:
        name, lines = str(lm), text.split("\n")
    if not (
        sentences := [tokens for tokens in tokenize_for_lm(map(strip_sentence_markers, lines), pronouncer) if tokens]
    ):
        raise GrammarError(f"{name}: there are no sentences. Write one on each line.")
    return estimate_ngram_graph(sentences)
