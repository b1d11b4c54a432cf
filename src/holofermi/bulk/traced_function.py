"""A user's function of one number, traced once so that later changes of globals do not apply."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.io.programs import compute_code_key
from holofermi.precision import with_double_precision


@dataclasses.dataclass(frozen=True)
class _Trace:
    """Compares by its lowered code, so that `jax.jit` recompiles exactly if that has changed."""

    code_key: Hashable
    jaxpr: Any = dataclasses.field(compare=False, repr=False)
    static_part: Any = dataclasses.field(compare=False, repr=False)  # of the original function

    def __repr__(self) -> str:
        return repr(self.static_part)


class TracedFunction(eqx.Module):
    """A real function of one number, as a pytree of its parameters and of the values it read."""

    parameters: Any  # the numerical leaves of the original function, if it is a pytree
    constants: list[Any]
    trace: _Trace = eqx.field(static=True)

    def __call__(self, argument: ArrayLike) -> Array:
        return _evaluate_jaxpr(self.trace.jaxpr, self.constants, self.parameters, argument)

    def __reduce__(self) -> tuple:
        return trace_function, (eqx.combine(self.parameters, self.trace.static_part),)


def _evaluate_jaxpr(jaxpr: Any, constants: list, parameters: Any, argument: ArrayLike) -> Array:
    inputs = *jax.tree.leaves(parameters), jnp.asarray(argument, float)
    return jax.core.eval_jaxpr(jaxpr, constants, *inputs)[0]


@with_double_precision
def trace_function(function: Callable[[Array], ArrayLike] | float) -> TracedFunction:
    """Trace a function or a constant. Raises `TypeError` unless its value is one real number."""
    parameters, static_part = eqx.partition(function, eqx.is_array_like)

    def evaluate(parameters: Any, argument: Array) -> Array:
        combined = eqx.combine(parameters, static_part)
        value = jnp.asarray(combined(argument) if callable(combined) else combined)
        if value.shape or jnp.iscomplexobj(value):
            raise TypeError("its value is not one real number")
        return value.astype(float)

    zero = np.float64(0.0)
    closed_jaxpr = jax.make_jaxpr(evaluate)(parameters, zero)
    constants = [jnp.array(constant) for constant in closed_jaxpr.consts]
    # The derivative is included, because a custom rule for it is no part of the value's code.
    with_slope = jax.value_and_grad(functools.partial(_evaluate_jaxpr, closed_jaxpr.jaxpr), 2)
    code_key, _ = compute_code_key(with_slope, constants, parameters, zero)
    trace = _Trace(code_key, closed_jaxpr.jaxpr, static_part)
    return TracedFunction(parameters, constants, trace)
