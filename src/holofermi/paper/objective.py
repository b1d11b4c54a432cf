"""Eq. 47 on a minibatch, with its gradient, by collocation or by the paper's Tsit5 solver."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from holofermi.bulk.fermion import Fermion
from holofermi.dirac import propagate
from holofermi.errors import AccuracyError, InputError
from holofermi.fitting.measurement import Measurement
from holofermi.inference.space import Values
from holofermi.io.user_code import contains_user_code
from holofermi.models.family import Family, Window
from holofermi.models.forward import ForwardModel, Probe, compute_rate_table
from holofermi.models.state import State
from holofermi.radial.mesh import Layout
from holofermi.spectra.data import Spectrum
from holofermi.spectra.loss import compute_divergence, find_reference_indices

# A batch is processed in chunks of this many points, so all batch sizes share one compiled program.
CHUNK_POINT_COUNT = 64
# The paper's solver tolerance (Section 5.3).
TOLERANCE = 1e-6
# The networks are evaluated on every row of a mesh, padding included, so a small mesh is truncated
# to this many rows.
_SMALL_MESH_ROW_COUNT = 16


class Target(NamedTuple):
    """ln χ at each point. If there are `anchors`, χ is Im G over its value at one of them."""

    omega: Any
    k: Any
    log_chi: Any
    anchors: Any = None  # indices of points
    anchor_index: Any = None  # for each point, an index of `anchors`

    @classmethod
    def from_dataset(cls, dataset: Measurement) -> Target:
        observable: Any = dataset.observable
        if count := np.count_nonzero(dataset.value <= 0):
            raise InputError(
                f"{dataset.metadata['source']} has {count} values that are not positive, where the "
                "paper's loss (Eq. 47) is undefined. Use the default method."
            )
        frequency, k = observable.points.values()
        (omega, bulk_k), log_chi = (
            observable.to_bulk(dataset.space.means, frequency, k),
            np.log(dataset.value),
        )
        if not dataset.rows:
            return cls(omega, bulk_k, log_chi)
        anchor = find_reference_indices(Spectrum(frequency, k, dataset.value))
        anchor_points, anchor_index = np.unique(anchor, return_inverse=True)
        return cls(omega, bulk_k, log_chi - log_chi[anchor], anchor_points, anchor_index)

    def compute_log_ratio(self, log_spectral: np.ndarray) -> np.ndarray:
        """ln(model/data) of χ, from ln Im G at all points."""
        if self.anchors is not None:
            log_spectral = log_spectral - log_spectral[self.anchors][self.anchor_index]
        return log_spectral - self.log_chi


class _Chunk(NamedTuple):
    """The points to solve at, and their summed loss as a function of ln Im G there."""

    omega: Array
    k: Array
    loss: Callable[[Array], Array]


def _build_chunk(target: Target, order: Array, start: Array, stop: Array) -> _Chunk:
    positions = start + jnp.arange(CHUNK_POINT_COUNT)
    batch_indices = solve_indices = order[jnp.minimum(positions, stop - 1)]
    if target.anchors is not None:
        anchor_points, anchor_index = target.anchors, target.anchor_index[batch_indices]
        if len(anchor_points) > CHUNK_POINT_COUNT:
            anchor_points, anchor_index = anchor_points[anchor_index], jnp.arange(CHUNK_POINT_COUNT)
        solve_indices = jnp.concatenate([batch_indices, anchor_points])

    def compute_loss(log_spectral: Array) -> Array:
        log_chi = log_spectral[:CHUNK_POINT_COUNT]
        if target.anchors is not None:
            log_chi -= log_spectral[CHUNK_POINT_COUNT + anchor_index]
        return compute_divergence(log_chi - target.log_chi[batch_indices]) @ (positions < stop)

    return _Chunk(target.omega[solve_indices], target.k[solve_indices], compute_loss)


class Objective(eqx.Module):
    """The loss of a family's parameters. If `thermal`, ω is in units of the member's 2πT_H."""

    family: Family
    mass: float
    target: Target
    thermal: bool = eqx.field(static=True)
    # The name and the size of each block of θ.
    blocks: tuple[tuple[str, int], ...] = eqx.field(static=True)
    # Unique to one fit if `family` has user code, so that `jax.jit` reads its globals again.
    trace_key: object = eqx.field(static=True, default=None)
    # The number of points solved between two mesh checks: large enough to amortise the check, and
    # small enough that Ctrl-C takes effect promptly.
    points_per_round: ClassVar[int]

    @classmethod
    def from_forward(cls, forward: ForwardModel, target: Target) -> Self:
        state = forward.state
        if state.family.ranges or not state.space.prior.free.all():
            raise InputError('`method="paper"` trains networks: its `model` is a NeuralGeometry.')
        blocks = tuple((name, len(prior.mean)) for name, prior in state.space.items())
        trace_key = object() if contains_user_code(jax.tree.structure(state.family)) else None
        mass = forward.probe.mass or 0.0
        return cls(state.family, mass, target, forward.thermal, blocks, trace_key)

    @property
    def _state(self) -> State:
        return State(self.family, Window.from_points(self.target.omega, self.target.k))

    def unpack_theta(self, theta: Any) -> Values:
        ends = np.cumsum([size for _, size in self.blocks])
        return {
            name: theta[end - size : end]
            for (name, size), end in zip(self.blocks, ends, strict=True)
        }

    def draw_starts(self, rng: np.random.Generator, count: int) -> np.ndarray:
        state = self._state
        return np.array(
            list(map(state.space.pack, self.family.draw_starts(state.window, rng, count)))
        )

    @abc.abstractmethod
    def solve_all_points(self, theta: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return ln Im G at all points, and the mesh (if any) for gradients near this θ."""

    @abc.abstractmethod
    def _compute_batch_gradient(
        self, theta: Array, mesh: Any, reduce_chunks: Callable
    ) -> tuple[Array, Array]:
        """Return the loss and its gradient.

        `reduce_chunks(accumulate, initial)` folds `accumulate` over the chunks of the batch.
        """

    def evaluate_loss(self, theta: np.ndarray) -> tuple[float, Any]:
        """Return the mean loss over all points, and a mesh for `compute_value_and_grad`.

        Raises `InputError` or `AccuracyError` if the solver fails on the geometry.
        """
        log_spectral, mesh = self.solve_all_points(theta)
        with np.errstate(all="ignore"):
            loss = float(np.mean(compute_divergence(self.target.compute_log_ratio(log_spectral))))
        if not np.isfinite(loss):
            raise AccuracyError("The loss is not finite on this geometry.")
        return loss, mesh

    def compute_value_and_grad(
        self, theta: Array, mesh: Any, order: Array, start: Any, stop: Any
    ) -> tuple[Array, Array]:
        """The summed loss of the points order[start:stop], and its gradient."""

        def reduce_chunks(accumulate: Callable[[_Chunk, Any], Any], initial: Any) -> Any:
            def step(carry: tuple) -> tuple:
                return carry[0] + CHUNK_POINT_COUNT, accumulate(
                    _build_chunk(self.target, order, carry[0], stop), carry[1]
                )

            # Tsit5 is slow to fail on an invalid geometry, so stop at the first non-finite loss.
            return lax.while_loop(
                lambda carry: (carry[0] < stop) & jnp.isfinite(carry[1][0]), step, (start, initial)
            )[1]

        return self._compute_batch_gradient(theta, mesh, reduce_chunks)


class Collocation(Objective):
    """The collocation solver, which evaluates the networks once per batch and has no cutoff."""

    points_per_round: ClassVar[int] = 40_000

    def solve_all_points(self, theta: np.ndarray) -> tuple[np.ndarray, Any]:
        arguments = self.unpack_theta(theta), self.target.omega, self.target.k
        forward = ForwardModel(self._state, Probe(self.mass), self.thermal).with_mesh(
            *arguments, TOLERANCE
        )
        assert forward.mesh is not None
        rows = slice(
            _SMALL_MESH_ROW_COUNT if forward.mesh.panel_count < _SMALL_MESH_ROW_COUNT else None
        )
        mesh = (*forward.mesh.nodes, forward.mesh.layout)
        return forward.compute_log_spectral(*arguments), jax.tree.map(
            lambda a: a[rows] if a.ndim else a, mesh
        )

    def _compute_batch_gradient(
        self, theta: Array, mesh: tuple[Array, Array, Layout], reduce_chunks: Callable
    ) -> tuple[Array, Array]:
        x, z, layout = mesh
        couplings = {"mass": self.mass, "charge": 1.0, "cutoff": 0.0}
        table, table_vjp = jax.vjp(
            lambda parameters: compute_rate_table(
                self.family, self.unpack_theta(parameters), couplings, x, z, self.thermal
            ),
            theta,
        )

        def accumulate(chunk: _Chunk, total: tuple[Array, Array]) -> tuple[Array, Array]:
            value, derivative = propagate.compute_vjp(
                table,
                layout,
                propagate.Points(chunk.omega, chunk.k, jnp.zeros(len(chunk.k), complex), 1.0),
                lambda source, *_: chunk.loss(propagate.compute_log_spectral(source)),
                lambda accumulator, row, derivative: accumulator.at[row].add(derivative.sum(-1)),
                total[1],
            )
            return total[0] + value, derivative

        value, derivative = reduce_chunks(accumulate, (0.0, jnp.zeros_like(table)))
        return value, table_vjp(derivative)[0]


class Tsit5(Objective):
    """The paper's solver, with its cutoffs."""

    points_per_round: ClassVar[int] = 4_000

    @eqx.filter_jit
    def _compute_log_spectral(self, theta: Any, omega: Array, k: Array) -> Array:
        from holofermi.dirac.tsit5 import compute_cutoff_log_spectral

        bulk, fermion = self.family.build_background(self.unpack_theta(theta)), Fermion(self.mass)
        unit = 2 * jnp.pi * bulk.temperature if self.thermal else 1.0
        return compute_cutoff_log_spectral(bulk, fermion, unit * omega, k, TOLERANCE)

    def solve_all_points(self, theta: np.ndarray) -> tuple[np.ndarray, Any]:
        return np.asarray(self._compute_log_spectral(theta, self.target.omega, self.target.k)), None

    def _compute_batch_gradient(
        self, theta: Array, mesh: None, reduce_chunks: Callable
    ) -> tuple[Array, Array]:
        def accumulate(chunk: _Chunk, total: tuple[Array, Array]) -> tuple[Array, Array]:
            value, gradient = jax.value_and_grad(
                lambda parameters: chunk.loss(
                    self._compute_log_spectral(parameters, chunk.omega, chunk.k)
                )
            )(theta)
            return total[0] + value, total[1] + gradient

        return reduce_chunks(accumulate, (0.0, jnp.zeros_like(theta)))


SOLVERS: dict[str, type[Collocation | Tsit5]] = {"collocation": Collocation, "tsit5": Tsit5}
