"""Prior probabilities of templates.

Probability is divided among intents, then among an intent's blocks, then among a block's sentences. So an intent with
a hundred templates takes nothing from one with two.
"""

from collections.abc import Sequence

from malgwi.grammar.templates.template_set import Block

# Relative to 1 for the other built-in intents. These are design choices, not estimates from usage data.
FREQUENT_INTENT_WEIGHT = 4.0  # also of each intent with custom sentences
FREQUENT_INTENTS = frozenset(
    {"HassTurnOn", "HassTurnOff", "HassLightSet", "HassGetState", "HassStartTimer", "HassGetCurrentTime"}
)


def get_intent_weight(blocks: Sequence[Block]) -> float:
    """The unnormalized prior of the intent that has `blocks`."""
    is_frequent = blocks[0].intent in FREQUENT_INTENTS or any(block.is_custom for block in blocks)
    return FREQUENT_INTENT_WEIGHT if is_frequent else 1.0


def get_block_weight(block: Block) -> float:
    """The unnormalized prior of `block` within its intent. Users write custom sentences in order to say them."""
    return FREQUENT_INTENT_WEIGHT if block.is_custom else 1.0
