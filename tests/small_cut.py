"""One small cut, and writers of it in the formats that holofermi reads."""

import struct

import numpy as np
import xarray as xr

KINETIC, ANGLE = 16.5 + np.arange(12) / 32, -4 + np.arange(9.0)
ENERGY, K = KINETIC - 16.75, 0.25 + np.arange(9) / 64
IMAGE = np.random.default_rng(0).poisson(np.where(ENERGY < 0, 200, 5)[:, None], (12, 9)) * 1.0
IGOR_UNITS = b"Kinetic Energy [eV]", b"Y-Scale [deg]"


def joined(values, separator=" "):
    return separator.join(f"{value:.10g}" for value in values)


def igor_wave(order, name=b"cut", image=IMAGE, units=IGOR_UNITS, labels=(b"", b"")):
    """A binary wave as Technical Note 003 lays it out; of version 7 if its name is long."""
    version, long_name = (7, name) if len(name) > 31 else (5, b"")
    name = b":wave name too long:" if long_name else name
    data, note = image.astype(f"{order}f4").tobytes("F"), b"Sample=Bi2201\rPass Energy=5"
    # A dimension has a label for itself and one for each point, of 32 bytes each.
    labels = [
        label and label.ljust(32 * (size + 1), b"\0")
        for label, size in zip(labels, image.shape, strict=True)
    ]
    scales = (*image.shape, 0, 0, 1 / 32, 1, 1, 1, 16.5, -4, 0, 0)
    wave = struct.pack(f"{order}12xlh10x32s8x4l8d", image.size, 2, name, *scales).ljust(320, b"\0")
    sizes = (320 + len(data), 0, len(note), 0, *map(len, units), *map(len, labels), len(long_name))
    rest = struct.pack(f"{order}6l8x2l12xl4x", *sizes) + wave
    checksum = -(version + int(np.frombuffer(rest, f"{order}u2").sum())) % 2**16
    tail = [data, note, *units, *labels, long_name]
    return struct.pack(f"{order}hH", version, checksum) + rest + b"".join(tail)


def igor_packed(order, *records):
    """Each record is a wave, or a pair of its type and its bytes."""
    typed = (record if isinstance(record, tuple) else (3, record) for record in records)
    return b"".join(struct.pack(f"{order}Hhl", kind, 0, len(body)) + body for kind, body in typed)


def igor_text():
    return "\n".join(
        [
            "IGOR\nX //Sample = Bi2201\nWAVES/S/N=(9,12) 'my cut'\nBEGIN",
            *(joined(row, "\t") for row in IMAGE.T),
            "END\nX SetScale/P x -4,1,\"deg\", 'my cut'; SetScale d 0,0,\"\", 'my cut'",
            f"X SetScale/I y, 16.5, {KINETIC[-1]}, \"eV (Kinetic Energy)\", 'my cut'\n",
        ]
    )


def scienta(*images):
    lines = ["[Info]", f"Number of Regions={len(images):04}"]
    for n, image in enumerate(images, 1):
        lines += [
            f"[Region {n}]\nRegion Name=scan{n}",
            f"Dimension 1 name=Kinetic Energy [eV]\nDimension 1 scale={joined(KINETIC)}",
            f"Dimension 2 name=Y-Scale [deg]\nDimension 2 scale={joined(ANGLE)}",
            f"\n[Info {n}]\nSample=Bi2201\n\n[Data {n}]",
            *(joined([e, *row]) for e, row in zip(KINETIC, image, strict=True)),
        ]
    return "\r\n".join(lines)


def long_table(header="Ekin (eV),angle,counts", energy=KINETIC, slit=ANGLE):
    rows = (joined((energy[i], slit[j], IMAGE[i, j]), ",") for i, j in np.ndindex(IMAGE.shape))
    return "\n".join([header, *rows])


def matrix(corner="kinetic energy (eV)\\angle (deg)", separator=","):
    rows = (joined([e, *row], separator) for e, row in zip(KINETIC, IMAGE, strict=True))
    return "\n".join([corner + separator + joined(ANGLE, separator), *rows])


def assert_is_the_cut(cut, **coords):
    coords = coords or {"kinetic_energy": KINETIC, "angle": ANGLE}
    xr.testing.assert_allclose(cut, xr.DataArray(IMAGE, coords), rtol=1e-12, atol=1e-12)
