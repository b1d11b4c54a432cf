"""Interpretation of a file's axes. Inferences become notes, and ambiguous axes raise errors."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from holofermi.arpes.io.formats.stored import Axis
from holofermi.errors import InputError
from holofermi.io.headings import Label
from holofermi.io.tables import Floats
from holofermi.spectra.units import ENERGY_UNITS, MOMENTUM_UNITS, get_unit_factor, normalise_unit

if TYPE_CHECKING:
    import xarray as xr

# The words that identify an axis's kind, the more specific first.
_KIND_PATTERNS = {
    "kinetic": r"kinetic|e_?kin|e_?k|ke",
    "binding": r"binding|e_?b|e_?bin|be|e_?f_e",
    "energy": r"energy|energies|m?ev|e",
    "k": r"k|k[xyp]|kpar|momentum",
    "angle": r"angles?|angular\d?|deg|degrees?|rad|theta[xy]?|θ|alpha|phi"
    r"|beta|psi|xi|(sa)?(polar|tilt)|defl(ector|ection|[xy])?|scienta",
}
# These words mean the photon or pass energy, or k normal to the surface: never an axis of a cut.
_NON_AXIS_PATTERN = r"photon|hv|excitation|pass|k_?z|k_?perp(endicular)?"
# A factor, a power or a shift, as in `2*theta`, `E^2`, `k x 10`, `k - k_F` or `angle - 2.5`.
_ARITHMETIC_MARKS = r"[*×^√π+]|^[\d|]"
_ARITHMETIC_WORDS = r"pi|log\d*|ln|sqrt|abs|x_?\d+|k_?f|k_?0"
_MINUS_NUMBER = r"\w\s*[-−–]\s*\d"
# Names of the angle along the analyser's slit, and of the angles that a map scans across it.
SLIT_ANGLE = re.compile(
    r"alpha|angles?|angular0?|theta_?(x|par)|y_scale|non_energy.*|analy[sz]er.*|slit.*|scienta"
)
SCANNED_ANGLE = re.compile(
    r"(.*_|sa)?(polar|tilt)(_angle)?|beta|psi|theta(_?[xy])?|angular\d|defl.*"
)
ENERGY_KINDS = ("kinetic", "binding", "energy")
ANGLE_UNITS = dict.fromkeys(("deg", "degs", "degree", "degrees", "°"), 1.0) | dict.fromkeys(
    ("rad", "radian", "radians"), 180 / np.pi
)
_KIND_OF_UNIT = (
    dict.fromkeys(ENERGY_UNITS, "energy")
    | dict.fromkeys(MOMENTUM_UNITS, "k")
    | dict.fromkeys(ANGLE_UNITS, "angle")
)
MAX_ENERGY_STEP = 0.1  # eV: coarser than any cut of a Fermi edge, finer than any axis in meV
MIN_ENERGY_SPAN = 0.002  # eV: narrower than any cut, and wider than eV mislabelled as meV
MIN_SLIT_SPAN = 1.0  # degrees: narrower than any cut, and wider than most slits in radians
MIN_KINETIC_ENERGY = 0.2  # eV: below the slowest electrons of laser ARPES
MAX_MOMENTUM = 10  # 1/Å: more than an electron of 380 eV has
_MIN_ASYMMETRY_RATIO = 3  # of an energy axis's extents on the two sides of 0
MIN_PIXELS = 8  # along each axis: fewer cannot show a peak on a background
_AXES_HINT = (
    'Name the axes in the file\'s order, as in `axes="kinetic (eV),angle (deg)"`. The kinds are '
    "kinetic, binding (positive below E_F), energy (E - E_F), angle and k."
)


def parse_label(axis: Axis) -> Label:
    """Parse `Energy [eV]`, SPECS's `eV (Kinetic Energy)` or a bare unit such as `1/nm`."""
    # Drop the "parallel" mark of k∥ or k//, and restore a ° that a legacy encoding made U+FFFD.
    text = re.sub(r"(?<=\w)[_{]*(?://|\|\||∥)}?", "", axis.name)
    text = re.sub(r"(?<=[(\[])\ufffd(?=[)\]])", "°", text)
    label, unit = Label.parse(text), "°" if axis.unit == "\ufffd" else axis.unit
    if normalise_unit(text) in _KIND_OF_UNIT:
        return Label("", unit or text, heading=text)
    prefix, _, parenthesised = text.partition("(")
    if normalise_unit(prefix) in _KIND_OF_UNIT:
        return dataclasses.replace(
            Label.parse(parenthesised.rstrip(") ")), unit=unit or prefix.strip()
        )
    return dataclasses.replace(label, unit=label.unit or unit)


def classify_axis(axis: Axis) -> str | None:
    """Return `kinetic`, `binding`, `energy`, `angle` or `k`. A known unit overrides the name."""
    label = parse_label(axis)
    unit_kind = _KIND_OF_UNIT.get(normalise_unit(label.unit))
    if unit_kind != "angle" and _has_word(label.name, _NON_AXIS_PATTERN):
        return None
    name = re.sub(r"non_?energy", "", label.name)  # SPECS's name for the slit
    name_kind = next(
        (kind for kind, pattern in _KIND_PATTERNS.items() if _has_word(name, pattern)), None
    )
    return (
        name_kind if unit_kind == "energy" and name_kind in ENERGY_KINDS else unit_kind or name_kind
    )


def _has_word(name: str, pattern: str) -> bool:
    return bool(re.search(rf"(?:^|[\W_])(?:{pattern})(?:[\W_]|$)", name))


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a cut's pixels are ordered relative to the file's."""

    slit_dim: int
    row_order: np.ndarray
    column_order: np.ndarray

    def reorder(self, image: Floats) -> Floats:
        """Return an array in the file's order as (energy, slit), with both axes ascending."""
        return np.moveaxis(image, self.slit_dim, 1)[np.ix_(self.row_order, self.column_order)]


def build_cut(
    axes: Sequence[Axis], image: Floats, source: str, names: Sequence[str] | None = None
) -> tuple["xr.DataArray", Layout]:
    """Return the image on the axes `kinetic_energy` or `energy` (eV), and `angle` (°) or `k` (1/Å).

    `names` replace the file's labels. The attribute `notes` says what was inferred, and
    `file_energy_sign` is "-1" if the energy is the negative of the file's axis.
    """
    import xarray as xr

    if names is not None:
        axes = [_rename_axis(axis, name, source) for axis, name in zip(axes, names, strict=True)]
    for axis, size in zip(axes, image.shape, strict=True):
        _check_scale(axis, size, source)
    kinds = [classify_axis(axis) for axis in axes]
    if None in kinds or (kinds[0] in ENERGY_KINDS) == (kinds[1] in ENERGY_KINDS):
        descriptions = " and ".join(describe_axis(axis) for axis in axes)
        raise InputError(
            f"{source}: which of {descriptions} is energy, and which angle or k? {_AXES_HINT}"
        )
    slit_dim = 0 if kinds[1] in ENERGY_KINDS else 1
    if slit_dim == 0:
        axes, kinds = axes[::-1], kinds[::-1]
    notes: list[str] = []
    energy_name, energy = _convert_energy_axis(
        axes[0], np.moveaxis(image, slit_dim, 1), source, notes, is_user_named=names is not None
    )
    slit = _convert_slit_axis(axes[1], source, notes)
    rows, columns = np.argsort(energy), np.argsort(slit)
    coords = {
        energy_name: (energy_name, energy[rows], {"units": "eV"}),
        str(kinds[1]): (kinds[1], slit[columns], {"units": "1/Å" if kinds[1] == "k" else "deg"}),
    }
    attrs = {"source": source, "notes": "\n".join(notes)}
    if (energy[-1] - energy[0]) * np.diff(np.asarray(axes[0].values)[[0, -1]]) < 0:
        attrs["file_energy_sign"] = "-1"
    layout = Layout(slit_dim, rows, columns)
    return xr.DataArray(layout.reorder(image), coords, list(coords), "intensity", attrs), layout


def describe_axis(axis: Axis) -> str:
    name = repr(axis.label) if axis.label else "an unnamed axis"
    if axis.values is None:
        return f"{name} (no scale)"
    return f"{name} ({axis.values[0]:.6g} to {axis.values[-1]:.6g}, {axis.values.size} points)"


def _rename_axis(axis: Axis, name: str, source: str) -> Axis:
    """Return the axis with the user's `name`, and the file's unit unless `name` has one."""
    kind = classify_axis(Axis(name, None))
    if kind is None:
        raise InputError(f"{name!r} is not a kind of axis. {_AXES_HINT}")
    renamed = Axis(name, axis.values, "" if Label.parse(name).unit else parse_label(axis).unit)
    if classify_axis(renamed) != kind:
        raise InputError(
            f"{source}: by its unit, {describe_axis(axis)} cannot be {name!r}. {_AXES_HINT}"
        )
    return renamed


def _check_scale(axis: Axis, size: int, source: str) -> None:
    if axis.values is None:
        raise InputError(
            f"{source}: {describe_axis(axis)} counts pixels. Export the cut with its scales, or "
            "give it coordinates as an xarray DataArray."
        )
    if size < MIN_PIXELS:
        raise InputError(f"{source}: {describe_axis(axis)} is too short; a cut needs {MIN_PIXELS}.")
    if not (np.abs(axis.values) < 1e9).all() or np.unique(axis.values).size < size:
        raise InputError(f"{source}: {describe_axis(axis)} has blank, infinite or repeated values.")


def _convert_axis(
    axis: Axis, units: Mapping[str, float], expected_units: str, source: str
) -> Floats:
    """Return the values in the first of `expected_units`, with the name's sign applied."""
    label, location = parse_label(axis), f"{source}: the axis {describe_axis(axis)}"
    if label.name and (
        re.search(_ARITHMETIC_MARKS, label.name)
        or _has_word(label.name, _ARITHMETIC_WORDS)
        or re.search(_MINUS_NUMBER, label.heading.replace(label.unit, ""))
    ):
        raise InputError(
            f"{location} has a factor or a shift in its name. Convert it. {_AXES_HINT}"
        )
    return (
        label.sign
        * np.asarray(axis.values)
        * get_unit_factor(label.unit, units, location, expected_units)
    )


def _convert_energy_axis(
    axis: Axis, image: Floats, source: str, notes: list[str], is_user_named: bool
) -> tuple[str, Floats]:
    location = f"{source}: the axis {describe_axis(axis)}"
    energy = _convert_axis(axis, ENERGY_UNITS, "eV or meV", source)
    if np.ptp(energy) / (energy.size - 1) > MAX_ENERGY_STEP:
        raise InputError(f"{location} is too coarse to be in eV. Is it in meV? {_AXES_HINT}")
    if np.ptp(energy) < MIN_ENERGY_SPAN:
        raise InputError(
            f"{location} spans under {MIN_ENERGY_SPAN:g} eV. Is its unit wrong? {_AXES_HINT}"
        )
    kind = classify_axis(axis)
    if kind == "kinetic" and energy.min() > 0:
        return "kinetic_energy", energy
    if is_user_named and kind == "kinetic":
        raise InputError(f"{location} is not all positive, so it cannot be kinetic energy.")
    if is_user_named:
        return "energy", -energy if kind == "binding" else energy
    if kind != "binding" and energy.min() > MIN_KINETIC_ENERGY:
        notes.append(f"The axis {describe_axis(axis)} lies far above 0: taken as kinetic energy.")
        return "kinetic_energy", energy
    if _is_occupied_below_zero(energy, image):
        if kind != "energy":
            notes.append(f"The axis {describe_axis(axis)} is occupied below 0: taken as E - E_F.")
        return "energy", energy
    if kind != "binding":
        raise InputError(
            f"{location} is brighter above 0 than below. Is it binding energy? {_AXES_HINT}"
        )
    notes.append(f"The axis {describe_axis(axis)} is occupied above 0: E - E_F is its negative.")
    return "energy", -energy


def _is_occupied_below_zero(energy: Floats, image: Floats) -> bool:
    """Compare the intensity on the two sides of zero; the occupied side has the higher one."""
    if not (energy.min() < 0 < energy.max()):
        return bool(energy.min() < 0)
    # Clipping the brightest pixels and taking the median row suppresses detector faults.
    rows = np.nan_to_num(np.minimum(image, np.nanquantile(image, 0.99))).mean(axis=1)
    below, above = np.median(rows[energy < 0]), np.median(rows[energy > 0])
    # If the edge is offset from zero, the short side contains the peak at E_F: halve its weight.
    if -energy.min() > _MIN_ASYMMETRY_RATIO * energy.max():
        above /= 2
    elif energy.max() > _MIN_ASYMMETRY_RATIO * -energy.min():
        below /= 2
    return bool(below >= above)


def _convert_slit_axis(axis: Axis, source: str, notes: list[str]) -> Floats:
    location, unit = f"{source}: the axis {describe_axis(axis)}", parse_label(axis).unit
    if classify_axis(axis) == "k":
        values = _convert_axis(axis, MOMENTUM_UNITS, "1/Å or 1/nm", source)
        if np.abs(values).max() > MAX_MOMENTUM:
            raise InputError(f"{location} is too long to be k in 1/Å. Is it an angle? {_AXES_HINT}")
        return values
    if not unit and axis.name == "phi":
        axis, unit = dataclasses.replace(axis, unit="rad"), "rad"
        notes.append("The axis 'phi' has no unit: taken to be in radians, as in PyARPES.")
    values = _convert_axis(axis, ANGLE_UNITS, "degrees or radians", source)
    # xarray keeps the attribute `units` through arithmetic, so a declared unit may be stale.
    if np.abs(values).max() > 90 or np.ptp(values) < MIN_SLIT_SPAN:
        raise InputError(
            f"{location} is not a plausible slit angle in {unit or 'degrees'}. If it was converted "
            f"to or from radians, correct its unit. {_AXES_HINT}"
        )
    return values
