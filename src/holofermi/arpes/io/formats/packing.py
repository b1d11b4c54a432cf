"""Fill values, valid ranges and packed integers, as the CF conventions declare them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from holofermi.io.tables import Floats

FILL_ATTRIBUTES = ("_FillValue", "missing_value")
PACKING_ATTRIBUTES = ("scale_factor", "add_offset", "_Unsigned")
RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")


def decode_values(stored_values: ArrayLike, attributes: Mapping[str, Any]) -> Floats:
    """Return the physical values, with NaN for fill values and outside the valid range."""
    values = np.asarray(stored_values)
    is_invalid = find_invalid_values(values, attributes)
    if values.dtype.kind == "i" and _is_unsigned(attributes):
        values = values.astype(values.dtype.str.replace("i", "u"))
    scale, offset = get_scale_and_offset(attributes)
    with np.errstate(invalid="ignore"):  # a signalling NaN in single precision
        return np.where(is_invalid, np.nan, values.astype(float) * scale + offset)


def find_invalid_values(values: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """Return a mask of the stored `values` that are fill values or outside the valid range."""
    fill_values = np.concatenate([_get_numbers(attributes, key) for key in FILL_ATTRIBUTES])
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            fill_values = fill_values.astype(values.dtype)  # the attribute may be more precise
    is_invalid = np.isin(values, fill_values)
    if _is_unsigned(attributes):
        return is_invalid  # the range has wrapped around too, so it cannot be compared
    valid_range = _get_numbers(attributes, "valid_range")
    for minimum in (*valid_range[:1], *_get_numbers(attributes, "valid_min")):
        is_invalid |= values < minimum
    for maximum in (*valid_range[1:], *_get_numbers(attributes, "valid_max")):
        is_invalid |= values > maximum
    return is_invalid


def get_scale_and_offset(attributes: Mapping[str, Any]) -> tuple[float, float]:
    scale, offset = _get_numbers(attributes, "scale_factor"), _get_numbers(attributes, "add_offset")
    return float(next(iter(scale), 1)), float(next(iter(offset), 0))


def _is_unsigned(attributes: Mapping[str, Any]) -> bool:
    return "true" in str(attributes.get("_Unsigned")).lower()


def _get_numbers(attributes: Mapping[str, Any], key: str) -> Floats:
    """Return an attribute as a vector, which is empty if it is absent or not numeric."""
    values = np.ravel(attributes.get(key, ()))
    return values.astype(float) if values.dtype.kind in "fiu" else np.empty(0)
