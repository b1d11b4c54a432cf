"""Time a million scattered points and a batch of fits beside diffrax, on JAX's default device.

python benchmarks/accelerator.py [--points N] [--fits N] [--seed N]
"""

import argparse
from functools import partial

import baseline
import jax
import numpy as np
import timing
from synthetic import KINDS, draw_random_case

import holofermi as hf


def compare_scattered_points(rng, point_count):
    timing.print_header("Scattered points", "Baseline", "`hf.spectral` (ratio)", "Difference")
    for name, grid, compile_spectrum, model in (
        (
            "Einstein-Maxwell",
            baseline.ADS4_POINTS,
            baseline.compile_ads4_spectrum,
            (hf.EinsteinMaxwell(1.0), hf.Fermion(baseline.MASS)),
        ),
        (
            "Cuprate window",
            baseline.CUPRATE_POINTS,
            baseline.compile_cuprate_spectrum,
            (hf.AdS2BlackHole(1 / (2 * np.pi), baseline.CUPRATE_H0), hf.Fermion()),
        ),
    ):
        points = [rng.uniform(axis.min(), axis.max(), point_count) for axis in grid]
        calls = compile_spectrum(points), partial(hf.spectral, *model, *points)
        baseline_seconds, seconds = (timing.time_warm_call(call, 3) for call in calls)
        difference = np.median(abs(np.asarray(calls[0]()) / calls[1]() - 1))
        cell = f"{seconds:.3g} s ({baseline_seconds / seconds:.3g})"
        timing.print_row(name, f"{baseline_seconds:.3g} s", cell, f"{difference:.1g}")


def time_fits(rng, fit_count):
    runner = timing.BenchmarkRunner(
        None, timing.time_warm_call(baseline.compile_baseline_pass(), 5)
    )
    print(f"\nOne baseline pass: {runner.pass_seconds:.3f} s")
    runner.print_call_header()
    cases = [draw_random_case(KINDS[index % len(KINDS)], rng) for index in range(fit_count)]
    calls = [
        partial(hf.fit, case.add_noise(rng, 0.01), **case.arguments, progress=False)
        for case in cases
    ]
    runner.time_calls("`fit`, 1% noise", calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--fits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    rng = np.random.default_rng(options.seed)
    compare_scattered_points(rng, options.points)
    time_fits(rng, options.fits)


if __name__ == "__main__":
    main()
