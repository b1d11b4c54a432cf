"""Spectra that ship with the package."""

from pathlib import Path

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError

# Each example, with the options of `holofermi fit` that go with it.
EXAMPLES = {
    "generic-noisy": "--geometry ads4 --mass 0.1",
    "UD32K-8K": "--geometry ads2 --temperature 8 --k-fermi 0.455",
}


@as_entry_point
def example(name: str) -> Path:
    """Return the path of a spectrum file that ships with the package.

    Args:
        name: "generic-noisy" is Im G of an AdS4 black hole from no named family, for a mass of 0.1,
            with 1% noise. "UD32K-8K" is the paper's cuprate target at 8 K, with k_F = 0.455 1/Å.

    Returns:
        The path of a CSV file, for `read_spectrum`.

    Example:
        >>> hf.example("UD32K-8K").name
        'UD32K-8K.csv'
    """
    if name not in EXAMPLES:
        raise InputError(f"There is no example {name!r}, only {' and '.join(EXAMPLES)}.")
    return Path(__file__).with_name(f"{name}.csv")
