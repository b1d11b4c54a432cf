"""The checks of each dataset's residuals, of the descent and of the geometry."""

import dataclasses

import numpy as np

from holofermi.fitting.bands import PRIOR_FACTOR
from holofermi.fitting.measurement import OUTLIER_THRESHOLD, Measurement, Rows
from holofermi.fitting.mode import MAX_TRIAL_STEPS, Mode
from holofermi.fitting.readout import Field, FieldEstimate
from holofermi.fitting.residuals import MAX_MISFIT, ResidualStatistics
from holofermi.inference.checks import MAX_PULL, SIGNIFICANCE, Check, check_pull, compute_pull
from holofermi.inference.dataset import FixedNoiseDataset
from holofermi.inference.descent import EVALUATION_ERRORS, descend
from holofermi.inference.selection import DECISIVE_GAIN
from holofermi.inference.space import ParameterSpace, Values

# Data without sigma fail above this mean relative scatter.
MAX_SCATTER = 0.35
# With a larger fraction of outliers, the noise model does not describe the data.
_MAX_OUTLIER_FRACTION = 0.05
# The *drift* is the change of the fields under another prior. With a misfit, this is its limit.
MAX_DRIFT = 0.02
# With noise, this is its limit in half-widths of the field's band, averaged over z.
_MAX_DRIFT_IN_BANDS = 1.5
# A wider band on ln f or ln h is beyond the linear approximation, and loses its coverage.
_MAX_LOG_HALF_WIDTH = 0.3
# A parameter with a `Range` lies within 1% of an end of it if its |u| exceeds this.
_MAX_RANGE_SCORE = 2.33
# The nuisance parameters by block: each one's name, and the option that states it or its error.
_NUISANCES = {
    "data.log_temperature": ("temperature", "temperature_error"),
    "data.log_common_temperature": ("temperature of all datasets", "temperature_error"),
    "data.fermi_level": ("Fermi level", "fermi_level_error"),
    "data.k_fermi": ("Fermi momentum", "k_fermi_error"),
    "data.offset": ("offset", "offset"),
    "data.trend": ("slope of the offset", "offset"),
    "data.broadening": ("broadening", "energy_resolution"),
    "data.damping": ("damping", "energy_resolution"),
}


def _compute_chi2_ratio_to_constant(residuals: ResidualStatistics) -> float:
    """Return the χ² of the fit divided by that of the best constant in each row."""
    dataset = residuals.dataset
    rows = Rows(dataset.rows.labels if dataset.rows else np.zeros(len(dataset.value)))
    constant = rows.fit_factors(np.ones(len(dataset.value)), dataset.value, dataset.weight)
    deviations = (constant - dataset.value) * dataset.weight
    return float(residuals.raw @ residuals.raw / (deviations @ deviations + np.finfo(float).tiny))


def _check_gross_errors(residuals: ResidualStatistics, tolerance: float) -> list[Check]:
    """Return the checks whose failure means that no geometry describes the dataset."""
    misfit, mean, chi2 = residuals.misfit, residuals.mean, residuals.chi2
    message = f"The best geometry misses the data by {misfit:.0%}, in a smooth pattern."
    limits = [("gross misfit", misfit, MAX_MISFIT, message)]
    if residuals.dataset.sigma is None:
        message = f"The data scatter by {mean:.0%} about the best geometry, so no geometry fits."
        limits.append(("scatter", mean, MAX_SCATTER, message))
    elif mean > MAX_MISFIT:
        message = f"The reduced χ² is {chi2:.3g}: the best geometry does not describe the data."
        # Above this limit, a typical point is as far from the model as an outlier.
        limits.append(("gross chi2", chi2, OUTLIER_THRESHOLD**2, message))
    if len(residuals.raw) >= 10 and mean > tolerance:
        message = "A constant describes the data about as well as the best geometry does."
        limits.append(("signal", _compute_chi2_ratio_to_constant(residuals), 0.83, message))
    return [Check.from_upper_limit(*limit, "failed") for limit in limits]


def check_residuals(residuals: ResidualStatistics, tolerance: float) -> list[Check]:
    """Return the checks of one dataset, or only the first whose outcome is "failed"."""
    checks = _check_gross_errors(residuals, tolerance)
    if failed := [check for check in checks if check.outcome == "failed"]:
        return failed[:1]
    noise_model, misfit, mean = residuals.dataset.noise_model, residuals.misfit, residuals.mean
    message = (
        f"The residuals are not noise: they contain a smooth misfit of {misfit:.2%}, and their "
        f"mean of {mean:.2%} is above the `tolerance` of {tolerance:.2%}."
    )
    checks.append(Check.from_upper_limit("misfit", mean if misfit else 0.0, tolerance, message))
    if residuals.dataset.sigma is not None and checks[-1].outcome == "ok":
        chi2, freedom = residuals.chi2, residuals.degrees_of_freedom
        message = (
            f"The reduced χ² is {chi2:.2f}: sigma is too small, or the model is wrong. The bands "
            "are widened to match."
        )
        area = np.prod([(1 + rho**2) / (1 - rho**2) for rho in noise_model.correlation])
        limit = 1.1 + SIGNIFICANCE * np.sqrt(2 * area / freedom) + SIGNIFICANCE**2 / 2 / freedom
        checks.append(Check.from_upper_limit("chi2", chi2, limit, message))
    fraction = 1 - noise_model.inliers.mean()
    message = f"{fraction:.0%} of the points were excluded as outliers."
    return [*checks, Check.from_upper_limit("outliers", fraction, _MAX_OUTLIER_FRACTION, message)]


def check_nuisances(dataset: Measurement, values: Values) -> list[Check]:
    """Check that no nuisance parameter of `dataset` has absorbed a conflict with the model."""
    checks = []
    for block, prior in dataset.space.items():
        if (labels := _NUISANCES.get(block.partition("[")[0])) and prior.free.any():
            name, option = labels
            # The prior of a calibration is its error. That of any other effect is only a guess.
            limit = MAX_PULL if option.endswith("_error") else DECISIVE_GAIN**0.5
            pull, change = compute_pull(prior, values[block]), f"the {name}"
            checks.append(check_pull("calibration", pull, change, option, limit))
    return sorted(checks, key=lambda check: (check.value or 0) / (check.limit or 1))[-1:]


def check_tension(mode: Mode, index: int) -> Check:
    """Check that dataset number `index` does not fit significantly better alone than jointly.

    If one model generated all datasets, the decrease of χ² is bounded by a χ² distribution, whose
    degrees of freedom are the number of parameters that the dataset determines.
    """
    solution = mode.solution
    dataset = FixedNoiseDataset(solution.datasets[index], solution.noise[index])
    space = ParameterSpace({name: solution.space[name] for name in dataset.space})
    try:
        separate = descend(
            [dataset], solution.values, solution.hyper, space=space, max_steps=MAX_TRIAL_STEPS
        )
    except EVALUATION_ERRORS as error:
        return Check.from_error("tension", error)
    joint_sum, separate_sum = (r @ r for r in (solution.residuals[index], separate.residuals[0]))
    gain = np.maximum(joint_sum - separate_sum, 0) / dataset.level**2
    freedom = max(separate.posterior.effective_parameter_count, 1)
    # Wilson and Hilferty's normal approximation to the χ² distribution.
    variance = 2 / (9 * freedom)
    score = (np.cbrt(gain / freedom) - 1 + variance) / np.sqrt(variance)
    message = "This dataset fits much better alone, so no one geometry fits it and the others."
    return Check.from_upper_limit("tension", score, SIGNIFICANCE, message)


def _compute_drift(readout: FieldEstimate, others: list[np.ndarray]) -> tuple[float, float]:
    """Return the largest distance of `others` from the best fields: relative, and in half-widths.

    For linewidths, the relative distance is that of ν alone. NaN propagates.
    """
    best = readout.best
    differences = abs(np.array([best, *others]) - best)
    shifts = differences.mean(axis=-1)
    relative = differences[:, Field.LOG_H, 0].max() / 2
    if not readout.forward.thermal:
        relative = np.maximum(relative, np.max(shifts / [1.0, 1.0, readout.potential_scale]))
    half_widths = [band.half_width.mean() + 5e-7 for band in readout.bands]
    return float(relative), float(np.max(shifts / half_widths))


def _check_ranges(readout: FieldEstimate) -> list[Check]:
    state, checks = readout.forward.state, []
    blocks = {name: state.get_block_key(name) for name in state.family.ranges}
    blocks |= {"charge": "fermion.charge"} if "fermion.charge" in readout.posterior.space else {}
    for name, block in blocks.items():
        end = max(readout.posterior.summarise_block(block), key=abs)
        at_end = readout.posterior.values | {block: np.sign(end) * np.inf}
        # No range can be wider than the one that ends at T = 0.
        is_extremal = abs(end) > _MAX_RANGE_SCORE and not (
            readout.extremal or state.build_background(at_end).temperature
        )
        score = 0.0 if is_extremal else abs(end)
        message = f"{name} reaches the end of its range. Define a holofermi.Model with a wider one."
        checks.append(Check.from_upper_limit(f"range of {name}", score, _MAX_RANGE_SCORE, message))
    return checks


def _check_band_widths(readout: FieldEstimate) -> list[Check]:
    f, h = (readout.bands[field].half_width for field in (Field.LOG_F, Field.LOG_H))
    # Linewidths are fitted for ν, which h0 sets. Their bands on f and qA are always wide.
    widths = {"h0": h[0]} if readout.forward.thermal else {"f": np.median(f), "h": np.median(h)}
    if not readout.forward.state.window.k:
        widths.pop("h", None)  # h does not enter the spectrum at k = 0
    return [
        Check.from_upper_limit(
            f"band of {name}",
            width,
            _MAX_LOG_HALF_WIDTH,
            f"The data leave {name} uncertain by a factor of {np.exp(min(width, 99)):.2g}, so the "
            "geometry and its bands depend on the prior. Include omega near 0, or a wider range "
            "of k.",
        )
        for name, width in widths.items()
    ]


def check_geometry(
    mode: Mode, readout: FieldEstimate, prior_variants: list[np.ndarray]
) -> list[Check]:
    """Return the checks of one black hole. `prior_variants` are the modes under other priors."""
    space, theta = mode.solution.space, mode.solution.theta
    # Without a misfit they are accurate to first order only, and so must their fields be.
    variant_fields = [
        readout.evaluate(space.unpack(variant))
        if mode.misfit
        else readout.propagate_linearly((variant - theta)[None])[0]
        for variant in prior_variants
    ]
    relative, in_bands = _compute_drift(readout, variant_fields)
    message = (
        f"The geometry depends on the prior: it moves by {relative:.1%} when the prior is made "
        f"{PRIOR_FACTOR:g} times narrower or wider."
    )
    drift = (relative, MAX_DRIFT) if mode.misfit else (in_bands, _MAX_DRIFT_IN_BANDS)
    checks = [Check.from_upper_limit("prior", *drift, message)]
    checks += _check_ranges(readout) + _check_band_widths(readout)
    if mode.misfit:
        return checks
    secondary_fields = []
    for other in mode.secondary_modes:
        other_readout = dataclasses.replace(
            readout, forward=readout.forward.with_model(other.family)
        )
        secondary_fields.append(other_readout.evaluate(other.solution.values))
    distance = _compute_drift(readout, secondary_fields)[1]
    message = "A second geometry, outside the bands, fits the data about as well."
    checks.append(Check.from_upper_limit("second minimum", distance, _MAX_DRIFT_IN_BANDS, message))
    return checks


def check_descent(mode: Mode) -> list[Check]:
    """Check convergence, unless the residuals are round-off or a misfit, and check smoothness."""
    converged = mode.solution.converged or mode.has_systematic_error
    stopped = "The optimiser reached its step limit before it converged."
    # A solution of the field equations is smooth, whatever V and Z exact data require.
    solves_action = mode.family.learns_action and mode.exact
    too_rough = not mode.restrained and mode.solution.at_hyper_bound and not solves_action
    rough = "The data require rougher fields than the prior of a smooth geometry allows."
    return [
        Check.from_upper_limit("not converged", not converged, 0, stopped),
        Check.from_upper_limit("too rough", too_rough, 0, rough),
    ]
