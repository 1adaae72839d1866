"""Whisper's tokenizer and special tokens."""

import json
import math
import string
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from malgwi.core.errors import UsageError
from malgwi.nn.whisper.download import make_checkpoint_error

TOKENIZER_NAME, GENERATION_CONFIG_NAME = "tokenizer.json", "generation_config.json"
VOCABULARY_FILES = (TOKENIZER_NAME, GENERATION_CONFIG_NAME)
SPACE_BYTE = "Ġ"  # a space in byte-level BPE


class ScoredWord(NamedTuple):
    text: str
    confidence: float  # the product of its tokens' probabilities


class Vocabulary:
    """Text tokens have the IDs under `end_token`."""

    def __init__(self, directory: Path) -> None:
        from tokenizers import Tokenizer

        path = directory / TOKENIZER_NAME
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
            self._tokenizer.encode_special_tokens = True  # "<|en|>" in a hypothesis is text
            special_tokens = {
                token.content: index for index, token in self._tokenizer.get_added_tokens_decoder().items()
            }
            self.end_token, self.start_token, self._task_token, self._no_timestamps_token = (
                special_tokens[f"<|{name}|>"]
                for name in ("endoftext", "startoftranscript", "transcribe", "notimestamps")
            )
            path = directory / GENERATION_CONFIG_NAME
            config = json.loads(path.read_bytes())
            # symbols of annotations such as "(music)", which are not speech
            suppressed = [token for token in config.get("suppress_tokens") or () if 0 <= token < self.end_token]
            language_tokens = config["lang_to_id"] if config.get("is_multilingual", True) else {}
            self.language_tokens = {name.strip("<|>"): int(token) for name, token in language_tokens.items()}
        except Exception as cause:  # `tokenizers` raises plain Exception
            raise make_checkpoint_error(path, f"is not that of a Whisper model ({cause})") from None
        self.suppressed_tokens = np.array(suppressed, np.int64)
        self.no_speech_token = self._no_timestamps_token - 1  # named <|nospeech|> or <|nocaptions|>

    def check_language(self, language: str) -> None:
        if language not in (languages := sorted(self.language_tokens) or ["en"]):
            raise UsageError(f"This Whisper model has no language {language!r}. Choose from: {', '.join(languages)}.")

    def get_prompt(self, language: str) -> list[int]:
        """The tokens between `start_token` and the text. An English-only model has no language or task token."""
        task_tokens = [self.language_tokens[language], self._task_token] if self.language_tokens else []
        return [*task_tokens, self._no_timestamps_token]

    def encode_text(self, text: str) -> list[int]:
        """The tokens of `text` with the leading space that Whisper writes."""
        normalized = "".join(f" {word}" for word in unicodedata.normalize("NFC", text).split())
        return list(self._tokenizer.encode(normalized.encode(errors="replace").decode(), add_special_tokens=False).ids)

    def decode_tokens(self, tokens: Sequence[int]) -> str:
        """The text of `tokens`, without incomplete UTF-8 sequences."""
        return str(self._tokenizer.decode(list(tokens))).replace("\N{REPLACEMENT CHARACTER}", "")

    def group_words(self, tokens: Sequence[int], log_probs: Sequence[float]) -> list[ScoredWord]:
        """The space-separated words of `tokens`. Punctuation tokens do not count toward a word's confidence."""
        pieces = [self._tokenizer.id_to_token(token) or "" for token in tokens]
        starts = [index for index, piece in enumerate(pieces) if not index or piece.startswith(SPACE_BYTE)]
        words = []
        for start, stop in pairwise([*starts, len(tokens)]):
            log_prob = sum(log_probs[index] for index in range(start, stop) if pieces[index].strip(string.punctuation))
            if text := " ".join(self.decode_tokens(tokens[start:stop]).split()):
                words.append(ScoredWord(text, math.exp(log_prob)))
        return words
