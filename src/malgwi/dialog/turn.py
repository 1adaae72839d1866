"""The dialog's response to one utterance."""

from dataclasses import dataclass
from typing import Any, Literal

from malgwi.recognition.result import Result

TurnState = Literal["done", "ask", "gave_up"]
QuestionKind = Literal["confirm", "choose", "repeat", "speak_up", "spell"]
AbortReason = Literal["not_understood", "cancelled", "no_answer"]


@dataclass(frozen=True)
class Turn:
    """Act on `result` if the state is ``done``; otherwise say `prompt`."""

    state: TurnState
    prompt: str | None = None
    result: Result | None = None  # the accepted result; only when done
    kind: QuestionKind | AbortReason | None = None  # the question type, or the reason for giving up
    options: tuple[str, ...] = ()  # offered candidates, for display
    slot: str | None = None  # set if the question is about one slot

    def to_json(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "prompt": self.prompt,
            "kind": self.kind,
            "options": list(self.options),
            "slot": self.slot,
            "result": self.result and self.result.to_json(),
        }
