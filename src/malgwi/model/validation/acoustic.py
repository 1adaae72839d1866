"""Validation of the units, the decision tree and the emission models."""

import numpy as np

from malgwi.acoustic.discrete import DiscreteEmissions, SymbolTables
from malgwi.acoustic.emissions import Emissions
from malgwi.acoustic.gaussians import Gaussians
from malgwi.acoustic.model import BACKGROUND, FILLER_NAMES, AcousticModel, Units
from malgwi.acoustic.semicontinuous import SemiContinuous
from malgwi.acoustic.softmax import Softmax
from malgwi.acoustic.tree import LEAF, POSITION, POSITION_COUNT, DecisionTree
from malgwi.model.validation.checks import MAX_MAGNITUDE, check_array, check_row_splits, require

MAX_UNITS = 32_000  # a graph stores a phone's context in 16 bits
MAX_UNIT_STATES = 1_000
MAX_CODES = 4_096  # per codebook; adaptation is quadratic in it
MIN_VARIANCE = 1e-9
MIN_WEIGHT = 1e-38  # a smaller float32 is subnormal


def check_acoustic(acoustic: AcousticModel, dim: int) -> None:
    units = acoustic.units
    require(units.names[: BACKGROUND + 1] == FILLER_NAMES, "the units")
    require(BACKGROUND + 1 < len(units.index) == len(units.names) <= MAX_UNITS, "the units")
    sizes = check_row_splits(units.first_state, len(units.names), "the states of the units")
    require(sizes[BACKGROUND] == 1 and sizes.max() <= MAX_UNIT_STATES, "the states of the units")
    check_array(acoustic.self_loop_probs, (None,), "the transitions", 1e-3, 1 - 1e-3)
    _check_tree(acoustic.tree, units, len(acoustic.self_loop_probs))
    check_emissions(acoustic.emissions, len(acoustic.self_loop_probs), dim, units)


def _check_tree(tree: DecisionTree, units: Units, pdf_count: int) -> None:
    """Each non-root node must have exactly one parent, with a lower index, and each pdf must be exactly one leaf."""
    check_array(tree.column, (None,), "the tree", LEAF, POSITION)
    node_count, is_internal, filler_state_count = len(tree.column), tree.column != LEAF, units.background_pdf + 1
    check_array(tree.link, (node_count,), "the tree", 0, node_count)
    require(node_count >= units.state_count and tree.members.ndim == 2 and len(tree.members) == node_count, "the tree")
    require(
        tree.members.shape[1] >= max(len(units.names), POSITION_COUNT) or not (is_internal.any() or tree.members.size),
        "the tree",
    )
    children = np.sort(np.concatenate([tree.link[is_internal], tree.link[is_internal] + 1]))
    require(
        np.array_equal(children, range(units.state_count, node_count))
        and (tree.link > np.arange(node_count))[is_internal].all(),
        "the tree",
    )
    require(
        np.array_equal(tree.link[~is_internal], range(pdf_count)) and not is_internal[:filler_state_count].any(),
        "the leaves of the tree",
    )


def check_emissions(emissions: Emissions, pdf_count: int, dim: int, units: Units) -> None:
    match emissions:
        case Gaussians():
            check_gaussians(emissions, pdf_count, dim)
        case SemiContinuous(codebook, weights):
            check_array(weights, (pdf_count, None), "the mixture weights", 1e-12, 1)
            check_gaussians(codebook, weights.shape[1], dim)
            require(len(codebook.weights) == codebook.pdf_count, "the codebook")
        case DiscreteEmissions(quantizer, tables):
            check_array(quantizer.codes, (None, None, None), "the codebook")
            stream_count, symbol_count, stream_dim = quantizer.codes.shape
            require(stream_count * stream_dim == dim and symbol_count <= MAX_CODES, "the codebook")
            check_array(tables.log_probs, (stream_count, symbol_count, pdf_count), "the tables of symbols", max_value=0)
        case SymbolTables(log_probs):  # the frames are symbol ids, and `dim` is the symbol count
            check_array(log_probs, (1, dim, pdf_count), "the tables of symbols", max_value=0)
        case Softmax(weights, bias, log_prior, background):
            check_array(weights, (dim, pdf_count), "the softmax")
            check_array(bias, (pdf_count,), "the softmax")
            check_array(log_prior, (pdf_count,), "the softmax")
            require(background == units.background_pdf, "the softmax")
        case _:
            require(False, "the emissions")


def check_gaussians(gaussians: Gaussians, pdf_count: int, dim: int) -> None:
    component_count = int(check_row_splits(gaussians.row_splits, pdf_count, "the mixtures").sum())
    check_array(gaussians.weights, (component_count,), "the mixture weights", MIN_WEIGHT, 1.001)
    check_array(gaussians.means, (component_count, dim), "the means")
    check_array(gaussians.variances, (component_count, dim), "the variances", MIN_VARIANCE, MAX_MAGNITUDE**2)
