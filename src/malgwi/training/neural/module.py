"""The trainable PyTorch form of the TDNN and its softmax layer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from malgwi.acoustic.softmax import Softmax
from malgwi.core.types import Floats
from malgwi.nn.tdnn import Tdnn, TdnnBlock
from malgwi.training.neural.config import NetworkShape

UNUSED_PDF_BIAS = -1e4  # for a pdf that is never a target


class TdnnModule(nn.Module):
    """Residual TDNN. Its inputs must be mean- and variance-normalized."""

    def __init__(self, shape: NetworkShape, input_dim: int, pdf_count: int) -> None:
        super().__init__()
        self.shape = shape
        self.entry = nn.Linear(len(shape.taps) * input_dim, shape.width)
        self.inner = nn.ModuleList(nn.Linear(len(taps) * shape.width, shape.hidden) for taps in shape.blocks)
        self.outer = nn.ModuleList(nn.Linear(shape.hidden, shape.width, bias=False) for _ in shape.blocks)
        self.output = nn.Linear(shape.width, pdf_count + 1)  # the last output is the VAD logit

    def forward(self, inputs: Tensor, block_scales: Tensor) -> Tensor:
        """Map (batch, frames, dim) to (batch, steps, pdf_count + 1).

        `block_scales` (blocks, batch) scales each block.
        """
        # Encoder output already has one frame per step.
        state = self.entry(
            inputs if self.shape.taps == (0,) else _splice_frames(inputs, self.shape.taps, self.shape.stride)
        )
        for taps, inner, outer, scale in zip(self.shape.blocks, self.inner, self.outer, block_scales, strict=True):
            hidden = functional.relu(inner(_splice_frames(apply_layer_norm(state), taps, 1)), inplace=True)
            state = torch.addcmul(state, outer(hidden), scale[:, None, None].to(state.dtype))
        logits: Tensor = self.output(apply_layer_norm(state))
        return logits

    def export_model(self, mean: Floats, std: Floats, log_prior: Floats, background_pdf: int) -> tuple[Tdnn, Softmax]:
        """Convert to the NumPy inference types, folding `std` into the input layer."""
        arrays = {name: tensor.detach().cpu().numpy().T.copy() for name, tensor in self.state_dict().items()}
        blocks = tuple(
            TdnnBlock(
                np.array(taps, np.int32),
                arrays[f"inner.{block_index}.weight"].astype(np.float16),
                arrays[f"inner.{block_index}.bias"],
                arrays[f"outer.{block_index}.weight"].astype(np.float16),
            )
            for block_index, taps in enumerate(self.shape.blocks)
        )
        taps, weights, bias = np.array(self.shape.taps, np.int32), arrays["output.weight"], arrays["output.bias"]
        entry = arrays["entry.weight"] / np.tile(std, len(taps))[:, None]
        vad_weights = np.append(weights[:, -1], bias[-1])
        bias[background_pdf] = UNUSED_PDF_BIAS
        network = Tdnn(self.shape.stride, taps, mean, entry, arrays["entry.bias"], blocks, vad_weights)
        return network, Softmax(weights[:, :-1].copy(), bias[:-1], log_prior, background_pdf)

    def load_network(self, network: Tdnn, std: Floats) -> None:
        """The inverse of `export_model`, except for the pdf outputs."""
        arrays = {name: tensor.numpy().T for name, tensor in self.state_dict().items()}  # views of the parameters
        arrays["entry.weight"][:] = network.input_weights * np.tile(std, len(network.taps))[:, None]
        arrays["entry.bias"][:] = network.bias
        for block_index, block in enumerate(network.blocks):
            arrays[f"inner.{block_index}.weight"][:], arrays[f"outer.{block_index}.weight"][:] = (
                block.hidden_weights,
                block.output_weights,
            )
            arrays[f"inner.{block_index}.bias"][:] = block.bias
        arrays["output.weight"][:, -1], arrays["output.bias"][-1] = network.vad_weights[:-1], network.vad_weights[-1]


def apply_layer_norm(state: Tensor) -> Tensor:
    return functional.layer_norm(state, state.shape[-1:])


def _splice_frames(frames: Tensor, taps: tuple[int, ...], stride: int) -> Tensor:
    padded = functional.pad(frames, (0, 0, -taps[0], taps[-1]))
    return torch.cat([padded[:, tap - taps[0] : tap - taps[0] + frames.shape[1] : stride] for tap in taps], dim=2)
