import numpy as np
import pytest
import xarray as xr
from small_cut import (
    ANGLE,
    ENERGY,
    IMAGE,
    KINETIC,
    K,
    assert_is_the_cut,
    igor_packed,
    igor_wave,
    scienta,
)

from holofermi.arpes.io.reading import as_cut, as_cuts, read_cut, read_cuts
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.errors import InputError


@pytest.mark.parametrize(
    "name, content",
    [
        ("two.txt", scienta(IMAGE + 1, IMAGE)),
        (
            "two.pxt",
            igor_packed("<", igor_wave("<", b"scan1", IMAGE + 1), igor_wave("<", b"scan2")),
        ),
    ],
    ids=["ses", "pxt"],
)
def test_multiple_cuts_are_listed_and_selected(saved, name, content):
    path = saved(name, content)
    with pytest.raises(SelectionNeeded, match=r"(?s)1  scan1.*2  scan2"):
        read_cut(path)
    with pytest.raises(InputError, match="has no cut '3'"):
        read_cut(path, select="3")
    assert_is_the_cut(read_cut(path, select="2"))
    assert_is_the_cut(read_cut(path, select="Scan2"))


def test_stack_is_sliced_at_nearest_value(tmp_path):
    coords = {"temperature": [10.0, 20.0], "eV": KINETIC, "alpha": ANGLE}
    stack = xr.DataArray([IMAGE + 1, IMAGE], coords, attrs={"temperature": 300})
    stack.to_netcdf(tmp_path / "stack.nc")
    with pytest.raises(SelectionNeeded, match="temperature=VALUE"):
        read_cut(tmp_path / "stack.nc")
    with pytest.raises(InputError, match="outside the data"):
        read_cut(tmp_path / "stack.nc", select="temperature=100")
    cut = read_cut(tmp_path / "stack.nc", select="temperature=19")
    assert_is_the_cut(cut.drop_vars("temperature"))
    assert cut.temperature == 20 and "temperature" not in cut.attrs


STACK = np.array([IMAGE + 1, IMAGE, IMAGE + 2])


def assert_series_matches_stack(cuts):
    assert [cut.temperature.item() for cut in cuts] == pytest.approx([100, 8, 50])
    assert len({cut.source for cut in cuts}) == 3
    for cut, reconverted, image in zip(cuts, as_cuts(cuts), STACK, strict=True):
        np.testing.assert_array_equal(cut, image)
        xr.testing.assert_identical(reconverted, cut)


def test_series_is_split_by_temperature(saved, tmp_path):
    temperatures = [100.0, 8.0, 50.0]
    axes = {"eV": KINETIC, "alpha": ANGLE}
    stack = xr.DataArray(STACK, {"temperature": temperatures, **axes}, attrs={"temperature": 300})
    assert_series_matches_stack(as_cuts(stack))
    assert_series_matches_stack(as_cuts(stack.rename(temperature="sample_temp").transpose()))
    numbered = xr.DataArray(STACK, {"scan": [1, 2, 3], **axes})
    assert_series_matches_stack(
        as_cuts(numbered.assign_coords(T=("scan", [1e5, 8e3, 5e4], {"units": "mK"})))
    )
    stack.to_netcdf(tmp_path / "stack.nc")
    assert_series_matches_stack(read_cuts(tmp_path / "stack.nc"))
    assert len(read_cuts(tmp_path / "stack.nc", "temperature=8")) == 1
    assert_series_matches_stack(
        read_cuts(saved("stack.csv", stack.to_dataframe("counts").to_csv()))
    )


def test_temperature_attribute_is_not_a_coordinate():
    array = xr.DataArray(IMAGE, {"eV": KINETIC, "alpha": ANGLE}, attrs={"temperature": 300})
    assert "temperature" not in as_cuts(array)[0].coords


MAPS = {
    "erlab": ({"beta": [0, 2, 4], "eV": KINETIC, "alpha": ANGLE}, {"tilt": 2}),
    "I05": ({"sapolar": [0, 2, 4], "energies": KINETIC, "angles": ANGLE}, {"tilt": 2}),
    "Scienta": (
        {"Thetay [deg]": [0, 2, 4], "Kinetic Energy [eV]": KINETIC, "Thetax [deg]": ANGLE},
        {"tilt": 2},
    ),
    "Igor": ({"Polar": [0, 2, 4], "Energy": KINETIC, "Scienta": ANGLE}, {"tilt": 2}),
    "NXmpes": ({"angular1": [0, 2, 4], "energy": KINETIC, "angular0": ANGLE}, {"tilt": 2}),
    "peaks": ({"deflector_perp": [0, 2, 4], "eV": KINETIC, "theta_par": ANGLE}, {"tilt": 2}),
    "PyARPES": (
        {"theta": np.radians([0, 2, 4]), "eV": ENERGY, "phi": np.radians(ANGLE)},
        {"tilt": 2},
    ),
    "momenta": ({"ky": [0, 0.1, 0.2], "eV": ENERGY, "kx": K}, {"k_perpendicular": 0.1}),
    "kz": ({"k_perp (1/Å)": [2, 3, 4], "eV": ENERGY, "k_parallel": K}, {}),
    "azimuth": ({"saazimuth [deg]": [0, 2, 4], "energies": KINETIC, "angles": ANGLE}, {}),
    "photon energy": ({"hv": [20, 21, 22], "eV": ENERGY, "alpha": ANGLE}, {}),
}


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_map_slice_keeps_scanned_coordinate(name, order):
    coords, expected = MAPS[name]
    array = xr.DataArray(STACK, coords)
    scanned = array.dims[0].split()[0]
    choice = f"{scanned}={array[array.dims[0]][1].item()}"
    array = array.transpose(*(array.dims[i] for i in order))
    with pytest.raises(SelectionNeeded, match=f'select="{scanned}=VALUE"'):
        as_cut(array)
    cut = as_cut(as_cut(array, choice))
    np.testing.assert_array_equal(cut, IMAGE)
    assert {k: c.item() for k, c in cut.coords.items() if not c.ndim} == pytest.approx(expected)


def test_hint_names_scanned_angle_longer_than_slit():
    coords = {"sapolar": np.arange(20.0), "angles": ANGLE, "energies": KINETIC}
    with pytest.raises(SelectionNeeded, match="sapolar=VALUE"):
        as_cut(xr.DataArray(np.ones((20, 9, 12)), coords))


def test_presliced_map_keeps_tilt():
    cut = xr.DataArray(STACK, MAPS["erlab"][0]).sel(beta=2)
    assert as_cut(cut).tilt == 2
    # A loader's motor angles have no known zero, until the user sets the offsets.
    motor_cut = cut.assign_coords(xi=0.0, delta=0.0)
    assert np.isnan(as_cut(as_cut(motor_cut)).tilt)
    assert as_cut(as_cut(motor_cut.assign_attrs(beta_offset=0.5))).tilt == 1.5
