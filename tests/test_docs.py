"""Every example of the manual and of the docstrings runs, and the links and the API page hold."""

import doctest
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import holofermi as hf

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
API = runpy.run_path(str(ROOT / "docs/generate_api.py"))
PUBLIC_OBJECTS = API["collect_public_objects"]()
# A docstring's example with such a call needs a user's file, or repeats a fit of the manual.
EXCLUDED_CALL = re.compile(r"hf\.(fit(_cut|_optics|_transport)?|load|read_\w+|as_cuts?)\(|result\.")


@pytest.fixture(autouse=True)
def isolate_example(tmp_path, monkeypatch):
    """Run in an empty directory, and undo an example's global effects."""
    monkeypatch.chdir(tmp_path)
    was_double = jax.config.jax_enable_x64
    yield
    jax.config.update("jax_enable_x64", was_double)
    plt.close("all")


def extract_blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


def extract_anchors(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_shell_block(code, holofermi):
    """Run each `holofermi` line in this process, which saves its imports and its tracing."""
    for part in re.split(r"^(holofermi .*)", code.replace("\\\n", ""), flags=re.M):
        if part.startswith("holofermi "):
            run = holofermi(shlex.split(part, comments=True)[1:])
            assert run.status == 0, run.err
        elif part.strip():
            subprocess.run(["sh", "-ec", part], check=True)


@pytest.mark.parametrize("page", [*filter(extract_blocks, PAGES)], ids=lambda page: page.stem)
def test_page_examples_run(page, holofermi):
    namespace = {"__name__": "__main__"}
    for language, code in extract_blocks(page):
        if language == "python":
            exec(compile(code, f"<{page.name}>", "exec"), namespace)
        else:
            run_shell_block(code, holofermi)


def test_readme_examples_each_begin_a_tutorial():
    """The README's examples therefore run too."""
    first_blocks = {block for page in PAGES for block in extract_blocks(page)[:1]}
    assert set() < set(extract_blocks(README)) <= first_blocks


@pytest.mark.parametrize(
    "page", [README, ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: page.stem
)
def test_page_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
    for path, anchor in links:
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or anchor in extract_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("name", ["mott_gap", "three_regimes"])
def test_example_script_writes_png(name, tmp_path):
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, value in PUBLIC_OBJECTS.items()
        if ">>>" in value.__doc__ and not EXCLUDED_CALL.search(value.__doc__)
    ],
)
def test_docstring_example_gives_its_output(name):
    # A blank line ends the example before any list of options.
    docstring = re.sub(r"^`", "\n`", PUBLIC_OBJECTS[name].__doc__, flags=re.M)
    namespace = {"hf": hf, "terms": hf.terms, "jax": jax, "np": np, "xr": xr}
    example = doctest.DocTestParser().get_doctest(docstring, namespace, name, None, None)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


def test_api_page_is_current():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in hf.__all__ if f"`{name}" not in page] == []
    is_current = page == API["build_page"]()
    assert is_current, "run: python docs/generate_api.py"
