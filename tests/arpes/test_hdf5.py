import h5py
import numpy as np
import pytest
import xarray as xr
from small_cut import ANGLE, ENERGY, IMAGE, KINETIC, K, assert_is_the_cut

from holofermi.arpes.io.reading import read_cut
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.errors import InputError


@pytest.mark.parametrize("layout", ["axes attribute", "axis numbers", "names", "scales"])
def test_hdf5_layouts(tmp_path, layout):
    with h5py.File(tmp_path / "cut.nxs", "w") as file:
        group = file.create_group("entry/data")
        data = group.create_dataset("image", data=IMAGE.T[None].astype(">f4"))
        angle, energy = (
            group.create_dataset("angles", data=ANGLE),
            group.create_dataset("Ekin", data=KINETIC),
        )
        if layout != "names":
            group["binding_energies"] = -ENERGY
        if layout == "axes attribute":
            group.attrs.update(signal="image", axes=[".", "angles", "Ekin"])
        elif layout == "axis numbers":
            angle.attrs["axis"] = "2"
            energy.attrs.update(axis="3", primary=1)
            group["binding_energies"].attrs.update(axis="3", primary=2)
        elif layout == "scales":
            energy.make_scale()
            data.dims[2].attach_scale(energy)
    assert_is_the_cut(read_cut(tmp_path / "cut.nxs"))


def test_image_without_scales_is_rejected(tmp_path):
    with h5py.File(tmp_path / "cut.h5", "w") as file:
        file["a"] = IMAGE
    with pytest.raises(InputError, match="no scale"):
        read_cut(tmp_path / "cut.h5")


def write_nxdata(path, fields, **attributes):
    with h5py.File(path / "cut.nxs", "w") as file:
        group = file.create_group("entry/data")
        group.attrs.update({"NX_class": "NXdata", "signal": "data", "axes": ["energy", "kx"]})
        group.attrs.update(attributes)
        for name, field in ({"data": IMAGE, "energy": ENERGY, "kx": K} | fields).items():
            values, field_attributes = field if isinstance(field, tuple) else (field, {})
            group.create_dataset(name, data=values).attrs.update(field_attributes)
    return path / "cut.nxs"


def compute_bin_edges(axis):
    step = axis[1] - axis[0]
    return np.append(axis, axis[-1] + step) - step / 2


NXDATA_CASES = {
    "bin edges": ({"energy": compute_bin_edges(ENERGY), "kx": compute_bin_edges(K)}, {}),
    "binding": ({"energy": (-ENERGY, {"type": "binding", "units": "eV"})}, {}),
    "units": ({"energy": (1e3 * ENERGY, {"units": "meV"}), "kx": (10 * K, {"units": "1/nm"})}, {}),
    "error bars": ({"data_errors": IMAGE**0.5, "energy_errors": ENERGY + 1}, {"signal": ""}),
    "corrected axes": (
        {"kx": np.arange(9, dtype="u1"), "kx_offset": 16, "kx_scaling_factor": 1 / 64}
        | {"energy": KINETIC, "energy_offset": [-16.75]},
        {},
    ),
    "corrected signal": (
        {"data": 4 * IMAGE - 8, "data_offset": 8, "data_scaling_factor": 0.25},
        {},
    ),
    "older correction": ({"data": 4 * IMAGE - 8, "offset": 8, "scaling_factor": 0.25}, {}),
    "long names": (
        {"x": (ENERGY, {"long_name": "E - E_F (eV)"}), "y": (K, {"long_name": "k"})},
        {"axes": "x:y"},
    ),
    "an alternative axis": ({"pixel": K + 1}, {"pixel_indices": 1, "kx_indices": [1]}),
    "invalid indices": ({}, {"energy_indices": "None", "kx_indices": ""}),
    "indices alone": (
        {"binding": -ENERGY + 1},
        {"axes": ".", "energy_indices": 0, "kx_indices": 1},
    ),
}


@pytest.mark.parametrize("name", NXDATA_CASES)
def test_nxdata_conventions(tmp_path, name):
    fields, attributes = NXDATA_CASES[name]
    assert_is_the_cut(read_cut(write_nxdata(tmp_path, fields, **attributes)), energy=ENERGY, k=K)


def test_indices_override_axes_order(tmp_path):
    fields = {"data": IMAGE[:9], "energy": ENERGY[:9]}
    path = write_nxdata(tmp_path, fields, axes=["kx", "energy"], energy_indices=0, kx_indices=1)
    np.testing.assert_array_equal(read_cut(path), IMAGE[:9])


def test_nxmpes_energy_type_is_used(tmp_path):
    cut = read_cut(write_nxdata(tmp_path, {"energy": (KINETIC, {"type": "kinetic"})}))
    assert_is_the_cut(cut, kinetic_energy=KINETIC, k=K)
    assert not cut.notes


def test_correction_with_wrong_shape_is_rejected(tmp_path):
    with pytest.raises(InputError, match="kx_offset is neither a number"):
        read_cut(write_nxdata(tmp_path, {"kx_offset": [1, 2]}))


def test_scalar_field_of_nxdata_is_a_coordinate(tmp_path):
    cut = read_cut(write_nxdata(tmp_path, {"ky": (1.0, {"units": "1/nm"}), "temperature": 300}))
    assert cut.k_perpendicular == 0.1 and "temperature" not in cut.coords


@pytest.mark.parametrize("offset, is_tilted", [(0, True), (-4, False)])
def test_nxmpes_sample_rotation_requests_tilt(tmp_path, offset, is_tilted):
    path = write_nxdata(tmp_path, {"angular0": ANGLE}, axes=["energy", "angular0"])
    with h5py.File(path, "a") as file:
        file["entry/sample/transformations/sample_polar"] = 4.0
        file["entry/sample/transformations/offset_polar"] = offset
    assert np.isnan(read_cut(path).coords.get("tilt", 0)) == is_tilted


AXIS_ATTRIBUTES = {
    "igor": {
        "IGORWaveScaling": [[0, 0], [10 / 64, 2.5], [1 / 32, -0.25]],
        "IGORWaveUnits": np.array([b"counts", b"1/nm", b"eV"]),
    },
    "igor, units in a row": {
        "IGORWaveScaling": [[0, 0], [10 / 64, 2.5], [1 / 32, -0.25]],
        "IGORWaveUnits": np.array([[b"", b"1/nm", b"eV"]]),
    },
    "sis": {
        "Axis0.Scale": [2.5, 10 / 64],
        "Axis0.Units": b"1/nm",
        "Axis1.Scale": [-0.25, 1 / 32],
        "Axis1.Units": b"eV",
        "Axis1.Description": b"Energy",
    },
}


@pytest.mark.parametrize("name", AXIS_ATTRIBUTES)
@pytest.mark.parametrize("axes", [None, "k,energy"])
def test_axes_from_image_attributes(tmp_path, name, axes):
    with h5py.File(tmp_path / "cut.h5", "w") as file:
        file.create_dataset("Analyzer/Image", data=IMAGE.T).attrs.update(AXIS_ATTRIBUTES[name])
    assert_is_the_cut(read_cut(tmp_path / "cut.h5", axes=axes), energy=ENERGY, k=K)


@pytest.mark.parametrize("name", ["cuts.nc", "cuts.h5"])
def test_netcdf_groups_inherit_coordinates(tmp_path, name):
    array = xr.DataArray(IMAGE, {"eV": KINETIC, "alpha": ANGLE})
    tree = {"/": array.coords.to_dataset(), "a": (array + 1).to_dataset(name="cut")}
    tree["b/c"] = array.to_dataset(name="cut")
    xr.DataTree.from_dict(tree).to_netcdf(tmp_path / name, engine="h5netcdf")
    with pytest.raises(SelectionNeeded, match=r"(?s)1  a/cut.*2  b/c/cut"):
        read_cut(tmp_path / name)
    for select in ("2", "b", "/b/c/cut"):
        assert_is_the_cut(read_cut(tmp_path / name, select))
