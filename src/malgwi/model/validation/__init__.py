"""Validation of a loaded model.

Kernels do no bounds checking, and the decoder cannot handle NaN. So every shape and index is checked here, and every
number has a limit that is far above what training produces, but low enough that no score can overflow.
"""

from malgwi.model.validation.model import check_model

__all__ = ["check_model"]
