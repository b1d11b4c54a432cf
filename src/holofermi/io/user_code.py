"""Detect a user's classes and functions, whose globals no cache key covers."""

import functools
import io
import pickle
import types
from collections.abc import Hashable
from pathlib import Path
from typing import Any

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Code from these packages depends on its arguments and closure only. Any other is user code.
_LIBRARY_PACKAGES = ("holofermi", "builtins", "functools", "jax", "jaxlib", "equinox", "numpy")


class _UserCodeDetector(pickle.Pickler):
    """Uses pickle's traversal to visit every object that a value holds or a closure captures."""

    def reducer_override(self, value: Any) -> Any:
        definition = value if isinstance(value, type | types.FunctionType) else type(value)
        package = str(definition.__module__).partition(".")[0]
        if package == "typing":  # a generic function's closure holds its type parameters
            return tuple, ()
        if package not in _LIBRARY_PACKAGES:
            raise pickle.PicklingError(f"{definition} is user code.")
        code = value.__code__ if isinstance(value, types.FunctionType) else None
        if code is None or not Path(code.co_filename).is_relative_to(_PACKAGE_DIRECTORY):
            return NotImplemented
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return tuple, ([closure, value.__defaults__, value.__kwdefaults__],)


@functools.lru_cache(256)
def contains_user_code(*static_values: Hashable) -> bool:
    """Return whether pytree structures or static arguments contain a user's class or function.

    A value that cannot be traversed counts as user code.
    """
    try:
        _UserCodeDetector(io.BytesIO()).dump(static_values)
    except pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError:
        return True
    return False
