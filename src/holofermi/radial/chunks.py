"""Run a kernel over any number of points with a single compiled program.

A kernel takes the arguments that all points share, and an array whose last axis is the points of
a chunk. It returns an array of shape (rows, points).
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from holofermi.io.programs import Program
from holofermi.precision import with_double_precision
from holofermi.radial.device import get_chunk_size, is_cpu_backend

# On a CPU, one call processes a block of up to this many chunks, and skips the padding chunks.
_MAX_BLOCK_CHUNKS = 32


def count_cores() -> int | None:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


@functools.cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count_cores(), thread_name_prefix="holofermi")


def _run_chunks[Shared](
    kernel: Callable[[Shared, Array], Array], shared: Shared, chunks: Array, chunk_count: Array
) -> Array:
    """Run `kernel` on the first `chunk_count` chunks, and return (rows, chunks, points)."""
    traced = jax.jit(kernel)

    def solve(index: Array) -> Array:
        return traced(shared, lax.dynamic_index_in_dim(chunks, index, -2, keepdims=False))

    def fill_output(index: Array, output: Array) -> Array:
        return lax.dynamic_update_index_in_dim(output, solve(index), index, 1)

    output_type = jax.eval_shape(solve, chunk_count)
    row_count, point_count = output_type.shape
    shape = row_count, chunks.shape[-2], point_count
    return lax.fori_loop(0, chunk_count, fill_output, lax.empty(shape, output_type.dtype))


class ChunkedKernel[Shared]:
    """A compiled kernel, called with `shared` and any number of points."""

    def __init__(self, kernel: Callable[[Shared, Array], Array]) -> None:
        self._program = Program(functools.partial(_run_chunks, kernel))

    @with_double_precision
    def __call__(self, shared: Shared, points: np.ndarray, split_block: bool = False) -> np.ndarray:
        """Return the kernel's rows at concrete `points`.

        Blocks of chunks run in parallel. `split_block` divides even a single block between two
        threads, which is faster if the block takes more than about a millisecond.
        """
        (*row_shape, point_count), points_per_chunk = points.shape, get_chunk_size()
        chunks = -(-point_count // points_per_chunk)
        capacity = _MAX_BLOCK_CHUNKS if is_cpu_backend() else 1
        block_size = points_per_chunk * min(-(-chunks // (1 + split_block)), capacity)

        def run_block(first: int) -> np.ndarray:
            size = min(block_size, point_count - first)
            count = -(-size // points_per_chunk)
            block = np.empty((*row_shape, capacity * points_per_chunk), points.dtype)
            block[..., :size] = points[..., first : first + size]
            block[..., size : count * points_per_chunk] = points[..., first, None]
            block = block.reshape(*row_shape, capacity, points_per_chunk)
            output = np.asarray(self._program(shared, block, count))
            return output.reshape(len(output), -1)[:, :size]

        if point_count <= block_size:
            return run_block(0)
        # The calling thread runs the first block, which hides the workers' start-up latency.
        other_blocks = _get_thread_pool().map(
            with_double_precision(run_block), range(block_size, point_count, block_size)
        )
        return np.concatenate([run_block(0), *other_blocks], axis=-1)


def map_chunks[Points, Result](kernel: Callable[[Points], Result], points: Points) -> Result:
    """Apply `kernel` chunk by chunk inside `jit`, `grad` or `vmap`, with a static point count.

    The kernel may return a pytree of arrays of any shape, whose last axis is the points.
    """
    point_count = len(jax.tree.leaves(points)[0])
    size = min(get_chunk_size(), point_count)
    chunks = jax.tree.map(
        lambda x: jnp.pad(x, (0, -point_count % size), "edge").reshape(-1, size), points
    )

    def join_chunks(output: Array) -> Array:
        return jnp.moveaxis(output, 0, -2).reshape(*output.shape[1:-1], -1)[..., :point_count]

    return jax.tree.map(join_chunks, lax.map(kernel, chunks))
