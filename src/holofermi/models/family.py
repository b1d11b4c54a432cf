"""A family of black holes: a map from named parameters to a background, with their prior."""

import abc
import dataclasses
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.inference.prior import Range
from holofermi.inference.space import ParameterSpace, Values

# The data's own z resolves a geometry whose radius is within this factor of 1.
_MAX_UNIT_RATIO = 6.0


@dataclasses.dataclass(frozen=True)
class Window:
    """The largest |ω| and |k| of the data, which set the scales of the priors."""

    omega: float
    k: float

    @classmethod
    def from_points(cls, omega: np.ndarray, k: np.ndarray) -> Self:
        return cls(float(abs(omega).max()), float(abs(k).max()))

    @property
    def radius(self) -> float:
        """A prior estimate of the radius at which an AdS geometry departs from pure AdS."""
        return max(self.omega, self.k) / 2 or 1.0

    @property
    def unit(self) -> float:
        """The unit of energy whose z resolves an AdS geometry: 1, unless `radius` is far from 1."""
        return 1.0 if 1 / _MAX_UNIT_RATIO < self.radius < _MAX_UNIT_RATIO else self.radius


def has_conformal_factor(bulk: Bulk) -> bool:
    """Whether Ω differs from 1."""
    z = jnp.linspace(0, 1, 5)
    return bool(np.any(bulk.fields(1 - z, z).Omega != 1))


@dataclasses.dataclass(frozen=True, eq=False)
class Assumption:
    """Something that a family holds fixed. Every fit tests it: see `fitting.assumptions`.

    Attributes:
        name: The name of its check.
        statement: Completes "It is assumed that ...".
        relaxed: The family without this assumption, in which every block keeps its meaning and its
            size. It equals this family where the parameters that it releases are at their priors'
            means, and they must act at first order there: α², not α. None if no data can test the
            assumption: the result then states it.
        adopt: Whether the fit continues with `relaxed` if the data reject the assumption.
            Otherwise, as for anything that the user stated, the fit is strained.
        advice: The sentence that tells the user what to do about such a strained fit.
        prior_odds: The odds of a violation that has the size of the prior of `relaxed`, for an
            assumption that is only a simplification. By default a violation is improbable, and of
            any size up to that.
    """

    name: str
    statement: str
    relaxed: Family | None = None
    adopt: bool = False
    advice: str = ""
    prior_odds: float | None = None


class BackgroundBuilder(Protocol):
    def build_background(self, values: Values) -> Bulk: ...


class Family(eqx.Module):
    """The base class of fittable models. Subclasses implement `build_space` and `build_background`.

    A family also has a `name` and a `mass`: the fermion mass, or None if the fit infers it.
    """

    # Each subclass declares these as dataclass fields. If they were fields here, mypy would treat
    # them as the first constructor arguments of every subclass.
    if TYPE_CHECKING:

        @property
        def mass(self) -> float | None: ...

        @property
        def name(self) -> str: ...

    # The fit stops at this relative misfit, which is the round-off of the data or the solver.
    misfit_floor: ClassVar[float] = 1e-9
    # Whether the fields are free functions, whose conformal factor a massless fermion leaves
    # undetermined.
    free_form: ClassVar[bool] = False
    # Whether the black holes solve field equations with a V(φ) and a Z(φ) that are learned.
    learns_action: ClassVar[bool] = False

    @abc.abstractmethod
    def build_space(self, window: Window) -> ParameterSpace:
        """The blocks of parameters of one black hole, with their priors."""

    @abc.abstractmethod
    def build_background(self, values: Values) -> Bulk:
        """Build the black hole from `values`, which may be traced.

        Blocks in `ranges` have already been mapped to their physical values.
        """

    @property
    def without_prior(self) -> Family:
        """A copy with its prior-only attributes reset, so that compiled programs are shared."""
        return self

    def expand_at(self, local_values: Values, with_jacobian: bool) -> BackgroundBuilder:
        """Return a local surrogate whose `build_background` is exact at `local_values`.

        If `with_jacobian`, its first derivatives are exact too. A family that must solve field
        equations does so here, so that the solve is not compiled into every program that uses the
        fields.
        """
        return self

    @property
    def ranges(self) -> dict[str, Range]:
        """The bounded scalar blocks, which are reported by name."""
        return {}

    @property
    def charge_range(self) -> Range | None:
        """The range of the fermion's charge; None if the background's A is qA itself."""
        return None

    def with_mass(self, mass: float | None) -> Family:
        return dataclasses.replace(self, mass=mass)  # type: ignore[call-arg]

    def propose_restriction(self) -> Family | None:
        """Return the family with its optional blocks fixed, for a fit that does not need them."""
        return None

    def list_assumptions(self, values: Values, window: Window) -> list[Assumption]:
        """Return what the family holds fixed. `values` are the first black hole's fitted blocks.

        The fit adds the fermion's couplings, and for any family that is not `free_form`, its form.
        """
        return []

    def is_shared(self, block: str) -> bool:
        """Whether a block belongs to the theory, and so is the same for all its black holes."""
        return False

    @property
    def frame(self) -> str:
        """A description of the fields' gauge."""
        return "f(0) = 1, horizon at z = 1"

    def build_search_space(self, window: Window) -> ParameterSpace:
        """Return the blocks with the priors that the global search uses."""
        return self.build_space(window)

    def draw_starts(self, window: Window, rng: np.random.Generator, count: int) -> list[Values]:
        """Draw `count` initial points for the global search."""
        space = self.build_search_space(window)
        prior = space.prior
        draws = prior.mean + prior.base_widths * rng.normal(size=(count, len(prior.mean)))
        return list(map(space.unpack, draws))

    def propose_restarts(self, black_holes: list[Values]) -> list[list[Values]]:
        """Propose more initial points for a joint fit, from the separately fitted black holes."""
        return []

    def with_fixed_scales(self, values: Values) -> Self:
        """Return the family with the parameters of its radial variable fixed at `values`."""
        return self

    @property
    def interior(self) -> str:
        """The name of its kind of interior, if it has `propose_interiors`."""
        return ""

    def propose_interiors(self) -> list[Self]:
        """Return the family with each kind of interior at T = 0, with the same blocks."""
        return []

    def propose_variants(self, values: Values, resolution: float) -> list[tuple[Self, Values]]:
        """Return the same black hole in other radial variables, as (family, values) pairs.

        They may reach an error of `resolution` with fewer terms.
        """
        return []

    @property
    def log_prior_odds(self) -> float:
        """The ln prior odds of this family's radial variable or interior, against the default."""
        return 0.0
