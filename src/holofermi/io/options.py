"""Declare each option of a command once.

A command's options are the fields of a frozen dataclass, each annotated with its option type:

    @dataclass(frozen=True)
    class Example(Settings):
        temperature: Annotated[float, Number("Of the sample.", 0, 2000, "K", open=True)]
        seed: Annotated[int, Count("Of the search.")] = 0

The validation, the command-line flags, the Python signature and docstring, and the keys of a sweep
are all derived from these fields. A default of None makes an option optional.
"""

import dataclasses
import inspect
import math
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, get_type_hints

from holofermi.entry_points import to_builtin_scalar
from holofermi.errors import InputError


def reject_value(name: str, value: object, requirement: str) -> NoReturn:
    """Raise an `InputError` that gives the option's `name`, its `value` and the `requirement`."""
    raise InputError(f"`{name}` is {value!r}, but it must be {requirement}.")


@dataclass(frozen=True)
class Option:
    """The base of all option types. Used directly, it leaves validation to the settings class."""

    help: str
    _: KW_ONLY
    default_description: str = ""  # the behaviour if the option is omitted
    metavar: str | None = None  # how the command line's help shows the value
    cli_type: Any = str  # what the command line parses the value into; None hides the option
    flag: str | None = None  # on the command line, if it does not follow from the option's name

    def validate(self, name: str, value: Any) -> Any:
        """Return `value` in its canonical form, or raise an `InputError` that names `name`."""
        return self._convert(name, to_builtin_scalar(value))

    def _convert(self, name: str, value: Any) -> Any:
        return value

    @property
    def description(self) -> str:
        return self.help


@dataclass(frozen=True)
class Number(Option):
    """A finite number in a range, which should be narrow enough to catch a wrong unit."""

    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    _: KW_ONLY
    open: bool = False  # whether `low` and `high` themselves are excluded
    cli_type: type = float

    def _convert(self, name: str, value: Any) -> Any:
        number = float(value) if _is_number(value, Real) else math.nan
        is_excluded_bound = self.open and number in (self.low, self.high)
        if is_excluded_bound or not (math.isfinite(number) and self.low <= number <= self.high):
            relations = ("above", "below") if self.open else ("at least", "at most")
            limits = " and ".join(
                f"{relation} {bound:g}"
                for relation, bound in zip(relations, (self.low, self.high), strict=True)
                if math.isfinite(bound)
            )
            requirement = f"in {self.unit}" if self.unit else "a finite number"
            reject_value(name, value, f"{requirement}, {limits}" if limits else requirement)
        return number

    @property
    def description(self) -> str:
        return f"{self.help.removesuffix('.')}, in {self.unit}." if self.unit else self.help


@dataclass(frozen=True)
class Numbers(Number):
    """A number, a sequence of numbers, or a string such as `8,100`. Converted to a tuple."""

    _: KW_ONLY
    metavar: str | None = "X[,X...]"
    cli_type: type = str

    def _convert(self, name: str, value: Any) -> Any:
        if not (numbers := _parse_numbers(value, ",")):
            reject_value(name, value, "one number, or several with commas between them")
        return tuple(Number._convert(self, name, number) for number in numbers)


@dataclass(frozen=True)
class Window(Number):
    """Two distinct numbers in either order, as a pair or `start:stop`. Converted to (low, high)."""

    _: KW_ONLY
    metavar: str | None = "START:STOP"
    cli_type: type = str

    def _convert(self, name: str, value: Any) -> Any:
        bounds = _parse_numbers(value, ":")
        if len(bounds) != 2 or bounds[0] == bounds[1]:
            reject_value(name, value, "a range start:stop, with no count")
        return tuple(sorted(Number._convert(self, name, bound) for bound in bounds))


@dataclass(frozen=True)
class Count(Option):
    """An integer from `low` to `high`, inclusive."""

    low: int = 0
    high: float = math.inf
    _: KW_ONLY
    cli_type: type = int

    def _convert(self, name: str, value: Any) -> Any:
        if not (_is_number(value, Integral) and self.low <= value <= self.high):
            limit = "or more" if self.high == math.inf else f"to {self.high:g}"
            reject_value(name, value, f"a whole number, {self.low} {limit}")
        return int(value)


@dataclass(frozen=True)
class Choice(Option):
    """One of the lower-case strings in `choices`, matched case-insensitively."""

    choices: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "metavar", self.metavar or "|".join(self.choices))

    def _convert(self, name: str, value: Any) -> Any:
        if str(value).lower() not in self.choices:
            reject_value(name, value, " or ".join(self.choices))
        return str(value).lower()


@dataclass(frozen=True)
class Flag(Option):
    """True or false: --name on the command line, and --no-name unless False is the default."""

    _: KW_ONLY
    cli_type: type = bool

    def _convert(self, name: str, value: Any) -> Any:
        if not isinstance(value, bool):
            reject_value(name, value, "true or false")
        return value


@dataclass(frozen=True)
class Text(Option):
    """A string. An integer is converted to its decimal digits."""

    def _convert(self, name: str, value: Any) -> Any:
        if not (isinstance(value, str) or _is_number(value, Integral)):
            reject_value(name, value, "text")
        return str(value)


@dataclass(frozen=True)
class File(Option):
    """An additional input file. A sweep resolves it relative to the study, and hashes its contents.

    In Python the value may be the data themselves, which are passed through unchanged.
    """

    _: KW_ONLY
    cli_type: type = Path

    def _convert(self, name: str, value: Any) -> Any:
        return Path(value) if isinstance(value, str | os.PathLike) else value


@dataclass(frozen=True)
class FixedValues(Option):
    """Numbers by summary key: a mapping, or texts like `beta=3.4,G0=0.01`. It gives a dict."""

    ranges: Mapping[str, Number] = dataclasses.field(default_factory=dict, hash=False)
    _: KW_ONLY
    metavar: str | None = "KEY=VALUE"
    cli_type: Any = list[str]
    flag: str | None = "--fix"

    def _convert(self, name: str, value: Any) -> dict[str, float]:
        try:
            if not isinstance(value, Mapping):
                texts = [value] if isinstance(value, str) else value
                pairs = [pair.split("=") for text in texts for pair in text.split(",")]
                value = {key.strip(): float(number) for key, number in pairs}
        except AttributeError, TypeError, ValueError:
            reject_value(name, value, "like beta=3.4, or in Python {'beta': 3.4}")
        if unknown := [key for key in value if key not in self.ranges]:
            raise InputError(
                f"`{name}` names {unknown[0]!r}, which is no parameter of the fit. The keys that "
                f"can be fixed are {', '.join(self.ranges)}."
            )
        return {key: self.ranges[key].validate(key, number) for key, number in value.items()}


@dataclass(frozen=True)
class PythonObject(Option):
    """An object with the attribute `required`. The command line has no such option."""

    required: str = ""
    example: str = ""
    _: KW_ONLY
    cli_type: Any = None

    def _convert(self, name: str, value: Any) -> Any:
        if not hasattr(value, self.required):
            reject_value(name, value, f"like {self.example}")
        return value


def _is_number(value: object, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


def _parse_numbers(value: Any, separator: str) -> list[Any]:
    """Return the items of a sequence or a delimited string; [] if the string is not numeric."""
    if not isinstance(value, str):
        return list(map(to_builtin_scalar, value)) if isinstance(value, Iterable) else [value]
    try:
        return [float(part) for part in value.split(separator)]
    except ValueError:
        return []


class OptionField(NamedTuple):
    """One field of a settings class."""

    option: Option
    annotation: Any
    default: Any  # inspect.Parameter.empty if the option is required


@dataclass(frozen=True)
class Settings:
    """The options of one command, validated on construction.

    A subclass validates combinations of options in its `__post_init__`, after calling this one.
    """

    def __post_init__(self) -> None:
        for name, (option, _, default) in self.get_option_fields().items():
            if (value := getattr(self, name)) is None and default is inspect.Parameter.empty:
                raise InputError(f"`{name}` is needed. {option.description}")
            if value is not None or default is not None:
                self._set_field(name, option.validate(name, value))

    def _set_field(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    @property
    def input_files(self) -> list[Path]:
        """The files that the options name."""
        return [value for value in vars(self).values() if isinstance(value, Path)]

    @classmethod
    def get_option_fields(cls) -> dict[str, OptionField]:
        hints = get_type_hints(cls, include_extras=True)
        return {
            field.name: OptionField(
                hints[field.name].__metadata__[0],
                hints[field.name].__origin__,
                inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default,
            )
            for field in dataclasses.fields(cls)
        }


def document_options[F: Callable[..., Any]](
    settings: type[Settings], exclude: Sequence[str] = ()
) -> Callable[[F], F]:
    """Expand a function's `**options` in its signature and docstring, for `help`."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        lines = [inspect.cleandoc(function.__doc__ or "")]
        for name, (option, annotation, default) in settings.get_option_fields().items():
            if name in exclude:
                continue
            if name not in signature.parameters:
                keyword = inspect.Parameter.KEYWORD_ONLY
                parameters += [
                    inspect.Parameter(name, keyword, default=default, annotation=annotation)
                ]
            text = f"`{name}`: {option.description}"
            if isinstance(option, Choice):
                text += f" One of {', '.join(map(repr, option.choices))}."
            if option.default_description:
                text += f" By default: {option.default_description}."
            lines += textwrap.wrap(text, 96, subsequent_indent="    ")
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


# The options that several kinds of fit share.
POSTERIOR_OPTION = Choice("Approximate the posterior, or sample it.", ("laplace", "nuts"))
SELF_ENERGY_OPTION = PythonObject(
    "A sum of `holofermi.terms`, which is fitted instead of the automatic analysis's laws.",
    "to_self_energy",
    "terms.Impurity() + terms.PowerLaw()",
)
