"""Preloaded by the test's workers: an input named stub*.json gets a scripted result, and no fit."""

import json
import os
import time
from pathlib import Path

from holofermi.errors import InputError
from holofermi.sweep import task

# Dask loads this file twice.
fit = vars(task).setdefault("_real_run", task._run)


def run_stub(command, files, output_directory, options):
    file = files[0]
    if not file.name.startswith("stub"):
        return fit(command, files, output_directory, options)
    script = json.loads(file.read_text())
    with Path(script["log"]).open("a") as log:
        log.write(f"{file.stem} {options.get('seed', 0)} {os.getpid()}\n")
    while "gate" in script and not Path(script["gate"]).exists():
        time.sleep(0.02)
    if script.get("fails") == "input":
        raise InputError(f"{file}, line 3: no good")
    if script.get("fails") == "crash":
        raise MemoryError
    output_directory.mkdir()
    (output_directory / "fit.nc").write_text("a result")
    extra_files = [*files[1:], *filter(None, [options.get("gold")])]
    (output_directory / "beside.txt").write_text(" ".join(path.read_text() for path in extra_files))
    nu = script.get("nu", 0.5)
    intervals = {"nu_kF": [nu - 0.1, nu + 0.1], "dipole": [0.2, 0.4]}
    return {"status": "ok", "nu_kF": nu, "dipole": 0.3, "intervals": intervals}


task._run = run_stub
