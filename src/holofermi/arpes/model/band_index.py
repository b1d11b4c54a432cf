"""The keys of parameter blocks, which determine what the images of a fit share."""

from dataclasses import dataclass

from holofermi.inference.parameter import Scope


@dataclass(frozen=True)
class BandIndex:
    """One band of one cut. `band` counts the bands on this `side` of Γ, from the strongest."""

    group: int
    cut: int
    side: int
    band: int = 0

    def get_key(self, label: str, scope: Scope) -> str:
        """Return the key of a block that all bands within the `scope` share."""
        return f"{self._get_prefix(scope)}: {label}"

    def get_side_key(self, label: str, scope: Scope = "group") -> str:
        """Return the key of a block that the bands on this side of Γ share."""
        return f"{self._get_prefix(scope)}, side {self.side:+}: {label}"

    def get_band_key(self, label: str, scope: Scope = "group") -> str:
        """Return the key of a block of this band alone."""
        return f"{self._get_prefix(scope)}, side {self.side:+}, band {self.band}: {label}"

    def _get_prefix(self, scope: Scope) -> str:
        return {"fit": "fit", "group": f"group {self.group}", "dataset": f"cut {self.cut}"}[scope]


def get_label(key: str) -> str:
    """Return a block's key without the group, cut, side and band that it belongs to."""
    return key.rpartition(": ")[2]


def is_shared_by_groups(key: str) -> bool:
    return key.startswith("fit")
