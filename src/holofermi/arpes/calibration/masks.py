"""The pixels that the user leaves out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from holofermi.arpes.calibration.cut import Band
from holofermi.arpes.options import Rectangle
from holofermi.errors import InputError


def apply_array_mask(cuts: Any, mask: Any) -> Any:
    """Return the user's array, or list of arrays, with NaN wherever `mask` is true.

    A list of masks has one for each array. A single mask serves all.
    """
    if isinstance(cuts, Sequence):
        masks = mask if isinstance(mask, Sequence) else [mask] * len(cuts)
        if len(masks) != len(cuts):
            raise InputError(f"`mask` has {len(masks)} arrays, but there are {len(cuts)} cuts.")
        return list(map(apply_array_mask, cuts, masks, strict=True))
    if not isinstance(cuts, xr.DataArray):
        return cuts  # the reader names what it is
    try:
        if isinstance(mask, xr.DataArray):
            mask = xr.align(mask, cuts, join="exact")[0].broadcast_like(cuts).transpose(*cuts.dims)
        elif np.ndim(mask) < 2:  # without a name, its axis would be a guess
            raise ValueError
        selected = np.broadcast_to(np.asarray(mask), cuts.shape)
    except ValueError:
        raise InputError(
            f"`mask` has the shape {np.shape(mask)}, but it must have the shape {cuts.shape} and "
            "the axes of the cut."
        ) from None
    if selected.dtype != bool or selected.all():
        raise InputError("`mask` must be boolean, and true only at the pixels to leave out.")
    return cuts.copy(data=np.where(selected, np.nan, cuts.values))


def select_rectangles(band: Band, rectangles: Sequence[Rectangle]) -> np.ndarray:
    """Return which pixels of a calibrated cut lie in any of the `rectangles`."""
    energy, k = band.energy[:, None], band.k()
    selected = np.zeros(k.shape, bool)
    for (min_energy, max_energy), (min_k, max_k) in rectangles:
        inside = (min_energy <= energy) & (energy <= max_energy) & (min_k <= k) & (k <= max_k)
        if not inside.any():
            raise InputError(
                f"`mask` holds no pixel from {min_energy:g} to {max_energy:g} eV and {min_k:g} to "
                f"{max_k:g} 1/Å. The cut spans {energy.min():.3f} to {energy.max():.3f} eV from "
                f"the Fermi level, and {k.min():.3f} to {k.max():.3f} 1/Å."
            )
        selected |= inside
    return selected
