"""The choices that make a model of the image, and the dataset that they give for each panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from holofermi.arpes.model.analyser import Analyser
from holofermi.arpes.model.bare_band import BareBand, CustomDispersion
from holofermi.arpes.model.components import (
    Dispersion,
    ElectronScattering,
    InelasticScattering,
    PolynomialDispersion,
    Scattering,
)
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.line import EdgeSeries, Line, Replica, Series
from holofermi.arpes.model.panel import Panel
from holofermi.arpes.model.ridges import Ridge
from holofermi.arpes.model.weights import Weights
from holofermi.inference.parameter import Parameter
from holofermi.inference.prior import (
    Prior,
    make_gaussian_prior,
    make_scalable_prior,
    make_smooth_prior,
)
from holofermi.inference.space import ParameterSpace
from holofermi.terms.base import SelfEnergy
from holofermi.terms.laws import ScatteringLaw
from holofermi.terms.scatterers import BosonTerm

# The summary key of the slope in k of each term's amplitude.
SLOPE_KEYS = {
    "impurity": "G0_slope",
    "electrons": "lambda_slope",
    "eliashberg": "lambda_phonon_slope",
    "einstein": "lambda_phonon_slope",
}
_ENERGY_TERM_COUNT = 8  # Chebyshev terms in E, of the amplitude and of the background


@dataclass(frozen=True)
class ImageModel:
    """The model of the images of one group of cuts.

    Attributes:
        bands: Each band's side of Γ and its ridge; the strongest on a side comes first.
        gapped_cuts: The indices of the cuts that have a gap.
        has_losses: Whether electrons lose energy on their way out, by a free loss function.
        is_causal: If not, the electrons' Σ' may be of any size.
        has_real_slope: Whether the electrons' Σ' has its own slope in k, as in a test of a law.
        has_own_exponents: Whether each cut of a series has its own α or ν.
        fixed: The values that the user fixed, by summary key.
        priors: Replaces the priors of some blocks, by key.
        law_priors: The priors that other data give a law's free parameters, by class and name.
    """

    bands: tuple[tuple[int, Ridge], ...]
    self_energy: SelfEnergy
    bare_band: BareBand | None = None
    replicas: tuple[Replica, ...] = ()
    gapped_cuts: frozenset[int] = frozenset()
    has_losses: bool = False
    is_causal: bool = True
    has_real_slope: bool = False
    has_own_exponents: bool = False
    fixed: Mapping[str, float] = field(default_factory=dict)
    priors: Mapping[str, Prior] = field(default_factory=dict)
    law_priors: Mapping[tuple[type, str], Parameter] = field(default_factory=dict)

    @property
    def law(self) -> ScatteringLaw | None:
        return self.self_energy.find_term(ScatteringLaw)  # type: ignore[type-abstract]

    def with_law(self, law: ScatteringLaw) -> Self:
        self_energy = self.self_energy.map_terms(lambda term: law if term is self.law else term)
        return replace(self, self_energy=self_energy)

    def with_band(self, side: int, ridge: Ridge) -> Self:
        return replace(self, bands=(*self.bands, (side, ridge)))

    def build_images(self, panels: Sequence[Panel], weights: Sequence[Weights]) -> list[Image]:
        return list(map(self.build_image, panels, weights, strict=True))

    def build_image(self, panel: Panel, weights: Weights) -> Image:
        side, matrix_element = panel.index.side, _build_matrix_element(panel)
        ridges, lines = [ridge for its_side, ridge in self.bands if its_side == side], []
        for band, ridge in enumerate(ridges):
            dispersion = self._build_dispersion(panel, band, ridge)
            weight = (*matrix_element, *_build_line_weight(panel, f"band {band}", ridge, band > 0))
            lines.append(Line(panel, dispersion, self._build_scatterings(dispersion), weight))
        for number, replica in enumerate(r for r in self.replicas if r.side == side):
            name, ridge = f"replica {number}", ridges[0]
            faint = replace(ridge, height=replica.height * ridge.height)
            weight = (*matrix_element, *_build_line_weight(panel, name, faint, True))
            key = panel.index.get_side_key(f"{name}: shift")
            lines.append(replace(lines[0], weight=weight, replica=replica, shift_key=key))
        has_gap = panel.index.cut in self.gapped_cuts
        analyser = Analyser(panel, ridges[0].k_fermi, self.has_losses, has_gap, self.fixed)
        return Image(panel, tuple(lines), _build_background(panel, has_gap), analyser, weights)

    def _build_dispersion(self, panel: Panel, band: int, ridge: Ridge) -> Dispersion:
        index = replace(panel.index, band=band)
        if band:
            return PolynomialDispersion(index, ridge, {})
        if self.bare_band:
            return CustomDispersion(index, ridge, {}, self.bare_band)
        return PolynomialDispersion(index, ridge, self.fixed)

    def _build_scatterings(self, dispersion: Dispersion) -> tuple[Scattering, ...]:
        scatterings = []
        for label, term in self.self_energy.labelled_terms.items():
            for (kind, name), prior in self.law_priors.items():
                if type(term) is kind and term.blocks[name].prior.free.any():
                    term = replace(term, **{name: prior})  # type: ignore[type-var]
            slope = self.fixed.get(SLOPE_KEYS.get(term.label, ""))
            scatterings.append(
                ElectronScattering(
                    label,
                    term,
                    dispersion,
                    slope,
                    self.has_real_slope,
                    self.is_causal,
                    self.has_own_exponents,
                )
                if isinstance(term, ScatteringLaw)
                else (InelasticScattering if isinstance(term, BosonTerm) else Scattering)(
                    label, term, dispersion, slope
                )
            )
        return tuple(scatterings)


def build_space(images: Sequence[Image], priors: Mapping[str, Prior]) -> ParameterSpace:
    """Return the images' joint space, with these `priors` in place of their own.

    Where images differ on a shared block, the coldest one's prior counts, as its edge is sharpest.
    """
    blocks: dict[str, Prior] = {}
    for image in sorted(images, key=lambda image: -image.panel.calibration.temperature):
        blocks |= image.space
    return ParameterSpace({key: priors.get(key, prior) for key, prior in blocks.items()})


# In the series below, T_n(E) T_m(k) spans the panel, and the intensity is 1 at its peak. Each
# prior's width is typical of a good measurement; most are rescaled to maximise the evidence.


def _build_matrix_element(panel: Panel) -> tuple[Series, ...]:
    """Return ln W of every band: a function of E, one of k, and a slope in k that drifts with E."""
    in_energy = tuple((n, 0) for n in range(1, _ENERGY_TERM_COUNT + 1))
    in_k, mixed = ((0, 2), (0, 3), (0, 4)), ((1, 1), (2, 1), (1, 2))
    return (
        Series("amplitude", make_smooth_prior(_ENERGY_TERM_COUNT, 0.03, 1.5), in_energy, panel),
        Series("matrix slope", make_gaussian_prior([0.0], 1.0), ((0, 1),), panel),
        Series("matrix", make_scalable_prior([0.05, 0.01, 0.003], 0.9), in_k, panel),
        Series("matrix drift", make_scalable_prior([0.005, 0.001, 0.001], 1.3), mixed, panel),
    )


def _build_background(panel: Panel, has_gap: bool) -> tuple[Series, ...]:
    plane = ((0, 0), (1, 0), (0, 1), (1, 1))
    in_energy = tuple((n, 0) for n in range(2, _ENERGY_TERM_COUNT + 1))
    curved = ((0, 2), (1, 2), (2, 1), (3, 1), (0, 3))
    curved_prior = make_scalable_prior(np.array([4, 2, 2, 1, 1]) / 2000)
    # Scattered electrons come from the whole Fermi surface, so their gap need not be the band's.
    edge = EdgeSeries("background edge", make_scalable_prior([0.01] * 4), plane, panel)
    return (
        Series("background", make_gaussian_prior(np.zeros(4), [1, 0.3, 0.3, 0.1]), plane, panel),
        Series("background in E", make_smooth_prior(len(in_energy), 0.003, 1.5), in_energy, panel),
        Series("background in k", curved_prior, curved, panel),
        *([edge] if has_gap else []),
    )


def _build_line_weight(
    panel: Panel, name: str, ridge: Ridge, is_secondary: bool
) -> tuple[Series, ...]:
    """Return how a secondary line's matrix element differs, and last the line's log intensity."""
    level = make_gaussian_prior([np.log(ridge.height * ridge.half_width)], 3.0)
    parts = [Series(f"{name}: log intensity", level, ((0, 0),), panel)]
    if is_secondary:
        prior = make_scalable_prior([0.1, 0.1], 0.7)
        parts.insert(0, Series(f"{name}: relative matrix", prior, ((1, 0), (0, 1)), panel))
    return tuple(parts)
