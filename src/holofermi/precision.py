"""The JAX settings that the package's computations need, scoped to one call in one thread.

The calling program's own settings are restored on return, and other threads never see a change.
"""

import functools
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax

from holofermi.entry_points import relax_errstate
from holofermi.errors import ComputationError


class _CallState(threading.local):
    """Thread-local, as JAX's settings are."""

    cache: dict[Hashable, Any] | None = None  # None outside any decorated function


_call_state = _CallState()


def is_traced(tree: Any) -> bool:
    """Return whether any leaf of `tree` is a tracer of `jax.grad`, `jit` or `vmap`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def get_call_cache() -> dict[Hashable, Any]:
    """Return a dictionary that is discarded when the outermost decorated function returns.

    It holds what is derived from a user's code, whose globals may change between two calls.
    """
    return {} if _call_state.cache is None else _call_state.cache


def with_default_settings[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` to run without the caller's strict JAX and NumPy settings.

    The package relies on broadcasting, type promotion and implicit transfers, and uses NaN and
    infinity as intermediate values. The precision is unchanged, so the arguments may be tracers.
    """

    @functools.wraps(function)
    def call_with_settings(*args: P.args, **kwargs: P.kwargs) -> R:
        if _call_state.cache is not None:
            return function(*args, **kwargs)
        _call_state.cache = {}
        try:
            with (
                relax_errstate(),
                jax.numpy_rank_promotion("allow"),
                jax.numpy_dtype_promotion("standard"),
                jax.transfer_guard("allow"),
                jax.debug_nans(False),
                jax.debug_infs(False),
                jax.check_tracer_leaks(False),
            ):
                return function(*args, **kwargs)
        finally:
            _call_state.cache = None

    return call_with_settings


@functools.cache
def _get_initial_pid() -> int:
    """Return the ID of the process in which JAX first ran. A forked child inherits the value."""
    return os.getpid()


def with_double_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function of concrete values as `with_default_settings` does, in 64-bit mode."""
    with_settings = with_default_settings(function)

    @functools.wraps(function)
    def call_in_x64(*args: P.args, **kwargs: P.kwargs) -> R:
        if _get_initial_pid() != os.getpid():
            # A fork copies JAX's locks but none of its threads, so the child would deadlock.
            raise ComputationError(
                "This process was forked after JAX had started, and JAX cannot run in it. Start "
                'the pool with multiprocessing.get_context("spawn"), or use holofermi sweep.'
            )
        with jax.enable_x64(True):
            return with_settings(*args, **kwargs)

    return call_in_x64
