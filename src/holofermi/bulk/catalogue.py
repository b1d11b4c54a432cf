"""The built-in backgrounds by name, for commands and for fits. This file does not load JAX."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from holofermi.bulk import parameters, states
from holofermi.bulk.boundary import resolve_boundary_name

if TYPE_CHECKING:
    from holofermi.bulk.base import Bulk


class Parameter(NamedTuple):
    """An argument of a background's class, which is also an option of the commands."""

    name: str
    help: str
    default: float | None = None
    required: bool = False
    value_type: type = float


class NamedBackground(NamedTuple):
    """Metadata of a class in `bulk.black_holes`, available without importing it."""

    name: str
    class_name: str
    summary: str
    boundary: str  # a parameter `d` overrides it
    parameters: tuple[Parameter, ...] = ()
    validate_arguments: Callable[..., object] = lambda **_: None  # raises InputError

    @property
    def background_class(self) -> type[Bulk]:
        """The class. This loads JAX."""
        return getattr(importlib.import_module("holofermi.bulk.black_holes"), self.class_name)


_STATE_PARAMETERS = (
    Parameter("Q", "The black hole's charge."),
    Parameter("T", "Instead of Q: T in units of the horizon radius, or 0."),
    Parameter("T_over_mu", "Instead of Q: T/μ."),
    Parameter("axion", "The axions' strength α, in units of the horizon radius."),
    Parameter("axion_over_mu", "With --T-over-mu, instead of --axion: α/μ."),
)
_MAGNETIC_PARAMETERS = (
    Parameter("magnetic_field", "B, in units of the horizon radius. Fermions need B = 0."),
    Parameter("magnetic_field_over_mu2", "With --T-over-mu, instead of --magnetic-field: B/μ²."),
)
_DIMENSION_PARAMETER = Parameter(
    "d", "The boundary's spacetime dimension: 3 for AdS4.", 3, value_type=int
)
BACKGROUNDS = {
    background.name: background
    for background in (
        NamedBackground(
            "einstein-maxwell",
            "EinsteinMaxwell",
            "The Reissner-Nordström black hole (Eq. 49); T = 0 is extremal.",
            "ads4",
            (*_STATE_PARAMETERS, *_MAGNETIC_PARAMETERS, _DIMENSION_PARAMETER),
            states.resolve_einstein_maxwell,
        ),
        NamedBackground(
            "gubser-rocha",
            "GubserRocha",
            "The Einstein-Maxwell-dilaton black hole in AdS4 (Eqs. 51-52).",
            "ads4",
            _STATE_PARAMETERS,
            states.resolve_gubser_rocha,
        ),
        NamedBackground(
            "ads2-black-hole",
            "AdS2BlackHole",
            "The AdS2 × R² black hole (Eq. 60).",
            "ads2",
            (
                Parameter("T_H", "The Hawking temperature.", required=True),
                Parameter("h0", "The spatial metric: ν = k/√h0.", 1.0),
                Parameter("mu0", "A_t = mu0 (1 - z).", 0.0),
            ),
            parameters.validate_ads2_black_hole,
        ),
        NamedBackground("btz", "BTZ", "The neutral black hole in AdS3, with 2πT = 1.", "ads3"),
        NamedBackground(
            "pure-ads",
            "PureAdS",
            "The vacuum of a conformal theory.",
            "ads4",
            (_DIMENSION_PARAMETER,),
            functools.partial(resolve_boundary_name, None),
        ),
    )
}
