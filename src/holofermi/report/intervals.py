"""A number with its 95% interval, as text."""

import math
from typing import Any

NOT_DETERMINED, GIVEN = "not determined", "given"
# An interval is written with ± if the ratio of its shorter side to its longer exceeds this.
_MIN_SYMMETRY_RATIO = 0.7
# Below this half-width, the interval is written in scientific notation.
_MIN_FIXED_POINT_WIDTH = 1e-5


def format_with_interval(value: float, interval: Any) -> str:
    """Format `value` and its 95% interval, to two significant digits of the half-width."""
    if interval == GIVEN:
        return f"{value:g} ({GIVEN})"
    if isinstance(interval, str):
        return interval
    (low, high), sides = interval, (value - interval[0], interval[1] - value)
    if (half_width := max(sides)) <= 1e-14 * abs(value):
        return f"{value:.12g}"
    last_digit, power = math.floor(math.log10(half_width)) - 1, ""
    if half_width < _MIN_FIXED_POINT_WIDTH and abs(value) < 100 * _MIN_FIXED_POINT_WIDTH:
        value, low, high, half_width = (
            x / 10.0 ** (last_digit + 1) for x in (value, low, high, half_width)
        )
        last_digit, power = -1, f"e{last_digit + 1}"
    spec = f"z.{max(-last_digit, 0)}f"
    if min(sides) <= _MIN_SYMMETRY_RATIO * max(sides):
        return f"{value:{spec}}{power} ({low:{spec}}{power} to {high:{spec}}{power})"
    width_spec = spec if half_width >= _MIN_FIXED_POINT_WIDTH else ".1e"
    return f"{value:{spec}}{power} ± {half_width:{width_spec}}{power}"
