"""A cut's offset from Γ across the slit, by the conventions of erlab, PyARPES, peaks and NXmpes.

An offset that the data imply but do not determine is NaN, for which calibration requests `tilt`.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from holofermi.arpes.io.axes import ANGLE_UNITS, SCANNED_ANGLE, classify_axis, parse_label
from holofermi.arpes.io.formats.stored import Axis
from holofermi.arpes.io.selection import Position
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import MOMENTUM_UNITS, get_unit_factor

SLIT_ORIENTATION_TOLERANCE = 1.0  # degrees from horizontal or vertical, as in PyARPES
MAX_MOMENTUM_SPREAD = 0.01  # 1/Å: within this range, a momentum across the slit is one number

_ERLAB_ANGLES = ("beta", "xi", "chi", "delta")
_PYARPES_ANGLES = ("alpha", "beta", "theta", "psi")
_PEAKS_ANGLES: Sequence[str] = ("polar", "tilt", "deflector_perp", "ana_polar", "ana_tilt")
# Angles that do not move a cut across the slit: azimuths, deflections along it, the light's,
# and the parameters of the slit's axis.
_IRRELEVANT_ANGLE = re.compile(
    r".*(azi|polari[sz]|incid|plate|resolution|accept).*|chi|delta|defl\w*_par(allel)?"
    r"|.*_(step|min|max|start|stop|range)"
)
_NXMPES_ROTATION = re.compile(r"(.*transformations/)sample_(polar|tilt)")


@dataclass(frozen=True)
class _Angle:
    """A motor's or a deflector's `value`, and its `offset` at normal emission, in degrees."""

    value: float = 0.0
    offset: float | None = None
    is_selected: bool = False

    @property
    def from_normal(self) -> float:
        return self.value - (self.offset or 0.0)

    @property
    def is_referenced(self) -> bool:
        """Whether `from_normal` is meaningful. A map's 0° is assumed to be normal emission."""
        return self.offset is not None or self.is_selected or self.value == 0


def attach_geometry(
    cut: xr.DataArray, slit: Axis, positions: Sequence[Position], metadata: Mapping[str, Any]
) -> xr.DataArray:
    """Return `cut` with its scalar coordinates `tilt` and `slit_scale`, or `k_perpendicular`.

    Args:
        cut: The image on its standard axes.
        slit: The file's axis along the slit, whose name identifies the convention.
        positions: The other coordinates of the image. Arrays have the shape and order of `cut`.
        metadata: The attributes of the file's array.
    """
    source = cut.attrs["source"]
    angles = _AngleTable({p.name: p for p in positions}, metadata, source)
    if "k" in cut.dims:
        k_across = _find_momentum_across(slit, positions, metadata, source)
        if k_across is None and _compute_tilt(slit, angles):
            k_across = np.array(np.nan)
        return cut if k_across is None else _attach_momentum_across(cut, k_across)
    if (tilt := _compute_tilt(slit, angles)) is not None:
        cut = cut.assign_coords(tilt=((), tilt, {"units": "deg"}))
    scale = angles.get_number("alpha_scale" if slit.name == "alpha" else "slit_scale")
    if scale is None or scale == 1:
        return cut
    if not 0 < scale < np.inf:
        raise InputError(f"{source}: alpha_scale is {scale:g}, but it must be positive.")
    return cut.assign_coords(slit_scale=((), scale, {"units": ""}))


@dataclass(frozen=True)
class _AngleTable:
    """The angles of a cut by name, from its coordinates or else from its attributes."""

    positions: Mapping[str, Position]
    metadata: Mapping[str, Any]
    source: str

    def get_number(self, key: str) -> float | None:
        """Return a numeric attribute: None if it is absent, and NaN if it is not a number."""
        return _parse_number(self.metadata[key]) if key in self.metadata else None

    def get_angle(self, name: str, default_unit: str = "deg", scale: float = 1.0) -> _Angle:
        """Return the angle `name` times `scale`, with the attribute `NAME_offset` as its offset."""
        position = self.positions.get(name) or Position(name, np.array(self.get_number(name) or 0))
        label = parse_label(position.axis)
        factor = get_unit_factor(
            label.unit or default_unit, ANGLE_UNITS, f"{self.source}: {name}", "degrees or radians"
        )
        # PyARPES prefers the position of the symmetry point G to the offsets.
        offset = _get_nested(self.metadata, "symmetry_points", "G", name)
        offset = self.get_number(f"{name}_offset") if offset is None else _parse_number(offset)
        value = label.sign * scale * factor * _reduce_to_scalar(position.values)
        return _Angle(value, None if offset is None else factor * offset, position.is_selected)


def _compute_tilt(slit: Axis, angles: _AngleTable) -> float | None:
    """Return the tilt across the slit in degrees, or None if the cut has no such angle."""
    names = {*angles.positions, *angles.metadata}
    has_peaks_metadata = _get_nested(angles.metadata, "_analyser", "angles") is not None
    is_momentum = slit.name in ("kp", "kx", "ky")
    default_unit = "rad" if slit.name == "phi" and not slit.unit else "deg"
    if has_peaks_metadata and (is_momentum or slit.name == "theta_par"):
        tilt, convention_names = _compute_peaks_tilt(angles), _PEAKS_ANGLES
    elif "tilt" in angles.positions and slit.name in ("alpha", "phi"):  # assigned by the user
        return angles.get_angle("tilt", default_unit).from_normal
    elif names & {"xi", "configuration"} and (is_momentum or slit.name == "alpha"):
        tilt, convention_names = _compute_erlab_tilt(angles), _ERLAB_ANGLES
    elif (slit.name == "phi" and "alpha" in names) or (is_momentum and "alpha" in angles.positions):
        tilt, convention_names = _compute_pyarpes_tilt(angles), _PYARPES_ANGLES
    else:
        return _compute_generic_tilt(angles, default_unit)
    # The convention does not say how any other angle combines with its own.
    other_positions = {k: v for k, v in angles.positions.items() if k not in convention_names}
    other_tilt = _compute_generic_tilt(replace(angles, positions=other_positions), default_unit)
    return np.nan if other_tilt else tilt


def _compute_erlab_tilt(angles: _AngleTable) -> float:
    """Apply the four configurations of Ishida and Shin, Rev. Sci. Instrum. 89, 043903 (2018)."""
    beta = angles.get_angle("beta", scale=angles.get_number("beta_scale") or 1.0)
    xi, chi = angles.get_angle("xi"), angles.get_angle("chi")
    configuration = angles.get_number("configuration")
    if configuration is None and "chi" not in angles.positions:
        configuration = 2  # without a deflector, beta is across the slit
    match configuration:
        case 1:
            return _project_angle(beta, xi) if beta.is_referenced else np.nan
        case 2:
            return beta.from_normal if beta.is_referenced else np.nan
        case 3:
            return beta.value + _project_angle(chi, xi) if _is_sum_known(chi, beta) else np.nan
        case 4:
            return beta.value - xi.from_normal if _is_sum_known(xi, beta) else np.nan
    return np.nan if any(angle.from_normal for angle in (beta, xi, chi)) else 0.0


def _project_angle(outer: _Angle, inner: _Angle) -> float:
    """Return the normal's angle to the slit's plane, after the `inner` rotation along the slit."""
    sine = np.sin(np.radians(outer.from_normal)) * np.cos(np.radians(inner.from_normal))
    return float(np.degrees(np.arcsin(sine)))


def _is_sum_known(motor: _Angle, deflector: _Angle) -> bool:
    """A deflector's 0° is the lens axis, so the motor's offset references both."""
    return motor.offset is not None or (motor.is_referenced and deflector.is_referenced)


def _compute_pyarpes_tilt(angles: _AngleTable) -> float:
    """Add the deflector `psi` to `beta` for a horizontal slit, or to `theta` for a vertical one."""
    orientation, beta, theta, psi = (angles.get_angle(name, "rad") for name in _PYARPES_ANGLES)
    if abs(orientation.from_normal) < SLIT_ORIENTATION_TOLERANCE:
        motor = beta
    elif abs(orientation.from_normal - 90) < SLIT_ORIENTATION_TOLERANCE:
        motor = theta
    else:
        return np.nan if any(angle.from_normal for angle in (beta, theta, psi)) else 0.0
    return motor.from_normal + psi.from_normal if _is_sum_known(motor, psi) else np.nan


def _compute_peaks_tilt(angles: _AngleTable) -> float:
    """Use `polar` if the analyser's azimuth is 0, and otherwise `tilt`, with the deflector.

    The relative signs depend on the beamline and are not saved, so only one term may be nonzero.
    """

    def read_degrees(*keys: str) -> float | None:
        quantity = _get_nested(angles.metadata, *keys)
        if quantity is None:
            return None
        unit = str(_get_nested(quantity, "units") or "deg")
        magnitude = quantity.get("value") if isinstance(quantity, Mapping) else quantity
        location = f"{angles.source}: {'.'.join(keys)}"
        return _parse_number(magnitude) * get_unit_factor(unit, ANGLE_UNITS, location, "degrees")

    def read_angle(name: str, *keys: str) -> _Angle:
        if name in angles.positions:
            return angles.get_angle(name)
        return _Angle(read_degrees(*keys) or 0.0)

    name = "polar" if read_degrees("_analyser", "angles", "azi") == 0 else "tilt"
    motor = read_angle(name, "_manipulator", name, "value")
    motor = replace(motor, offset=read_degrees("_manipulator", name, "reference_value"))
    deflector = read_angle("deflector_perp", "_analyser", "deflector", "perp", "value")
    analyser = read_angle(f"ana_{name}", "_analyser", "angles", name)
    terms = [angle.from_normal for angle in (motor, deflector, analyser) if angle.from_normal]
    is_known = _is_sum_known(motor, deflector) and _is_sum_known(motor, analyser)
    return sum(terms, 0.0) if is_known and len(terms) < 2 else np.nan


def _compute_generic_tilt(angles: _AngleTable, default_unit: str) -> float | None:
    """Use the one nonzero angle, if it was selected or is the scalar that slicing a map leaves."""
    labels = {
        name: parse_label(position.axis).name
        for name, position in angles.positions.items()
        if classify_axis(position.axis) == "angle" and not name.endswith("_offset")
    }
    candidates = {
        name: angles.get_angle(name, default_unit)
        for name, label in labels.items()
        if not _IRRELEVANT_ANGLE.fullmatch(label)
    }
    nonzero = [name for name, angle in candidates.items() if angle.from_normal]
    if not nonzero:
        if candidates:
            return 0.0
        return np.nan if _has_nxmpes_rotation(angles.metadata) else None
    name, *other_names = nonzero
    # Beside the readings of other motors, an angle is a motor's reading with an unknown zero.
    has_motors = len(labels) > 1 or {"delta", "chi"} & set(angles.positions)
    is_map_position = SCANNED_ANGLE.fullmatch(labels[name]) and not has_motors
    is_known = candidates[name].is_referenced or is_map_position
    return candidates[name].from_normal if is_known and not other_names else np.nan


def _has_nxmpes_rotation(metadata: Mapping[str, Any]) -> bool:
    """Return whether NXmpes_arpes's `sample_polar` or `sample_tilt`, plus its offset, is not 0."""
    return any(
        _parse_number(metadata[match[0]])
        + _parse_number(metadata.get(f"{match[1]}offset_{match[2]}", 0))
        for match in map(_NXMPES_ROTATION.fullmatch, metadata)
        if match
    )


def _find_momentum_across(
    slit: Axis, positions: Sequence[Position], metadata: Mapping[str, Any], source: str
) -> Floats | None:
    """Return the in-plane momentum across the slit in 1/Å, as a scalar or for each pixel."""
    slit_name = parse_label(slit).name
    in_plane = [position for position in positions if classify_axis(position.axis) == "k"]
    # PyARPES's `kp` and NXmpes's `k_parallel` are moduli, not components.
    in_plane = [p for p in in_plane if p.is_selected or re.match(r"(?i)k_?[xy]\b", p.name)]
    # `k_perpendicular` is in the plane on a cut from `read_cut`, but NXmpes's name for k_z.
    ambiguous = [p for p in positions if p.name == "k_perpendicular" and not p.is_selected]
    if ambiguous and not in_plane and slit_name != "k_parallel":
        if slit_name != "k":
            return np.array(np.nan)
        in_plane = ambiguous
    if len(in_plane) > 1:
        return np.array(np.nan)
    if in_plane:
        label, location = parse_label(in_plane[0].axis), f"{source}: {in_plane[0].name}"
        factor = get_unit_factor(label.unit, MOMENTUM_UNITS, location, "1/Å or 1/nm")
        return label.sign * factor * in_plane[0].values
    # peaks keeps it as an attribute, on the grid of the angles that were converted.
    if (key := {"kx": "ky", "ky": "kx"}.get(slit_name, "")) in metadata:
        return np.array(_parse_number(metadata[key], MAX_MOMENTUM_SPREAD))
    return None


def _attach_momentum_across(cut: xr.DataArray, k_across: Floats) -> xr.DataArray:
    if k_across.ndim and (is_valid := np.isfinite(k_across).all(axis=0)).sum() > 1:
        cut, k_across = _straighten_path(cut[:, is_valid], k_across[:, is_valid])
    return cut.assign_coords(k_perpendicular=((), _reduce_to_scalar(k_across), {"units": "1/Å"}))


def _straighten_path(cut: xr.DataArray, k_across: Floats) -> tuple[xr.DataArray, Floats]:
    """Map a curved or oblique path onto a straight one, keeping each pixel's distance from Γ.

    Returns the cut on that line, and the line's distance from Γ.
    """
    k_along = np.broadcast_to(cut["k"].values, cut.shape)
    fermi_row = int(np.abs(cut["energy"].values).argmin()) if "energy" in cut.dims else -1
    # The line is the path's tangent at its nearest approach to Γ.
    distance = np.hypot(k_along, k_across)
    column = distance[fermi_row].argmin()
    slope = np.gradient(k_across[fermi_row], k_along[fermi_row])[column]
    offset = (k_across - slope * k_along)[fermi_row, column] / np.hypot(1, slope)
    distance = np.copysign(distance, k_along + slope * k_across)
    k = np.copysign(np.sqrt(np.abs(distance[fermi_row] ** 2 - offset**2)), distance[fermi_row])
    if not (np.diff(distance) > 0).all():
        raise InputError(
            f"{cut.attrs['source']}: the path of the cut in kx and ky turns back towards Γ. Crop "
            "it, or pass the cut against angle."
        )
    # The momentum across the slit scales with √E_kin, so each row has its own distances.
    rows = zip(distance, cut.values, strict=True)
    image = [np.interp(distance[fermi_row], x, y, left=np.nan, right=np.nan) for x, y in rows]
    return cut.copy(data=image).assign_coords(k=("k", k, cut["k"].attrs)), np.array(offset)


def _reduce_to_scalar(values: Floats, tolerance: float = 0.0) -> float:
    """Return the value of a constant array, or NaN if it varies by more than `tolerance`."""
    return float(values.min() + np.ptp(values) / 2) if np.ptp(values) <= tolerance else np.nan


def _parse_number(value: Any, tolerance: float = 0.0) -> float:
    """Return the number in an attribute, a pint quantity or a text such as "4 deg"; else NaN."""
    value = getattr(value, "magnitude", value)
    try:
        numbers = np.asarray(value.partition(" ")[0] if isinstance(value, str) else value, float)
        return _reduce_to_scalar(numbers, tolerance)
    except ValueError, TypeError:
        return np.nan


def _get_nested(value: Any, *keys: str) -> Any:
    """Follow `keys` through mappings, objects and the JSON that they are saved as; else None."""
    for key in keys:
        if isinstance(value, str):
            try:
                value = json.loads(value)
            except ValueError:
                return None
        value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
    return value
