"""Write tables as delimited text, at full precision and safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from holofermi.io.output import escape_formula

TEXT_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
# Any character that a reader may take for a separator, a quote or the start of a comment. A
# spreadsheet with another locale would otherwise split `a;=1+1` into a label and a formula.
_NEEDS_QUOTES = re.compile(r'[,;|\t"#]')


def write_delimited(columns: Mapping[str, ArrayLike], path: Path) -> None:
    """Create a text table, with the separator of the suffix of `path`. Scalars are broadcast."""
    separator = TEXT_SEPARATORS[path.suffix.lower()]
    cells = map(_format_column, np.broadcast_arrays(*map(np.atleast_1d, columns.values())))
    with path.open("x", encoding="utf-8") as file:
        file.write(separator.join(map(format_text, columns)) + "\n")
        file.writelines(separator.join(row) + "\n" for row in zip(*cells, strict=True))


def _format_column(column: np.ndarray) -> Iterable[str]:
    if column.dtype.kind in "fiub":
        return ("NaN" if value != value else repr(value) for value in column.tolist())
    return map(format_text, column.astype(str).tolist())


def format_text(text: str) -> str:
    """Return `text` as one cell, which no spreadsheet splits or evaluates."""
    text = escape_formula(" ".join(text.splitlines()))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
