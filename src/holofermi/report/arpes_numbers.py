"""The numbers of an ARPES summary as rows of text, for the terminal and the report.

If the summary is not `reliable`, each fitted number is rounded and has no error.
"""

import math
from collections.abc import Sequence

from holofermi.report.arpes_migration import Summary
from holofermi.report.intervals import NOT_DETERMINED, format_with_interval

type Rows = list[Sequence[str]]  # a header and the rows below it; empty if there is no table

MEV_PER_EV = 1e3
NOT_QUOTABLE = "not to be quoted"
_SLOPE_KEYS = ("G0_slope", "lambda_slope", "lambda_phonon_slope")
_MAX_UNRELIABLE_DECIMALS = 3  # 1 meV, for a Fermi level on an axis of kinetic energy


def is_custom(summary: Summary) -> bool:
    """Return whether the user gave the self-energy, so that no laws were compared."""
    return summary["rival_model"] is None


def format_with_error(
    value: float | None, error: float | None, unit: str = "", is_reliable: bool = True
) -> str:
    """Format `value` to two digits of its `error`; unless `is_reliable`, roughly and alone."""
    if value is None:
        return NOT_DETERMINED
    if not error:
        return f"{value:z.4g} {unit}".strip()
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 6)
    if is_reliable:
        return f"{value:z.{decimals}f} ± {error:.{decimals}f} {unit}".strip()
    decimals = min(max(decimals - 1, 0), _MAX_UNRELIABLE_DECIMALS)
    return f"about {value:z.{decimals}f} {unit}".strip()


def format_entry(summary: Summary, key: str, unit: str = "", record: Summary | None = None) -> str:
    """Format `key` of the `summary`, or of a `record` in it such as a band or a cut."""
    record = record or summary
    return format_with_error(record.get(key), record.get(f"{key}_err"), unit, summary["reliable"])


def format_gap(summary: Summary, cut: Summary, key: str = "gap") -> str:
    if cut[key] is None:
        return "none"
    gap, error = MEV_PER_EV * cut[key], cut[f"{key}_err"]
    if error is None or not summary["reliable"]:
        return f"about {gap:.0f} meV"
    return format_with_error(gap, MEV_PER_EV * error, "meV")


def build_parameter_rows(summary: Summary) -> list[tuple[str, str]]:
    """Return (name, text) of what all bands and cuts share. Errors are one standard deviation."""
    rows = {} if is_custom(summary) else _build_law_rows(summary) | _build_band_rows(summary)
    if summary["nu_kF_learned"] is not None and is_custom(summary):
        rows["nu(k_F)"] = format_entry(summary, "nu_kF_learned")
    if len(summary["datasets"]) == 1:
        (cut,) = summary["datasets"]
        rows["Fermi level"] = format_entry(summary, "fermi_level", "eV", cut)
        if cut["gap"] is not None:
            rows["gap"] = format_gap(summary, cut)
        if cut.get("pairing_gap") is not None:
            rows["pairing gap"] = format_gap(summary, cut, "pairing_gap")
    if not summary["reliable"]:
        rows = {
            name: text if text == NOT_DETERMINED else f"{text}; {NOT_QUOTABLE}"
            for name, text in rows.items()
        }
    return list((rows | _build_fit_rows(summary)).items())


def _build_law_rows(summary: Summary) -> dict[str, str]:
    def format_with_model(key: str, model_key: str, suffix: str = "") -> str:
        text = format_entry(summary, key)
        return text if text == NOT_DETERMINED else f"{text} ({summary[model_key]}{suffix})"

    is_doubtful = summary["reliable"] and summary["verdict"] != "supported"
    rows = {
        "alpha": format_with_model("alpha", "alpha_model"),
        "beta": format_entry(summary, "beta"),
        "k_dependence": format_entry(summary, "k_dependence"),
        "nu(k_F)": format_with_model("nu_kF", "geometry_model", f"; {NOT_QUOTABLE}" * is_doubtful),
    }
    if summary["nu_kF_learned"] is not None:
        rows["  if learned"] = format_entry(summary, "nu_kF_learned")
    return rows


def _build_band_rows(summary: Summary) -> dict[str, str]:
    rows, bands = {}, summary["bands"]
    # The summary's k_F and v_F come from the MDCs if the fit of the image leaves them undetermined.
    if len(bands) == 1 or all(band["v_F"] != summary["v_F"] for band in bands):
        rows["k_F"] = format_entry(summary, "k_F", "1/Å")
        rows["v_F"] = format_entry(summary, "v_F", "eV Å")
    if len(bands) == 1:
        rows |= {
            "bare velocity": format_entry(summary, "v_bare", "eV Å"),
            "lambda": format_entry(summary, "lambda"),
            "lambda_phonon": format_entry(summary, "lambda_phonon"),
            "phonon peaks": _format_peaks(bands[0]),
        }
        if len(summary["datasets"]) == 1:
            rows["G0"] = format_entry(summary, "G0", "eV")
    slopes = [
        f"{key.removesuffix('_slope')} {format_entry(summary, key)}"
        for key in _SLOPE_KEYS
        if summary.get(key) is not None
    ]
    return rows | ({"d ln/d ln k": ", ".join(slopes)} if slopes else {})


def _build_fit_rows(summary: Summary) -> dict[str, str]:
    misfit = f"{summary['described_by']}, reduced χ² on blocks {summary['chi2']:.2f}"
    if summary["described_by"] == summary["preferred_model"]:
        rows = {"model" if is_custom(summary) else "best model": misfit}
    else:
        rows = {"best model": summary["preferred_model"], "better control": misfit}
    if discrepancy := summary["discrepancy"]:
        rows["discrepancy"] = f"{discrepancy:.1%} of the intensity"
    if sampler := summary.get("sampler"):
        r_hat = math.inf if sampler["r_hat"] is None else sampler["r_hat"]
        rows["sampler"] = (
            f"{sampler['draws']} draws, {sampler['ess'] or 0:.0f} effective, R-hat {r_hat:.3f}, "
            f"{sampler['divergences']} divergences"
        )
    return rows


def build_custom_table(summary: Summary) -> Rows:
    """Return a row for each parameter of a user's self-energy, and for each cut if they differ."""
    if not is_custom(summary):
        return []
    rows: list[tuple[str, list[float]]] = []
    for name, interval in summary["parameters"].items():
        by_cut = [
            (f"{name} at {cut['temperature']:g} K", cut["parameters"][name])
            for cut in summary["datasets"]
        ]
        is_shared = all(cut_interval == interval for _, cut_interval in by_cut)
        # `lambda_phonon` is listed as 0 even if the model has no phonons.
        if name != "lambda_phonon" or any(interval):
            rows += [(name, interval)] if is_shared else by_cut
    header = ("parameter", "value and 95% interval" if summary["reliable"] else NOT_QUOTABLE)
    return [header, *((name, _format_interval(summary, *interval)) for name, interval in rows)]


def _format_interval(
    summary: Summary, value: float | None, low: float | None, high: float | None
) -> str:
    if value is None or low is None or high is None:
        return NOT_DETERMINED
    if math.isclose(low, high):
        return f"{value:g} (fixed, or at a bound)"
    if summary["reliable"]:
        return format_with_interval(value, (low, high))
    return format_with_error(value, (high - low) / 2, is_reliable=False)


def build_band_table(summary: Summary) -> Rows:
    """Return a row for each band, if there are several."""
    header = ("band", "k_F (1/Å)", "v_F (eV Å)", "v_bare (eV Å)", "G0 (eV)", "lambda_phonon")
    keys = ("k_F", "v_F", "v_bare", "G0", "lambda_phonon")
    rows = [
        (
            f"{index}, k {'>' if band['side'] > 0 else '<'} 0",
            *(format_entry(summary, key, record=band) for key in keys),
            _format_peaks(band),
        )
        for index, band in enumerate(summary["bands"])
    ]
    return [(*header, "phonon peaks"), *rows] if len(rows) > 1 else []


def build_cut_table(summary: Summary) -> Rows:
    """Return a row for each cut, if there are several."""
    if len(cuts := summary["datasets"]) == 1:
        return []
    keys = {
        "E_F (eV)": "fermi_level",
        "G0 (eV)": "G0",
        "own alpha": "alpha",
        "own nu(k_F)": "nu_kF",
    }
    columns = {"T (K)": [f"{cut['temperature']:g}" for cut in cuts]}
    for title, key in keys.items():
        if any(cut[key] is not None for cut in cuts):
            columns[title] = [format_entry(summary, key, record=cut) for cut in cuts]
    columns["gap"] = [format_gap(summary, cut) for cut in cuts]
    misfits = [f"{cut['chi2']:.2f}" for cut in cuts]
    if is_custom(summary):
        columns["χ²"] = misfits
    else:  # each cut's χ² is then the geometry's
        holds = ["yes" if cut["holds"] else "no" for cut in cuts]
        columns |= {f"{get_geometry_name(summary)} holds": holds, "its χ²": misfits}
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def build_group_table(groups: Sequence[Summary]) -> Rows:
    """Return a row for each group, with its label in the first column."""
    keys = {"alpha": "alpha", "k_dependence": "k_dependence", "k_F (1/Å)": "k_F"}
    keys |= {"v_F (eV Å)": "v_F", "G0 (eV)": "G0"}
    keys = {title: key for title, key in keys.items() if any(g[key] is not None for g in groups)}
    rows = [
        (
            group["group"],
            group["verdict"] + f"; {NOT_QUOTABLE}" * (not group["reliable"]),
            *(format_entry(group, key) for key in keys.values()),
            format_gap(group, group),
            f"{group['chi2']:.2f}",
        )
        for group in groups
    ]
    return [("group", "verdict", *keys, "gap", "χ²"), *rows]


def get_geometry_name(summary: Summary) -> str:
    """Return the name of the geometry that was tested on each cut."""
    is_learned = summary["geometry_model"] == "learned-geometry"
    return "learned geometry" if is_learned else "analytic black hole"


def _format_peaks(band: Summary) -> str:
    peaks = ", ".join(f"{MEV_PER_EV * peak:.0f}" for peak in band["phonon_peaks"])
    return f"{peaks} meV" if peaks else "none found"
