"""The scaling exponent of the solutions at an AdS2 boundary."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.parameters import require
from holofermi.dirac.green import flatten_points, prepare_probe
from holofermi.dirac.request import Quantisation
from holofermi.entry_points import as_entry_point
from holofermi.precision import with_double_precision


@with_double_precision
@as_entry_point
def scaling_exponent(
    bulk: Bulk, fermion: Fermion, k: ArrayLike, *, quantisation: Quantisation = "standard"
) -> Any:
    """Return the exponent ν_k = √(k²/h + m²Ω) at z = 0 (Eq. 44), for which Im G ∝ ω^(2ν_k).

    Args:
        bulk: A background with an AdS2 boundary.
        fermion: The probe fermion.
        k: Real momenta, in bulk units.
        quantisation: "standard", or "alternative", which returns -ν_k and needs ν_k < 1/2.

    Returns:
        The dimensionless exponents, with the shape of `k`.

    Example:
        >>> bulk = hf.AdS2BlackHole(T_H=0.1, h0=4.0)
        >>> float(hf.scaling_exponent(bulk, hf.Fermion(mass=0.3), k=0.8))
        0.5
    """
    require(bulk.asymptotics.throat, 'Eq. 44 needs a background with boundary="ads2".')
    omega, momenta, shape = flatten_points(1.0, k)
    require(np.isrealobj(momenta), "`k` is complex, but it must be real.")
    probe = prepare_probe(bulk, fermion, "22", quantisation)[0]
    probe.check_points(omega, momenta, with_response=False)
    return probe.profile.compute_signed_exponent(momenta.reshape(shape))
