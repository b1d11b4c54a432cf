"""No command replaces, removes or renames its own input, even with --overwrite."""

import shutil
from pathlib import Path

import pytest

import holofermi as hf
from holofermi.io.output import stage_directory

BACKGROUND = "z,f,h,A\n0,1,1,0\n0.5,0.875,1,0\n1,0,1,0\n"
TABLE = "table bulk.csv --geometry ads4"


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_rejected(holofermi, command_line):
    files = read_files()
    result = holofermi(f"{command_line} --overwrite")
    assert result.status == 2 and "input" in result.err and "another --output" in result.err
    assert read_files() == files


@pytest.mark.parametrize(
    "command", ["spectrum {}", "fermi {}", "poles {} --k 1", "pole-skipping {}"]
)
def test_output_file_cannot_be_background_table(holofermi, command):
    Path("bulk.csv").write_text(BACKGROUND)
    assert_rejected(holofermi, f"{command.format(TABLE)} -o {Path('bulk.csv').resolve()}")


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("name", ["out.csv", "out.pdf", "out-figure.csv"])
def test_no_output_file_can_be_link_to_input(holofermi, link, name):
    Path("bulk.csv").write_text(BACKGROUND)
    link(Path(name), "bulk.csv")
    assert_rejected(holofermi, f"spectrum {TABLE} --format pdf -o out.csv")


def test_figure_numbers_cannot_replace_inspected_cut(holofermi):
    assert holofermi("simulate -o cut-figure.csv").status == 0
    assert_rejected(holofermi, "inspect cut-figure.csv -o cut.pdf")


@pytest.mark.parametrize(
    "command_line",
    [
        "fit out/data.csv --geometry ads4",
        "fit link.csv --geometry ads4",
        "fit copy.csv --geometry ads4 --mass 0.1 --entropy out/entropy.csv",
        "arpes out/data.csv --temperature 8 --no-geometry",
        "arpes copy.csv --gold out/data.csv --temperature 8 --no-geometry",
        "report out",
        "report out/fit.nc",
        "sweep study.toml",
    ],
)
def test_overwriting_result_cannot_remove_input(holofermi, command_line):
    with stage_directory("out") as directory:
        shutil.copy(hf.example("generic-noisy"), directory / "data.csv")
        shutil.copy(Path(__file__).parents[1] / "reference" / "format-2.nc", directory / "fit.nc")
        (directory / "entropy.csv").write_text("entropy,error\n12,1\n")
    shutil.copy("out/data.csv", "copy.csv")
    Path("link.csv").symlink_to("out/data.csv")
    Path("study.toml").write_text(
        'command = "fit"\n[options]\ngeometry = "ads4"\ninput = "link.csv"'
    )
    assert_rejected(holofermi, f"{command_line} -o out")


def test_sweep_cannot_move_input_with_superseded_run(holofermi):
    Path("out/run").mkdir(parents=True)
    Path("out/run/run.json").write_text("{}")
    Path("out/run/a.csv").write_text("data")
    Path("study.toml").write_text(
        'command = "fit"\n[options]\ngeometry = "ads4"\ninput = "out/run/a.csv"'
    )
    assert_rejected(holofermi, "sweep study.toml -o out")
