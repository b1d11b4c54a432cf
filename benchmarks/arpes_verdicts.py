"""How often the ARPES verdict is right, and how often its 95% intervals hold the truth.

    python benchmarks/arpes_verdicts.py STUDY results.jsonl [--count 100] [--first SEED]

The study `null` fits cuts whose exponent does not depend on k; in half of them the couplings do.
`geometry` fits cold cuts of 20,000 counts whose exponent depends on k as in a geometry. Both cycle
through the effects of `arpes_scenarios.py`, and run with `geometry=False`. Each cut adds one line
to the file, so a run that was stopped continues where it ended.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
from arpes_scenarios import COMMON_EFFECTS, COUPLING_EFFECTS, simulate_scenario

import holofermi as hf

COUPLING_SCENARIOS = (*COUPLING_EFFECTS, "all-slopes", "all-slopes+mixed")
OTHER_SCENARIOS = (
    *(effect for effect in COMMON_EFFECTS if effect not in COUPLING_EFFECTS),
    *("clean", "mixed", "gap", "second-band", "gaussian-matrix-element", "curved-background"),
)
# Each estimate's key in the summary and in the truth.
TRUE_KEYS = {
    "k_dependence": "k_dependence",
    "k_F": "k_fermi",
    "v_bare": "v_bare",
    "lambda_phonon": "lambda_phonon",
    "G0": "offset",
    "fermi_level": "fermi_level",
}


def simulate_case(study, seed):
    if study == "null":
        names = OTHER_SCENARIOS if seed % 2 else COUPLING_SCENARIOS
        return simulate_scenario(names[seed // 2 % len(names)], seed, k_dependent=False)
    names = COUPLING_SCENARIOS + OTHER_SCENARIOS
    name = names[seed % len(names)]
    return simulate_scenario(name, seed, k_dependent=True, cold=True, counts=20_000)


def run_case(study, seed):
    """Return one line of the file: the truth, and the fit's summary without its tables."""
    case, start_time = simulate_case(study, seed), time.process_time()
    try:
        summary = hf.fit_cut(case.cut, progress=False, geometry=False, **case.options).summary
    except (hf.InputError, hf.ComputationError) as error:
        summary = {"verdict": "error", "verdict_reason": str(error)}
    tables = ("bands", "datasets", "models", "controls", "variants", "checks", "notes")
    return {
        "study": study,
        "seed": seed,
        "cpu": round(time.process_time() - start_time, 2),
        "summary": {key: value for key, value in summary.items() if key not in tables},
        "truth": case.truth,
    }


def get_deviation(row, key):
    """Return an estimate's deviation from the truth and its σ; NaN if it was not determined."""
    value, sigma = (row["summary"].get(name) for name in (key, f"{key}_err"))
    if not sigma:
        return np.nan, np.nan
    return value - row["truth"][TRUE_KEYS.get(key, key)], sigma


def summarise_coverage(rows, key):
    deviation, sigma = np.reshape([get_deviation(row, key) for row in rows], (-1, 2)).T
    if not (is_determined := np.isfinite(sigma)).any():
        return "none determined"
    return (
        f"{np.sum(np.abs(deviation) < 1.96 * sigma)} of {is_determined.sum()} covered, "
        f"median σ {np.nanmedian(sigma):.2g}, worst {np.nanmax(np.abs(deviation) / sigma):.1f}σ"
    )


def count_values(rows, key):
    return dict(Counter(row["summary"].get(key) for row in rows))


def print_figures(rows):
    cpu = [row["cpu"] for row in rows]
    print(f"{len(rows)} cuts, CPU seconds: median {np.median(cpu):.1f}, worst {max(cpu):.1f}")
    for key in ("verdict", "exponent_depends_on_k"):
        print(f"{key}: {count_values(rows, key)}")
    for key in ("alpha", *TRUE_KEYS):
        print(f"{key}: {summarise_coverage(rows, key)}")
    for name in sorted({row["truth"]["scenario"] for row in rows}):
        subset = [row for row in rows if row["truth"]["scenario"] == name]
        print(
            f"  {name}: α {summarise_coverage(subset, 'alpha')}; {count_values(subset, 'verdict')}"
        )
    bent = [row for row in rows if row["truth"]["edge_bend"]]
    print(f"fermi_level with a bent edge: {summarise_coverage(bent, 'fermi_level')}")


def run_study(study, seeds, path):
    lines = path.read_text().splitlines() if path.exists() else []
    rows = {row["seed"]: row for row in map(json.loads, lines) if row["study"] == study}
    for seed in (seed for seed in seeds if seed not in rows):
        rows[seed] = row = run_case(study, seed)
        with path.open("a") as stream:
            print(json.dumps(row), file=stream)
    return [rows[seed] for seed in seeds]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("null", "geometry"))
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=50_000)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    print_figures(run_study(arguments.study, seeds, arguments.file))
