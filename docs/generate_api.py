"""Write docs/api.md from the docstrings of the public names: `python docs/generate_api.py`."""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import holofermi as hf

PAGE_PATH = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# Python API

<!-- Generated from the docstrings. Edit those, and run: python docs/generate_api.py -->

Every name is in `import holofermi as hf`, and `help(hf.name)` shows the same text. An option of a
fit is also a flag of its command, with `-` for `_`."""

# The subpackages whose names each section lists.
SECTIONS = {
    "Backgrounds and fermions": ["bulk"],
    "Green's functions": ["dirac"],
    "Spectra, closed forms and units": ["spectra"],
    "Fits": ["dispatch", "saved", "fitting", "inference", "models", "paper"],
    "ARPES": ["arpes"],
    "Self-energies": ["terms"],
    "Optics and transport": ["optics", "maxwell"],
    "Plots": ["report"],
    "Errors": ["errors"],
}


def collect_public_objects() -> dict[str, Any]:
    """Return each public class and function by its name after `hf.`."""
    objects = {name: getattr(hf, name) for name in hf.__all__}
    objects |= {f"terms.{name}": getattr(hf.terms, name) for name in hf.terms.__all__}
    return {
        name: objects[name] for name in sorted(objects, key=str.lower) if callable(objects[name])
    }


def format_signature(name: str, function: Any) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_docstring(docstring: str) -> str:
    """Convert the sections of a Google-style docstring, and its list of options, to Markdown."""

    def format_section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).rstrip()
        if title == "Example":
            return f"```pycon\n{body}\n```\n\n"
        if title == "Returns":
            return f"**Returns:** {body}\n\n"
        entries = re.sub(r"^(\S.*?): ", r"- `\1`: ", body, flags=re.M)
        return f"**{title}:**\n\n{entries}\n\n"

    text = re.sub(r"^(`\w+`: )", r"- \1", docstring + "\n", flags=re.M)
    text = re.sub(r"^- `", "**Options:**\n\n- `", text, count=1, flags=re.M)
    section = r"^(Args|Attributes|Returns|Raises|Example):\n((?:    .*\n|\n)+)"
    return re.sub(section, format_section, text, flags=re.M).strip()


def format_members(cls: type, public_objects: list[Any]) -> Iterator[str]:
    """Yield each method that documents its use, and the properties of backgrounds and results."""
    has_public_properties = issubclass(cls, hf.Bulk) or cls.__name__.endswith("Result")
    owners = [cls, *(base for base in cls.__mro__[1:] if base not in public_objects)]
    names = {name for owner in owners if "holofermi" in owner.__module__ for name in vars(owner)}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name, None)
        docstring = getattr(member, "__doc__", None) or ""
        summary = " ".join(docstring.split("\n\n")[0].split())
        if isinstance(member, property | cached_property) and docstring and has_public_properties:
            yield f"- `{name}`: {summary}"
        elif inspect.isroutine(member) and re.search("Args:|Returns:|Example:", docstring):
            yield f"- {format_signature(name, member)}: {summary}"


def format_entry(name: str, objects: dict[str, Any]) -> Iterator[str]:
    value = objects[name]
    yield f"### {name}"
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        yield format_signature(name, value)
    yield format_docstring(inspect.getdoc(value) or "")
    if inspect.isclass(value) and (members := list(format_members(value, list(objects.values())))):
        yield "**Members:**\n\n" + "\n".join(members)


def build_page() -> str:
    objects = collect_public_objects()
    titles = {package: title for title, packages in SECTIONS.items() for package in packages}
    names: dict[str, list[str]] = {title: [] for title in SECTIONS}
    for name, value in objects.items():
        names[titles[value.__module__.split(".")[1]]].append(name)

    index, entries = ["| Section | Names |", "|---|---|"], []
    for title, section_names in names.items():
        links = (f"[`{name}`](#{name.lower().replace('.', '')})" for name in section_names)
        index.append(f"| {title} | {', '.join(links)} |")
        entries.append(f"## {title}")
        entries += [block for name in section_names for block in format_entry(name, objects)]
    return "\n\n".join([INTRODUCTION, "\n".join(index), *entries]) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), encoding="utf-8")
