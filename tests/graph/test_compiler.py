import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from search_graphs import list_outgoing_arcs, make_random_word_graph

from malgwi.acoustic.model import BACKGROUND, SILENCE, AcousticModel, Units
from malgwi.acoustic.tree import LEFT, POSITION, RIGHT, STATE, WORD_END, WORD_START, DecisionTree
from malgwi.core.errors import PronunciationError
from malgwi.graph.compiler import compile_graph, compile_untied_graph
from malgwi.graph.decoding_graph import NO_LABEL, NULL, PAUSE
from malgwi.graph.lexicon import compile_lexicon
from malgwi.graph.pronunciation_graph import PauseWeights
from malgwi.graph.word_graph import EPSILON, GARBAGE, WordGraph
from malgwi.text.pronouncer import Pronouncer, Pronunciation
from malgwi.text.tokens import ATTACH_PREFIX

# Homophones, a word that is a prefix of another, a one-phone word, and a word with two pronunciations.
LEXICON = {"to": ["tu", "ta"], "two": ["tu"], "tool": ["tul"], "a": ["a"], "lot": ["lat"]}
ENGLISH = Pronouncer(
    "lexicon",
    {word: [tuple(pronunciation) for pronunciation in pronunciations] for word, pronunciations in LEXICON.items()},
)
KOREAN = Pronouncer("ko")
SILENCE_ONLY, WITH_FILLER = PauseWeights(-1.0), PauseWeights(-1.0, -3.0)


@dataclass
class UniquePdfTree:
    """Gives each context a unique pdf. With `coarse`, only a phone's last state depends on the right context."""

    units: Units
    coarse: bool = False
    is_context_dependent = True

    def get_pdf(self, state, left, right, position):
        if state <= self.units.background_pdf:
            return state
        if self.coarse and state + 1 not in self.units.first_state:
            right = 0
        return ((state * 100 + left) * 100 + right) * 10 + position

    def look_up_pdfs(self, contexts):
        return np.array([self.get_pdf(*row) for row in contexts[:, [STATE, LEFT, RIGHT, POSITION]].tolist()], np.int32)


def make_units(pronouncer, state_count):
    return Units.from_state_counts(dict.fromkeys(pronouncer.phones, state_count), silence_state_count=state_count)


def compile_with_tree(word_graph, pronouncer, pause_weights, units, tree, **options):
    model = AcousticModel(units, tree, None, None)
    return compile_graph(
        word_graph, compile_lexicon(word_graph.words, units, pronouncer), pause_weights, model, **options
    )


def enumerate_pdf_sequences(graph, max_length):
    """Map each (pdfs, labels) pair to the weights of its paths."""
    outgoing_arcs = [list_outgoing_arcs(graph, node) for node in range(len(graph.pdf))]
    path_weights, stack = defaultdict(list), [(0, (), (), 0.0)]
    while stack:
        node, pdfs, labels, weight = stack.pop()
        pdfs += () if graph.pdf[node] == NULL else (graph.pdf.item(node),)
        if len(pdfs) <= max_length:
            if graph.final[node] > -math.inf:
                path_weights[pdfs, labels].append(weight + graph.final.item(node))
            for target, arc_weight, label in outgoing_arcs[node]:
                stack.append((target, pdfs, labels if label == NO_LABEL else (*labels, label), weight + arc_weight))
    return path_weights


def enumerate_utterances(word_graph, pronouncer, pause_weights, max_length):
    """Every sentence, with every pronunciation and pause, as (label, pronunciation or filler) steps and a weight."""
    pronunciations = [
        [BACKGROUND] if word == GARBAGE else pronouncer.pronounce_all([word])[0] for word in word_graph.words
    ]
    arcs = list(
        zip(
            *(array.tolist() for array in (word_graph.source, word_graph.target, word_graph.word, word_graph.weight)),
            strict=True,
        )
    )
    stack = [(0, (), 0.0, True)]
    while stack:
        state, steps, weight, may_pause = stack.pop()
        if (
            sum(
                len(pronunciation.phones) if isinstance(pronunciation, Pronunciation) else 1
                for _, pronunciation in steps
            )
            > max_length
        ):
            continue
        if word_graph.final[state] > -math.inf:
            yield steps, weight + word_graph.final.item(state)
        for unit, cost in zip((SILENCE, BACKGROUND), pause_weights, strict=True):
            if may_pause and cost is not None:
                stack.append((state, (*steps, (PAUSE, unit)), weight + cost, True))
        for source, target, word, cost in arcs:
            if source == state and word == EPSILON:
                stack.append((target, steps, weight + cost, False))
            elif source == state:
                stack += [
                    (target, (*steps, (word, pronunciation)), weight + cost, True)
                    for pronunciation in pronunciations[word]
                ]


def has_valid_junctions(steps, pronouncer):
    pronunciations = [pronunciation if isinstance(pronunciation, Pronunciation) else None for _, pronunciation in steps]
    before_pause, after_pause = pronouncer.get_pause_edges()
    return all(
        pronouncer.get_allowed_junctions()[left.tail, right.head]
        if left and right
        else (not left or before_pause[left.tail]) and (not right or after_pause[right.head])
        for left, right in zip([None, *pronunciations], [*pronunciations, None], strict=True)
    )


def compute_expected_pdfs(steps, pronouncer, tree):
    units, phones = tree.units, []
    for _, pronunciation in steps:
        unit_ids = (
            [units.index[phone] for phone in pronunciation.phones]
            if isinstance(pronunciation, Pronunciation)
            else [pronunciation]
        )
        for index, unit in enumerate(unit_ids):
            position = WORD_START * (index == 0) + WORD_END * (index == len(unit_ids) - 1)
            phones.append((unit, 0 if pronouncer is KOREAN else position))
    context_units = [SILENCE, *(SILENCE if unit == BACKGROUND else unit for unit, _ in phones), SILENCE]
    return tuple(
        tree.get_pdf(state, context_units[index], context_units[index + 2], position)
        for index, (unit, position) in enumerate(phones)
        for state in range(units.first_state[unit], units.first_state[unit + 1])
    )


def compute_best_weights(word_graph, pronouncer, pause_weights, tree, max_length):
    """Return the expected best weights, and the actual ones in the compiled graph."""
    state_count, expected = int(tree.units.first_state[1]), defaultdict(lambda: -math.inf)
    for steps, weight in enumerate_utterances(word_graph, pronouncer, pause_weights, max_length):
        if has_valid_junctions(steps, pronouncer):
            key = compute_expected_pdfs(steps, pronouncer, tree), tuple(label for label, _ in steps)
            expected[key] = max(expected[key], weight)
    actual = enumerate_pdf_sequences(
        compile_with_tree(word_graph, pronouncer, pause_weights, tree.units, tree), state_count * max_length
    )
    assert expected
    return dict(expected), {key: max(weights) for key, weights in actual.items()}


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_graph_accepts_exactly_all_sentences_pronunciations_and_pauses(seed, coarse):
    word_graph = make_random_word_graph(np.random.default_rng(seed), tuple(LEXICON))
    expected, actual = compute_best_weights(
        word_graph, ENGLISH, SILENCE_ONLY, UniquePdfTree(make_units(ENGLISH, 2), coarse), 6
    )
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_fillers_and_garbage_are_silence_as_context(seed):
    word_graph = make_random_word_graph(np.random.default_rng(seed), ("to", GARBAGE, "a", "lot"))
    expected, actual = compute_best_weights(word_graph, ENGLISH, WITH_FILLER, UniquePdfTree(make_units(ENGLISH, 1)), 5)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_korean_junction_constraints_apply_across_back_off(seed):
    word_graph = make_random_word_graph(np.random.default_rng(seed), ("국", "물", f"{ATTACH_PREFIX}이", "안"))
    expected, actual = compute_best_weights(word_graph, KOREAN, SILENCE_ONLY, UniquePdfTree(make_units(KOREAN, 1)), 7)
    assert actual == pytest.approx(expected, abs=1e-4)


def enumerate_surface_forms(tokens, max_length):
    units = make_units(KOREAN, 1)
    word_graph = WordGraph.from_sentence(tokens, range(len(tokens)))
    sequences = enumerate_pdf_sequences(
        compile_with_tree(word_graph, KOREAN, SILENCE_ONLY, units, DecisionTree.create_untied(units.state_count)),
        max_length,
    )
    forms = {" ".join("|" if pdf == SILENCE else units.names[pdf] for pdf in pdfs) for pdfs, _ in sequences}
    return {form for form in forms if form == form.strip("|")}


@pytest.mark.parametrize(
    ("tokens", "joined", "paused"),
    [
        (("거실", f"{ATTACH_PREFIX}에"), "g eo s i r e", "g eo s i lf | e"),
        (("국", f"{ATTACH_PREFIX}만"), "g u ng m a nf", "g u kf | m a nf"),
        (("밥", f"{ATTACH_PREFIX}도"), "b a pf tt o", "b a pf | d o"),
    ],
)
def test_particle_changes_phones_unless_pause_precedes_it(tokens, joined, paused):
    assert enumerate_surface_forms(tokens, len(paused.split())) == {joined, paused}


def test_training_graph_has_one_path_per_pronunciation_sequence():
    units, word_graph = make_units(ENGLISH, 1), WordGraph.from_sentence(tuple(LEXICON), [0, 3, 0, 4])
    graph, contexts = compile_untied_graph(
        word_graph, compile_lexicon(word_graph.words, units, ENGLISH), SILENCE_ONLY, units, is_context_dependent=True
    )
    tree = UniquePdfTree(units)
    tied = graph._replace(pdf=np.append(tree.look_up_pdfs(contexts), NULL)[graph.pdf])
    actual = sorted(pdfs for (pdfs, _), weights in enumerate_pdf_sequences(tied, 10).items() for _ in weights)
    assert actual == sorted(
        compute_expected_pdfs(steps, ENGLISH, tree)
        for steps, _ in enumerate_utterances(word_graph, ENGLISH, SILENCE_ONLY, 10)
    )


@pytest.mark.parametrize("seed", range(3))
def test_keep_phone_ends_preserves_pdf_sequences(seed):
    word_graph = make_random_word_graph(np.random.default_rng(seed), tuple(LEXICON))
    tree = UniquePdfTree(make_units(ENGLISH, 1))
    without_ends, with_ends = (
        enumerate_pdf_sequences(
            compile_with_tree(word_graph, ENGLISH, SILENCE_ONLY, tree.units, tree, keep_phone_ends=keep), 5
        )
        for keep in (False, True)
    )
    assert {key: max(weights) for key, weights in with_ends.items()} == pytest.approx(
        {k: max(v) for k, v in without_ends.items()}
    )


@pytest.mark.parametrize("seed", range(6))
def test_level_increases_along_arcs_between_null_nodes(seed):
    word_graph = make_random_word_graph(np.random.default_rng(seed), tuple(LEXICON), 6)
    tree = UniquePdfTree(make_units(ENGLISH, 1))
    graph = compile_with_tree(word_graph, ENGLISH, SILENCE_ONLY, tree.units, tree)
    source = np.repeat(np.arange(len(graph.pdf)), np.diff(graph.first_arc))
    is_null_arc = (graph.pdf[source] == NULL) & (graph.pdf[graph.target] == NULL)
    assert (graph.level[graph.target] > graph.level[source])[is_null_arc].all()


def test_whole_word_model_reports_unknown_words():
    with pytest.raises(PronunciationError, match="not: maybe, never"):
        compile_lexicon(["YES", "maybe", "never"], Units.from_state_counts({"yes": 3}, silence_state_count=1), None)
