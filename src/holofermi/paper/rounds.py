"""A compiled round of Adam or of BFGS for one candidate, on one mesh."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import optimistix
from jax import lax
from jaxtyping import Array

from holofermi.paper.objective import Objective

# The maximum number of epochs or steps in a round. The mesh is rebuilt and checked between rounds.
MAX_ROUND_LENGTH = 100

_adam = optax.scale_by_adam()
init_adam = jax.jit(_adam.init)


@jax.jit
def run_adam_round(
    objective: Objective,
    theta: Array,
    state: Any,
    mesh: Any,
    orders: Array,
    epochs: Array,
    batch_size: Array,
    learning_rate: Array,
) -> tuple[Array, Any, Array]:
    """The parameters, the state and each epoch's mean loss; `orders` shuffles each epoch."""
    point_count = orders.shape[1]

    def run_epoch(epoch_index: Array, carry: tuple) -> tuple:
        def run_batch(i: Array, carry: tuple) -> tuple:
            theta, state, losses = carry
            start, stop = i * batch_size, jnp.minimum((i + 1) * batch_size, point_count)
            loss, gradient = objective.compute_value_and_grad(
                theta, mesh, orders[epoch_index], start, stop
            )
            direction, state = _adam.update(gradient / (stop - start), state)
            return (
                theta - learning_rate * direction,
                state,
                losses.at[epoch_index].add(loss / point_count),
            )

        return lax.fori_loop(0, (point_count + batch_size - 1) // batch_size, run_batch, carry)

    return lax.fori_loop(0, epochs, run_epoch, (theta, state, jnp.zeros(MAX_ROUND_LENGTH)))


def _build_bfgs(tolerance: Any) -> Any:
    return optimistix.BFGS(rtol=tolerance, atol=tolerance)


@jax.jit
def init_bfgs(theta: Array) -> Any:
    scalar = jax.ShapeDtypeStruct((), theta.dtype)
    return _build_bfgs(0.0).init(None, theta, None, {}, scalar, None, frozenset())


@jax.jit
def run_bfgs_round(
    objective: Objective, theta: Array, state: Any, mesh: Any, steps: Array, tolerance: Array
) -> tuple[Array, Any, Array]:
    """The parameters, the state and the mean loss after each step, or NaN once it has converged.

    It minimises the sum over the points, as Eq. 47 is printed.
    """
    point_count, solver = len(objective.target.k), _build_bfgs(tolerance)

    def compute_loss(theta: Array, _: None) -> tuple[Array, None]:
        value, gradient = objective.compute_value_and_grad(
            lax.stop_gradient(theta), mesh, jnp.arange(point_count), 0, point_count
        )
        # The gradient comes from an adjoint solve, so optimistix differentiates a linear surrogate.
        return value + gradient @ (theta - lax.stop_gradient(theta)), None

    def step(carry: tuple) -> tuple:
        step_index, theta, state, losses = carry
        theta, state, _ = solver.step(compute_loss, theta, None, {}, state, frozenset())
        # Step -1 only evaluates the loss on the new mesh; step 0 overwrites its entry.
        return (
            step_index + 1,
            theta,
            state,
            losses.at[jnp.maximum(step_index, 0)].set(state.f_info.f / point_count),
        )

    # On a new mesh, re-evaluate the loss but keep the Hessian approximation.
    state = eqx.tree_at(lambda s: (s.first_step, s.y_eval), state, (jnp.array(True), theta))
    return lax.while_loop(
        lambda carry: (carry[0] < steps) & ~carry[2].terminate,
        step,
        (-1, theta, state, jnp.full(MAX_ROUND_LENGTH, jnp.nan)),
    )[1:]
