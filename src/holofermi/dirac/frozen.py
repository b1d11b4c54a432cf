"""G on a frozen mesh, as a pure and differentiable function of the background and the fermion."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac import batch, propagate, solver
from holofermi.dirac.green import flatten_points
from holofermi.dirac.probe import DiracProbe
from holofermi.dirac.propagate import (
    OutputKind,
    Points,
    Table,
    compute_log_spectral,
    compute_real_green,
    get_output_kind,
)
from holofermi.dirac.rates import LAPSE, MASS, tabulate_rates
from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.precision import is_traced, with_default_settings
from holofermi.radial.chunks import map_chunks
from holofermi.radial.mesh import BOUNDARY_POINT, NEAR_BOUNDARY, Layout, Mesh

Observable = Callable[..., Array]


@functools.partial(jax.jit, static_argnames="observable")
def _compute_values(table: Table, layout: Layout, points: Points, observable: Observable) -> Array:
    def solve(chunk: Points) -> Array:
        output_kind = get_output_kind(observable)
        rows = propagate.solve_boundary_values(table, layout, chunk, output_kind)
        return observable(*rows[: 1 + (output_kind is OutputKind.RESPONSE)])

    return map_chunks(solve, points)


@functools.partial(jax.jit, static_argnames="observable")
def _compute_derivatives(
    table: Table, layout: Layout, points: Points, observable: Observable
) -> tuple[Array, Array]:
    def solve(chunk: Points) -> tuple[Array, Array]:
        return propagate.compute_vjp(
            table,
            layout._replace(row_count=len(table)),
            chunk,
            observable,
            lambda all_rows, row, derivative: all_rows.at[row].add(derivative),
            jnp.zeros((*table.shape, len(chunk.k))),
        )

    return map_chunks(solve, points)


def build_differentiable_observable(
    mesh: Mesh,
    omega: np.ndarray,
    k: np.ndarray,
    observable: Observable = compute_log_spectral,
    alternative: bool = False,
) -> Callable[[Table], Array]:
    """Return `observable` at flat arrays of points, as a differentiable function of the rates."""
    points, row_count = Points.from_arrays(omega, k, alternative), mesh.panel_count + 1
    points = points._replace(sign=np.full(len(k), points.sign))  # `map_chunks` splits every leaf

    @jax.custom_jvp
    def evaluate_observable(table: Table) -> Array:
        return _compute_values(table, mesh.layout, points, observable)

    @evaluate_observable.defjvp
    @with_default_settings  # JAX may trace this rule after the Solver has returned
    def compute_jvp(primals: tuple[Table], tangents: tuple[Table]) -> tuple[Array, Array]:
        value, derivative = _compute_derivatives(
            primals[0][:row_count], mesh.layout, points, observable
        )
        return value, jnp.tensordot(tangents[0][:row_count], derivative, 3)

    return evaluate_observable


def _is_valid_table(table: Table | np.ndarray, min_mass: float) -> Array:
    """Return whether the fields are finite and positive on the mesh, f(0) = 1 and m > -1/2."""
    boundary_rates = table[BOUNDARY_POINT]
    normalised = abs(boundary_rates[LAPSE, 1] / NEAR_BOUNDARY - 1) < 1e-12
    return (abs(table.sum()) < np.inf) & normalised & (boundary_rates[MASS, 0] > min_mass)


class Solver:
    """G₂₂ at fixed points, as a pure function for `jax.grad`, `jit` and `vmap`.

    The mesh is chosen and checked for `bulk` and `fermion`, and then frozen. At parameters far
    from those, check it with `error`. Invalid parameters raise `InputError` if they are concrete,
    and give NaN if they are traced. JAX must be in 64-bit mode.

    Args:
        bulk: A background with a thermal or an extremal horizon.
        fermion: The probe fermion.
        omega: Real frequencies, in units of the horizon radius; nonzero at T = 0.
        k: Real momenta in the same units, which broadcast with `omega`.
        tolerance: Relative accuracy of the mesh for this `bulk` and `fermion`.

    Example:
        >>> jax.config.update("jax_enable_x64", True)
        >>> fermion = hf.Fermion(mass=0.25)
        >>> solver = hf.Solver(hf.EinsteinMaxwell(Q=1.0), fermion, omega=0.5, k=0.7)
        >>> slope = jax.grad(lambda Q: solver(hf.EinsteinMaxwell(Q), fermion))(1.0)
        >>> round(float(slope), 4)
        4.2701
    """

    @with_default_settings
    @as_entry_point
    def __init__(
        self,
        bulk: Bulk,
        fermion: Fermion,
        omega: ArrayLike,
        k: ArrayLike,
        *,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> None:
        _require_double_precision()
        if is_traced((bulk, fermion, omega, k)):
            raise InputError(
                "Create the Solver outside jax.grad, jit and vmap, and call it inside."
            )
        self._omega, self._k, self._shape = flatten_points(omega, k)
        if np.iscomplexobj(self._omega) or np.iscomplexobj(self._k) or not len(self._k):
            raise InputError("A Solver needs at least one point, with real ω and k.")
        self._probe = _create_frozen_probe(bulk, fermion)
        self._probe.require_horizon_panel(self._omega)
        self.tolerance = tolerance
        self._meshes: dict[bool, Mesh] = {}
        self._get_mesh(with_response=False)

    def _get_mesh(self, with_response: bool) -> Mesh:
        if with_response not in self._meshes:
            # The mesh for Re G is built on first use, which may be during a user's `jit` trace.
            with jax.core.eval_context():
                request = self._omega, self._k, with_response, self.tolerance
                self._probe.check_points(*request[:3])
                meshes = self._probe.generate_meshes(*request)
                self._meshes[with_response] = solver.refine_to_tolerance(
                    self._probe, meshes, *request
                ).coarse
        return self._meshes[with_response]

    @with_default_settings
    def _evaluate_observable(self, bulk: Bulk, fermion: Fermion, observable: Observable) -> Array:
        _require_double_precision()
        with_response = observable is not compute_log_spectral
        mesh = self._get_mesh(with_response)
        boundary = bulk.asymptotics
        if boundary.throat != self._probe.profile.boundary.throat:
            raise InputError(
                f"`bulk` has an {bulk.boundary} boundary, but this Solver was created for an "
                f"{self._probe.bulk.boundary} boundary. Create a new Solver."
            )
        table = tabulate_rates(bulk, fermion, *mesh.nodes)
        if is_traced(table):
            values = build_differentiable_observable(mesh, self._omega, self._k, observable)(table)
            return (
                values * jnp.where(_is_valid_table(table, boundary.min_mass), 1.0, jnp.nan)
            ).reshape(self._shape)
        if not _is_valid_table(np.asarray(table), boundary.min_mass):
            solver.get_probe(bulk, fermion)
        points = Points.from_arrays(self._omega, self._k)
        return observable(
            *batch.solve_boundary_values(table, mesh, points, get_output_kind(observable))
        ).reshape(self._shape)

    def log_spectral(self, bulk: Bulk, fermion: Fermion) -> Array:
        """Return ln Im G for `bulk` and `fermion`, with the broadcast shape of `omega` and `k`."""
        return self._evaluate_observable(bulk, fermion, compute_log_spectral)

    @with_default_settings
    def spectral(self, bulk: Bulk, fermion: Fermion) -> Array:
        """Return Im G for `bulk` and `fermion`, with the broadcast shape of `omega` and `k`.

        `solver(bulk, fermion)` is equivalent.
        """
        return jnp.exp(self.log_spectral(bulk, fermion))

    __call__ = spectral

    @with_default_settings
    def green(self, bulk: Bulk, fermion: Fermion) -> Array:
        """Return the complex G for `bulk` and `fermion`, with the broadcast shape of the points.

        The first call builds a second mesh, which is checked for Re G too.
        """
        return self._evaluate_observable(bulk, fermion, compute_real_green) + 1j * self.spectral(
            bulk, fermion
        )

    @with_default_settings
    def error(self, bulk: Bulk, fermion: Fermion) -> float:
        """Return the frozen mesh's maximum relative error for a concrete `bulk` and `fermion`.

        It is the error of Im G, and of G too if `green` has been called, against an adaptive
        solution at a tenth of `tolerance`.
        """
        probe, errors = solver.get_probe(bulk, fermion), []
        for with_response, mesh in self._meshes.items():
            tolerance = max(self.tolerance / 10, 1e-11)
            exact = solver.solve_points(probe, self._omega, self._k, with_response, tolerance)
            frozen_probe = _create_frozen_probe(bulk, fermion)
            frozen = frozen_probe.solve([mesh], self._omega, self._k, with_response)[0]
            frozen[0], exact[0] = abs(frozen[0]), abs(exact[0])
            errors.append(np.fmin(solver.compute_relative_errors(frozen, exact).max(), np.inf))
        return float(max(errors))


def _create_frozen_probe(bulk: Bulk, fermion: Fermion) -> DiracProbe:
    probe = solver.create_probe(bulk, fermion)
    probe.frozen = True
    return probe


def _require_double_precision() -> None:
    if not jax.config.jax_enable_x64:  # type: ignore[attr-defined]
        raise InputError(
            "A Solver needs 64-bit precision. Start your program with "
            'jax.config.update("jax_enable_x64", True).'
        )
