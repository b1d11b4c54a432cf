"""The base class of the terms, and their sum."""

import abc
import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from holofermi.errors import InputError
from holofermi.inference.parameter import Parameter, Scope, to_parameter
from holofermi.inference.prior import Prior
from holofermi.inference.space import Values
from holofermi.io.options import Number
from holofermi.io.tables import Floats
from holofermi.terms.grid import DEFAULT_CUTOFF, Complexes, EnergyGrid

# An argument of a term: None is fitted under the default prior, and a number is fixed.
type Argument = Parameter | float | None

_EVALUATION_REFINEMENT = 6  # of the grid of `evaluate`, for a relative error below 1e-5
_EVALUATION_CHUNK_SIZE = 256  # distinct energies at a time, which bounds the memory of `evaluate`
_MIN_TEMPERATURE = 1e-3  # K: `evaluate` takes a lower temperature as this one


class Block(NamedTuple):
    """One parameter of a term, or a vector of them. `is_default` says that no prior was stated."""

    prior: Prior
    scope: Scope = "group"
    is_default: bool = True


def declare_block(
    name: str,
    argument: Argument,
    default: Block,
    limits: tuple[float, float] = (0.0, np.inf),
) -> Block:
    """Return the block of the argument `name`, whose physical range is `limits`."""
    if argument is None:
        return default
    parameter = to_parameter(name, argument)
    return Block(parameter.build_prior(name, *limits), parameter.scope, is_default=False)


class _Summand(abc.ABC):
    """What a term and a sum of terms have in common."""

    @abc.abstractmethod
    def to_self_energy(self) -> SelfEnergy: ...

    def __radd__(self, other: int) -> SelfEnergy:
        """Accept the 0 from which `sum` starts."""
        return self.to_self_energy() if other == 0 else self + other  # type: ignore[operator]

    def __add__(self, other: Term | SelfEnergy) -> SelfEnergy:
        if not isinstance(other, _Summand):
            raise InputError(
                f"{other!r} is no term. Wrap a function in terms.Custom, and a constant in "
                "terms.Impurity."
            )
        return SelfEnergy((*self.to_self_energy().terms, *other.to_self_energy().terms))

    def evaluate(
        self,
        energy: ArrayLike,
        k: ArrayLike,
        temperature: ArrayLike,
        *,
        k_fermi: float | None = None,
        cutoff: float = DEFAULT_CUTOFF,
    ) -> Any:
        """Return Σ' - iΣ'' in eV. Every parameter must be fixed.

        Args:
            energy: In eV from the Fermi level. The first three arguments broadcast.
            k: The distance from Γ, in 1/Å.
            temperature: In K.
            k_fermi: In 1/Å, for an exponent that depends on k/k_F. If `k` is one number, the
                default is that number.
            cutoff: In eV. Σ'' is constant beyond it.

        Example:
            >>> self_energy = terms.Impurity(0.01) + terms.PowerLaw(0.5, alpha=0.6, beta=3.5)
            >>> print(np.round(self_energy.evaluate(0.1, k=0.4, temperature=100), 5))
            (-0.10556-0.04818j)
        """
        terms = self.to_self_energy().terms
        fixed_values = [term.get_fixed_values() for term in terms]
        try:
            arrays = np.broadcast_arrays(*(np.asarray(x, float) for x in (energy, k, temperature)))
        except ValueError as error:
            raise InputError(f"`energy`, `k` and `temperature` must broadcast: {error}") from None
        energies, momenta, temperatures = (array.ravel() for array in arrays)
        if not (np.isfinite(arrays).all() and (temperatures >= 0).all()):
            raise InputError("`energy`, `k` and `temperature` must be finite, and T at least 0 K.")
        momenta, cutoff = np.abs(momenta), Number("", 0, open=True).validate("cutoff", cutoff)
        k_fermi = _resolve_k_fermi(k_fermi, momenta, terms)

        result = np.zeros(energies.size, complex)
        for kelvin in np.unique(temperatures):
            points = np.flatnonzero(temperatures == kelvin)
            distinct, rank = np.unique(energies[points], return_inverse=True)
            state = {"temperature": max(kelvin, _MIN_TEMPERATURE), "k_F": k_fermi}
            for start in range(0, distinct.size, _EVALUATION_CHUNK_SIZE):
                chunk = distinct[start : start + _EVALUATION_CHUNK_SIZE]
                grid = EnergyGrid(chunk, state["temperature"], cutoff, _EVALUATION_REFINEMENT)
                in_chunk = (rank >= start) & (rank < start + chunk.size)
                k_values, column = np.unique(momenta[points[in_chunk]], return_inverse=True)
                for term, values in zip(terms, fixed_values, strict=True):
                    term.check_width(values | state, grid, k_values)
                    table = term.compute(values | state, grid, k_values)
                    table = np.broadcast_to(table, (chunk.size, k_values.size))
                    result[points[in_chunk]] += table[rank[in_chunk] - start, column]
        return result.reshape(arrays[0].shape)[()]


def _resolve_k_fermi(k_fermi: float | None, momenta: Floats, terms: tuple[Term, ...]) -> float:
    if k_fermi is None:
        if not any(term.has_running_exponent for term in terms):
            return 1.0
        if np.unique(momenta).size > 1:
            raise InputError("The exponent depends on k/k_F, so several `k` need `k_fermi`.")
        k_fermi = momenta.max(initial=0.0)
    return Number("", 0, unit="1/Å", open=True).validate("k_fermi", k_fermi)


class Term(_Summand):
    """One additive part of a self-energy. To write your own, use `Custom`.

    Attributes:
        label: Prefixes the term's parameters in a fit.
        amplitude: The parameter to which the term is proportional, if there is one.
        summary_keys: The parameter that each key of a result's summary stands for.
    """

    label: ClassVar[str]
    amplitude: ClassVar[str | None] = None
    summary_keys: ClassVar[Mapping[str, str]] = {}

    def __post_init__(self) -> None:
        self.blocks  # noqa: B018 (validates the arguments)

    @cached_property
    def blocks(self) -> dict[str, Block]:
        return self.declare_blocks()

    @property
    def has_running_exponent(self) -> bool:
        """Whether the term's exponent depends on k/k_F."""
        return False

    @abc.abstractmethod
    def declare_blocks(self) -> dict[str, Block]:
        """Return the term's parameters by name."""

    @abc.abstractmethod
    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        """Return Σ of shape (energy, k), or (energy, 1) if it does not depend on `k`.

        `values` holds the term's parameters, the `temperature` in K, and `k_F` in 1/Å.
        """

    def differentiate(self, values: Values, grid: EnergyGrid, k: Floats) -> dict[str, Complexes]:
        """Return ∂Σ, of shape (size, energy, k), by the blocks too costly to difference."""
        return {}

    def check_width(self, values: Values, grid: EnergyGrid, k: Floats) -> None:
        """Raise `InputError` unless Σ'' is finite and not negative, as built-in terms' are."""

    def fix_parameters(self, fixed: Mapping[str, float]) -> Self:
        """Return the term with those parameters fixed whose summary keys are in `fixed`."""
        changes = {name: fixed[key] for key, name in self.summary_keys.items() if key in fixed}
        return dataclasses.replace(self, **changes) if changes else self  # type: ignore[type-var]

    def get_fixed_values(self) -> Values:
        """Return the value of each parameter, or raise `InputError` if one is not fixed."""
        if free := [name for name, block in self.blocks.items() if block.prior.free.any()]:
            raise InputError(
                f"{type(self).__name__} has the free parameter `{free[0]}`. To evaluate a term, "
                "give each of its parameters a number."
            )
        return {name: float(block.prior.mean[0]) for name, block in self.blocks.items()}

    def to_self_energy(self) -> SelfEnergy:
        return SelfEnergy((self,))


@dataclasses.dataclass(frozen=True, repr=False)
class SelfEnergy(_Summand):
    """A sum of terms, as `+` makes it.

    Example:
        >>> terms.Impurity() + terms.Einstein(energy=0.07)
        Impurity(width=None) + Einstein(energy=0.07, coupling=None)
    """

    terms: tuple[Term, ...]

    def __repr__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        """The sum as text, which a result saves among its settings."""
        return " + ".join(map(repr, self.terms))

    def to_self_energy(self) -> SelfEnergy:
        return self

    @cached_property
    def labelled_terms(self) -> dict[str, Term]:
        """The terms by their labels. The second of a kind has the suffix `_2`, and so on."""
        counts, labelled = Counter[str](), {}
        for term in self.terms:
            counts[term.label] += 1
            suffix = f"_{counts[term.label]}" if counts[term.label] > 1 else ""
            labelled[term.label + suffix] = term
        return labelled

    def find_term[T: Term](self, kind: type[T]) -> T | None:
        """Return the first term of this class, if there is one."""
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def select_terms(self, summary_key: str) -> list[Term]:
        """Return the terms that have a parameter under this key of a summary."""
        return [term for term in self.terms if summary_key in term.summary_keys]

    def map_terms(self, function: Callable[[Term], Term]) -> SelfEnergy:
        """Return the sum of `function(term)` over the terms."""
        return SelfEnergy(tuple(map(function, self.terms)))
