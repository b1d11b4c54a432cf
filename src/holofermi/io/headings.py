"""Parse column headings, and match them to the columns that a reader requires.

A heading is a name with an optional minus sign and unit, as in `-Energy (meV)`. Any other
arithmetic stays in the name, so that `2*omega` or `sigma^2` is never taken for the plain quantity.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from holofermi.errors import InputError

MAX_HEADING_LENGTH = 200  # characters; a longer cell is truncated

_HEADING = re.compile(
    r"(?P<minus>[-−–]\s*)?(?P<name>.*?)\s*"
    r"(?:[(\[](.*)[)\]]|/\s*\((.*)\)|/(.*)|(?:[_ ]|\bin )(m?eV|percent)|(?:\bin )?(%))?",
    re.IGNORECASE,
)
_RELATIVE = re.compile(r"^(?:rel|relative|fractional)_|_(?:rel|relative)$")
_ARITHMETIC_WORDS = {"pi", "π", "log", "ln", "lg", "exp", "abs", "sqrt", "squared", "minus"}
_ERROR_WORDS = (
    "sigma σ error errors err error_bar errorbar std std_dev stdev stddev sd se sem stderr std_err "
    "std_error standard_error standard_deviation uncertainty unc 1sigma 1σ ± variance "
    "errorbars error_bars abs_err abs_error absolute_error"
)
RESISTIVITY_ALIASES = {
    f"{name}{gap}{axis}": "resistivity"
    for name in ("rho", "ρ", "resistivity")
    for gap in ("", "_")
    for axis in ("", "xx", "ab", "dc")
}


@dataclass(frozen=True)
class Label:
    """A parsed heading: `-Kinetic Energy (eV)` is `kinetic_energy` in `eV`, with the sign -1."""

    name: str
    unit: str = ""
    sign: int = 1
    heading: str = ""

    @classmethod
    def parse(cls, heading: str) -> "Label":
        heading = " ".join(heading[:MAX_HEADING_LENGTH].split())
        # LaTeX's markup and a spreadsheet's quotes do not affect the quantity.
        normalised_heading = re.sub(r'[$"]', "", unicodedata.normalize("NFKC", heading))
        match = _HEADING.fullmatch(normalised_heading.replace("+/-", "±"))
        assert match is not None  # the name matches any one line
        minus, name, *units = match.groups(default="")
        # Matching is case-insensitive, except that Σ is a self-energy and σ an error bar.
        name = "Σ".join(part.lower() for part in name.split("Σ"))
        name = re.sub(r"(?<=\w)\s*[-−–]\s*(?=\w)|[\s_.,:\\{}]+", "_", name).strip("_")
        unit = "".join(units).strip()
        if name.startswith("%") and not unit:
            name, unit = name.lstrip("%_"), "%"
        if _RELATIVE.search(name) and unit in ("", "%"):
            name, unit = _RELATIVE.sub("", name), unit or "relative"
        return cls(name, unit, -1 if minus else 1, heading)

    @property
    def is_nonlinear(self) -> bool:
        """Whether the brackets state a logarithm, a root or a derivative, as in `I (log10)`."""
        return bool(re.search(r"(?i)\b(log|ln\b|lg\b|sqrt|db\b|d2|d²|deriv|curvature)", self.unit))

    @property
    def stem(self) -> str:
        """The operand of any arithmetic in the heading: `omega` for `2π*omega`."""
        text = (
            self.name if set(_split_words(self.name)) - _ARITHMETIC_WORDS else self.heading.lower()
        )
        return "_".join(word for word in _split_words(text) if word not in _ARITHMETIC_WORDS)


def _split_words(text: str) -> list[str]:
    return re.findall(r"π|[^\W\d_π]+", re.sub(r"(?<![a-z])x_?\d", "", text))  # x10 is a factor


def build_error_bar_aliases(*quantities: str) -> dict[str, str]:
    """Map the common names of the error bar of each of `quantities` to `sigma`."""
    words = _ERROR_WORDS.split()
    names = list(words)
    for quantity in (*quantities, "y", "value"):
        names += [f"{quantity}{gap}{word}" for word in words for gap in ("_", "")]
        names += [
            f"{word}{gap}{quantity}" for word in (*words, "d", "delta", "δ") for gap in ("_", "")
        ]
    return dict.fromkeys(names, "sigma")


@dataclass(frozen=True)
class Columns:
    """A reader's specification: all the columns of one of `layouts`, and any `optional` ones.

    Names are those of `Label.name`, and `aliases` maps other such names to them. The columns in
    `text` hold labels instead of numbers.
    """

    layouts: Sequence[Sequence[str]]
    optional: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    text: Sequence[str] = ()

    @property
    def expected(self) -> str:
        return " or ".join(",".join(layout) for layout in self.layouts)

    def find_nearest_layout(self, labels: Sequence[Label]) -> tuple[Sequence[str], list[str]]:
        """Return the layout that best matches `labels`, and its columns that are missing."""
        names = {self._resolve_alias(label.name) for label in labels}
        missing_names = ([name for name in layout if name not in names] for layout in self.layouts)
        return min(zip(self.layouts, missing_names, strict=True), key=lambda pair: len(pair[1]))

    def locate_columns(self, labels: Sequence[Label], location: str) -> dict[str, int]:
        """Return the index in `labels` of each column of the nearest layout, then optional ones."""
        indices = {}
        for name in (*self.find_nearest_layout(labels)[0], *self.optional):
            # An exact name takes precedence over an alias.
            matches = [i for i, label in enumerate(labels) if label.name == name] or [
                i for i, label in enumerate(labels) if self._resolve_alias(label.name) == name
            ]
            if len(matches) > 1:
                first, second = (labels[i].heading for i in matches[:2])
                raise InputError(
                    f"{location}: two columns are named {name} ({first!r} and {second!r}). "
                    "Keep one."
                )
            if matches:
                indices[name] = matches[0]
            else:
                self._reject_derived_quantity(name, labels, location)
        return indices

    def _resolve_alias(self, name: str) -> str:
        return self.aliases.get(name, name)

    def _reject_derived_quantity(self, name: str, labels: Sequence[Label], location: str) -> None:
        """Reject a heading such as `sigma^2`: neither using nor ignoring its column is safe."""
        for label in labels:
            # One letter with a number, such as t1, is too common a name to be taken for T.
            numbered = re.fullmatch(r"[a-zA-Z]_?[0-9]+", label.heading)
            if self._resolve_alias(label.stem.lower()) == name and not numbered:
                raise InputError(
                    f"{location}: the column {label.heading!r} is not plainly {name}. Convert it "
                    f"to {name} and name it so, or give it an unrelated name to have it ignored."
                )


def describe_ignored_columns(headings: Sequence[str | int], source: str) -> tuple[str, ...]:
    """Return a note that lists the ignored columns, by heading or else by number."""
    if not headings:
        return ()
    joined_headings = ", ".join(map(repr, headings))
    subject = (
        f"the column {joined_headings} was"
        if len(headings) == 1
        else f"the columns {joined_headings} were"
    )
    return (f"In {source}, {subject} ignored.",)
