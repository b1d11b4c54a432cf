import pytest

from holofermi import InputError
from holofermi.sweep import figures
from holofermi.sweep.study import read_study

CASE = '[[case]]\ninput = "a.csv"\ngeometry = "ads2"\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.csv").write_text("data")

    def read(text):
        (tmp_path / "study.toml").write_text(f'\ufeffcommand = "fit"\r\n{text}', encoding="utf-8")
        return read_study(tmp_path / "study.toml")

    return read


def test_cases_combine_with_and_override_options(read):
    runs = read(f"[options]\nseed = [0, 1]\nk-fermi = 0.4\n{CASE}{CASE}k_fermi = [0.5, -1]\n")
    pairs = [(run.options["seed"], run.options["k_fermi"]) for run in runs]
    assert pairs == [(0, 0.4), (1, 0.4), (0, 0.5), (0, -1), (1, 0.5), (1, -1)]
    assert [bool(run.input_error) for run in runs] == [k < 0 for _, k in pairs]
    assert len({run.name for run in runs}) == 6


def test_run_name_is_independent_of_option_spelling(read):
    (first,) = read(f"{CASE}temperature = 8")
    (second,) = read(f"[options]\nseed = 0\ntemperature = 8.0\n{CASE}labels.doping = 0.1")
    assert first.name == second.name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[options\n", "line 2"),
        (f"{CASE}temprature = 8", "Did you mean temperature"),
        (f"{CASE}seed = []", "empty list"),
        (f"{CASE}k-fermi = 1\nk_fermi = 2", "twice"),
        (CASE.replace("[[case]]", "[case]"), "double brackets"),
        ('[[case]]\ninput = "a.csv"', "case 1 has no geometry"),
        (f"{CASE}mass = -3", "no run can start"),
        (f"{CASE}seed = {list(range(400))}\nmass = {list(range(400))}", "160,000 runs"),
    ],
)
def test_invalid_study_is_rejected(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_figure_has_series_per_setting_and_omits_undetermined_values():
    rows = [
        {"doping": p, "k-fermi": 0.5 - p, "temperature": T, "input": f"{p}-{T}", "status": "ok"}
        | {"alpha": p + T, "alpha_err": 0.1, "T_H": 1.0}
        for p in (0.1, 0.2)
        for T in (8, 20)
    ]
    axes = figures.find_swept_axes(rows, ["doping", "temperature", "k-fermi", "input"])
    assert axes == ["doping", "temperature"]
    (ax,) = figures.plot_against_axis(rows, "temperature", axes).axes
    assert [series[0].get_xydata().tolist() for series in ax.containers] == [
        [[8, 8.1], [20, 20.1]],
        [[8, 8.2], [20, 20.2]],
    ]
