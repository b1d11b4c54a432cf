"""The backgrounds that have closed forms."""

import abc
import math
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from holofermi.bulk import parameters, states
from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.boundary import resolve_boundary_name


class ChargedBlackHole(Bulk):
    """A closed-form solution of a known action, and so with an equation of state."""

    axion: Any
    # α², in place of `axion`, in a fit. Derivatives by α vanish at 0, but those by α² do not.
    fitted_axion_squared: Any = eqx.field(repr=False)

    @property
    def axion_squared(self) -> Any:
        return self.axion**2 if self.fitted_axion_squared is None else self.fitted_axion_squared

    @property
    @abc.abstractmethod
    def charge_density(self) -> Any:
        """The ρ that is conjugate to `chemical_potential`."""

    @abc.abstractmethod
    def with_axion_fraction(self, b: Any) -> Self:
        """Return the black hole of this Q, with α² at the fraction `b` of where μ must vanish."""

    @abc.abstractmethod
    def with_state(self, T_over_mu: Any, B_over_mu2: Any) -> Self:
        """Return the black hole with the same α/μ, at a positive T/|μ| and at this B/μ²."""

    @abc.abstractmethod
    def _compute_entropy_exponent(self, fixed_density: bool) -> Any:
        """Return ∂ ln s/∂ ln T at fixed α and B, and at fixed ρ or else μ."""

    @property
    def specific_heat(self) -> Any:
        """T ∂s/∂T at fixed ρ, α and B."""
        return self.entropy * self._compute_entropy_exponent(True)

    @property
    def specific_heat_at_fixed_mu(self) -> Any:
        """T ∂s/∂T at fixed μ, α and B."""
        return self.entropy * self._compute_entropy_exponent(False)

    def replace_leaves(self, **leaves: Any) -> Self:
        """Return a copy with these attributes, which are not validated."""
        return eqx.tree_at(
            lambda bulk: [getattr(bulk, name) for name in leaves],
            self,
            list(leaves.values()),
            is_leaf=lambda leaf: leaf is None,
        )


class EinsteinMaxwell(ChargedBlackHole):
    """The Reissner-Nordström black hole of the action R + d(d - 1) - F². At d = 3 it is Eq. 49.

        f = 1 - (1 + Q²) z^d + Q² z^(2d-2),    h = 1,    A = μ (1 - z^(d-2))
        μ = Q √((d - 1)/(2d - 4)),    4πT = d - (d - 2) Q²

    Axions ψ_I = α x_I add -α² (z² - z^d)/(2d - 4) to f, and -α²/2 to 4πT (Andrade and Withers). A
    magnetic field replaces Q² by Q² + B² in both. Exactly one of `Q`, `T` and `T_over_mu` is
    required. T = 0 is the extremal black hole.

    Args:
        Q: The charge, with |Q| ≤ √(d/(d - 2)).
        T: The temperature in units of the horizon radius, from 0 to d/4π.
        T_over_mu: The temperature in units of the chemical potential μ.
        d: The spacetime dimension of the boundary, from 3 to 10.
        axion: α, in units of the horizon radius. It relaxes momentum.
        magnetic_field: B = F_xy, in units of the horizon radius, at d = 3. As A does, it belongs
            to -F², so that of -¼F² is twice as large.
        axion_over_mu: α/μ, with `T_over_mu`.
        magnetic_field_over_mu2: B/μ², with `T_over_mu`.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.EinsteinMaxwell(Q=1.0).temperature:.6f}")
        0.159155
    """

    Q: Any
    # None if Q was specified. T is stored because recovering a very low T from Q loses precision.
    T: Any
    magnetic_field: Any
    boundary: str = eqx.field(static=True)
    analytic: ClassVar[bool] = True

    def __init__(
        self,
        Q: Any = None,
        *,
        T: Any = None,
        T_over_mu: Any = None,
        d: int = 3,
        axion: Any = None,
        magnetic_field: Any = None,
        axion_over_mu: Any = None,
        magnetic_field_over_mu2: Any = None,
    ) -> None:
        self.Q, self.T, self.axion, self.magnetic_field = states.resolve_einstein_maxwell(
            Q, T, T_over_mu, d, axion, magnetic_field, axion_over_mu, magnetic_field_over_mu2
        )
        self.boundary, self.fitted_axion_squared = resolve_boundary_name(None, d), None

    def fields(self, x: Array, z: Array) -> Fields:
        d = self.d
        if self.T is None:
            slope = d - (d - 2) * self.Q**2 - self.axion_squared / 2 - self.magnetic_field**2
            slope = jnp.where(abs(slope) <= parameters.ROUND_OFF * d / 3, 0.0, slope)
        else:
            slope = 4 * math.pi * self.T
        # The extremal f over x², and (1 - z^(d-2))/x: both sums of positive terms.
        extremal = sum(min(j + 1, d * (2 * d - 3 - j) / (d - 2)) * z**j for j in range(2 * d - 3))
        potential = sum(z**j for j in range(d - 2))
        extremal -= self.axion_squared / (2 * d - 4) * (z * potential) ** 2
        f = x * (x * extremal + slope / (d - 2) * z**d * potential)
        return Fields(f=f, h=1.0, A=self.Q * states.compute_mu_per_charge(d) * x * potential)

    @property
    def charge_density(self) -> Any:
        """The ρ that is conjugate to `chemical_potential`: 4Q at d = 3."""
        return 4 * (self.d - 2) * states.compute_mu_per_charge(self.d) * self.Q

    def with_axion_fraction(self, b: Any) -> Self:
        return self.replace_leaves(T=None, fitted_axion_squared=2 * self.d * b)

    def with_state(self, T_over_mu: Any, B_over_mu2: Any) -> Self:
        ratio = self.axion_squared / self.chemical_potential**2
        Q = states.solve_einstein_maxwell_charge(self.d, T_over_mu, ratio, B_over_mu2)
        mu = Q * states.compute_mu_per_charge(self.d)
        return self.replace_leaves(
            Q=Q * jnp.sign(self.Q),
            T=T_over_mu * mu,
            magnetic_field=B_over_mu2 * mu**2,
            fitted_axion_squared=ratio * mu**2,
        )

    def _compute_entropy_exponent(self, fixed_density: bool) -> Any:
        d = self.d
        charge_term = (d - 2) * (2 * d - 3 if fixed_density else 1) * self.Q**2
        # The derivative of 4πT by the horizon radius.
        rate = d + self.axion_squared / 2 + charge_term + 3 * self.magnetic_field**2
        return (d - 1) * 4 * math.pi * self.temperature / rate


class GubserRocha(ChargedBlackHole):
    """The Gubser-Rocha black hole of Einstein-Maxwell-dilaton theory in AdS4 (Eqs. 51-52).

        h = (1 + Qz)^(3/2),    f = (1 - z) [1 + (1 + 3Q) z + (1 + 3Q + 3Q² - α²/2) z²]/h
        A = (1 - z) √(3Q (1 + Q)(1 - b))/(1 + Qz),    4πT = (3 - b) √(1 + Q)

    Here b = α²/(2 (1 + Q)²) < 1, for axions ψ_I = α x_I. Exactly one of `Q`, `T` and `T_over_mu` is
    required. At T = 0 the horizon shrinks to a singularity and Q is infinite. The unit of energy is
    then μ/√(3 - 3b), with b = α²/2, in which h = √(1 - z), f = h [1 - b z² - (1 - b) z³] and
    A = μ (1 - z).

    Args:
        Q: The charge parameter, Q ≥ 0.
        T: The temperature in units of the horizon radius: 0, or at least 3/4π.
        T_over_mu: The temperature in units of the chemical potential μ.
        axion: α, in units of the horizon radius. It relaxes momentum.
        axion_over_mu: α/μ, with `T_over_mu`.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.GubserRocha(Q=3.0).chemical_potential:.6f}")
        6.000000
    """

    Q: Any
    ground_state: bool = eqx.field(static=True)
    boundary: str = eqx.field(static=True, default="ads4")
    analytic: ClassVar[bool] = True
    magnetic_field: ClassVar[float] = 0.0

    def __init__(
        self,
        Q: Any = None,
        *,
        T: Any = None,
        T_over_mu: Any = None,
        axion: Any = None,
        axion_over_mu: Any = None,
    ) -> None:
        self.Q, self.axion = states.resolve_gubser_rocha(Q, T, T_over_mu, axion, axion_over_mu)
        self.ground_state = isinstance(self.Q, float) and math.isinf(self.Q)
        self.fitted_axion_squared = None

    @property
    def _radius(self) -> Any:
        """The radial coordinate of the horizon, measured from the singularity."""
        return 1.0 if self.ground_state else 1 + self.Q

    @property
    def axion_fraction(self) -> Any:
        """The b of the closed form."""
        return self.axion_squared / self._radius**2 / 2

    def fields(self, x: Array, z: Array) -> Fields:
        Q, b = self.Q, self.axion_fraction
        if self.ground_state:
            f = jnp.sqrt(x) * x * (1 + z + (1 - b) * z**2)
            return Fields(f=f, h=jnp.sqrt(x), A=jnp.sqrt(3 - 3 * b) * x)
        h = (1 + Q * z) * jnp.sqrt(1 + Q * z)
        f = x * (1 + z + 3 * Q * z + (1 + 3 * Q + 3 * Q**2 - self.axion_squared / 2) * z**2) / h
        return Fields(f=f, h=h, A=x * jnp.sqrt(3 * Q * (1 + Q) * (1 - b)) / (1 + Q * z))

    @property
    def charge_density(self) -> Any:
        """ρ = -Z h A'."""
        return self.chemical_potential * self._radius

    def with_axion_fraction(self, b: Any) -> Self:
        return self.replace_leaves(fitted_axion_squared=2 * b * self._radius**2)

    def with_state(self, T_over_mu: Any, B_over_mu2: Any) -> Self:
        """`B_over_mu2` must be 0."""
        ratio = self.axion_squared / self.chemical_potential**2
        Q, b = states.solve_gubser_rocha_charge(T_over_mu, ratio)
        return type(self)(Q).with_axion_fraction(b)

    def _compute_entropy_exponent(self, fixed_density: bool) -> Any:
        if self.ground_state:
            return 1.0
        Q, b = self.Q, self.axion_fraction
        # The ratio of d ln r to d ln r(1 + Q), for the horizon radius r.
        ratio = 1 + Q * (3 if fixed_density else 1) + Q * (1 + b) / (1 - b)
        return (ratio + 3) / (ratio + 3 * (1 + b) / (3 - b))


class PureAdS(Bulk):
    """Pure AdS, dual to the vacuum of a conformal theory.

        f = h = (1 - z)²,    A = 0

    The Poincaré radius is r = 1/z - 1.

    Args:
        d: The spacetime dimension of the boundary, from 2 to 10.

    Example:
        >>> import holofermi as hf
        >>> print(hf.PureAdS(d=4).f(0.5))
        0.25
    """

    boundary: str = eqx.field(static=True)
    analytic: ClassVar[bool] = True

    def __init__(self, d: int = 3) -> None:
        self.boundary = resolve_boundary_name(None, d)

    def fields(self, x: Array, z: Array) -> Fields:
        return Fields(f=x**2, h=x**2, A=0.0)


class BTZ(Bulk):
    """The neutral black hole in AdS3, in units of the horizon radius. It takes no arguments.

        f = 1 - z²,    h = 1,    A = 0,    2πT = 1

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.BTZ().temperature:.6f}")
        0.159155
    """

    boundary: str = eqx.field(static=True, default="ads3")
    analytic: ClassVar[bool] = True

    def fields(self, x: Array, z: Array) -> Fields:
        return Fields(f=x * (1 + z), h=1.0, A=0.0)


class AdS2BlackHole(Bulk):
    """The AdS2 × R² black hole (Eq. 60).

        f = (1 - z)(1 - z + 4π T_H z),    h = h0,    A = mu0 (1 - z)

    Args:
        T_H: The Hawking temperature in bulk units; 0 gives the extremal throat.
        h0: The spatial metric, in the unit of k². A massless fermion has ν = |k|/√h0.
        mu0: The chemical potential in bulk units.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.AdS2BlackHole(T_H=0.1, h0=0.8).temperature:.6f}")
        0.100000
    """

    T_H: Any
    h0: Any
    mu0: Any
    boundary: str = eqx.field(static=True, default="ads2")
    analytic: ClassVar[bool] = True

    def __init__(self, T_H: Any, h0: Any, mu0: Any = 0.0) -> None:
        self.T_H, self.h0, self.mu0 = parameters.validate_ads2_black_hole(T_H, h0, mu0)

    def fields(self, x: Array, z: Array) -> Fields:
        return Fields(f=x * (x + 4 * math.pi * self.T_H * z), h=self.h0, A=self.mu0 * x)
