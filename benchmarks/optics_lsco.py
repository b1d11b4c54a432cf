"""The measured LSCO: how well the others predict each temperature, and the command's time.

    python benchmarks/optics_lsco.py DIRECTORY [predictions|time]

DIRECTORY holds lsco-p024-epsilon.txt and lsco-p024-resistivity.txt.
"""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import holofermi as hf
from holofermi.io.compilation import use_compile_cache
from holofermi.optics.run import analyse_optics
from holofermi.optics.settings import OpticsSettings

SETTINGS = OpticsSettings(6.605, energy_range=(0.05, 0.4), temperature_range=(40, 300))
MODELS = ("learned-geometry", "power-law-liquid")


def print_predictions(directory):
    """Print each spectrum's misfit: in the fit of all, and under the fit of the others."""
    use_compile_cache()
    data = hf.read_optics(directory / "lsco-p024-epsilon.txt")
    whole = analyse_optics(data, SETTINGS, lambda line: None)[1].analysis
    print("T (K)", *(f"{name}: fitted, left out" for name in MODELS), sep=" | ")
    for index, temperature in enumerate(whole.measurement.temperatures):
        rest = analyse_optics(data.drop_sel(temperature=temperature), SETTINGS, lambda line: None)
        analysis, cells = rest[1].analysis, []
        spectrum = [whole.measurement.spectra[index]]
        left_out = replace(analysis.measurement, spectra=spectrum)
        left_out.__dict__["lines"] = analysis.measurement.lines
        for name in MODELS:
            fit = analysis.models[name]
            nuisance = replace(fit.dataset.nuisance, bins=left_out.build_bins(left_out.window))
            prediction = replace(fit, dataset=replace(fit.dataset, nuisance=nuisance))
            misfits = whole.models[name].compute_misfit(index), prediction.compute_misfit()
            cells.append("{:.1%}, {:.1%}".format(*misfits))
        print(f"{temperature:g}", *cells, sep=" | ", flush=True)


def measure_seconds(call, who):
    """Return the wall time and the CPU time of `call`."""
    before, start = resource.getrusage(who), time.perf_counter()
    call()
    wall, after = time.perf_counter() - start, resource.getrusage(who)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_times(directory):
    from baseline import compile_baseline_pass

    baseline_pass = compile_baseline_pass()
    with tempfile.TemporaryDirectory() as output:
        command = [
            *(sys.executable, "-m", "holofermi", "optics", directory / "lsco-p024-epsilon.txt"),
            *("--layer-spacing", "6.605", "--temperature-range", "40:300", "-o", output),
            *("--resistivity", directory / "lsco-p024-resistivity.txt", "--overwrite"),
        ]
        for _ in range(3):  # the first run may fill the compile cache
            passes = [measure_seconds(baseline_pass, resource.RUSAGE_SELF) for _ in range(5)]
            pass_wall, pass_cpu = (sorted(times)[2] for times in zip(*passes, strict=True))
            wall, cpu = measure_seconds(
                lambda: subprocess.run(command, check=True, capture_output=True),
                resource.RUSAGE_CHILDREN,
            )
            print(
                f"wall {wall:.1f} s = {wall / pass_wall:.0f} passes of {pass_wall:.3f} s;", end=" "
            )
            print(f"CPU {cpu:.1f} s = {cpu / pass_cpu:.0f} passes of {pass_cpu:.3f} s", flush=True)


if __name__ == "__main__":
    for part in sys.argv[2:] or ("predictions", "time"):
        {"predictions": print_predictions, "time": print_times}[part](Path(sys.argv[1]))
