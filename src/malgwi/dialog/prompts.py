"""Prompt templates and answer phrases for each language."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from malgwi.core.errors import UsageError
from malgwi.grammar.jsgf.attachment import PARTICLE_NOTATIONS
from malgwi.graph.word_graph import GARBAGE
from malgwi.text.normalization import split_words
from malgwi.text.particles import select_particle_form

SLOT_LABEL_PREFIX = "slot."  # the prompt "slot.room" is the spoken label of the slot `room`

PROMPTS = {
    "en": {
        "confirm": 'Did you say "{guess}"?',
        "confirm_slot": 'Was that "{guess}"?',
        "confirm_by_repeating": 'I think you said "{guess}". Please say it once more.',
        "choose": 'Did you say "{first}" or "{second}"?',
        "choose_by_order": 'First, "{first}", or second, "{second}"? Say "first" or "second".',
        "repeat": "Sorry, please say that again.",
        "repeat_slot": "Please say just the {slot}.",
        "spell": "Please spell it.",
        "spell_slot": "Please spell the {slot}.",
        "no_speech": "I didn't hear anything. Please say that again.",
        "too_quiet": "Please say that again, a little louder.",
        "too_noisy": "It's noisy here. Please speak up, or come closer to the microphone.",
        "clipped": "That was too loud. Please say it again, a little further from the microphone.",
        "not_understood": "Sorry, I couldn't understand that.",
        "cancelled": "Okay, cancelled.",
        "no_answer": "I heard no answer, so I did nothing.",
    },
    "ko": {
        "confirm": "'{guess}'(이)라고 하셨나요?",
        "confirm_slot": "'{guess}'이/가 맞나요?",
        "confirm_by_repeating": "'{guess}'(으)로 들었어요. 한 번 더 말씀해 주세요.",
        "choose": "'{first}'과/와 '{second}' 중 어느 쪽인가요?",
        "choose_by_order": "첫 번째 '{first}', 두 번째 '{second}' 중 몇 번째인가요?",
        "repeat": "죄송하지만 다시 한번 말씀해 주세요.",
        "repeat_slot": "{slot}만 다시 말씀해 주세요.",
        "spell": "한 글자씩 또박또박 말씀해 주세요.",
        "spell_slot": "{slot}을/를 한 글자씩 또박또박 말씀해 주세요.",
        "no_speech": "아무 말도 들리지 않았어요. 다시 말씀해 주세요.",
        "too_quiet": "조금 더 크게 말씀해 주세요.",
        "too_noisy": "주변이 시끄러워요. 마이크 가까이에서 조금 더 크게 말씀해 주세요.",
        "clipped": "소리가 너무 커요. 마이크에서 조금 떨어져서 말씀해 주세요.",
        "not_understood": "죄송해요, 알아듣지 못했어요.",
        "cancelled": "네, 취소했어요.",
        "no_answer": "대답이 없어서 취소했어요.",
        "slot.account": "계좌",
        "slot.amount": "금액",
        "slot.bank": "은행",
        "slot.city": "도시",
        "slot.device": "기기",
        "slot.item": "품목",
        "slot.name": "이름",
        "slot.quantity": "수량",
        "slot.recipient": "받는 분",
        "slot.room": "방 이름",
    },
}
ANSWERS = {
    "en": {
        "yes": (
            "yes",
            "yeah",
            "yes please",
            "yep",
            "correct",
            "that's correct",
            "that's right",
            "yes that's right",
            "yes correct",
        ),
        "no": (
            "no",
            "nope",
            "no thanks",
            "no way",
            "wrong",
            "that's wrong",
            "incorrect",
            "that's incorrect",
            "not correct",
            "that's not correct",
            "not right",
            "that's not right",
            "that's not it",
            "don't",
        ),
        "first": ("first", "the first", "the first one"),
        "second": ("second", "the second", "the second one"),
        "neither": ("neither", "neither one"),
        "cancel": ("cancel", "never mind"),
        "ending": ("please",),  # may follow a slot value that is spoken alone
    },
    "ko": {
        "yes": ("네", "예", "응", "맞아", "맞아요", "맞습니다", "네 맞아요", "그래"),
        "no": (
            "아니요",
            "아니",
            "아뇨",
            "아니야",
            "아니에요",
            "아닙니다",
            "아닌데요",
            "틀려",
            "틀려요",
            "틀렸어",
            "틀렸어요",
            "틀렸습니다",
            "안 맞아",
            "안 맞아요",
            "안 맞습니다",
            "맞지 않아요",
            "안 돼",
            "안 돼요",
            "안 그래",
        ),
        "first": ("첫 번째", "첫 번째요", "첫 번째 거", "앞에 거"),
        "second": ("두 번째", "두 번째요", "두 번째 거", "뒤에 거"),
        "neither": ("둘 다 아니야", "둘 다 아니에요"),
        "cancel": ("취소", "취소해 줘", "됐어", "됐어요"),
        "ending": ("이요", "요", "으로", "로"),
    },
}

_PARTICLE_PATTERN = "|".join(map(re.escape, sorted(PARTICLE_NOTATIONS, key=len, reverse=True)))
_FIELD_PATTERN = re.compile(rf"\{{(?P<name>\w+)\}}(?P<quote>['\"’”」』]?)(?P<particle>{_PARTICLE_PATTERN})?")
_WORD_BREAK_PATTERN = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")


class PromptSet:
    """The built-in prompts and answers of `language`, with the user's overrides."""

    def __init__(self, language: str, prompts: Mapping[str, str], answers: Mapping[str, Sequence[str]]) -> None:
        if language not in PROMPTS:
            raise UsageError(
                f'A dialog has no prompts for language "{language}". Choose from {", ".join(PROMPTS)}, '
                "and replace its prompts and answers."
            )
        self._prompts = PROMPTS[language] | {name: _validate_prompt(name, text) for name, text in prompts.items()}
        self.answers: dict[str, Sequence[str]] = dict(ANSWERS[language])
        for name, phrases in answers.items():
            if name not in self.answers:
                raise UsageError(f'A dialog has no answer "{name}". It has: {", ".join(self.answers)}.')
            self.answers[name] = [phrases] if isinstance(phrases, str) else phrases

    def render_prompt(self, prompt_key: str, options: Sequence[str] = (), slot: str | None = None) -> str:
        """Fill the fields of the template `prompt_key`, and make each Korean particle agree with its field."""
        display_options = [option.replace(GARBAGE, "…") for option in options]
        fields = dict(zip(("first", "second") if display_options[1:] else ("guess",), display_options, strict=False))
        if slot is not None:
            fields["slot"] = self._prompts.get(SLOT_LABEL_PREFIX + slot) or _WORD_BREAK_PATTERN.sub(" ", slot).lower()

        def fill_field(field: re.Match[str]) -> str:
            text, template_particle = fields[field["name"]], field["particle"]
            last_word = "".join(split_words(text)[-1:])
            particle = template_particle and select_particle_form(last_word, PARTICLE_NOTATIONS[template_particle][0])
            return text + field["quote"] + (particle or "")

        return _FIELD_PATTERN.sub(fill_field, self._prompts[prompt_key])


def _validate_prompt(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise UsageError(f'The prompt "{name}" must be text, not {type(text).__name__}.')
    if not name.startswith(SLOT_LABEL_PREFIX):
        if name not in PROMPTS["en"]:
            raise UsageError(
                f'A dialog has no prompt "{name}". It has: {", ".join(PROMPTS["en"])}, {SLOT_LABEL_PREFIX}NAME.'
            )
        allowed_fields = _find_field_names(PROMPTS["en"][name]) | ({"slot"} if name.endswith("_slot") else set())
        if unknown := _find_field_names(text) - allowed_fields:
            allowed_text = ", ".join(f"{{{field}}}" for field in sorted(allowed_fields)) or "no fields"
            raise UsageError(f'The prompt "{name}" cannot fill {{{min(unknown)}}}. It has {allowed_text}.')
    return unicodedata.normalize("NFC", text)


def _find_field_names(template: str) -> set[str]:
    return {field["name"] for field in _FIELD_PATTERN.finditer(template)}
