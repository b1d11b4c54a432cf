"""Read a background from a table."""

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.headings import Columns
from holofermi.io.tables import Floats, read_table, require_dimensionless

if TYPE_CHECKING:
    from holofermi.bulk.tabulated import TabulatedBackground

_COLUMNS = Columns(
    (("z", "f", "h", "a"), ("z", "f", "h", "qa")),
    ("omega",),
    {"a_t": "a", "at": "a", "qa_t": "qa", "q*a": "qa", "ω": "omega"},
)
# This text occurs in the summary.json of a fit to laboratory data.
_EV_UNIT_MARKER = b'"qA_unit": "eV"'


class BackgroundFile(NamedTuple):
    """The columns of a table of fields."""

    source: str
    columns: dict[str, Floats]
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: str | Path) -> "BackgroundFile":
        summary = Path(path).with_name("summary.json")
        if (
            Path(path).name == "fields.csv"
            and summary.is_file()
            and _EV_UNIT_MARKER in summary.read_bytes()
        ):
            raise InputError(
                f"{path} has qA in eV, but a background is in bulk units. In Python, use "
                f"holofermi.load({str(summary.parent)!r}).background."
            )
        table = read_table(path, _COLUMNS)
        # In `f(z)` the brackets hold the argument, and not a unit.
        labels = {
            name: dataclasses.replace(label, unit="") if label.unit.lower() == "z" else label
            for name, label in table.labels.items()
        }
        table = require_dimensionless(dataclasses.replace(table, labels=labels))
        return cls(table.source, table.columns, table.notes)

    @property
    def includes_charge(self) -> bool:
        return "qa" in self.columns

    def build_background(self, boundary: str | None, d: int | None = None) -> "TabulatedBackground":
        from holofermi.bulk.tabulated import TabulatedBackground

        z, f, h, A, *_ = self.columns.values()
        try:
            return TabulatedBackground(z, f, h, A, boundary, self.columns.get("omega"), d)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None


@as_entry_point
def read_background(
    path: str | Path, boundary: str | None = None, d: int | None = None
) -> "TabulatedBackground":
    """Read a background from a table with the columns `z,f,h,A`, in bulk units.

    A column `qA`, as in a fit's `fields.csv`, replaces `A`: use it with a fermion of charge 1. With
    an AdS2 boundary a column `Omega` is optional. Other columns are named in a warning.

    Args:
        path: A text file or an Excel workbook.
        boundary: "ads4", "ads2", "ads3", "ads5" and so on, as for `TabulatedBackground`.
        d: The boundary's spacetime dimension, as an alternative to `boundary`.

    Returns:
        The `TabulatedBackground` that interpolates the table.

    Example:
        >>> z = np.linspace(0, 1, 21)
        >>> fields = np.column_stack([z, 1 - z**3, 1 + 0 * z, 0 * z])
        >>> np.savetxt("bulk.csv", fields, delimiter=",", header="z,f,h,A")
        >>> round(float(hf.read_background("bulk.csv", "ads4").temperature), 6)  # 3/4π
        0.238732
    """
    table = BackgroundFile.read(path)
    for note in table.notes:
        warnings.warn(note, stacklevel=3)  # past `as_entry_point`
    return table.build_background(boundary, d)
