"""Time every feature against the baseline, in Python and as a command, on inputs drawn at random.

    python benchmarks/speed.py [targets] [python] [commands] [sizes] [studies] [sampler]
                               [--graphene FILE] [--seed N] [--fits N]

With no section it runs them all. Run it alone on the machine.
"""

import argparse
import compileall
import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import arpes_scenarios
import baseline
import jax
import numpy as np
import random_theories
import regression
import timing
from synthetic import KINDS, draw_random_case

import holofermi as hf
from holofermi.spectra.files import write_points

OMEGA, K = baseline.ADS4_POINTS
NOISE = (0.0, 0.001, 0.01, 0.05)
FIT_KINDS = (*KINDS, "unknown-mass", "cold", "charged", "extremal", "named", "liquid")
GRAPHENE_FLAGS = (
    "--temperature 50 --k-range 0.10:0.55 --normal-emission 2.28 "
    "--energy-resolution 0.01 --angle-resolution 0.1"
)
FIRST_CALL_SCRIPT = (
    "import sys, holofermi as hf; "
    "hf.spectral(hf.EinsteinMaxwell(float(sys.argv[1])), hf.Fermion(0.25), 0.5, 0.7)"
)


def draw_problem(rng, kind, noise=None, shape=None):
    """Return a random spectrum and the arguments of its fit."""
    if kind == "liquid":
        name, kelvin = str(rng.choice(list(hf.SAMPLES))), round(rng.uniform(8, 40), 1)
        laboratory = {"temperature": kelvin, "k_fermi": hf.SAMPLES[name].k_fermi}
        return hf.liquid_spectrum(name, kelvin), {"geometry": "ads2", **laboratory}
    case = draw_random_case(kind, rng, shape) if shape else regression.draw_cases(kind, rng)[0]
    noise = rng.choice(NOISE) if noise is None else noise
    return case.add_noise(rng, noise) if noise else case.spectrum, case.arguments


def bind_fit(data, arguments, **options):
    return partial(hf.fit, data, **arguments, **options, progress=False)


def format_flags(arguments):
    values = {name.replace("_", "-"): x for name, x in arguments.items() if x is not None}
    return " ".join(f"--{name}" if x is True else f"--{name}={x}" for name, x in values.items())


def prepare_fit_command(runner, data, arguments, extra_flags="--no-report"):
    hf.write_spectrum(data, runner.directory / (file := runner.generate_file_name(".csv")))
    return f"fit {file} {format_flags(arguments)} {extra_flags} -o {{out}}"


def prepare_arpes_command(runner, cut, options, extra_flags="--no-report"):
    write_points(
        cut,
        ("energy", "k", "intensity"),
        runner.directory / (file := runner.generate_file_name(".nc")),
    )
    return f"arpes {file} {format_flags(options)} {extra_flags} -o {{out}}"


def simulate_random_cut(rng):
    case = arpes_scenarios.simulate_scenario(
        "clean", int(rng.integers(2**31)), k_dependent=True, counts=20_000
    )
    return case.cut, case.options


def simulate_sharp_cut(rng):
    """Simulate a cut whose linewidth near E_F is at most the resolution."""
    resolutions = {"energy_resolution": rng.uniform(0.005, 0.01), "k_resolution": 0.004}
    instrument, seed = hf.Instrument(**resolutions), int(rng.integers(2**31))
    cut = hf.simulate_cut("OD0K", 8, instrument, offset=rng.uniform(0.0005, 0.003), seed=seed)
    return cut, {"temperature": 8, **resolutions}


def draw_bulk_and_fermion(rng, family=hf.EinsteinMaxwell, **state):
    """Return a random black hole of `family` and a random fermion."""
    bulk = family(**state or {"Q": rng.uniform(0.3, 1.6)})
    return bulk, hf.Fermion(rng.uniform(-0.4, 0.45), rng.uniform(0.3, 3))


def _compare_spectra_with_baseline():
    headings = "`hf.spectral` (ratio)", "On a new background (ratio)", "One point (share of 800)"
    timing.print_header("Warm", "Baseline", *headings, "1000 × 1000 (ratio for each point)")
    # More backgrounds than the solver's cache holds, all of nearly equal cost.
    near_one = 1 + 1e-9 * np.arange(20)
    ads4 = [(hf.EinsteinMaxwell(x), hf.Fermion(baseline.MASS)) for x in near_one]
    ads2 = [
        (hf.AdS2BlackHole(x / (2 * np.pi), baseline.CUPRATE_H0), hf.Fermion()) for x in near_one
    ]
    for name, baseline_call, models, points in (
        (
            "Einstein-Maxwell, 800 points",
            baseline.compile_ads4_spectrum(),
            ads4,
            baseline.ADS4_POINTS,
        ),
        (
            "Cuprate window, 800 points",
            baseline.compile_cuprate_spectrum(),
            ads2,
            baseline.CUPRATE_POINTS,
        ),
    ):
        single_points = itertools.cycle(np.random.default_rng(0).permutation(np.transpose(points)))
        model, other_models = models[0], itertools.cycle(models)
        calls = {
            baseline_call: 3,
            partial(hf.spectral, *model, *points): 101,
            lambda other_models=other_models, points=points: hf.spectral(
                *next(other_models), *points
            ): 101,
            lambda model=model, single_points=single_points: hf.spectral(
                *model, *next(single_points)
            ): 101,
        }
        with jax.enable_x64(True):
            rounds = [[timing.time_warm_call(*call) for call in calls.items()] for _ in range(9)]
        baseline_seconds, grid_seconds, new_bulk_seconds, point_seconds = np.median(rounds, axis=0)
        pairs = (
            (grid_seconds, baseline_seconds / grid_seconds),
            (new_bulk_seconds, baseline_seconds / new_bulk_seconds),
            (point_seconds, point_seconds / grid_seconds),
        )
        cells = (f"{1e3 * seconds:.3g} ms ({ratio:.3g})" for seconds, ratio in pairs)
        omega, k = (np.linspace(axis.min(), axis.max(), 1000) for axis in points)
        large_seconds = timing.time_warm_call(partial(hf.spectral, *model, omega[:, None], k), 5)
        large_ratio = baseline_seconds / len(points[0]) / (large_seconds / 1e6)
        large_cell = f"{1e3 * large_seconds:.3g} ms ({large_ratio:.0f})"
        timing.print_row(name, f"{1e3 * baseline_seconds:.3g} ms", *cells, large_cell)


def time_targets(runner, rng, options):
    """Time the calls and commands that have a performance target."""
    _compare_spectra_with_baseline()
    runner.print_call_header()
    kinds = itertools.islice(itertools.cycle(FIT_KINDS), options.fits)
    runner.time_calls("`fit`, every kind", [bind_fit(*draw_problem(rng, kind)) for kind in kinds])
    sharp = [bind_fit(*draw_problem(rng, "sharp")) for _ in range(options.fits // 8)]
    runner.time_calls("`fit`, T/μ from 0.01 to 0.02 and q from 2 to 3", sharp)
    runner.print_command_header()
    lines = [
        prepare_fit_command(runner, *draw_problem(rng, "ads4", noise))
        for noise in (0.01, 0, 0.001, 0.05, 0)
    ]
    runner.time_commands("`fit --no-report`, AdS4", lines, cold_count=2)
    if options.graphene:
        (runner.directory / "graphene.ibw").symlink_to(options.graphene.resolve())
        line = f"arpes graphene.ibw {GRAPHENE_FLAGS} --no-report -o {{out}}"
        runner.time_commands("`arpes --no-report`, graphene", [line])
    lines = [prepare_arpes_command(runner, *simulate_sharp_cut(rng)) for _ in range(2)]
    runner.time_commands("`arpes --no-report`, the sharpest lines", lines)


def time_functions(runner, rng, options):
    """Time the remaining public functions."""
    runner.print_call_header()

    def draw_cold():
        return draw_bulk_and_fermion(rng, T_over_mu=10 ** rng.uniform(-8, -2))

    def draw_extremal():
        return hf.EinsteinMaxwell(T=0), hf.Fermion(0.0, rng.uniform(1, 2))

    def draw_dilatonic():
        return draw_bulk_and_fermion(rng, hf.GubserRocha, Q=rng.uniform(0.3, 4))

    series = random_theories.draw_series(rng, 0.25)
    fast_calls = {
        "`spectral`, Einstein-Maxwell": lambda: partial(
            hf.spectral, *draw_bulk_and_fermion(rng), OMEGA, K
        ),
        "`spectral`, Gubser-Rocha": lambda: partial(hf.spectral, *draw_dilatonic(), OMEGA, K),
        "`spectral`, T/μ from 1e-8 to 0.01": lambda: partial(hf.spectral, *draw_cold(), OMEGA, K),
        "`spectral`, T = 0": lambda: partial(hf.spectral, *draw_extremal(), OMEGA, K),
        "`spectral`, a subclass of the user's": lambda: partial(
            hf.spectral, draw_random_case("ads4", rng).bulk, draw_bulk_and_fermion(rng)[1], OMEGA, K
        ),
        "`spectral`, one point": lambda: partial(
            hf.spectral, *draw_bulk_and_fermion(rng), *rng.uniform(0, 2, 2)
        ),
        "`green`": lambda: partial(hf.green, *draw_bulk_and_fermion(rng), OMEGA, K),
        "`fermi_momentum`": lambda: partial(hf.fermi_momentum, *draw_extremal()),
        "`poles`": lambda: partial(
            hf.poles, *draw_bulk_and_fermion(rng), rng.uniform(0, 2), (-3, 3), (-2, 0)
        ),
        "`conductivity`, 50 points": lambda: partial(
            hf.conductivity, draw_dilatonic()[0], np.linspace(0.1, 5, 50)
        ),
        "`conductivity`, with axions and a magnetic field": lambda: partial(
            hf.conductivity,
            hf.EinsteinMaxwell(rng.uniform(0.2, 0.8), axion=1.0, magnetic_field=0.5),
            np.linspace(0.1, 5, 50),
        ),
        "`Action.black_hole`": lambda: partial(
            series.theory.black_hole, *rng.uniform([0.3, 0.2], [2, 2])
        ),
    }
    for name, create_call in fast_calls.items():
        runner.time_calls(name, [create_call() for _ in range(10)], repeat_count=3)

    def draw_rounded_problem():
        data, arguments = draw_problem(rng, "ads4", 0)
        return data.assign_coords(omega=data.omega.round(4), k=data.k.round(4)), arguments

    def draw_two_mass_problem():
        case, spectra = draw_random_case("ads4", rng), []
        for mass in (0.0, case.mass):
            omega, k = case.spectrum.omega.values, case.spectrum.k.values
            values = hf.spectral(case.bulk, hf.Fermion(mass), omega[:, None], k)
            spectra.append(hf.gridded(omega, k, values).assign_coords(mass=mass))
        return spectra, {"geometry": "ads4"}

    def bind_cut_fit(function, **extra_options):
        cut, cut_options = simulate_random_cut(rng)
        return partial(function, cut, **cut_options, **extra_options)

    slow_calls = {
        "`fit`, coordinates of four digits": lambda: bind_fit(*draw_rounded_problem()),
        "`fit`, two masses": lambda: bind_fit(*draw_two_mass_problem()),
        "`fit`, `compare=True`": lambda: bind_fit(*draw_problem(rng, "ads4", 0.01), compare=True),
        "`fit_mdcs`": lambda: bind_cut_fit(hf.fit_mdcs),
        "`fit_cut`, no geometry": lambda: bind_cut_fit(hf.fit_cut, geometry=False, progress=False),
    }
    for name, create_call in slow_calls.items():
        runner.time_calls(name, [create_call() for _ in range(3)])
    action = {"geometry": "ads4", "mass": 0.25, "model": "emd"}
    runner.time_calls("`fit`, an action", [bind_fit(series.simulate_spectra(rng, 0.01), action)])


def time_commands(runner, rng, options):
    """Time the remaining commands."""
    runner.print_command_header()
    runner.time_commands("`--help`", ["--help"] * 3, cold_count=0)
    runner.time_commands(
        "A bad option", ["fit a.csv --geometry ads4 --seed -1 -o out"] * 3, cold_count=0, status=2
    )
    charges = [f"{Q:.3f}" for Q in rng.uniform(1, 1.7, 3)]
    runner.time_commands(
        "The first `hf.spectral`", charges, program=[sys.executable, "-c", FIRST_CALL_SCRIPT]
    )
    for line in (
        "spectrum einstein-maxwell --Q X --mass 0.2 -o {out}.csv",
        "fermi einstein-maxwell --T 0 --charge X",
        "poles gubser-rocha --Q X --mass 0.2 --k 0.9",
        "conductivity gubser-rocha --Q X --omega 0.1:5:50 -o {out}.csv",
        "transport gubser-rocha --axion-over-mu X -o {out}.csv",
        "simulate --sample OD15K --temperature X -o {out}.csv",
    ):
        runner.time_commands(f"`{line.split()[0]}`", [line.replace("X", Q) for Q in charges])
    fits = [draw_problem(rng, "ads4") for _ in range(2)]
    runner.time_commands(
        "`fit`, with its report", [prepare_fit_command(runner, *fit, "") for fit in fits]
    )
    runner.time_commands(
        "`fit --no-report`, linewidths", [prepare_fit_command(runner, *draw_problem(rng, "liquid"))]
    )
    bind_fit(*fits[0])().save(runner.directory / "saved.nc")
    runner.time_commands(
        "`report --format pdf`", ["report saved.nc --format pdf -o {out}"], cold_count=0
    )
    line = prepare_arpes_command(runner, *simulate_random_cut(rng), "")
    runner.time_commands("`inspect`", [f"inspect {line.split()[1]} -o {{out}}.png"], cold_count=0)
    runner.time_commands("`arpes`, with its report", [line])


def time_large_inputs(runner, rng, options):
    """Time inputs of at least 100 times the usual size."""
    runner.print_call_header()
    for name, noise in (("with noise", 0.01), ("exact", 0)):
        calls = [bind_fit(*draw_problem(rng, "ads4", noise, (400, 250)))]
        runner.time_calls(f"`fit`, 100,000 points, {name}", calls)
    runner.print_command_header()
    for line in (
        prepare_fit_command(runner, *draw_problem(rng, "ads4")),
        "spectrum gubser-rocha --Q 2 -o {out}.nc",
    ):
        runner.run_command(line)
    grid = "--omega=-2:2:1000 --k 0:3:1000 -o {out}.nc"
    runner.time_commands(
        "`spectrum`, 1000 × 1000", [f"spectrum gubser-rocha --Q 2 {grid}"], cold_count=0
    )
    line = prepare_fit_command(runner, *draw_problem(rng, "ads4", 0.01, (400, 250)))
    runner.time_commands("`fit --no-report`, 100,000 points with noise", [line], cold_count=0)
    energy, k = np.linspace(-0.3, -0.01, 250), np.linspace(0, 0.7, 400)
    liquid = {"geometry": "ads2", "temperature": 8, "k_fermi": hf.SAMPLES["OD15K"].k_fermi}
    line = prepare_fit_command(runner, hf.liquid_spectrum("OD15K", 8, energy=energy, k=k), liquid)
    runner.time_commands("`fit --no-report`, 100,000 linewidths", [line], warm=False)
    instrument = hf.Instrument(counts=20_000 * 171 * 161 / 2000**2)
    energy, k = np.linspace(-0.3, 0.04, 2000), np.linspace(0.19, 0.51, 2000)
    cut = hf.simulate_cut(instrument=instrument, energy=energy, k=k)
    line = prepare_arpes_command(runner, cut, {"temperature": 8})
    runner.time_commands("`arpes --no-report`, 2000 × 2000", [line], warm=False)


def time_sampler(runner, rng, options):
    """Time `--posterior nuts`."""
    runner.print_command_header()
    for name, kind in (("AdS4", "ads4"), ("linewidths", "laboratory")):
        lines = [prepare_fit_command(runner, *draw_problem(rng, kind, x)) for x in NOISE[1:]]
        runner.run_command(lines[0])
        sampled = [f"{line} --posterior nuts" for line in lines]
        runner.time_commands(f"`fit --posterior nuts`, {name}", sampled, cold_count=0)


def time_studies(runner, rng, options):
    """Time the commands that run many fits."""
    runner.print_command_header()
    hf.write_spectrum(draw_problem(rng, "ads2", 0.01)[0], runner.directory / "swept.csv")
    shared = f'geometry = "ads2"\nreport = false\nseed = {list(range(20))}'
    study = f'command = "fit"\n[options]\n{shared}\n[[case]]\ninput = "swept.csv"\n'
    (runner.directory / "study.toml").write_text(study)
    runner.run_command("fit swept.csv --geometry ads2 --no-report -o {out}")
    runner.time_commands(
        "`sweep`, 20 fits", ["sweep study.toml --workers 2 -o {out}"], cold_count=0
    )
    runner.time_commands(
        "`reproduce table1 table2`", ["reproduce table1 table2 -o {out}"], warm=False
    )


def main():
    sections = {
        "targets": time_targets,
        "python": time_functions,
        "commands": time_commands,
        "sizes": time_large_inputs,
        "studies": time_studies,
        "sampler": time_sampler,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--graphene", type=Path, help="graphene_152.ibw of the xARPES examples")
    parser.add_argument("--seed", type=int, default=2027, help="of the random inputs")
    parser.add_argument("--fits", type=int, default=80, help="how many warm fits are timed")
    options = parser.parse_args()
    compileall.compile_dir(Path(hf.__file__).parent, quiet=1)  # as an installer does
    with tempfile.TemporaryDirectory() as directory:
        runner = timing.BenchmarkRunner(
            Path(directory), timing.time_warm_call(baseline.compile_baseline_pass(), 9)
        )
        print(f"JAX {jax.__version__} on {jax.default_backend()}")
        print(f"One baseline pass: {runner.pass_seconds:.3f} s")
        for name in options.sections:
            start = time.perf_counter()
            print(f"\n## {name}")
            sections[name](runner, np.random.default_rng([options.seed, *name.encode()]), options)
            print(f"\nThe section took {time.perf_counter() - start:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
