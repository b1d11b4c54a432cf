"""The result of `model="emd"`: a theory, from which any of its black holes can be solved."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from holofermi.bulk.action import Action
from holofermi.bulk.dilatonic import DilatonBlackHole
from holofermi.bulk.fermion import Fermion
from holofermi.fitting.black_holes import find_state_index
from holofermi.fitting.result import FitResult, build_fermion
from holofermi.inference.bounded import summarise_near_bound
from holofermi.inference.posterior import Posterior
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.delimited import write_delimited
from holofermi.models import emd
from holofermi.models.named import AXION_BLOCK
from holofermi.precision import with_double_precision

ACTION_COLUMNS = ("phi", "V", "Z", "V_lo", "V_hi", "Z_lo", "Z_hi", "Y", "Y_lo", "Y_hi")
STATE_COLUMNS = ("T", "mu", "rho", "entropy", "phi_H")
_DERIVED_STATE_COLUMNS = (
    "T_over_mu",
    "butterfly_velocity",
    "source_over_mu",
    "response_over_mu2",
    "axion",
    "axion_over_mu",
    "resistivity",
)
# The array that holds each block of the theory: first its best value, and then its draws.
SAVED_BLOCKS = {name: f"{name}_series" for name in emd.THEORY_SPACE} | {"curvature": "curvatures"}
# A prediction is not determined if its φ_H lies this much beyond the largest that was measured.
_MAX_EXTRAPOLATION = 0.1


def select_analytic_draws(posterior: Posterior) -> Posterior:
    """Return the posterior given that the theory is analytic, if the best theory is.

    The meaning of φ₁ depends on Δ, and φ₂ is only defined in an analytic theory.
    """
    is_analytic = posterior.block_draws["curvature"] == posterior.values["curvature"]
    if is_analytic.all() or not is_analytic.any():
        return posterior
    return dataclasses.replace(posterior, draws=posterior.draws[is_analytic])


class ActionResult(FitResult):
    """The `FitResult` of `model="emd"`, which also has an `action`.

    Its backgrounds hold A itself, and its `fermion` holds the charge.

    Example:
        >>> result = hf.fit(spectra, "ads4", mass=0.25, model="emd")
        >>> result["phi"], result["V"], result["Z"], result.phi_max
    """

    assumptions: str
    phi_max: float
    dilaton: bool
    axions: bool
    scalar_dimension: float
    states: list[dict[str, Any]]
    charge: float

    def _build_posterior(self, index: int) -> Posterior:
        # Up to version 0.2, a result has no blocks for Δ, the odd parts and the axions.
        defaults = emd.THEORY_SPACE.means | dict.fromkeys(emd.HORIZON_BLOCKS, 0.0)
        count = len(self["fermions"])
        rows = {name: np.array([value] * count) for name, value in defaults.items()}
        rows |= {name: self[key] for name, key in SAVED_BLOCKS.items() if key in self.variables}
        rows |= dict(zip(emd.HORIZON_BLOCKS, self["horizons"][:, index].T, strict=False))
        rows["fermion"] = self["fermions"]
        space = ParameterSpace(
            {name: make_gaussian_prior(row[0], 1.0) for name, row in rows.items()}
        )
        return Posterior(
            space, space.prior.mean, np.column_stack(list(rows.values()))[1:], self.bands
        )

    @property
    def action(self) -> Action:
        """The best theory. Beyond `phi_max`, V, Z and Y are only a smooth extrapolation."""
        return emd.build_action(self._build_posterior(0).values)

    @property
    def backgrounds(self) -> list[DilatonBlackHole]:  # type: ignore[override]
        return [
            emd.build_black_hole(self._build_posterior(i).values) for i in range(len(self.states))
        ]

    @property
    def background(self) -> DilatonBlackHole:  # type: ignore[override]
        return emd.build_black_hole(self._build_posterior(0).values)

    @property
    def fermion(self) -> Fermion:
        return build_fermion(self["fermions"][0])

    @with_double_precision
    def predict(
        self,
        function: Callable[[Any, Fermion], Any],
        draws: int = 1000,
        *,
        state: str | int = 0,
        **black_hole: Any,
    ) -> Quantity:
        """Evaluate a function of one of the theory's black holes, with its 95% interval.

        Args:
            function: Maps (background, fermion) to a number or an array, which may be complex.
            draws: The number of posterior draws. Fewer are faster.
            state: The label or the index of the fitted black hole that is the background.
            **black_hole: Arguments of `Action.black_hole`, which select any other background.
                With `T_over_mu`, the default `axion_over_mu` is that of the fitted black hole of
                the nearest T/μ. `source` and `boundary_condition` presume the best theory's Δ, if
                that is 1.

        Returns:
            The value with its interval. Its `state` is "not determined" if the background's φ_H is
            beyond `phi_max`.

        Example:
            >>> result.predict(lambda bulk, _: bulk.entropy, T_over_mu=0.1, source=0.3)
        """
        index = find_state_index(self.states, state)

        def summarise(posterior: Posterior, build: Callable[[Values], Any]) -> Quantity:
            return summarise_near_bound(
                posterior,
                lambda values: function(build(values), build_fermion(values["fermion"])),
                draws,
                posterior.space.slices[AXION_BLOCK].start,
            )

        if not black_hole:
            return summarise(self._build_posterior(index), emd.build_black_hole)
        if on_branch := "T_over_mu" in black_hole:
            target = abs(float(black_hole["T_over_mu"])) or 1.0
            index = int(np.argmin(abs(np.log(self["state_T_over_mu"] / target))))
        posterior = self._build_posterior(index)
        if on_branch:
            posterior = select_analytic_draws(posterior)
            black_hole = {"start": emd.build_black_hole(posterior.values)} | black_hole
        inherits_axions = on_branch and self.summary.get("axions")

        def solve(values: Values) -> DilatonBlackHole:
            defaults = {}
            if inherits_axions:
                fitted = emd.build_black_hole(values)
                defaults["axion_over_mu"] = fitted.axion / abs(fitted.chemical_potential)
            return emd.build_action(values).black_hole(**defaults | black_hole)

        best = solve(posterior.values)
        if on_branch:
            black_hole["start"] = best
        prediction = summarise(posterior, solve)
        measured = -_MAX_EXTRAPOLATION < best.phi_H < self.phi_max + _MAX_EXTRAPOLATION
        return prediction if measured else prediction.with_state("not determined")

    def _select_arrays(self, names: Iterable[str], prefix: str = "") -> dict[str, np.ndarray]:
        """Return those of the arrays `names` that this result has."""
        return {name: self[prefix + name] for name in names if prefix + name in self.variables}

    def write_geometry(self, directory: Path) -> None:
        """Also write `action.csv`, `states.csv` and `conductivity.csv`."""
        super().write_geometry(directory)
        labels, ends = [entry["state"] for entry in self.states], ("_lo", "_hi")
        write_delimited(self._select_arrays(ACTION_COLUMNS), directory / "action.csv")
        names = [*STATE_COLUMNS, *(name + end for name in STATE_COLUMNS for end in ends)]
        names += [name + end for name in _DERIVED_STATE_COLUMNS for end in ("", *ends)]
        table = {"state": np.array(labels)} | self._select_arrays(names, "state_")
        write_delimited(table, directory / "states.csv")
        omega = np.outer(self["state_T"], self["omega_over_T"])
        names = [name + end for name in ("re_sigma", "im_sigma") for end in ("", *ends)]
        table = {"state": np.repeat(labels, omega.shape[1]), "omega": omega.ravel()}
        table |= {name: self[f"predicted_{name}"].ravel() for name in names}
        write_delimited(table, directory / "conductivity.csv")
