"""The symbol and the unit of each result key, for figures and pages."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple


class Symbol(NamedTuple):
    tex: str  # for Matplotlib's mathtext
    text: str  # for a page
    unit: str = ""  # for laboratory data; bulk quantities have no unit


_PER_ANGSTROM = "Å⁻¹"
_SYMBOLS = {
    "omega": Symbol(r"\omega", "ω"),
    "energy": Symbol("E - E_F", "E − E_F", "eV"),
    "k": Symbol("k", "k", _PER_ANGSTROM),
    "spectral": Symbol(r"\mathrm{Im}\,G", "Im G"),
    "linewidth": Symbol(r"\Sigma''", "Σ″", "eV"),
    "z": Symbol("z", "z"),
    "f": Symbol("f", "f"),
    "h": Symbol("h", "h", "Å⁻²"),
    "qA": Symbol("qA_t", "qA", "eV"),
    "T_H": Symbol("T_H", "T_H"),
    "h0": Symbol("h(0)", "h(0)", "Å⁻²"),
    "qA0": Symbol("qA_t(0)", "qA(0)", "eV"),
    "mu0": Symbol(r"\mu_0", "μ₀"),
    "Q": Symbol("Q", "Q"),
    "mass": Symbol("m", "mass m"),
    "charge": Symbol("q", "charge q"),
    "dipole": Symbol("p", "dipole coupling p"),
    "nu": Symbol(r"\nu(k_\mathrm{max})", "ν at the largest k"),
    "nu_kF": Symbol(r"\nu(k_F)", "ν(k_F)"),
    "nu_kF_learned": Symbol(r"\nu(k_F),\ \mathrm{learned}", "ν(k_F), learned"),
    "nu_effective": Symbol(r"\nu_\mathrm{window}", "window exponent"),
    "nu_per_k": Symbol(r"\nu/k", "throat ν/k"),
    "qe": Symbol("qe", "throat q e"),
    "L2": Symbol("L_2", "throat L₂"),
    "alpha": Symbol(r"\alpha", "α"),
    "beta": Symbol(r"\beta", "β"),
    "lambda": Symbol(r"\lambda", "λ"),
    "lambda_phonon": Symbol(r"\lambda_\mathrm{ph}", "λ of phonons"),
    "phonon_energy": Symbol(r"\hbar\Omega", "phonon energy", "eV"),
    "G0": Symbol("G_0", "G₀", "eV"),
    "offset": Symbol("G_0", "offset G₀", "eV"),
    "k_F": Symbol("k_F", "k_F", _PER_ANGSTROM),
    "k_fermi": Symbol("k_F", "k_F", _PER_ANGSTROM),
    "v_F": Symbol("v_F", "v_F", "eV Å"),
    "v_bare": Symbol(r"v_\mathrm{bare}", "bare velocity", "eV Å"),
    "temperature": Symbol("T", "T", "K"),
    "sample_temperature": Symbol(r"T_\mathrm{fit}", "true T", "K"),
    "fermi_level": Symbol("E_F", "E_F", "eV"),
    "edge": Symbol(r"E_\mathrm{edge}", "Fermi edge", "eV"),
    "fermi_kinetic_energy": Symbol(r"E_\mathrm{kin}(E_F)", "kinetic energy at E_F", "eV"),
    "energy_resolution": Symbol(r"\Delta E", "energy resolution", "eV"),
    "k_resolution": Symbol(r"\Delta k", "k resolution", _PER_ANGSTROM),
    "angle_resolution": Symbol(r"\Delta\theta", "angular resolution", "degrees"),
    "normal_emission": Symbol(r"\theta_0", "normal emission", "degrees"),
    "damping": Symbol(r"\eta", "damping η"),
    "k_dependence": Symbol(
        r"\mathrm{slope\ of\ }\alpha\ /\ \mathrm{Eq.\ 21}", "slope over Eq. 21's"
    ),
    "chi2": Symbol(r"\mathrm{reduced}\ \chi^2", "reduced χ²"),
}


def escape_mathtext(text: object) -> str:
    """Escape user-supplied text, so that Matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")


def get_unit(key: str, laboratory: bool) -> str:
    symbol = _SYMBOLS.get(key.replace("-", "_"))
    return symbol.unit if symbol and laboratory else ""


def format_symbol(key: str) -> str:
    """Return the mathtext symbol of `key`, without a unit; or the key itself if it has none."""
    symbol = _SYMBOLS.get(key.replace("-", "_"))
    return f"${symbol.tex}$" if symbol else escape_mathtext(key.replace("_", " "))


def format_axis_label(key: str, laboratory: bool = False) -> str:
    return format_symbol(key) + _format_unit_suffix(get_unit(key, laboratory))


def format_scaled_label(key: str, attributes: Mapping[Hashable, object]) -> str:
    """ω or k, over μ or T if the attribute `omega_unit` or `k_unit` names one of them."""
    unit = {"mu": r"/\mu", "T": "/T"}.get(str(attributes.get(f"{key}_unit")), "")
    return f"${_SYMBOLS[key].tex}{unit}$"


def format_page_label(key: str, laboratory: bool = False) -> str:
    symbol = _SYMBOLS.get(key.replace("-", "_"))
    return (symbol.text if symbol else key) + _format_unit_suffix(get_unit(key, laboratory))


def _format_unit_suffix(unit: str) -> str:
    return f" ({unit})" if unit else ""
