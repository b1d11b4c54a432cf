"""The report of an ARPES analysis, from its saved form alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import xarray as xr
from matplotlib.figure import Figure

from holofermi.report import arpes_evidence, arpes_figures, arpes_numbers, arpes_text, arpes_trends
from holofermi.report.arpes_asymmetry import FLANK_RANGE, plot_asymmetry
from holofermi.report.arpes_migration import Summary, migrate_arrays, migrate_summary
from holofermi.report.arpes_numbers import MEV_PER_EV, NOT_QUOTABLE, format_with_error, is_custom
from holofermi.report.arpes_self_energy import plot_self_energy
from holofermi.report.page import Banner, Block, Heading, Page, Picture, Table
from holofermi.report.symbols import format_page_label

type CutResult = Any  # `arpes` defines it, and lies above this package

_TONES: dict[str, Literal["good", "doubtful", "bad"]] = {
    "supported": "good",
    "undetermined": "doubtful",
    "not-supported": "bad",
    "misfit": "bad",
}
_SYMBOLS = {
    "lambda_phonon": "λ of phonons",
    "v_bare": "bare velocity",
    "k_dependence": "slope over Eq. 21's",
    "lambda": "λ",
    "alpha": "α",
    "beta": "β",
    "nu": "ν",
    "G0": "G₀",
    "if learned": "ν(k_F) of the learned geometry",
}
_SYMBOL_PATTERN = re.compile(rf"\b({'|'.join(_SYMBOLS)})\b")
_GEOMETRY_CAVEAT = (
    "In this frame h is a single number, (k_F/ν)², which the data fix if they fix ν. The shapes "
    "of f and qA are far harder to measure. Where they are hatched, those shapes follow from the "
    "prior of smoothness, and the errors of h and of the learned ν would be larger if much "
    "rougher fields were allowed."
)
_CONVENTIONS = (
    "Errors are one standard deviation, unless a caption or a table says 95%. Shaded bands hold "
    "95%. A coupling's d ln/d ln k is its logarithmic slope in k at k_F.",
    "Energies are E − E_F, negative for occupied states. k is the distance from Γ, and the "
    "exponent's slope depends on that origin.",
    "Σ″ is a half width in energy, with the resolutions removed. MDC peaks and widths (full widths "
    "at half maximum) have them left in.",
    "Σ″ is held constant beyond ±{cutoff:.3g} eV, and Σ′ is its Kramers-Kronig transform. That "
    "cutoff is a convention, on which the bare velocity, λ and G₀ depend through one common "
    "factor. α, β, ν and the renormalised velocity v_F do not.",
    "Holography does not fix the coupling. The electronic part of Σ″ is normalised to λ × 0.5 eV "
    "at 0.5 eV below E_F, as in Eq. 20.",
)


def build_page(result: CutResult) -> Page:
    """Return the report. The names of each group's figures start with `group1-` and so on."""
    summaries = result.summary.get("groups") or [result.summary]
    if result.group_results:
        blocks = list(_build_group_overview(summaries))
        for number, (label, group) in enumerate(result.group_results.items(), 1):
            blocks.append(Heading(f"Group {label}"))
            blocks += _label_blocks(_build_sections(group), label, f"group{number}-")
    else:
        blocks = list(_build_sections(result))
    blocks += [Heading("Conventions"), *(text.format(**summaries[0]) for text in _CONVENTIONS)]
    cuts = [cut for summary in summaries for cut in summary["datasets"]]
    names = list(dict.fromkeys(Path(cut["source"]).name.split(" (temperature")[0] for cut in cuts))
    kind = "cut" if len(cuts) == 1 else "cuts" if result.group_results else "series"
    suffix = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return Page(f"The ARPES {kind} in {names[0]}{suffix}", blocks)


def build_notebook_blocks(result: CutResult) -> list[Block]:
    """Return the findings with one figure: that of the groups, or else the self-energy."""
    summary = migrate_summary(result.summary)
    if groups := summary["groups"]:
        return list(_build_group_overview(groups))
    arrays = migrate_arrays(result.arrays, summary)
    return [*_build_overview(summary), _build_self_energy_picture(arrays, summary)]


def _build_group_overview(groups: Sequence[Summary]) -> Iterator[Block]:
    tones = set(map(_get_tone, groups))
    findings = [f"{group['group']}: {arpes_text.describe_verdict(group)}" for group in groups]
    tone = tones.pop() if len(tones) == 1 else "doubtful"
    yield Banner(f"{arpes_text.describe_groups(groups)}.", tone, findings)
    header, *rows = arpes_numbers.build_group_table(groups)
    yield Table(_replace_symbol_names([header])[0], rows)
    yield "Errors are one standard deviation. A series' G₀ and gap are those of its coldest cut."
    yield Picture(
        "groups",
        arpes_trends.plot_groups(groups),
        "The exponent and the gap of each group, with their 95% intervals. A cross marks a value "
        f"that is {NOT_QUOTABLE}.",
    )


def _label_blocks(blocks: Iterable[Block], label: str, prefix: str) -> Iterator[Block]:
    """Yield a group's `blocks`, with its `label` in headings and a `prefix` on figure names."""
    for block in blocks:
        match block:
            case Heading(text):
                yield Heading(f"{label}: {text}")
            case Picture(name):
                yield block._replace(name=prefix + name)
            case _:
                yield block


def _build_sections(result: CutResult) -> Iterator[Block]:
    summary = migrate_summary(result.summary)
    arrays = migrate_arrays(result.arrays, summary)
    yield from _build_overview(summary)
    yield from _build_line_shape_section(arrays, summary)
    yield from _build_self_energy_section(arrays, summary)
    yield from _build_models_section(arrays, summary)
    yield from _build_measurement_section(arrays, summary)
    if geometry := result.geometry:
        from holofermi.report.fit_page import build_geometry_blocks

        yield Heading("The learned geometry")
        if summary["status"] != "ok":
            warning = "This is only the best-fitting geometry: the data do not support it."
            yield Banner(warning, _get_tone(summary))
        yield _GEOMETRY_CAVEAT
        yield from build_geometry_blocks(geometry.arrays, geometry.summary)


def _get_tone(summary: Summary) -> Literal["good", "doubtful", "bad"]:
    return "good" if is_custom(summary) and summary["reliable"] else _TONES[summary["verdict"]]


def _build_overview(summary: Summary) -> Iterator[Block]:
    reason = f"Verdict: {summary['verdict']}. {arpes_text.get_reason(summary)}"
    reasons = [reason, *arpes_text.describe_findings(summary)]
    yield Banner(arpes_text.describe_verdict(summary), _get_tone(summary), reasons)
    if table := arpes_numbers.build_custom_table(summary):
        yield Table(table[0], table[1:])  # its names are the user's, so none becomes a symbol
    yield Table((), _replace_symbol_names(arpes_numbers.build_parameter_rows(summary)))
    for table in (arpes_numbers.build_band_table(summary), arpes_numbers.build_cut_table(summary)):
        if table:
            header, *rows = _replace_symbol_names(table)
            yield Table(header, rows)
    yield from arpes_text.describe_errors(summary)


def _build_picture(name: str, figure: Figure | None, caption: str) -> list[Picture]:
    """Return the picture, or nothing if the result has no data for the `figure`."""
    return [Picture(name, figure, caption)] if figure else []


def _build_line_shape_section(arrays: xr.Dataset, summary: Summary) -> Iterator[Block]:
    if is_custom(summary):
        yield Heading("The line shape")
        subject, baseline = "the given self-energy", "the model's"
        exponent_caption = "The exponent against k."
    else:
        yield Heading("Does the exponent depend on k?")
        yield "A geometry makes the exponent of the linewidth change with k, which skews each MDC."
        subject = "the best models with and without a dependence of the exponent on k"
        baseline = "that of the model without"
        exponent_caption = (
            "Left: the exponent when its slope is fitted freely. A geometry requires the dashed "
            "line, and an exponent that does not depend on k a level one. Right: how far each "
            "model falls behind the best."
        )
    yield from _build_picture(
        "asymmetry",
        plot_asymmetry(arrays, summary),
        "Left: the mean intensity on the MDC's flank at larger |k| less that on the other, over "
        "their sum. A flank runs from {:g} to {:g} half widths from the peak, ".format(*FLANK_RANGE)
        + f"or less in a narrow window. The same bins are averaged in the data and in {subject}"
        ". The band's curvature, the matrix element and the background contribute too. Right: the "
        f"asymmetry less {baseline}. Error bars are one standard deviation of the noise.",
    )
    yield Picture(
        "mdc",
        arpes_evidence.plot_mdcs(arrays, summary),
        f"MDCs with {subject}, as the detector would see them, above their residuals. "
        + "These are the energies at which the models differ most. " * (not is_custom(summary))
        + "Noise alone stays within the grey band 95% of the time.",
    )
    yield from _build_picture(
        "models", arpes_evidence.plot_exponent(arrays, summary), exponent_caption
    )


def _build_self_energy_picture(arrays: xr.Dataset, summary: Summary) -> Picture:
    return Picture(
        "self-energy",
        plot_self_energy(arrays, summary),
        "The dispersion, the self-energy at the band's peak, and any Eliashberg function, from the "
        f"model {summary['described_by']}. The curves are in self_energy.csv and eliashberg.csv."
        + (
            " For each open point, Σ′ and Σ″ were fitted to one row of the image alone, with the "
            "model's bare band and resolutions. Its error bar is one standard deviation."
        )
        * bool(arrays.point_imag.notnull().any()),
    )


def _build_self_energy_section(arrays: xr.Dataset, summary: Summary) -> Iterator[Block]:
    yield Heading("The self-energy")
    if not summary["reliable"]:
        yield Banner(f"These curves are only the best attempt, and are {NOT_QUOTABLE}.", "bad")
    yield _build_self_energy_picture(arrays, summary)
    yield from _build_picture(
        "windows",
        arpes_trends.plot_windows(summary),
        f"The exponent of {summary['alpha_model']} when only the energies down to each depth are "
        "fitted, with its 95% interval. The windows overlap, so the points are correlated. Any "
        "grey band is the reported interval.",
    )
    if len(summary["datasets"]) > 1:
        yield from _build_picture(
            "scattering-rate",
            arpes_trends.plot_scattering_rate(arrays),
            "Σ″ at the Fermi level, or at the highest energy that two cuts reach. The "
            "scattering rate is 2Σ″/ħ. The line joins the fit's values. A point is the mean of the "
            f"rows within {MEV_PER_EV * arpes_trends.RATE_WINDOW:g} meV, less the fit's change "
            "over that range, with one standard deviation of the noise.",
        )
        yield from _build_picture(
            "collapse",
            arpes_trends.plot_collapse(arrays, summary),
            "First panel: Σ″ at each energy, less the fitted G₀ and phonons, over its power of the "
            "temperature. The points fall on one curve if it depends on the energy only through "
            "E/T; what is subtracted comes from the model, so this is no independent test. Any "
            "other panels: each cut's own exponents with their 95% intervals, beside those of the "
            "joint fit in grey. A cross marks a cut at which the geometry fails.",
        )
    yield from _build_picture(
        "edc",
        arpes_figures.plot_edcs(arrays, summary),
        "The EDC at k_F plus its mirror image about E_F, which cancels the Fermi function. A gap "
        "shows as a dip at E_F, and dashed lines mark one that was fitted. The energies near a gap "
        "are left out of the fit of the self-energy.",
    )


def _build_models_section(arrays: xr.Dataset, summary: Summary) -> Iterator[Block]:
    yield Heading("The checks behind the verdict")
    rows = [
        (check["name"], check["value"], check["limit"], check["outcome"], check["message"])
        for check in summary["checks"]
    ]
    yield Table(("Check", "Value", "Limit", "Outcome", ""), rows)
    yield Heading("The residuals" if is_custom(summary) else "The models")
    cell, block = f"{arpes_evidence.PATCH_SIZE:g}", arpes_evidence.BLOCK_SIZE
    yield Picture(
        "residuals",
        arpes_evidence.plot_residuals(arrays, summary),
        "Each model's residuals, averaged over "
        f"{block} × {block} bins and in units of that mean's error; noise alone makes no "
        f"pattern. Right: the error of Σ″ that a patch of {cell} eV × {cell} 1/Å would give alone. "
        f"Outside the white line it exceeds {arpes_evidence.MAX_CONSTRAINED_ERROR:.0%}."
        + " The black rectangle holds most of the misfit."
        * bool(summary["misfit_region"]),
    )
    is_reliable = summary["reliable"]
    ranking = [
        (
            name + (" (a control)" if name in summary["controls"] else ""),
            f"{model['delta_chi2']:z.0f}",
            f"{model['chi2_blocks']:.2f}",
            ", ".join(
                f"{key} = {format_with_error(value, model['errors'][key], '', is_reliable)}"
                for key, value in model["parameters"].items()
            ),
        )
        for name, model in (summary["models"] | summary["controls"]).items()
    ]
    if not is_custom(summary):
        title = (
            "Parameters, with statistical errors" if is_reliable else f"Parameters, {NOT_QUOTABLE}"
        )
        yield Table(("Model", "Δχ²", "Mean χ² on blocks", title), _replace_symbol_names(ranking))
    if is_reliable and (variants := summary["variants"]):
        yield arpes_text.describe_variants(summary)
        keys = ("alpha", "v_bare", "lambda_phonon")
        variant_rows = [
            (
                name,
                *(variant[key] for key in keys),
                f"{variant['delta_chi2']:z.0f}",
                f"{variant['weight']:.2f}" if "weight" in variant else "–",
                "yes" if variant["rejected"] else "no",
            )
            for name, variant in variants.items()
        ]
        labels = (format_page_label(key, True) for key in keys)
        yield Table(("Variant", *labels, "Δχ²", "Weight", "Rejected"), variant_rows)


def _build_measurement_section(arrays: xr.Dataset, summary: Summary) -> Iterator[Block]:
    yield Heading("What was measured, and what was assumed")
    yield Picture(
        "cut",
        arpes_figures.plot_calibration(arrays),
        "The calibrated intensity with the windows that were fitted, and the Fermi edge from which "
        "the fit started.",
    )
    rows = [
        (
            Path(cut["source"]).name,
            f"{cut['temperature']:g} K",
            "{:.3f} to {:.3f} eV".format(*cut["energy_range"]),
        )
        for cut in summary["datasets"]
    ]
    yield Table(("Cut", "Temperature", "Energies fitted"), rows)
    yield (
        f"The resolutions (FWHM) are {MEV_PER_EV * summary['energy_resolution']:.1f} meV and "
        f"{summary['k_resolution']:.4f} 1/Å."
    )
    yield from summary["notes"]


def _replace_symbol_names(rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """Return the terminal's `rows`, with each key's name replaced by its symbol."""
    return [
        [_SYMBOL_PATTERN.sub(lambda word: _SYMBOLS[word[0]], cell) for cell in row] for row in rows
    ]
