"""Measure the coverage of the 95% intervals on spectra with realistic systematic errors.

    python benchmarks/calibration.py [draws] [stream] [part of a scenario's name ...]

Each scenario has `draws` spectra of 800 points; every second one has a sigma column. No draw is
excluded. Tests use stream 0, the method was tuned on streams below 100, and the manual quotes 700.
"""

import sys
import time
import zlib

import numpy as np
import pandas as pd
from scenarios import SCENARIOS, simulate_measurement

import holofermi as hf

FIELDS = ("f", "h", "qA")


def run_trial(name, stream, index, **options):
    case, spectrum, arguments = simulate_measurement(
        SCENARIOS[name], [stream, zlib.crc32(name.encode()), index]
    )
    start = time.process_time()
    result = hf.fit(spectrum, **arguments | options, progress=False)
    row = {"scenario": name, "draw": index, "seconds": time.process_time() - start}
    row |= {"ok": result.status == "ok", "reasons": result.reasons}
    for field, truth in case.fields.items():
        low, high = result[f"{field}_lo"][1:-1], result[f"{field}_hi"][1:-1]
        row[field] = np.mean((low <= truth[1:-1]) & (truth[1:-1] <= high))
        row[f"width of {field}"] = np.median(high - low) / 2
    missed = {
        index: not (interval[0] <= truth <= interval[1])
        for index, truth in case.numbers.items()
        if not isinstance(interval := result.intervals[index], str)
    }
    # The number that a user would quote first.
    is_primary_missed = next(
        (missed[key] for key in ("mass", "nu_kF", "T_H") if key in missed), False
    )
    row |= {
        "wrong": row["ok"] and is_primary_missed,
        "any wrong": row["ok"] * np.mean(list(missed.values())),
    }
    width = "nu_kF" if "nu_kF" in missed else "h0"
    interval = result.intervals[width]
    return row | {
        "width": np.nan if isinstance(interval, str) else np.ptp(interval) / np.sum(interval)
    }


def run_trials(names, draw_count, stream):
    return pd.DataFrame(
        run_trial(name, stream, draw_index) for name in names for draw_index in range(draw_count)
    )


def tabulate_coverage(rows):
    """Return the coverage in percent. Band coverage counts only fits with status "ok"."""
    rows = rows.assign(**{field: rows[field].where(rows.ok) for field in FIELDS})
    groups = pd.concat([rows, rows.assign(scenario="all")]).groupby("scenario", sort=False)
    percentages = 100 * groups[["ok", "wrong", "any wrong", *FIELDS]].mean()
    return percentages.assign(width=100 * groups.width.median(), seconds=groups.seconds.mean())


if __name__ == "__main__":
    draw_count, random_stream = (
        int(word) for word in [*sys.argv[1:3], *("50", "500")[len(sys.argv) - 1 :]]
    )
    scenario_names = [
        name for name in SCENARIOS if any(part in name for part in sys.argv[3:] or [""])
    ]
    trials = run_trials(scenario_names, draw_count, random_stream)
    print(tabulate_coverage(trials).to_string(float_format="{:.1f}".format))
    for _, fit in trials[~trials.ok].iterrows():
        print(f"{fit.scenario}, draw {fit.draw}: {' '.join(fit.reasons)[:150]}")
