"""Network architecture and training configuration."""

from dataclasses import dataclass
from typing import NamedTuple

from malgwi.nn.tdnn import Tdnn
from malgwi.nn.whisper.encoder import STRIDE
from malgwi.training.neural.dataset import PoolSpec

Taps = tuple[int, ...]

CHUNK_FRAMES = 420  # per batch row
BATCHES_PER_POOL = 7  # a pool is held in memory; 20 minutes of audio still mixes many speakers in a batch

# With the input layer, the receptive field is 0.9 s of left context and 0.25 s of right context.
FILTERBANK_BLOCK_TAPS = (
    (-1, 0, 1),
    (-1, 0, 1),
    (-2, 0, 2),
    (-2, -1, 0),
    (-3, 0, 3),
    (-6, -3, 0),
    (-12, -6, 0),
    (-2, -1, 0),
)
ENCODER_BLOCK_TAPS = ((-1, 0, 1), (-2, 0, 2), (-4, 0, 4), (-1, 0, 1))


class NetworkShape(NamedTuple):
    stride: int
    taps: Taps
    blocks: tuple[Taps, ...]
    width: int
    hidden: int

    @classmethod
    def create_default(cls, on_encoder: bool, width: int, hidden: int) -> NetworkShape:
        if on_encoder:
            return cls(STRIDE, (0,), ENCODER_BLOCK_TAPS, width, hidden)
        return cls(3, tuple(range(-2, 5)), FILTERBANK_BLOCK_TAPS, width, hidden)

    @classmethod
    def from_network(cls, network: Tdnn) -> NetworkShape:
        blocks = tuple(tuple(block.taps.tolist()) for block in network.blocks)
        return cls(network.stride, tuple(network.taps.tolist()), blocks, network.width, len(network.blocks[0].bias))


@dataclass(frozen=True)
class TrainingConfig:
    shape: NetworkShape
    pdf_count: int
    background_pdf: int
    pool_specs: list[PoolSpec]  # all pools of all epochs
    batch_size: int  # in chunks
    learning_rate: float
    block_drop_prob: float  # stochastic depth: the probability that an example skips a block
    initial_network: Tdnn | None = None  # pretrained hidden layers to fine-tune
