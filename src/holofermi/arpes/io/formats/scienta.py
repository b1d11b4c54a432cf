"""The text export of Scienta's SES, with any number of regions."""

import re
from collections.abc import Sequence

import numpy as np

from holofermi.arpes.io.formats.stored import Axis, StoredArray, parse_key_values
from holofermi.errors import InputError
from holofermi.io.cells import find_data_rows, parse_numbers


def is_scienta(lines: Sequence[str]) -> bool:
    return any(line.strip() in ("[Info]", "[Region 1]") for line in lines[:10])


def parse_regions(lines: Sequence[str], source: str) -> list[StoredArray]:
    lines = [line.strip() for line in lines]
    starts = [i for i, line in enumerate(lines) if line.startswith("[")]
    sections = {
        lines[start].strip("[]"): (start + 1, stop)
        for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False)
    }
    numbers = [title[7:] for title in sections if re.fullmatch(r"Region \d+", title)]
    regions = (_parse_region(lines, sections, number, source) for number in numbers)
    return [region for region in regions if region]


def _parse_region(
    lines: Sequence[str], sections: dict[str, tuple[int, int]], number: str, source: str
) -> StoredArray | None:
    start, stop = sections[f"Region {number}"]
    header = parse_key_values(lines[start:stop])
    axes = []
    for line_index in range(start, stop):
        if match := re.match(r"(Dimension \d) scale=(.*\S)", lines[line_index]):
            scale = [""] * line_index + [match[2]]  # so that an error has the file's line number
            values = parse_numbers(scale, [line_index], source, len(match[2].split()))[0]
            axes.append(Axis(header.get(f"{match[1]} name", ""), values))
    if len(axes) < 2:
        return None  # an angle-integrated region
    shape = tuple(np.size(axis.values) for axis in axes)  # type: ignore[arg-type]
    blocks = [span for title, span in sections.items() if title.split(":")[0] == f"Data {number}"]
    rows = [row for block in blocks for row in find_data_rows(lines, *block)]
    if len(axes) > 3 or len(rows) * shape[1] != np.prod(shape):
        raise InputError(
            f"{source}, line {start}: region {number} has axes of {' × '.join(map(str, shape))} "
            f"points, but {len(rows)} rows of data. Is the file truncated?"
        )
    values = parse_numbers(lines, rows, source, shape[1] + 1)[:, 1:]  # each starts with its energy
    data = np.moveaxis(values.reshape(-1, *shape[:2]), 0, -1).reshape(shape)
    metadata = parse_key_values(lines[slice(*sections.get(f"Info {number}", (0, 0)))])
    return StoredArray(header.get("Region Name", f"Region {number}"), tuple(axes), data, metadata)
