"""V(φ), Z(φ) and Y(φ) as free, smooth functions, and the black holes of their field equations.

With t = φ/√(φ² + L²), which maps every φ into (-1, 1),

    V = (6 + ½ V''(0) φ²) exp(φ t² Σ (t v_j + v'_j) T_2j(t)),
    Z = exp(φ Σ z_j T_j(t)),
    Y = exp(φ Σ (t y_j + y'_j) T_2j(t)).

All three are positive, and exponentials at large φ. The primed coefficients are the odd parts. If
they vanish and V''(0) = 2, the theory is *analytic*: its fields are power series in z, and φ₂ is
defined.
"""

import dataclasses
import functools
import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from jaxtyping import Array

from holofermi.bulk.action import Action
from holofermi.bulk.chebyshev import evaluate_chebyshev
from holofermi.bulk.dilatonic import DilatonBlackHole, solve_field_equations
from holofermi.bulk.field_equations import Horizon, Potentials
from holofermi.inference.prior import Range, make_gaussian_prior, make_smooth_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.programs import Program
from holofermi.models.family import Assumption, Family, Window
from holofermi.models.named import AXION_BLOCK, AxionStatus
from holofermi.precision import is_traced, with_double_precision

# The parameters of each black hole: φ at the horizon, η of ρ = √(2 Z V) tanh η, ln T, and a of the
# axions. They lower 8πT = V/cosh² η by the factor exp(-a Y), so a is proportional to a small α².
HORIZON_BLOCKS = ("phi_H", "eta", "log_T", AXION_BLOCK)
# The parameters that all black holes share. A series' prior has its term count, the scale of its
# first term, and the standard deviation of that scale's logarithm.
THEORY_SPACE = ParameterSpace(
    {
        # The bounds are Δ = 0.3, which the solver needs, and the Breitenlohner-Freedman bound.
        "curvature": make_gaussian_prior(2.0, 0.5, lower=0.81, upper=2.249),
        # The scale corresponds to 0.06 φ⁴. The terms represent a cosh to 1e-7, up to φ = 2.
        "V": make_smooth_prior(10, 0.15, 1.0),
        # The scale corresponds to 0.2 φ³.
        "V_odd": make_smooth_prior(6, 0.2, 0.5),
        # Consistent truncations of supergravity have slopes of ln Z up to √3.
        "Z": make_smooth_prior(20, 0.6, 0.7),
        # Most models of axions have Y = 1, and the others have slopes like those of ln Z.
        "Y": make_smooth_prior(8, 0.1, 1.2),
        "Y_odd": make_smooth_prior(5, 0.15, 0.5),
    }
)

# L of the equations above: up to about this φ, the series resolve a function as well as at φ = 0.
_PHI_SCALE = 2.5
# The prior odds that a theory is not analytic. Spectra with 1% noise hardly change them.
_NON_ANALYTIC_ODDS = 0.5
# The search prior on φ_H is 1 ± this, which avoids the spurious minimum at φ_H = 0.
_SEARCH_PHI_WIDTH = 0.4
# The search starts near this slope of ln Z, at which the charge sources a positive φ.
_SEARCH_SLOPE = 0.3
# The search starts from large fermion charges: descent converges from a large charge to a small
# one, but not the reverse.
_SEARCH_CHARGE_RANGE = Range(0.7, 4.0)
_CHARGE_RANGE = Range(0.02, 20.0)
# Reject a solution with a larger estimated error: it is singular, or its temperature is too low for
# the default resolution.
_MAX_SOLUTION_ERROR = 1e-6


def _compactify(phi: Array) -> Array:
    return phi / jnp.sqrt(phi**2 + _PHI_SCALE**2)


def _sum_series(even: Array, odd: Array, t: Array) -> Array:
    return t * evaluate_chebyshev(even, 2 * t**2 - 1) + evaluate_chebyshev(odd, 2 * t**2 - 1)


def _evaluate_potential(curvature: Array, even: Array, odd: Array, phi: Array) -> Array:
    t = _compactify(phi)
    return (6 + curvature * phi**2 / 2) * jnp.exp(phi * t**2 * _sum_series(even, odd, t))


def _evaluate_coupling(series: Array, phi: Array) -> Array:
    return jnp.exp(phi * evaluate_chebyshev(series, _compactify(phi)))


def _evaluate_axion_coupling(even: Array, odd: Array, phi: Array) -> Array:
    return jnp.exp(phi * _sum_series(even, odd, _compactify(phi)))


def _build_potentials(values: Values) -> Potentials:
    return Potentials(
        Partial(_evaluate_potential, values["curvature"], values["V"], values["V_odd"]),
        Partial(_evaluate_coupling, values["Z"]),
        Partial(_evaluate_axion_coupling, values["Y"], values["Y_odd"]),
    )


@with_double_precision
def build_action(values: Values) -> Action:
    """Build the action from the blocks of `THEORY_SPACE` in `values`."""
    theory = _build_potentials({name: np.asarray(values[name], float) for name in THEORY_SPACE})
    return Action(theory.V, theory.Z, theory.Y)


@Program
def compute_log_potentials(rows: Values, phi: Array) -> Array:
    """Return ln V, ln Z and ln Y as (3, rows, φ), for blocks with one leading axis of rows."""

    def evaluate(values: Values) -> Array:
        theory = _build_potentials(values)
        return jnp.log(jnp.stack([theory.V(phi), theory.Z(phi), theory.Y(phi)]))

    return jax.vmap(evaluate, out_axes=1)(rows)


@Program
def _solve_leaves(local_values: Values) -> list[Array]:
    """Solve for a black hole and return its pytree leaves, with NaN fields if inaccurate."""
    theory = _build_potentials(local_values)
    phi_H, eta, log_T, axion_parameter = (local_values[name] for name in HORIZON_BLOCKS)
    max_rho, max_axion, _ = theory.compute_extremal_values(phi_H)
    axion_squared = (
        -jnp.expm1(-axion_parameter * theory.Y(phi_H)) * (max_axion / jnp.cosh(eta)) ** 2
    )
    horizon = Horizon(phi_H, max_rho * jnp.tanh(eta), axion_squared)
    bulk = solve_field_equations(theory, horizon, jnp.exp(log_T))
    nan_if_failed = jnp.where(bulk.error < _MAX_SOLUTION_ERROR, 0.0, jnp.nan)
    return jax.tree.leaves(dataclasses.replace(bulk, series=bulk.series + nan_if_failed))


@Program
def _solve_leaves_with_jacobian(local_values: Values) -> tuple[list[Array], list[Array]]:
    flat, unravel = ravel_pytree(local_values)
    jacobian, leaves = jax.jacfwd(lambda theta: (_solve_leaves(unravel(theta)),) * 2, has_aux=True)(
        flat
    )
    return leaves, jacobian


_BLACK_HOLE_TREEDEF: Any = jax.tree.structure(
    DilatonBlackHole(0, 0, 0, 0, Horizon(0, 0), 0, 0, 0, 0)
)


@with_double_precision
def build_black_hole(values: Values) -> DilatonBlackHole:
    """Solve for the black hole of `THEORY_SPACE` and `HORIZON_BLOCKS`, which may be traced."""
    blocks = {name: values[name] for name in (*THEORY_SPACE, *HORIZON_BLOCKS)}
    xp = jnp if is_traced(blocks) else np
    leaves = _solve_leaves({name: xp.asarray(block, float) for name, block in blocks.items()})
    return _BLACK_HOLE_TREEDEF.unflatten(leaves if is_traced(leaves) else jax.device_get(leaves))


class _LinearisedBlackHole(eqx.Module):
    """A black hole solved at `origin`; with a `jacobian`, its first-order expansion there."""

    origin: Values
    leaves: list[Array]
    jacobian: list[Array] | None = None

    def build_background(self, values: Values) -> DilatonBlackHole:
        if self.jacobian is None:
            return _BLACK_HOLE_TREEDEF.unflatten(self.leaves)
        xp = values["V"].__array_namespace__()
        shift = xp.concatenate(
            [xp.ravel(values[name] - self.origin[name]) for name in sorted(values)]
        )
        pairs = zip(self.leaves, self.jacobian, strict=True)
        return _BLACK_HOLE_TREEDEF.unflatten([leaf + slope @ shift for leaf, slope in pairs])


# The tests of a fit's assumptions and its summary evaluate each black hole at the mode many times.
@functools.lru_cache(maxsize=64)
def _expand_black_hole(
    blocks: tuple[tuple[str, tuple[int, ...], bytes], ...], with_jacobian: bool
) -> _LinearisedBlackHole:
    """Solve at the values that `blocks` holds, as the name, shape and bytes of each."""
    values = {name: np.frombuffer(data).reshape(shape) for name, shape, data in blocks}
    solved = _solve_leaves_with_jacobian(values) if with_jacobian else (_solve_leaves(values),)
    return _LinearisedBlackHole(values, *jax.device_get(solved))


class DilatonTheory(Family):
    """One action for all black holes, each of which has its own `HORIZON_BLOCKS`.

    The best theory is the simplest that the data allow: `analytic`, and without `axions`, unless
    they reject that. The draws span the wider class in any case.
    """

    mass: float | None
    axions: AxionStatus = eqx.field(static=True, default="undecided")
    analytic: bool = eqx.field(static=True, default=True)
    name: str = eqx.field(static=True, default="emd")
    learns_action: ClassVar[bool] = True

    @property
    def charge_range(self) -> Range:
        return _CHARGE_RANGE

    @staticmethod
    def is_shared(block: str) -> bool:
        return block in THEORY_SPACE

    @property
    def frame(self) -> str:
        return "f(0) = h(0) = 1, horizon at z = 1"

    def build_background(self, values: Values) -> DilatonBlackHole:
        return build_black_hole(values)

    def expand_at(self, local_values: Values, with_jacobian: bool) -> _LinearisedBlackHole:
        blocks = tuple((name, block.shape, block.tobytes()) for name, block in local_values.items())
        return _expand_black_hole(blocks, with_jacobian)

    def with_axions(self, axions: AxionStatus) -> DilatonTheory:
        return dataclasses.replace(self, axions=axions)

    def propose_restriction(self) -> DilatonTheory | None:
        return self.with_axions("absent") if self.axions == "undecided" else None

    def list_assumptions(self, values: Values, window: Window) -> list[Assumption]:
        assumptions = [Assumption("signs", "q > 0, and every horizon has φ ≥ 0")]
        if self.axions == "absent":
            relaxed = self.with_axions("present")
            assumptions.append(Assumption("axions", "momentum is conserved", relaxed, adopt=True))
        if self.analytic:
            statement = "V and Y are even, with V''(0) = 2"
            relaxed = dataclasses.replace(self, analytic=False)
            assumptions.append(
                Assumption("action", statement, relaxed, adopt=True, prior_odds=_NON_ANALYTIC_ODDS)
            )
        return assumptions

    def build_space(self, window: Window) -> ParameterSpace:
        # Spectra typically span a few times 2πT, in any unit.
        log_T = math.log(max(window.omega, window.k) / 12)
        space = THEORY_SPACE | {
            "phi_H": make_gaussian_prior(1.0, 1.5, lower=0.0),
            "eta": make_gaussian_prior(0.0, 1.5),
            "log_T": make_gaussian_prior(log_T, 2.0),
            AXION_BLOCK: make_gaussian_prior(0.0, 1.0, lower=0.0),
        }
        fixed = ["curvature", "V_odd", "Y_odd"] if self.analytic else []
        fixed += [AXION_BLOCK, "Y", "Y_odd"] if self.axions == "absent" else []
        means = space.means
        return space.fix_blocks({name: means[name] for name in fixed})

    def build_search_space(self, window: Window) -> ParameterSpace:
        space = self.build_space(window)
        phi_prior = make_gaussian_prior(1.0, _SEARCH_PHI_WIDTH, lower=0.0)
        return space.with_widths(space.prior.base_widths) | {"phi_H": phi_prior}

    def propose_restarts(self, black_holes: list[Values]) -> list[list[Values]]:
        """Propose one restart: the simplest theory, with a φ_H that increases with the charge.

        A single spectrum may constrain φ_H weakly, and its separate optimum is then a poor initial
        value for the joint fit.
        """
        rank = np.argsort(np.argsort([abs(local_values["eta"]) for local_values in black_holes]))
        theory = _build_initial_theory(_SEARCH_SLOPE)
        return [[theory | {"phi_H": phi} for phi in 0.5 + 1.3 * rank / rank.max()]]

    def draw_starts(self, window: Window, rng: np.random.Generator, count: int) -> list[Values]:
        centre = self.build_space(window).means
        return [
            centre
            | _build_initial_theory(rng.normal(_SEARCH_SLOPE, 0.3))
            | {
                "phi_H": rng.uniform(0.3, 2.0),
                "eta": rng.normal(0.0, 0.5),
                "fermion.charge": _CHARGE_RANGE.invert(_SEARCH_CHARGE_RANGE(rng.normal())),
                "log_T": rng.normal(centre["log_T"], 0.8),
            }
            for _ in range(count)
        ]


def _build_initial_theory(slope: float) -> Values:
    """Return the blocks of V = 6 + φ², Z = exp(`slope` φ) and Y = 1."""
    means = THEORY_SPACE.means
    return means | {"Z": slope * np.eye(len(means["Z"]))[0]}
