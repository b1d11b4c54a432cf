"""Find features of a user's fields that fall between the samples from which a mesh is planned.

The convergence check cannot find them: if no node of either mesh lies on a feature, both agree.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The fields are searched at this many points for each sample: 1.6e-4 apart in z at z = 1/2.
OVERSAMPLING = 32
# The differences are taken over these numbers of points, since a wider feature needs a longer step.
_STRIDES = (1, 8)
# A user's f may lose its digits to cancellation near its zero, so a sixth difference is ignored
# below this over f, clipped to `_THRESHOLD_RANGE`.
_F_ROUND_OFF = 1e-13
_THRESHOLD_RANGE = 1e-10, 1e-5
# A feature exceeds the round-off of the fields by this factor.
_MIN_SIGNAL_TO_NOISE = 30.0
# The round-off at a sample is the upper quartile of the differences at this many on each side. A
# feature that spans more of them is seen by the samples themselves.
_NOISE_HALF_WIDTH = 40
# With this growth of the width per unit of s, adjacent panels differ by about a factor of 2.
_WIDTH_SLOPE = 0.5


def _measure_widths(fields: np.ndarray, stride: int, threshold: np.ndarray) -> np.ndarray:
    """Return the width of any feature at each sample, over the samples' spacing; else infinity."""
    points_per_sample = OVERSAMPLING // stride

    def compute_maxima(differences: np.ndarray, order: int) -> np.ndarray:
        """Return the largest difference in the intervals on either side of each sample."""
        centred = np.pad(abs(differences), ((0, 0), (order // 2, order // 2 - 1)))
        maxima = centred.reshape(len(fields), -1, points_per_sample).max(2)
        maxima = np.pad(maxima, ((0, 0), (1, 1)))
        return np.maximum(maxima[:, 1:], maxima[:, :-1])

    fourth_differences = np.diff(fields[:, ::stride], 4)
    sixth = compute_maxima(np.diff(fourth_differences, 2), 6)
    if (sixth < threshold).all():
        return np.full(sixth.shape[1], np.inf)
    padded = np.pad(sixth, ((0, 0), (_NOISE_HALF_WIDTH, _NOISE_HALF_WIDTH)), "reflect")
    windows = np.sort(sliding_window_view(padded, 2 * _NOISE_HALF_WIDTH + 1, axis=1))
    noise = windows[..., 3 * _NOISE_HALF_WIDTH // 2]
    is_feature = sixth > np.maximum(_MIN_SIGNAL_TO_NOISE * noise, threshold)
    # This ratio does not depend on the height, of which the search may have seen only a fraction.
    ratio = np.maximum(compute_maxima(fourth_differences, 4) / (sixth + 1e-300), 0.25)
    return np.where(is_feature, 2 * np.sqrt(ratio) / points_per_sample, np.inf).min(0)


def estimate_feature_roughness(
    fields: np.ndarray, spacing: np.ndarray, f: np.ndarray
) -> np.ndarray:
    """Return about 1/(the width in s) of the nearest narrow feature at each sample; 0 if none.

    Args:
        fields: Finite and of order 1, with shape (fields, (samples - 1) × `OVERSAMPLING` + 1).
        spacing: The spacing of the samples in s.
        f: The blackening factor at the samples.
    """
    threshold = np.clip(_F_ROUND_OFF / f, *_THRESHOLD_RANGE)
    width = spacing * np.min([_measure_widths(fields, n, threshold) for n in _STRIDES], axis=0)
    # Let the width grow gradually away from a feature, whose tails are below the threshold.
    offset = _WIDTH_SLOPE * np.cumsum(spacing)
    from_inside = np.minimum.accumulate(width - offset) + offset
    from_outside = np.minimum.accumulate((width + offset)[::-1])[::-1] - offset
    return 1 / np.minimum(from_inside, from_outside)
