"""From the cuts that were read, and the settings, to groups of calibrated cuts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from holofermi.arpes.calibration.cut import Calibration, calibrate_cut
from holofermi.arpes.calibration.masks import select_rectangles
from holofermi.arpes.io.reading import MAX_CUT_COUNT, as_cut, read_cut
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.arpes.options import is_array_mask
from holofermi.arpes.settings import ArpesSettings
from holofermi.errors import InputError
from holofermi.io.options import Number


def calibrate_cuts(cuts: Sequence[xr.DataArray], settings: ArpesSettings) -> list[Calibration]:
    if len(cuts) > MAX_CUT_COUNT:
        raise InputError(f"There are {len(cuts)} cuts, and one fit takes at most {MAX_CUT_COUNT}.")
    options, calibrations = _collect_options(settings), []
    for cut, temperature in zip(cuts, _get_temperatures(cuts, settings), strict=True):
        calibration = calibrate_cut(cut, temperature, **options)
        if not is_array_mask(settings.mask) and settings.mask:
            # The rectangles need the Fermi level, which the pixels in them may bias at first.
            for _ in range(2):
                selected = select_rectangles(calibration.full_cut, settings.mask)
                calibration = calibrate_cut(cut.where(~selected), temperature, **options)
        calibrations.append(calibration)
    return calibrations


def group_cuts(
    calibrations: Sequence[Calibration], labels: Sequence[str] | None
) -> dict[str, dict[int, Calibration]]:
    """Return each group's cuts by their indices, in the order in which the labels first appear."""
    if labels and len(labels) != len(calibrations):
        raise InputError(
            f"`group` has {len(labels)} labels, but there {_describe_count(len(calibrations))}. "
            "Give one for each, in their order."
        )
    groups: dict[str, dict[int, Calibration]] = {}
    for cut, calibration in enumerate(calibrations):
        groups.setdefault(labels[cut] if labels else "", {})[cut] = calibration
    return groups


def _collect_options(settings: ArpesSettings) -> dict[str, Any]:
    """Return the keyword arguments of `calibrate_cut`."""
    options = {
        name: getattr(settings, name)
        for name, field in settings.get_option_fields().items()
        if isinstance(field.option, Number)
        and name not in ("temperature", "cutoff", "layer_spacing")
    }
    fixed = settings.fixed or {}
    options |= {name: value for name, value in fixed.items() if name in options}
    if "fermi_level" in fixed:
        options["fermi_level_error"] = 0.0
    return options | {"gold": _read_gold(settings)}


def _read_gold(settings: ArpesSettings) -> xr.DataArray | None:
    if settings.gold is None:
        return None
    if not isinstance(settings.gold, Path):
        return as_cut(settings.gold)
    try:
        return read_cut(settings.gold, None, settings.axes, settings.loader)
    except SelectionNeeded:
        return read_cut(settings.gold, settings.select, settings.axes, settings.loader)


def _get_temperatures(cuts: Sequence[xr.DataArray], settings: ArpesSettings) -> Sequence[float]:
    """Return those that were given, one for each cut; or else each cut's coordinate."""
    if given := settings.temperature:
        if len(given) == 1 and settings.group:  # groups are often measured at one temperature
            return given * len(cuts)
        if len(given) != len(cuts):
            raise InputError(
                f"`temperature` has {len(given)} value{'s' * (len(given) > 1)}, but there "
                f"{_describe_count(len(cuts))}. Give one for each; a stack with a temperature axis "
                "needs none, and `select` takes one cut from it."
            )
        return given
    if unknown := [cut.attrs["source"] for cut in cuts if "temperature" not in cut.coords]:
        raise InputError(f"{unknown[0]}: `temperature` is needed, that of the sample in K.")
    # The same limits hold for a coordinate as for the option.
    return ArpesSettings(tuple(float(cut.temperature) for cut in cuts)).temperature or ()


def _describe_count(cut_count: int) -> str:
    return "is 1 cut" if cut_count == 1 else f"are {cut_count} cuts"
