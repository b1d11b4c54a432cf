"""The in-falling solution as a power series about a simple horizon.

Below the real ω axis the out-going wave is x^N times the in-falling one, N = -Im ω/2πT, so for N
above a few, values on the real z axis cannot separate the two. Taylor coefficients can.
"""

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac import taylor
from holofermi.dirac.rates import DIPOLE, LAPSE, MASS, MOMENTUM, POTENTIAL
from holofermi.dirac.taylor import BATCH_SIZE, TERM_COUNT


def compute_infalling_solution(
    bulk: Bulk, fermion: Fermion, x: complex, omega: np.ndarray, k: np.ndarray
) -> np.ndarray:
    """Return rows α and β at `x`, normalised to α = 1 at the horizon."""
    rates = taylor.compute_coefficients(bulk, fermion, "horizon", abs(x))
    batches = [slice(first, first + BATCH_SIZE) for first in range(0, len(k), BATCH_SIZE)]
    return np.hstack([_sum_series(rates, x, omega[batch], k[batch]) for batch in batches])


def _compute_terms(
    rates: np.ndarray, radius: float, omega: np.ndarray, k: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `count` terms of α and b = β/√x in powers of x/radius, and the last numerator of b.

    The equations are dα/dx = -√x c b, and x db/dx = (2i x W - ½) b - √x c̄ α.
    """
    exponent = 2j * (rates[LAPSE, -1] * omega + rates[POTENTIAL, -1]) - 0.5
    # At a Matsubara frequency S and R have poles but G does not, so perturb the zero denominator.
    denominators = np.arange(count)[:, None] - exponent
    denominators[denominators == 0] = 1e-16
    alpha, b = np.zeros((2, count + 1, len(k)), complex)
    alpha[0] = 1.0
    for n in range(count):
        # The n-th terms of the product of each rate with α, and with b.
        window = rates[:, -n - 1 :]
        a, w = ((window @ terms[: n + 1].view(float)).view(complex) for terms in (alpha, b))
        drive = 2 * (w[LAPSE] * omega + w[POTENTIAL]) + a[MOMENTUM] * k + a[DIPOLE]
        numerator = 1j * drive + a[MASS]
        b[n] = numerator / denominators[n]
        w += rates[:, -1:] * b[n]
        alpha[n + 1] = (w[MASS] - 1j * (w[MOMENTUM] * k + w[DIPOLE])) * (radius / (n + 1))
    return alpha, b, numerator


def _sum_series(rates: np.ndarray, x: complex, omega: np.ndarray, k: np.ndarray) -> np.ndarray:
    alpha, b, _ = _compute_terms(rates, abs(x), omega, k, TERM_COUNT)
    powers = (x / abs(x)) ** np.arange(TERM_COUNT + 1)
    return np.stack([powers @ alpha, np.sqrt(x) * (powers @ b)])


def compute_numerator(
    rates: np.ndarray, radius: float, omega: np.ndarray, k: np.ndarray, order: int
) -> np.ndarray:
    """Return the numerator of the coefficient of x^order in b = β/√x.

    `rates` holds the Taylor coefficients from `taylor.compute_coefficients`.
    """
    return _compute_terms(rates, radius, omega, k, order + 1)[2]
