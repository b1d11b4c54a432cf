import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

from holofermi.cli.flags import replace_arguments_with_flags
from holofermi.errors import InputError
from holofermi.io import options as o


@dataclass(frozen=True)
class Example(o.Settings):
    temperature: Annotated[float, o.Number("The temperature.", 0, 10, "K", open=True)]
    series: Annotated[tuple | None, o.Numbers("Several.", 0, 9)] = None
    window: Annotated[tuple | None, o.Window("A range.", -1, 1, default_description="all")] = None
    seed: Annotated[int, o.Count("A seed.")] = 0
    kind: Annotated[str, o.Choice("A word.", ("a", "b"))] = "a"
    report: Annotated[bool, o.Flag("A flag.")] = True
    gold: Annotated[Path | None, o.File("A file.")] = None


def test_values_are_converted_to_canonical_form():
    from_strings = Example(1, "8,2", "0.5:-1", 3, "B", gold="x")
    from_objects = Example(
        np.float32(1), np.array([8, 2]), [-1, 0.5], np.int64(3), "b", gold=Path("x")
    )
    assert repr(from_strings) == repr(from_objects)
    assert (from_strings.series, from_strings.window, Example(1, 3).series) == (
        (8, 2),
        (-1, 0.5),
        (3,),
    )


@pytest.mark.parametrize(
    "make_array", [np.array, jnp.array, xr.DataArray, lambda x: np.array(x)[()]]
)
def test_array_scalars_are_accepted(make_array):
    values = {"temperature": 1.0, "series": 8, "window": [-1, 0.5], "seed": 3, "report": False}
    arrays = {name: make_array(value) for name, value in values.items()}
    assert repr(Example(**arrays)) == repr(Example(**values))


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "temperature": [None, 0, 10, np.nan, True, "1", np.True_, np.ma.masked, np.ones(2)],
        "series": ["", "1,x", [1, 10]],
        "window": ["0:1:5", (1, 1), (0, 2), 1, "a:b"],
        "seed": [None, -1, 1.5, np.array(1.5)],
        "kind": ["c"],
        "report": ["no", np.array(1)],
    }.items(),
)
def test_invalid_value_error_names_option(name, values):
    for value in values:
        with pytest.raises(InputError, match=f"`{name}`"):
            Example(**{"temperature": 1, name: value})


def test_signature_and_docstring_list_options():
    @o.document_options(Example, exclude=["report"])
    def function(data, temperature, **options):
        """Do it."""

    parameters = inspect.signature(function).parameters
    assert list(parameters) == ["data", "temperature", "series", "window", "seed", "kind", "gold"]
    assert parameters["kind"].default == "a"
    assert "`window`: A range. By default: all." in function.__doc__


def test_only_known_arguments_are_formatted_as_flags():
    text = '`k_fermi`, `axes="a (eV),k"`, `report=False`, `report=True`, `other`'
    flags = {"k_fermi": "--k-fermi", "axes": "--axes", "report": "--report"}
    assert (
        replace_arguments_with_flags(text, flags)
        == "--k-fermi, --axes 'a (eV),k', --no-report, --report, `other`"
    )
