"""A fitted value with its 95% interval."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

import numpy as np

State = Literal["measured", "given", "gauge", "not determined"]

# The probability of every interval.
CONFIDENCE = 0.95


@dataclasses.dataclass(frozen=True)
class Quantity:
    """A number or an array with its 95% interval. It unpacks as `value, low, high`.

    Attributes:
        value: The value at the best parameters.
        low: The lower end of the interval, with the shape and unit of `value`.
        high: The upper end of the interval.
        unit: The unit of all three; empty for a pure number or for bulk units.
        state: "measured"; "given" if it was held fixed; "gauge" if it depends on a convention that
            the data cannot fix; or "not determined". Quote only a measured quantity.

    Example:
        >>> temperature = result.predict(lambda bulk, fermion: bulk.temperature)
        >>> value, low, high = temperature
        >>> temperature.state
        'measured'
    """

    value: Any
    low: Any
    high: Any
    unit: str = ""
    state: State = "measured"

    @classmethod
    def from_fixed(cls, value: float, unit: str = "") -> Self:
        """Return the quantity of a fixed parameter, whose interval has no width."""
        return cls(value, value, value, unit, "given")

    @classmethod
    def from_samples(cls, value: Any, samples: np.ndarray, unit: str = "") -> Self:
        """Return `value` with the symmetric interval that holds 95% of `samples` (first axis)."""
        rank = min(math.ceil(CONFIDENCE * (len(samples) + 1)), len(samples)) - 1
        distances = np.moveaxis(abs(samples - value), 0, -1)
        half_width = np.partition(distances, rank)[..., rank].copy()[()]
        return cls(value, value - half_width, value + half_width, unit)

    @property
    def half_width(self) -> Any:
        """Half the distance from `low` to `high`."""
        return (self.high - self.low) / 2

    def transform(self, monotonic: Callable[[Any], Any], unit: str | None = None) -> Quantity:
        """Apply an increasing or decreasing function, such as `np.exp`, to the value and the ends.

        The result has the given `unit`, or else that of this quantity.
        """
        value, *ends = map(monotonic, (self.value, self.low, self.high))
        unit = self.unit if unit is None else unit
        return Quantity(value, np.minimum(*ends), np.maximum(*ends), unit, self.state)

    def span(self, other: Quantity) -> Self:
        """Return a copy whose interval also holds that of `other`, in each part if complex."""

        def combine(select: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
            real = select(np.real(first), np.real(second))
            if not np.iscomplexobj(first):
                return real
            return real + 1j * select(np.imag(first), np.imag(second))

        low, high = (
            combine(np.minimum, self.low, other.low),
            combine(np.maximum, self.high, other.high),
        )
        return dataclasses.replace(self, low=low, high=high)

    def with_state(self, state: State) -> Self:
        """Return a copy with another `state`."""
        return dataclasses.replace(self, state=state)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.value, self.low, self.high))

    def __repr__(self) -> str:
        if self.state != "measured":
            return f"{self.value} {self.unit} ({self.state})".replace("  ", " ")
        return f"{self.value} (95%: {self.low} to {self.high}) {self.unit}".strip()
