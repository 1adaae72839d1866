"""Bandwidth extension of telephone audio for a wideband model: predicts the missing mel bands from the others."""

from dataclasses import dataclass

import numpy as np

from malgwi.core.types import Floats


@dataclass(frozen=True)
class BandPrior:
    """A Gaussian over the log band energies of the training speech."""

    center_frequencies: Floats  # (bands,) Hz
    mean: Floats  # (bands,)
    covariance: Floats  # (bands, bands)

    @classmethod
    def from_energies(cls, center_frequencies: Floats, energies: Floats) -> BandPrior:
        log_energies: Floats = np.log(energies)
        covariance = np.cov(log_energies, rowvar=False, bias=True) + 0.1 * np.eye(len(center_frequencies))
        return cls(center_frequencies, np.asarray(log_energies.mean(axis=0)), covariance.astype(np.float32))


class BandwidthExtender:
    """Replaces the bands missing from audio at `source_rate` with their conditional mean under `prior`, in place."""

    def __init__(self, prior: BandPrior, source_rate: int) -> None:
        self._mean = prior.mean
        self._observed_band_count = observed_count = max(
            1, int(np.searchsorted(prior.center_frequencies, 0.44 * source_rate))
        )
        self._regression = np.linalg.solve(
            prior.covariance[:observed_count, :observed_count], prior.covariance[:observed_count, observed_count:]
        )

    def impute_bands(self, energies: Floats) -> None:
        deviations = np.log(energies[:, : self._observed_band_count]) - self._mean[: self._observed_band_count]
        energies[:, self._observed_band_count :] = np.exp(
            self._mean[self._observed_band_count :] + deviations @ self._regression
        )
