"""A Gaussian resolution and the detector's bins along one axis, as one matrix.

A function sampled on a uniform grid is expanded in cosines. A Gaussian of variance σ² multiplies
the term of wavenumber κ by exp(-σ²κ²/2), so the convolution is exact for any σ, zero included.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct, next_fast_len

from holofermi.io.tables import Floats

LOG_ACCURACY = 8.5  # a grid's discretisation error is exp(-8.5): 2 parts in 10⁴
# A cosine series mirrors the function at each end of the grid. So the grid extends past the pixels
# by the reach of the resolution, and by this many steps, over which the mirror's ringing dies away.
_MARGIN_STEPS = 5

type Indices = NDArray[np.intp]


def sum_slices(values: np.ndarray, starts: Indices, axis: int = 0) -> np.ndarray:
    """Return the sums over the bins that begin at the pixels `starts`."""
    return np.add.reduceat(values, starts, axis=axis)


@dataclass(frozen=True, eq=False)
class Blur:
    """From a function on `grid` to its blurred mean over each bin.

    `centres` are the bins' mean positions. `waves[bin, n]` is the mean of exp(iκ_n x) over a bin's
    pixels, with x measured from the start of the grid.
    """

    grid: Floats
    wavenumbers: Floats
    centres: Floats
    waves: NDArray[np.complex128]

    @classmethod
    def from_pixels(cls, pixels: Floats, step: float, sigma: float, max_shift: float = 0.0) -> Blur:
        """Return a blur with one bin for each pixel, for a resolution of up to `sigma`.

        Zero falls midway between two points of the grid, so that even a Fermi edge sharper than
        `step` is at the right position.
        """
        margin = np.sqrt(2 * LOG_ACCURACY) * sigma + max_shift + _MARGIN_STEPS * step
        start = step * np.floor((pixels[0] - margin) / step)
        count = next_fast_len(int(np.ceil((pixels[-1] + margin - start) / step)), real=True)
        wavenumbers = np.pi * np.arange(count) / (count * step)
        waves = np.exp(1j * np.outer(pixels - start, wavenumbers))
        return cls(start + step * (np.arange(count) + 0.5), wavenumbers, pixels, waves)

    def bin_pixels(self, starts: Indices) -> Blur:
        sizes = np.diff(starts, append=self.centres.size)
        return replace(
            self,
            centres=sum_slices(self.centres, starts) / sizes,
            waves=sum_slices(self.waves, starts) / sizes[:, None],
        )

    def _compute_transfer(
        self, variance: float, shift: Floats | float, order: int, tail: float = 0.0
    ) -> NDArray[np.complex128]:
        kappa = self.wavenumbers
        damping = (
            (-1j * kappa) ** order * np.exp(-kappa * (variance * kappa / 2 + tail)) / kappa.size
        )
        if not np.any(shift):
            return damping + np.zeros((*np.shape(shift), 1))
        # The wavenumbers are evenly spaced, so two short tables of phases give all by products.
        count = math.isqrt(kappa.size) + 1
        coarse, fine = (
            np.exp(-1j * np.multiply.outer(shift, part)) for part in (kappa[::count], kappa[:count])
        )
        phases = (coarse[..., None] * fine[..., None, :]).reshape(*np.shape(shift), -1)
        return damping * phases[..., : kappa.size]

    def build_matrix(
        self, variance: float, shift: float = 0.0, order: int = 0, tail: float = 0.0
    ) -> Floats:
        """Return the matrix (bins, grid) for the function moved by `shift`.

        `tail` is the half width of a Lorentzian with which the Gaussian is convolved.
        With an `order`, this is the derivative of that order by the shift. By the heat equation,
        the derivative by the variance is half of the second.
        """
        transfer = self._compute_transfer(variance, shift, order, tail)
        return dct((self.waves * transfer).real, type=3, axis=1)

    def build_matrices(self, variance: float, shifts: Floats) -> Floats:
        """Return `build_matrix` for each of the `shifts`, in single precision."""
        transfers = self._compute_transfer(variance, shifts, 0).astype(np.complex64)
        return dct((self.waves.astype(np.complex64) * transfers[:, None]).real, type=3)

    def apply(
        self, functions: Floats, variance: float, shifts: Floats, max_order: int = 0
    ) -> list[Floats]:
        """Return `build_matrix` times each column of `functions`, which has a shift of its own.

        The list has one entry for each order of the derivative, from 0 to `max_order`.
        """
        series = dct(functions, axis=0)
        series[0] /= 2
        terms = np.conj(self._compute_transfer(variance, shifts, 0) * series.T, order="C")
        results = []
        for order in range(max_order + 1):
            if order:
                terms *= 1j * self.wavenumbers
            # Viewed as floats, real and imaginary parts alternate: this is Re(waves @ termsᴴ).
            results.append(self.waves.view(float) @ terms.view(float).T)
        return results
