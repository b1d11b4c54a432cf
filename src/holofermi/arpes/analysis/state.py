"""Every fit that the analysis of one group of cuts has made. All findings are read from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import xarray as xr

from holofermi.arpes.analysis.comparison import Comparison
from holofermi.arpes.analysis.features import Features
from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.analysis.mdc import Dispersion
from holofermi.arpes.calibration.cut import Calibration
from holofermi.arpes.model.band_index import BandIndex
from holofermi.arpes.settings import ArpesSettings
from holofermi.inference.nuts import SamplerResult
from holofermi.inference.selection import Selection, get_best_fit
from holofermi.terms.grid import DEFAULT_CUTOFF

if TYPE_CHECKING:
    from holofermi.optics.estimates import Estimates as OpticalEstimates
    from holofermi.optics.result import OpticsResult


class Variant(NamedTuple):
    """The selected fit with another nuisance model, linearised; `penalty` is -2 ln(prior odds)."""

    fit: ImageFit
    delta_chi2: float
    penalty: float = 0.0


@dataclass(frozen=True, eq=False)
class Analysis:
    """The state of the pipeline. Each stage fills in some of the fields.

    Attributes:
        calibrations: By each cut's index in the input.
        selection: The selected features, fitted to all rows.
        selected: The same model without the rows near a gap, as all later fits are.
        comparison: The rival laws. It is None if the user gave the self-energy.
        closest_fit: The description refitted without its discrepancy, if it has one.
        challengers: The power law with no dependence on k, with each feature that may help it.
        window_fits: The reported law on shallower windows, by their depths in eV.
        single_cut_fits: For each cut of a series, the power law and the black hole on it alone.
        samples: The sampler's results, for the fits that were sampled.
        mdc_tables: Plain Lorentzian fits of each panel's MDCs, where these have peaks.
        mdc_dispersion: k_F and v_F from those of the strongest band.
        optics: The analysis of the optical data that share the law, if there are any.
    """

    settings: ArpesSettings
    calibrations: Mapping[int, Calibration]
    features: Features
    selection: Selection[ImageFit]
    selected: ImageFit
    variants: Mapping[str, Variant] = field(default_factory=dict)
    comparison: Comparison | None = None
    closest_fit: ImageFit | None = None
    challengers: tuple[ImageFit, ...] = ()
    window_fits: Mapping[float, ImageFit] = field(default_factory=dict)
    single_cut_fits: Mapping[int, tuple[ImageFit, ImageFit]] = field(default_factory=dict)
    samples: Mapping[ImageFit, SamplerResult] = field(default_factory=dict)
    mdc_tables: Mapping[BandIndex, xr.Dataset] = field(default_factory=dict)
    mdc_dispersion: Dispersion | None = None
    optics: tuple[OpticsResult, OpticalEstimates] | None = None
    notes: tuple[str, ...] = ()

    @property
    def description(self) -> ImageFit:
        """The fit from which Σ is read."""
        return self.comparison.description if self.comparison else self.selected

    @property
    def power_law(self) -> ImageFit:
        """The fit from which α and β are read."""
        return self.comparison.power_law if self.comparison else self.selected

    @property
    def fits(self) -> list[ImageFit]:
        return self.comparison.fits if self.comparison else [self.selected]

    @property
    def cutoff(self) -> float:
        return self.selected.panels[0].grid.cutoff

    @property
    def is_cutoff_limited(self) -> bool:
        """Whether the cutoff was moved to the end of the window, for want of a power law."""
        return self.cutoff != (self.settings.cutoff or DEFAULT_CUTOFF)

    @cached_property
    def variance_factor(self) -> float:
        """The factor on variances, and the divisor of each Δχ², for a misfit that remains.

        The discrepancy is stationary, but a real misfit may lie along one parameter's direction.
        """
        best = get_best_fit(self.fits)
        return max(float(best.mean_squares.mean()), 1.0) + best.excess_per_parameter

    def compute_lead(self, fit: ImageFit, over: ImageFit) -> float:
        """Return by how much `fit` beats `over`: their difference in score over the factor."""
        return (over.score - fit.score) / self.variance_factor
