"""Fill values, filters, links, locks and aborted scans in HDF5 and NetCDF files."""

import subprocess
import sys

import h5netcdf
import h5py
import hdf5plugin
import numpy as np
import pytest
import xarray as xr
from small_cut import ENERGY, IMAGE, K

from holofermi.arpes.io.reading import as_cut, as_cuts, read_cut, read_cuts, read_series
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.errors import InputError

ARRAY = xr.DataArray(IMAGE, {"energy": ENERGY, "k": K}, name="data")
MASKED_IMAGE = np.where(np.arange(9) // 3 == 1, np.nan, IMAGE)  # columns 3 to 5 are missing


def create_nxdata(file, axes=("energy", "k")):
    group = file.create_group("entry/data")
    group.attrs.update(NX_class="NXdata", signal="data", axes=axes)
    group["energy"], group["k"] = ENERGY, K
    return group


def write_netcdf(path, values, **attributes):
    with h5netcdf.File(path, "w") as file:
        file.dimensions = dict(ARRAY.sizes)
        for dim in ARRAY.dims:
            file.create_variable(dim, (dim,), data=ARRAY[dim].values)
        fill_value = attributes.pop("_FillValue", None)
        variable = file.create_variable("data", ARRAY.dims, data=values, fillvalue=fill_value)
        variable.attrs.update(attributes)


def write_nexus(path, values, **attributes):
    with h5py.File(path, "w") as file:
        create_nxdata(file).create_dataset("data", data=values).attrs.update(attributes)


@pytest.mark.parametrize("name, write_file", [("a.nc", write_netcdf), ("a.h5", write_nexus)])
@pytest.mark.parametrize(
    "declaration",
    [
        {"_FillValue": -9999},
        {"missing_value": -9999},
        {"valid_min": -50},
        {"valid_range": [-50, 999]},
    ],
)
def test_declared_fill_and_packing_are_applied(tmp_path, name, write_file, declaration):
    packed = np.nan_to_num(2 * (MASKED_IMAGE - 10), nan=-9999).astype("i2")
    write_file(tmp_path / name, packed, scale_factor=0.5, add_offset=10.0, **declaration)
    np.testing.assert_array_equal(as_cut(read_cut(tmp_path / name)), MASKED_IMAGE)


def test_undecoded_array_is_decoded_once():
    packed = ARRAY.copy(data=np.nan_to_num(2 * MASKED_IMAGE, nan=-1).astype("i2"))
    cut = as_cut(packed.assign_attrs(_FillValue=-1, scale_factor=0.5))
    np.testing.assert_array_equal(as_cut(cut), MASKED_IMAGE)


@pytest.mark.parametrize(
    "dtype, fill_value",
    [("f4", 9.96921e36), ("f8", 9.969209968386869e36), ("i2", -32767), ("i4", -2147483647)],
)
def test_default_netcdf_fill_is_nan(tmp_path, dtype, fill_value):
    write_netcdf(tmp_path / "a.nc", np.nan_to_num(MASKED_IMAGE, nan=fill_value).astype(dtype))
    np.testing.assert_array_equal(read_cut(tmp_path / "a.nc"), MASKED_IMAGE)


@pytest.mark.parametrize("options", [{"chunks": (5, 3)}, {"fillvalue": 4095}])
def test_unwritten_hdf5_pixels_are_nan(tmp_path, options):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        data = create_nxdata(file).create_dataset("data", IMAGE.shape, "u2", **options)
        data[:, :3], data[:, 6:] = IMAGE[:, :3], IMAGE[:, 6:]
    np.testing.assert_array_equal(read_cut(tmp_path / "a.nxs"), MASKED_IMAGE)


def test_unwritten_netcdf_chunks_are_nan(tmp_path):
    ARRAY.coords.to_dataset().to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with h5netcdf.File(tmp_path / "a.nc", "a") as file:
        data = file.create_variable("data", ARRAY.dims, "u2", chunks=(5, 3))
        data[:, :3], data[:, 6:] = IMAGE[:, :3], IMAGE[:, 6:]
    np.testing.assert_array_equal(read_cut(tmp_path / "a.nc"), MASKED_IMAGE)


def test_virtual_dataset_needs_only_the_selected_sources(tmp_path):
    with h5py.File(tmp_path / "even.h5", "w") as file:
        file["frames"] = [IMAGE + 1, IMAGE]
    layout = h5py.VirtualLayout((4, *IMAGE.shape), float)
    for columns in (np.s_[:3], np.s_[6:]):  # two detector modules, with a gap between them
        for start, name in enumerate(("even.h5", "odd.h5")):
            source = h5py.VirtualSource(name, "frames", (2, *IMAGE.shape))
            layout[start::2, :, columns] = source[:, :, columns]
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        group = create_nxdata(file, ["hv", "energy", "k"])
        group["hv"] = [20, 21, 22, 23]
        group.create_virtual_dataset("data", layout)
    np.testing.assert_array_equal(read_cut(tmp_path / "a.nxs", "hv=22"), MASKED_IMAGE)
    with pytest.raises(InputError, match=r"odd\.h5, which is missing"):
        read_cut(tmp_path / "a.nxs", "hv=21")
    h5py.File(tmp_path / "odd.h5", "w").close()
    with pytest.raises(InputError, match=r"frames, which is missing from .*odd\.h5"):
        read_cut(tmp_path / "a.nxs", "hv=21")


def test_registered_filters_are_read_in_a_new_process(tmp_path):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        create_nxdata(file).create_dataset("data", data=IMAGE, **hdf5plugin.Bitshuffle())
    encoding = {"data": dict(hdf5plugin.Zstd())}
    ARRAY.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding=encoding)
    script = (
        "import holofermi as hf; print(*(hf.read_cut(p).values.sum() for p in ('a.nc', 'a.nxs')))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == [str(IMAGE.sum())] * 2


def test_unavailable_filter_is_named(tmp_path):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        options = {"chunks": IMAGE.shape, "compression": 400, "allow_unknown_filter": True}
        data = create_nxdata(file).create_dataset("data", IMAGE.shape, float, **options)
        data.id.write_direct_chunk((0, 0), b"compressed")
    with pytest.raises(InputError, match="HDF5 filter 400, which is not installed"):
        read_cut(tmp_path / "a.nxs")


@pytest.mark.parametrize("link_path", ["entry", "entry/data", "entry/data/data", "entry/data/k"])
def test_external_link_is_followed_or_named(tmp_path, link_path):
    for name in ("a.nxs", "target.nxs"):
        write_nexus(tmp_path / name, IMAGE)
    with h5py.File(tmp_path / "a.nxs", "a") as file:
        del file[link_path]
        file[link_path] = h5py.ExternalLink("target.nxs", link_path)
        file["cycle"] = h5py.ExternalLink("a.nxs", "/")
    xr.testing.assert_equal(read_cut(tmp_path / "a.nxs", "entry/data/data"), ARRAY)
    (tmp_path / "target.nxs").unlink()
    with pytest.raises(InputError, match=rf"{link_path} refers to target\.nxs, which is missing"):
        read_cut(tmp_path / "a.nxs")


def test_unrelated_broken_link_is_a_note(tmp_path):
    write_nexus(tmp_path / "a.nxs", IMAGE)
    with h5py.File(tmp_path / "a.nxs", "a") as file:
        file["entry/log"] = h5py.SoftLink("/absent")
    assert "entry/log refers to /absent" in read_cut(tmp_path / "a.nxs").notes


@pytest.mark.parametrize(
    "name, is_swmr", [("a.nxs", False), ("a.nxs", True), ("a.nc", False), ("link.nxs", False)]
)
def test_file_open_in_another_process_is_named(tmp_path, name, is_swmr):
    with h5py.File(tmp_path / "a.nxs", "w", libver="latest") as file:
        create_nxdata(file)["data"] = IMAGE
    with h5py.File(tmp_path / "link.nxs", "w") as file:
        file["entry"] = h5py.ExternalLink("a.nxs", "entry")
    write_netcdf(tmp_path / "a.nc", IMAGE)
    script = (
        f"import h5py; file = h5py.File({name.replace('link', 'a')!r}, 'a', libver='latest')\n"
        f"if {is_swmr}: file.swmr_mode = True\n"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="in use by another program"):
            read_cut(tmp_path / name)
        writer.communicate(b"\n")
    xr.testing.assert_equal(read_cut(tmp_path / name), ARRAY)


@pytest.mark.parametrize("fill_value, last_temperature", [(np.nan, np.nan), (0, 60), (0, 0)])
def test_empty_cut_of_an_aborted_scan_is_named(tmp_path, fill_value, last_temperature):
    temperatures = xr.Variable("temperature", [8, last_temperature])
    xr.concat([ARRAY, xr.full_like(ARRAY, fill_value)], temperatures).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(read_cut(tmp_path / "a.nc", "temperature=8"), IMAGE)
    (cut,) = read_cuts(tmp_path / "a.nc")
    assert cut.temperature == 8 and f"(temperature {last_temperature}): every pixel" in cut.notes
    with pytest.raises(InputError, match=r"every pixel.*is 0 or blank"):
        as_cuts([ARRAY, xr.full_like(ARRAY, fill_value)])


def test_cut_count_is_checked_before_pixels_are_read(tmp_path):
    def write_stack(name, cut_count):
        with h5py.File(tmp_path / name, "w") as file:
            file["temperature"] = 10.0 + np.arange(cut_count)
            file["energy"], file["k"] = np.linspace(-0.3, 0, 3000), np.linspace(0, 1, 2000)
            file.create_dataset("data", (cut_count, 3000, 2000), "u2", chunks=True)
        return tmp_path / name

    with pytest.raises(InputError, match=r"65 cuts.*at most 64"):
        read_cuts(write_stack("a.h5", 65))
    with pytest.raises(InputError, match=r"80 cuts.*at most 64"):
        read_series([write_stack("b.h5", 40)] * 2, None, None, None)
    with pytest.raises(SelectionNeeded):
        read_cut(tmp_path / "a.h5")
    stack = xr.DataArray(np.broadcast_to(1.0, (65, 3000, 2000)), dims=("temperature", "eV", "k"))
    with pytest.raises(InputError, match="at most 64"):
        as_cuts(stack.assign_coords(temperature=np.arange(65.0)))
