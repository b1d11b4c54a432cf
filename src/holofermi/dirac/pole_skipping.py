"""Pole-skipping points, where lines of poles and zeros of G intersect, and G is not unique.

At the Matsubara frequency ω = -2πiT (n + 1/2), the n-th term of the in-falling series at the
horizon has a zero denominator. Where its numerator vanishes too, the term is free. That numerator
is a polynomial of degree 2n + 1 in k, and depends only on the fields near the horizon.
"""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.units import Unit, Units
from holofermi.dirac import horizon_series, taylor
from holofermi.dirac.green import prepare_probe
from holofermi.dirac.rates import MOMENTUM
from holofermi.dirac.request import (
    DEFAULT_TOLERANCE,
    Component,
    Quantisation,
    check_orders,
    check_tolerance,
)
from holofermi.dirac.single_pole import compute_matsubara_frequency
from holofermi.dirac.thermal import ThermalProbe
from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, InputError
from holofermi.precision import with_double_precision

if TYPE_CHECKING:
    import xarray as xr

# The result is checked with a second Taylor series, from a circle with this relative radius.
_CHECK_RADIUS_RATIO = 0.8


def _find_momenta(rates: np.ndarray, radius: float, omega: complex, order: int) -> np.ndarray:
    """Find the numerator's roots in k, from its values on a circle of about their modulus."""
    k_radius = (order + 1) / abs(rates[MOMENTUM, -1])
    roots = np.zeros(1)
    for _ in range(2):
        k = k_radius * np.exp(2j * np.pi * np.arange(2 * order + 2) / (2 * order + 2))
        numerator = horizon_series.compute_numerator(
            rates, radius, np.full(len(k), omega), k, order
        )
        roots = k_radius * np.polynomial.polynomial.polyroots(np.fft.fft(numerator))
        k_radius = float(abs(roots).mean()) or k_radius
    return roots


@with_double_precision
@as_entry_point
def pole_skipping_points(
    bulk: Bulk,
    fermion: Fermion,
    orders: int = 3,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> xr.Dataset:
    """Find the points (ω, k) at which a pole and a zero of G coincide.

    There are 2n + 1 of them at each Matsubara frequency ω = -2πiT (n + 1/2), n = 0, 1, ...

    Args:
        bulk: A background at T > 0, whose fields are analytic and accept a complex z.
        fermion: The probe fermion.
        orders: The number of Matsubara frequencies, from 1 to 12.
        tolerance: Accuracy of k, relative to the largest of |k| and |ω| at its order.
        component: "22", "11" or "trace", as in `green`.
        quantisation: "standard" or "alternative". The points are the same for both.
        units: The unit of the results: "horizon", "mu" or "T".

    Returns:
        A dataset with the complex `omega` and `k`, and the `order` n, along the dimension `point`.

    Raises:
        AccuracyError: The points of some order do not converge to `tolerance`.

    Example:
        >>> hf.pole_skipping_points(hf.BTZ(), hf.Fermion(mass=0.3), orders=1).k.values.round(9)
        array([0.+0.3j])
    """
    import xarray as xr

    check_orders(orders)
    check_tolerance(tolerance)
    probe, signs = prepare_probe(bulk, fermion, component, quantisation)
    if not isinstance(probe, ThermalProbe):
        raise InputError("Pole skipping needs a thermal horizon, and this background has T = 0.")
    if not probe.series_radius:
        raise InputError("Pole skipping needs fields that are analytic and accept a complex z.")
    unit, rows = Unit.from_background(probe.bulk, units), []
    radii = probe.series_radius, _CHECK_RADIUS_RATIO * probe.series_radius
    series = [
        taylor.compute_coefficients(probe.bulk, probe.fermion, "horizon", radius)
        for radius in radii
    ]
    for order in range(orders):
        omega = complex(compute_matsubara_frequency(probe, order))
        k, k_check = (
            _find_momenta(*pair, omega, order) for pair in zip(series, radii, strict=True)
        )
        accuracy = tolerance * max(abs(k).max(), abs(omega))
        if not abs(k[:, None] - k_check).min(1).max() <= accuracy:
            raise AccuracyError(
                f"The points of order {order} do not converge to the tolerance {tolerance:g}. "
                "Reduce `orders`, or increase `tolerance`."
            )
        # Set real and imaginary parts at the round-off level to 0, so that sorting is reproducible.
        real, imag = (np.where(abs(part) < 1e-3 * accuracy, 0.0, part) for part in (k.real, k.imag))
        momenta = [sign * root + 0.0 for sign, root in itertools.product(signs, real + 1j * imag)]
        momenta.sort(key=lambda root: (float(f"{root.imag:.6g}"), root.real))
        rows += [(order, omega / unit.energy + 0.0, root / unit.momentum) for root in momenta]
    columns = zip(("order", "omega", "k"), zip(*rows, strict=True), strict=True)
    return xr.Dataset(
        {name: ("point", np.array(x)) for name, x in columns}, attrs=unit.axis_attributes
    )
