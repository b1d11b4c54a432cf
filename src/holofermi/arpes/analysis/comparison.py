"""Model comparison: each law for the electrons, with the same bins, weights and nuisance model."""

from dataclasses import dataclass, replace

import numpy as np

from holofermi.arpes.analysis.fits import (
    CHI2_TOLERANCE,
    MAX_STEPS,
    TRIAL_STEPS,
    ImageFit,
    fit_images,
)
from holofermi.arpes.model.image import Image
from holofermi.inference.checks import SIGNIFICANCE
from holofermi.inference.selection import DECISIVE_GAIN, get_best_fit
from holofermi.inference.space import Values
from holofermi.terms.laws import (
    BLACK_HOLE,
    EXPONENT_RANGE,
    EXTENDED,
    FERMI_LIQUID,
    LEARNED,
    MARGINAL,
    POWER_LAW,
    BlackHole,
    FreeWidth,
    InterpolatedLaw,
    PowerLaw,
    ScatteringLaw,
)

FREE_SLOPE, FREE_WIDTH = "free-slope", "free-width"
# If one of two fixed laws is true, the other leads by this much less often than a normal variable
# exceeds `SIGNIFICANCE`, whatever the noise: the lead has a mean of -m and a variance of 4m.
SIGNIFICANT_LEAD = SIGNIFICANCE**2

MAX_EXPONENT_ERROR = 0.1  # beyond this error, α is not determined: the cuprates span 0.5 to 0.85
_RELATIVE_TOLERANCE = 0.05  # a law that trails by Δχ² is converged only to this fraction of Δχ²


@dataclass(frozen=True, eq=False)
class Comparison:
    """The fits of the physical `models`, and two controls.

    `free_slope` fits dα/dk freely, and `free_width` has any smooth Σ''(E) whose shape does not
    depend on k.
    """

    models: dict[str, ImageFit]
    free_slope: ImageFit
    free_width: ImageFit

    @property
    def fits(self) -> list[ImageFit]:
        return [*self.models.values(), self.free_width, self.free_slope]

    @property
    def best(self) -> ImageFit:
        return get_best_fit(self.models.values())

    @property
    def rival(self) -> ImageFit:
        """The best fit whose exponent does not depend on k."""
        return get_best_fit(fit for fit in self.fits if not has_running_exponent(fit))

    @property
    def power_law(self) -> ImageFit:
        """The better of the two power-law liquids, whose α is reported."""
        return get_best_fit(self.power_laws)

    @property
    def fixed_exponent_laws(self) -> list[ImageFit]:
        return [self.models[FERMI_LIQUID], self.models[MARGINAL]]

    @property
    def power_laws(self) -> list[ImageFit]:
        return [self.plain, self.models[EXTENDED]]

    @property
    def alpha_rivals(self) -> list[ImageFit]:
        """The fits whose exponents the error of α spans."""
        return [*self.fixed_exponent_laws, *self.power_laws, self.free_slope]

    @property
    def plain(self) -> ImageFit:
        return self.models[POWER_LAW]

    @property
    def black_hole(self) -> ImageFit:
        return self.models[BLACK_HOLE]

    @property
    def geometry(self) -> ImageFit:
        """The analytic black hole, unless the learned geometry is clearly better."""
        learned = self.models.get(LEARNED, self.black_hole)
        is_better = self.black_hole.score - learned.score > SIGNIFICANT_LEAD
        return learned if is_better else self.black_hole

    @property
    def description(self) -> ImageFit:
        """The fit from which Σ is read: the best law's, unless a control is far better.

        A law of fixed exponent is left out: the power law contains it, and has honest errors.
        """
        best = get_best_fit(f for f in self.models.values() if f not in self.fixed_exponent_laws)
        # A dα/dk of the sign opposite to Eq. 21 reflects an asymmetric line, not the self-energy.
        is_running = get_law_parameters(self.free_slope)["k_dependence"][0] > 0
        control = get_best_fit([self.free_width, *[self.free_slope] * is_running])
        return control if best.score - control.score > DECISIVE_GAIN else best

    def with_model(self, fit: ImageFit) -> Comparison:
        return replace(self, models=self.models | {fit.name: fit})


def has_running_exponent(fit: ImageFit) -> bool:
    return any(term.has_running_exponent for term in fit.model.self_energy.terms)


def get_law_parameters(fit: ImageFit) -> dict[str, tuple[float, float]]:
    """Return the `exponent` at k_F, and any `beta` and `k_dependence`, with statistical errors."""
    if (electrons := fit.main_image.lines[0].electrons) is None:
        return {}
    values, errors, key = fit.values, fit.solution.errors, electrons.exponent_key
    low, value, high = (
        float(electrons.compute_exponent({key: values[key] + n * errors[key]})) for n in (-1, 0, 1)
    )
    keys: dict[str, str] = {
        name: electrons.keys[name] for name in ("beta", "k_dependence") if name in electrons.keys
    }
    others = {name: (float(values[key]), float(errors[key])) for name, key in keys.items()}
    return {"exponent": (value, abs(high - low) / 2), **others}


def can_extrapolate(fit: ImageFit) -> bool:
    """Return whether the data fix a power law that can be continued to the default cutoff."""
    key = fit.main_image.lines[0].dispersion.inverse_velocity_key
    has_finite_velocity = fit.values[key] > 2 * fit.solution.errors[key]
    exponent, error = get_law_parameters(fit)["exponent"]
    is_inside = EXPONENT_RANGE[0] + error < exponent < EXPONENT_RANGE[1] - error
    return has_finite_velocity and is_inside and error < MAX_EXPONENT_ERROR


def limit_cutoff(fit: ImageFit) -> ImageFit:
    """Fit again with Σ'' constant below the window, where nothing is known about it."""
    panels = [replace(panel, grid=replace(panel.grid, cutoff=fit.depth)) for panel in fit.panels]
    images = fit.model.build_images(panels, [image.weights for image in fit.images])
    start = fit.values | _match_self_energy(fit, images)
    return fit_images(fit.model, images, start, fit.hyper, MAX_STEPS)


def compare_laws(free_slope: ImageFit) -> Comparison:
    """Fit each law, starting from the selected fit, whose law is an `InterpolatedLaw`."""
    # If the data do not determine the exponent, the laws hardly differ and converge slowly.
    is_determined = get_law_parameters(free_slope)["exponent"][1] < MAX_EXPONENT_ERROR
    steps = MAX_STEPS if is_determined else TRIAL_STEPS
    plain, extended, black_hole = (
        _fit_law(free_slope, name, law, steps)
        for name, law in (
            (POWER_LAW, PowerLaw()),
            (EXTENDED, PowerLaw(k_dependence=1)),
            (BLACK_HOLE, BlackHole()),
        )
    )
    # These three are nested in the control. If the best one beats it, and does far better than the
    # control's curvature predicts, the control is in a false minimum.
    nested = get_best_fit([plain, extended, black_hole])
    margin = DECISIVE_GAIN - _predict_lag(free_slope, nested.model.law)
    if free_slope.score - nested.score > max(margin, 0):
        restarted = _fit_law(nested, FREE_SLOPE, InterpolatedLaw(), steps)
        free_slope = get_best_fit([free_slope, restarted])
    lag = max(plain.score - free_slope.score, 0)
    free_width = _fit_law(plain, FREE_WIDTH, FreeWidth(depth=plain.depth), steps, lag)
    fixed = (
        _fit_law(plain, name, law, min(steps, TRIAL_STEPS), lag)
        for name, law in (
            (FERMI_LIQUID, PowerLaw(alpha=1, beta=np.pi)),
            (MARGINAL, PowerLaw(alpha=0.5)),
        )
    )
    models = {fit.name: fit for fit in (*fixed, plain, extended, black_hole)}
    return Comparison(models, free_slope.with_name(FREE_SLOPE), free_width)


def _fit_law(
    fit: ImageFit, name: str, law: ScatteringLaw, steps: int, lag: float = 0.0
) -> ImageFit:
    """Refit with another `law`. `lag` is the χ² by which `fit` already trails the best.

    The further the law is expected to trail, the looser the tolerance of the descent.
    """
    law = law.fix_parameters({k: v for k, v in fit.model.fixed.items() if _is_free(law, k)})
    tolerance = compute_tolerance(lag + _predict_lag(fit, law))
    model = fit.model.with_law(law)
    images = model.build_images(fit.panels, [image.weights for image in fit.images])
    start = fit.transfer_values(images) | _match_self_energy(fit, images)
    return fit_images(model, images, start, fit.hyper, steps, tolerance).with_name(name)


def compute_tolerance(lag: float) -> float:
    """Return the tolerance in χ² for the descent of a fit that trails the best one by `lag`."""
    return max(CHI2_TOLERANCE, _RELATIVE_TOLERANCE * lag)


def _predict_lag(fit: ImageFit, law: ScatteringLaw | None) -> float:
    """Return Wald's estimate of the χ² that `fit` loses by the parameters that `law` fixes."""
    assert law is not None
    held = {"k_dependence": 1.0} if isinstance(law, BlackHole) else {}
    for parameter, block in law.blocks.items():
        if not block.prior.free.any():
            held["exponent" if parameter == law.exponent_block else parameter] = block.prior.mean[0]
    return sum(
        ((value - held[parameter]) / error) ** 2
        for parameter, (value, error) in get_law_parameters(fit).items()
        if error and parameter in held
    )


def _is_free(law: ScatteringLaw, summary_key: str) -> bool:
    """Return whether the law has this parameter, and its definition leaves it open."""
    return summary_key in law.summary_keys and getattr(law, law.summary_keys[summary_key]) is None


def _match_self_energy(fit: ImageFit, new_images: list[Image]) -> Values:
    """Return starting couplings and velocities for new images, which keep Σ at half the depth."""
    start: Values = {}
    for image, new_image in zip(fit.images, new_images, strict=True):
        if image.panel.index.cut != fit.main_image.panel.index.cut:
            continue
        grid, new_grid = image.panel.grid, new_image.panel.grid
        values = new_image.space.unpack(new_image.space.pack(fit.transfer_values([new_image])))
        row = np.abs(grid.energy + fit.depth / 2).argmin()
        # The strongest band comes last, and so sets the coupling.
        for line, new_line in reversed(list(zip(image.bands, new_image.bands, strict=True))):
            old, new, dispersion = line.electrons, new_line.electrons, line.dispersion
            if not (old and new):
                continue
            k = dispersion.compute_k_fermi(values) + dispersion.ridge.slope * grid.energy[[row]]
            before, after = (
                old.compute(fit.values, grid, k)[row, 0],
                new.compute(values, new_grid, k)[row, 0],
            )
            if new.is_scaled and after.imag < 0 and before.imag < 0:
                factor, key = before.imag / after.imag, dispersion.inverse_velocity_key
                start[new.keys["coupling"]] = factor * values[new.keys["coupling"]]
                start[key] = values[key] + (factor * after - before).real / grid.energy[row]
    return start
