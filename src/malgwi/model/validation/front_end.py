"""Validation of the front end: the dimensions of its stages agree, and its output is bounded."""

import numpy as np

from malgwi.core.types import Floats, Ints
from malgwi.features.bandwidth import BandPrior
from malgwi.features.extractors import FEATURE_EXTRACTORS
from malgwi.features.front_end import WIDEBAND_RATE, FrontEnd
from malgwi.features.spectrum import FRAME_RATE
from malgwi.features.splicing import get_splice_width
from malgwi.model.validation.checks import check_array, require
from malgwi.nn.tdnn import Tdnn

MAX_DIM = 16_384
MAX_TAP = 256  # in frames, or network steps
MAX_FEATURE_MAGNITUDE = 1e10  # that the front end could output


def check_front_end(front_end: FrontEnd) -> int:
    """Propagates the dimension and a bound on the magnitude through the stages. Returns the output dimension."""
    rate, encoder = front_end.sample_rate, front_end.encoder
    require(8_000 <= rate <= 48_000 and rate % FRAME_RATE == 0, "the sample rate")
    require(front_end.prior_frames >= 1 and abs(front_end.floor_db) <= 100, "the normalization")
    if encoder:
        layers = list(encoder.layers)
        require(
            rate == WIDEBAND_RATE and 16 <= encoder.band_count <= 256 and 1 <= encoder.dim <= MAX_DIM, "the encoder"
        )
        require(layers and layers[0] >= 1 and layers == sorted(set(layers)), "the encoder's layers")
    else:
        require(front_end.name in FEATURE_EXTRACTORS, "the name of the features")
    if front_end.band_prior:
        _check_band_prior(front_end.band_prior, len(front_end.extractor.floor))
        require(hasattr(front_end.extractor, "center_frequencies"), "the band prior")
    dim, max_magnitude = (encoder or front_end.extractor).dim, 1e3
    if front_end.network:
        dim = _check_network(front_end.network, dim)
    if front_end.reduction is not None:
        dim, max_magnitude = _check_projection(front_end.reduction, dim, max_magnitude, "the reduction")
    check_array(front_end.prior_mean, (dim,), "the mean of the features", -max_magnitude, max_magnitude)
    if front_end.projection.shape != (0, 0):
        dim, max_magnitude = _check_projection(
            front_end.projection, get_splice_width(dim) * dim, 2 * max_magnitude, "the projection"
        )
    require(dim <= MAX_DIM and max_magnitude <= MAX_FEATURE_MAGNITUDE, "the projection")
    return dim


def _check_projection(matrix: Floats, dim: int, max_magnitude: float, component: str) -> tuple[int, float]:
    check_array(matrix, (dim, None), component)
    return matrix.shape[1], max_magnitude * float(np.abs(matrix).sum(axis=0).max())


def _check_band_prior(prior: BandPrior, band_count: int) -> None:
    """Missing bands are the exp of a regression on the others, so the covariance must be well conditioned."""
    check_array(prior.center_frequencies, (band_count,), "the band prior")
    check_array(prior.mean, (band_count,), "the band prior", -40, 10)
    check_array(prior.covariance, (band_count, band_count), "the band prior", -1e3, 1e3)
    is_symmetric = np.allclose(prior.covariance, prior.covariance.T, atol=1e-3)
    require(is_symmetric and np.linalg.eigvalsh(prior.covariance)[0] > 0.05, "the band prior")


def _check_network(network: Tdnn, dim: int) -> int:
    require(1 <= network.stride <= MAX_TAP, "the network's stride")
    check_array(network.mean, (dim,), "the network's input", -1e3, 1e3)
    input_dim = _check_taps(network.taps) * dim
    # weights are large for a band with no variance
    check_array(network.input_weights, (input_dim, None), "the network's input")
    width: int = network.input_weights.shape[1]
    check_array(network.bias, (width,), "the network's input")
    check_array(network.vad_weights, (width + 1,), "the network's output")
    for block in network.blocks:
        check_array(block.hidden_weights, (_check_taps(block.taps) * width, None), "a block of the network", -1e3, 1e3)
        check_array(block.bias, block.hidden_weights.shape[1:], "a block of the network")
        check_array(block.output_weights, (len(block.bias), width), "a block of the network", -1e3, 1e3)
    return width


def _check_taps(taps: Ints) -> int:
    check_array(taps, (None,), "the network's taps", -MAX_TAP, MAX_TAP)
    require(0 in taps and (np.diff(taps) > 0).all(), "the network's taps")
    return len(taps)
