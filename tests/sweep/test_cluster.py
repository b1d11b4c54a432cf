import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import holofermi as hf

HEAD = 'command = "fit"\n[options]\ngeometry = "ads4"\n'


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler, and two worker processes whose working directory is not the client's."""
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        preload=[str(Path(__file__).with_name("stand_in.py"))],
    ) as started:
        yield started


@pytest.fixture
def line(cluster):
    return f"sweep study.toml -o out --scheduler {cluster.scheduler_address}"


def write_stub(name, **script):
    Path(f"{name}.json").write_text(json.dumps({"log": str(Path("log").resolve()), **script}))


def list_started_runs():
    """The name, seed and process of every run that a worker has started."""
    return (
        [row.split() for row in Path("log").read_text().splitlines()]
        if Path("log").exists()
        else []
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_client(line):
    command = [sys.executable, "-c", "from holofermi.cli import main; main()", *line.split()]
    return subprocess.Popen([*command, "--no-report"])


def test_sweep_of_real_fits_writes_table_and_report(holofermi, line):
    holofermi("spectrum einstein-maxwell --Q 1 --mass 0.25 --omega -1:1:10 --k 0:2:6 -o rn.csv")
    Path("junk.csv").write_text("nothing")
    Path("study.toml").write_text(
        HEAD + 'mass = 0.25\nmodel = "einstein-maxwell"\nno-report = true\n'
        'input = ["rn.csv", "junk.csv", "absent.csv"]\n'
    )
    result = holofermi(line)
    assert result.status == 1 and "junk.csv has no header" in result.err
    table = pd.read_csv("out/results.csv")
    assert list(table.status) == ["ok", "failed", "failed"]
    assert table.T_H[0] == pytest.approx(0.5 / np.pi, rel=1e-6)
    assert table.T_H_lo[0] <= table.T_H[0] <= table.T_H_hi[0]
    assert hf.load(f"out/{table.run[0]}/fit.nc").summary["status"] == "ok"
    assert "The geometries" in Path("out/report.html").read_text()


def test_local_workers_run_arpes_with_its_options(holofermi):
    holofermi("simulate -o cut.nc")
    Path("study.toml").write_text(
        'command = "arpes"\n[options]\ninput = "cut.nc"\ntemperature = 8\n'
        'no-geometry = true\nno-report = true\nk-range = ["3:4", "0.2:0.6"]\n'
    )
    assert holofermi("sweep study.toml -o out --workers 1 --no-report").status == 1
    table = pd.read_csv("out/results.csv")
    assert "`k_range`" in table.error[0]
    assert table.k_F[1] == pytest.approx(0.41, abs=1e-3)
    assert hf.load(f"out/{table.run[1]}").k_F == pytest.approx(table.k_F[1])


def test_only_changed_or_crashed_runs_are_repeated(holofermi, line):
    (
        write_stub("stub-a"),
        write_stub("stub-b"),
        write_stub("stub-bad", fails="input"),
        write_stub("stub-crash", fails="crash"),
    )
    study = HEAD + 'input = ["stub-a.json", "stub-b.json", "stub-bad.json", "stub-crash.json"]\n'

    def run_and_list_started(options=""):
        before = len(list_started_runs())
        Path("study.toml").write_text(study + options)
        assert holofermi(f"{line} --no-report").status == 1
        return sorted(f"{name[5:]}{seed}" for name, seed, _ in list_started_runs()[before:])

    assert run_and_list_started() == ["a0", "b0", "bad0", "crash0"]
    table = pd.read_csv("out/results.csv")
    assert table.error[2] == "stub-bad.json, line 3: no good"
    assert run_and_list_started("seed = 0") == ["crash0"]
    write_stub("stub-b", nu=0.7)
    Path("out", table.run[0], "fit.nc").unlink()
    assert run_and_list_started() == ["a0", "b0", "crash0"]
    assert pd.read_csv("out/results.csv").nu_kF[1] == 0.7
    assert run_and_list_started("seed = 1") == ["a1", "b1", "bad1", "crash1"]
    assert len(list(Path("out").glob("*/run.json"))) == 4
    assert run_and_list_started("seed = [0, 1]") == ["crash0", "crash1"]
    assert not list(Path("out").glob("*.kept-*"))


def test_killed_client_leaves_only_complete_runs_and_resumes(holofermi, line):
    write_stub("stub-quick"), write_stub("stub-slow", gate=str(Path("gate").resolve()))
    Path("study.toml").write_text(HEAD + 'input = ["stub-quick.json", "stub-slow.json"]\n')
    with start_client(line) as client:
        try:
            wait_until(
                lambda: len(list_started_runs()) == 2 and list(Path("out").glob("stub-*/run.json"))
            )
            assert "Another sweep" in holofermi(line).err
        finally:
            client.kill()
            client.wait()
            Path("gate").touch()
    assert [path.name[:10] for path in Path("out").glob("[!.]*")] == ["stub-quick"]
    Path("out/.holofermi-0123/new").mkdir(parents=True)
    assert holofermi(f"{line} --no-report").status == 0
    assert sorted(name for name, *_ in list_started_runs()) == [
        "stub-quick",
        "stub-slow",
        "stub-slow",
    ]
    assert not Path("out/.holofermi-0123").exists()


def test_run_of_killed_worker_is_rescheduled(holofermi, line):
    write_stub("stub", gate=str(Path("gate").resolve()))
    Path("study.toml").write_text(HEAD + 'input = "stub.json"\nseed = [0, 1, 2]\n')
    with start_client(line) as client:
        try:
            wait_until(lambda: len(list_started_runs()) == 2)
            os.kill(int(list_started_runs()[0][2]), signal.SIGKILL)
        finally:
            Path("gate").touch()
    assert client.returncode == 0
    assert list(pd.read_csv("out/results.csv").status) == ["ok"] * 3


def test_report_plots_against_labels_and_escapes_text(holofermi, line):
    write_stub("stub-a", nu=0.5), write_stub("stub-b", nu=0.8)
    cases = (
        f'[[case]]\ninput = "stub-{name}.json"\n'
        f'labels = {{ doping = {doping}, nu_kF = 9, note = "=<b>$\\\\x{name}$" }}\n'
        for name, doping in (("a", 0.1), ("b", 0.2))
    )
    Path("study.toml").write_text(HEAD + 'dipole = "fit"\n' + "".join(cases))
    assert holofermi(line).status == 0
    table, page = pd.read_csv("out/results.csv"), Path("out/report.html").read_text()
    assert list(table.nu_kF) == [0.5, 0.8] and list(table.label_nu_kF) == [9, 9]
    assert (table.dipole[0], table.option_dipole[0]) == (0.3, "fit")
    assert table.note[0].startswith("'=")
    assert "Against doping" in page and "<b>" not in page


def test_unrelated_output_directory_is_rejected(holofermi, line):
    write_stub("stub")
    Path("study.toml").write_text(HEAD + 'input = "stub.json"\n')
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    assert holofermi(line).status == 2
    assert Path("out/results.csv").read_text() == "mine"


def test_study_never_mixes_versions(holofermi, line, monkeypatch):
    write_stub("stub")
    Path("study.toml").write_text(HEAD + 'input = "stub.json"\n')
    assert holofermi(f"{line} --no-report").status == 0
    (record,) = Path("out").glob("*/run.json")
    record.write_text(record.read_text().replace(hf.__version__, "0.0.1"))
    assert "another version" in holofermi(f"{line} --no-report").out
    assert len(list_started_runs()) == 2 and len(list(Path("out/superseded").glob("*/fit.nc"))) == 1
    assert list(pd.read_csv("out/results.csv").holofermi_version) == [hf.__version__]

    monkeypatch.setattr("holofermi.sweep.cluster.VERSION", "9.9")
    result = holofermi(f"{line} --overwrite")
    assert result.status == 2 and f"A worker has holofermi {hf.__version__}" in result.err
    assert len(list_started_runs()) == 2


def test_joint_inputs_and_option_files_are_sent_to_worker(holofermi, line):
    write_stub("stub")
    Path("hot.csv").write_text("hot")
    study = 'command = "arpes"\n[options]\ninput = [["stub.json", "hot.csv"]]\ngold = "gold.csv"\n'
    Path("study.toml").write_text(study + 'temperature = "8,100"')
    for gold in ("first", "second"):
        Path("gold.csv").write_text(gold)
        assert holofermi(f"{line} --no-report").status == 0
        assert [file.read_text() for file in Path("out").glob("*/beside.txt")] == [f"hot {gold}"]
