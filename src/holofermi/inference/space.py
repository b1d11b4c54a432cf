"""Named blocks of parameters, and their layout in one vector."""

import dataclasses
import functools
from collections.abc import ItemsView, Iterator, Mapping
from typing import Any

import numpy as np

from holofermi.inference.prior import Prior, join_priors, make_gaussian_prior

# The value of each block of parameters: a number or a vector.
Values = dict[str, Any]


class ParameterSpace(Mapping[str, Prior]):
    """Named blocks of parameters, each with its prior. Datasets share a block by its name.

    The linear algebra works on θ, the concatenation of all blocks.
    """

    def __init__(self, blocks: Mapping[str, Prior] | None = None) -> None:
        self._blocks = dict(blocks or {})

    def __getitem__(self, name: str) -> Prior:
        return self._blocks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def items(self) -> ItemsView[str, Prior]:
        return self._blocks.items()

    def __or__(self, other: Mapping[str, Prior]) -> ParameterSpace:
        """Return the union. For a block that both have, the prior of `other` applies."""
        return ParameterSpace(self._blocks | dict(other.items()))

    @functools.cached_property
    def prior(self) -> Prior:
        """The joint prior of θ."""
        return join_priors(list(self._blocks.values()))

    @functools.cached_property
    def slices(self) -> dict[str, slice]:
        """The slice of θ that each block occupies."""
        return _make_slices({name: len(prior.mean) for name, prior in self.items()})

    def pack(self, values: Mapping[str, Any]) -> np.ndarray:
        """Return θ. A block missing from `values`, and any fixed parameter, is at its mean."""
        theta = np.concatenate([values.get(name, p.mean) for name, p in self.items()], axis=None)
        return np.where(self.prior.free, theta, self.prior.mean)

    def unpack(self, theta: np.ndarray) -> Values:
        """Return the blocks of `theta`, which may have leading axes."""
        leading = (slice(None),) * (theta.ndim - 1)
        return {name: theta[*leading, index] for name, index in self._indices.items()}

    @functools.cached_property
    def _indices(self) -> dict[str, slice | int]:
        return {name: s.start if self[name].scalar else s for name, s in self.slices.items()}

    @property
    def means(self) -> Values:
        return self.unpack(self.prior.mean)

    def pack_hyper(self, hyper: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the hyperparameters as one vector, with 0 for a missing or mismatched block."""
        parts = [
            hyper[name]
            if np.shape(hyper.get(name, 0.0)) == prior.hyper_upper.shape
            else 0 * prior.hyper_upper
            for name, prior in self.items()
        ]
        return np.minimum(np.concatenate(parts), self.prior.hyper_upper)

    def unpack_hyper(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        slices = _make_slices({name: len(prior.hyper_upper) for name, prior in self.items()})
        return {name: hyper[indices] for name, indices in slices.items()}

    def fix_blocks(self, values: Mapping[str, Any]) -> ParameterSpace:
        """Return the space with each block named in `values` fixed at its value."""
        return self | {
            name: make_gaussian_prior(value, 0.0) for name, value in values.items() if name in self
        }

    def limit_hyper(self, hyper_upper: float) -> ParameterSpace:
        """Return the space with no hyperparameter above `hyper_upper` standard deviations."""
        return ParameterSpace(
            {
                name: dataclasses.replace(
                    prior, hyper_upper=np.minimum(prior.hyper_upper, hyper_upper)
                )
                for name, prior in self.items()
            }
        )

    def with_widths(self, widths: np.ndarray) -> ParameterSpace:
        """Return the space with these constant `widths` of θ, without hyperparameters."""
        means, block_widths = self.means, self.unpack(widths)
        return ParameterSpace(
            {
                name: make_gaussian_prior(means[name], block_widths[name], prior.lower, prior.upper)
                for name, prior in self.items()
            }
        )


def _make_slices(sizes: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(sizes.values()))
    pairs = zip(sizes.items(), ends, strict=True)
    return {name: slice(int(end) - size, int(end)) for (name, size), end in pairs}
