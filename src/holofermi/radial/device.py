"""Device-dependent tuning: the number of points that are solved together."""

import functools

import jax

# On a CPU, the linear systems of this many points stay in the cache.
_CPU_CHUNK = 32
# An accelerator needs tens of thousands of points at once to keep its cores busy.
_ACCELERATOR_CHUNK = 16_384


@functools.cache
def is_cpu_backend() -> bool:
    """Return whether JAX's default backend is the CPU."""
    return jax.default_backend() == "cpu"


def get_chunk_size() -> int:
    """Return the number of points in one kernel call."""
    return _CPU_CHUNK if is_cpu_backend() else _ACCELERATOR_CHUNK
