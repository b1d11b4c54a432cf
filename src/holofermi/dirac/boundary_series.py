"""The source and the response from power series at the boundary, for a large exponent ν.

At large ν, R is suppressed by z^2ν relative to S and depends on the first 2ν derivatives of the
rates at z = 0. Collocation would lose a few digits for each derivative.
"""

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac import taylor
from holofermi.dirac.propagate import compute_boundary_rotation
from holofermi.dirac.rates import DIPOLE, LAPSE, MASS, MOMENTUM, POTENTIAL

# The series is truncated after this many consecutive negligible terms.
_NEGLIGIBLE_TERM_COUNT = 4
# A term below this size is negligible.
_TERM_TOLERANCE = 1e-19


def match_boundary(
    bulk: Bulk, fermion: Fermion, z: complex, omega: np.ndarray, k: np.ndarray, psi: np.ndarray
) -> np.ndarray:
    """Return rows S and R from the rows `psi` = (y₊, z₋) e^(-i∫W) at `z`.

    The normalisation is that of `propagate.solve_boundary_values`.
    """
    rates = taylor.compute_coefficients(bulk, fermion, "boundary", abs(z))
    throat = bulk.asymptotics.throat
    batches = (
        slice(first, first + taylor.BATCH_SIZE) for first in range(0, len(k), taylor.BATCH_SIZE)
    )
    return np.hstack([_match_batch(rates, throat, z, omega[b], k[b], psi[:, b]) for b in batches])


def _match_batch(
    rates: np.ndarray,
    throat: bool,
    z_match: complex,
    omega: np.ndarray,
    k: np.ndarray,
    psi: np.ndarray,
) -> np.ndarray:
    K0, M0 = rates[MOMENTUM, -1] * k * throat, rates[MASS, -1]
    nu, cos, sin = compute_boundary_rotation(K0, M0, throat, 1.0, np)
    alpha, beta = psi[0] - 1j * psi[1], (psi[0] + 1j * psi[1]) * (cos + 1j * sin)
    powers = (z_match / abs(z_match)) ** np.arange(taylor.TERM_COUNT)
    lapse, potential = rates[[LAPSE, POTENTIAL], -2::-1] @ (powers[1:] / np.arange(1, len(powers)))
    phase = np.exp(1j * (lapse * omega + potential))
    y, z = (alpha + beta) * 0.5 * phase, (alpha - beta) * 0.5j * phase

    # Terms by order, component, solution (z^ν, then z^-ν) and point.
    terms = np.zeros((taylor.TERM_COUNT, 2, 2, len(k)), complex)
    terms[0, 1, 0] = terms[0, 0, 1] = 1.0
    exponent_offsets = np.array([[2, 0], [0, -2]])[..., None] * nu
    for n in range(1, taylor.TERM_COUNT):
        previous_terms = terms[:n].reshape(n, -1).view(float)
        sums = (rates[:, -n - 1 : -1] @ previous_terms).view(complex).reshape(5, 2, 2, -1)
        W, K = sums[LAPSE] * omega + sums[POTENTIAL], sums[MOMENTUM] * k + sums[DIPOLE]
        K, M = K * cos + sums[MASS] * sin, sums[MASS] * cos - K * sin
        terms[n] = np.array([W[1] - K[1] - M[0], M[1] - W[0] - K[0]]) / (n + exponent_offsets)
        if (
            n > _NEGLIGIBLE_TERM_COUNT + 2 * abs(nu).max()
            and abs(terms[n - _NEGLIGIBLE_TERM_COUNT : n]).max() < _TERM_TOLERANCE
        ):
            break
    response_solution, source_solution = np.tensordot(powers[:n], terms[:n], 1)
    source, response = y * source_solution - z * response_solution
    return np.array([source * z_match**nu, -response / z_match**nu])
