"""What every public function does on entry: it converts scalars and resets NumPy's error modes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np


def to_builtin_scalar(value: Any) -> Any:
    """Convert a scalar or 0-d array of NumPy, JAX or xarray, or a tuple of them, to Python's type.

    Other values, and JAX's tracers, are returned unchanged. So is `np.float64`, which is a `float`.
    """
    if type(value) is tuple:
        return tuple(map(to_builtin_scalar, value))
    if isinstance(value, float | complex) or getattr(value, "ndim", None) != 0:
        return value
    try:
        return np.asanyarray(value).tolist()
    except TypeError:  # a tracer has no concrete value
        return value


def convert_scalar_fields(instance: Any) -> None:
    """Apply `to_builtin_scalar` to each field of a dataclass, from its `__post_init__`."""
    for field in dataclasses.fields(instance):
        object.__setattr__(instance, field.name, to_builtin_scalar(getattr(instance, field.name)))


def relax_errstate() -> np.errstate:
    """Return a context with NumPy's default error modes, in which ignored errors stay ignored.

    The package's exponentials underflow by design, which `np.errstate(all="raise")` would reject.
    """
    modes: dict[str, Any] = {
        error: "ignore" if mode == "ignore" or error == "under" else "warn"
        for error, mode in np.geterr().items()
    }
    return np.errstate(**modes)


def as_entry_point[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function: apply `to_builtin_scalar` to its arguments, and `relax_errstate`.

    JAX's settings are handled in `holofermi.precision`, so that this module does not import JAX.
    """

    @functools.wraps(function)
    def call_entry_point(*args: Any, **kwargs: Any) -> R:
        converted = {name: to_builtin_scalar(value) for name, value in kwargs.items()}
        with relax_errstate():
            return function(*to_builtin_scalar(args), **converted)

    return call_entry_point
