"""Accuracy, widths and coverage of `model="emd"` on random theories; and its speed.

python benchmarks/action.py run massive out.jsonl --first 1000 --seeds 100
python benchmarks/action.py show out.jsonl
python benchmarks/action.py speed
"""

import argparse
import dataclasses
import json
import time
from pathlib import Path

import numpy as np
from random_theories import draw_series
from violations import MAX_DISTANCE, compute_distance, read_records

import holofermi as hf

# The fermion's mass, and the relative noise. The cases "axions" draw α/μ from 0.1 to 1.
CASES = {
    "exact": (0.25, 0.0),
    "massive": (0.25, 0.01),
    "axions": (0.25, 0.01),
    "axions-exact": (0.25, 0.0),
    "massless": (0.0, 0.01),
    "massless-wide": (0.0, 0.01),  # over twice the range of ω and k
    "measured": (0.25, 0.01),  # with a factor, a background and a broadening
}
# The black holes of a series that are fitted, for each `--black-holes`.
STATES = {4: (0, 2, 3, 5), 6: tuple(range(6))}
FREQUENCIES = np.linspace(0.4, 4, 10)


def compare_with_truth(value, low, high, truth):
    """Return the largest relative error and half-width, and the fraction of `truth` covered.

    Also return the median half-width, and the largest error in half-widths on the truth's side.
    """
    value, low, high, truth = np.broadcast_arrays(value, low, high, truth)
    half_widths = (high - low) / 2 / abs(np.where(value == 0, truth, value))
    return {
        "error": float(abs(value / truth - 1).max()),
        "half_width": float(half_widths.max()),
        "covered": float(np.mean((low <= truth) & (truth <= high))),
        "median_half_width": float(np.median(half_widths)),
        "distance": compute_distance(value, low, high, truth),
    }


def evaluate_predictions(result, series):
    """Score the predictions for the held-out black hole, made from its T, μ and source."""
    held_out = series.black_holes[6]
    T, mu = held_out.temperature, held_out.chemical_potential
    omega, k = series.omega[2::5, None], series.k[1::4]

    def compute_observables(bulk, fermion):
        sigma = hf.conductivity(bulk, FREQUENCIES)
        return np.concatenate(
            [hf.spectral(bulk, fermion, omega, k).ravel(), sigma.real, sigma.imag]
        )

    prediction = result.predict(
        compute_observables, T_over_mu=T / mu, source=held_out.source / mu, T=T
    )
    table = np.array([*prediction, compute_observables(held_out, series.fermion)])
    parts = np.split(table, [-2 * len(FREQUENCIES), -len(FREQUENCIES)], axis=1)
    return {
        n: compare_with_truth(*part)
        for n, part in zip(("spectrum", "re_sigma", "im_sigma"), parts, strict=True)
    }


def evaluate_transport(result, black_holes):
    """Score each black hole's α, resistivity and Re σ."""
    omega = np.outer(result["state_T"], result["omega_over_T"])[:, 2::8]
    sigma_band = [result[f"predicted_re_sigma{end}"][:, 2::8] for end in ("", "_lo", "_hi")]
    true_sigma = np.real(list(map(hf.conductivity, black_holes, omega, strict=True)))
    truths = {
        "axion": [bulk.axion for bulk in black_holes],
        "resistivity": [1 / hf.compute_dc_conductivity(bulk)[0, 0] for bulk in black_holes],
    }
    return {"fitted_sigma": compare_with_truth(*sigma_band, true_sigma)} | {
        name: compare_with_truth(*(result[f"state_{name}{e}"] for e in ("", "_lo", "_hi")), truth)
        for name, truth in truths.items()
        if black_holes[0].axion
    }


def run_trial(case, seed, ideal, state_count):
    rng, (mass, noise) = np.random.default_rng(seed), CASES[case]
    axion_over_mu = rng.uniform(0.1, 1.0) if case.startswith("axions") else 0.0
    series, states = draw_series(rng, mass, axion_over_mu), STATES[state_count]
    black_holes = [series.black_holes[state] for state in states]
    if case == "massless-wide":
        series = dataclasses.replace(series, omega=2 * series.omega, k=2 * series.k)
    spectra = series.simulate_spectra(rng, noise, case == "measured", states)
    start = time.process_time()
    result = hf.fit(spectra, "ads4", mass=mass, model="emd", ideal=ideal, progress=False)
    record = {"case": case + " (ideal)" * ideal, "seed": seed, "status": result.status}
    record |= {"reasons": result.reasons, "cpu": time.process_time() - start}
    record |= {"axion_over_mu": axion_over_mu, "Y(2)": float(series.theory.Y(2.0))}

    def get_band(name):
        return np.array([result[name + end] for end in ("", "_lo", "_hi")])

    is_in_range = (result["phi"] > 0) & (result["phi"] <= 2)
    quantities = {
        name: compare_with_truth(
            *get_band(name)[:, is_in_range],
            getattr(series.theory, name)(result["phi"][is_in_range]),
        )
        for name in "VZ"
    }
    quantities["charge"] = compare_with_truth(
        result.charge, *result.intervals["charge"], series.fermion.charge
    )
    for name, attribute in (("entropy",) * 2, ("mu", "chemical_potential"), ("phi_H",) * 2):
        quantities[name] = compare_with_truth(
            *get_band(f"state_{name}"), [getattr(b, attribute) for b in black_holes]
        )
    quantities |= evaluate_transport(result, black_holes)
    try:
        quantities |= evaluate_predictions(result, series) if noise and not axion_over_mu else {}
    except hf.ComputationError as error:
        record["no_prediction"] = str(error)
    return record | {"quantities": quantities}


def print_summary(path):
    records = read_records(path)
    for case in dict.fromkeys(record["case"] for record in records):
        case_records = [record for record in records if record["case"] == case]
        seconds = np.percentile([record["cpu"] for record in case_records], [50, 100])
        ok_count = sum(r["status"] == "ok" for r in case_records)
        print(f"\n{case}: {len(case_records)} theories, {ok_count} ok,")
        print(f"{sum('no_prediction' in r for r in case_records)} without a prediction;", end=" ")
        print("CPU seconds: median {:.1f}, most {:.1f}".format(*seconds))
        print(f"{'':12}{'error: median, most':>22}{'largest half-width: median, 90%':>33}", end="")
        print("  typical  covered  beyond 2 half-widths")
        for name in dict.fromkeys(name for record in case_records for name in record["quantities"]):
            rows = [r["quantities"][name] for r in case_records if name in r["quantities"]]
            error, half_width, covered, typical, distance = (
                [row[key] for row in rows] for key in rows[0]
            )
            numbers = [*np.percentile(error, [50, 100]), *np.percentile(half_width, [50, 90])]
            text = "".join(f"{x:12.2g}" for x in (*numbers, np.median(typical)))
            wrong_fraction = np.mean(np.array(distance) > MAX_DISTANCE)
            print(f"{name:12}{text}{np.mean(covered):12.1%}{wrong_fraction:9.0%}")


def time_solve_and_fit():
    from baseline import compile_baseline_pass
    from timing import time_warm_call

    rng = np.random.default_rng(0)
    series = draw_series(rng, 0.25)
    bulk, spectra = series.black_holes[3], series.simulate_spectra(rng, 0.01)
    horizon_data = float(bulk.phi_H), float(bulk.rho_H), float(bulk.temperature)
    solve_seconds = time_warm_call(lambda: series.theory.black_hole(*horizon_data))
    spectrum_seconds = time_warm_call(lambda: series.compute_spectrum(hf.GubserRocha(1.0)))
    ratio = solve_seconds / spectrum_seconds
    print(f"A black hole: {1e3 * solve_seconds:.2f} ms, or {ratio:.2f} spectra of 800 points")
    fit_seconds = time_warm_call(
        lambda: hf.fit(spectra, "ads4", mass=0.25, model="emd", progress=False), repeat_count=3
    )
    passes = fit_seconds / time_warm_call(compile_baseline_pass(), 9)
    print(f"A fit of six spectra: {fit_seconds:.2f} s, or {passes:.0f} passes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run_parser = commands.add_parser("run")
    run_parser.add_argument("case", choices=CASES)
    run_parser.add_argument("output", type=Path)
    run_parser.add_argument(
        "--first", type=int, default=1000, help="Lower seeds were used for tuning."
    )
    run_parser.add_argument("--seeds", type=int, default=100)
    run_parser.add_argument("--black-holes", type=int, choices=STATES, default=4)
    run_parser.add_argument(
        "--ideal", action="store_true", help="Fit no factor, offset or broadening."
    )
    commands.add_parser("show").add_argument("output", type=Path)
    commands.add_parser("speed")
    arguments = parser.parse_args()
    if arguments.command == "speed":
        return time_solve_and_fit()
    if arguments.command == "run":
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            record = run_trial(arguments.case, seed, arguments.ideal, arguments.black_holes)
            with arguments.output.open("a") as file:
                print(json.dumps(record), file=file)
    return print_summary(arguments.output)


if __name__ == "__main__":
    main()
