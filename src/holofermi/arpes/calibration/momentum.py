"""From the angles of an analyser to the distance from Γ."""

import numpy as np
import xarray as xr

from holofermi.errors import InputError
from holofermi.spectra.units import Numeric

K_PER_ROOT_EV = 0.512317  # √(2m)/ħ in 1/Å per √eV
MIN_MIRROR_CORRELATION = 0.8  # of a symmetric cut with its mirror image


def compute_momentum(angle: Numeric, kinetic_energy: float, tilt: float = 0.0) -> Numeric:
    """Return the distance from Γ in 1/Å, with the sign of the angle α along the slit.

    α and the `tilt` β across the slit are in degrees from normal emission:
    |k| = √(2m E_kin)/ħ √(sin²α + sin²β cos²α).
    """
    alpha, beta = np.radians(angle), np.radians(tilt)
    sine = np.copysign(np.hypot(np.sin(alpha), np.sin(beta) * np.cos(alpha)), alpha)
    return K_PER_ROOT_EV * np.sqrt(kinetic_energy) * sine


def compute_slit_momenta(
    cut: xr.DataArray, normal_emission: float, kinetic_energy: float, tilt: float
) -> Numeric:
    """Return each column's signed distance from Γ in 1/Å, for a cut against angle.

    `normal_emission` is on the cut's axis `angle`, before its `slit_scale` is applied.
    """
    angle = float(cut.coords.get("slit_scale", 1)) * (cut["angle"].values - normal_emission)
    return compute_momentum(angle, kinetic_energy, tilt)


def resolve_gamma_offset(cut: xr.DataArray, tilt: float | None, notes: list[str]) -> float:
    """Return the cut's offset from Γ across the slit: in degrees against angle, else in 1/Å.

    The option `tilt` overrides the cut's coordinate. What was assumed is appended to `notes`.
    """
    source, is_angular = cut.attrs["source"], cut.dims[1] == "angle"
    name, unit = ("tilt", "°") if is_angular else ("k_perpendicular", " 1/Å")
    offset = float(cut.coords.get(name, 0.0))
    if "slit_scale" in cut.coords:
        scale = float(cut["slit_scale"])
        notes.append(f"Angles from normal emission are multiplied by alpha_scale = {scale:g}.")
    if tilt is not None and (is_angular or np.isnan(offset)):
        return tilt
    if np.isnan(offset) and is_angular:
        raise InputError(
            f"{source} was taken with the sample or the deflector tilted, and does not say where "
            "normal emission is. Give `tilt` in degrees: 0 if the cut passes through Γ."
        )
    if np.isnan(offset):
        raise InputError(
            f"{source} has a tilt or a `k_perpendicular` that does not determine its in-plane "
            "momentum across the slit. Give `tilt` as 0 if the cut passes through Γ. Otherwise "
            "pass the cut against angle, or assign that momentum as the coordinate `ky`."
        )
    if offset:
        notes.append(
            f"By its coordinates, the cut is taken to miss Γ by {offset:g}{unit}: k is the "
            "distance from Γ."
        )
        if is_angular:
            notes.append("If normal emission is elsewhere across the slit, give the true `tilt`.")
    return offset


def find_mirror_position(cut: xr.DataArray) -> float | None:
    """Return the position on the slit axis about which two branches are symmetric, or None."""
    slit = cut[cut.dims[1]].values
    rows = np.array_split(np.nan_to_num(cut.values), 8)
    image = np.array([np.sqrt(np.maximum(rows_block.mean(axis=0), 0)) for rows_block in rows])
    image -= np.median(image, axis=1, keepdims=True)
    size, correlations = slit.size, {}
    for index_sum in range(size // 2, 3 * size // 2):  # the sum of two mirrored columns' indices
        overlap = image[:, max(index_sum - size + 1, 0) : index_sum + 1]
        correlations[index_sum] = np.sum(overlap * overlap[:, ::-1]) / max(np.sum(image**2), 1e-300)
    best_sum = max(correlations, key=lambda index_sum: correlations[index_sum])
    # A single steep band is symmetric too, but its intensity peaks on the mirror axis.
    is_dark_on_axis = image[:, best_sum // 2].sum() < 0.5 * image.sum(axis=0).max()
    if correlations[best_sum] < MIN_MIRROR_CORRELATION or not is_dark_on_axis:
        return None
    return float(np.interp(best_sum / 2, np.arange(size), slit))
