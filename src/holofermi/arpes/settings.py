"""The options of `holofermi arpes`, checked before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from holofermi.arpes.options import FIXABLE, Labels, Mask
from holofermi.errors import InputError
from holofermi.io.options import (
    POSTERIOR_OPTION,
    SELF_ENERGY_OPTION,
    Count,
    File,
    FixedValues,
    Flag,
    Number,
    Numbers,
    PythonObject,
    Settings,
    Text,
    Window,
)

_TERM_KEYS = {"alpha", "beta", "k_dependence", "nu_kF", "lambda", "lambda_phonon", "G0"}


@dataclass(frozen=True)
class ArpesSettings(Settings):
    """How to read and fit cuts. `help(holofermi.fit_cut)` describes each option.

    The ranges hold any real measurement, and catch the usual mistakes: meV for eV, °C for K.

    Example:
        >>> hf.ArpesSettings(temperature=8, energy_range=(-0.2, 0.02)).energy_range
        (-0.2, 0.02)
    """

    temperature: Annotated[
        tuple[float, ...] | None,
        Numbers(
            "The sample's temperature, or one for each cut. It is never taken from a header.",
            0.01,
            2000,
            "K",
            default_description="the temperature axis of a stack",
        ),
    ] = None
    k_range: Annotated[
        tuple[float, float] | None,
        Window(
            "The momenta to fit, from Γ, on one side or both.",
            -10,
            10,
            "1/Å",
            default_description="all",
        ),
    ] = None
    energy_range: Annotated[
        tuple[float, float] | None,
        Window(
            "The energies to fit, from E_F.",
            -5,
            1,
            "eV",
            default_description="-0.3 up through the edge",
        ),
    ] = None
    normal_emission: Annotated[
        float | None, Number("For a cut against angle: the angle of k = 0.", -90, 90, "degrees")
    ] = None
    tilt: Annotated[
        float | None,
        Number(
            "For a cut against angle: by how much it misses Γ, across the slit.",
            -80,
            80,
            "degrees",
            default_description="0, or the angle selected from a map",
        ),
    ] = None
    gold: Annotated[
        Any,
        File("A cut of gold, which straightens the edge and gives the Fermi level."),
    ] = None
    fermi_level: Annotated[
        float | None,
        Number(
            "The Fermi level on the file's axis.",
            -100,
            20_000,
            "eV",
            default_description="fit the edge",
        ),
    ] = None
    fermi_level_error: Annotated[
        float | None,
        Number(
            "The standard deviation of a given or gold's level.",
            0,
            0.1,
            "eV",
            default_description="0.001",
        ),
    ] = None
    temperature_error: Annotated[
        float | None,
        Number(
            "The standard deviation of the temperature.",
            0,
            500,
            "K",
            default_description="1 K and 3%",
        ),
    ] = None
    fermi_kinetic_energy: Annotated[
        float | None,
        Number("For a cut of E - E_F against angle: the kinetic energy at E_F.", 0.1, 20_000, "eV"),
    ] = None
    energy_resolution: Annotated[
        float | None,
        Number("The energy resolution (FWHM).", 0, 0.3, "eV", default_description="fitted"),
    ] = None
    angle_resolution: Annotated[
        float | None,
        Number("The angular resolution (FWHM).", 0, 5, "degrees", default_description="fitted"),
    ] = None
    k_resolution: Annotated[
        float | None, Number("Instead of the angular resolution: that in k (FWHM).", 0, 0.2, "1/Å")
    ] = None
    select: Annotated[
        str | None, Text("One of several cuts: its number or name, or AXIS=VALUE in a stack.")
    ] = None
    axes: Annotated[
        str | None,
        Text(
            "The two axes in the file's order, if it does not say: kinetic, binding or energy, "
            "and angle or k, with any units, as in 'binding (meV),k'."
        ),
    ] = None
    loader: Annotated[
        str | None, Text("Read the files with this loader of erlab, which must be installed.")
    ] = None
    bands: Annotated[
        int | None,
        Count(
            "The number of bands in the k window, on both sides of Γ together.",
            1,
            6,
            default_description="found by the fit",
        ),
    ] = None
    phonon: Annotated[
        bool | None,
        Flag("A free Eliashberg function in every model.", default_description="included"),
    ] = None
    cutoff: Annotated[
        float | None,
        Number(
            "The energy beyond which the linewidth is taken as constant.",
            0.05,
            20,
            "eV",
            default_description="1, or the window's depth if the data fix no power law",
        ),
    ] = None
    fixed: Annotated[
        dict[str, float] | None,
        FixedValues(
            "Hold a parameter, by its key in the summary, as in beta=3.4. Repeatable.", FIXABLE
        ),
    ] = None
    mask: Annotated[
        Any,
        Mask(
            "A rectangle to leave out, in eV from E_F and in 1/Å. Repeatable. In Python it may be "
            "a boolean array of the cut's shape, true at the pixels to leave out."
        ),
    ] = None
    group: Annotated[
        tuple[str, ...] | None,
        Labels(
            "One label for each cut. A group shares the physics, and all share the instrument.",
            default_description="one group",
        ),
    ] = None
    self_energy: Annotated[Any, SELF_ENERGY_OPTION] = None
    bare_band: Annotated[
        Any,
        PythonObject(
            "The bare dispersion, as a `BareBand`.",
            "compute_initial_energy",
            "hf.BareBand(function, mass=1.0)",
            default_description="a cubic polynomial",
        ),
    ] = None
    optics: Annotated[
        Any, File("The optical conductivity of the same sample, which shares the scattering law.")
    ] = None
    layer_spacing: Annotated[
        float | None, Number("For `optics`: the distance between the layers.", 1, 1000, "Å")
    ] = None
    posterior: Annotated[str, POSTERIOR_OPTION] = "laplace"
    seed: Annotated[int, Count("The seed of the draws behind the errors.")] = 0
    geometry: Annotated[
        bool, Flag("Learn a free geometry as well, which takes most of the time.")
    ] = True
    report: Annotated[bool, Flag("Write report.html and its figures.")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.energy_range and self.energy_range[0] >= 0:
            raise InputError(
                "`energy_range` is in eV from the Fermi level, and occupied states are negative: "
                "write it like -0.3:-0.01."
            )
        if self.angle_resolution is not None and self.k_resolution is not None:
            raise InputError("Give `angle_resolution` or `k_resolution`, not both.")
        if self.self_energy is not None:
            self._set_field("self_energy", self.self_energy.to_self_energy())
        self._check_fixed()
        self._check_optics()

    def _check_optics(self) -> None:
        if (self.optics is None) != (self.layer_spacing is None):
            raise InputError("Give `optics` and `layer_spacing` together.")
        if self.optics is None:
            return
        if len(set(self.group or ())) > 1:
            raise InputError("`optics` belongs to one sample, so it cannot go with `group`.")
        terms = self.self_energy.terms if self.self_energy else ()
        if terms and not any({"alpha", "nu_kF"} & set(term.summary_keys) for term in terms):
            raise InputError(
                "`optics` shares the parameters of a terms.PowerLaw or terms.BlackHole, but "
                "`self_energy` has neither."
            )

    def _check_fixed(self) -> None:
        """Raise `InputError` if an option would have no effect on the model that is given."""
        fixed = set(self.fixed or ())
        if self.bare_band and (keys := fixed & {"k_F", "v_bare"}):
            raise InputError(f"`bare_band` sets {keys.pop()}, so `fixed` cannot.")
        if self.phonon is False and (keys := fixed & {"lambda_phonon", "lambda_phonon_slope"}):
            raise InputError(f"`phonon=False` leaves no {keys.pop()} for `fixed` to hold.")
        for key in fixed & {"fermi_level", "energy_resolution", "k_resolution"}:
            if getattr(self, key) not in (None, (self.fixed or {})[key]):
                raise InputError(f"`{key}` differs from its value in `fixed`. Give only one.")
        if self.self_energy is None:
            return
        if self.phonon is not None:
            raise InputError("`phonon` does not apply to your own `self_energy`. Leave it out.")
        for key in sorted(fixed):
            if (amplitude_key := key.removesuffix("_slope")) in _TERM_KEYS:
                _check_term_key(key, self.self_energy.select_terms(amplitude_key))


def _check_term_key(key: str, terms: Sequence[Any]) -> None:
    """Raise `InputError` unless `fixed` can hold `key` in the `terms` that have this parameter."""
    advice = "Give the term a number instead."
    if not terms:
        raise InputError(f"`fixed` names {key}, which no term of `self_energy` has. {advice}")
    if key.endswith("_slope"):
        return
    if len(terms) > 1:
        raise InputError(
            f"`fixed` names {key}, which several terms of `self_energy` have. {advice}"
        )
    name = terms[0].summary_keys[key]
    if getattr(terms[0], name) not in (None, getattr(type(terms[0]), name)):
        raise InputError(f"`fixed` names {key}, which {terms[0]!r} sets too. Give only one.")
