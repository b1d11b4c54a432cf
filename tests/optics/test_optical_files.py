"""Every layout and unit of a table gives the same σ, and an ambiguous table is rejected."""

import numpy as np
import pytest

import holofermi as hf
from holofermi.optics.reading import read_resistivity

ENERGY = np.array([0.01, 0.02, 0.05, 0.1])
SIGMA = np.array([[9e3, 7e3, 3e3, 1e3], [5e3, 4e3, 3e3, 2e3]]) + 1j * np.array([[4e3], [2e3]])
EPSILON = 1 + 1j * SIGMA / (134.518794 * ENERGY)


def write_table(path, header, columns, separator=","):
    rows = [separator.join(f"{value:.10g}" for value in row) for row in np.transpose(columns)]
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def assert_is_sigma(data):
    np.testing.assert_allclose(data, SIGMA, rtol=1e-7)
    np.testing.assert_allclose(data.energy, ENERGY, rtol=1e-7)
    assert data.temperature.values.tolist() == [40, 300]


@pytest.mark.parametrize(
    ("header", "energy_factor", "values"),
    [
        ("energy,temperature,sigma1,sigma2", 1, SIGMA),
        ("# Energy (meV),T (K),epsilon1,epsilon2", 1e3, EPSILON),
        ("wavenumber,temp,σ₁ (Ω⁻¹cm⁻¹),σ₂ (1/(Ohm cm))", 8065.543937, SIGMA),
        ("omega [cm^-1],T,Re(sigma) (S/m),Im(sigma) (S/m)", 8065.543937, 100 * SIGMA),
        ("energy_meV,temperature_K,eps_real,eps_imag", 1e3, EPSILON),
        ("E,T,sigma1,sigma2\nmeV,K,kS/cm,kS/cm", 1e3, SIGMA / 1e3),
    ],
)
def test_long_table(header, energy_factor, values, tmp_path):
    axes = np.tile(energy_factor * ENERGY, 2), np.repeat([40, 300], 4)
    columns = np.array([*axes, values.real.ravel(), values.imag.ravel()])[:, ::-1]
    assert_is_sigma(hf.read_optics(write_table(tmp_path / "a.csv", header, columns)))


@pytest.mark.parametrize(
    ("heading", "separator", "values"),
    [
        ("Eps{part} {kelvin}K", "\t", EPSILON),
        ("Eps{part} {kelvin} K", " ", EPSILON),
        ("sigma{part}_{kelvin}K", ",", SIGMA),
        ("sigma{part}_{kelvin}", ",", SIGMA),
        ("sigma{part} ({kelvin} K)", ";", SIGMA),
        ("T={kelvin}K sigma{part} (S/m)", ",", 100 * SIGMA),
        ("sigma{part} (S/m) {kelvin}.0K", ",", 100 * SIGMA),
    ],
)
def test_pair_of_columns_for_each_temperature(heading, separator, values, tmp_path):
    names = [heading.format(part=part, kelvin=kelvin) for kelvin in (40, 300) for part in (1, 2)]
    header = "# At T = 40 K and 300 K\n# " + separator.join(["Energy (eV)", *names]) + "\n#"
    columns = [ENERGY, *(part for row in values for part in (row.real, row.imag))]
    assert_is_sigma(hf.read_optics(write_table(tmp_path / "a.txt", header, columns, separator)))


def test_one_file_for_each_temperature(tmp_path):
    paths = [
        write_table(tmp_path / name, "energy,sigma1,sigma2", [ENERGY, row.real, row.imag])
        for name, row in zip(["x0.24_40K.csv", "x0.24_300K.csv"], SIGMA, strict=True)
    ]
    assert_is_sigma(hf.read_optics(paths))


def test_missing_imaginary_part_is_nan(tmp_path):
    path = write_table(tmp_path / "a.csv", "energy,epsilon2 40K", [ENERGY, EPSILON[0].imag])
    data = hf.read_optics(path)
    np.testing.assert_allclose(data.real, SIGMA[:1].real)
    assert np.isnan(data.imag).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("energy,temperature,sigma1\n800,40,1", "no unit"),
        ("energy (nm),temperature,sigma1\n800,40,1", "eV, meV, 1/cm"),
        ("energy,temperature,sigma1 (a.u.)\n0.1,40,1", "S/cm"),
        ("energy,temperature (°C),sigma1\n0.1,40,1", "must be in K"),
        ("energy,sigma1\n0.1,1", "gives no temperature"),
        ("energy,temperature,sigma1\n0.1,,1", "line 2"),
        ("energy,temperature,sigma1\n0.1,40,1\n0.2,inf,1", "line 3"),
        ("energy,temperature,sigma1\n0.1,40,1\n0.1,40,2", "two values"),
        ("energy,temperature,epsilon1,epsilon2\n0.1,40,-100,-30", "Flip its sign"),
        ("energy,sigma1,sigma2,sigma1,sigma2\n0.1,1,1,1,1", "same quantity"),
        ("energy,temperature,reflectivity\n0.1,40,0.9", "no column sigma1"),
    ],
)
def test_invalid_table_is_rejected(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(hf.InputError, match=message):
        hf.read_optics(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("header", "factor"),
    [
        ("# T (K)   rho_xx (microOhm cm)", 1),
        ("T ρ(mΩ·cm)", 1e-3),
        ("temp resistivity[Ohm m]", 1e-8),
    ],
)
def test_resistivity_units(header, factor, tmp_path):
    path = write_table(tmp_path / "a.txt", header, [[300, 100], [230 * factor, 76 * factor]], " ")
    np.testing.assert_allclose(read_resistivity(path), [[100, 300], [76, 230]])
