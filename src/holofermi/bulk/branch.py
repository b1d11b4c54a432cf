"""Follow a branch of black holes in T/μ, under a boundary condition on φ.

The method is predictor-corrector continuation in two sets of variables:

    unknowns = (φ_H, η). The vector η tanh|η|/|η| holds ρ, α and B at the horizon, as fractions of
        their extremal values, so every η has T > 0.
    controls = (asinh(μ/T), the residual of the boundary condition, α/μ, B/μ²).

The unknowns are nearly linear in asinh(μ/T) at both high and low T. The controls move along a
straight line to their target.

A cold black hole depends on one combination of the unknowns more strongly than on the others, by a
power of μ/T. Derivatives are therefore taken along a basis that is adapted at each step.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from holofermi.bulk.dilatonic import DilatonBlackHole
from holofermi.bulk.field_equations import Horizon, Potentials
from holofermi.bulk.shooting import TOLERANCE, solve_black_hole, try_solve_black_hole
from holofermi.errors import ComputationError
from holofermi.precision import is_traced

# A function of φ₁ and φ₂, in units of μ, that vanishes on the branch.
BoundaryCondition = Callable[[Any, Any], Any]

# The maximum step in asinh(μ/T).
_MAX_STEP = 0.5
# Continuation fails if the step falls below the maximum step divided by this factor.
_MAX_STEP_REDUCTION = 500
# Reject a step whose corrector moves the unknowns by more than this: it may have changed branch.
_MAX_CORRECTION = 0.25
# The corrector stops at a step below this, in the adapted basis.
_NEWTON_TOLERANCE = 1e-11
# The step of the corrector's forward differences.
_FORWARD_STEP = 1e-7
# The step of the fourth-order central differences, which are accurate to 1e-8. They take a tenth of
# the time that automatic differentiation takes to compile.
_CENTRAL_STEP = 2e-3
_STENCIL = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}
# The rows of the observables that follow the four controls.
_LOG_MU, _LOG_RHO, _LOG_ENTROPY = range(4, 7)


class _Properties(NamedTuple):
    """The boundary data of a black hole, in units of T."""

    mu: Any
    rho: Any
    entropy: Any
    axion: Any
    magnetic_field: Any
    source: Any
    response: Any


class _Point(NamedTuple):
    """A solution on the branch, with the derivatives that predict the next."""

    unknowns: np.ndarray
    controls: np.ndarray
    # Directions in the unknowns, as columns: one for each control that is `active`. They are
    # orthonormal in the changes of the unknowns, ln μ, ln ρ and ln s.
    basis: np.ndarray
    active: np.ndarray
    jacobian: np.ndarray | None = None  # of the active controls along `basis`; None at μ/T = 0


def compute_controls(T_over_mu: Any, axion: Any, magnetic_field: Any) -> Any:
    """Return the controls of a black hole that obeys its boundary condition."""
    xp = jnp if is_traced((T_over_mu, axion, magnetic_field)) else np
    return xp.array([xp.arcsinh(1 / T_over_mu), 0.0, axion, magnetic_field])


@jax.jit
def _compute_horizon(potentials: Potentials, unknowns: Array) -> tuple[Horizon, Array]:
    """Return the horizon data, and α/√h(1) with its sign."""
    phi_H, eta = unknowns[0], unknowns[1:]
    norm = jnp.linalg.norm(eta)
    rho, axion, field = potentials.compute_extremal_values(phi_H) * eta * jnp.tanh(norm) / norm
    return Horizon(phi_H, rho, axion**2, field), axion


@jax.jit
def _compute_properties(bulk: DilatonBlackHole, horizon_axion: Array) -> Array:
    axion = horizon_axion * jnp.sqrt(bulk.horizon_area)
    densities = bulk.charge_density, bulk.entropy
    falloff = bulk.source, bulk.response
    return jnp.array([bulk.chemical_potential, *densities, axion, bulk.magnetic_field, *falloff])


@dataclasses.dataclass(frozen=True)
class Branch:
    """The black holes of a theory that obey a boundary condition."""

    potentials: Potentials
    condition: BoundaryCondition
    exponent: Any  # Δ of φ₁

    def follow(
        self, targets: Sequence[Any], start: DilatonBlackHole | None, T: ArrayLike | None
    ) -> list[DilatonBlackHole]:
        """Return the black hole at each of the controls `targets`, with its specific heats."""
        concrete = Branch(
            lax.stop_gradient(self.potentials),
            self.condition,
            float(lax.stop_gradient(self.exponent)),
        )
        black_holes, point = [], None
        for target in targets:
            concrete_target = np.asarray(lax.stop_gradient(target))
            point = point or concrete._get_initial_point(start, concrete_target, is_traced(target))
            point = concrete._continue_to(point, concrete_target)
            black_holes.append(self._build_black_hole(point, target, T))
        return black_holes

    def _solve_properties(self, unknowns: Any) -> _Properties:
        """Solve at `unknowns`. Raises `FloatingPointError` if there is no black hole with μ > 0."""
        horizon, axion = _compute_horizon(self.potentials, unknowns)
        bulk = try_solve_black_hole(self.potentials, horizon, 1.0)
        if bulk is None or unknowns[1] <= 0:
            raise FloatingPointError
        properties = _compute_properties(bulk, axion)
        return _Properties(*(properties if is_traced(properties) else np.asarray(properties)))

    def _compute_observables(self, properties: _Properties, unit: Any = None) -> Any:
        """Return the controls, ln μ, ln ρ and ln s, with energies in `unit`; by default in μ."""
        mu, rho, entropy, axion, field, source, response = properties
        unit = mu if unit is None else unit
        residual = self.condition(source / unit**self.exponent, response / unit**2)
        xp = jnp if is_traced((properties, unit, residual)) else np
        controls = xp.arcsinh(mu), residual, axion / unit, field / unit**2
        return xp.array([*controls, xp.log(mu), xp.log(rho), xp.log(entropy)])

    def _solve_observables(self, unknowns: np.ndarray) -> np.ndarray:
        observables = self._compute_observables(self._solve_properties(unknowns))
        return np.asarray(lax.stop_gradient(observables)) if is_traced(observables) else observables

    def _linearise(self, unknowns: np.ndarray, previous: _Point) -> _Point:
        """Return the point at `unknowns`, from differences along the basis of `previous`."""
        observables, basis, active = (
            self._solve_observables(unknowns),
            previous.basis,
            previous.active,
        )
        shifted = [self._solve_observables(unknowns + _FORWARD_STEP * shift) for shift in basis.T]
        controls, logarithms = np.split((shifted - observables).T / _FORWARD_STEP, [len(unknowns)])
        transform = np.linalg.inv(np.linalg.qr(np.vstack([basis, logarithms]), mode="r"))
        jacobian = controls[active] @ transform
        return _Point(unknowns, observables[: len(unknowns)], basis @ transform, active, jacobian)

    def _get_initial_point(
        self, bulk: DilatonBlackHole | None, target: np.ndarray, vary_all: bool
    ) -> _Point:
        """Return the point of `bulk`; for None or a neutral one, that of the limit μ/T → 0."""
        horizon = Horizon(0.0, 0.0) if bulk is None else bulk.horizon
        phi_H, rho, axion_squared, field = map(float, lax.stop_gradient(horizon))
        fields = np.array([abs(rho), math.copysign(axion_squared**0.5, target[2]), field])
        active = np.append([True, True], (target[2:] != 0) | (fields[1:] != 0) | vary_all)
        limit = _Point(np.eye(4)[0] * phi_H, target * [0, 0, 1, 1], np.eye(4)[:, active], active)
        if not rho:
            return limit
        try:
            extremal_values = self.potentials.compute_extremal_values(jnp.asarray(phi_H))
            fractions = fields / np.asarray(extremal_values)
            if not (norm := np.linalg.norm(fractions)) < 1:
                raise FloatingPointError
            return self._linearise(np.append(phi_H, fractions * np.arctanh(norm) / norm), limit)
        except FloatingPointError:
            raise ComputationError(
                f"This theory has no black hole with the horizon data of `start`, φ_H = "
                f"{phi_H:.6g} and rho = {rho:.6g}. Give a black hole of the same theory."
            ) from None

    def _predict(self, point: _Point, controls: np.ndarray) -> np.ndarray:
        if point.jacobian is not None:
            change = (controls - point.controls)[point.active]
            return point.unknowns + point.basis @ np.linalg.lstsq(point.jacobian, change)[0]
        # At high T the black hole is AdS-Schwarzschild, whose 4πT is 3 and whose ρ is μ.
        mu = np.sinh(controls[0]) * 3 / (4 * np.pi)
        fields = np.array([0.0, mu, mu * controls[2], mu**2 * controls[3]])
        return point.unknowns + fields / np.sqrt([1, 12, 6, 12])

    def _correct(self, guess: np.ndarray, previous: _Point, controls: np.ndarray) -> _Point | None:
        """Solve for `controls` by Broyden's method, until it converges or reaches round-off."""
        try:
            point = self._linearise(guess, previous)
            active, inverse = point.active, np.linalg.inv(point.jacobian)  # type: ignore[arg-type]
            unknowns, residuals = guess, (point.controls - controls)[active]
            step = -inverse @ residuals
            while (length := np.linalg.norm(step)) > _NEWTON_TOLERANCE:
                if abs(unknowns + point.basis @ step - guess).max() > _MAX_CORRECTION:
                    return None
                trial = unknowns + point.basis @ step
                trial_residuals = (self._solve_observables(trial)[: len(guess)] - controls)[active]
                simplified_step = -inverse @ trial_residuals
                if not np.linalg.norm(simplified_step) < 0.75 * length:
                    break
                inverse += np.outer(simplified_step, step @ inverse) / (
                    step @ (step - simplified_step)
                )
                unknowns, step = trial, -inverse @ trial_residuals
            if not length < TOLERANCE:
                return None
            # A field whose target is 0 vanishes exactly.
            unknowns = np.where(np.append([True, True], controls[2:] != 0), unknowns, 0.0)
            return self._linearise(unknowns, point)._replace(controls=controls)
        except FloatingPointError, np.linalg.LinAlgError:
            return None

    def _continue_to(self, point: _Point, target: np.ndarray) -> _Point:
        """Return the point at the controls `target`, by continuation from a known solution."""
        displacement, progress = target - point.controls, 0.0
        step = max_step = _MAX_STEP / max(abs(displacement[0]), _MAX_STEP)
        while progress < 1:
            next_progress = min(progress + step, 1.0)
            controls = target - (1 - next_progress) * displacement
            if corrected := self._correct(self._predict(point, controls), point, controls):
                point, progress, step = corrected, next_progress, min(2 * step, max_step)
            elif (step := (next_progress - progress) / 2) < max_step / _MAX_STEP_REDUCTION:
                location = (
                    f"beyond T/μ = {1 / np.sinh(point.controls[0]):.4g}"
                    if point.controls[0]
                    else "from high temperature"
                )
                raise ComputationError(
                    f"The branch cannot be followed {location}, where φ_H = "
                    f"{point.unknowns[0]:.4g}: it turns back or ends there, or depends too sharply "
                    "on its horizon data. To follow another branch, give a black hole near it as "
                    "`start`."
                )
        return point

    def _compute_jacobian(self, unknowns: Any, basis: np.ndarray) -> Any:
        """Return the derivatives of the observables along `basis`, and lastly by ln T.

        The unit of energy is held at the μ of `unknowns`, so the controls hold α and B themselves.
        """
        properties = self._solve_properties(unknowns)
        mu = properties.mu

        def differentiate(evaluate: Callable[[float], Any]) -> Any:
            terms = (weight * evaluate(n * _CENTRAL_STEP) for n, weight in _STENCIL.items())
            return sum(terms) / _CENTRAL_STEP

        def evaluate_shifted(direction: np.ndarray, step: float) -> Any:
            return self._compute_observables(
                self._solve_properties(unknowns + step * direction), mu
            )

        def evaluate_rescaled(log_T: float) -> Any:
            dimensions = 1, 2, 2, 1, 2, self.exponent, 2
            pairs = zip(properties, dimensions, strict=True)
            rescaled = _Properties(*(value * math.exp(log_T) ** power for value, power in pairs))
            return self._compute_observables(rescaled, mu)

        columns = [differentiate(functools.partial(evaluate_shifted, shift)) for shift in basis.T]
        columns.append(differentiate(evaluate_rescaled))
        return (jnp if is_traced(columns) else np).stack(columns, axis=1)

    def _build_black_hole(
        self, point: _Point, target: Any, T: ArrayLike | None
    ) -> DilatonBlackHole:
        unknowns, basis, active = point.unknowns, point.basis, np.flatnonzero(point.active)
        jacobian = self._compute_jacobian(unknowns, basis)
        if is_traced((jacobian, target)):
            # A Newton step of length zero carries the derivative (implicit function theorem). The
            # controls are in units of μ, so each direction is combined with the ln T that fixes μ.
            residuals = self._compute_observables(self._solve_properties(unknowns))[active]
            residuals = residuals - target[active]
            slopes = lax.stop_gradient(jacobian)
            rescaling = jnp.outer(slopes[active, -1] * (active > 0), slopes[_LOG_MU, :-1])
            perturbation = residuals - lax.stop_gradient(residuals)
            unknowns = unknowns - basis @ jnp.linalg.solve(
                slopes[active, :-1] - rescaling, perturbation
            )
            jacobian = self._compute_jacobian(unknowns, basis)
        xp = jnp if is_traced(jacobian) else np
        bulk = solve_black_hole(self.potentials, _compute_horizon(self.potentials, unknowns)[0], T)
        specific_heats = []
        for fixed_row in (_LOG_RHO, _LOG_MU):
            # Raise ln T by 1, and preserve the boundary condition, α, B, and ρ or μ.
            constraints = jacobian[np.append(active[1:], fixed_row)]
            shift = xp.linalg.solve(constraints[:, :-1], -constraints[:, -1])
            slope = jacobian[_LOG_ENTROPY, :-1] @ shift + jacobian[_LOG_ENTROPY, -1]
            specific_heats.append(4 * math.pi * bulk.horizon_area * slope)
        return dataclasses.replace(
            bulk, specific_heats=tuple(c if is_traced(c) else float(c) for c in specific_heats)
        )
