"""A table of linewidths is judged by the same rules as the cut that it would come from."""

import numpy as np

import holofermi as hf


def test_a_constant_h_is_measured_if_nu_is_known_to_a_few_percent():
    widths = hf.read_spectrum(hf.example("UD32K-8K")).sel(energy=slice(-0.1, 0))
    noisy = widths * np.exp(np.random.default_rng(0).normal(0, 0.1, widths.shape))
    result = hf.fit(noisy, "ads2", temperature=8, k_fermi=0.455, progress=False)
    assert 0.1 < np.ptp(result.intervals["nu_kF"]) / result.nu_kF < 0.4
    assert result.measured_z["h"] == [[0, 1]]
