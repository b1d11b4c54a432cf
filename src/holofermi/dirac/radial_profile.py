"""Sample a background along s: validate it, classify both ends, and estimate its smoothness."""

import dataclasses
import functools
import math

import jax
import numpy as np
from jaxtyping import ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.boundary import Boundary
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.interior import INTERIOR_X, Interior, ScalingInterior, classify_interior
from holofermi.dirac.rates import DIPOLE, LAPSE, MASS, MOMENTUM, POTENTIAL, tabulate_rates
from holofermi.errors import InputError
from holofermi.io.user_code import contains_user_code
from holofermi.radial.grading import DEFAULT_DEPTH, Samples, Smoothness, estimate_smoothness
from holofermi.radial.mesh import NEAR_BOUNDARY
from holofermi.radial.narrow_features import OVERSAMPLING, estimate_feature_roughness

# If the fields vary by more than this beyond the default samples, the sample range is extended.
_MAX_END_VARIATION = 1e-11
# The maximum |s| of the extended range.
_MAX_SAMPLE_S = 200.0
# The extended range ends where f has decayed by this many e-folds, so that 1/f² does not overflow.
_MAX_LOG_F_DECAY = 400.0
# The power of z in the fields is measured where they differ by this much from their values at 0.
_TAIL_THRESHOLD = 1e-10
# A potential that grows by more than this over the last decade of 1 - z diverges.
_DIVERGENCE_THRESHOLD = 1e-6
# A power that differs from 1 by more than this is treated as fractional.
_FRACTIONAL_POWER_TOLERANCE = 0.03
# Above this power, the boundary panel converges fast enough without special treatment.
_MAX_FRACTIONAL_POWER = 1.9


@dataclasses.dataclass(frozen=True, eq=False)
class RadialProfile:
    """A fermion's rates (see `rates`) per unit of s, at samples from the interior outward."""

    samples: Samples
    lapse: np.ndarray
    potential: np.ndarray  # qA itself, so that W = (ω + potential) lapse
    momentum: np.ndarray
    dipole: np.ndarray
    mass: np.ndarray
    boundary_rates: np.ndarray  # the five rates at z = 0
    smoothness: Smoothness
    boundary: Boundary
    interior: Interior
    fractional: bool  # whether the fields have a fractional power of z at the boundary
    alternative: bool  # whether the source and the response are swapped

    @property
    def temperature(self) -> float:
        return 1 / (4 * math.pi * self.lapse[0]) if self.interior.thermal else 0.0

    def compute_exponent(self, k: ArrayLike) -> np.ndarray:
        """Return |ν| of Eq. 44, or |m| at an AdS boundary, where the solutions are z^(±ν)."""
        return np.sqrt(
            (self.boundary_rates[MOMENTUM] * np.asarray(k)) ** 2 + self.boundary_rates[MASS] ** 2
        )

    def compute_signed_exponent(self, k: ArrayLike) -> np.ndarray:
        """Return the ν for which G has the dimension of energy^(2ν)."""
        nu = (
            self.compute_exponent(k)
            if self.boundary.throat
            else np.full(np.shape(k), self.boundary_rates[MASS])
        )
        return -nu if self.alternative else nu

    def compute_green_unit(self, energy: float, k: ArrayLike) -> np.ndarray | float:
        """Return the unit of G that corresponds to the unit `energy`."""
        return 1.0 if energy == 1 else energy ** (2 * self.compute_signed_exponent(k))


@functools.cache
def _build_sample_nodes(
    depth: float | None, oversampling: int
) -> tuple[Samples, np.ndarray, np.ndarray]:
    """Return the samples, and x and z at `INTERIOR_X`, the samples, `NEAR_BOUNDARY` and z = 0."""
    limits = (DEFAULT_DEPTH, DEFAULT_DEPTH) if depth is None else (depth, _MAX_SAMPLE_S)
    samples = Samples.from_range(*limits, oversampling)
    x = np.concatenate([INTERIOR_X, samples.x, [1.0, 1.0]])
    return samples, x, np.concatenate([[1.0, 1.0], samples.z, [NEAR_BOUNDARY, 0.0]])


def _raise_invalid_field(bulk: Bulk, x: float, z: float) -> None:
    for name in ("f", "h", "Omega", "A"):
        value = bulk._evaluate_field(name, x, z)
        if not np.isfinite(value) or (value <= 0 and name != "A"):
            requirement = "finite" if name == "A" else "positive and finite"
            hint = " In `fields`, write 1 - z as x." if z == 1 and bulk.compilable else ""
            raise InputError(
                f"The background is invalid: {name}(z) is {value:.6g} at z = {z:.6g}, but it must "
                f"be {requirement} from the boundary to the horizon.{hint}"
            )
    raise InputError(f"The fermion's mass or couplings are not finite at z = {z:.6g}.")


def _is_fractional(tail: np.ndarray, s: np.ndarray) -> bool:
    """Return whether the fields approach z = 0 with a fractional power of z.

    `tail` is their deviation from their values at z = 0, at each sample `s`.
    """
    outer = len(tail) - 1 - np.argmax(tail[::-1] > _TAIL_THRESHOLD)
    if not (tail[outer] > _TAIL_THRESHOLD and tail[outer - 8] > 0 and s[outer] > 3):
        return False
    power = math.log(tail[outer - 8] / tail[outer]) / (s[outer] - s[outer - 8])
    return power < _MAX_FRACTIONAL_POWER and abs(power - 1) > _FRACTIONAL_POWER_TOLERANCE


def build_radial_profile(
    bulk: Bulk, fermion: Fermion, alternative: bool = False, depth: float | None = None
) -> RadialProfile:
    """Sample a background, down to s = -`depth` if given; raise `InputError` if it is invalid."""
    # The package's own fields vary no faster than the samples resolve.
    leaves, structure = jax.tree.flatten((bulk, fermion))
    oversampling = (
        OVERSAMPLING if contains_user_code(structure) or any(map(callable, leaves)) else 1
    )
    _, x, z = _build_sample_nodes(depth, oversampling)
    rates = np.asarray(tabulate_rates(bulk, fermion, x, z))
    if not np.isfinite(rates.sum()):
        invalid = ~np.isfinite(rates).all(0) | (rates[LAPSE] < 0)
        _raise_invalid_field(bulk, x[invalid][-1], z[invalid][-1])
    boundary_rates, rates, x, z = rates[:, -1], rates[:, :-1], x[:-1], z[:-1]
    boundary = bulk.asymptotics
    f = z / rates[LAPSE]
    if abs(f[-1] - 1) > 1e-12:
        raise InputError(f"f(0) is {f[-1]:.15g}, but it must be 1: rescale the time coordinate.")
    boundary.require_unitary(boundary_rates[MASS])
    root = np.sqrt(f)
    h = ((1.0 if boundary.throat else z) / (rates[MOMENTUM] * root)) ** 2
    interior = classify_interior(f[:2], h[:2])

    # Divide the fields by their powers of x, so that each tends to a constant at both ends.
    potential = rates[POTENTIAL] / rates[LAPSE]
    if abs(potential[0]) > (1 + _DIVERGENCE_THRESHOLD) * abs(potential[1]) + _DIVERGENCE_THRESHOLD:
        raise InputError("The background is invalid: A(z) diverges at z = 1.")
    regular = np.stack(
        [
            np.log(f / x**interior.f_power),
            np.log(h / x**interior.h_power),
            potential / (1 + abs(potential).max()),
            rates[MASS] * root,
        ]
    )
    samples, sampled = _build_sample_nodes(depth, 1)[0], slice(2, -1, oversampling)
    tail = abs(regular[:, sampled] - regular[:, -1:]).max(0)
    if depth is None and (
        isinstance(interior, ScalingInterior)
        or max(tail[-1], abs(regular[:2, 2] - regular[:2, 0]).max()) > _MAX_END_VARIATION
    ):
        depth = min(_MAX_SAMPLE_S, round(_MAX_LOG_F_DECAY / interior.f_power))
        return build_radial_profile(bulk, fermion, alternative, depth)
    if tail[-1] > _TAIL_THRESHOLD:
        raise InputError(
            "The fields approach their values at z = 0 more slowly than z^0.12. At the boundary "
            "they must tend to constants, as a power of z."
        )

    feature_roughness: np.ndarray | float = 0.0
    if oversampling > 1:
        coupling = rates[DIPOLE] * root
        fields = np.vstack([regular, coupling / (1 + abs(coupling).max())])
        feature_roughness = estimate_feature_roughness(fields[:, 2:-1], samples.spacing, f[sampled])
    lapse, _, momentum, dipole, mass = rates[:, sampled] * samples.x
    potential = potential[sampled].copy()
    if abs(potential[0]) < 1e-15 * max(abs(potential).max(), 1.0):
        potential[0] = 0.0
    return RadialProfile(
        samples,
        lapse,
        potential,
        momentum,
        dipole,
        mass,
        boundary_rates,
        estimate_smoothness(regular[:, sampled], samples.spacing, feature_roughness),
        boundary,
        interior,
        _is_fractional(tail, samples.s),
        alternative,
    )
