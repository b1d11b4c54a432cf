"""Taylor series of the rates about the horizon or the boundary.

The coefficients are the FFT of the fields on a circle in the complex plane. Unlike values on the
real axis, this gives accurate high-order coefficients, and tests whether the fields are analytic.
"""

from typing import Literal

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac.rates import tabulate_rates
from holofermi.errors import InputError

ExpansionPoint = Literal["horizon", "boundary"]

# A series with this many terms reaches round-off at 3/4 of its radius of convergence.
TERM_COUNT = 128
_CIRCLE = np.exp(1j * np.pi * (np.arange(2 * TERM_COUNT) + 0.5) / TERM_COUNT)
# Candidate radii. The opposite end is a singular point at distance 1, and an inner horizon may be
# at a distance of order T.
_RADII = 0.75 * 0.85 ** np.arange(192).reshape(-1, 16)
# The fields are analytic within a circle if the relative coefficients of negative powers are below
# this.
_ANALYTICITY_TOLERANCE = 3e-15
# Series are summed in batches of this many points, whose terms fit in the CPU cache.
BATCH_SIZE = 256


def _expand_on_circles(
    bulk: Bulk, fermion: Fermion, expansion_point: ExpansionPoint, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    distance = radii[:, None] * _CIRCLE
    x, z = (distance, 1 - distance) if expansion_point == "horizon" else (1 - distance, distance)
    regular = np.asarray(tabulate_rates(bulk, fermion, x, z))
    with np.errstate(all="ignore"):
        if expansion_point == "horizon":
            regular = np.stack([x, x, *[np.sqrt(x)] * 3], axis=1) * regular / z[:, None]
        series = np.fft.fft(regular) / (2 * TERM_COUNT)
        analytic = abs(series[..., TERM_COUNT:]).max(-1) <= _ANALYTICITY_TOLERANCE * abs(
            regular
        ).max(-1)
        return (series[..., :TERM_COUNT] * _CIRCLE[0] ** -np.arange(TERM_COUNT)).real, analytic.all(
            -1
        )


def compute_coefficients(
    bulk: Bulk, fermion: Fermion, expansion_point: ExpansionPoint, radius: float
) -> np.ndarray:
    """Return the Taylor coefficients of the five rates, with the highest power first.

    At the boundary they are in powers of z/radius. At the horizon they are those of x W, √x K and
    √x M, in powers of x/radius. Each radius uses a separate circle, so that the comparison with
    another mesh includes the round-off error of these coefficients.
    """
    return _expand_on_circles(bulk, fermion, expansion_point, np.array([radius]))[0][
        0, :, ::-1
    ].copy()


def find_radius(bulk: Bulk, fermion: Fermion, expansion_point: ExpansionPoint) -> float:
    """Return the largest radius at which the series can be summed; 0 for non-analytic fields."""
    for radii in _RADII:
        try:
            analytic = _expand_on_circles(bulk, fermion, expansion_point, radii)[1]
        except InputError, TypeError, ValueError:
            break
        if analytic.any():
            return radii[analytic.argmax()]
    return 0.0
