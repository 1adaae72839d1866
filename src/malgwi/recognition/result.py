"""Recognition results. `to_json` returns the objects that `--format json` prints."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from malgwi.confidence.decision import Decision, Reason
from malgwi.core.types import Seconds
from malgwi.features.spectrum import FRAME_RATE

if TYPE_CHECKING:
    from malgwi.confidence.features.hypothesis import HypothesisFeatures
    from malgwi.decoder.nbest import Hypothesis

type DoubtKind = Literal["extra", "different", "missing", "unclear"]


@dataclass(frozen=True)
class Word:
    word: str
    start: Seconds
    end: Seconds
    confidence: float
    posterior: float  # in the lattice
    acoustic: float  # log likelihood
    language: float  # log probability under the grammar or n-gram


@dataclass(frozen=True)
class Phone:
    phone: str
    start: Seconds
    end: Seconds


@dataclass(frozen=True)
class Alternative:
    text: str
    confidence: float
    intent: str | None
    slots: dict[str, Any]
    values: dict[str, Any]


@dataclass(frozen=True)
class Doubt:
    """The part of a command that kept it from being accepted."""

    kind: DoubtKind  # the speech has an extra word, a different one, lacks one, or has one that is merely unclear
    word: str | None  # of the best hypothesis; None for an extra word
    competitor: str | None  # what may have been said instead
    start: Seconds
    end: Seconds


@dataclass(frozen=True)
class Result:
    """`text`, `intent`, `slots` and `values` are empty unless they can be acted on; `alternatives` is the n-best."""

    decision: Decision
    confidence: float
    reason: Reason | None
    text: str = ""
    intent: str | None = None
    slots: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    slot_confidences: dict[str, float] = field(default_factory=dict)  # of the first alternative's slots
    phones: tuple[Phone, ...] | None = None  # None unless requested
    lattice: str | None = field(default=None, repr=False)  # HTK SLF, if requested
    # confidence features, if requested
    case: HypothesisFeatures | None = field(default=None, repr=False, compare=False)
    start: Seconds | None = None  # of a segment of a longer recording
    end: Seconds | None = None
    doubt: Doubt | None = None  # of a command that was not accepted
    transcript: str | None = None  # with `fallback`, of an utterance that was not accepted
    hypotheses: tuple[Hypothesis, ...] = field(default=(), repr=False, compare=False)  # behind `alternatives`

    def to_json(self) -> dict[str, Any]:
        times = {} if self.start is None else {"start": self.start, "end": self.end}
        phones = {} if self.phones is None else {"phones": [dict(vars(phone)) for phone in self.phones]}
        return {
            **times,
            "text": self.text,
            **({} if self.transcript is None else {"transcript": self.transcript}),
            "decision": self.decision,
            "confidence": self.confidence,
            "reason": self.reason,
            "doubt": self.doubt and dict(vars(self.doubt)),
            "intent": self.intent,
            "slots": self.slots,
            "values": self.values,
            "slot_confidences": self.slot_confidences,
            "words": [dict(vars(word)) for word in self.words],
            **phones,
            "alternatives": [dict(vars(alternative)) for alternative in self.alternatives],
        }


def frame_to_seconds(frame: int, offset: Seconds) -> Seconds:
    return round(offset + frame / FRAME_RATE, 3)
