"""The keys and arrays that the report needs, filled in for a result that version 0.2 saved.

The result itself stays as it was saved. What it lacks is None, NaN or empty, and is not shown.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

type Summary = Mapping[str, Any]

_NULL_KEYS = ("exponent_depends_on_k", "black_hole_fits", "misfit_region", "discrepancy")
_ROW_ARRAYS = ("point_real", "point_real_err", "point_imag", "point_imag_err")
_EDC_ARRAYS = ("edc_energy", "edc_intensity", "edc_model")
_JOINT_EXPONENT_NOTE = (
    "In this result each cut's own nu(k_F) comes from a fit of all the cuts, not of that one alone."
)


def migrate_summary(summary: Summary) -> Summary:
    """Return `summary` with every key of the current format that the report reads."""
    if "reliable" in summary:
        return summary
    notes, cuts = summary["notes"], summary["datasets"]
    controls = [name for name in summary["controls"] if f"the control {name}," in " ".join(notes)]
    return {
        **summary,
        **dict.fromkeys(_NULL_KEYS),
        "reliable": summary["checks"][0]["outcome"] == "ok",
        "described_by": [*controls, summary["preferred_model"]][0],
        "datasets": [{"alpha": None, "gap_err": None} | cut for cut in cuts],
        "notes": notes + [_JOINT_EXPONENT_NOTE] * (len(cuts) > 1),
        "intervals_from": "laplace",
        "windows": [],
        "groups": [],
    }


def migrate_arrays(arrays: xr.Dataset, summary: Summary) -> xr.Dataset:
    """Return `arrays` with every variable of the current format that the report reads."""
    sides = [band["side"] for band in summary["bands"]]
    # With several bands on a panel's side, that of its data points is unknown: -1 matches none.
    bands = [sides.index(s) if sides.count(s) == 1 else -1 for s in arrays.panel_side.values]
    defaults = {
        **dict.fromkeys(_ROW_ARRAYS, xr.full_like(arrays.energy, np.nan)),
        **dict.fromkeys(_EDC_ARRAYS, xr.full_like(arrays.panel_cut, np.nan, float)),
        "panel_band": ("panel", bands),
    }
    return arrays.assign({name: array for name, array in defaults.items() if name not in arrays})
