"""Match the rows of a table of conductivity, entropy or resistivity to a fit's black holes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from holofermi.errors import InputError
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.observable import Observable
from holofermi.io.tables import Table
from holofermi.models.forward import ForwardModel
from holofermi.spectra.columns import parse_axis_units

# Two temperatures identify one black hole at this relative difference, which allows for 4 digits.
_TEMPERATURE_TOLERANCE = 1e-3


class BlackHoleIndex:
    """The black holes of the spectra, identified by the columns state and temperature."""

    def __init__(self, spectra: Sequence[Measurement]) -> None:
        first = {
            spectrum.observable.forward.state.index: spectrum for spectrum in reversed(spectra)
        }
        self._spectra = [first[index] for index in sorted(first)]
        self.forwards = [spectrum.observable.forward for spectrum in self._spectra]

    @property
    def labels(self) -> list[str]:
        """Each black hole's state, or else its temperature, or else its number from 1."""
        names = (
            (spectrum.metadata.get("state"), spectrum.metadata.get("temperature"))
            for spectrum in self._spectra
        )
        return [state or (f"T={T:.6g}" if T else str(i + 1)) for i, (state, T) in enumerate(names)]

    def _find_matches(self, state: str | None, T: float | None) -> list[int]:
        matches = []
        for index, spectrum in enumerate(self._spectra):
            dataset_state, dataset_T = (
                spectrum.metadata.get("state"),
                spectrum.metadata.get("temperature"),
            )
            agreements = (
                [state.casefold() == dataset_state.casefold()] if state and dataset_state else []
            )
            agreements += (
                [math.isclose(T, dataset_T, rel_tol=_TEMPERATURE_TOLERANCE)]
                if T and dataset_T
                else []
            )
            if all(agreements) and (agreements or len(self._spectra) == 1):
                matches.append(index)
        return matches

    def require_omega_unit(self, forward: ForwardModel, table: Table, rows: np.ndarray) -> None:
        """Raise `InputError` if these rows and their black hole's spectrum differ in ω's unit."""
        metadata = self._spectra[forward.state.index].metadata
        unit = parse_axis_units(table.text, table.source, rows).get("omega_unit")
        if unit != metadata.get("omega_unit"):
            raise InputError(
                f"{table.source} has omega_unit {unit or 'unset'}, but {metadata['source']}, of "
                f"the same black hole, has {metadata.get('omega_unit') or 'none'}. Give both in "
                "the same `units`, and state it in the column or attribute omega_unit of each."
            )

    def split_table(self, table: Table) -> Iterator[tuple[ForwardModel, np.ndarray]]:
        """Yield each black hole that `table` refers to, with the indices of its rows."""
        blank = [None] * len(next(iter(table.columns.values())))
        columns = table.text.get("state", blank), table.columns.get("temperature", blank)
        keys = list(zip(*columns, strict=True))
        index_by_key = {}
        for key in dict.fromkeys(keys):
            if len(matches := self._find_matches(*key)) != 1:
                raise InputError(
                    f"{table.locate_row(keys.index(key))}: this row matches no single black "
                    "hole. Its column state or temperature must name one of the spectra's: "
                    f"{', '.join(self.labels[:12])}."
                )
            index_by_key[key] = matches[0]
        if len(set(index_by_key.values())) < len(
            {(str(state).casefold(), T) for state, T in index_by_key}
        ):
            raise InputError(
                f"{table.source} distinguishes black holes that the spectra do not. Give the "
                "spectra the same column state or temperature."
            )
        row_indices = np.array([index_by_key[key] for key in keys])
        for index in np.unique(row_indices):
            yield self.forwards[index], np.flatnonzero(row_indices == index)


def find_state_index(states: Sequence[Mapping[str, Any]], state: str | int) -> int:
    """Return the index of `state`, which is a label or an index, in a summary's `states`."""
    labels = [entry["state"] for entry in states]
    if isinstance(state, str) and state in labels:
        return labels.index(state)
    if isinstance(state, int | np.integer) and -len(labels) <= state < len(labels):
        return int(state)
    raise InputError(
        f"`state` is {state!r}, but it must be an index below {len(labels)} or one of the "
        f"labels {', '.join(map(repr, labels))}."
    )


def require_positive(table: Table, *names: str) -> None:
    for name in names:
        if name in table.columns and (invalid := table.columns[name] <= 0).any():
            value = table.columns[name][invalid][0]
            raise InputError(
                f"{table.locate_row(int(invalid.argmax()))}: {name} is {value:g}, but it must be "
                "positive."
            )


def build_table_measurement(
    observable: Observable, table: Table, value: np.ndarray, sigma: np.ndarray | None
) -> Measurement:
    index = observable.forward.state.index
    metadata = {"source": table.source, "notes": list(table.notes) * (index == 0)}
    return Measurement(
        observable, value, sigma, tag=f"[{observable.name}{index}]", metadata=metadata
    )
