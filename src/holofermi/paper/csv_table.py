"""A table of computed and published values, for a CSV file and for the report."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from holofermi.report.page import Block, Table

_SYMBOLS = {"two_pi_T_H": "2πT_H", "two_pi_T_star": "2πT*", "nu_kF": "ν(k_F)", "alpha": "α"}
_SYMBOL_PATTERN = re.compile("|".join(_SYMBOLS))


class CsvTable(NamedTuple):
    name: str  # of the CSV file, without its suffix
    frame: pd.DataFrame

    @property
    def table(self) -> Table:
        header = list(self.frame.columns)
        rows = self.frame.itertuples(index=False)
        return Table(
            list(map(_format_heading, header)),
            [list(map(_format_cell, header, row, strict=True)) for row in rows],
        )


Blocks = Iterator[Block | CsvTable]


def _format_heading(column: str) -> str:
    """Replace keys by symbols, as in "paper_2πT_H" for paper_two_pi_T_H."""
    return _SYMBOL_PATTERN.sub(lambda key: _SYMBOLS[key[0]], column)


def _format_cell(column: str, value: Any) -> Any:
    """Format a loss or an MRE to two significant digits."""
    if column.endswith(("loss", "mre")) and not math.isnan(value):
        return f"{value:.1e}"
    return value


def merge_with_published(published: pd.DataFrame, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Join `rows` to the `published` rows, inserting each column paper_x after the column x."""
    frame = pd.DataFrame(rows, index=published.index)
    for column in published:
        frame.insert(list(frame).index(column) + 1, f"paper_{column}", published[column])
    return frame.reset_index()
