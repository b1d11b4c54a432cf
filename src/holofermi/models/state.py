"""One black hole of a family, among the named parameters of a whole fit."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from holofermi.bulk.base import Bulk
from holofermi.inference.dataset import Jacobian
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.programs import SMALL_PROGRAM_OPTIONS, Program
from holofermi.models.family import BackgroundBuilder, Family, Window
from holofermi.precision import with_double_precision


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    """Black hole number `index` of a family.

    In the fit, the blocks of the second black hole have keys such as `Q[1]`. Shared blocks, and
    those of the first black hole, keep the family's block names.
    """

    family: Family
    window: Window
    index: int = 0

    def get_block_key(self, block: str) -> str:
        return (
            block if self.index == 0 or self.family.is_shared(block) else f"{block}[{self.index}]"
        )

    def rename_blocks(self, blocks: Any) -> dict[str, Any]:
        return {self.get_block_key(block): value for block, value in blocks.items()}

    @functools.cached_property
    def _local_space(self) -> ParameterSpace:
        return self.family.build_space(self.window)

    @functools.cached_property
    def space(self) -> ParameterSpace:
        return ParameterSpace(self.rename_blocks(self._local_space))

    @functools.cached_property
    def _block_keys(self) -> dict[str, str]:
        return {block: self.get_block_key(block) for block in self._local_space}

    def select_blocks(self, values: Values) -> Values:
        """Select this black hole's blocks from `values`, keyed by the family's block names."""
        return {block: np.asarray(values[name], float) for block, name in self._block_keys.items()}

    def compute_local_values(self, values: Values) -> Values:
        """Select the blocks, and map each bounded one from a standard normal to its range."""
        local_values = self.select_blocks(values)
        return local_values | {
            block: block_range(local_values[block])
            for block, block_range in self.family.ranges.items()
        }

    @with_double_precision
    def build_background(self, values: Values) -> Bulk:
        return self.family.build_background(self.compute_local_values(values))

    @functools.cached_property
    def _expand_at(self) -> Callable[..., Any]:
        # Cached, since Equinox takes as long to bind a method as the solver takes for a spectrum.
        family = self.family.without_prior
        return functools.partial(type(family).expand_at, family)

    def expand_at(self, local_values: Values, with_jacobian: bool) -> Any:
        """Call `Family.expand_at` on the family."""
        return self._expand_at(local_values, with_jacobian)

    def apply_chain_rule(self, values: Values, local_jacobian: dict[str, Any]) -> Jacobian:
        """Convert derivatives by the local values to derivatives by the fit's blocks."""
        factors = {
            block: block_range.compute_slope(values[self.get_block_key(block)])
            for block, block_range in self.family.ranges.items()
        }
        return self.rename_blocks(
            {
                b: factors[b] * slope if b in factors else slope
                for b, slope in local_jacobian.items()
            }
        )

    @with_double_precision
    def evaluate(self, function: Callable[..., Any], values: Values, *arguments: Any) -> np.ndarray:
        """`function(background, *arguments)`, compiled once for each function."""
        builder = self.expand_at(
            local_values := self.compute_local_values(values), with_jacobian=False
        )
        return np.asarray(_evaluate(builder, local_values, *arguments, function=function))

    @with_double_precision
    def linearise(
        self, function: Callable[..., Any], values: Values, *arguments: Any
    ) -> tuple[np.ndarray, Jacobian]:
        """Return the value of `evaluate`, and its derivatives by each block on a new last axis."""
        builder = self.expand_at(
            local_values := self.compute_local_values(values), with_jacobian=True
        )
        value, columns = map(
            np.asarray, _linearise(builder, local_values, *arguments, function=function)
        )
        return value, self.apply_chain_rule(values, split_columns(columns, local_values))


def split_columns(columns: np.ndarray, blocks: Values) -> dict[str, np.ndarray]:
    """Split columns in the order of `ravel_pytree(blocks)` into one array per block."""
    columns_by_block, start = {}, 0
    for name in sorted(blocks):
        columns_by_block[name] = columns[..., start : (start := start + np.size(blocks[name]))]
    return columns_by_block


@functools.partial(Program, compiler_options=SMALL_PROGRAM_OPTIONS)
def _evaluate(
    builder: BackgroundBuilder, local_values: Values, *arguments: Any, function: Callable[..., Any]
) -> Any:
    return function(builder.build_background(local_values), *arguments)


@functools.partial(Program, compiler_options=SMALL_PROGRAM_OPTIONS)
def _linearise(
    builder: BackgroundBuilder, local_values: Values, *arguments: Any, function: Callable[..., Any]
) -> Any:
    flat, unravel = ravel_pytree(local_values)

    def compute_jvp(direction: jax.Array) -> Any:
        def evaluate(theta: jax.Array) -> Any:
            return function(builder.build_background(unravel(theta)), *arguments)

        return jax.jvp(evaluate, (flat,), (direction,))

    return jax.vmap(compute_jvp, out_axes=(None, -1))(jnp.eye(len(flat)))
