"""How often the 95% intervals of `fit_optics` hold the truth, on random simulated series.

    python benchmarks/optics_coverage.py [FIRST_SEED COUNT]

Fermi liquids, power laws and black holes take turns. Half of the Fermi liquids also scatter off a
phonon, a third of the series have superconducting spectra, and a fifth have σ₁ alone.
"""

import sys
import time

import numpy as np
import pandas as pd

import holofermi as hf

KINDS = ("fermi-liquid", "power-law", "black-hole")


def draw_series(seed):
    """Return the kind of metal, its exponent, its T_c and its spectra."""
    rng, kind = np.random.default_rng([seed, 1]), KINDS[seed % len(KINDS)]
    is_fermi_liquid = kind == "fermi-liquid"
    alpha = 1.0 if is_fermi_liquid else rng.uniform(0.45, 0.85)
    temperatures = np.linspace(rng.uniform(35, 70), 300, rng.integers(4, 9)).round()
    tc = rng.uniform(20, 30) * (rng.random() < 1 / 3)
    phonons = [
        (energy := rng.uniform(0.02, 0.09), energy * rng.uniform(0.01, 0.05), strength / energy**2)
        for strength in rng.uniform(5e-4, 5e-3, rng.integers(1, 5))
    ]
    interband = rng.uniform(1.0, 2.0), rng.uniform(0.4, 1.2), rng.uniform(0.5, 2.5)
    mode = rng.uniform(0.03, 0.08), rng.uniform(0.1, 0.6)
    is_real = rng.random() < 0.2 and not tc
    data = hf.simulate_optics(
        [*[10.0] * bool(tc), *temperatures],
        liquid="black-hole" if kind == "black-hole" else "power-law",
        alpha=alpha,
        beta=np.pi if is_fermi_liquid else rng.uniform(2.5, 4.5),
        coupling=rng.uniform(0.25, 1.0),
        offset=rng.uniform(0.002, 0.03),
        mode=mode if is_fermi_liquid and seed % 2 else None,
        weight=rng.uniform(0.15, 0.35),
        epsilon_infinity=rng.uniform(2, 5),
        oscillators=[*phonons, interband],
        calibration=rng.uniform(0.003, 0.02),
        noise=rng.uniform(0.001, 0.01),
        tc=tc,
        seed=seed,
    )
    return kind, alpha, tc, data.real if is_real else data


def evaluate_series(seed):
    kind, truth, tc, data = draw_series(seed)
    start = time.process_time()
    result = hf.fit_optics(data, 6.605, geometry=False, progress=False)
    key = "nu_kF" if kind == "black-hole" else "alpha"
    exponent, error = result.summary[key], result.summary[f"{key}_err"]
    normal = data.temperature.values[data.temperature.values > tc]
    table = result.tables()["resistivity"].set_index("temperature").loc[normal]
    rho = data.resistivity.sel(temperature=normal).values
    is_covered = (table.resistivity_lo <= rho) & (rho <= table.resistivity_hi)
    exponents = [(result.alpha, result.alpha_err), (result.nu_kF, result.nu_kF_err)]
    return {
        "seed": seed,
        "kind": kind,
        "is_real": not np.iscomplexobj(data),
        "truth": truth,
        "exponent": exponent,
        "error": error,
        "covered": abs(exponent - truth) <= 1.96 * error,
        "rho_covered": is_covered.mean(),
        "rho_all_covered": is_covered.all(),
        "rho_half_width": np.median((table.resistivity_hi - table.resistivity_lo) / rho / 2),
        "false_strange": truth == 1 and any(x < 0.9 and x + 1.96 * e < 1 for x, e in exponents),
        "right_temperatures": result.temperatures == normal.tolist(),
        "false_need": kind != "black-hole" and bool(result.needs_geometry),
        "misfit": result.verdict == "misfit",
        "seconds": time.process_time() - start,
    }


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[1:] or (5000, 100))
    rows = pd.DataFrame(map(evaluate_series, range(first_seed, first_seed + count)))
    print(rows.round(3).to_string(index=False))
    numbers = rows.drop(columns=["seed", "truth", "exponent"])
    print(numbers.groupby("kind").mean().round(3).T)
    print(numbers.drop(columns="kind").mean().round(3))
    print("median error", rows.error.median().round(3))
