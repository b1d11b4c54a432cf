"""The self-energy beside xARPES's on its two cuts, and a series beside its cuts one by one.

    python -m venv peer && peer/bin/pip install xarpes==1.0.2
    python benchmarks/arpes_peer.py DIRECTORY peer/bin/python

DIRECTORY holds `graphene_152.ibw` and `xarpes-verification.nc`. Times are CPU seconds of a second
call, on one thread, with the cut already read.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import holofermi as hf

# The windows are those of xARPES's examples.
CUTS = {
    "graphene": (
        "graphene_152.ibw",
        {"temperature": 50, "normal_emission": 2.28, "energy_resolution": 0.01},
        {"k_range": (0.1, 0.55), "energy_range": (-0.246, 0.03)},
    ),
    "verification": (
        "xarpes-verification.nc",
        {"temperature": 10, "normal_emission": 0, "energy_resolution": 0.0025},
        {"k_range": (0.1, 0.48), "energy_range": (-0.08, 0.01)},
    ),
}


def time_fit(cut, **options):
    start = time.process_time()
    summary = hf.fit_cut(cut, geometry=False, progress=False, **options).summary
    return time.process_time() - start, summary


def run_xarpes(name, cut, python):
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory) / "cut.npz"
        np.savez(file, intensities=cut.values, angles=cut.angle, ekin=cut.kinetic_energy)
        command = [python, Path(__file__).with_name("arpes_xarpes.py"), name, file]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return json.loads(subprocess.check_output(command, env=one_thread).splitlines()[-1])


def compare_with_xarpes(name, directory, python):
    file, calibration, window = CUTS[name]
    cut, options = hf.read_cut(directory / file), calibration | window | {"angle_resolution": 0.1}
    time_fit(cut, **options)
    (seconds, summary), peer = time_fit(cut, **options), run_xarpes(name, cut, python)
    ours = {"cpu_seconds": seconds} | {key: summary[key] for key in ("verdict", "chi2", "bands")}
    return {"ours": ours, "xarpes": peer, "time ratio": seconds / peer["cpu_seconds"]}


def time_series():
    series = hf.simulate_cut(temperature=[8, 50, 100, 170, 250], offset=0.04)
    apart = sum(
        time_fit(cut.drop_vars("temperature"), temperature=cut.temperature.item())[0]
        for cut in series
    )
    together = time_fit(series)[0]
    return {"together": together, "one by one": apart, "time ratio": together / apart}


if __name__ == "__main__":
    figures = {name: compare_with_xarpes(name, Path(sys.argv[1]), sys.argv[2]) for name in CUTS}
    print(json.dumps(figures | {"series": time_series()}, indent=1))
