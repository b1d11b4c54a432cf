"""A user's function with named parameters to fit."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from holofermi.errors import InputError
from holofermi.inference.parameter import Parameter, to_parameter
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.terms.base import Block


@dataclass(frozen=True, eq=False)
class UserFunction:
    """`function(*variables, **parameters)`, written in NumPy or in `jax.numpy`.

    It is called on concrete arrays and differenced, so it needs no derivative and no compilation.
    """

    function: Callable[..., Any]
    variable_names: Sequence[str]
    parameters: Mapping[str, Parameter | float]

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.function).bind(*self.variable_names, **self.parameters)
        except TypeError as error:
            call = ", ".join([*self.variable_names, *(f"{name}=..." for name in self.parameters)])
            raise InputError(
                f"{self.name} cannot be called as {self.name}({call}): {error}. Give each of its "
                "parameters a number, which is fixed, or an hf.Parameter, which is fitted."
            ) from None

    def __repr__(self) -> str:
        return ", ".join([self.name, *(f"{name}={p!r}" for name, p in self.parameters.items())])

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "function")

    @cached_property
    def blocks(self) -> dict[str, Block]:
        parameters = {name: to_parameter(name, value) for name, value in self.parameters.items()}
        return {
            name: Block(parameter.build_prior(name), parameter.scope, is_default=False)
            for name, parameter in parameters.items()
        }

    def __call__(self, values: Values, *variables: Floats | float) -> Floats:
        """Return the function at the parameters in `values`, broadcast over the `variables`."""
        function = self.function
        if "jax" in sys.modules:  # otherwise the function does not use it
            from holofermi.precision import with_double_precision

            function = with_double_precision(function)
        result = np.asarray(function(*variables, **{name: values[name] for name in self.blocks}))
        if result.dtype.kind not in "iuf" or result.dtype == np.float32:
            raise InputError(
                f"{self.name} returned {result.dtype} values, but it must return real numbers in "
                "double precision."
            )
        shape = np.broadcast_shapes(*map(np.shape, variables))
        try:
            return np.broadcast_to(result, shape) * 1.0
        except ValueError:
            raise InputError(
                f"{self.name} returned the shape {result.shape}, but its arguments broadcast to "
                f"{shape}. It must work element by element."
            ) from None
