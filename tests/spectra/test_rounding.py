import numpy as np
import pytest

from holofermi.spectra.data import as_spectrum, gridded
from holofermi.spectra.rounding import infer_rounding, restore_axis

SCATTERED = np.random.default_rng(0).uniform(-3, 3, 200)


def round_values(values, form):
    if form == "single":
        return values.astype(np.float32).astype(float)
    if form == "printed single":
        return np.array([float(str(x)) for x in values.astype(np.float32)])
    return np.array([float(format(x, form)) for x in values])


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_rounding_step_is_inferred(unit):
    np.testing.assert_allclose(infer_rounding(round_values(SCATTERED, ".3f") * unit), 1e-3 * unit)
    fifth_digit = 10 ** (np.floor(np.log10(abs(SCATTERED))) - 4)
    np.testing.assert_allclose(
        infer_rounding(round_values(SCATTERED, ".5g") * unit), fifth_digit * unit
    )


@pytest.mark.parametrize("form", [".2f", ".6f", ".3g", ".6g", ".10g", "single", "printed single"])
def test_true_value_is_within_rounding_step(form):
    values = round_values(SCATTERED, form)
    error, step = abs(values - SCATTERED), infer_rounding(values)
    assert (error <= step).all() and np.median(error / step) > 0.01


@pytest.mark.parametrize(
    "values",
    [
        SCATTERED,
        np.linspace(-1, 1, 40),
        np.linspace(0.1, 2, 20),
        round_values(np.linspace(0.1, 2, 20), ".4f"),
        np.delete(np.arange(-8, 9) / 8, [3, 4]),
        [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2.5],
        [0.41],
        [0.0],
    ],
    ids=range(8),
)
def test_exact_values_are_unchanged(values):
    values = np.array(values)
    assert not infer_rounding(values).any()
    np.testing.assert_array_equal(restore_axis(values).values, values)


@pytest.mark.parametrize("form", [".3f", ".4g", ".6g"])
@pytest.mark.parametrize(
    "axis",
    [np.linspace(-0.3, -0.01, 40), np.delete(np.linspace(-2, 2, 31), 7), np.geomspace(0.1, 5, 20)],
    ids=["even", "with a gap", "logarithmic"],
)
def test_axis_with_round_endpoints_is_restored_exactly(axis, form):
    points = np.tile(axis, 3)
    values, residual_width = restore_axis(round_values(points, form))
    np.testing.assert_allclose(values, points, rtol=1e-14, atol=1e-15)
    assert not residual_width.any()


def test_uniform_axis_is_restored_within_reported_width():
    rng, gains = np.random.default_rng(1), []
    for _ in range(40):
        axis = np.linspace(rng.uniform(-3, 0), rng.uniform(1, 3), 40)
        values, residual_width = restore_axis(round_values(axis, ".3f"))
        assert (abs(values - axis) <= residual_width).all()
        gains.append(1e-3 / abs(values - axis).max())
    assert np.median(gains) > 10


def test_scattered_values_are_not_restored():
    values = round_values(SCATTERED, ".3f")
    np.testing.assert_array_equal(restore_axis(values), (values, infer_rounding(values)))


def test_spectrum_reports_rounding_per_coordinate():
    array = gridded(
        round_values(np.linspace(0.1, 2, 8), ".4f"), np.linspace(0, 1, 4), np.ones((8, 4))
    )
    spectrum = as_spectrum(array)
    np.testing.assert_allclose(spectrum.frequency_rounding, np.full(32, 1e-4))
    assert not spectrum.k_rounding.any()
