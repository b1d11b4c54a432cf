"""Every result that a released version saved opens whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import holofermi as hf

RELEASED = Path(__file__).parents[3] / "shared" / "released"


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_released_result_opens_whole(path, tmp_path):
    result, stored = hf.load(path), xr.load_dataset(path)
    assert result.summary == json.loads(stored.attrs["summary"])
    assert result.settings == json.loads(stored.attrs.get("settings", "{}"))
    xr.testing.assert_equal(result.to_xarray(), stored)

    expected_spectra = json.loads(path.with_name("spectral.json").read_text())
    if isinstance(result, hf.CutResult):
        assert len(result.tables()["self_energy"])
    else:
        spectral = hf.spectral(result.background, result.fermion, 0.7, 0.4)
        assert spectral == pytest.approx(expected_spectra[path.name], rel=1e-7)
    if "geometry_series" in stored:
        # `spectral.json` has no value for a cut, so its background is compared with its own arrays.
        fields = result.background.f(result["z"]), result.background.h(result["z"])
        assert_allclose(fields, [result["f"], result["h"]], rtol=1e-6, atol=1e-12)
    if "series_draws" in stored:
        value, low, high = result.predict(lambda bulk, _: bulk.f(0.5), draws=5)
        assert np.isfinite([low, high]).all() and low <= value <= high

    headline = result.verdict if isinstance(result, hf.CutResult) else result.status
    assert headline.replace("-", " ") in repr(result).replace("-", " ").lower()
    figure_names = list(result.figures())
    result.page().write(tmp_path)
    assert figure_names
    assert all((tmp_path / f"{name}.png").stat().st_size for name in figure_names)
    assert (tmp_path / "report.html").read_text().count("<img") >= len(figure_names)
