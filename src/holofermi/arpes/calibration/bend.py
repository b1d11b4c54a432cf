"""Measure and remove the curvature of the Fermi edge along the analyser's slit.

The slit is split into strips, the edge is located in each, and a parabola is fitted to the results.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import CubicSpline
from scipy.special import expit

from holofermi.arpes.calibration.edge import (
    LOGISTIC_SCALE,
    interpolate_missing,
    locate_edge,
)
from holofermi.arpes.calibration.statistics import (
    Z_THRESHOLD,
    compute_detection_limit,
)
from holofermi.io.tables import Floats

STRIP_COUNT = 24  # within one strip, even a bend of 30 meV broadens the edge by at most 5 meV
ITERATION_COUNT = 8  # of Gauss-Newton; each moves the edge by at most about one width
FIT_RANGE = (-5.0, 4.0)  # of a strip's EDC, in widths of the edge
# A band that crosses a strip gives its EDC a slope, which shifts the apparent edge. This fraction
# of the relative slope is added to the error of the edge's position.
SLOPE_ERROR_FRACTION = 0.5
MAX_RELATIVE_SLOPE = 0.15  # of the step: a strip with a larger slope or offset is excluded
MAX_INLIER_RESIDUAL = 0.5  # in widths: half of the strips must be this near the parabola


@dataclass(frozen=True)
class Bend:
    """The edge's `height` in eV against the position on the slit, up to a constant.

    `error` is the standard deviation of the height at the ends of the slit, and `width` the width
    of the straightened edge. `significant` is true if the strips rule out a straight edge.
    """

    height: Polynomial
    error: float
    width: float
    significant: bool


def measure_bend(energy: Floats, slit: Floats, image: Floats, temperature: float) -> Bend | None:
    """Measure the bend in an (energy, slit) image; return None if it has no clean edge."""
    image = np.nan_to_num(interpolate_missing(energy, image))
    if (edge_estimate := locate_edge(energy, image.mean(axis=1), temperature)) is None:
        return None
    centre, width = edge_estimate
    edge_intensity = np.maximum(image[np.abs(energy - centre) <= 3 * width].sum(axis=0), 0)
    strips = [
        s for s in np.array_split(np.arange(slit.size), STRIP_COUNT) if edge_intensity[s].sum() > 0
    ]
    if len(strips) < 8:
        return None
    positions = np.array([np.average(slit[s], weights=edge_intensity[s]) for s in strips])
    edcs = np.array([image[:, s].mean(axis=1) for s in strips])
    domain = (slit[0], slit[-1])
    design = np.vander(np.interp(positions, domain, (-1, 1)), 3, increasing=True)

    parabola = np.array([centre, 0.0, 0.0])
    for _ in range(ITERATION_COUNT):
        fits = [
            _fit_strip_edge((energy - level) / width, edc)
            for edc, level in zip(edcs, design @ parabola, strict=True)
        ]
        shift, error, widening = np.transpose(fits)
        if np.isfinite(error).sum() < 6:
            return None
        error = np.hypot(error, np.median(error[np.isfinite(error)]))  # so that no strip dominates
        step, covariance = _fit_robust_linear(design, np.clip(shift, -1, 1), error)
        parabola += width * step
        covariance *= width**2
        width *= 1 + np.clip(np.average(widening, weights=error**-2), -0.2, 0.2)
        width = max(width, np.ptp(energy) / energy.size)
    inliers = np.isfinite(error) & (np.abs(shift) < MAX_INLIER_RESIDUAL)
    if inliers.sum() < STRIP_COUNT / 2:
        return None
    delta_chi2 = parabola[1:] @ np.linalg.solve(covariance[1:, 1:], parabola[1:])
    return Bend(
        Polynomial([0.0, *parabola[1:]], domain=domain),
        float(np.sqrt(np.trace(covariance[1:, 1:]))),
        float(width),
        bool(delta_chi2 > 2 * compute_detection_limit()),
    )


def straighten_edge(energy: Floats, image: Floats, height: Floats) -> Floats:
    """Shift each column down by its `height` in eV. Splines preserve the noise and the width."""
    interpolated, shifted = interpolate_missing(energy, image), np.full_like(image, np.nan)
    columns = np.flatnonzero(~np.isnan(interpolated[0]))
    coefficients = CubicSpline(energy, interpolated[:, columns]).c  # (power, interval, column)
    source = energy[:, None] + height[columns]
    interval = np.clip(np.searchsorted(energy, source) - 1, 0, energy.size - 2)
    shifted[:, columns] = np.polyval(
        coefficients[:, interval, np.arange(columns.size)], source - energy[interval]
    )
    nearest = interval + (source > (energy[interval] + energy[interval + 1]) / 2)
    outside = np.abs(source - np.clip(source, energy[0], energy[-1])) > (energy[1] - energy[0]) / 4
    missing = outside | np.isnan(image[nearest, columns])
    shifted[:, columns] = np.where(missing, np.nan, shifted[:, columns])
    # A spline undershoots beside an isolated count.
    return np.maximum(shifted, min(np.nanmin(image), 0))


def _fit_strip_edge(x: Floats, edc: Floats) -> tuple[float, float, float]:
    """Return the edge's shift, its error and its relative widening, to first order about x = 0.

    The EDC is fitted by F(x) (a + b x) + c + d F'(x) + e x F'(x), where F is a step of unit
    width. The shift is then -d/a, and the widening -e/a.
    """
    in_range = (x >= FIT_RANGE[0]) & (x <= FIT_RANGE[1])
    baseline = edc[x >= min(FIT_RANGE[1], x[-2])].mean()
    x, edc = x[in_range], edc[in_range]
    if x.size < 8:
        return 0.0, np.inf, 0.0
    step = expit(-LOGISTIC_SCALE * x)
    slope = -LOGISTIC_SCALE * step * (1 - step)
    design = np.column_stack([step, x * step, np.ones_like(x), slope, x * slope])
    inverse = np.linalg.pinv(design)
    a, b, c, d, e = fitted = inverse @ edc
    errors = np.linalg.norm(inverse, axis=1) * np.linalg.norm(edc - design @ fitted)
    errors /= np.sqrt(x.size - 5)
    # The flank of a band falls like an edge, but it has a peak below it and a tail above it.
    if a <= 2 * errors[0] or max(abs(b), abs(c - baseline)) > MAX_RELATIVE_SLOPE * a:
        return 0.0, np.inf, 0.0
    return -d / a, float(np.hypot(errors[3], SLOPE_ERROR_FRACTION * b) / a), -e / a


def _fit_robust_linear(design: Floats, values: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Fit by iteratively reweighted least squares. The covariance scales with excess scatter."""
    weights = errors**-2
    for _ in range(10):
        covariance = np.linalg.inv((design.T * weights) @ design)
        fitted = covariance @ (design.T * weights) @ values
        residual = (values - design @ fitted) / errors
        weights = errors**-2 / (1 + (residual / Z_THRESHOLD) ** 2)
    scatter = np.median(np.abs(residual[np.isfinite(errors)])) / 0.6745
    return fitted, covariance * max(scatter, 1) ** 2
