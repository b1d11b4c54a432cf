"""The options of `holofermi reproduce`, checked before any work starts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from holofermi.errors import InputError
from holofermi.fitting.settings import FitSettings
from holofermi.paper.protocol import Protocol, as_protocol

# In the order of the report.
ITEMS = (
    *(f"table{number}" for number in range(1, 5)),
    *("cutoff", "scan", "hot", "series", "equal-loss"),
    *(f"figure{number}" for number in range(1, 11)),
)


@dataclass(frozen=True)
class ReproduceSettings:
    """The selected items, and the options that all their fits share."""

    items: tuple[str, ...]
    method: str
    solver: str
    protocol: Protocol
    seed: int

    @classmethod
    def from_options(
        cls, items: Iterable[str], method: str, solver: str, protocol: Any, seed: int
    ) -> Self:
        requested = [item.lower() for item in items] or ITEMS
        for item in requested:
            if item not in ITEMS:
                raise InputError(f"There is no item {item!r}. Choose from {', '.join(ITEMS)}.")
        fit_settings = FitSettings(
            "ads2", method=method, solver=solver, protocol=protocol, seed=seed
        )
        selected = tuple(item for item in ITEMS if item in requested)
        return cls(
            selected,
            fit_settings.method,
            fit_settings.solver,
            as_protocol(fit_settings.protocol),
            fit_settings.seed,
        )
