"""The complete protocol of Section 5.3 on the collocation solver: accuracy and run time.

python benchmarks/protocol.py [--seed N] [einstein-maxwell gubser-rocha UD32K]
"""

import argparse
import time
import timeit

from baseline import compile_baseline_pass

from holofermi.paper import cases
from holofermi.paper.settings import ReproduceSettings
from holofermi.paper.study import FIELDS, Study
from holofermi.paper.tables import build_liquid_row, compute_field_error

CASES = {
    "einstein-maxwell": cases.build_benchmark_case("einstein-maxwell", 1.0),
    "gubser-rocha": cases.build_benchmark_case("gubser-rocha", 1.0),
    "UD32K": cases.build_cuprate_case("UD32K", 8),
}


def compute_metrics(case_fit):
    if case_fit.case.truth is None:
        return build_liquid_row(case_fit) | {"h0": case_fit.result.h0}
    result, truth = case_fit.result, case_fit.true_fields
    errors = {f"{name}_mre": compute_field_error(result[name], truth[name]) for name in FIELDS}
    return {"loss": result.loss, **errors, "status": result.status}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pass_seconds = min(timeit.repeat(compile_baseline_pass(), number=1, repeat=5))
    print(f"baseline pass: {pass_seconds:.3f} s")
    settings = ReproduceSettings.from_options((), "paper", "collocation", 1.0, options.seed)
    for name in options.cases:
        wall, cpu = time.perf_counter(), time.process_time()
        case_fit = Study(settings, lambda line: None).fit_case(CASES[name])
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        metrics = ", ".join(
            f"{key} {value if isinstance(value, str) else format(value, '.4g')}"
            for key, value in compute_metrics(case_fit).items()
        )
        cost = f"{wall:.0f} s ({cpu:.0f} s of CPU), {wall / pass_seconds:.0f} baseline passes"
        print(f"{name}: {cost}; {metrics}", flush=True)


if __name__ == "__main__":
    main()
