"""Parses the `config` message of vosk-server's protocol, with malgwi's additional keys."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from malgwi.core.types import Seconds
from malgwi.dialog.stream import DEFAULT_ANSWER_TIMEOUT
from malgwi.recognition.endpointing import check_pause
from malgwi.recognition.recognizer import DEFAULT_NBEST, MAX_NBEST
from malgwi.serving import limits
from malgwi.serving.audio_format import AudioFormat, parse_encoding
from malgwi.serving.limits import ClientError, format_client_value, parse_integer, parse_sample_rate
from malgwi.serving.phrase_lists import parse_phrase_list
from malgwi.serving.recognizer_cache import RecognizerKey

MAX_REPORTED_KEYS = 5  # per warning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DialogConfig:
    always_confirm: tuple[str, ...] = ()
    answer_timeout: Seconds = DEFAULT_ANSWER_TIMEOUT


@dataclass(frozen=True)
class VoskConfig:
    pause: Seconds
    include_partials: bool = False
    audio_format: AudioFormat = AudioFormat()  # noqa: RUF009 (it is immutable)
    phrases: tuple[str, ...] = ()
    whole_phrases: bool = False
    lists_json: str = ""
    dialog: DialogConfig | None = None
    include_words: bool = True
    max_alternatives: int = 0

    @property
    def recognizer_key(self) -> RecognizerKey:
        nbest = max(self.max_alternatives, DEFAULT_NBEST)
        return RecognizerKey(self.phrases, self.whole_phrases, self.lists_json, nbest)

    def merge_update(self, update: Any) -> VoskConfig:
        """Return a copy with a client's `update` applied. Omitted keys keep their values; unknown keys are logged."""
        if not isinstance(update, dict):
            raise ClientError(f"config must be an object, not {format_client_value(update)}.")
        if update.get("model"):
            raise ClientError("A client cannot choose the model. Remove it from config, and start the server with -m.")
        known_keys = [*_FORMAT_KEYS, *_CONFIG_KEYS]
        if unknown_keys := sorted(update.keys() - {"model", *known_keys}):
            key_names = ", ".join(map(format_client_value, unknown_keys[:MAX_REPORTED_KEYS]))
            log.warning("Ignored unknown config keys: %s. Valid keys: %s.", key_names, ", ".join(known_keys))
        audio_format = replace(self.audio_format, **_parse_fields(update, _FORMAT_KEYS))
        config = replace(self, audio_format=audio_format, **_parse_fields(update, _CONFIG_KEYS))
        if config.phrases and config.lists_json:
            raise ClientError("lists fills the server's grammar, which phrase_list replaces. Send only one of them.")
        return config


type _KeyParsers = Mapping[str, tuple[str, Callable[[Any], Any]]]  # config key -> (field name, parser)


def _parse_fields(update: Mapping[str, Any], parsers: _KeyParsers) -> dict[str, Any]:
    return {field: parse(update[key]) for key, (field, parse) in parsers.items() if update.get(key) is not None}


def _parse_max_alternatives(value: Any) -> int:
    return min(parse_integer(value, "max_alternatives", 0, 10**6), MAX_NBEST)


def _parse_pause(value: Any) -> Seconds:
    if type(value) not in (int, float):
        raise ClientError(f"pause must be a number of seconds, not {format_client_value(value)}.")
    check_pause(value)
    return float(value)


def _parse_flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise ClientError(f"{name} must be true or false, not {format_client_value(value)}.")
    return bool(value)


def _parse_lists(value: Any) -> str:
    """Return `value` as canonical JSON. Requires arrays, since the library treats a string as a path."""
    if not isinstance(value, dict) or not all(isinstance(entries, list) for entries in value.values()):
        raise ClientError(f"lists must map each name to an array of entries, not {format_client_value(value)}.")
    try:
        lists_json = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
        lists_json.encode()
    except UnicodeEncodeError, RecursionError:
        raise ClientError("lists is not valid Unicode, or is nested too deeply.") from None
    if sum(map(len, value.values())) > limits.MAX_PHRASES or len(lists_json) > limits.MAX_LIST_CHARACTERS:
        raise ClientError(
            f"lists is too large: the limits are {limits.MAX_PHRASES:,} entries "
            f"and {limits.MAX_LIST_CHARACTERS:,} characters of JSON."
        )
    return lists_json if value else ""


def _parse_dialog(value: Any) -> DialogConfig | None:
    if value is False:
        return None
    # An unknown key is an error here: a misspelled always_confirm would disable the read-back.
    if not isinstance(value, dict) or not value.keys() <= {"always_confirm", "wait"}:
        raise ClientError(
            f'dialog must be false, or an object with "always_confirm" and "wait", not {format_client_value(value)}.'
        )
    intents, timeout = value.get("always_confirm", []), value.get("wait", DEFAULT_ANSWER_TIMEOUT)
    if not isinstance(intents, list) or not all(isinstance(intent, str) and intent.isprintable() for intent in intents):
        raise ClientError(f"always_confirm must be a list of intent names, not {format_client_value(intents)}.")
    if type(timeout) not in (int, float) or not 0 < timeout <= limits.IDLE_TIMEOUT:
        raise ClientError(
            f"wait must be above 0 and at most {limits.IDLE_TIMEOUT:g} seconds, not {format_client_value(timeout)}."
        )
    return DialogConfig(tuple(intents), timeout)


_FORMAT_KEYS: _KeyParsers = {
    "sample_rate": ("rate", parse_sample_rate),
    "encoding": ("encoding", parse_encoding),
    "channels": ("channel_count", partial(parse_integer, name="channels", minimum=1, maximum=limits.MAX_CHANNELS)),
    "channel": ("channel", partial(parse_integer, name="channel", minimum=1, maximum=limits.MAX_CHANNELS)),
}
_CONFIG_KEYS: _KeyParsers = {
    "phrase_list": ("phrases", parse_phrase_list),
    "words": ("include_words", bool),
    "max_alternatives": ("max_alternatives", _parse_max_alternatives),
    "whole_phrases": ("whole_phrases", bool),
    "pause": ("pause", _parse_pause),
    "partials": ("include_partials", partial(_parse_flag, name="partials")),
    "lists": ("lists_json", _parse_lists),
    "dialog": ("dialog", _parse_dialog),
}
