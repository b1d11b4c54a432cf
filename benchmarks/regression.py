"""Record the status, accuracy, coverage and CPU time of fits of every kind, and compare records.

    python benchmarks/regression.py record FILE [--stream N] [--seeds N] [--kinds KIND ...]
    python benchmarks/regression.py compare FILE [FILE ...]

Record before and after a change to the method. Each stream is an independent set of problems.
"""

import argparse
import json
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scenarios import SCENARIOS, simulate_measurement
from synthetic import KINDS, Case, compute_field_errors, draw_random_case

import holofermi as hf

NOISE_LEVELS = (0.0, 0.001, 0.01, 0.05)
GRID_KINDS = ("cold", "charged", "sharp", "extremal", "named")
# Kinds that run only without noise and at 1% noise.
SPECIAL_KINDS = ("wrong-mass", "large", "two-masses", "states")


def make_grid_case(bulk, mass, charge, omega_max, k_max, **arguments) -> Case:
    """Return a named black hole's spectrum, with the charge absorbed into A as a fit reports it."""
    omega, k = np.linspace(-omega_max, omega_max, 40), np.linspace(0, k_max, 20)
    values = hf.spectral(bulk, hf.Fermion(mass, charge), omega[:, None], k, tolerance=1e-10)
    arguments = {"geometry": "ads4", "mass": mass, **arguments}
    return Case(bulk, mass, hf.gridded(omega, k, values), arguments, charge)


def draw_cases(kind: str, rng: np.random.Generator) -> list[Case]:
    """Return the exact spectra of one fit. The first case holds its truth and its arguments."""
    if kind in KINDS:
        return [draw_random_case(kind, rng)]
    if kind == "large":
        return [draw_random_case("ads4", rng, (80, 40))]
    if kind in ("unknown-mass", "wrong-mass"):
        case = draw_random_case("ads4", rng)
        case.arguments["mass"] = None if kind == "unknown-mass" else case.mass + 0.1
        return [case]
    mass, charge = rng.uniform(0.1, 0.45) * rng.choice([-1, 1]), rng.uniform(0.3, 3)
    window = rng.uniform(1, 2), rng.uniform(2, 4)
    match kind:
        case "two-masses":
            bulk = draw_random_case("ads4", rng, (2, 2)).bulk
            return [make_grid_case(bulk, each_mass, 1.0, *window) for each_mass in (mass, 0.0)]
        case "states":
            bulks = map(hf.EinsteinMaxwell, rng.uniform(0.3, 1.6, 3))
            model = "einstein-maxwell"
            return [make_grid_case(bulk, mass, charge, *window, model=model) for bulk in bulks]
        case "cold":
            bulk = hf.EinsteinMaxwell(T_over_mu=10 ** rng.uniform(-2, -1))
            return [make_grid_case(bulk, mass, charge, *window)]
        case "sharp":
            bulk = hf.EinsteinMaxwell(T_over_mu=rng.uniform(0.01, 0.02))
            return [make_grid_case(bulk, mass, rng.uniform(2, 3), *window)]
        case "extremal":
            bulk = hf.EinsteinMaxwell(T=0)
            return [make_grid_case(bulk, mass, charge / 1.5, *window, extremal=True)]
    bulk = hf.GubserRocha(rng.uniform(0.5, 4))
    model = "gubser-rocha" if kind == "named" else "free"
    return [make_grid_case(bulk, mass, charge / 1.5, *window, model=model)]


def iterate_problems(seed_count: int) -> Iterator[tuple[str, float, int]]:
    """Yield each problem as (kind, relative noise, seed)."""
    for seed in range(seed_count):
        for kind in (*KINDS, "unknown-mass", *GRID_KINDS):
            yield from ((kind, level, seed) for level in NOISE_LEVELS)
        yield from ((kind, level, seed) for kind in SPECIAL_KINDS for level in (0.0, 0.01))
        yield from (("liquid", 0.0, 2 * seed + offset) for offset in range(2))
        # Each seed takes every other scenario.
        for name in list(SCENARIOS)[seed % 2 :: 2]:
            yield name, SCENARIOS[name].noise, seed


def build_problem(kind: str, level: float, seed: int, stream: int):
    """Return the true `Case` (for a liquid, its `Sample`), the data and the arguments of `fit`."""
    key = [stream, zlib.crc32(f"{kind} {level}".encode())]
    if kind in SCENARIOS:
        return simulate_measurement(SCENARIOS[kind], [*key, seed + key[1] % 12])
    rng = np.random.default_rng([*key, seed])
    if kind == "liquid":
        name, kelvin = (
            str(rng.choice(list(hf.SAMPLES))),
            rng.uniform(*((8, 20), (20, 60))[seed % 2]),
        )
        sample = hf.SAMPLES[name]
        arguments = {"geometry": "ads2", "temperature": kelvin, "k_fermi": sample.k_fermi}
        return sample, hf.liquid_spectrum(name, kelvin), arguments | {"ideal": seed % 4 < 2}
    cases, spectra = draw_cases(kind, rng), []
    for index, case in enumerate(cases):
        spectrum = case.add_noise(rng, level, seed % 2 == 0) if level else case.spectrum
        labels = {"two-masses": {"mass": case.mass}, "states": {"state": str(index)}}
        spectra.append(spectrum.assign_coords(labels.get(kind, {})))
    return cases[0], spectra, cases[0].arguments


def run_problem(kind: str, level: float, seed: int, stream: int) -> dict:
    """Fit one problem, and return its row of the record."""
    truth, data, arguments = build_problem(kind, level, seed, stream)
    row, start = {"kind": kind, "noise": level, "seed": seed}, time.process_time()
    result = hf.fit(data, **arguments, progress=False)
    row |= {"seconds": time.process_time() - start, "status": result.status}
    row |= {"loss": result.loss, "reasons": result.reasons}
    row["width"] = float(np.median((result["h_hi"] - result["h_lo"]) / 2 / result["h"]))
    if kind == "liquid":
        return row | {"error": abs(result.nu_kF / truth.alpha - 1)}
    inside = [
        (result[f"{name}_lo"] <= field) & (field <= result[f"{name}_hi"])
        for name, field in truth.fields.items()
    ]
    row["covered"] = float(np.mean(np.array(inside)[:, 1:-1]))
    return row | {"error": float(max(compute_field_errors(result, truth.fields).values()))}


def record_results(path: Path, stream: int, seed_count: int, kinds: list[str]) -> None:
    with path.open("w") as file:
        for kind, level, seed in iterate_problems(seed_count):
            if kind in kinds or not kinds:
                print(json.dumps(run_problem(kind, level, seed, stream)), file=file, flush=True)


def compare_results(paths: list[Path]) -> None:
    """Tabulate the problems that all records hold. Errors and widths are geometric means."""
    runs = [pd.read_json(path, lines=True).set_index(["kind", "noise", "seed"]) for path in paths]
    common = runs[0].index
    for run in runs[1:]:
        common = common.intersection(run.index)
    rows = pd.concat([run.loc[common] for run in runs], keys=range(len(runs)), names=["run"])
    rows = rows.reset_index().assign(exact=lambda r: r.noise == 0, ok=lambda r: r.status == "ok")
    rows["kind"] = rows.kind.mask(rows.kind.isin(SCENARIOS), "scenarios")
    # The bands of a fit that is not `ok` claim no coverage.
    rows["covered"] = rows.covered.where(rows.ok)

    def compute_geometric_mean(column: pd.Series) -> float:
        return np.exp(np.log(column).mean())

    groups = pd.concat([rows, rows.assign(kind="all")]).groupby(["exact", "kind", "run"])
    table = groups.agg(
        fits=("ok", "size"),
        ok=("ok", "sum"),
        error=("error", compute_geometric_mean),
        worst=("error", "max"),
        width=("width", compute_geometric_mean),
        covered=("covered", "mean"),
        seconds=("seconds", "median"),
        slowest=("seconds", "max"),
    )
    print(table.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=("record", "compare"))
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--stream", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--kinds", nargs="*", default=[])
    options = parser.parse_args()
    if options.command == "record":
        record_results(options.paths[0], options.stream, options.seeds, options.kinds)
    else:
        compare_results(options.paths)
