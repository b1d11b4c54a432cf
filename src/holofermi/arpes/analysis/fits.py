"""One model fitted to the panels of a group of cuts, and ways to refit it."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from holofermi.arpes.calibration.noise import measure_noise
from holofermi.arpes.model.band_index import BandIndex, get_label
from holofermi.arpes.model.discrepancy import Discrepancy
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.panel import Panel
from holofermi.arpes.model.pattern import fit_periodic_gain
from holofermi.arpes.model.specification import ImageModel, build_space
from holofermi.arpes.model.weights import Weights
from holofermi.errors import ComputationError
from holofermi.inference.descent import Solution, descend
from holofermi.inference.profiled import ProfiledDataset
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import Floats

MAX_STEPS = 14  # of a descent; from the fit of a similar model, a good one takes about five
TRIAL_STEPS = 5  # enough to tell whether a feature is needed
CHI2_TOLERANCE = 0.5  # a fit has converged when it expects to gain less than this in χ²
_NOISE_ERROR = 0.04  # the relative error of the measured variance
# An excess of χ² is taken to spread over this many degrees of freedom, any of which may be that of
# a parameter.
MISFIT_DIMENSION = 30
MAX_JOINT_PANELS = 11  # with more panels it is faster to eliminate each one's nuisance parameters


@dataclass(frozen=True, eq=False)
class ImageFit:
    """A fitted `model`, which a result lists under `name`.

    Beyond `MAX_JOINT_PANELS`, each image is a `ProfiledDataset`. The `solution` then lacks the
    panels' private nuisance blocks, which `space`, `values` and `hyper` still have.
    """

    model: ImageModel
    space: ParameterSpace
    solution: Solution[Image | ProfiledDataset[Image]]
    name: str = ""

    @property
    def _profiled(self) -> list[ProfiledDataset[Image]]:
        return [data for data in self.solution.datasets if isinstance(data, ProfiledDataset)]

    @property
    def images(self) -> list[Image]:
        datasets = self.solution.datasets
        return [data.inner if isinstance(data, ProfiledDataset) else data for data in datasets]

    @property
    def panels(self) -> list[Panel]:
        return [image.panel for image in self.images]

    @cached_property
    def main_image(self) -> Image:
        """That of the coldest cut with the strongest band, which gives the headline numbers."""
        images = (
            image for image in self.images if image.panel.index.side == self.model.bands[0][0]
        )
        return min(images, key=lambda image: image.panel.calibration.temperature)

    def get_image(self, index: BandIndex) -> Image:
        """Return the image that holds the band `index`."""
        return next(image for image in self.images if image.panel.index == replace(index, band=0))

    @cached_property
    def values(self) -> Values:
        shared = self.solution.values
        return dict(ChainMap(shared, *(data.values for data in self._profiled)))

    @cached_property
    def mode(self) -> Floats:
        """The solution's θ; for a fit that took no step, that of the linearised minimum."""
        posterior = self.solution.posterior
        return posterior.apply_step(posterior.step * (len(self.solution.rms_history) == 1))

    @property
    def hyper(self) -> Values:
        return dict(ChainMap(self.solution.hyper, *(dict(data.hyper) for data in self._profiled)))

    @property
    def depth(self) -> float:
        """Of the deepest row, in eV below E_F."""
        return -min(float(panel.band.energy[0]) for panel in self.panels)

    @cached_property
    def score(self) -> float:
        """-2 ln(evidence), with each panel's discrepancy at its most probable amplitude."""
        posterior = self.solution.posterior
        remaining_gain = posterior.compute_cost(self.solution.residuals) - posterior.min_cost
        return self.linear_score + remaining_gain - sum(gain for _, gain in self._discrepancies)

    @property
    def linear_score(self) -> float:
        """The score at the minimum of the linearised problem, and with the weights as they are."""
        return -2 * self.solution.log_evidence + sum(data.penalty for data in self._profiled)

    @cached_property
    def reference_score(self) -> float:
        """The `linear_score` that a score test of this same model gives."""
        return self.refit(steps=0).linear_score

    @cached_property
    def _discrepancies(self) -> list[tuple[Discrepancy | None, float]]:
        """Each panel's most probable discrepancy, and by how much it lowers the score."""
        space, prior = self.space, self.space.prior
        widths = prior.compute_widths(space.pack_hyper(self.hyper))
        offset = (space.pack(self.values) - prior.mean) / np.where(prior.free, widths, 1.0)

        def optimise_discrepancy(image: Image) -> tuple[Discrepancy | None, float]:
            if image.weights.discrepancy is None:
                return None, 0.0
            residuals, jacobian = image.linearise(self.values)
            columns = np.hstack([np.arange(widths.size)[space.slices[key]] for key in jacobian])
            scaled = np.hstack(list(jacobian.values())) * widths[columns]
            return image.weights.discrepancy.optimise(residuals, scaled, offset[columns])

        return list(map(optimise_discrepancy, self.images))

    @cached_property
    def pixels(self) -> list[Floats]:
        """The model on each panel's pixels."""
        return [image.compute_intensity(self.values, image.panel.pixels) for image in self.images]

    @cached_property
    def misfits(self) -> list[float]:
        """Each panel's reduced χ² on blocks, with no allowance for a discrepancy."""
        return [
            image.weights.noise.compute_misfit(model, image.panel.band.intensity - model)
            for image, model in zip(self.images, self.pixels, strict=True)
        ]

    @cached_property
    def excess_per_parameter(self) -> float:
        """The excess χ² that may lie along one direction, such as that of a missing feature.

        The excess is the χ² on independent blocks, less its expectation and three standard
        deviations.
        """
        total = 0.0
        for image, misfit in zip(self.images, self.misfits, strict=True):
            count = np.isfinite(image.panel.band.intensity).sum() / np.prod(
                image.weights.noise.block
            )
            total += count * max(misfit - 1 - 3 * np.hypot(count**-0.5, _NOISE_ERROR), 0)
        return float(total / MISFIT_DIMENSION)

    @property
    def mean_squares(self) -> Floats:
        """The mean square of each panel's whitened residuals."""
        pairs = zip(self.images, self.solution.residuals, strict=True)
        return np.array(
            [r @ r / max(np.count_nonzero(i.weights.inverse_sigma), 1) for i, r in pairs]
        )

    def refit(
        self,
        model: ImageModel | None = None,
        steps: int = MAX_STEPS,
        start: Values | None = None,
        tolerance: float = CHI2_TOLERANCE,
    ) -> ImageFit:
        """Fit another `model` from this optimum, on the same bins and weights.

        With `steps` = 0, the change of `linear_score` is Rao's score test of that model.
        """
        images = self.images
        if model is not None:
            images = model.build_images(self.panels, [image.weights for image in images])
        start = self.transfer_values(images) | (start or {})
        fit = fit_images(model or self.model, images, start, self.hyper, steps, tolerance)
        return fit if model else fit.with_name(self.name)

    def transfer_values(self, images: Sequence[Image]) -> Values:
        """Return this fit's values, with its exponent also under the keys of other `images`."""
        start, old_images = {}, {image.panel.index: image for image in self.images}
        for image in images:
            old, new = old_images[image.panel.index].lines[0].electrons, image.lines[0].electrons
            if old and new and new.space[new.exponent_key].scalar:
                start[new.exponent_key] = old.compute_exponent(self.values)
        return start | self.values

    def hold_blocks(self, labels: Iterable[str]) -> ImageFit:
        """Return the linearised fit with the blocks of these `labels` at their priors' means."""
        labels = set(labels)
        narrow = {
            key: replace(prior, base_widths=1e-6 * prior.base_widths, design=0 * prior.design)
            for key, prior in self.space.items()
            if get_label(key) in labels
        }
        space = self.space | narrow
        return replace(
            self,
            space=space,
            solution=descend_images(self.images, space, self.values, self.hyper, 0),
        )

    def reweight(self, steps: int = MAX_STEPS) -> ImageFit:
        """Fit again with the noise that the residuals show, on a grid that suits the lines."""
        panels, weights = [], []
        for image in self.images:
            panel, variance = image.refine_grid(self.values), image.weights.noise.compute_variance
            # On the old grid a sharper line would ring, which looks like a periodic gain.
            refined = self.model.build_image(panel, image.weights)
            model = refined.compute_intensity(self.values, panel.pixels)
            gain = 1 + fit_periodic_gain(model, panel.raw_intensity, variance(model))
            panels.append(panel.remove_gain(gain))
            noise = measure_noise(model, panels[-1].band.intensity - model)
            weights.append(Weights.from_model(panels[-1], model, noise))
        images = self.model.build_images(panels, weights)
        linearised = fit_images(self.model, images, self.values, self.hyper, 0)
        return linearised.update_discrepancy(steps).with_name(self.name)

    def update_discrepancy(self, steps: int) -> ImageFit:
        """Fit again with each panel's discrepancy at its most probable amplitude."""
        images = [
            image.with_discrepancy(discrepancy)
            for image, (discrepancy, _) in zip(self.images, self._discrepancies, strict=True)
        ]
        return fit_images(self.model, images, self.values, self.hyper, steps).with_name(self.name)

    def remove_discrepancy(self) -> ImageFit:
        """Fit again with no discrepancy, which shows how near the model alone can come."""
        images = [
            image.with_discrepancy(
                (old := image.weights.discrepancy) and replace(old, amplitude=0.0)
            )
            for image in self.images
        ]
        return fit_images(self.model, images, self.values, self.hyper, TRIAL_STEPS)

    def restrict_rows(
        self,
        select_rows: Callable[[Panel], np.ndarray],
        model: ImageModel | None = None,
        steps: int = MAX_STEPS,
    ) -> ImageFit:
        """Fit again to the rows of pixels that `select_rows` marks in each panel."""
        panels, weights = [], []
        for image, pixels in zip(self.images, self.pixels, strict=True):
            panels.append(image.panel.select_rows(select_rows(image.panel)))
            noise, amplitude = image.weights.noise, image.weights.discrepancy_amplitude
            weights.append(Weights.from_model(panels[-1], pixels, noise, amplitude))
        model = model or self.model
        images = model.build_images(panels, weights)
        return fit_images(model, images, self.values, self.hyper, steps).with_name(self.name)

    def select_cut(self, cut: int) -> ImageFit:
        """Fit again to one cut alone."""
        images = [image for image in self.images if image.panel.index.cut == cut]
        alone = fit_images(self.model, images, self.values, self.hyper, 0)
        return alone.update_discrepancy(TRIAL_STEPS).with_name(self.name)

    def with_name(self, name: str) -> Self:
        return replace(self, name=name)


def fit_images(
    model: ImageModel,
    images: Sequence[Image],
    start: Values,
    hyper: Values,
    steps: int,
    tolerance: float = CHI2_TOLERANCE,
) -> ImageFit:
    """Return the fit of a `model`'s `images`, after at most `steps` steps from `start`."""
    space = build_space(images, model.priors)
    start = {key: _resize(start[key], p.mean.size) for key, p in space.items() if key in start}
    hyper = {
        key: _resize(hyper[key], p.hyper_upper.size) for key, p in space.items() if key in hyper
    }
    solution = descend_images(images, space, start, hyper, min(steps, TRIAL_STEPS), tolerance)
    fit = ImageFit(model, space, solution)
    if steps <= TRIAL_STEPS or solution.converged:
        return fit
    # In a curved valley the priors may widen and narrow by turns. From here on they only narrow.
    hyper = fit.hyper
    capped = ParameterSpace({key: replace(p, hyper_upper=hyper[key]) for key, p in space.items()})
    solution = descend_images(images, capped, fit.values, hyper, steps - TRIAL_STEPS, tolerance)
    return ImageFit(model, space, solution)


def _resize(block: Floats, size: int) -> Floats:
    """Return a block cut or padded with zeros to `size`, as when α²F gains or loses modes."""
    return block if np.size(block) == size else np.pad(block, (0, size))[:size]


def descend_images(
    images: Sequence[Image],
    space: ParameterSpace,
    start: Values,
    hyper: Values,
    steps: int,
    tolerance: float = CHI2_TOLERANCE,
) -> Solution[Image | ProfiledDataset[Image]]:
    datasets: list[Image | ProfiledDataset[Image]] = list(images)
    if len(images) > MAX_JOINT_PANELS:
        privates = [ParameterSpace({key: space[key] for key in i.private_keys}) for i in images]
        datasets = [
            ProfiledDataset(image, private, private.unpack(private.pack(start)), hyper)
            for image, private in zip(images, privates, strict=True)
        ]
        space = ParameterSpace({key: space[key] for data in datasets for key in data.space})
    try:
        return descend(datasets, start, hyper, space=space, max_steps=steps, tolerance=tolerance)
    except FloatingPointError as error:
        raise ComputationError(
            "The model gave no finite intensity. Check that the windows hold a band."
        ) from error
