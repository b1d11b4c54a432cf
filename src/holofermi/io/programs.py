"""A replacement for `jax.jit` that never reuses a stale trace of a user's code.

`jax.jit` caches a trace by function and argument types, which do not cover the globals that a
user's class or function reads. Arguments with user code are therefore traced again in each call of
the public API, and compiled again only if the lowered code has changed.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Compiled, Lowered
from jax.tree_util import PyTreeDef

from holofermi.io.user_code import contains_user_code
from holofermi.precision import get_call_cache

# LLVM's -O1 and a single module, for programs that take longer to compile than to run.
FAST_COMPILE_OPTIONS = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": 1,
}
# LLVM's -O0 halves that time again, and hardly slows a program that acts on a few hundred numbers.
SMALL_PROGRAM_OPTIONS = FAST_COMPILE_OPTIONS | {"xla_backend_optimization_level": 0}
# Executables with user code that stay in memory. A fit of one model needs about ten.
_MAX_USER_EXECUTABLES = 64
_CONFIG: Any = jax.config
_get_device_count = functools.cache(jax.device_count)


class Program[**P, R]:
    """A decorator like `jax.jit`. Positional arguments are traced, and keywords are static.

    Args:
        function: A pure function of pytrees of arrays and numbers.
        compiler_options: XLA's options, which may affect the speed only. They apply outside any
            other transformation. An option that XLA does not know raises `JaxRuntimeError`.
    """

    def __init__(
        self, function: Callable[P, R], compiler_options: Mapping[str, Any] = FAST_COMPILE_OPTIONS
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., R] = function
        self._compiler_options = dict(compiler_options)
        self._cache: dict[Hashable, Callable[..., R]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return Program, (self._function, self._compiler_options)

    def __call__(self, *args: P.args, **static: P.kwargs) -> R:
        (leaves, structure), keywords = jax.tree.flatten(args), tuple(static.items())
        leaf_types = tuple(map(_get_leaf_type, leaves))
        is_user_code = contains_user_code(self, structure, keywords)
        cache = get_call_cache() if is_user_code else self._cache
        if jax.core.Tracer in leaf_types or _needs_jit():
            if (self, keywords) not in cache:
                cache[self, keywords] = jax.jit(functools.partial(self._function, **static))
            return cache[self, keywords](*args)
        settings = _CONFIG.jax_enable_x64, _CONFIG.jax_default_device
        key = self, structure, keywords, leaf_types, settings
        if (executable := cache.get(key)) is None:
            with self._lock:  # threads that need the same executable wait for the first
                if (executable := cache.get(key)) is None:
                    compile_code = _compile_user_code if is_user_code else _compile_package_code
                    function = self._flatten_function(structure, static)
                    executable = cache[key] = compile_code(function, leaves, self._compiler_options)
        return executable(*leaves)

    def _flatten_function(self, structure: PyTreeDef, static: dict) -> Callable[..., R]:
        """Return a new function of the flat leaves, for which JAX has no cached trace."""

        def call_with_leaves(*leaves: Any) -> R:
            return self._function(*structure.unflatten(leaves), **static)

        call_with_leaves.__name__ = getattr(self._function, "func", self._function).__name__
        return call_with_leaves


def compute_code_key(function: Callable[..., Any], *args: Any) -> tuple[Hashable, Lowered]:
    """Lower `function`, and return a key that is equal only for equivalent code, and that code."""
    # With unused arguments kept, the text shows which arguments are read.
    lowered = jax.jit(function, keep_unused=True).lower(*args)
    text = lowered.as_text()
    # The text omits the values of large constants, and identifies a host callback by its index.
    is_complete = "jax.const" not in text and "callback" not in text
    return text if is_complete else object(), lowered


@dataclasses.dataclass(frozen=True)
class _LoweredCode:
    key: Hashable
    compiler_options: tuple[tuple[str, Any], ...]
    lowered: Lowered = dataclasses.field(compare=False)


@functools.lru_cache(_MAX_USER_EXECUTABLES)
def _compile_cached(code: _LoweredCode) -> Compiled:
    return code.lowered.compile(dict(code.compiler_options))


def _compile_package_code(function: Callable, leaves: list, compiler_options: dict) -> Callable:
    return jax.jit(function).lower(*leaves).compile(compiler_options)


def _compile_user_code(function: Callable, leaves: list, compiler_options: dict) -> Callable:
    """Trace `function`, and reuse the executable of an earlier trace with the same code.

    The arrays that `function` reads become arguments, so their values are no part of that code.
    """
    closed_jaxpr, output_shapes = jax.make_jaxpr(function, return_shape=True)(*leaves)
    constants = [jnp.array(constant) for constant in closed_jaxpr.consts]
    evaluate = functools.partial(jax.core.eval_jaxpr, closed_jaxpr.jaxpr)
    code_key, lowered = compute_code_key(evaluate, constants, *leaves)
    key = code_key, len(constants), _CONFIG.jax_enable_x64, _CONFIG.jax_default_device
    executable = _compile_cached(_LoweredCode(key, tuple(compiler_options.items()), lowered))
    output_structure = jax.tree.structure(output_shapes)
    return lambda *leaves: jax.tree.unflatten(output_structure, executable(constants, *leaves))


def _get_leaf_type(leaf: Any) -> object:
    """Return what `jax.jit` specialises on: shape, dtype and weak typing, or a Python type."""
    if type(leaf) is np.ndarray:
        return leaf.shape, leaf.dtype, False
    if isinstance(leaf, jax.core.Tracer):
        return jax.core.Tracer
    if not hasattr(leaf, "dtype"):
        return type(leaf)
    return leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False)


def _needs_jit() -> bool:
    """Only `jax.jit` itself selects among several devices, and honours `jax_disable_jit`."""
    return _get_device_count() > 1 or _CONFIG.jax_disable_jit
