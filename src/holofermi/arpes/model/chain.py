"""The Jacobian of an image by the chain rule, from a few fields on the model's (E, k) grid.

A field is the spectrum's derivative by an intermediate quantity, such as Σ'' or ln W. Each such
quantity is a short Chebyshev series in k, so the derivative by any parameter is a sum of the same
few fields, each times T_m(k) and a function of E. The fields are blurred in k once, and the whole
Jacobian then costs little more than two products of matrices.
"""

from collections.abc import Container

import numpy as np

from holofermi.arpes.model.panel import Panel
from holofermi.io.tables import Floats


class Chain:
    """The chain rule for an image that changes by Σ field(E, k) T_m(k) × factor_m(E).

    It works in single precision, which a Jacobian can afford and which halves the time. `columns`
    is the resolution in k, (slit, columns). Only the blocks whose keys are `free` get derivatives.
    """

    def __init__(self, panel: Panel, columns: Floats, free: Container[str]) -> None:
        self.free, self.to_slit = free, panel.to_slit.astype(np.float32)
        # Multiplies by each polynomial of the panel's basis, and blurs: (slit, m, columns).
        self.blur = np.multiply(
            panel.basis.T[..., None], columns[:, None], dtype=np.float32, order="C"
        )
        self.fields: list[Floats] = []
        self.factors: list[tuple[str, int, Floats]] = []
        self.sizes: dict[str, int] = {}

    def add_fields(self, fields: list[np.ndarray], factors: list[tuple[str, Floats]]) -> None:
        """Register `fields`, each (energy, slit), and the factors of the blocks that move them.

        Each block's factors have the shape (size, energy, terms × fields). A field that is the
        same at every energy may have a single row.
        """
        if not (factors := [(key, factor) for key, factor in factors if key in self.free]):
            return
        field_offset = sum(field.shape[1] for field in self.fields)
        term_count = max(factor.shape[2] for _, factor in factors) // len(fields)
        slit, _, columns = self.blur.shape
        blur, to_slit = (
            self.blur[:, :term_count].reshape(slit, -1),
            self.to_slit[:, :term_count, :term_count],
        )
        blurred = [
            to_slit @ (field.astype(np.float32, copy=False) @ blur).reshape(-1, term_count, columns)
            for field in fields
        ]
        self.fields.append(np.stack(blurred, axis=2).reshape(len(to_slit), -1, columns))
        self.factors += [(name, field_offset, factor) for name, factor in factors]
        self.sizes |= {name: len(factor) for name, factor in factors}

    def compute_jacobian(self, rows: list[tuple[slice, Floats]], out: np.ndarray) -> None:
        """Write the Jacobian to `out`, of shape (parameters, rows, columns).

        `rows` holds the matrix from the spectrum to the signal for each strip of columns.
        """
        fields = np.concatenate(self.fields, axis=1)
        starts = dict(zip(self.sizes, np.cumsum([0, *self.sizes.values()]), strict=False))
        factors = np.zeros((*fields.shape[:2], len(out)), np.float32)
        for name, field_offset, factor in self.factors:
            size, _, term_count = factor.shape
            block = factors[
                :, field_offset : field_offset + term_count, starts[name] : starts[name] + size
            ]
            block += factor.transpose(1, 2, 0)
        unblurred = fields.transpose(0, 2, 1) @ factors
        for strip, matrix in rows:
            blurred = matrix @ unblurred[:, strip].reshape(len(fields), -1)
            out[..., strip] = blurred.reshape(len(matrix), -1, len(out)).transpose(2, 0, 1)
