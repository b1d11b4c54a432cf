"""Fits of spectra whose truth violates an assumption of the fit, by a random amount.

    python benchmarks/violations.py run out.jsonl [--first 1000] [--seeds 30] [ROW ...]
    python benchmarks/violations.py show out.jsonl

A fit is *wrong* if it is `ok` and the truth of any of its row's numbers lies more than two
half-widths from the value. `run` skips the draws that the file already holds. Seeds below 1000 were
used for tuning.
"""

import argparse
import dataclasses
import functools
import json
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from cold import draw_cold_spectrum
from jax.tree_util import Partial
from scipy.special import gamma

import holofermi as hf

OMEGA, K = np.linspace(-4, 4, 40), np.linspace(0, 4, 20)
MAX_DISTANCE = 2.0  # half-widths


@dataclasses.dataclass(frozen=True)
class Trial:
    """The data and the options of one fit.

    `measure` maps the result to each number's distance from the truth, in half-widths. `size` is
    that of the violation. If no data can reveal it, the printed result must contain `caveat`.
    """

    spectra: object
    options: dict
    measure: Callable[[hf.FitResult], dict[str, float]]
    size: float
    caveat: str = ""


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_noise_level(rng):
    return draw_log_uniform(rng, 0.005, 0.02)


def add_noise(exact, rng, level):
    noisy = exact * (1 + level * rng.normal(size=exact.shape))
    return noisy.assign_coords(sigma=level * exact)


def simulate_spectrum(bulk, fermion, rng, level, omega=OMEGA, k=K):
    exact = hf.gridded(omega, k, hf.spectral(bulk, fermion, omega[:, None], k))
    return add_noise(exact, rng, level)


def compute_distance(value, low, high, truth):
    """Return the largest |value - truth|, in units of the interval's extent on the truth's side."""
    value, low, high, truth = np.broadcast_arrays(value, low, high, truth)
    extent = np.where(truth > value, high - value, value - low)
    return float(np.max(abs(value - truth) / np.maximum(extent, np.finfo(float).tiny)))


def measure_numbers(entry, **truths):
    """Return the distance of each number that a summary, or a dataset's entry, determines."""
    return {
        name: compute_distance(entry[name], *interval, truth)
        for name, truth in truths.items()
        if not isinstance(interval := entry["intervals"][name], str)
    }


def measure_black_hole(result, bulk, **truths):
    entropy = result.predict(lambda fitted, _: fitted.entropy)
    distances = measure_numbers(result.summary, T_H=float(bulk.temperature), **truths)
    return distances | {"entropy": compute_distance(*entropy, float(bulk.entropy))}


def measure_states(result, black_holes, charge):
    """Return the distances of a fit of `emd`: of the entropies, the temperatures and the charge."""
    distances = measure_numbers(result.summary, charge=charge)
    for name, attribute in (("entropy", "entropy"), ("T", "temperature")):
        band = (result[f"state_{name}{end}"] for end in ("", "_lo", "_hi"))
        truth = [float(getattr(bulk, attribute)) for bulk in black_holes]
        distances[name] = compute_distance(*band, truth)
    return distances


def draw_fermion(rng):
    return hf.Fermion(rng.uniform(0.15, 0.35), rng.uniform(0.5, 1.0))


def draw_wrong_mass(model, rng):
    """The stated mass is 2% to 25% too high or too low."""
    fermion, level = draw_fermion(rng), draw_noise_level(rng)
    error = draw_log_uniform(rng, 0.02, 0.25) * rng.choice([-1, 1])
    options = {"geometry": "ads4", "mass": float(fermion.mass) * (1 + error), "model": model}
    if model == "emd":
        charges = np.array([0.5, 1, 2, 4]) * rng.uniform(0.8, 1.25, 4)
        black_holes = list(map(hf.GubserRocha, charges))
        spectra = [
            simulate_spectrum(bulk, fermion, rng, level).assign_coords(state=str(index))
            for index, bulk in enumerate(black_holes)
        ]
        measure = functools.partial(measure_states, black_holes=black_holes, charge=fermion.charge)
        return Trial(spectra, options, measure, error)
    bulk = hf.GubserRocha(Q := draw_log_uniform(rng, 0.5, 4))
    truths = {"qA0": float(fermion.charge * bulk.A(0.0))} | ({} if model == "free" else {"Q": Q})
    measure = functools.partial(measure_black_hole, bulk=bulk, **truths)
    return Trial(simulate_spectrum(bulk, fermion, rng, level), options, measure, error)


def draw_andrade_withers(rng):
    """Einstein-Maxwell with axions of strength 0.1 to 0.6, fitted without them."""
    Q, axion, fermion = rng.uniform(0.5, 1.4), draw_log_uniform(rng, 0.1, 0.6), draw_fermion(rng)
    bulk = hf.Background(
        f=lambda z: (1 - z) * (1 + z + (1 - axion**2 / 2) * z**2 - Q**2 * z**3),
        h=1.0,
        A=lambda z: Q * (1 - z),
        boundary="ads4",
    )
    options = {"geometry": "ads4", "mass": fermion.mass, "model": "einstein-maxwell"}
    measure = functools.partial(measure_black_hole, bulk=bulk, Q=Q, charge=fermion.charge)
    spectrum = simulate_spectrum(bulk, fermion, rng, draw_noise_level(rng))
    return Trial(spectrum, options, measure, axion)


def build_action_trial(theory, black_holes, size, rng):
    """Return a fit of `emd`, which is measured by V, Z and the transport as well."""
    fermion, level = draw_fermion(rng), draw_noise_level(rng)
    spectra = [
        simulate_spectrum(bulk, fermion, rng, level).assign_coords(state=str(index))
        for index, bulk in enumerate(black_holes)
    ]

    def measure(result):
        phi, omega = result["phi"], np.outer(result["state_T"], result["omega_over_T"])
        is_measured = (phi > 0) & (phi <= black_holes[-1].phi_H)
        sigmas = list(map(hf.conductivity, black_holes, omega[:, 2::8], strict=True))
        resistivities = [1 / hf.compute_dc_conductivity(bulk)[0, 0] for bulk in black_holes]
        truths = {
            "V": (theory.V(phi[is_measured]), is_measured),
            "Z": (theory.Z(phi[is_measured]), is_measured),
            "predicted_re_sigma": (np.real(sigmas), np.s_[:, 2::8]),
            "state_resistivity": (resistivities, ...),
        }
        return measure_states(result, black_holes, fermion.charge) | {
            name: compute_distance(*(result[name + end][rows] for end in ("", "_lo", "_hi")), truth)
            for name, (truth, rows) in truths.items()
        }

    options = {"geometry": "ads4", "mass": fermion.mass, "model": "emd"}
    return Trial(spectra, options, measure, size)


def _evaluate_potential(curvature, cubic, phi):
    return 6 * jnp.cosh(phi * jnp.sqrt(curvature / 6)) + cubic * phi**3


def _evaluate_coupling(phi):
    return jnp.exp(phi / 3**0.5)


def draw_action(kind, rng):
    """Gubser and Rocha's theory at four of their horizons, with one change.

    V''(0) is 1 to 2.2; or V gains a cubic term of -0.15 to 0.5; or α/μ is 0.03 to 1.
    """
    sizes = {"curvature": 2.0, "cubic": 0.0, "axions": 0.0}
    kind = kind or rng.choice(["curvature", "cubic"])
    draws = rng.uniform(1.0, 2.2), rng.uniform(-0.15, 0.5), draw_log_uniform(rng, 0.03, 1.0)
    sizes[kind] = dict(zip(sizes, draws, strict=True))[kind]
    potential = Partial(_evaluate_potential, sizes["curvature"], sizes["cubic"])
    theory, black_holes = hf.Action(potential, _evaluate_coupling), []
    for Q in np.array([0.5, 1, 2, 4]) * rng.uniform(0.8, 1.25, 4):
        # The closed form has α² = 2b (1 + Q)², μ² = 3Q (1 + Q)(1 - b) and h(1) = (1 + Q)^(3/2).
        b = 1 - 1 / (1 + 1.5 * sizes["axions"] ** 2 * Q / (1 + Q))
        rho, axion = np.sqrt(3 * Q * (1 - b)), np.sqrt(2 * b) * (1 + Q) ** 0.25
        T = np.sqrt(1 + Q) * (3 - b) / (4 * np.pi)
        black_holes.append(theory.black_hole(0.75**0.5 * np.log1p(Q), rho, T, axion=axion))
    return build_action_trial(theory, black_holes, sizes[kind], rng)


def draw_running_mass(rng):
    """The mass is m + c z², which is exactly a constant mass in another geometry."""
    bulk, fermion = hf.EinsteinMaxwell(rng.uniform(0.5, 1.4)), draw_fermion(rng)
    change = rng.uniform(0.02, 0.1) * rng.choice([-1, 1])
    running = hf.Fermion(lambda z: fermion.mass + change * z**2, fermion.charge)
    spectrum = simulate_spectrum(bulk, running, rng, draw_noise_level(rng))
    options = {"geometry": "ads4", "mass": fermion.mass}
    measure = functools.partial(measure_black_hole, bulk=bulk)
    return Trial(spectrum, options, measure, change, caveat="mass does not depend on z")


def simulate_linewidths(exponents, temperatures, k_fermi, potential, rng, level):
    """Return the linewidths of Eq. 60 at each of `temperatures`, with its own ν at `k_fermi`."""
    energy, k, spectra = np.linspace(-0.3, -0.01, 40), np.linspace(0, 0.7, 20), []
    for nu, kelvin in zip(exponents, temperatures, strict=True):
        bulk = hf.AdS2BlackHole(1 / (2 * np.pi), (k_fermi / nu) ** 2, potential)
        points = hf.Laboratory(kelvin, k_fermi).to_bulk(energy[:, None], k, bulk.T_H)
        values = hf.spectral(bulk, hf.Fermion(), *points)
        exact = hf.gridded(energy, k, 0.2 * values / values[0], laboratory=True)
        spectra.append(add_noise(exact, rng, level).assign_coords(temperature=kelvin))
    return spectra


def draw_drifting_exponent(rng):
    """ν of the hottest of three temperatures differs by 0.02 to 0.25."""
    temperatures = np.round(np.array([10, 60, 200]) * rng.uniform(0.7, 1.3, 3))
    drift, k_fermi = draw_log_uniform(rng, 0.02, 0.25) * rng.choice([-1, 1]), rng.uniform(0.4, 0.46)
    exponents = rng.uniform(0.55, 0.8) + np.array([0, 0, drift])
    spectra = simulate_linewidths(
        exponents, temperatures, k_fermi, rng.normal(0, 0.3), rng, draw_noise_level(rng)
    )

    def measure(result):
        distances = measure_numbers(result.summary, nu_kF=exponents)
        for entry, kelvin in zip(result.datasets, temperatures, strict=True):
            temperature = measure_numbers(entry, sample_temperature=kelvin)["sample_temperature"]
            distances["T"] = max(distances.get("T", 0.0), temperature)
        return distances

    return Trial(spectra, {"geometry": "ads2", "k_fermi": k_fermi}, measure, drift)


def draw_syk(rng):
    """Im Σ of the SYK model with 4, 6 or 8 fermions in a term, at k = 0. Nothing is violated."""
    nu, T = 0.5 - 1 / rng.choice([4, 6, 8]), rng.uniform(0.1, 0.3)
    omega = np.linspace(-1, 1, 200) * T * rng.uniform(20, 50)
    x = omega / (2 * np.pi * T)
    values = np.cosh(np.pi * x) * abs(gamma(0.5 + nu + 1j * x)) ** 2
    spectrum = add_noise(hf.gridded(omega, [0.0], values[:, None]), rng, draw_noise_level(rng))
    return Trial(
        spectrum,
        {"geometry": "ads2"},
        lambda result: measure_numbers(result.summary, nu=nu, T_H=T),
        0.0,
    )


def measure_interior(result, bulk, **truths):
    """Return the distances of T_H and of the entropy. Twice an upper limit has the distance 2."""
    truths |= {"T_H": float(bulk.temperature)}
    truths |= {"entropy": float(bulk.entropy)} if "entropy" in result.summary else {}
    return measure_numbers(result.summary, **truths)


def simulate_cold_trial(name, T_over_mu, rng, min_frequency=0.0, extent=1.0, **options):
    bulk, fermion, exact = draw_cold_spectrum(name, T_over_mu, rng, min_frequency, extent)
    potential = float(fermion.charge * bulk.chemical_potential)
    return Trial(
        add_noise(exact, rng, draw_noise_level(rng)),
        {"geometry": "ads4", "mass": float(fermion.mass), **options},
        functools.partial(measure_interior, bulk=bulk, qA0=potential),
        T_over_mu,
    )


def draw_cold(names, is_named, rng):
    """T/μ is 0.003 to 0.03. The free geometry is fitted, or if `is_named` the true model."""
    name, T_over_mu = str(rng.choice(names)), draw_log_uniform(rng, 0.003, 0.03)
    return simulate_cold_trial(name, T_over_mu, rng, model=name if is_named else "free")


def draw_cold_beyond_window(rng):
    """T/μ is 0.003 to 0.03, and the smallest |ω| is 10% to 30% of the largest."""
    name = str(rng.choice([*NAMED_MODELS, "generic"]))
    T_over_mu = draw_log_uniform(rng, 0.003, 0.03)
    return simulate_cold_trial(name, T_over_mu, rng, draw_log_uniform(rng, 0.1, 0.3))


def draw_horizonless(extremal, rng):
    """A ground state of zero entropy, with |ω| and k up to 0.6 to 2.8 μ.

    The smallest |ω| is 3% to 30% of the largest.
    """
    name, gap = str(rng.choice(["gubser-rocha", "generic"])), draw_log_uniform(rng, 0.03, 0.3)
    return simulate_cold_trial(name, 0.0, rng, gap, rng.uniform(1, 2.3), extremal=extremal)


NAMED_MODELS = ("gubser-rocha", "einstein-maxwell")
ROWS = {
    "cold-free": functools.partial(draw_cold, NAMED_MODELS, False),
    "cold-generic": functools.partial(draw_cold, ["generic"], False),
    "cold-named": functools.partial(draw_cold, NAMED_MODELS, True),
    "cold-beyond-window": draw_cold_beyond_window,
    "horizonless": functools.partial(draw_horizonless, False),
    "horizonless-extremal": functools.partial(draw_horizonless, True),
    "mass-emd": functools.partial(draw_wrong_mass, "emd"),
    "mass-named": functools.partial(draw_wrong_mass, "gubser-rocha"),
    "mass-free": functools.partial(draw_wrong_mass, "free"),
    "potential": functools.partial(draw_action, None),
    "axions": functools.partial(draw_action, "axions"),
    "andrade-withers": draw_andrade_withers,
    "running-mass": draw_running_mass,
    "drifting-exponent": draw_drifting_exponent,
    "syk": draw_syk,
}


def draw_trial(row, seed):
    return ROWS[row](np.random.default_rng([seed, zlib.crc32(row.encode())]))


def run_trial(row, seed):
    trial, start = draw_trial(row, seed), time.process_time()
    result = hf.fit(trial.spectra, **trial.options, progress=False)
    record = {"row": row, "seed": seed, "size": trial.size, "cpu": time.process_time() - start}
    distances = trial.measure(result) if result.status == "ok" else {}
    record |= {"status": result.status, "distances": distances, "reasons": result.reasons}
    record["wrong"] = not all(distance <= MAX_DISTANCE for distance in distances.values())
    return record | {"stated": bool(trial.caveat) and trial.caveat in " ".join(str(result).split())}


def read_records(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def measure_pass_seconds():
    """Return the CPU time of one baseline pass."""
    from baseline import compile_baseline_pass

    run_pass, start = compile_baseline_pass(), time.process_time()
    run_pass()
    return time.process_time() - start


def tabulate_rows(records, pass_seconds):
    """Return each row's shares in percent, and its median and largest cost in baseline passes."""
    fits = pd.DataFrame(records)
    fits = fits.assign(ok=fits.status == "ok", unstated=fits.wrong & ~fits.stated)
    groups = fits.groupby("row", sort=False)
    return (100 * groups[["ok", "wrong", "unstated"]].mean()).assign(
        draws=groups.size(),
        passes=groups.cpu.median() / pass_seconds,
        max_passes=groups.cpu.max() / pass_seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("run", "show"))
    parser.add_argument("output", type=Path)
    parser.add_argument("rows", nargs="*", choices=ROWS)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=30)
    arguments = parser.parse_intermixed_args()
    if arguments.command == "show":
        table = tabulate_rows(read_records(arguments.output), measure_pass_seconds())
        return print(table.to_string(float_format="{:.0f}".format))
    finished = {(record["row"], record["seed"]) for record in read_records(arguments.output)}
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        for row in arguments.rows or ROWS:
            if (row, seed) not in finished:
                record = run_trial(row, seed)
                with arguments.output.open("a") as file:
                    print(json.dumps(record), file=file)
    return None


if __name__ == "__main__":
    main()
