"""An Einstein-Maxwell-dilaton theory, and its black holes."""

from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from holofermi.bulk.dilatonic import DilatonBlackHole, is_analytic
from holofermi.bulk.field_equations import Function, Horizon, Potentials
from holofermi.bulk.parameters import require, validate_real
from holofermi.bulk.shooting import get_concrete_value, solve_black_hole
from holofermi.bulk.traced_function import trace_function
from holofermi.errors import InputError
from holofermi.io.user_code import contains_user_code
from holofermi.precision import is_traced, with_default_settings, with_double_precision

# The tolerance on V(0) = 6, V'(0) = 0 and Z(0) = Y(0) = 1.
_NORMALISATION_TOLERANCE = 1e-12
# V''(0) = -m² at the Breitenlohner-Freedman bound of AdS4.
_BF_BOUND = 2.25


def _convert_to_pytree(name: str, function: Function | float) -> Function:
    """Return `function` as a pytree, with the variables that user code reads captured by value."""
    leaves, structure = jax.tree.flatten(function)
    if (
        callable(function)
        and all(map(eqx.is_array_like, leaves))
        and not contains_user_code(structure)
    ):
        return function
    try:
        return trace_function(function)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`{name}` must be a real function of φ, written in jax.numpy with jnp.where for "
            f"branches. It raised: {str(error).splitlines()[0]}"
        ) from error


class Action(eqx.Module):
    """An Einstein-Maxwell-dilaton theory in four dimensions, with 16πG = 1.

        L = R - ½(∂φ)² + V(φ) - ¼ Z(φ) F² - ½ Y(φ) Σ (∂ψ_I)²

    The two axions ψ_I = α x_I relax momentum in a black hole that has `axion` = α.

    The functions are traced once, on construction. Each new set takes a second or two to compile,
    unless they are pytrees that differ only in their leaves, such as
    `jax.tree_util.Partial(function, coupling)`.

    Args:
        V: The potential: a `jax.numpy` function of φ, or a constant. It must have V(0) = 6, V'(0) =
            0 and V''(0) ≤ 9/4, so that φ = 0 is a stable AdS4 of unit radius.
        Z: The gauge coupling: a `jax.numpy` function of φ, or a constant, with Z(0) = 1.
        Y: The axions' coupling, likewise, with Y(0) = 1.

    Example:
        >>> import jax.numpy as jnp
        >>> import holofermi as hf
        >>> theory = hf.Action(V=lambda phi: 6 + phi**2, Z=lambda phi: jnp.exp(phi / 3**0.5))
        >>> print(theory.V(1.0))
        7.0
    """

    potentials: Potentials

    @with_double_precision
    def __init__(self, V: Function | float, Z: Function | float, Y: Function | float = 1.0) -> None:
        self.potentials = Potentials(*map(_convert_to_pytree, "VZY", (V, Z, Y), strict=True))
        at_origin: list[Any] = list(map(get_concrete_value, _evaluate_at_origin(self.potentials)))
        if None in at_origin:
            return
        value, slope, curvature, coupling, axion_coupling, _ = at_origin
        require(
            abs(value - 6) < _NORMALISATION_TOLERANCE and abs(slope) < _NORMALISATION_TOLERANCE,
            f"V(0) is {value:.15g} and V'(0) is {slope:.3g}, but they must be 6 and 0, so that "
            "φ = 0 is AdS4 of unit radius. V enters L with a plus sign.",
        )
        require(
            abs(coupling - 1) < _NORMALISATION_TOLERANCE,
            f"Z(0) is {coupling:.15g}, but it must be 1: rescale the gauge field.",
        )
        require(
            abs(axion_coupling - 1) < _NORMALISATION_TOLERANCE,
            f"Y(0) is {axion_coupling:.15g}, but it must be 1: rescale the axions.",
        )
        require(
            curvature <= _BF_BOUND + _NORMALISATION_TOLERANCE,
            f"V''(0) is {curvature:.6g}, but AdS4 is unstable above 9/4, the "
            "Breitenlohner-Freedman bound.",
        )

    def V(self, phi: ArrayLike) -> Any:
        """Return the potential V(φ), with the shape of `phi`."""
        return _apply_elementwise(self.potentials.V, phi)

    def Z(self, phi: ArrayLike) -> Any:
        """Return the gauge coupling Z(φ), with the shape of `phi`."""
        return _apply_elementwise(self.potentials.Z, phi)

    def Y(self, phi: ArrayLike) -> Any:
        """Return the axions' coupling Y(φ), with the shape of `phi`."""
        return _apply_elementwise(self.potentials.Y, phi)

    @with_default_settings
    def black_hole(
        self,
        phi_H: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        T: ArrayLike | None = None,
        *,
        axion: ArrayLike | None = None,
        magnetic_field: ArrayLike | None = None,
        T_over_mu: ArrayLike | None = None,
        axion_over_mu: ArrayLike | None = None,
        magnetic_field_over_mu2: ArrayLike | None = None,
        source: ArrayLike | None = None,
        boundary_condition: Callable[[Array, Array], Array] | None = None,
        start: DilatonBlackHole | None = None,
    ) -> DilatonBlackHole:
        """Solve the field equations for one black hole.

        Select it by its horizon data, `phi_H` and `rho`, or by `T_over_mu` with `source` or
        `boundary_condition`. JAX can differentiate either form. Horizon data also work inside `jit`
        and `vmap`, where the result is NaN if no black hole exists.

        Args:
            phi_H: φ at the horizon.
            rho: The charge per unit horizon area. T > 0 requires that V exceeds
                (rho²/Z + magnetic_field² Z)/2 + axion² Y at the horizon.
            T: The temperature. It only sets the unit of energy; by default that is the unit in
                which h'(1) = 0.
            axion: α/√h(1), with horizon data. By default 0.
            magnetic_field: B/h(1), with horizon data. By default 0.
            T_over_mu: T/μ.
            axion_over_mu: α/μ, with `T_over_mu`. By default 0.
            magnetic_field_over_mu2: B/μ², with `T_over_mu`. By default 0.
            source: See `follow`.
            boundary_condition: See `follow`.
            start: See `follow`.

        Returns:
            The black hole, with h(0) = 1 and its fields verified to 1e-8.

        Example:
            >>> import holofermi as hf
            >>> bulk = hf.Action(V=6, Z=1).black_hole(phi_H=0.0, rho=2.0)
            >>> print(f"{bulk.chemical_potential:.6f}")
            2.000000
        """
        if T_over_mu is not None and phi_H is None and rho is None:
            require(
                axion is None and magnetic_field is None,
                "`axion` and `magnetic_field` are horizon data, which go with `phi_H` and `rho`. "
                "With `T_over_mu`, give `axion_over_mu` and `magnetic_field_over_mu2`.",
            )
            return self.follow(
                [T_over_mu],
                T=T,
                source=source,
                boundary_condition=boundary_condition,
                start=start,
                axion_over_mu=axion_over_mu,
                magnetic_field_over_mu2=magnetic_field_over_mu2,
            )[0]
        ratios = T_over_mu, axion_over_mu, magnetic_field_over_mu2
        branch_arguments = (*ratios, source, boundary_condition, start)
        if (
            phi_H is None
            or rho is None
            or any(argument is not None for argument in branch_arguments)
        ):
            raise InputError(
                "Choose a black hole by `phi_H` and `rho`, or else by `T_over_mu` with `source` or "
                "`boundary_condition`. The ratios `axion_over_mu` and `magnetic_field_over_mu2` go "
                "with `T_over_mu`."
            )
        horizon = Horizon(
            validate_real("`phi_H`", phi_H),
            validate_real("`rho`", rho),
            _validate_optional("`axion`", axion) ** 2,
            _validate_optional("`magnetic_field`", magnetic_field),
        )
        T = _validate_temperature(T)
        _require_double_precision((self, horizon, T))
        return with_double_precision(solve_black_hole)(self.potentials, horizon, T)

    @with_default_settings
    def follow(
        self,
        T_over_mu: Iterable[ArrayLike],
        *,
        source: ArrayLike | None = None,
        boundary_condition: Callable[[Array, Array], Array] | None = None,
        start: DilatonBlackHole | None = None,
        T: ArrayLike | None = None,
        axion_over_mu: ArrayLike | None = None,
        magnetic_field_over_mu2: ArrayLike | None = None,
    ) -> list[DilatonBlackHole]:
        """Follow one branch of black holes in T/μ, by numerical continuation.

        Near the boundary φ = φ₁ r^-Δ + φ₂ r^(Δ - 3) + ..., with r = √h/z. Exactly one of `source`
        and `boundary_condition` is required.

        Args:
            T_over_mu: The positive values of T/μ at which to solve.
            source: The fixed value of φ₁/μ^Δ.
            boundary_condition: A function of φ₁/μ and φ₂/μ² that must vanish, such as Gubser and
                Rocha's φ₂ - φ₁²/√12. It requires V''(0) = 2, V'''(0) = 0 and α Y'(0) = 0.
            start: A black hole near the branch. By default, the branch is the one that extends to
                high temperature.
            T: The temperature of every black hole. It only sets the unit of energy.
            axion_over_mu: The fixed value of α/μ. By default 0.
            magnetic_field_over_mu2: The fixed value of B/μ². By default 0.

        Returns:
            One black hole for each value of `T_over_mu`, with its specific heats.

        Example:
            >>> import holofermi as hf
            >>> theory = hf.Action(V=lambda phi: 6 + phi**2, Z=1)
            >>> (bulk,) = theory.follow([0.5], source=0.1)
            >>> print(f"{bulk.source / bulk.chemical_potential:.6f}")
            0.100000
        """
        from holofermi.bulk.branch import Branch, compute_controls

        require(
            (source is None) != (boundary_condition is None),
            "T/μ fixes a black hole only with a boundary condition on φ: give one of `source` "
            "and `boundary_condition`.",
        )
        require(
            start is None or isinstance(start, DilatonBlackHole),
            "`start` must be a black hole of an Action.",
        )
        require(np.iterable(T_over_mu), "`T_over_mu` must be a list of temperatures.")
        ratios = [validate_real("`T_over_mu`", ratio) for ratio in T_over_mu]
        source_value = _validate_optional("`source`", source)
        fields = (
            _validate_optional("`axion_over_mu`", axion_over_mu),
            _validate_optional("`magnetic_field_over_mu2`", magnetic_field_over_mu2),
        )
        T = _validate_temperature(T)
        _require_double_precision((self, ratios, source_value, fields, T))
        with jax.enable_x64(True):
            exponent = _evaluate_at_origin(self.potentials)[-1]
            require(
                None not in map(get_concrete_value, (exponent, source_value, *fields, *ratios)),
                "Inside jit or vmap, choose a black hole by horizon data.",
            )
            for ratio in lax.stop_gradient(ratios):
                require(ratio > 0, f"`T_over_mu` is {ratio}, but it must be positive.")
            self._check_boundary_condition(boundary_condition is not None, fields[0])
            condition = boundary_condition or (lambda phi_1, phi_2: phi_1 - source_value)
            targets = [compute_controls(ratio, *fields) for ratio in ratios]
            return Branch(self.potentials, condition, exponent).follow(targets, start, T)

    def _check_boundary_condition(self, needs_response: bool, axion: ArrayLike) -> None:
        curvature = get_concrete_value(_evaluate_at_origin(self.potentials)[2]) or 0.0
        require(
            0 <= curvature < _BF_BOUND - _NORMALISATION_TOLERANCE,
            f"V''(0) is {curvature:.6g}. A boundary condition on φ needs 0 ≤ V''(0) < 9/4: choose "
            "the black hole by `phi_H` and `rho`.",
        )
        require(
            not needs_response
            or bool(_is_analytic(*lax.stop_gradient((self.potentials, axion**2)))),
            "`boundary_condition` needs φ₂, which is known for V''(0) = 2, V'''(0) = 0 and, with "
            "axions, Y'(0) = 0. Give `source` instead.",
        )


_is_analytic = jax.jit(is_analytic)


@jax.jit
def _evaluate_at_origin(potentials: Potentials) -> tuple[Array, ...]:
    """Return V, V', V'', Z and Y at φ = 0, and the exponent Δ."""
    V, zero = potentials.V, jnp.zeros(())
    return (
        V(zero),
        jax.grad(V)(zero),
        jax.grad(jax.grad(V))(zero),
        potentials.Z(zero),
        potentials.Y(zero),
        potentials.exponent,
    )


def _validate_optional(name: str, value: ArrayLike | None) -> Any:
    return 0.0 if value is None else validate_real(name, value)


def _validate_temperature(T: ArrayLike | None) -> Any:
    if T is None:
        return None
    T = validate_real("`T`", T)
    require(T > 0, f"`T` is {T}, but it must be positive: extremal black holes are not solved.")
    return T


def _require_double_precision(arguments: object) -> None:
    require(
        jax.enable_x64.value or not is_traced(arguments),
        'To differentiate or compile a black hole, call jax.config.update("jax_enable_x64", True).',
    )


@with_default_settings
def _apply_elementwise(function: Function, phi: ArrayLike) -> Any:
    def evaluate() -> Array:
        return jnp.vectorize(function)(jnp.asarray(phi, float))

    return (
        evaluate()
        if is_traced((function, phi))
        else np.asarray(with_double_precision(evaluate)())[()]
    )
