import json
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from small_cut import ANGLE, ENERGY, IMAGE, KINETIC, K

from holofermi.arpes.calibration.momentum import compute_slit_momenta, resolve_gamma_offset
from holofermi.arpes.io.reading import as_cut, as_cuts, read_cut
from holofermi.errors import InputError


def convert_twice(array, select=None):
    """Return the cut, after checking that a second conversion applies nothing again."""
    cut = as_cut(array, select)
    xr.testing.assert_identical(as_cut(cut), cut)
    return cut


def build_array(slit_name, slit=ANGLE, attrs=None, **scalars):
    return xr.DataArray(IMAGE, {"eV": ENERGY, slit_name: slit}, attrs=attrs).assign_coords(scalars)


def compute_normal_cosine(configuration, alpha, beta, xi, chi):
    """Return the cosine of the emission angle from the normal (Ishida and Shin, 2018)."""
    alpha, beta, xi, chi = map(np.radians, (alpha, beta, xi, chi))
    if configuration == 1:
        return np.cos(xi) * np.cos(beta) * np.cos(alpha) + np.sin(xi) * np.sin(alpha)
    if configuration == 2:
        return np.cos(beta) * np.cos(alpha - xi)
    if configuration == 3:
        alpha, beta = -beta, alpha
    radius = np.hypot(alpha, beta)
    transverse = (beta * np.sin(xi) + alpha * np.cos(xi) * np.sin(chi)) * np.sinc(radius / np.pi)
    return transverse + np.cos(xi) * np.cos(chi) * np.cos(radius)


@pytest.mark.parametrize("configuration", [1, 2, 3, 4])
@pytest.mark.parametrize("beta, xi, chi", [(0, 4, 5), (3, 6, 5), (-3, 6, -5)])
def test_erlab_momenta_match_the_exact_conversion(configuration, beta, xi, chi):
    beta_offset = 1.5 if configuration < 3 else 0
    attrs = {"configuration": configuration, "xi_offset": 1, "alpha_scale": 1.04, "beta_scale": 1.1}
    attrs |= {"beta_offset": beta_offset} if configuration < 3 else {"chi_offset": -2}
    alpha = 16 + ANGLE
    cut = convert_twice(build_array("alpha", alpha, attrs, beta=beta, xi=xi, chi=chi, delta=30))
    angles = (1.1 * beta - beta_offset, xi - 1, chi + 2)
    grid = np.linspace(-20, 20, 4001)
    normal_emission = grid[compute_normal_cosine(configuration, 1.04 * grid, *angles).argmax()]
    expected = np.sqrt(1 - compute_normal_cosine(configuration, 1.04 * alpha, *angles) ** 2)
    k = compute_slit_momenta(cut, normal_emission, 1.0, float(cut.tilt))
    np.testing.assert_allclose(k, 0.512317 * expected, rtol=3e-3)


def build_peaks_metadata(azimuth, polar, tilt, deflector=0, reference=1):
    def build_quantity(value):
        return value if value is None else {"value": value, "units": "degree"}

    analyser = {
        "angles": {"azi": build_quantity(azimuth), "polar": None, "tilt": None},
        "deflector": {"perp": {"value": build_quantity(deflector)}},
    }
    manipulator = {
        name: {"value": build_quantity(value), "reference_value": build_quantity(reference)}
        for name, value in {"polar": polar, "tilt": tilt}.items()
    }
    return {"_analyser": json.dumps(analyser), "_manipulator": json.dumps(manipulator)}


def build_pyarpes_array(attrs=None, **angles):
    radians = {name: np.radians(value) for name, value in angles.items()}
    return build_array("phi", np.radians(ANGLE), attrs, **radians)


ONE_DEGREE = np.radians(1)
TILT_CASES = {
    "erlab, no offset": (build_array("alpha", attrs={"configuration": 3}, chi=5, xi=0), np.nan),
    "erlab, along the slit": (build_array("alpha", attrs={"configuration": 4}, chi=5, xi=0), 0),
    "erlab, no configuration": (build_array("alpha", beta=0, chi=5, xi=0), np.nan),
    "erlab, another angle": (build_array("alpha", beta=0, xi=0, beta_deflector=3), np.nan),
    "erlab, assigned": (build_array("alpha", beta=7, xi=0, tilt=2), 2),
    "PyARPES, horizontal": (
        build_pyarpes_array({"beta_offset": ONE_DEGREE}, alpha=0, beta=3, theta=9, psi=2),
        4,
    ),
    "PyARPES, vertical": (
        build_pyarpes_array({"theta_offset": ONE_DEGREE}, alpha=90, beta=3, theta=9, psi=2),
        10,
    ),
    "PyARPES, symmetry point": (
        build_pyarpes_array({"symmetry_points": {"G": {"beta": ONE_DEGREE}}}, alpha=0, beta=3),
        2,
    ),
    "PyARPES, along the slit": (build_pyarpes_array(alpha=0, beta=0, theta=9, chi=45), 0),
    "PyARPES, no offset": (build_pyarpes_array(alpha=90, beta=0, theta=9), np.nan),
    "PyARPES, attributes": (build_pyarpes_array({"alpha": 0, "psi": 0.1}), np.nan),
    "PyARPES, oblique slit": (build_pyarpes_array({"beta_offset": 0}, alpha=45, beta=3), np.nan),
    "peaks, polar": (build_array("theta_par", attrs=build_peaks_metadata(0, 5, 9)), 4),
    "peaks, tilt": (build_array("theta_par", attrs=build_peaks_metadata(90, 5, 9)), 8),
    "peaks, slice": (build_array("theta_par", attrs=build_peaks_metadata(0, None, 9), polar=3), 2),
    "peaks, deflector": (build_array("theta_par", attrs=build_peaks_metadata(0, 1, 9, 3)), 3),
    "peaks, two terms": (build_array("theta_par", attrs=build_peaks_metadata(0, 5, 9, 3)), np.nan),
    "peaks, objects": (
        build_array("theta_par", attrs={"_analyser": SimpleNamespace(angles={"azi": 0})}, polar=3),
        np.nan,
    ),
    "two motors": (build_array("theta_par", polar=4, tilt=0), np.nan),
    "unknown name": (build_array("angle", rotation=((), 4, {"units": "deg"})), np.nan),
    "radians": (build_array("angle", polar=((), 4 * ONE_DEGREE, {"units": "rad"})), 4),
    "offset": (build_array("angle", attrs={"tilt_offset": 1}, tilt=4), 3),
    "varying": (build_array("angle", polar=("angle", ANGLE)), np.nan),
    "dimension of size 1": (build_array("angular0").expand_dims(angular1=[4.0]), 4),
} | {
    name: (build_array("angular0", **{name: 4}), 4)
    for name in ("angular1", "polar", "theta_y", "ThetaY", "sapolar", "deflector_perp", "psi")
}


@pytest.mark.parametrize("name", TILT_CASES)
def test_tilt_is_applied_or_requested(name):
    array, expected = TILT_CASES[name]
    cut = convert_twice(array)
    assert resolve_gamma_offset(cut, 1.5, []) == 1.5
    if np.isnan(expected):
        with pytest.raises(InputError, match="Give `tilt`"):
            resolve_gamma_offset(cut, None, [])
    else:
        assert resolve_gamma_offset(cut, None, []) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["azi", "polarization_angle", "deflector_parallel", "angle_step"])
def test_unrelated_angle_is_no_tilt(name):
    assert "tilt" not in as_cut(build_array("angle", **{name: ((), 30, {"units": "deg"})})).coords


@pytest.mark.filterwarnings("ignore:You are writing invalid netcdf")
@pytest.mark.parametrize("name, options", [("a.nc", {}), ("a.h5", {"invalid_netcdf": True})])
def test_tilt_is_read_from_saved_array(tmp_path, name, options):
    array = build_array("alpha", attrs={"configuration": 3, "chi_offset": 1}, chi=5, xi=0)
    array.to_netcdf(tmp_path / name, engine="h5netcdf", **options)
    assert read_cut(tmp_path / name).tilt == pytest.approx(4)


def test_tilt_is_read_for_each_cut_of_a_series():
    stack = build_array("alpha").expand_dims(temperature=[10, 20])
    cuts = as_cuts(stack.assign_coords(beta=("temperature", [2, 3])))
    assert [cut.tilt.item() for cut in cuts] == [2, 3]


MOMENTUM_CASES = {
    "k_z": (build_array("k_parallel", K, k_perpendicular=2.5), 0),
    "k_z beside ky": (build_array("kx", K, ky=0.1, k_perpendicular=2.5), 0.1),
    "kz": (build_array("kx", K, kz=2.5), 0),
    "ambiguous": (build_array("kx", K, k_perpendicular=2.5), np.nan),
    "nanometres": (build_array("ky", K, kx=((), 1, {"units": "1/nm"})), 0.1),
    "peaks": (build_array("kx", K, {"ky": np.linspace(0.099, 0.101, 30)}), 0.1),
    "tilted kp": (build_array("kp", K, alpha=0, beta=0, psi=0.1), np.nan),
}


@pytest.mark.parametrize("name", MOMENTUM_CASES)
def test_momentum_across_the_slit_is_applied_or_requested(name):
    array, expected = MOMENTUM_CASES[name]
    cut = convert_twice(array)
    if np.isnan(expected):
        with pytest.raises(InputError, match=r"`k_perpendicular`.*`ky`"):
            resolve_gamma_offset(cut, None, [])
        assert resolve_gamma_offset(cut, 0, []) == 0
        assert as_cut(cut.assign_coords(ky=0.2)).k_perpendicular == 0.2
    else:
        assert resolve_gamma_offset(cut, None, []) == pytest.approx(expected)


@pytest.mark.parametrize("slope", [0, 0.6, -1])
@pytest.mark.parametrize("depends_on_energy", [False, True])
@pytest.mark.parametrize("dims", [("kx", "eV"), ("eV", "kx")])
def test_converted_cut_keeps_distance_from_gamma(slope, depends_on_energy, dims):
    grid = xr.Dataset(coords={"kx": np.linspace(0.5, 0.2, 151), "eV": ENERGY - 0.1})
    ky = 0.15 + slope * grid.kx - 0.05 * grid.kx**2
    ky = ky * np.sqrt(1 + grid.eV / 4) if depends_on_energy else ky
    # The intensity is the distance from Γ, so each pixel shows where it came from.
    array = np.hypot(grid.kx, ky).broadcast_like(grid).transpose(*dims)
    cut = convert_twice(array.assign_coords(ky=ky.variable))
    error = cut - np.hypot(cut.k, cut.k_perpendicular)
    assert abs(error).max() < 1e-12 and cut.isnull().mean() < 0.03


@pytest.mark.parametrize(
    "axis, message",
    [
        ({"angle": ("angle", np.radians(ANGLE), {"units": "deg"})}, "not a plausible slit"),
        ({"angle": ("angle", ANGLE, {"units": "rad"})}, "not a plausible slit"),
        ({"eV": ("eV", KINETIC, {"units": "meV"})}, "Is its unit wrong"),
    ],
)
def test_stale_unit_is_rejected(axis, message):
    with pytest.raises(InputError, match=message):
        as_cut(build_array("angle").assign_coords(axis))
