import numpy as np
import pytest

import holofermi as hf

Z = np.linspace(0, 1, 101)


def tabulate_background(bulk, z=Z, digits=17):
    columns = (z, bulk.f(z), bulk.h(z), bulk.A(z))
    return hf.TabulatedBackground(*([float(f"{x:.{digits}g}") for x in c] for c in columns))


def compute_spectrum(bulk):
    return hf.spectral(bulk, hf.Fermion(0.25), np.linspace(-1, 1, 6)[:, None], [0.0, 1.0, 2.0])


@pytest.mark.parametrize("digits", [17, 6])
@pytest.mark.parametrize(
    "bulk", [hf.GubserRocha(3.0), hf.EinsteinMaxwell(T=1e-4), hf.EinsteinMaxwell(T=0)]
)
def test_error_and_uncertainty_match_table_precision(bulk, digits):
    tabulated = tabulate_background(bulk, digits=digits)
    error = abs(compute_spectrum(tabulated) / compute_spectrum(bulk) - 1).max()
    assert error < max(1e-8, 10.0 ** (1 - digits))
    assert (
        error / 10 - 1e-9
        < tabulated.uncertainty(compute_spectrum)
        < max(1e-8, 10.0 ** (2 - digits))
    )
    assert tabulated.temperature == pytest.approx(bulk.temperature, rel=1e-2, abs=0)


def test_unsorted_table_without_endpoints_is_accepted():
    z = np.random.default_rng(0).permutation(np.linspace(1e-4, 0.999999, 60))
    k_F = hf.fermi_momentum(tabulate_background(hf.EinsteinMaxwell(T=0), z), hf.Fermion())
    assert k_F == pytest.approx(0.918528499, abs=1e-9)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((Z[:5], 1 - Z[:5]), "at least"),
        ((2 * Z, 1 - Z), "z runs"),
        ((Z, 2 - 2 * Z), "f runs"),
        ((Z, 1 - 0.9 * Z), "f runs"),
        ((Z, 1 - Z, -1.0), "positive"),
        ((Z, 1 - Z[1:]), "one length"),
        ((Z.round(1), 1 - Z), "two rows"),
    ],
)
def test_invalid_table_raises(columns, message):
    with pytest.raises(hf.InputError, match=message):
        hf.TabulatedBackground(*columns)


@pytest.mark.parametrize(("T", "decimals"), [(1e-6, 6), (3e-8, 6), (1e-6, 8), (2e-4, 5)])
def test_uncertainty_includes_unresolved_temperature(T, decimals):
    def compute(bulk):
        return hf.spectral(bulk, hf.Fermion(), T / 10, 1.2)

    bulk = hf.EinsteinMaxwell(T=T)
    table = hf.TabulatedBackground(Z, bulk.f(Z).round(decimals), A=bulk.A(Z).round(decimals))
    assert abs(compute(table) / compute(bulk) - 1) < table.uncertainty(compute)


def test_significant_digits_resolve_low_temperature():
    table = tabulate_background(hf.EinsteinMaxwell(T=1e-6), digits=6)
    assert table.temperature == pytest.approx(1e-6, rel=0.05)


def test_uncertainty_includes_smoothed_feature():
    z = np.linspace(0, 1, 4001)
    table = hf.TabulatedBackground(z, 1 - z**3, A=(1 - z) * (1 + 0.1 * (z == z[2001])))
    assert table.uncertainty(lambda bulk: bulk.temperature) > 0.1 / len(z)


def test_extremal_table_determines_its_fermi_surfaces():
    table = hf.TabulatedBackground(Z, (1 - 4 * Z**3 + 3 * Z**4).round(6), A=3**0.5 * (1 - Z))
    uncertainty = table.uncertainty(
        lambda bulk: [surface.k_F for surface in hf.fermi_surfaces(bulk, hf.Fermion())]
    )
    assert 1e-5 < uncertainty < 1e-2
