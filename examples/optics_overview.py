"""Draw the fitted curves of an optical result that has a learned geometry, with no data points.

Usage: python optics_overview.py RESULT_DIRECTORY. The README's picture is this for LSCO.
"""

import sys

import matplotlib.pyplot as plt
from matplotlib.colors import LogNorm

import holofermi as hf

result = hf.load(sys.argv[1])
tables = result.tables()
figure, (sigma_ax, rate_ax, field_ax) = plt.subplots(1, 3, figsize=(10.5, 3), layout="constrained")
colours = plt.cm.ScalarMappable(
    LogNorm(min(result.temperatures), max(result.temperatures)), "turbo"
)

for temperature, rows in tables["conductivity"].groupby("temperature"):
    colour = colours.to_rgba(temperature)
    sigma_ax.plot(rows.energy, rows["learned-geometry_sigma1"] / 1000, color=colour)
sigma_ax.set(title="Fitted conductivity", xlabel="ħω (eV)", ylabel="σ₁ (kS/cm)", ylim=(0, None))

for temperature, rows in tables["scattering_rate"].groupby("temperature"):
    colour = colours.to_rgba(temperature)
    rate_ax.plot(rows.energy, rows.rate, color=colour)
    rate_ax.fill_between(rows.energy, rows.rate_lo, rows.rate_hi, color=colour, alpha=0.07, lw=0)
rate_ax.set(title="Scattering rate", xlabel="ħω (eV)", ylabel="ħ/τ (eV)", ylim=(0, None))
colour_bar = figure.colorbar(colours, ax=rate_ax, label="T (K)", format="%g")
colour_bar.set_ticks(result.temperatures[::2])
colour_bar.minorticks_off()

u = result["z"]
field_ax.plot(u, result["f"], label="learned")
field_ax.fill_between(u, result["f_lo"], result["f_hi"], alpha=0.25, lw=0, label="95% band")
field_ax.plot(u, 1 - u**2, "k--", linewidth=0.8, label="AdS₂ black hole")
field_ax.set(title="Blackening factor", xlabel="u, from the boundary to the horizon", ylabel="F(u)")
field_ax.legend(frameon=False, loc="lower left")
figure.savefig("overview.png", dpi=110)
