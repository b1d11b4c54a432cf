"""The result of a fit whose black holes have a closed form, and so a known action."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from holofermi.bulk.black_holes import EinsteinMaxwell, GubserRocha
from holofermi.bulk.boundary import get_boundary
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.scaled import ScaledBlackHole
from holofermi.entry_points import as_entry_point
from holofermi.fitting.black_holes import find_state_index
from holofermi.fitting.result import FitResult, build_fermion
from holofermi.inference.bounded import summarise_near_bound
from holofermi.inference.posterior import PREDICTION_DRAW_COUNT, Posterior
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import ParameterSpace
from holofermi.io.delimited import write_delimited
from holofermi.precision import with_double_precision


class NamedResult(FitResult):
    """The `FitResult` of an Einstein-Maxwell or a Gubser-Rocha model.

    Its backgrounds have a conductivity and a `specific_heat`. As in any `FitResult` their A is qA,
    unless the charge was given; `states` has μ and ρ of A itself.

    Example:
        >>> result = hf.fit(spectrum, "ads4", mass=0.25, model="gubser-rocha")
        >>> result.resistivity, result.intervals["resistivity"]
    """

    closed_form: str
    axion: float
    resistivity: float
    states: list[dict[str, Any]]

    def _build_black_hole(self, parameters: np.ndarray) -> ScaledBlackHole:
        Q, T, axion_squared, unit, charge = map(float, parameters[:5])
        if self.closed_form == "gubser-rocha":
            source: Any = GubserRocha(0.0).replace_leaves(Q=Q)
        else:
            source = EinsteinMaxwell(0.0, d=get_boundary(self.geometry).d).replace_leaves(Q=Q, T=T)
        source = source.replace_leaves(
            axion=abs(axion_squared) ** 0.5, fitted_axion_squared=axion_squared
        )
        return ScaledBlackHole(self.geometry, source, unit, charge)

    @property
    def backgrounds(self) -> list[ScaledBlackHole]:  # type: ignore[override]
        return list(map(self._build_black_hole, self["closed_form_parameters"][:, 0]))

    @property
    def background(self) -> ScaledBlackHole:  # type: ignore[override]
        return self._build_black_hole(self["closed_form_parameters"][0, 0])

    @with_double_precision
    @as_entry_point
    def predict(
        self,
        function: Callable[[Any, Fermion], Any],
        draws: int = PREDICTION_DRAW_COUNT,
        *,
        state: str | int = 0,
    ) -> Quantity:
        """Evaluate a function of one of the fitted black holes, with its 95% interval.

        The interval allows for axions of any strength that the data do not exclude.

        Args:
            function: Maps (background, fermion) to a number or an array, which may be complex.
            draws: The number of posterior draws, of the 200 that a result holds.
            state: The label or the index of the black hole.

        Example:
            >>> result.predict(lambda bulk, _: hf.conductivity(bulk, 1.0), state="Q=1")
        """
        best, *rows = self["closed_form_parameters"][find_state_index(self.states, state)]
        space = ParameterSpace({"parameters": make_gaussian_prior(best, 1.0)})
        return summarise_near_bound(
            Posterior(space, best, np.array(rows), self.bands),
            lambda values: function(
                self._build_black_hole(values["parameters"]),
                build_fermion(values["parameters"][-3:]),
            ),
            draws,
            index=2,  # α²
        )

    def write_geometry(self, directory: Path) -> None:
        """Also write `states.csv`."""
        super().write_geometry(directory)
        names = (name + end for name in self.states[0]["intervals"] for end in ("", "_lo", "_hi"))
        columns = {"state": [entry["state"] for entry in self.states]}
        columns |= {name: self[f"state_{name}"].tolist() for name in names}
        write_delimited(columns, directory / "states.csv")
