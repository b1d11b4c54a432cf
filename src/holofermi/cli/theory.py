"""The background and the fermion of a command, validated before JAX is imported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from holofermi.bulk import parameters
from holofermi.bulk.boundary import Boundary, get_boundary, resolve_boundary_name
from holofermi.bulk.catalogue import BACKGROUNDS
from holofermi.bulk.units import Unit, Units
from holofermi.cli.flags import print_message
from holofermi.dirac.request import Component, Quantisation, check_tolerance
from holofermi.errors import InputError
from holofermi.spectra.backgrounds import BackgroundFile

if TYPE_CHECKING:
    from holofermi.bulk.base import Bulk
    from holofermi.bulk.fermion import Fermion

# In a file, an attribute `units` would be taken for the unit of Im G.
_NOT_RECORDED = ("bulk", "units")


@dataclass(frozen=True)
class BulkSettings:
    """A built-in model with the arguments of its class, or the path of a table."""

    model: str | Path
    boundary: str = "ads4"
    arguments: dict[str, float | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.model, str):
            BACKGROUNDS[self.model].validate_arguments(**self.arguments)
        elif not self.model.is_file():
            raise InputError(f"{self.model} cannot be read: there is no such file.")

    @property
    def asymptotics(self) -> Boundary:
        d = self.arguments.get("d")
        return get_boundary(self.boundary if d is None else resolve_boundary_name(None, int(d)))


@dataclass(frozen=True)
class ModelSettings:
    """Which Green's function to compute. Further terms add c₁z + c₂z² + ... to a coupling."""

    bulk: BulkSettings
    mass: float | None = None
    mass_terms: tuple[float, ...] = ()
    charge: float | None = None
    dipole: float | None = None
    dipole_terms: tuple[float, ...] = ()
    component: Component = "22"
    quantisation: Quantisation = "standard"
    units: Units = "horizon"
    tolerance: float | None = None

    def __post_init__(self) -> None:
        for name in ("mass", "charge", "dipole"):
            parameters.validate_real(name, getattr(self, name) or 0.0)
        for term in (*self.mass_terms, *self.dipole_terms):
            parameters.validate_real("A term of the mass or the dipole coupling", term)
        if any(self.bulk.arguments.get(f"magnetic_field{end}") for end in ("", "_over_mu2")):
            raise InputError(parameters.MAGNETIC_FIELD_MESSAGE)
        self.bulk.asymptotics.require_unitary(self.mass or 0.0)
        if self.tolerance is not None:
            check_tolerance(self.tolerance)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `green`, and of the functions built on it."""
        names = ("component", "quantisation", "units", "tolerance")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def input_files(self) -> list[Path]:
        """The table of the background, unless it is a built-in model."""
        return [self.bulk.model] if isinstance(self.bulk.model, Path) else []

    def build(self) -> Problem:
        """Load JAX, and make the background and the fermion."""
        table = BackgroundFile.read(self.bulk.model) if isinstance(self.bulk.model, Path) else None
        needs_A = self.charge not in (None, 1) or self.dipole or self.dipole_terms
        if table and table.includes_charge and needs_A:
            raise InputError(
                f"{table.source} has a column qA, which includes the charge. For `charge` or "
                "`dipole`, give A itself, in a column named A."
            )
        from holofermi.bulk.chebyshev import ChebyshevCurve
        from holofermi.bulk.fermion import Fermion
        from holofermi.io.compilation import use_compile_cache

        use_compile_cache()

        def build_coupling(
            constant: float | None, terms: tuple[float, ...]
        ) -> ChebyshevCurve | float | None:
            return ChebyshevCurve.from_polynomial((constant or 0.0, *terms)) if terms else constant

        fermion = Fermion(
            build_coupling(self.mass or 0.0, self.mass_terms),
            1.0 if self.charge is None else self.charge,
            dipole=build_coupling(self.dipole, self.dipole_terms),
        )
        if table:
            for note in table.notes:
                print_message(f"Note: {note}")
            return Problem(self, table.build_background(self.bulk.boundary), fermion)
        built_in = BACKGROUNDS[str(self.bulk.model)].background_class
        return Problem(self, built_in(**self.bulk.arguments), fermion)


def compute_thermodynamics(bulk: "Bulk", units: Units) -> dict[str, float | str]:
    """Return T, μ, the entropy density and any α or B in `units`, and the axes' units."""
    unit = Unit.from_background(bulk, units)
    sources = {
        name: value / unit.energy**dimension
        for name, dimension in (("axion", 1), ("magnetic_field", 2))
        if (value := getattr(bulk, name, 0.0))
    }
    return {
        "T": float(bulk.temperature) / unit.energy,
        "mu": float(bulk.chemical_potential) / unit.energy,
        "entropy": float(bulk.entropy) / unit.momentum ** (bulk.d - 1),
        **sources,
        **unit.axis_attributes,
    }


class Problem(NamedTuple):
    """The settings, with the background and the fermion that were built from them."""

    model: ModelSettings
    bulk: "Bulk"
    fermion: "Fermion"

    def solve(
        self,
        function: Callable[..., Any],
        extract_values: Callable[[Any], Any] = lambda result: result,
    ) -> tuple[Any, dict[str, Any]]:
        """Return `function(bulk, fermion, **options)`, and the model's metadata.

        For a table, the record has the relative uncertainty of the result's `extract_values`.
        """
        from holofermi.bulk.tabulated import TabulatedBackground

        def solve_on(bulk: "Bulk") -> Any:
            return function(bulk, self.fermion, **self.model.options)

        result, bulk, settings = solve_on(self.bulk), self.bulk, self.model.bulk
        arguments = {"model": str(settings.model), "boundary": bulk.boundary, **settings.arguments}
        arguments |= {
            name: value for name, value in vars(self.model).items() if name not in _NOT_RECORDED
        }
        record: dict[str, Any] = {name: x for name, x in arguments.items() if x not in (None, ())}
        record |= compute_thermodynamics(bulk, self.model.units)
        if not bulk.asymptotics.throat:
            sign = -1 if self.model.quantisation == "alternative" else 1
            record["operator_dimension"] = bulk.asymptotics.compute_operator_dimension(
                sign * (self.model.mass or 0.0)
            )
        if isinstance(bulk, TabulatedBackground):
            record["table_uncertainty"] = bulk.uncertainty(
                lambda other: extract_values(solve_on(other))
            )
        return result, record
