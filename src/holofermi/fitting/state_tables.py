"""Tables with one number for each black hole, the entropy or the resistivity, as datasets."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.interpolate import make_interp_spline

from holofermi.bulk.base import Bulk
from holofermi.errors import InputError
from holofermi.fitting.black_holes import BlackHoleIndex, build_table_measurement, require_positive
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.observable import DIFFERENCE_STEP, Observable
from holofermi.inference.checks import Check
from holofermi.inference.dataset import Jacobian
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.headings import RESISTIVITY_ALIASES, build_error_bar_aliases
from holofermi.io.tables import Table, TableLike, read_columns
from holofermi.maxwell.dc import compute_resistivity

if TYPE_CHECKING:
    from holofermi.fitting.summary import FitOutput

# The relative error of a table that gives none.
ASSUMED_ERROR = 0.01
# Beyond its last row, a curve's logarithm is uncertain by this much for each e-fold of T.
_EXTRAPOLATION_ERROR = 2.0


class Curve(NamedTuple):
    """A positive quantity against the temperature, which is sorted."""

    log_T: np.ndarray
    log_value: np.ndarray
    error: np.ndarray  # relative

    def compare(self, value: float, log_T: float) -> tuple[float, float]:
        """Return 1 + the relative deviation of `value` from the curve, and its slope by `value`.

        The deviation is ln(value/curve) to third order, but finite where a resistivity is 0. It is
        rescaled to the curve's smallest error, as a dataset's error bars are constant.
        """
        clipped_log_T = np.clip(log_T, self.log_T[0], self.log_T[-1])
        spline = make_interp_spline(self.log_T, self.log_value, min(3, len(self.log_T) - 1))
        expected = np.exp(
            spline(clipped_log_T) + spline(clipped_log_T, 1) * (log_T - clipped_log_T)
        )
        error = np.interp(clipped_log_T, self.log_T, self.error)
        weight = self.error.min() / np.hypot(error, _EXTRAPOLATION_ERROR * (log_T - clipped_log_T))
        mean = (value + expected) / 2
        return 1 + weight * (value - expected) / mean, weight * expected / mean**2


@dataclasses.dataclass(frozen=True, eq=False)
class StateQuantity(Observable):
    """A number of the black hole, once for each point; or its deviation from a `curve`."""

    curve: Curve | None = None

    # The column's name, and its other names.
    column: ClassVar[str]
    aliases: ClassVar[dict[str, str]]

    @staticmethod
    @abc.abstractmethod
    def measure(bulk: Bulk) -> Array:
        """Return the number and ln T."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.column}_ratio" if self.curve else self.column

    @property
    def space(self) -> ParameterSpace:
        return self.forward.state.space

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        (value, log_T), jacobian = self.forward.state.linearise(self.measure, values)
        slopes = np.array([1.0, 0.0])
        if self.curve:
            shifted = self.curve.compare(value, log_T + DIFFERENCE_STEP)[0]
            value, slope = self.curve.compare(value, log_T)
            slopes = np.array([slope, (shifted - value) / DIFFERENCE_STEP])
        ones = np.ones(len(self.points["row"]))
        return value * ones, {name: np.outer(ones, slopes @ j) for name, j in jacobian.items()}


class Entropy(StateQuantity):
    column = "entropy"
    aliases: ClassVar = {"s": "entropy"}

    @staticmethod
    def measure(bulk: Bulk) -> Array:
        return jnp.array([bulk.entropy, jnp.log(bulk.temperature)])

    def with_mesh(self, values: Values, tolerance: float, check: bool = True) -> Self:
        family = self.forward.state.family
        if self.forward.thermal or (family.free_form and family.mass == 0):
            raise InputError(
                "Linewidths, and massless fermions in a free geometry, are insensitive to the "
                'conformal factor, so `entropy` cannot constrain them. Try `model="emd"`.'
            )
        return self


class Resistivity(StateQuantity):
    column = "resistivity"
    aliases: ClassVar = RESISTIVITY_ALIASES | build_error_bar_aliases("rho", "ρ")

    @staticmethod
    def measure(bulk: Bulk) -> Array:
        return jnp.array([compute_resistivity(bulk), jnp.log(bulk.temperature)])

    def with_mesh(self, values: Values, tolerance: float, check: bool = True) -> Self:
        state = self.forward.state
        try:
            compute_resistivity(state.build_background(state.space.means))
        except InputError:
            raise InputError(
                "`resistivity` needs an AdS4 model with a gauge coupling Z(φ), which a metric does "
                'not determine: `model="emd"`, "einstein-maxwell" or "gubser-rocha".'
            ) from None
        return self


def add_range_checks(output: FitOutput) -> FitOutput:
    """Return `output` with a check that each curve's range of T is near a fitted black hole."""
    checks = list(map(list, output.dataset_checks))
    observables = [dataset.observable for dataset in output.datasets]
    for kind in (Entropy, Resistivity):
        curves = {
            index: observable.curve
            for index, observable in enumerate(observables)
            if isinstance(observable, kind) and observable.curve
        }
        if not curves:
            continue
        states = (observables[index].forward.state for index in curves)
        log_T = np.array([s.evaluate(kind.measure, output.posterior.values)[1] for s in states])
        ends = next(iter(curves.values())).log_T[[0, -1]]
        distances = abs(log_T - np.clip(log_T, *ends))
        message = (
            f"Its T runs from {np.exp(ends[0]):.3g} to {np.exp(ends[1]):.3g}, but the nearest "
            f"black hole has T = {np.exp(log_T[distances.argmin()]):.3g}, so it constrains "
            "nothing. Give T in the unit of the spectra's omega, or leave out the table."
        )
        # At this distance the extrapolated curve is uncertain by a factor of e.
        limit = 1 / _EXTRAPOLATION_ERROR
        for index in curves:
            checks[index].append(Check.from_upper_limit("overlap", distances.min(), limit, message))
    return dataclasses.replace(output, dataset_checks=checks)


def _read_table(kind: type[StateQuantity], source: TableLike) -> Table:
    """Return the table with a column sigma."""
    optional, text = ["sigma", "state", "temperature", "omega_unit"], ["state", "omega_unit"]
    aliases = {"t": "temperature", "temp": "temperature"} | kind.aliases
    table = read_columns(source, [kind.column], optional, aliases, text)
    require_positive(table, kind.column, "sigma", "temperature")
    value = table.columns[kind.column]
    if "sigma" not in table.columns:
        note = f"{table.source} has no column sigma, so its error is taken as {ASSUMED_ERROR:.0%}."
        columns = table.columns | {"sigma": ASSUMED_ERROR * value}
        return dataclasses.replace(table, columns=columns, notes=(*table.notes, note))
    if kind is Resistivity and np.allclose(table.columns["sigma"] * value, 1, ASSUMED_ERROR):
        raise InputError(
            f"{table.source}: the column {table.labels['sigma'].heading!r} is 1/resistivity, but "
            "a column of that name is the standard deviation. Remove it, or name it conductivity."
        )
    return table


def read_datasets(
    kind: type[StateQuantity], source: TableLike, black_holes: BlackHoleIndex
) -> Iterator[Measurement]:
    """Read the column of `kind`, with state or temperature, and optionally sigma.

    Rows without a state form a curve against T, on which every black hole lies.
    """
    table = _read_table(kind, source)
    value, sigma, T = (table.columns.get(name) for name in (kind.column, "sigma", "temperature"))
    assert value is not None and sigma is not None
    for forward in black_holes.forwards if "omega_unit" in table.text else ():
        black_holes.require_omega_unit(forward, table, np.arange(len(value)))
    if T is None or "state" in table.text or len(value) == 1:
        for forward, rows in black_holes.split_table(table):
            observable = kind(forward, {"row": rows + 1.0}).with_mesh({}, 0.0)
            yield build_table_measurement(observable, table, value[rows], sigma[rows])
        return
    order = np.argsort(T)
    if not np.diff(T[order]).all():
        raise InputError(f"{table.source} repeats a temperature. Average its rows, or add state.")
    curve = Curve(np.log(T[order]), np.log(value[order]), (sigma / value)[order])
    for forward in black_holes.forwards:
        observable = kind(forward, {"row": np.zeros(1)}, curve).with_mesh({}, 0.0)
        yield build_table_measurement(observable, table, np.ones(1), curve.error.min(keepdims=True))
