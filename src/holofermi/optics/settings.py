"""The options of `holofermi optics`, checked before any work starts."""

from dataclasses import dataclass
from typing import Annotated, Any

from holofermi.errors import InputError
from holofermi.io.options import (
    POSTERIOR_OPTION,
    SELF_ENERGY_OPTION,
    Count,
    File,
    FixedValues,
    Flag,
    Number,
    Settings,
    Window,
)

DEFAULT_K_FERMI = 0.45  # 1/Å, at the node of a cuprate
# The keys of the summary that can be fixed, with the range of each.
_FIXABLE_TERM_KEYS = {
    "alpha": Number("", 0, 3),
    "beta": Number("", 0, 30),
    "nu_kF": Number("", 0, 3),
    "lambda": Number("", 0),
    "lambda_phonon": Number("", 0),
    "G0": Number("", 0, 2, "eV"),
}
_FIXABLE = _FIXABLE_TERM_KEYS | {
    "weight": Number("", 0, 100, "eV", open=True),
    "epsilon_infinity": Number("", 0, 1000),
}


@dataclass(frozen=True)
class OpticsSettings(Settings):
    """How to fit optical data. `help(holofermi.fit_optics)` describes each option."""

    layer_spacing: Annotated[
        float, Number("The distance between the conducting layers.", 1, 1000, "Å")
    ]
    energy_range: Annotated[
        tuple[float, float] | None,
        Window(
            "The photon energies to fit, below the transitions between bands.",
            0,
            5,
            "eV",
            default_description="0.05:0.4, or the highest factor of 8 that the data have",
        ),
    ] = None
    temperature_range: Annotated[
        tuple[float, float] | None,
        Window(
            "The temperatures to fit.",
            0,
            2000,
            "K",
            default_description="all that do not look superconducting",
        ),
    ] = None
    resistivity: Annotated[
        Any, File("A table of the measured resistivity, to compare with the prediction.")
    ] = None
    fit_resistivity: Annotated[
        bool, Flag("Fit the measured `resistivity` together with the optical data.")
    ] = False
    phonon: Annotated[
        bool | None,
        Flag(
            "Scattering by phonons, as a free Eliashberg function, in every law.",
            default_description="if the data need it",
        ),
    ] = None
    cutoff: Annotated[
        float, Number("The energy beyond which the linewidth is taken as constant.", 0.05, 20, "eV")
    ] = 1.0
    k_fermi: Annotated[
        float,
        Number("The k of a custom term, and the unit of the geometry's h.", 0.01, 10, "1/Å"),
    ] = DEFAULT_K_FERMI
    fixed: Annotated[
        dict[str, float] | None,
        FixedValues("Hold a parameter, by its key in the summary, as in beta=3.4.", _FIXABLE),
    ] = None
    self_energy: Annotated[Any, SELF_ENERGY_OPTION] = None
    posterior: Annotated[str, POSTERIOR_OPTION] = "laplace"
    seed: Annotated[int, Count("The seed of the draws behind the errors.")] = 0
    geometry: Annotated[bool, Flag("Learn a free geometry as well.")] = True
    report: Annotated[bool, Flag("Write report.html and its figures.")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fit_resistivity and self.resistivity is None:
            raise InputError("`fit_resistivity=True` needs a table: give `resistivity` too.")
        if self.phonon is False and "lambda_phonon" in (self.fixed or ()):
            raise InputError("`phonon=False` leaves no lambda_phonon for `fixed` to hold.")
        if self.self_energy is None:
            return
        if self.phonon is not None:
            raise InputError("`phonon` does not apply to your own `self_energy`. Leave it out.")
        self._set_field("self_energy", self.self_energy.to_self_energy())
        available = {key for term in self.self_energy.terms for key in term.summary_keys}
        if keys := (set(self.fixed or ()) & set(_FIXABLE_TERM_KEYS)) - available:
            raise InputError(
                f"`fixed` names {keys.pop()}, which no term of `self_energy` has under that key. "
                "Give the term a number instead."
            )
