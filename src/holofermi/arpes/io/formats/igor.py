"""Igor Pro's binary waves (.ibw; Technical Note 003), packed files (.pxt, .pxp) and text (.itx)."""

import io
import math
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from holofermi.arpes.io.formats.stored import Axis, StoredArray, is_image, parse_key_values
from holofermi.errors import InputError
from holofermi.io.cells import find_data_rows, parse_numbers
from holofermi.io.text import read_bytes

# The types of a packed file's records. A superseded record has its top bit set, and matches none.
_WAVE = 3
# Igor calls a group of waves a data folder.
_GROUP_START = 9
_GROUP_END = 10
_LONG_GROUP_START = 101  # Igor 8: the length of the name, in four bytes, and then the name

_WAVES = re.compile(r"WAVES([^=]*?)/N\s*=\s*\(([\d, ]{1,40})\)(\S*)\s*(.*)", re.IGNORECASE)
# SetScale [/I or /P] dimension, number, number, ["unit",] wave [, wave ...]
_SCALE = re.compile(
    r'SetScale\s*(/[IP])?\s*([xyzt])[\s,]+([^,;]+),([^,;]+),\s*(?:"([^"]*)"\s*,?)?([^;]+)',
    re.IGNORECASE,
)


def build_uniform_axis(unit: str, start: float, step: float, size: int, label: str = "") -> Axis:
    """Return a uniform axis. Igor's default, from 0 in steps of 1, only counts the pixels.

    Most programs write the axis's whole name as its `unit`, and give it no `label`.
    """
    values = None if (start, step) == (0, 1) else start + step * np.arange(size)
    if label and not re.search(r"[(\[]", unit):
        return Axis(label, values, unit)
    return Axis(unit, values)


def read_binary(path: Path) -> list[StoredArray]:
    content = read_bytes(path)
    try:
        records = [("", content)] if path.suffix.lower() == ".ibw" else _iter_wave_records(content)
        return [
            _parse_binary_wave(wave, group_path)
            for group_path, wave in records
            if _is_image_wave(wave)
        ]
    except Exception as error:  # igor2 raises arbitrary exceptions on a damaged file
        raise InputError(f"{path} is not an Igor file, or it is damaged or truncated.") from error


def _iter_wave_records(content: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the data folder and the bytes of each wave in a packed file.

    igor2's reader of packed files parses every record, and so fails on ones that no cut needs.
    """
    index, byte_order = 0, "<"
    group_names: list[str] = []
    while index < len(content):
        # Types are below 128, so any but 0 shows the byte order.
        first, second = (byte & 0x7F for byte in content[index : index + 2])
        byte_order = "<" if first else ">" if second else byte_order
        type_code, _, size = struct.unpack_from(f"{byte_order}HhL", content, index)
        index += 8 + size
        if index > len(content):
            raise EOFError
        record = content[index - size : index]
        if type_code == _WAVE:
            yield "/".join(group_names), record
        elif type_code in (_GROUP_START, _LONG_GROUP_START):
            group_names.append(
                _decode_text(record.split(b"\0")[0] if type_code == _GROUP_START else record[4:])
            )
        elif type_code == _GROUP_END:
            del group_names[-1:]


def _is_image_wave(wave: bytes) -> bool:
    """Return whether a wave is a numeric image. Raise if its header's sizes exceed its length.

    igor2 allocates the sizes in the header, so one corrupt byte could exhaust the memory.
    """
    byte_order = "<" if wave[0] else ">"
    version = struct.unpack_from(f"{byte_order}h", wave)[0]
    if version in (1, 2, 3):
        return False  # these versions have one dimension
    if version not in (5, 7):  # version 7 is 5 with a name of more than 31 bytes at its end
        raise ValueError
    *sizes, point_count, type_code = struct.unpack_from(f"{byte_order}4x14L16xLh", wave)
    shape = struct.unpack_from(f"{byte_order}4L", wave, 132)
    if version == 5:
        sizes.pop()  # the length of the long name, which version 5 leaves undefined
    if type_code == 0 or not is_image(shape):  # 0 is text
        return False
    if max(sum(sizes), point_count, math.prod(filter(None, shape))) > len(wave):
        raise ValueError
    return True


def _parse_binary_wave(record: bytes, group_path: str) -> StoredArray:
    from igor2 import binarywave

    wave = binarywave.load(io.BytesIO(record))["wave"]
    header, data = wave["wave_header"], wave["wData"]
    # Units of more than three letters are stored end to end, after the data.
    ends = np.cumsum([0, *wave["bin_header"]["dimEUnitsSize"]])
    axes = []
    for i, size in enumerate(data.shape):
        unit = wave["dimension_units"][ends[i] : ends[i + 1]] or b"".join(header["dimUnits"][i])
        label = b"".join(wave["labels"][i][:1])  # the first is that of the whole dimension
        start, step = float(header["sfB"][i]), float(header["sfA"][i])
        axes.append(build_uniform_axis(_decode_text(unit), start, step, size, _decode_text(label)))
    notes = parse_key_values(_decode_text(wave["note"]).splitlines())
    return StoredArray(
        f"{group_path}/{_decode_text(header['bname'])}".strip("/"), tuple(axes), data, notes
    )


def _decode_text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def is_text(lines: Sequence[str]) -> bool:
    return lines[0].strip().upper() == "IGOR"


def parse_text(lines: Sequence[str], source: str) -> list[StoredArray]:
    if not is_text(lines):
        raise InputError(f"{source}, line 1: an Igor text file starts with the word IGOR.")
    lines = [line.strip() for line in lines]  # Igor starts each row of numbers with a tab
    starts = [i for i, line in enumerate(lines) if line[:5].upper() == "WAVES"]
    # A wave's comments precede it, and its scales follow it.
    bounds = [0, *starts, len(lines)]
    waves = []
    for previous_start, start, stop in zip(bounds, starts, bounds[2:], strict=False):
        if not (match := _WAVES.match(lines[start][:500])):
            continue
        shape = [int(size) for size in re.findall(r"\d+", match[2])]
        if not is_image(shape) or "/T" in (match[1] + match[3]).upper():  # /T is text
            continue
        name = match[4].strip("'")
        data, end = _parse_text_values(lines, start, stop, shape, source)
        axes = [Axis("", None)] * len(shape)
        for dim, axis in _iter_text_scales(lines, end, stop, shape, name, source):
            axes[dim] = axis
        comments = (line[4:] for line in lines[previous_start:start] if line.startswith("X //"))
        waves.append(StoredArray(name, tuple(axes), data, parse_key_values(comments)))
    return waves


def _parse_text_values(
    lines: Sequence[str], start: int, stop: int, shape: Sequence[int], source: str
) -> tuple[np.ndarray, int]:
    keyword_lines = {
        lines[i].upper(): i for i in reversed(range(start, stop)) if len(lines[i]) < 20
    }
    if "BEGIN" not in keyword_lines or "END" not in keyword_lines:
        raise InputError(
            f"{source}, line {start + 1}: this wave lacks BEGIN or END. Is it truncated?"
        )
    rows = find_data_rows(lines, keyword_lines["BEGIN"] + 1, keyword_lines["END"])
    if not rows or len(rows) * shape[1] != np.prod(shape, dtype=float):
        raise InputError(
            f"{source}, line {start + 1}: the wave is declared as {' × '.join(map(str, shape))}, "
            f"but {len(rows)} rows follow."
        )
    layers = parse_numbers(lines, rows, source, shape[1]).reshape(*shape[:1:-1], *shape[:2])
    return np.moveaxis(layers.T, 0, 1), keyword_lines["END"]


def _iter_text_scales(
    lines: Sequence[str], start: int, stop: int, shape: Sequence[int], name: str, source: str
) -> Iterator[tuple[int, Axis]]:
    for index in range(start, stop):
        for flag, letter, first, second, unit, waves in _SCALE.findall(lines[index][:2000]):
            dim = "xyzt".index(letter.lower())
            # Names are in any case, and may have a path: root:folder:'my cut'.
            wave_names = [w.strip().rpartition(":")[2].strip("'").lower() for w in waves.split(",")]
            if name.lower() not in wave_names or dim >= len(shape):
                continue
            try:
                origin, second_value = float(first), float(second)
            except ValueError:
                raise InputError(
                    f"{source}, line {index + 1}: SetScale needs two numbers."
                ) from None
            # /P gives the step and /I the last point; without a flag it is one past the last.
            steps = {"/P": 1, "/I": max(shape[dim] - 1, 1), "": shape[dim]}[flag.upper()]
            step = second_value if flag.upper() == "/P" else (second_value - origin) / steps
            yield dim, build_uniform_axis(unit, origin, step, shape[dim])
