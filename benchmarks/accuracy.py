"""The maximum field error of fits to exact spectra: Table 1 with 10 seeds, and random backgrounds.

python benchmarks/accuracy.py

Each spectrum is fitted twice: with `ideal=True`, and with the default nuisance parameters.
"""

import functools
from collections import Counter

import numpy as np
from synthetic import KINDS, Z, compute_field_errors, draw_random_case

import holofermi as hf
from holofermi.paper import cases, published

SEED_COUNT, BACKGROUND_COUNT = 3, 10


def print_error_row(name, problems):
    """Print one table row. Each of `problems` is (spectrum, fit arguments, true fields)."""
    cells, statuses = [], Counter()
    for ideal in (True, False):
        fits = [
            (hf.fit(data, **arguments, ideal=ideal, progress=False), true_fields)
            for data, arguments, true_fields in problems
        ]
        errors = [max(compute_field_errors(*pair).values()) for pair in fits]
        cells += [f"{np.median(errors):.0e}", f"{max(errors):.0e}"]
        statuses.update(result.status for result, _ in fits)
    print(f"| {name} | {' | '.join(cells)} | {dict(statuses)} |", flush=True)


print("| Spectra | Ideal: median | Worst | Default: median | Worst | Status |\n" + "|---" * 6 + "|")
for model, Q in published.TABLE_1.index:
    case = cases.build_benchmark_case(model, Q)
    spectrum, bulk = (
        case.compute_target_spectrum(functools.partial(hf.spectral, tolerance=1e-11)),
        case.truth,
    )
    truth = {"f": bulk.f(Z), "h": bulk.h(Z), "qA": case.fermion.charge * bulk.A(Z)}
    fit_arguments = {"geometry": "ads4", "mass": case.fermion.mass}
    print_error_row(
        case.title,
        [(spectrum, fit_arguments | {"seed": seed}, truth) for seed in range(SEED_COUNT)],
    )
for kind in (*KINDS, "ads4, mass inferred"):
    random_cases = [
        draw_random_case(kind, np.random.default_rng([3, seed])) for seed in range(BACKGROUND_COUNT)
    ]
    overrides = {"mass": None} if "inferred" in kind else {}
    print_error_row(
        f"Random, {kind}",
        [
            (random_case.spectrum, random_case.arguments | overrides, random_case.fields)
            for random_case in random_cases
        ],
    )
