"""The kinds of option that only the analysis of cuts has."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from holofermi.io.options import Number, Option, Window, reject_value

# The keys of the summary that can be fixed, with the range of each.
FIXABLE = {
    "alpha": Number("", 0, 3),
    "beta": Number("", 0, 30),
    "k_dependence": Number(""),
    "nu_kF": Number("", 0, 3),
    "lambda": Number("", 0),
    "lambda_phonon": Number("", 0),
    "G0": Number("", 0, 2, "eV"),
    "lambda_slope": Number(""),
    "lambda_phonon_slope": Number(""),
    "G0_slope": Number(""),
    "k_F": Number("", 0, 10, "1/Å", open=True),
    "v_bare": Number("", 0, 100, "eV Å", open=True),
    "pairing_gap": Number("", 0, 0.2, "eV"),
    "fermi_level": Number("", -100, 20_000, "eV"),
    "energy_resolution": Number("", 0, 0.3, "eV"),
    "k_resolution": Number("", 0, 0.2, "1/Å"),
}

# An energy range in eV from the Fermi level, and a range of k in 1/Å.
type Rectangle = tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True)
class Mask(Option):
    """Rectangles like `-0.1:-0.05,0.3:0.35`, as a tuple of `Rectangle`. Arrays pass unchanged."""

    _: KW_ONLY
    metavar: str | None = "E1:E2,K1:K2"
    cli_type: Any = list[str]

    def _convert(self, name: str, value: Any) -> Any:
        if is_array_mask(value):
            return value
        items = [value] if isinstance(value, str) or not isinstance(value, Sequence) else value
        texts = [item.split(";") if isinstance(item, str) else [item] for item in items]
        return tuple(_parse_rectangle(name, item) for group in texts for item in group)


def is_array_mask(mask: Any) -> bool:
    """Return whether `mask` is an array, or a list with one for each cut."""
    first = mask[0] if isinstance(mask, list | tuple) and mask else mask
    return getattr(first, "ndim", 0) >= 2 or getattr(first, "dtype", None) == "bool"


def _parse_rectangle(name: str, rectangle: Any) -> Rectangle:
    ranges = rectangle.split(",") if isinstance(rectangle, str) else rectangle
    if not isinstance(ranges, Sequence) or len(ranges) != 2 or isinstance(ranges[0], int | float):
        example = "-0.1:-0.05,0.3:0.35, or in Python [((-0.1, -0.05), (0.3, 0.35))]"
        reject_value(name, rectangle, f"a range of energies and one of momenta, like {example}")
    energy, k = ranges
    return Window("", -5, 1, "eV").validate(name, energy), Window("", -10, 10, "1/Å").validate(
        name, k
    )


@dataclass(frozen=True)
class Labels(Option):
    """Several labels: a sequence, or a text like `A,A,B`. It gives a tuple of texts."""

    _: KW_ONLY
    metavar: str | None = "A,A,B"

    def _convert(self, name: str, value: Any) -> tuple[str, ...]:
        labels = value.split(",") if isinstance(value, str) else value
        if not hasattr(labels, "__iter__") or not all(
            map(str.strip, labels := [*map(str, labels)])
        ):
            reject_value(name, value, "one label for each cut, like A,A,B")
        return tuple(map(str.strip, labels))
