"""The significance levels and the tolerances that the calibration and the model share."""

import numpy as np
from scipy.special import ndtr

Z_THRESHOLD = 3.0  # standard errors, beyond which one deviation is significant
# The same for a feature that is searched for at many positions, in noise that is itself estimated.
DETECTION_THRESHOLD = 6.0
LOCAL_SAMPLE_SIZE = 31  # neighbouring values, whose mean or median is a usable local statistic
MEDIAN_CHI2 = 0.455  # the median of χ² with one degree of freedom
ROUNDING_TOLERANCE = 1e-6  # of an image's maximum: the error of arithmetic in single precision
NOISE_FLOOR = 1e-4  # of the peak: the accuracy of a computed image, and so the least possible noise


def compute_detection_limit() -> float:
    """Return -ln(probability) at `DETECTION_THRESHOLD`: about 20.

    A region that is expected to hold this many counts is never empty by chance, and a sparse pixel
    never holds this many.
    """
    return float(-np.log(2 * ndtr(-DETECTION_THRESHOLD)))
