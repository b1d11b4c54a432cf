"""The singular, marginal and stable Fermi liquids of the extremal black hole.

Run `python examples/three_regimes.py`; it writes `three_regimes.png`.
"""

import matplotlib.pyplot as plt
import numpy as np

import holofermi as hf

bulk = hf.EinsteinMaxwell(T=0)
regimes = {1.0: "singular", 1.56: "marginal", 2.0: "stable"}
figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")

for (charge, name), (top, bottom) in zip(regimes.items(), axes.T, strict=True):
    fermion = hf.Fermion(mass=0.0, charge=charge)
    surfaces = hf.fermi_surfaces(bulk, fermion)
    k_F, nu = surfaces[0].k_F, surfaces[0].nu
    print(f"q = {charge:g}", surfaces, sep="\n")

    omega, k = np.linspace(-0.3, 0.3, 300), k_F + np.linspace(-0.7, 0.7, 300)
    values = hf.spectral(bulk, fermion, omega[:, None], k, tolerance=1e-4)
    hf.plot_spectrum(hf.gridded(omega, k, values), top)
    hf.mark_fermi_surfaces(surfaces[:1], top, colour="c")
    top.set_title(f"q = {charge:g}, {name}: {top.get_title()}")

    # At k_F, 1/G is the sum of a term in ω and the self-energy, which goes as ω^2ν.
    omega = np.geomspace(1e-6, 1e-1, 60)
    inverse = 1 / hf.green(bulk, fermion, omega, k_F, tolerance=1e-4)
    bottom.loglog(omega, abs(inverse.real), label="|Re 1/G|")
    bottom.loglog(omega, abs(inverse.imag), label="|Im 1/G|")
    power = abs(inverse.imag[0]) * (omega / omega[0]) ** (2 * nu)
    bottom.loglog(omega, power, "k:", label=r"$\omega^{2\nu}$")
    bottom.set_xlabel(r"$\omega$ at $k_F$")
    bottom.legend(frameon=False)

figure.savefig("three_regimes.png", dpi=150)
