"""The options of `holofermi fit`, checked before any work starts."""

from dataclasses import dataclass
from typing import Annotated, Any

from holofermi.bulk.boundary import Boundary, get_boundary
from holofermi.errors import InputError
from holofermi.io.options import (
    POSTERIOR_OPTION,
    Choice,
    Count,
    File,
    Flag,
    Number,
    Option,
    Settings,
    Text,
    reject_value,
)
from holofermi.models.catalogue import MODELS, get_models

MAX_MASS = 3.0


@dataclass(frozen=True)
class FitSettings(Settings):
    """The options of `holofermi.fit` and `holofermi fit`."""

    geometry: Annotated[
        str, Option("The boundary: ads4, ads2, or ads3, ads5 and so on.", metavar="ads4|ads2|...")
    ]
    mass: Annotated[
        float | None, Number("The fermion's mass.", default_description="inferred; 0 in AdS2")
    ] = None
    charge: Annotated[
        float | None,
        Number(
            "The fermion's charge.", -1000, 1000, default_description="a part of qA, or inferred"
        ),
    ] = None
    dipole: Annotated[
        Any,
        Option(
            'The dipole coupling, or "fit" to infer it.', metavar="P|fit", default_description="0"
        ),
    ] = None
    component: Annotated[str, Choice("The part of G that the data are.", ("22", "11", "trace"))] = (
        "22"
    )
    quantisation: Annotated[
        str, Choice("In AdS2; elsewhere the mass's sign tells.", ("standard", "alternative"))
    ] = "standard"
    temperature: Annotated[
        float | None, Number("For linewidths: the sample's temperature.", 0, 2000, "K", open=True)
    ] = None
    k_fermi: Annotated[
        float | None, Number("For linewidths: the Fermi momentum.", 0, 10, "1/Å", open=True)
    ] = None
    extremal: Annotated[
        bool, Flag("T = 0: an extremal horizon, or an interior with no horizon.")
    ] = False
    ideal: Annotated[
        bool,
        Flag(
            "The data were computed: no factor, offset, broadening, miscalibration or correlation."
        ),
    ] = False
    scale: Annotated[
        float | None,
        Number("The data are exactly this times Im G.", 0, open=True, default_description="fitted"),
    ] = None
    offset: Annotated[
        float | None,
        Number(
            "The constant in the data; for linewidths their elastic part, in eV.",
            default_description="fitted",
        ),
    ] = None
    energy_resolution: Annotated[
        float | None,
        Number(
            "The FWHM of a Gaussian broadening, in eV or the unit of omega.",
            0,
            default_description="fitted",
        ),
    ] = None
    fermi_level_error: Annotated[
        float | None,
        Number("For linewidths: the error of E_F.", 0, 0.05, "eV", default_description="0.0025"),
    ] = None
    k_fermi_error: Annotated[
        float | None,
        Number("For linewidths: the error of k_F.", 0, 0.2, "1/Å", default_description="0.008"),
    ] = None
    temperature_error: Annotated[
        float | None,
        Number("For linewidths: the error of T.", 0, 500, "K", default_description="20% of T"),
    ] = None
    conductivity: Annotated[
        Any, File("A table of omega,re_sigma,im_sigma of the same black holes, to fit as well.")
    ] = None
    entropy: Annotated[
        Any, File("A table of their entropy, by state or against temperature, to fit as well.")
    ] = None
    resistivity: Annotated[
        Any, File("A table of their resistivity, by state or against temperature, to fit as well.")
    ] = None
    seed: Annotated[int, Count("The seed of the search.")] = 0
    tolerance: Annotated[
        float,
        Number("The largest mean relative misfit that is ok; 0.1% is 0.001.", 0, 1, open=True),
    ] = 1e-3
    method: Annotated[
        str, Choice("Ours, or the networks and protocol of Section 5.3.", ("default", "paper"))
    ] = "default"
    model: Annotated[
        Any,
        Option(f"What is learned: {', '.join(MODELS)}. In Python also a Model of your own."),
    ] = "free"
    compare: Annotated[
        Any,
        Option(
            "Rank the free and the named models by evidence. In Python also a list of models.",
            cli_type=bool,
        ),
    ] = False
    posterior: Annotated[str, POSTERIOR_OPTION] = "laplace"
    solver: Annotated[
        str,
        Choice(
            'For `method="paper"`: our solver, or the paper\'s with its cutoffs.',
            ("collocation", "tsit5"),
        ),
    ] = "collocation"
    protocol: Annotated[
        Any,
        Option(
            'For `method="paper"`: a fraction of its epochs and steps. In Python also a Protocol.',
            metavar="FRACTION",
            cli_type=float,
        ),
    ] = 1.0
    T_H: Annotated[
        float | None,
        Number('For `method="paper"`: hold the Hawking temperature, by Eq. 110.', 0, open=True),
    ] = None
    axes: Annotated[
        str | None, Text("The rows and columns of a matrix whose corner is blank, like omega,k.")
    ] = None
    report: Annotated[bool, Flag("Write report.html and its figures.")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_field("geometry", get_boundary(str(self.geometry).lower(), "geometry").name)
        self._check_models()
        self._check_physics()
        self._check_method()

    @property
    def boundary(self) -> Boundary:
        return get_boundary(self.geometry)

    @property
    def models(self) -> tuple[Any, ...]:
        return self.model, *self.compare

    @property
    def linewidth_options(self) -> list[str]:
        """The options that were given, and that apply to linewidths alone."""
        names = (
            "temperature",
            "k_fermi",
            "fermi_level_error",
            "k_fermi_error",
            "temperature_error",
        )
        return [name for name in names if getattr(self, name) is not None]

    def _check_models(self) -> None:
        available = get_models(self.geometry)

        def validate_model(name: str, model: Any) -> Any:
            is_family = hasattr(model, "build_search_space")  # importing `Family` would load JAX
            return model if is_family else Choice("", tuple(available)).validate(name, model)

        candidates: Any = self.compare or False
        if isinstance(candidates, bool):
            candidates = [
                name for name, entry in available.items() if entry.in_comparison and candidates
            ]
        candidates = candidates if isinstance(candidates, list | tuple) else [candidates]
        self._set_field("model", validate_model("model", self.model))
        self._set_field(
            "compare", tuple(validate_model("compare", candidate) for candidate in candidates)
        )
        identities: dict[str, int | None] = {}
        for model in self.models:
            name, identity = (model, None) if isinstance(model, str) else (model.name, id(model))
            if identities.setdefault(name, identity) != identity:
                raise InputError(f"Two models are named {name!r}. Give each its own name.")

    def _check_physics(self) -> None:
        throat = self.boundary.throat
        if self.mass is not None and not -0.5 < self.mass <= MAX_MASS:
            reject_value("mass", self.mass, f"above -0.5 and at most {MAX_MASS:g}")
        if self.charge == 0:
            reject_value("charge", self.charge, "other than 0, or left out")
        if self.dipole != "fit":
            try:
                self._set_field(
                    "dipole", Number("", -100, 100).validate("dipole", float(self.dipole or 0))
                )
            except TypeError, ValueError:
                reject_value("dipole", self.dipole, 'a number between -100 and 100, or "fit"')
        if self.quantisation == "alternative" and not throat:
            raise InputError("Outside AdS2, the alternative `quantisation` is a negative `mass`.")
        if self.extremal and throat:
            raise InputError('`extremal` is incompatible with `geometry="ads2"`.')
        if self.extremal and any(
            isinstance(model, str) and model != "free" for model in self.models
        ):
            raise InputError("`extremal` requires the free geometry, or a Model of your own.")
        if self.k_fermi and (self.energy_resolution or 0) > 0.3:
            reject_value("energy_resolution", self.energy_resolution, "in eV, at most 0.3")

    def _check_method(self) -> None:
        if not hasattr(self.protocol, "seeding"):
            self._set_field(
                "protocol", Number("", 0, open=True).validate("protocol", self.protocol)
            )
        if self.method != "paper":
            if (self.solver, self.T_H) != ("collocation", None) or not _is_full_protocol(
                self.protocol
            ):
                raise InputError('`solver`, `protocol` and `T_H` require `method="paper"`.')
            return
        self._set_field("ideal", True)
        if self.compare or self.posterior != "laplace":
            raise InputError('`method="paper"` has no posterior to sample or to compare by.')
        if self.mass is None and not self.boundary.throat:
            raise InputError('`method="paper"` needs `mass`; the default method can infer it.')
        if self.extremal or (isinstance(self.model, str) and self.model not in ("free", "mlp")):
            raise InputError(
                '`method="paper"` trains Eqs. 31-32: leave out `extremal` and `model`.'
            )
        if self.T_H is not None and not isinstance(self.model, str):
            raise InputError("Give T_H to the model itself, as in NeuralGeometry(..., T_H=0.1).")
        tables = "conductivity", "entropy", "resistivity"
        measurement_options = ("scale", "offset", "energy_resolution", *tables)
        errors = (name for name in self.linewidth_options if name.endswith("_error"))
        if conflicting := [
            name for name in (*measurement_options, *errors) if getattr(self, name) is not None
        ]:
            raise InputError(
                f'`method="paper"` fits no nuisance parameters: drop `{conflicting[0]}`.'
            )


def _is_full_protocol(protocol: Any) -> bool:
    """Whether this is the paper's own protocol, as a fraction or as a `Protocol`."""
    return protocol == 1 if isinstance(protocol, float) else protocol == type(protocol)()
