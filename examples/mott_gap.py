"""A dipole coupling turns a Fermi liquid into a Mott insulator, on the extremal black hole.

Run `python examples/mott_gap.py`; it writes `mott_gap.png`.
"""

import matplotlib.pyplot as plt
import numpy as np

import holofermi as hf

bulk = hf.EinsteinMaxwell(T=0)
phases = {-2.0: "Fermi liquid", 0.0: "non-Fermi liquid", 4.5: "Mott gap"}
omega, k = np.linspace(-4, 4, 200), np.linspace(-5, 5, 200)
figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")

for (p, name), ax in zip(phases.items(), axes, strict=True):
    fermion = hf.Fermion(mass=0.0, charge=1.0, dipole=p)
    surfaces = hf.fermi_surfaces(bulk, fermion, component="trace")
    print(f"p = {p:g}", surfaces, sep="\n")

    # The trace is the spectral function of both spins.
    values = hf.spectral(bulk, fermion, omega[:, None], k, component="trace", tolerance=1e-3)
    hf.plot_spectrum(hf.gridded(omega, k, values), ax)
    hf.mark_fermi_surfaces(surfaces, ax, colour="c")
    ax.set_title(f"p = {p:g}: {name}")

figure.savefig("mott_gap.png", dpi=150)
