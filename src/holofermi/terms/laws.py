"""Laws for the scattering of electrons by each other: Σ'' = λ ħω_N × shape(|E|, k, T).

Each shape tends to (|E| / ħω_N)^2α as T → 0, as in Eq. 20, with ħω_N = 0.5 eV. The electron at k
couples to a hole at 2k_F - k (Eq. 55); `hole_momentum` is that momentum in units of k_F.
"""

import abc
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.spectra.infrared import compute_log_infrared_shape
from holofermi.spectra.liquid import NORMALISATION_ENERGY
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.base import Argument, Block, Term, declare_block
from holofermi.terms.grid import Complexes, EnergyGrid

# The names under which a result lists the laws.
FERMI_LIQUID, MARGINAL = "fermi-liquid-phonon", "marginal-fermi-liquid"
POWER_LAW, EXTENDED = "power-law-liquid", "extended-power-law-liquid"
BLACK_HOLE, LEARNED = "ads2-black-hole", "learned-geometry"

# The default range of α and ν. The cuprates have 0.5 to 0.85, and a Fermi liquid has 1.
EXPONENT_RANGE = (0.1, 1.3)
_EXPONENT = Block(make_gaussian_prior(0.7, 0.45, *EXPONENT_RANGE))
_EXPONENT_LIMITS = (0.0, 3.0)
_COUPLING = Block(make_gaussian_prior(0.4, 4.0, lower=0.0))
_BETA = Block(make_gaussian_prior(np.pi, 1.5, lower=0.3))  # a Fermi liquid has π
# It covers both 0 (no dependence on k) and 1 (Eq. 21).
_K_DEPENDENCE = Block(make_gaussian_prior(0.5, 0.7, lower=-0.5))


def compute_hole_momentum(k: Floats, k_fermi: float) -> Floats:
    return np.maximum(2 - k / k_fermi, 0)


def compute_log_black_hole_shape(energy: Floats, nu: Floats, temperature: float) -> Floats:
    """Return the logarithm of Eq. 74's Im 𝒢, scaled to (|E| / ħω_N)^2ν at T = 0."""
    scale = 2 * np.pi * BOLTZMANN * temperature
    normalisation = 2 * gammaln(0.5 + nu) + 2 * nu * np.log(scale / NORMALISATION_ENERGY)
    return compute_log_infrared_shape(energy / scale, nu) + normalisation - np.log(np.pi)


@dataclass(frozen=True)
class ScatteringLaw(Term):
    """The electronic part of Σ''.

    Attributes:
        exponent_block: The block on which the exponent at k_F depends.
    """

    coupling: Argument = None
    label, amplitude = "electrons", "coupling"
    exponent_block: ClassVar[str]

    @abc.abstractmethod
    def compute_shape(self, values: Values, energy: Floats, hole_momentum: Floats) -> Floats:
        """Return Σ'' / λħω_N of shape (n, m), at `energy` (n, 1) ≥ 0 and `hole_momentum` (m,)."""

    def compute_exponent(self, values: Values) -> Floats:
        """Return α or ν at k_F. The values may have a leading axis of draws."""
        return values[self.exponent_block]

    def declare_blocks(self) -> dict[str, Block]:
        return {"coupling": declare_block("coupling", self.coupling, _COUPLING)}

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        hole = compute_hole_momentum(k, values["k_F"]) if self.has_running_exponent else np.ones(1)
        shape = self.compute_shape(values, grid.knots[:, None], hole)
        return grid.transform_even(NORMALISATION_ENERGY * values["coupling"] * shape)


@dataclass(frozen=True)
class PowerLaw(ScatteringLaw):
    """The power-law liquid of Eqs. 19-21: Σ'' = λ ħω_N {[E² + (β k_B T)²] / (ħω_N)²}^α(k).

    Args:
        coupling: λ.
        alpha: The exponent at k_F: 1 for a Fermi liquid, and ½ for a marginal one.
        beta: β, which is π for a Fermi liquid.
        k_dependence: The factor c in α(k) = α [1 - c (k - k_F)/k_F]. Eq. 21 has 1; None fits it.

    Example:
        >>> law = terms.PowerLaw(alpha=hf.Parameter(0.6, bounds=(0.4, 1.0)), beta=3.5)
    """

    alpha: Argument = None
    beta: Argument = None
    k_dependence: Argument = 0
    exponent_block = "alpha"
    summary_keys: ClassVar = {
        "lambda": "coupling",
        "alpha": "alpha",
        "beta": "beta",
        "k_dependence": "k_dependence",
    }

    @property
    def has_running_exponent(self) -> bool:
        return self.k_dependence != 0

    def declare_blocks(self) -> dict[str, Block]:
        return super().declare_blocks() | {
            "alpha": declare_block("alpha", self.alpha, _EXPONENT, _EXPONENT_LIMITS),
            "beta": declare_block("beta", self.beta, _BETA),
            "k_dependence": declare_block(
                "k_dependence", self.k_dependence, _K_DEPENDENCE, (-np.inf, np.inf)
            ),
        }

    def compute_running_exponent(self, values: Values, hole_momentum: Floats) -> Floats:
        return values["alpha"] * np.maximum(1 + values["k_dependence"] * (hole_momentum - 1), 0)

    def compute_shape(self, values: Values, energy: Floats, hole_momentum: Floats) -> Floats:
        squared = energy**2 + (values["beta"] * BOLTZMANN * values["temperature"]) ** 2
        exponent = self.compute_running_exponent(values, hole_momentum)
        return (squared / NORMALISATION_ENERGY**2) ** exponent


@dataclass(frozen=True)
class BlackHole(ScatteringLaw):
    """Im 𝒢 of the analytic AdS2 black hole (Eq. 74), with ν(k) = ν (2k_F - k)/k_F and T_H = T.

    At T = 0 it equals `PowerLaw` with α = ν and `k_dependence=1`.

    Args:
        coupling: λ.
        nu: The exponent at k_F.

    Example:
        >>> sigma = terms.BlackHole(0.5, nu=0.5).evaluate(0.0, k=0.4, temperature=100)
        >>> print(round(-sigma.imag, 6))  # 2 λ k_B T
        0.008617
    """

    nu: Argument = None
    exponent_block = "nu"
    summary_keys: ClassVar = {"lambda": "coupling", "nu_kF": "nu"}

    @property
    def has_running_exponent(self) -> bool:
        return True

    def declare_blocks(self) -> dict[str, Block]:
        nu = declare_block("nu", self.nu, _EXPONENT, _EXPONENT_LIMITS)
        return super().declare_blocks() | {"nu": nu}

    def compute_shape(self, values: Values, energy: Floats, hole_momentum: Floats) -> Floats:
        nu = values["nu"] * hole_momentum
        return np.exp(compute_log_black_hole_shape(energy, nu, values["temperature"]))


@dataclass(frozen=True)
class InterpolatedLaw(PowerLaw):
    """A geometric interpolation between the power law and the black hole's thermal shape.

    With a free `k_dependence` it contains both, so a wrong thermal shape cannot bias that slope.
    """

    k_dependence: Argument = None

    def declare_blocks(self) -> dict[str, Block]:
        fraction = Block(make_gaussian_prior(0.5, 0.5))
        return super().declare_blocks() | {"black_hole_fraction": fraction}

    def compute_shape(self, values: Values, energy: Floats, hole_momentum: Floats) -> Floats:
        fraction = values["black_hole_fraction"]
        nu = self.compute_running_exponent(values, hole_momentum)
        black_hole = compute_log_black_hole_shape(energy, nu, values["temperature"])
        power_law = super().compute_shape(values, energy, hole_momentum)
        return power_law ** (1 - fraction) * np.exp(fraction * black_hole)


@dataclass(frozen=True)
class FreeWidth(PowerLaw):
    """Any smooth Σ''(E) up to `depth` in eV, in each dataset.

    It is the power law times the exponential of a Chebyshev series in √|E|.
    """

    depth: float = field(kw_only=True)

    def declare_blocks(self) -> dict[str, Block]:
        # With phonons beside it, more than 8 terms would go unused.
        series = Block(make_gaussian_prior(0.0, 0.3 * 0.7 ** np.arange(8)), "dataset")
        return super().declare_blocks() | {"series": series}

    def compute_shape(self, values: Values, energy: Floats, hole_momentum: Floats) -> Floats:
        x = 2 * np.sqrt(np.tanh(energy / self.depth)) - 1
        # Each polynomial less its value far beyond the depth.
        basis = np.cos(np.arccos(x) * np.arange(1, len(values["series"]) + 1)) - 1
        correction = np.exp(basis @ values["series"])[:, None]
        return super().compute_shape(values, energy, hole_momentum) * correction
