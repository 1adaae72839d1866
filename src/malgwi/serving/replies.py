"""Builds and serializes the replies of vosk-server's protocol."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from malgwi.dialog.turn import Turn
from malgwi.graph.word_graph import GARBAGE
from malgwi.recognition.result import Result
from malgwi.serving.phrase_lists import UNKNOWN_TOKEN
from malgwi.serving.vosk_config import VoskConfig

_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')


class Outcome(NamedTuple):
    """An utterance, with its turn if there is a dialog. `result` is None for a question that timed out."""

    result: Result | None
    turn: Turn | None = None


def encode_json(reply: dict[str, Any]) -> str:
    """Serialize `reply`, with Vosk's "[unk]" for each wildcard whose words are unknown."""
    return json.dumps(reply, ensure_ascii=False).replace(GARBAGE, UNKNOWN_TOKEN)


def encode_final_reply(outcomes: Sequence[Outcome], config: VoskConfig) -> str:
    """Merge the `outcomes` of one message into one reply. Vosk's fields contain only actionable text."""
    settled_results = (turn.result if turn else result for result, turn in outcomes)
    commands = [result for result in settled_results if result and result.text]
    reply = _build_vosk_fields(commands, config)
    if turns := [turn for _, turn in outcomes if turn]:
        reply["dialog"] = turns[-1].to_json()
    if utterances := [
        result.to_json() | ({"dialog": turn.to_json()} if turn else {}) for result, turn in outcomes if result
    ]:
        reply["utterances"] = utterances
    return _remove_adjacent_quotes(encode_json(reply)) if commands else encode_json(reply)


def _build_vosk_fields(commands: Sequence[Result], config: VoskConfig) -> dict[str, Any]:
    best: dict[str, Any] = {"text": " ".join(result.text for result in commands)}
    if config.include_words and commands:
        words = [word for result in commands for word in result.words]
        best["result"] = [{"conf": w.confidence, "start": w.start, "end": w.end, "word": w.word} for w in words]
    if not config.max_alternatives:
        return best
    best["confidence"] = min((result.confidence for result in commands), default=0.0)
    competitors = commands[0].alternatives[1 : config.max_alternatives] if len(commands) == 1 else ()
    return {"alternatives": [best, *({"text": other.text, "confidence": other.confidence} for other in competitors)]}


def _remove_adjacent_quotes(json_text: str) -> str:
    """Write empty strings as null, and quotes inside strings as Unicode escapes.

    FreeSWITCH's mod_vosk treats any reply that contains two adjacent quotes as an empty result.
    """
    return _JSON_STRING.sub(
        lambda string: '"' + string[1].replace('\\"', "\\u0022") + '"' if string[1] else "null", json_text
    )
