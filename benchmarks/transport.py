"""The coverage of a named model's intervals, with and without axions.

    python benchmarks/transport.py run axions|conserved FIRST_SEED COUNT out.jsonl
    python benchmarks/transport.py table out.jsonl

Even seeds are Einstein-Maxwell black holes, and odd ones Gubser-Rocha's. Each has one spectrum of
800 points with 1% noise, in a unit of its own, and is fitted with the default options.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import holofermi as hf


def run_trial(case, seed):
    rng = np.random.default_rng(seed)
    T_over_mu, ratio = np.exp(rng.uniform(np.log(0.04), np.log(0.3))), rng.uniform(0.1, 1.0)
    kind, model = [(hf.EinsteinMaxwell, "einstein-maxwell"), (hf.GubserRocha, "gubser-rocha")][
        seed % 2
    ]
    options = {"axion_over_mu": ratio} if case == "axions" else {}
    bulk, fermion = kind(T_over_mu=T_over_mu, **options), hf.Fermion(0.25, rng.uniform(0.5, 1.5))
    unit, window = rng.uniform(0.5, 2), rng.uniform(1, 2) * bulk.chemical_potential
    omega, k = np.linspace(-window, window, 40), np.linspace(0, window, 20)
    exact = hf.gridded(unit * omega, unit * k, hf.spectral(bulk, fermion, omega[:, None], k))
    spectrum = (exact * rng.normal(1, 0.01, exact.shape)).assign_coords(sigma=0.01 * exact)
    start = time.process_time()
    result = hf.fit(spectrum, "ads4", mass=0.25, model=model, progress=False)
    row = {"case": case, "seed": seed, "ok": result.status == "ok"}
    row["seconds"] = time.process_time() - start
    truths = {"Q": bulk.Q, "charge": fermion.charge, "T_H": unit * bulk.temperature}
    truths["qA0"] = unit * fermion.charge * bulk.chemical_potential
    if "axion" in result.intervals:
        truths["axion"] = unit * bulk.axion
        truths["resistivity"] = 1 / hf.compute_dc_conductivity(bulk)[0, 0]
    for name, truth in truths.items():
        low, high = result.intervals[name]
        row[f"{name} covered"] = bool(low <= truth <= high)
        row[f"{name} width"] = (high - low) / 2 / (truth or 1.0)
    return row


def main(command, *arguments):
    if command == "table":
        rows = pd.read_json(arguments[0], lines=True).drop(columns="seed").groupby("case")
        print(rows.agg(lambda x: x.mean() if x.dtype == bool else x.median()).T.to_string())
        return
    case, first_seed, count, path = arguments
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        with Path(path).open("a", encoding="utf-8") as file:
            print(json.dumps(run_trial(case, seed)), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
