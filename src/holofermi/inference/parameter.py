"""The prior of one named parameter, as a user states it."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from holofermi.errors import InputError
from holofermi.inference.prior import Prior, make_gaussian_prior
from holofermi.io.options import Number, reject_value

Scope = Literal["fit", "group", "dataset"]

# Without `sigma` or two finite bounds, the prior's standard deviation is this multiple of |value|.
_DEFAULT_RELATIVE_SIGMA = 3.0


@dataclass(frozen=True)
class Parameter:
    """A parameter to fit: its starting value, its Gaussian prior, its bounds and its scope.

    Wherever a `Parameter` is accepted, a plain number is a fixed parameter.

    Args:
        value: The starting value and the prior's mean, in the parameter's own unit.
        sigma: The prior's standard deviation; 0 fixes the parameter. The default is a weak prior:
            the distance between the bounds, or else 3 |value|, or 1 if `value` is 0.
        bounds: The lower and the upper limit. Either may be None.
        scope: What shares one value: all datasets of the `"fit"`, those of a `"group"`, or a
            single `"dataset"`.

    Example:
        >>> alpha = hf.Parameter(0.6, bounds=(0.4, 1.0))
        >>> width = hf.Parameter(0.02, sigma=0.005, scope="dataset")
    """

    value: float
    sigma: float | None = None
    bounds: tuple[float | None, float | None] | None = None
    scope: Scope = "group"

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", Number("").validate("value", self.value))
        if self.sigma is not None:
            object.__setattr__(self, "sigma", Number("", 0).validate("sigma", self.sigma))
        if self.scope not in get_args(Scope):
            reject_value("scope", self.scope, " or ".join(map(repr, get_args(Scope))))
        try:
            lower, upper = self.limits
        except TypeError, ValueError:
            reject_value("bounds", self.bounds, "a pair (lower, upper) of numbers or None")
        if not lower <= self.value <= upper or lower == upper:
            reject_value("bounds", self.bounds, f"a range that contains the value {self.value:g}")

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds, with an infinity in place of a missing one."""
        lower, upper = (None, None) if self.bounds is None else self.bounds
        return (
            -math.inf if lower is None else float(lower),
            math.inf if upper is None else float(upper),
        )

    def build_prior(self, name: str, lower: float = -math.inf, upper: float = math.inf) -> Prior:
        """Return the prior of the parameter `name`, whose physical range is `lower`, `upper`."""
        if not lower <= self.value <= upper:
            raise InputError(
                f"`{name}` is {self.value:g}, but it must lie between {lower:g} and {upper:g}."
            )
        stated_lower, stated_upper = self.limits
        sigma = stated_upper - stated_lower if self.sigma is None else self.sigma
        if math.isinf(sigma):
            sigma = _DEFAULT_RELATIVE_SIGMA * abs(self.value) or 1.0
        return make_gaussian_prior(
            self.value, sigma, max(lower, stated_lower), min(upper, stated_upper)
        )


def to_parameter(name: str, argument: Parameter | float) -> Parameter:
    """Return the argument `name` as a `Parameter`, which is fixed if the argument is a number."""
    if isinstance(argument, Parameter):
        return argument
    return Parameter(Number("").validate(name, argument), sigma=0.0)
