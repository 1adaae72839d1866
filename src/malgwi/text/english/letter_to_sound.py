"""Letter-to-sound conversion for words that are not in the dictionary.

A small network labels each letter with zero, one or two phones, from the surrounding letters and the labels of the
following letters. It decodes right to left, since English suffixes determine the stress and hence the vowels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from malgwi.core.types import Floats, Longs
from malgwi.text.phones import Phones

NETWORK_FILE = Path(__file__).parents[1] / "data" / "letter_to_sound.npz"
LETTERS = " abcdefghijklmnopqrstuvwxyz'"  # the space pads beyond the word boundary
LETTER_CONTEXT = 5  # letters of context on each side
LABEL_HISTORY = 3  # labels of the following letters used as input
BATCH_SIZE = 1024  # letters per batch, so that activations fit in the CPU cache

_LETTER_CODES = bytes.maketrans(LETTERS.encode(), bytes(range(len(LETTERS))))


def encode_words(words: Sequence[str]) -> tuple[Longs, Longs]:
    """Return `words` as one padded array of letter codes, and the end offset of each word."""
    padding = " " * LETTER_CONTEXT
    text = padding + padding.join(words) + padding
    letters = np.frombuffer(text.encode().translate(_LETTER_CODES), np.uint8).astype(np.int64)
    return letters, np.cumsum([len(word) + LETTER_CONTEXT for word in words], dtype=np.int64)


def build_context_ids(letters: Longs, labels: Longs, positions: Longs) -> Longs:
    """Return the embedding indices for each position.

    Shape (position_count, 2 * LETTER_CONTEXT + 1 + LABEL_HISTORY).
    """
    letter_window = letters[positions[:, None] + np.arange(-LETTER_CONTEXT, LETTER_CONTEXT + 1)]
    next_labels = labels[positions[:, None] + np.arange(1, LABEL_HISTORY + 1)]
    return np.hstack([letter_window, next_labels + len(LETTERS)])


@dataclass(frozen=True)
class G2pNetwork:
    label_phones: Sequence[Phones]  # phones of each label; label 0 is a silent letter
    embedding: Floats  # (letter_count + label_count, embedding_dim)
    weights: Sequence[Floats]
    biases: Sequence[Floats]

    def compute_activations(self, context_ids: Longs) -> list[Floats]:
        """Return the input of each layer, followed by the label logits."""
        layers = [self.embedding.take(context_ids, axis=0).reshape(len(context_ids), -1)]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            output = layers[-1] @ weight
            output += bias
            if len(layers) < len(self.weights):
                np.maximum(output, 0, out=output)
            layers.append(output)
        return layers

    def predict_phones(self, words: Sequence[str]) -> list[Phones]:
        """Predict phones for `words`, which consist of LETTERS.

        Empty for a word whose letters are all labeled silent.
        """
        letters, ends = encode_words(words)
        lengths = np.array([len(word) for word in words], np.int64)
        labels = np.zeros_like(letters)
        for step in range(1, lengths.max(initial=0) + 1):
            positions = ends[lengths >= step] - step
            for batch in np.split(positions, range(BATCH_SIZE, len(positions), BATCH_SIZE)):
                labels[batch] = self.compute_activations(build_context_ids(letters, labels, batch))[-1].argmax(axis=1)
        letter_phones = [self.label_phones[label] for label in labels.tolist()]
        return [
            tuple(chain(*letter_phones[end - len(word) : end])) for word, end in zip(words, ends.tolist(), strict=True)
        ]

    def save(self, path: Path) -> None:
        arrays = [self.embedding, *self.weights, *self.biases]
        names = np.array([" ".join(phones) for phones in self.label_phones])
        np.savez(path, names, *(array.astype(np.float16) for array in arrays))


@cache
def load_g2p_network() -> G2pNetwork:
    """Load the network trained by ``scripts/build_english.py``."""
    with np.load(NETWORK_FILE) as file:
        names, *arrays = file.values()
    embedding, *layers = (array.astype(np.float32) for array in arrays)
    depth = len(layers) // 2
    return G2pNetwork([tuple(name.split()) for name in names.tolist()], embedding, layers[:depth], layers[depth:])
