"""The asymmetry of a spectrum in frequency (Section 6.3, item 4)."""

import numpy as np
from jaxtyping import ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac.green import spectral
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError


@as_entry_point
def odd_fraction(bulk: Bulk, fermion: Fermion, omega: ArrayLike, k: float) -> float:
    """Return the relative weight of the part of χ = Im G that is odd in ω, at one momentum.

        odd fraction = Σ|χ(ω) - χ(-ω)| / Σ|χ(ω) + χ(-ω)|

    The normalisation of χ cancels.

    Args:
        bulk: The background.
        fermion: The probe fermion.
        omega: Real frequencies to sum over, in bulk units. `Laboratory.to_bulk` converts.
        k: One real momentum, in bulk units.

    Returns:
        A dimensionless number from 0, for an even spectrum, to 1.

    Example:
        >>> bulk = hf.AdS2BlackHole(T_H=0.2, h0=1.0, mu0=0.5)
        >>> round(hf.odd_fraction(bulk, hf.Fermion(), omega=[1.0, 2.0], k=0.9), 4)
        0.2443
    """
    if np.ndim(k) or not np.size(omega):
        raise InputError(
            "The ω-odd fraction needs a scalar `k` and a non-empty `omega`, but their shapes are "
            f"{np.shape(k)} and {np.shape(omega)}."
        )
    at_positive, at_negative = spectral(
        bulk, fermion, np.multiply.outer([1, -1], np.ravel(omega)), k
    )
    if not (total := (at_positive + at_negative).sum()) > 0:
        raise InputError(
            f"Im G is 0 at k = {k:g} for every ±`omega`, so the ω-odd fraction is 0/0. Include "
            "frequencies outside the gap, or use a smaller |k|."
        )
    return float(abs(at_positive - at_negative).sum() / total)
