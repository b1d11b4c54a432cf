"""The built-in models by name. This file loads JAX only when a model is built."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from holofermi.bulk.boundary import BOUNDARIES
from holofermi.bulk.catalogue import BACKGROUNDS

if TYPE_CHECKING:
    from holofermi.bulk.base import Bulk
    from holofermi.models.family import Family, Window

_CHARGE_RANGE = (-10.0, 10.0)


class ModelRequest(NamedTuple):
    """The properties of the data that are needed to build a model."""

    boundary: str
    mass: float | None
    window: Window
    extremal: bool = False
    T_H: float | None = None  # a fixed value, if the data cannot determine it
    alternative: bool = False  # the alternative quantisation in AdS2, where ν < 1/2


class ModelEntry(NamedTuple):
    build: Callable[[ModelRequest], Family]
    boundaries: tuple[str, ...]
    in_comparison: bool = True  # whether `compare=True` includes it


def _build_free_geometry(request: ModelRequest) -> Family:
    from holofermi.models.free import FreeGeometry

    nu = 0.25 if request.alternative else 1.5
    return FreeGeometry(request.boundary, request.mass, request.extremal, request.T_H, max_nu=nu)


def _build_neural_geometry(request: ModelRequest) -> Family:
    from holofermi.models.networks import NeuralGeometry

    return NeuralGeometry(request.boundary, request.mass, signed=True, T_H=request.T_H)


def _build_dilaton_theory(request: ModelRequest) -> Family:
    from holofermi.models.emd import DilatonTheory

    return DilatonTheory(request.mass)


def _build_charged_model(
    name: str, build: Callable[..., Bulk], Q: tuple[float, float], request: ModelRequest
) -> Family:
    from holofermi.models.named import NamedModel

    unit = (1e-7 * request.window.radius, 1e3 * request.window.radius)
    return NamedModel(name, build, {"Q": Q, "charge": _CHARGE_RANGE, "unit": unit}, request.mass)


@functools.cache
def _get_einstein_maxwell_builder(d: int) -> Callable[..., Bulk]:
    """Return the constructor for dimension `d`. It is cached, so that it compiles once."""
    build = BACKGROUNDS["einstein-maxwell"].background_class
    return build if d == 3 else functools.partial(build, d=d)


def _build_einstein_maxwell(request: ModelRequest) -> Family:
    d = BOUNDARIES[request.boundary].d
    return _build_charged_model(
        "einstein-maxwell", _get_einstein_maxwell_builder(d), (0, math.sqrt(d / (d - 2))), request
    )


def _build_gubser_rocha(request: ModelRequest) -> Family:
    return _build_charged_model(
        "gubser-rocha", BACKGROUNDS["gubser-rocha"].background_class, (0.01, 1e5), request
    )


def _build_canonical_black_hole(h0: Any, mu0: Any) -> Bulk:
    return BACKGROUNDS["ads2-black-hole"].background_class(1 / (2 * math.pi), h0, mu0)  # type: ignore[call-arg]


def _build_ads2_black_hole(request: ModelRequest) -> Family:
    """Eq. 60. It needs no parameter for the unit: T_H and h0 absorb those of ω and of k."""
    from holofermi.models.parametrised import Model

    name, k, max_omega = "ads2-black-hole", request.window.k or 1.0, max(request.window.omega, 1e-3)
    min_h0 = 4 * k**2 if request.alternative else k**2 / 100
    ranges = {"h0": (min_h0, 1000 * k**2), "mu0": (-3 * max_omega, 3 * max_omega)}
    if request.T_H:
        return Model(name, _build_canonical_black_hole, ranges, request.mass, shared=["h0"])
    ranges["T_H"] = max_omega / 5000, max_omega * 10
    return Model(name, BACKGROUNDS[name].background_class, ranges, request.mass, shared=["h0"])


MODELS = {
    "free": ModelEntry(_build_free_geometry, tuple(BOUNDARIES)),
    "mlp": ModelEntry(_build_neural_geometry, tuple(BOUNDARIES), in_comparison=False),
    "einstein-maxwell": ModelEntry(
        _build_einstein_maxwell, tuple(n for n in BOUNDARIES if n not in ("ads2", "ads3"))
    ),
    "gubser-rocha": ModelEntry(_build_gubser_rocha, ("ads4",)),
    "ads2-black-hole": ModelEntry(_build_ads2_black_hole, ("ads2",)),
    "emd": ModelEntry(_build_dilaton_theory, ("ads4",), in_comparison=False),
}


def get_models(boundary: str) -> dict[str, ModelEntry]:
    return {name: entry for name, entry in MODELS.items() if boundary in entry.boundaries}
