"""The sections of a fit's report that describe a learned action."""

from collections.abc import Iterator

from holofermi.report.datasets import Arrays, Summary
from holofermi.report.fit_text import describe_phi_range, format_with_interval
from holofermi.report.page import Block, Heading, Picture, Table

_COLUMNS = {"T": "T", "mu": "μ", "rho": "ρ", "entropy": "entropy s", "phi_H": "φ_H"}
_AXION_COLUMNS = {"axion": "α", "resistivity": "resistivity"}


def build_action_blocks(arrays: Arrays, summary: Summary) -> Iterator[Block]:
    from holofermi.report import action_figures

    has_axions = summary.get("axions", False)
    yield Heading("Action")
    axion_term = " − ½ Y(φ) Σ (∂ψ)², with the axions ψ = α x, α y and" if has_axions else ", with"
    yield (
        f"The theory is L = R − ½(∂φ)² + V(φ) − ¼ Z(φ) F²{axion_term} 16πG = 1. "
        + describe_phi_range(summary)
    )
    if summary["dilaton"]:
        caption = (
            "The functions of the action with their 95% bands, which the lower panels magnify."
        )
        yield Picture("action", action_figures.plot_action(arrays), caption)
    yield Heading("Black holes")
    columns = _COLUMNS | (_AXION_COLUMNS if has_axions else {})
    rows = [
        [
            state["state"],
            *(format_with_interval(state[name], state["intervals"][name]) for name in columns),
        ]
        for state in summary["states"]
    ]
    yield Table(("state", *columns.values()), rows)
    caption = "Entropy, charge density and dilaton against temperature, with 95% intervals."
    figure = action_figures.plot_states(arrays, ("entropy_over_mu2", "rho_over_mu2", "phi_H"))
    yield Picture("states", figure, caption)
    if has_axions:
        caption = "The axions' strength, and the resistivity that they cause, with 95% intervals."
        figure = action_figures.plot_states(arrays, ("axion_over_mu", "resistivity"))
        yield Picture("resistivity", figure, caption)
    caption = "The conductivity that the action predicts for each black hole, with 95% bands."
    if not has_axions:
        caption += (
            " No axions are detected, so Re σ also has a δ function at ω = 0, whose pole in Im σ "
            "leaves the frame."
        )
    labels = [state["state"] for state in summary["states"]]
    yield Picture("conductivity", action_figures.plot_conductivities(arrays, labels), caption)
