"""Greedy search with a speculative draft, beam search, and teacher-forced scoring for one encoded window."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from malgwi.core.errors import UsageError
from malgwi.core.types import Floats
from malgwi.nn.layers import compute_log_softmax
from malgwi.nn.whisper.decoder import Memory, TextDecoder
from malgwi.nn.whisper.vocabulary import Vocabulary

DETECTED_LANGUAGES = ("en", "ko")  # on a short utterance, detection among all of Whisper's languages is unreliable
MAX_PROMPT_TOKENS = 4
MAX_DRAFT_TOKENS = 5  # verified in one step; with the last token, they fill one tile of the matrix product
MIN_LOOP_TOKENS, MIN_LOOP_REPEATS = 32, 4  # a repetition that reaches both is a loop; "zero zero zero zero" is not
SCORE_BATCH_SIZE, LOGIT_BATCH_ROWS = 32, 48  # these bound the memory of scoring


class TokenSequence(NamedTuple):
    tokens: tuple[int, ...] = ()  # without the prompt and the end token
    log_probs: tuple[float, ...] = ()  # of each token
    end_log_prob: float | None = None  # None if the search was stopped

    @property
    def total_log_prob(self) -> float:
        return sum(self.log_probs) + (self.end_log_prob or 0.0)

    @property
    def mean_log_prob(self) -> float:
        return self.total_log_prob / (len(self.tokens) + 1)

    def append_token(self, token: int, log_prob: float) -> TokenSequence:
        return TokenSequence((*self.tokens, token), (*self.log_probs, log_prob))


class WindowSearch:
    """Runs the prompt on creation. With `language` None, it detects one of DETECTED_LANGUAGES."""

    def __init__(self, decoder: TextDecoder, vocabulary: Vocabulary, memory: Memory, language: str | None) -> None:
        self._decoder, self._vocabulary = decoder, vocabulary
        state = decoder.create_state(memory, MAX_PROMPT_TOKENS)
        language = language or (None if vocabulary.language_tokens else "en")
        prompt = [vocabulary.start_token, *(vocabulary.get_prompt(language) if language else ())]
        hidden = decoder.append_tokens(state, np.array([prompt]))[0]
        logits = decoder.compute_logits(hidden[[0, -1]])
        self.no_speech_prob = float(np.exp(compute_log_softmax(logits[:1])[0, vocabulary.no_speech_token]))
        if not language:
            language = max(DETECTED_LANGUAGES, key=lambda name: logits[0, vocabulary.language_tokens[name]])
            hidden = decoder.append_tokens(state, np.array([vocabulary.get_prompt(language)]))[0]
            logits = decoder.compute_logits(hidden[-1:])
        self.language, self._prompt_state, self._first_logits = language, state, logits[-1:]
        self._max_text_length = decoder.max_length - state.length

    def search_greedy(self, max_tokens: int, prefix: Sequence[int] = (), draft: Sequence[int] = ()) -> TokenSequence:
        """The greedy continuation of the forced tokens `prefix`, which the result excludes.

        `draft` is a guess at the tokens. Where it is right, one step yields several; it never changes the result.
        """
        prefix = prefix[: self._max_text_length - 1]
        max_tokens = min(max_tokens, self._max_text_length - len(prefix))
        state, logits = self._prompt_state.select_sequences([0], len(prefix) + max_tokens), self._first_logits
        if prefix:
            logits = self._decoder.compute_logits(self._decoder.append_tokens(state, np.array([prefix]))[0, -1:])
        sequence, proposal = TokenSequence(), list[int]()
        while True:
            for row_index, log_probs in enumerate(self._compute_text_log_probs(logits)):
                token = int(log_probs.argmax())
                if token == self._vocabulary.end_token:
                    return sequence._replace(end_log_prob=float(log_probs[token]))
                sequence = sequence.append_token(token, float(log_probs[token]))
                if stopped := _stop_sequence(sequence, max_tokens):
                    return stopped
                if proposal[row_index : row_index + 1] != [token]:
                    state.length -= len(proposal) - row_index
                    break
            proposal = _propose_tokens(sequence.tokens, draft)[: max_tokens - len(sequence.tokens)]
            logits = self._decoder.compute_logits(self._decoder.append_tokens(state, np.array([[token, *proposal]]))[0])

    def search_beam(self, max_tokens: int, beam_size: int) -> TokenSequence:
        """The sequence with the best mean log probability, of the first `beam_size` that end."""
        max_tokens = min(max_tokens, self._max_text_length)
        state, logits = self._prompt_state, self._first_logits
        beam, finished = [TokenSequence()], list[TokenSequence]()
        while True:
            log_probs = self._compute_text_log_probs(logits)
            totals = (log_probs + np.array([[sequence.total_log_prob] for sequence in beam], np.float32)).ravel()
            candidates = np.argpartition(totals, -2 * beam_size)[-2 * beam_size :]
            parents, extensions = list[int](), list[TokenSequence]()
            for candidate in candidates[np.argsort(-totals[candidates])].tolist():
                parent, token = divmod(candidate, log_probs.shape[1])
                extended = beam[parent].append_token(token, float(log_probs[parent, token]))
                if token == self._vocabulary.end_token:
                    finished.append(beam[parent]._replace(end_log_prob=extended.log_probs[-1]))
                elif stopped := _stop_sequence(extended, max_tokens):
                    finished.append(stopped)
                else:
                    parents.append(parent)
                    extensions.append(extended)
                if len(extensions) == beam_size:
                    break
            if len(finished) >= beam_size or not extensions:
                return max(finished, key=lambda sequence: (sequence.end_log_prob is not None, sequence.mean_log_prob))
            state, beam = state.select_sequences(parents, 1), extensions
            last_tokens = np.array([sequence.tokens[-1:] for sequence in beam])
            logits = self._decoder.compute_logits(self._decoder.append_tokens(state, last_tokens)[:, 0])

    def score_sequences(self, sequences: Sequence[Sequence[int]]) -> list[float]:
        """The log probability of each token sequence and the end token, over the whole vocabulary."""
        if (max_length := max(map(len, sequences), default=0)) > self._max_text_length:
            raise UsageError(f"A hypothesis has {max_length} tokens, and Whisper's limit is {self._max_text_length}.")
        return [
            score for batch in batched(sequences, SCORE_BATCH_SIZE, strict=False) for score in self._score_batch(batch)
        ]

    def _score_batch(self, sequences: Sequence[Sequence[int]]) -> list[float]:
        lengths = np.array([len(sequence) for sequence in sequences])
        input_length = max(1, int(lengths.max()))
        tokens = np.full((len(sequences), input_length + 1), self._vocabulary.end_token)
        for row, sequence in zip(tokens, sequences, strict=True):
            row[: len(sequence)] = sequence
        state = self._prompt_state.select_sequences([0] * len(sequences), input_length)
        hidden = self._decoder.append_tokens(state, tokens[:, :-1])
        scores = compute_log_softmax(self._first_logits)[0, tokens[:, 0]].astype(np.float64)
        cells = np.argwhere(np.arange(input_length) < lengths[:, None])
        for start in range(0, len(cells), LOGIT_BATCH_ROWS):
            indices, positions = cells[start : start + LOGIT_BATCH_ROWS].T
            log_probs = compute_log_softmax(self._decoder.compute_logits(hidden[indices, positions]))
            np.add.at(scores, indices, log_probs[np.arange(len(indices)), tokens[indices, positions + 1]])
        return [float(score) for score in scores]

    def _compute_text_log_probs(self, logits: Floats) -> Floats:
        """Log probabilities over the end token and the text tokens that are not suppressed."""
        text_logits = logits[:, : self._vocabulary.end_token + 1].copy()
        text_logits[:, self._vocabulary.suppressed_tokens] = -np.inf
        return compute_log_softmax(text_logits)


def _propose_tokens(tokens: Sequence[int], draft: Sequence[int]) -> list[int]:
    """The tokens that follow the last of `tokens` in `draft`, at its occurrence nearest to the current position."""
    positions = [position for position, token in enumerate(draft, 1) if token == tokens[-1]]
    start = min(positions, key=lambda position: abs(position - len(tokens)), default=len(draft))
    return list(draft[start : start + MAX_DRAFT_TOKENS])


def _stop_sequence(sequence: TokenSequence, max_tokens: int) -> TokenSequence | None:
    """The final form of `sequence` if it loops or has `max_tokens`, else None."""
    if (length := find_loop_end(sequence.tokens)) is not None:
        return TokenSequence(sequence.tokens[:length], sequence.log_probs[:length])
    return sequence if len(sequence.tokens) >= max_tokens else None


def find_loop_end(tokens: Sequence[int]) -> int | None:
    """If `tokens` ends in a repetition loop, the token count up to the end of the loop's first period."""
    for period in range(1, len(tokens) // MIN_LOOP_REPEATS + 1):
        start = len(tokens) - max(MIN_LOOP_TOKENS, MIN_LOOP_REPEATS * period)
        if start >= 0 and tokens[start:-period] == tokens[start + period :]:
            return start + period
    return None
