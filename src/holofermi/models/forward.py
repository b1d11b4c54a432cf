"""ln Im G and its Jacobian, as functions of the named parameters of a fit."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac import batch, interpolated
from holofermi.dirac.meshing import build_fit_mesh
from holofermi.dirac.rates import DIPOLE, LAPSE, MASS, MOMENTUM, POTENTIAL, compute_rates
from holofermi.inference.dataset import Jacobian
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.programs import SMALL_PROGRAM_OPTIONS, Program
from holofermi.models.family import BackgroundBuilder, Family
from holofermi.models.state import State, split_columns
from holofermi.precision import with_double_precision
from holofermi.radial.mesh import FIRST_PANEL, Mesh

# The prior's standard deviation of ln(1 + 2m): m = -0.49 and m = 2 are both within 2.5σ of 0.
_MASS_SIGMA = 1.6
# The same, around an `expected_mass`.
_EXPECTED_MASS_SIGMA = 0.1
# The prior's standard deviation of the dipole coupling p. The Mott gap opens near p = 4.
_DIPOLE_SIGMA = 3.0
# The z at which the paper evaluates G.
CUTOFF = 1e-4
# The width in ln z of the panels that extend a mesh to `CUTOFF`.
_CUTOFF_PANEL_WIDTH = 2.6
# A mesh may have this many panels, plus |ω| + |k|. An extremal black hole at 1e-12 needs about 50.
_MAX_PANELS = 100
# A table is differentiated this many rows at a time, so that its padding costs nothing.
_CHUNK_ROW_COUNT = 8


@dataclasses.dataclass(frozen=True)
class Probe:
    """The fermion of a spectrum, and where its G was evaluated. A field that is None is inferred.

    A `charge` of None is 1 unless the family has a range for it. A `cutoff` of 1 evaluates G at
    z = 1e-4, as the paper does, and 0 at the boundary; other values represent other cutoffs.
    """

    mass: float | None = 0.0
    charge: float | None = None
    dipole: float | None = 0.0
    cutoff: float | None = 0.0
    component: str = "22"
    alternative: bool = False  # the other quantisation, in AdS2
    expected_mass: float | None = None  # the centre of a narrow prior of an inferred mass


class Linearised(NamedTuple):
    """ln Im G at each point, with its derivatives by the parameters, by ω and by k."""

    log_spectral: np.ndarray
    jacobian: Jacobian
    by_omega: np.ndarray
    by_k: np.ndarray


def compute_rate_table(
    family: BackgroundBuilder,
    family_values: Values,
    couplings: Values,
    x: Any,
    z: Any,
    thermal: bool,
    first_row: Any = 0,
) -> Array:
    """Return the rates of the radial equation. If `thermal`, ω is in units of 2πT_H."""
    bulk = family.build_background(family_values)
    fermion = Fermion(couplings["mass"], couplings["charge"], dipole=couplings.get("dipole"))
    unit = 2 * jnp.pi * bulk.temperature if thermal else 1.0
    rate, row = np.arange(5)[:, None], first_row + np.arange(len(x))[:, None, None]
    # Between a cutoff and z = 0 only the mass acts, so that the solution is exactly z^±m there.
    beyond = (row < FIRST_PANEL) & (rate != MASS)
    factor = jnp.where(rate == LAPSE, unit, 1.0) * (1 - couplings["cutoff"] * beyond)
    return compute_rates(bulk, fermion, x, z) * factor


_compiled_rate_table = Program(compute_rate_table, SMALL_PROGRAM_OPTIONS)


@Program
def _differentiate_rate_table(
    family: BackgroundBuilder,
    family_values: Values,
    couplings: Values,
    x: Any,
    z: Any,
    rows: Any,
    thermal: bool,
    varied: tuple,
) -> tuple[Array, Array]:
    """Return the table, and its derivatives by `family_values`, the `varied` couplings, ω and k.

    The derivatives have the shape (rows, directions, 5, stages). Padding beyond `rows` may be 0.
    """
    flat, unravel = ravel_pytree((family_values, {name: couplings[name] for name in varied}))
    # The equation holds ω lapse + potential and k momentum + dipole (see `dirac.rates`), so ∂/∂ω
    # is a change of the potential by the lapse, and ∂/∂k one of the dipole term by the momentum's.
    shifts = np.zeros((-(len(flat) + 2) % batch.TANGENT_BATCH_SIZE + 2, 5, 5))
    shifts[0, POTENTIAL, LAPSE] = shifts[1, DIPOLE, MOMENTUM] = 1.0

    def fill_chunk(block: Array, arrays: tuple[Array, Array]) -> tuple[Array, ...]:
        first = block * _CHUNK_ROW_COUNT
        chunk_x, chunk_z = (
            lax.dynamic_slice_in_dim(nodes, first, _CHUNK_ROW_COUNT) for nodes in (x, z)
        )

        def compute_table(theta: Array) -> Array:
            family_values, changed = unravel(theta)
            return compute_rate_table(
                family, family_values, couplings | changed, chunk_x, chunk_z, thermal, first
            )

        compute_jvps = jax.vmap(lambda v: jax.jvp(compute_table, (flat,), (v,)), out_axes=(None, 1))
        table, tangent = compute_jvps(jnp.eye(len(flat)))
        tangent = jnp.concatenate([tangent, jnp.einsum("dab,rbn->rdan", shifts, table)], axis=1)
        pairs = zip(arrays, (table, tangent), strict=True)
        return tuple(lax.dynamic_update_slice_in_dim(*pair, first, 0) for pair in pairs)

    (capacity, stages), directions = x.shape, len(flat) + len(shifts)
    empty = jnp.zeros((capacity, 5, stages)), jnp.zeros((capacity, directions, 5, stages))
    return lax.fori_loop(0, -(-rows // _CHUNK_ROW_COUNT), fill_chunk, empty)


@dataclasses.dataclass(frozen=True, eq=False)
class ForwardModel:
    """A fermion in one black hole of a family. Call `with_mesh` before computing a spectrum."""

    state: State
    probe: Probe = Probe()
    thermal: bool = False  # whether ω is in units of the black hole's own 2πT_H
    mesh: Mesh | None = None
    tolerance: float = 0.0  # of the mesh, and of the interpolation between many points

    @functools.cached_property
    def fermion_space(self) -> ParameterSpace:
        """The fermion's inferred blocks, among ln(1 + 2m), the charge, the dipole, the cutoff."""
        probe, widths = self.probe, {"mass": _MASS_SIGMA, "dipole": _DIPOLE_SIGMA, "cutoff": 1.0}
        widths |= {"charge": 1.0} if self.state.family.charge_range else {}
        priors = {name: make_gaussian_prior(0.0, width) for name, width in widths.items()}
        if probe.expected_mass is not None:
            centre = math.log1p(2 * probe.expected_mass)
            priors["mass"] = make_gaussian_prior(centre, _EXPECTED_MASS_SIGMA)
        inferred = (name for name in priors if getattr(probe, name) is None)
        return ParameterSpace({f"fermion.{name}": priors[name] for name in inferred})

    @functools.cached_property
    def space(self) -> ParameterSpace:
        return self.state.space | self.fermion_space

    def compute_couplings(self, values: Values) -> tuple[Values, Values]:
        """Return the fermion's couplings, and each inferred one's derivative by its block."""
        probe, charge_range = self.probe, self.state.family.charge_range
        couplings = {"mass": probe.mass, "charge": 1.0 if probe.charge is None else probe.charge}
        couplings |= {"cutoff": probe.cutoff} | (
            {} if probe.dipole == 0 else {"dipole": probe.dipole}
        )
        slopes: Values = {}
        for block in self.fermion_space:
            name, u = block.removeprefix("fermion."), values[block]
            if name == "mass":
                couplings[name], slopes[name] = np.expm1(u) / 2, np.exp(u) / 2
            elif name == "charge" and charge_range:
                couplings[name], slopes[name] = charge_range(u), charge_range.compute_slope(u)
            else:
                couplings[name], slopes[name] = u, 1.0
        return {name: np.asarray(value, float) for name, value in couplings.items()}, slopes

    def build_fermion(self, values: Values) -> Fermion:
        couplings = {
            name: float(value) for name, value in self.compute_couplings(values)[0].items()
        }
        return Fermion(couplings["mass"], couplings["charge"], dipole=couplings.get("dipole"))

    def build_system(self, values: Values) -> tuple[Bulk, Fermion]:
        return self.state.build_background(values), self.build_fermion(values)

    def _expand_points(
        self, omega: np.ndarray, k: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the points at which G₂₂ is needed, and the signs of k: G₁₁(k) is G₂₂(-k)."""
        signs = np.array({"22": [1.0], "11": [-1.0], "trace": [1.0, -1.0]}[self.probe.component])
        return np.tile(omega, len(signs)), np.outer(signs, k).ravel(), signs

    @with_double_precision
    def with_mesh(
        self, values: Values, omega: np.ndarray, k: np.ndarray, tolerance: float, check: bool = True
    ) -> Self:
        """Return a copy with a mesh on which ln Im G is accurate to `tolerance`, or to round-off.

        Raises `InputError` if the geometry is invalid, and `AccuracyError` if no mesh is found.
        """
        (bulk, fermion), (omega, k, _) = self.build_system(values), self._expand_points(omega, k)
        omega = omega * (2 * np.pi * float(bulk.temperature) if self.thermal else 1.0)
        max_panels = _MAX_PANELS + self.state.window.omega + self.state.window.k
        options: Any = {
            "check": check,
            "max_panel_count": max_panels,
            "alternative": self.probe.alternative,
        }
        mesh = build_fit_mesh(bulk, fermion, omega, k, tolerance, **options).mesh
        if self.probe.cutoff != 0:
            last, end = mesh.edges[-1], math.log(1 / CUTOFF - 1)
            steps = math.ceil((end - last) / _CUTOFF_PANEL_WIDTH * (1 if tolerance > 1e-8 else 1.5))
            extra_edges = np.linspace(last, end, max(steps, 1) + 1)[1:]
            mesh = dataclasses.replace(
                mesh, edges=np.append(mesh.edges[mesh.edges < end], extra_edges)
            )
        return dataclasses.replace(self, mesh=mesh, tolerance=tolerance)

    def _build_arguments(
        self, values: Values, slopes: bool = False
    ) -> tuple[Any, Values, Values, Any, Any]:
        assert self.mesh is not None
        state, couplings = self.state, self.compute_couplings(values)[0]
        family_values, (x, z) = state.compute_local_values(values), self.mesh.nodes
        return state.expand_at(family_values, slopes), family_values, couplings, x, z

    @with_double_precision
    def compute_log_spectral(self, values: Values, omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        """Return ln Im G at flat arrays of points, within the range that the mesh was built for."""
        assert self.mesh is not None
        omega, k, signs = self._expand_points(omega, k)
        table = _compiled_rate_table(*self._build_arguments(values), thermal=self.thermal)
        terms = interpolated.compute_log_spectral(
            table, self.mesh, omega, k, self.probe.alternative, self.tolerance
        )
        return np.logaddexp.reduce(terms.reshape(len(signs), -1))

    @with_double_precision
    def linearise_amplitudes(self, values: Values, omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        """Return an array of shape (value and ∂/∂ω, source and response, terms of G, points)."""
        assert self.mesh is not None
        omega, k, signs = self._expand_points(omega, k)
        table = _compiled_rate_table(*self._build_arguments(values), thermal=self.thermal)
        rows = interpolated.linearise_amplitudes(table, self.mesh, omega, k)
        return rows.reshape(2, 2, len(signs), -1)

    @with_double_precision
    def linearise(self, values: Values, omega: np.ndarray, k: np.ndarray) -> Linearised:
        assert self.mesh is not None
        (omega, k, signs), arguments = (
            self._expand_points(omega, k),
            self._build_arguments(values, slopes=True),
        )
        family_values, slopes = arguments[1], self.compute_couplings(values)[1]
        # The mass and the cutoff are always varied, so that freeing them compiles nothing new.
        varied = dict.fromkeys(sorted({"mass", "cutoff", *slopes}), 0.0)
        rows = self.mesh.layout.row_count
        table, tangent = _differentiate_rate_table(
            *arguments, rows, thermal=self.thermal, varied=tuple(varied)
        )
        size = sum(map(np.size, family_values.values()))
        omega_column = size + len(varied)
        options = self.probe.alternative, self.tolerance, omega_column + 2
        log, columns = interpolated.linearise_log_spectral(
            table, tangent, self.mesh, omega, k, *options
        )
        by_k = columns[:, omega_column + 1] * np.repeat(signs, len(k) // len(signs))
        if len(signs) == 2:
            log, terms = np.logaddexp(*log.reshape(2, -1)), log.reshape(2, -1)
            fractions = np.exp(terms - log)
            columns = np.einsum("sp,spd->pd", fractions, columns.reshape(2, len(log), -1))
            by_k = np.sum(fractions * by_k.reshape(2, -1), axis=0)
        by_coupling = split_columns(columns[:, size:], varied)
        jacobian = self.state.apply_chain_rule(values, split_columns(columns, family_values))
        jacobian |= {f"fermion.{name}": by_coupling[name] * slopes[name] for name in slopes}
        return Linearised(log, jacobian, columns[:, omega_column], by_k)

    def with_model(self, family: Family | None = None, **probe: Any) -> Self:
        """Return a copy without a mesh, for another `family` or other fields of the `probe`."""
        state = dataclasses.replace(self.state, family=family or self.state.family)
        changed = dataclasses.replace(self.probe, **probe)
        return dataclasses.replace(self, state=state, probe=changed, mesh=None)
