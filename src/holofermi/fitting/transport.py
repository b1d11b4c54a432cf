"""Tables of σ(ω) as datasets of a fit."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.errors import InputError
from holofermi.fitting.black_holes import BlackHoleIndex, build_table_measurement, require_positive
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.observable import Observable
from holofermi.inference.dataset import Jacobian
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import TableLike, read_columns
from holofermi.maxwell import conductivity as maxwell
from holofermi.maxwell import coupled
from holofermi.maxwell.medium import build_medium
from holofermi.maxwell.propagate import build_inward_nodes
from holofermi.models.state import split_columns
from holofermi.precision import with_double_precision
from holofermi.radial.mesh import Mesh

# The smallest tolerance requested of the conductivity's solver, which raises if it cannot meet it.
_MIN_TOLERANCE = 1e-11


def _compute_rates(bulk: Bulk, *nodes: Array) -> Array:
    return coupled.compute_rates(build_medium(bulk), *nodes)


@dataclasses.dataclass(frozen=True, eq=False)
class Conductivity(Observable):
    """The complex σ at `points["omega"]`. A subclass selects its real or imaginary part."""

    mesh: Mesh | None = None

    @property
    def space(self) -> ParameterSpace:
        return self.forward.state.space

    def select_part(self, sigma: np.ndarray) -> np.ndarray:
        return sigma

    @with_double_precision
    def with_mesh(self, values: Values, tolerance: float, check: bool = True) -> Self:
        medium = build_medium(self.forward.state.build_background(values))
        refined = maxwell.solve_conductivity(
            medium, self.points["omega"], coupled.solve_on_mesh, max(tolerance, _MIN_TOLERANCE)
        )
        return dataclasses.replace(self, mesh=refined.coarse)

    def predict(self, values: Values) -> np.ndarray:
        assert self.mesh is not None
        rates = self.forward.state.evaluate(_compute_rates, values, *build_inward_nodes(self.mesh))
        return self.select_part(coupled.CoupledSystem(rates, self.mesh).solve(self.points["omega"]))

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        assert self.mesh is not None
        nodes = build_inward_nodes(self.mesh)
        rates, blocks = self.forward.state.linearise(_compute_rates, values, *nodes)
        tangents = np.hstack([blocks[name] for name in sorted(blocks)])
        system = coupled.CoupledSystem(rates, self.mesh)
        sigma, columns = map(self.select_part, system.linearise(self.points["omega"], tangents))
        return sigma, split_columns(columns, {name: part[0] for name, part in blocks.items()})


class RealConductivity(Conductivity):
    name = "re_sigma"

    def select_part(self, sigma: np.ndarray) -> np.ndarray:
        return sigma.real


class ImaginaryConductivity(Conductivity):
    name = "im_sigma"

    def select_part(self, sigma: np.ndarray) -> np.ndarray:
        return sigma.imag


@with_double_precision
def read_datasets(source: TableLike, black_holes: BlackHoleIndex) -> list[Measurement]:
    """Read the columns omega and re_sigma, and optionally im_sigma, sigma, state, temperature."""
    optional = ["im_sigma", "sigma", "state", "temperature", "omega_unit"]
    text = ["state", "omega_unit"]
    table = read_columns(source, ["omega", "re_sigma"], optional, {"t": "temperature"}, text)
    columns = table.columns
    require_positive(table, "re_sigma", "sigma")
    if not columns["omega"].all():
        location = table.locate_row(int(np.argmin(abs(columns["omega"]))))
        raise InputError(f"{location}: omega is 0, where σ has its Drude pole. Remove the row.")
    measurements = []
    for forward, rows in black_holes.split_table(table):
        black_holes.require_omega_unit(forward, table, rows)
        build_medium(forward.state.build_background(forward.state.space.means))
        for kind in (RealConductivity, ImaginaryConductivity):
            if kind.name in columns:
                observable = kind(forward, {"omega": columns["omega"][rows]})
                sigma = columns["sigma"][rows] if "sigma" in columns else None
                measurements.append(
                    build_table_measurement(observable, table, columns[kind.name][rows], sigma)
                )
    return measurements
